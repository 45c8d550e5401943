"""What RVC and Applio share: sample rates, pretrained weights, the retrieval index and memory costs."""

import math
import re
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path

from vcprep.audio import wav
from vcprep.diagnosis.project import Project, Workload
from vcprep.errors import UsageError, VcprepError
from vcprep.exports import vits
from vcprep.exports.instructions import Reader
from vcprep.exports.inventory import Inventory
from vcprep.exports.pieces import Layout
from vcprep.exports.rvc_folder import LONGEST_S, MOST_SPEAKERS, RATES, rvc_layout, write_config, write_file_list
from vcprep.exports.schedule import Schedule
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.files import GB
from vcprep.runtime.output_folder import set_aside
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.launch import launch
from vcprep.trainers.program import Job, Program, durations

# Both guess a clip's length from its size in bytes. For float32, anything over this is dropped without a word.
_DROPPED_OVER_S = 6.75
_BUCKET_S = 0.75
_WORKLOAD = Workload(250, 22, longest_s=_DROPPED_OVER_S)
_PARAMETERS = 108e6

# For `vcprep install`. The versions are those of Applio's requirements.txt.
PACKAGES = (
    *("faiss-cpu==1.14.3", "librosa==0.11.0", "matplotlib==3.11.0", "soundfile==0.14.0", "tensorboard==2.21.0"),
    "tqdm==4.68.4",
)
PRETRAINED = tuple(f"f0{net}{rate}.pth" for rate in RATES for net in "GD")
PRETRAINED_BYTES = 4 * _PARAMETERS * len(RATES)


@dataclass(frozen=True, kw_only=True)
class Variant:
    """The facts in which RVC and Applio differ, with the shared functions that depend on them."""

    name: str
    folders: tuple[str, ...]  # as `rvc_layout` takes them
    precisions: tuple[str, ...]
    gpu_kinds: tuple[str, ...]
    shortest_used_s: float
    rate_key: str
    weights_pattern: str  # relative to the trainer's folder, with {net} and {rate}
    checkpoints_of: Callable[[Job, str], list[Checkpoint]]

    def program(self) -> "partial[Program]":
        """Return `Program` with the shared fields filled in."""
        return partial(
            Program,
            name=self.name,
            default_steps=20_000,
            max_epochs=300,
            max_speakers=MOST_SPEAKERS,
            workload=_WORKLOAD,
            models_folder="logs",
            layout=self.layout,
            cost=self.cost,
            checkpoints=lambda job: self.checkpoints_of(job, job.model_name),
            free_name=self._free_name,
            before_export=self._make_room,
            protect_models=self._protect_models,
            steps_per_epoch=_steps_per_epoch,
            read_projects=self._read_projects,
        )

    def rate(self, job: Job) -> str:
        in_use = self._rate_in_use(job)
        if (rate := job.options.model_rate or in_use or "40k") not in RATES:
            raise UsageError(f"--model-rate must be one of {', '.join(RATES)}, not {rate!r}.")
        if in_use not in (None, rate):
            raise VcprepError(f"{job.data_folder} was trained at {in_use}. Keep that rate, or choose another --name.")
        return rate

    def _rate_in_use(self, job: Job) -> str | None:
        """Return the sample rate of this experiment's checkpoints, if it has any."""
        with suppress(VcprepError, KeyError):
            if any(job.data_folder.glob("G_*.pth")) and not _holds_another_dataset(job):
                return f"{files.read_json(job.data_folder / 'config.json')['data'][self.rate_key] // 1000}k"
        return None

    def layout(self, job: Job, *, fills_gaps: bool = False) -> Layout:
        return rvc_layout(self.folders, int(self.rate(job)[:2]) * 1000, fills_gaps=fills_gaps)

    def cost(self, job: Job) -> Cost:
        return self._cost(*job.pieces(LONGEST_S))

    def _cost(self, longest_s: float, items: int) -> Cost:
        return Cost(
            model_bytes=vits.model_bytes(_PARAMETERS),
            item_bytes=vits.item_bytes(100 * longest_s) + 60 * vits.MB,  # a longer segment, and more discriminators
            process_bytes=1.0 * GB,
            worker_bytes=0.5 * GB,
            loaded_item_bytes=900_000 * longest_s,
            items=items,
            largest_batch=16,
            largest_cpu_batch=2,
            fixed_workers=4,
            prefetch=8,
            precisions=self.precisions,
            gpu_kinds=self.gpu_kinds,
            half_precision_on=("cuda",),
        )

    def _free_name(self, job: Job, stem: str) -> str:
        """Return the name that this dataset already has in the trainer's shared folder, or else an unused one."""
        logs = job.work_folder / "logs"
        for folder in sorted(logs.glob(f"{stem}*")):
            is_numbered = re.fullmatch(r"(-\d+)?", folder.name[len(stem) :])
            if is_numbered and (own := Inventory(folder)).rows and own.is_of(job.dataset):
                return folder.name

        def is_free(name: str) -> bool:
            held = [path for path in (logs / name).glob("*") if not path.name.endswith(temporary.SUFFIX)]
            return not (any(path.is_dir() or path.stat().st_size for path in held) or self.checkpoints_of(job, name))

        if (name := next(filter(is_free, chain([stem], (f"{stem}-{n}" for n in count(2)))))) != stem:
            job.context.say(f'{job.name} already has another model called "{stem}", so this one is "{name}".')
        return name

    def _make_room(self, job: Job) -> None:
        if _holds_another_dataset(job):
            aside = set_aside(job.data_folder)
            job.context.warn(f"{job.data_folder} held the export of another dataset, and is now {aside.name}.")
            self._protect_models(job)

    def _protect_models(self, job: Job) -> None:
        if not any(job.data_folder.glob("G_*.pth")) and (models := self.checkpoints_of(job, job.model_name)):
            aside = [set_aside(model.path) for model in sorted(models)]
            for index in job.data_folder.glob("*.index"):
                job.output.set_aside(index)
            job.context.warn(
                f"There is no checkpoint to go on from, so a new model is begun. The earlier one is now {aside[0]}."
            )

    def check_weights(self, job: Job) -> None:
        if not all((job.work_folder / path).is_file() for path in self.weights(job) if path):
            raise VcprepError(
                f"{job.name}'s pretrained weights are missing: {job.work_folder / self.weights(job)[0]} and its D. "
                f"Let {job.name} download them, give your own with --pretrained G D, or do without: --from-scratch."
            )

    def weights(self, job: Job) -> list[str]:
        """Return the paths of the pretrained G and D, or two empty strings when resuming or training from scratch."""
        if job.options.pretrained and job.destination:
            return [f"logs/{job.model_name}/pretrained/{net}.pth" for net in "GD"]
        if job.options.pretrained:
            return [str(path.resolve()) for path in job.options.weights]
        if job.options.from_scratch or self._rate_in_use(job):
            return ["", ""]
        return [self.weights_pattern.format(net=net, rate=self.rate(job)) for net in "GD"]

    def write_config(self, job: Job, settings: Settings, mute_wav: str, more_model_keys: dict[str, int]) -> None:
        write_file_list(job.output, layout := self.layout(job), job.exported, mute_wav)
        write_config(job.output, layout.sample_rate, settings, self.rate_key, more_model_keys)
        for source, path in zip(job.options.weights, self.weights(job), strict=False) if job.destination else ():
            with open(source, "rb") as weights, job.output.writing(job.work_folder / path) as file:
                shutil.copyfileobj(weights, file)

    def training_steps(
        self, job: Job, reader: Reader, commands: dict[str, list[str]], python: str, schedule: Schedule
    ) -> list[str]:
        """Return the instructions that both share. `commands` has one command for each supported version."""
        lines = [f"\n{versions}:{reader.command([python, *words[1:]])}" for versions, words in commands.items()]
        return [
            f"Paste the line for your version and press Enter.{''.join(lines)}\n{reader.other_python(python)}"
            f'\nOr, in its web page, enter the name "{job.model_name}" and the rate {self.rate(job)}, '
            "and go straight to training.",
            f"Leave the window open for all {wording.count(schedule.epochs, 'epoch')}. "
            "Ctrl+C stops it, and the same line goes on from its last save.",
        ]

    def _read_projects(self, folder: Path) -> list[Project]:
        audio_folder = self.folders[0]
        projects = []
        for experiment in (folder, *sorted(folder.glob("logs/*")), *sorted(folder.glob("*"))):
            if experiment.name.startswith("mute") or not (audio := sorted((experiment / audio_folder).glob("*.wav"))):
                continue
            seconds = durations(audio)
            # Sixteen-bit files are half the size, so the same limit in bytes admits twice the length.
            scale = 2 if wav.is_pcm16(audio[0]) else 1
            used_s = (scale * self.shortest_used_s, scale * _DROPPED_OVER_S)
            used = [length for length in seconds if used_s[0] <= length <= used_s[1]]
            batch = _batch_size_in_use(experiment)
            projects.append(
                Project(
                    trainer=self.name,
                    clip_seconds=seconds,
                    cost=self._cost(max(used, default=1), max(1, len(used))),
                    workload=_WORKLOAD,
                    settings=Settings(batch, 4, "fp16", "cuda", prefetch=8) if batch else None,
                    where=f"the training tab, for {experiment.name}",
                    used_s=used_s,
                )
            )
        return projects


