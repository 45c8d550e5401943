"""What RVC and Applio share: their rates, pretrained weights, index and appetite."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import ClassVar

from vcprep.audio import wav
from vcprep.diagnosis.project import Project
from vcprep.errors import UsageError, VcprepError
from vcprep.exports import vits
from vcprep.exports.handover import Reader
from vcprep.exports.inventory import Inventory
from vcprep.exports.rvc_folder import MOST_SPEAKERS, RATES, RvcLayout, write_config, write_file_list
from vcprep.exports.schedule import Schedule
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.files import GB
from vcprep.runtime.ledger import set_aside
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.contract import durations
from vcprep.trainers.external import External
from vcprep.trainers.launch import launch

# Both guess a clip's length from its size in bytes. For float32, anything over this is dropped without a word.
_DROPPED_OVER_S = 6.75
_BUCKET_S = 0.75


def _cost(longest_s: float, items: int, precisions: tuple[str, ...], gpu_kinds: tuple[str, ...]) -> Cost:
    return Cost(
        model_bytes=vits.model_bytes(108e6),
        item_bytes=vits.item_bytes(100 * longest_s) + 60 * vits.MB,  # a longer segment, and more discriminators
        process_bytes=1.0 * GB,
        worker_bytes=0.5 * GB,
        loaded_item_bytes=900_000 * longest_s,
        items=items,
        largest_batch=16,
        largest_cpu_batch=2,
        fixed_workers=4,
        prefetch=8,
        precisions=precisions,
        gpu_kinds=gpu_kinds,
        half_precision_on=("cuda",),
    )


class RvcFamily(External):
    usual_steps, most_epochs, most_speakers, stops_itself = 20_000, 300, MOST_SPEAKERS, True
    layout_class: ClassVar[type[RvcLayout]]
    precisions: ClassVar[tuple[str, ...]]
    gpu_kinds: ClassVar[tuple[str, ...]]
    used_from_s: ClassVar[float]
    rate_key: ClassVar[str]
    weights_pattern: ClassVar[str]  # relative to the trainer's folder, with {net} and {rate}

    @property
    def rate(self) -> str:
        if (rate := self.options.model_rate or self._rate_in_use() or "40k") not in RATES:
            raise UsageError(f"--model-rate must be one of {', '.join(RATES)}, not {rate!r}.")
        return rate

    def _rate_in_use(self) -> str | None:
        """The rate that this experiment's checkpoints were trained at."""
        with suppress(VcprepError, KeyError):
            if any(self.data_folder.glob("G_*.pth")) and not self._is_anothers:
                return f"{files.read_json(self.data_folder / 'config.json')['data'][self.rate_key] // 1000}k"
        return None

    @property
    def layout(self) -> RvcLayout:
        return self.layout_class(int(self.rate[:2]) * 1000, fills_gaps=False)

    @property
    def work_folder(self) -> Path:
        return self.destination or self.install.folder

    @property
    def data_folder(self) -> Path:
        return self.work_folder / "logs" / self.model_name

    @cached_property
    def _is_anothers(self) -> bool:
        inventory = Inventory(self.data_folder)
        return bool(inventory.rows) and not inventory.is_of(self.dataset)

    def default_name(self) -> str:
        """All datasets share the trainer's folder. This one keeps the name that it has there, or takes a free one."""
        stem, logs = super().default_name(), self.work_folder / "logs"
        for folder in sorted(logs.glob(f"{stem}*")):
            if (
                re.fullmatch(r"(-\d+)?", folder.name[len(stem) :])
                and (own := Inventory(folder)).rows
                and own.is_of(self.dataset)
            ):
                return folder.name

        def is_free(name: str) -> bool:
            held = [path for path in (logs / name).glob("*") if not path.name.endswith(temporary.SUFFIX)]
            return not any(path.is_dir() or path.stat().st_size for path in held) and not self.models_called(name)

        if (name := next(filter(is_free, chain([stem], (f"{stem}-{n}" for n in count(2)))))) != stem:
            self.context.say(f'{self.name} already has another model called "{stem}", so this one is "{name}".')
        return name

    @abstractmethod
    def models_called(self, name: str) -> list[Path]: ...

    def models(self) -> list[Path]:
        return self.models_called(self.model_name)

    def make_room(self) -> None:
        if self._is_anothers:
            aside = set_aside(self.data_folder)
            self.context.warn(f"{self.data_folder} held the export of another dataset, and is now {aside.name}.")
            self._is_anothers = False
            self.protect_models()
        super().make_room()

    def protect_models(self) -> None:
        if not any(self.data_folder.glob("G_*.pth")) and (models := self.models()):
            aside = [set_aside(path) for path in sorted(models)]
            for index in self.data_folder.glob("*.index"):
                set_aside(index, self.data_folder)
            self.context.warn(
                f"There is no checkpoint to go on from, so a new model is begun. The earlier one is now {aside[0]}."
            )

    @property
    def interpreter(self) -> str:
        return "python" if self.destination else self.install.python

    def cost(self, model_size: str) -> Cost:
        return _cost(self.longest_piece_s, self.piece_count, self.precisions, self.gpu_kinds)

    def check(self) -> None:
        super().check()
        if self._rate_in_use() not in (None, self.rate):
            raise VcprepError(
                f"{self.data_folder} was trained at {self._rate_in_use()}. Keep that rate, or choose another --name."
            )
        if not self.destination and not all((self.work_folder / path).is_file() for path in self.weights() if path):
            raise VcprepError(
                f"{self.name}'s pretrained weights are missing: {self.work_folder / self.weights()[0]} and its D. "
                f"Let {self.name} download them, give your own with --pretrained G D, or do without: --from-scratch."
            )

    def weights(self) -> list[str]:
        """G and D, or two empty strings for none. A run that has checkpoints goes on from those."""
        if self.options.pretrained:
            return [str(path.resolve()) for path in self.options.pretrained]
        if self.options.from_scratch or self._rate_in_use():
            return ["", ""]
        return [self.weights_pattern.format(net=net, rate=self.rate) for net in "GD"]

    def steps_per_epoch(self, batch_size: int) -> int:
        # Clips are sorted into buckets by length, and each bucket is padded to whole batches.
        buckets = Counter(math.ceil((piece.seconds - 0.0075) / _BUCKET_S) for piece in self.exported.pieces)
        return sum(math.ceil(count / batch_size) for count in buckets.values())

    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        write_file_list(self.ledger, self.layout, self.exported, self.mute_wav())
        write_config(self.ledger, self.layout.sample_rate, settings, self.rate_key, self.more_model_keys())

    def mute_wav(self) -> str:
        return f"mute{self.rate}.wav"

    def more_model_keys(self) -> dict[str, int]:
        return {}

    def training_steps(
        self, reader: Reader, commands: dict[str, list[str]], python: str, schedule: Schedule
    ) -> list[str]:
        """The part of the instructions that both share. `commands` has one for each kind of install."""
        lines = [f"\n{versions}:{reader.command([python, *words[1:]])}" for versions, words in commands.items()]
        own_weights = (
            "\nThe two weight files that it names must be on that computer." if self.options.pretrained else ""
        )
        return [
            f"Paste the line for your version and press Enter.{''.join(lines)}\n{reader.other_python(python)}"
            f'{own_weights}\nOr, in its web page, enter the name "{self.model_name}" and the rate {self.rate}, '
            "and go straight to training.",
            f"Leave the window open for all {wording.count(schedule.epochs, 'epoch')}. "
            "Ctrl+C stops it, and the same line goes on from its last save.",
        ]

    def run_index_script(self, arguments: Sequence[str], pattern: str) -> Path | None:
        """Their scripts keep any index that they find, so one older than the export is set aside first."""
        newest_data = max(path.stat().st_mtime for path in (self.data_folder / self.layout.folders[1]).iterdir())
        for old in [
            *self.data_folder.glob("*.index"),
            *self.work_folder.glob(f"assets/indices/{self.model_name}_added_*.index"),
        ]:
            if not old.exists() or old.stat().st_mtime < newest_data:
                files.replace(old, old.with_suffix(".index.old"))
        log = self.dataset.run_folder(self.name) / "index.log"
        launch(self.context, [self.install.python, *arguments], self.work_folder, log)
        if not (index := next(self.data_folder.glob(pattern), None)):
            self.context.warn(
                f"The model is ready, but its retrieval index was not built; {log} says why. It works without one."
            )
        return index

    @classmethod
    def read_projects(cls, folder: Path) -> list[Project]:
        audio_folder = cls.layout_class.folders[0]
        projects = []
        for experiment in (folder, *sorted(folder.glob("logs/*")), *sorted(folder.glob("*"))):
            if experiment.name.startswith("mute") or not (audio := sorted((experiment / audio_folder).glob("*.wav"))):
                continue
            seconds = durations(audio)
            # Sixteen-bit files are half the size, so the same limit in bytes admits twice the length.
            scale = 2 if wav.is_pcm16(audio[0]) else 1
            used_s = (scale * cls.used_from_s, scale * _DROPPED_OVER_S)
            used = [length for length in seconds if used_s[0] <= length <= used_s[1]]
            batch = _batch_size_in_use(experiment)
            projects.append(
                Project(
                    trainer=cls.name,
                    clip_seconds=seconds,
                    cost=_cost(max(used, default=1), max(1, len(used)), cls.precisions, cls.gpu_kinds),
                    settings=Settings(batch, 4, "fp16", "cuda", prefetch=8) if batch else None,
                    where=f"the training tab, for {experiment.name}",
                    used_s=used_s,
                )
            )
        return projects


def _batch_size_in_use(experiment: Path) -> int | None:
    """The command line overrides the config, and only the log remembers it."""
    for name in ("train.log", "config.json"):
        with suppress(VcprepError):
            if found := re.findall(r"batch_size['\"]: ?(\d+)", files.read_text(experiment / name)):
                return int(found[-1])
    return None
