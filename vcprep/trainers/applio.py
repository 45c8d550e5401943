"""Applio."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.exports.handover import Reader
from vcprep.exports.rvc_folder import RvcLayout, write_shared
from vcprep.exports.schedule import Schedule
from vcprep.runtime import files
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.base import TrainResult
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.interfaces import positional_arguments, source_of, unknown_version
from vcprep.trainers.rvc_family import RvcFamily
from vcprep.trainers.saves import Save

_ENTRY = "rvc/train/train.py"
_INDEXER = "rvc/train/process/extract_index.py"
_SETTINGS = "applio-settings.json"  # in the model's folder, in place of the user's own
_FEWEST_BATCHES = 3
# Its arguments go by position. These are the names that its script gives them.
_FIRST = (
    *("model_name", "save_every_epoch", "total_epoch", "pretrainG", "pretrainD", "gpus", "batch_size", "sample_rate"),
    *("save_only_latest", "save_every_weights", "cache_data_in_gpu"),
)
_LAST = ("cleanup", "vocoder", "checkpointing")
_NEWEST = (*_FIRST, *_LAST)
_VERSIONS = {
    _NEWEST: "Applio 3.6.4 to 3.7.0",
    (*_FIRST, "overtraining_detector", "overtraining_threshold", *_LAST): "Applio 3.2.9 to 3.6.3",
}
_KNOWN = "Applio 3.2.9 to 3.7.0"


class _Layout(RvcLayout):
    folders = ("sliced_audios", "extracted", "f0", "f0_voiced")


class Applio(RvcFamily):
    name = "applio"
    layout_class, precisions, used_from_s, rate_key = _Layout, ("fp32", "fp16", "bf16"), 0.39, "sample_rate"
    gpu_kinds = ("cuda", "mps")
    own_encoder = "rvc/models/embedders/contentvec"
    weights_pattern = "rvc/models/pretraineds/hifi-gan/f0{net}{rate}.pth"

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        return find_checkout("Applio", path, python, (_ENTRY,), ("applio",))

    def check_version(self) -> None:
        if (taken := positional_arguments(self.work_folder / _ENTRY)) not in _VERSIONS:
            unknown = [name for name in taken if name and not any(name in names for names in _VERSIONS)]
            difference = f"also takes {', '.join(unknown)}" if unknown else "takes its arguments in another way"
            raise unknown_version("Applio", self.work_folder, f"its {_ENTRY} {difference}", _KNOWN)

    def _script_has(self, code: str) -> bool:
        return code in source_of(self.work_folder / _ENTRY)

    @property
    def _can_be_kept_on_the_cpu(self) -> bool:
        return self._script_has('gpus != "-"')

    def cost(self, model_size: str) -> Cost:
        cost = super().cost(model_size)
        with suppress(VcprepError):  # tuning needs no install
            if (script := source_of(self.work_folder / _ENTRY)) and '"precision"' not in script:
                return replace(cost, precisions=("fp32",))  # 3.2.9 has no other
        return cost

    def train(self, settings: Settings) -> TrainResult:
        is_mac = (torch := self.planned_machine.torch) and torch.backend == "mps"
        if settings.device == "cpu" and is_mac and not self._can_be_kept_on_the_cpu:
            self.context.warn("This Applio cannot be kept off Apple's GPU, so it trains there.")
            settings = replace(settings, device="mps")
        return super().train(settings)

    def mute_wav(self) -> str:
        return f"mute{self.layout.sample_rate}.wav"

    def more_model_keys(self) -> dict[str, int]:
        return {"text_enc_hidden_dim": 768}

    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        if schedule.steps_per_epoch < _FEWEST_BATCHES:
            raise VcprepError(
                f"Applio stops unless an epoch has {_FEWEST_BATCHES} batches, and {len(self.exported.pieces)} clips in "
                f"batches of {settings.batch_size} give {schedule.steps_per_epoch}. Lower --batch-size, "
                "or add recordings."
            )
        super().write_config(settings, schedule)
        seconds = sum(piece.seconds for piece in self.exported.pieces)
        clock = f"{seconds // 3600:02.0f}:{seconds // 60 % 60:02.0f}:{int(seconds % 60):02}"
        info = {"embedder_model": "contentvec", "speakers_id": len(self.exported.speakers)}
        write_shared(self.ledger, "model_info.json", info | {"total_dataset_duration": clock, "total_seconds": seconds})
        write_shared(self.ledger, _SETTINGS, {"precision": settings.precision})

    @property
    def _variables(self) -> dict[str, str]:
        """Without these, 3.7 takes its precision and its folder of models from the user's own settings."""
        return {"APPLIO_LOGS_DIR": "logs", "APPLIO_CONFIG_FILE": f"logs/{self.model_name}/{_SETTINGS}"}

    def environment(self, settings: Settings) -> dict[str, str]:
        paths = {name: str(self.work_folder / path) for name, path in self._variables.items()}
        return super().environment(settings) | paths

    @contextmanager
    def launching(self, settings: Settings) -> Iterator[None]:
        """Before 3.7, precision is a setting of the whole installation, whose file must exist for the last save too."""
        if self._script_has("user_config"):
            yield
            return
        path, template = (self.work_folder / "assets" / name for name in ("config.json", "config_template.json"))
        existed = path.exists()
        before = files.read_json(path if existed else template) if existed or template.exists() else {}
        files.write_json(path, before | {"precision": settings.precision})
        try:
            yield
        finally:
            if existed and "precision" in before:
                files.write_json(path, files.read_json(path) | {"precision": before["precision"]})

    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        taken = positional_arguments(self.work_folder / _ENTRY)  # an export for elsewhere has no script to read
        return self._command(taken if taken in _VERSIONS else _NEWEST, settings, schedule)

    def _command(self, names: tuple[str, ...], settings: Settings, schedule: Schedule) -> list[str]:
        generator, discriminator = self.weights()
        values = {
            "model_name": self.model_name,
            "save_every_epoch": schedule.save_epochs,
            "total_epoch": schedule.epochs,
            "pretrainG": generator,
            "pretrainD": discriminator,
            "gpus": "-" if settings.device == "cpu" and self._can_be_kept_on_the_cpu else 0,
            "batch_size": settings.batch_size,
            "sample_rate": self.layout.sample_rate,
            "save_only_latest": True,
            "save_every_weights": True,
            "cache_data_in_gpu": False,
            "overtraining_detector": False,
            "overtraining_threshold": 50,  # unused, but it must be a number
            "cleanup": False,  # it would delete the checkpoints
            "vocoder": "HiFi-GAN",
            "checkpointing": False,
        }
        return [self.interpreter, _ENTRY, *(str(values[name]) for name in names)]

    def instructions(self, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
        commands = {versions: self._command(names, settings, schedule) for names, versions in _VERSIONS.items()}
        python, folder = reader.python("env"), f"logs/{self.model_name}"
        setting = "set" if reader.os == "windows" else "export"
        return [
            f"Install {_KNOWN} on the computer that will train. Start it once and close it again:\n"
            "that fetches its pretrained models, and makes a file without which its last save fails.",
            reader.copy_into("Applio", "logs", "core.py"),
            reader.open_terminal("Applio's folder")
            + "\nPaste these two lines, which show Applio 3.7 where the export is, and in what precision to train."
            + "".join(reader.command([setting, f"{name}={path}"]) for name, path in self._variables.items()),
            *self.training_steps(reader, commands, python, schedule),
            "Then paste this line, to make the index." + reader.command([python, _INDEXER, folder, "Auto"]),
            f"Your model is {self.model_name}_{schedule.epochs}e_....pth in {reader.path(folder)}, "
            "with the .index file beside it.",
        ]

    def has_finished(self, save: Save, status: int, schedule: Schedule) -> bool:
        """It exits with 0 when its child process dies. It always saves the last epoch."""
        return save.step >= schedule.steps

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        """A line with a batch comes in the course of its epoch, and one without at its end."""
        if not (found := re.search(r"\| epoch=(\d+) \|(?:.* batch=(\d+)/([1-9]\d*))?", line)):
            return None
        epoch, batch, batches = map(int, found.groups("1"))
        return (epoch - 1) * schedule.steps_per_epoch + batch * schedule.steps_per_epoch // batches

    def models_called(self, name: str) -> list[Path]:
        return list((self.work_folder / "logs" / name).glob(f"{name}_*e_*s.pth"))

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        found = re.search(r"_(\d+)e_\d+s$", model.stem)
        return int(found[1]) * schedule.steps_per_epoch if found else None

    def build_index(self) -> Path | None:
        return self.run_index_script([_INDEXER, f"logs/{self.model_name}", "Auto"], "*.index")
