"""RVC WebUI, in its current layout and in the older one that most bundles have."""

import re
from dataclasses import replace
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.exports.handover import Reader
from vcprep.exports.rvc_folder import RvcLayout
from vcprep.exports.schedule import Schedule
from vcprep.models.hub import EncoderSource, asks_for_normalizing
from vcprep.runtime.machine.cards import number_of
from vcprep.runtime.machine.limits import usable_cores
from vcprep.sizing.cost import Settings
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.interfaces import flags, unknown_version
from vcprep.trainers.rvc_family import RvcFamily
from vcprep.trainers.saves import Save

_CURRENT, _OLDER = "train/train.py", "infer/modules/train/train.py"
_OLDEST = "train_nsf_sim_cache_sid_load_pretrain.py"  # found only so that it can be refused by name
_PARSERS = {_CURRENT: "train/utils.py", _OLDER: "infer/lib/train/utils.py"}
_FLAGS = {"-e", "-sr", "-f0", "-v", "-bs", "-te", "-se", "-l", "-c", "-sw", "-g", "-pg", "-pd"}
_KNOWN = "RVC 2.2.231006 (RVC1006) or 2.3.260718"


class _Layout(RvcLayout):
    folders = ("0_gt_wavs", "3_feature768", "2a_f0", "2b-f0nsf")


class Rvc(RvcFamily):
    name = "rvc"
    layout_class, precisions, used_from_s, rate_key = _Layout, ("fp32", "fp16"), 0.76, "sampling_rate"
    gpu_kinds = ("cuda",)  # the older one asks whether MPS is there, and then leaves its model on the CPU
    own_encoder, weights_pattern = "assets/hubert_base", "assets/pretrained_v2/f0{net}{rate}.pth"

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        found = find_checkout("RVC", path, python, (_OLDER, _CURRENT, _OLDEST), ("rvc", "retrieval-based"))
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

    def check_version(self) -> None:
        folder, entry = self.install.folder, self.install.entry
        if entry == _OLDEST:
            raise unknown_version("RVC", folder, "it is from before October 2023", _KNOWN)
        taken = flags(folder / _PARSERS[entry])
        if missing := _FLAGS - taken.keys():
            raise unknown_version("RVC", folder, f"its {entry} does not take {' '.join(sorted(missing))}", _KNOWN)
        if unknown := [flag for flag, required in taken.items() if required and flag not in _FLAGS]:
            raise unknown_version("RVC", folder, f"its {entry} also needs {' '.join(unknown)}", _KNOWN)

    def environment(self, settings: Settings) -> dict[str, str]:
        """RVC makes its own CUDA_VISIBLE_DEVICES from -g, with "," for every "-", which would ruin a UUID."""
        card = super().environment(settings)["CUDA_VISIBLE_DEVICES"]
        if "-" not in card:
            return {"CUDA_VISIBLE_DEVICES": card}
        if (number := number_of(card)) is None:
            raise VcprepError(
                f"RVC can choose a card only by its number, and `nvidia-smi -L` gives {card} none of its own. "
                "Ask for a whole card, or use --trainer applio, which makes the same kind of model."
            )
        return {"CUDA_VISIBLE_DEVICES": str(number), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

    def prepare(self, settings: Settings) -> None:
        if not self.destination:
            self.environment(settings)  # a card that it cannot be given is refused before the export
        super().prepare(settings)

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
        return self._command(settings, schedule, older=self.is_older)

    def _command(self, settings: Settings, schedule: Schedule, *, older: bool) -> list[str]:
        generator, discriminator = self.weights()
        return [
            self.interpreter,
            *([_OLDER] if older else ["-m", "train.train"]),  # as a script, it has a circular import
            *("-e", self.model_name, "-sr", self.rate, "-f0", "1", "-v", "v2", "-bs", str(settings.batch_size)),
            *("-te", str(schedule.epochs), "-se", str(schedule.save_epochs), "-l", "1", "-c", "0", "-sw", "1"),
            *([] if self.destination else ["-g", self.environment(settings)["CUDA_VISIBLE_DEVICES"]]),
            *(["-pg", generator, "-pd", discriminator] if generator else []),
        ]

    def instructions(self, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
        commands = {
            'RVC 2.3, which has a folder called "train"': self._command(settings, schedule, older=False),
            "RVC 2.2 (RVC1006), which has not": self._command(settings, schedule, older=True),
        }
        return [
            f"Install {_KNOWN} on the computer that will train, with its pretrained models.",
            reader.copy_into("RVC", "logs and assets", "its own assets"),
            reader.open_terminal("RVC's folder"),
            *self.training_steps(reader, commands, reader.python("runtime"), schedule),
            f"Your model is {reader.path(f'assets/weights/{self.model_name}.pth')}. For its index, enter the name "
            'in the training tab of RVC\'s web page, and press "Train feature index".',
        ]

    def has_finished(self, save: Save, status: int, schedule: Schedule) -> bool:
        """It exits with 0 when its child process dies. Only the finished model has no epoch in its name."""
        return save.path.stem == self.model_name

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        found = re.search(r"====> \D*(\d+)", line)  # the word for epoch is translated
        return int(found[1]) * schedule.steps_per_epoch if found else None

    def models_called(self, name: str) -> list[Path]:
        pattern = re.compile(rf"{re.escape(name)}(_e\d+_s\d+)?")
        return [path for path in (self.work_folder / "assets/weights").glob("*.pth") if pattern.fullmatch(path.stem)]

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        """The finished model's name has no epoch. The one saved just before it does."""
        epochs = [int(found[1]) for path in self.models() if (found := re.search(r"_e(\d+)_s\d+$", path.stem))]
        return max(epochs, default=0) * schedule.steps_per_epoch if any(self.data_folder.glob("G_*.pth")) else None

    def build_index(self) -> Path | None:
        if self.is_older:
            self.context.say(
                'This older RVC builds its retrieval index only in its web UI: press "Train feature index" there.'
            )
            return None
        arguments = ["-m", "train.train_index", self.model_name, "v2", "assets/indices", str(usable_cores())]
        return self.run_index_script(arguments, "added_*.index")
