"""Finding and starting DDSP-SVC."""

import re
from pathlib import Path

from vcprep.exports.ddsp_folder import CONFIG, LAYOUT, MODEL, write_config
from vcprep.exports.handover import Reader
from vcprep.exports.schedule import Schedule
from vcprep.runtime.files import GB
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.external import External
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.interfaces import source_of, unknown_version

_KNOWN = "DDSP-SVC 5.0 (git checkout 5.0)"
_CACHED_BYTES_PER_SECOND = 220_000
_LARGEST_CACHE_BYTES = 0.5 * GB


class Ddsp(External):
    name = "ddsp-svc"
    unused_options = ("model_rate", "pretrained")  # this model is small, and always trained from nothing
    usual_steps, most_epochs, most_speakers = 60_000, 100_000, 10_000
    layout = LAYOUT

    def project_paths(self) -> list[str]:
        return [CONFIG, f"exp/{self.model_name}"]

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        # Version 6 has only the second script. It is found so that it can be refused by name.
        return find_checkout("DDSP-SVC", path, python, ("train.py", "train_reflow.py"), ("ddsp",), sign="ddsp")

    def check_version(self) -> None:
        folder = self.install.folder
        if self.install.entry != "train.py":
            raise unknown_version("DDSP-SVC", folder, "it has no train.py, which version 6 dropped", _KNOWN)
        if MODEL not in source_of(folder / "train.py"):
            raise unknown_version("DDSP-SVC", folder, f"its train.py has no {MODEL} model", _KNOWN)

    @property
    def _cache_bytes(self) -> float:
        """What it takes to hold all the data in RAM, or 0 if that is too much."""
        needed = _CACHED_BYTES_PER_SECOND * sum(clip.duration for clip in self.clips)
        return needed if needed < _LARGEST_CACHE_BYTES else 0

    def cost(self, model_size: str) -> Cost:
        # Every item is 2 s, however long the clips are. Its default batch of 24 is said to suit a 6 GB card.
        return Cost(
            model_bytes=16 * 3.1e6,
            item_bytes=0.11 * GB,
            process_bytes=0.7 * GB + self._cache_bytes,
            worker_bytes=0.4 * GB + self._cache_bytes,
            loaded_item_bytes=900_000,
            items=len(self.clips),
            largest_batch=48,
            largest_cpu_batch=8,
            batches_per_epoch=3,  # it counts in steps, and takes one excerpt of each clip per epoch
            precisions=("fp32",),
        )

    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        write_config(self.ledger, self.model_name, self.exported, settings, schedule, caches=bool(self._cache_bytes))

    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        start = (
            ["python", "train.py"] if self.destination else [self.install.python, str(self.install.folder / "train.py")]
        )
        return [*start, "-c", CONFIG]

    def instructions(self, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
        return [
            f"Install {_KNOWN} on the computer that will train. Version 6 has no train.py, and will not do.",
            reader.copy_into("DDSP-SVC", "configs and data", "train.py")
            + "\nIt trains on all that is in data, so first move any other voice's files out of there.",
            reader.open_terminal("DDSP-SVC's folder")
            + "\nIf you installed the trainer in an environment of its own, activate that now.",
            "Paste this line and press Enter." + reader.command(self.command(settings, schedule)),
            f"Leave the window open until it shows step {schedule.steps:,}. "
            "Ctrl+C stops it, and the same line goes on from its last save.",
            f"Your model is the model_ file with the highest number in {reader.path(f'exp/{self.model_name}')}. "
            "Keep the config.yaml beside it too.",
        ]

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        found = re.search(r"\| step: (\d+)", line)
        return int(found[1]) if found else None

    def models(self) -> list[Path]:
        return list((self.data_folder / "exp" / self.model_name).glob("model_*.pt"))

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        return int(model.stem[6:]) if model.stem[6:].isdecimal() else None
