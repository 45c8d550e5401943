"""Applio."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vcprep import files
from vcprep.errors import VcprepError
from vcprep.trainers.external import Schedule
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.rvc_family import RvcFamily, RvcLayout
from vcprep.tuning.cost import Settings

_ENTRY = "rvc/train/train.py"
_FEWEST_BATCHES = 3


class _Layout(RvcLayout):
    folders = ("sliced_audios", "extracted", "f0", "f0_voiced")


class Applio(RvcFamily):
    name = "applio"
    layout_class, precisions, used_from_s, rate_key = _Layout, ("fp32", "fp16", "bf16"), 0.39, "sample_rate"
    own_encoder = "rvc/models/embedders/contentvec"
    weights_pattern = "rvc/models/pretraineds/hifi-gan/f0{net}{rate}.pth"

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        return find_checkout("Applio", path, python, (_ENTRY,), ("applio",))

    def mute_wav(self) -> str:
        return f"mute{self.layout.sample_rate}.wav"

    def more_model_keys(self) -> dict[str, Any]:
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
        files.write_json(
            self.data_folder / "model_info.json", info | {"total_dataset_duration": clock, "total_seconds": seconds}
        )

    @contextmanager
    def launching(self, settings: Settings) -> Iterator[None]:
        """Precision is a setting of the whole installation, whose file must also exist for the last save to work."""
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
        only_latest, export_each_save, cache_on_gpu, delete_old, checkpointing = True, True, False, False, False
        arguments = [self.model_name, schedule.save_epochs, schedule.epochs, *self.weights(), 0, settings.batch_size]
        arguments += [self.layout.sample_rate, only_latest, export_each_save, cache_on_gpu, delete_old]
        return [self.interpreter, _ENTRY, *map(str, [*arguments, "HiFi-GAN", checkpointing])]

    def how_to_run(self, command: str) -> str:
        return (
            super().how_to_run(command)
            + "\nStart its web UI once before: without assets/config.json, its last save fails."
        )

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        found = re.search(r"\| epoch=(\d+) \|", line)
        return int(found[1]) * schedule.steps_per_epoch if found else None

    def models(self) -> list[Path]:
        return list(self.data_folder.glob(f"{self.model_name}_*e_*s.pth"))

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        found = re.search(r"_(\d+)e_\d+s$", model.stem)
        return int(found[1]) * schedule.steps_per_epoch if found else None

    def build_index(self) -> Path | None:
        return self.run_index_script(
            ["rvc/train/process/extract_index.py", f"logs/{self.model_name}", "Auto"], "*.index"
        )
