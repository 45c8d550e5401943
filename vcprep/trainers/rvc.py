"""RVC WebUI, in its current layout and in the older one that most bundles have."""

import re
from dataclasses import replace
from pathlib import Path

from vcprep import console
from vcprep.errors import VcprepError
from vcprep.extraction.hub import EncoderSource, asks_for_normalizing
from vcprep.machine.limits import usable_cores
from vcprep.trainers.external import Schedule, visible_card
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.rvc_family import RvcFamily, RvcLayout
from vcprep.tuning.cost import Settings

_CURRENT, _OLDER = "train/train.py", "infer/modules/train/train.py"


class _Layout(RvcLayout):
    folders = ("0_gt_wavs", "3_feature768", "2a_f0", "2b-f0nsf")


class Rvc(RvcFamily):
    name = "rvc"
    layout_class, precisions, used_from_s, rate_key = _Layout, ("fp32", "fp16"), 0.76, "sampling_rate"
    own_encoder, weights_pattern = "assets/hubert_base", "assets/pretrained_v2/f0{net}{rate}.pth"

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        found = find_checkout("RVC", path, python, (_OLDER, _CURRENT), ("rvc", "retrieval-based"))
        if (found.folder.parent / "core.py").exists():  # Applio has an rvc/train/train.py too
            raise VcprepError(
                f"{found.folder.parent} is Applio. Use --trainer applio, or give RVC's folder with --trainer-path."
            )
        return found

    @property
    def is_older(self) -> bool:
        try:
            return (self.work_folder / _OLDER).is_file()
        except VcprepError:  # tuning needs no install
            return False

    @property
    def layout(self) -> RvcLayout:
        return replace(super().layout, fills_gaps=not self.is_older)  # each as its own pitch tracker leaves them

    def check_install(self) -> None:
        if self.is_older:
            refuse_broken(self.name, self.install, plots="infer/lib/train/utils.py", torchaudio=False)

    def find_encoder(self) -> EncoderSource:
        source = super().find_encoder()
        is_own = source.folder == self.work_folder / str(self.own_encoder)
        return replace(source, normalize=is_own and asks_for_normalizing(source.folder))

    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        super().write_config(settings, schedule)
        # Without this folder its last save fails, with status 0.
        (self.work_folder / "assets/weights").mkdir(parents=True, exist_ok=True)

    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        generator, discriminator = self.weights()
        return [
            self.interpreter,
            *([_OLDER] if self.is_older else ["-m", "train.train"]),  # as a script, it has a circular import
            *("-e", self.model_name, "-sr", self.rate, "-f0", "1", "-v", "v2", "-bs", str(settings.batch_size)),
            *("-te", str(schedule.epochs), "-se", str(schedule.save_epochs), "-l", "1", "-c", "0", "-sw", "1"),
            *([] if self.destination else ["-g", visible_card(settings)]),
            *(["-pg", generator, "-pd", discriminator] if generator else []),
        ]

    def how_to_run(self, command: str) -> str:
        older = "" if self.is_older else f"\nIn releases before 2026, put {_OLDER} in place of -m train.train."
        return super().how_to_run(command) + older

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        found = re.search(r"====> \D*(\d+)", line)  # the word for epoch is translated
        return int(found[1]) * schedule.steps_per_epoch if found else None

    def models(self) -> list[Path]:
        pattern = re.compile(rf"{re.escape(self.model_name)}(_e\d+_s\d+)?")
        return [path for path in (self.work_folder / "assets/weights").glob("*.pth") if pattern.fullmatch(path.stem)]

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        """The finished model's name has no epoch. The one saved just before it does."""
        epochs = [int(found[1]) for path in self.models() if (found := re.search(r"_e(\d+)_s\d+$", path.stem))]
        return max(epochs, default=0) * schedule.steps_per_epoch if any(self.data_folder.glob("G_*.pth")) else None

    def build_index(self) -> Path | None:
        if self.is_older:
            console.say(
                'This older RVC builds its retrieval index only in its web UI: press "Train feature index" there.'
            )
            return None
        arguments = ["-m", "train.train_index", self.model_name, "v2", "assets/indices", str(usable_cores())]
        return self.run_index_script(arguments, "added_*.index")