def _holds_another_dataset(job: Job) -> bool:
    inventory = Inventory(job.data_folder)
    return bool(inventory.rows) and not inventory.is_of(job.dataset)


def interpreter(job: Job) -> str:
    return "python" if job.destination else job.install.python


def _steps_per_epoch(job: Job, batch_size: int) -> int:
    # Clips are sorted into buckets by length, and each bucket is padded to whole batches.
    buckets = Counter(math.ceil((piece.seconds - 0.0075) / _BUCKET_S) for piece in job.exported.pieces)
    return sum(math.ceil(count / batch_size) for count in buckets.values())


def run_index_script(job: Job, arguments: Sequence[str], pattern: str) -> Path | None:
    """Build the retrieval index. The trainers' scripts keep any index they find, so a stale one is renamed first."""
    newest_data = max(path.stat().st_mtime for path in (job.data_folder / job.program.layout(job).folders[1]).iterdir())
    linked = job.work_folder.glob(f"assets/indices/{job.model_name}_added_*.index")
    for old in [*job.data_folder.glob("*.index"), *linked]:
        if not old.exists() or old.stat().st_mtime < newest_data:
            files.replace(old, old.with_suffix(".index.old"))
    log = job.dataset.run_folder(job.name) / "index.log"
    launch(job.context, [job.install.python, *arguments], job.work_folder, log)
    if not (index := next(job.data_folder.glob(pattern), None)):
        job.context.warn(
            f"The model is ready, but its retrieval index was not built; {log} says why. It works without one."
        )
    return index


def _batch_size_in_use(experiment: Path) -> int | None:
    """Read an experiment's batch size. The log comes first, since the command line overrides the config."""
    for name in ("train.log", "config.json"):
        with suppress(VcprepError):
            if found := re.findall(r"batch_size['\"]: ?(\d+)", files.read_text(experiment / name)):
                return int(found[-1])
    return None
