"""DDSP-SVC, with its CombSub model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from vcprep import files
from vcprep.audio import wav
from vcprep.dataset.features import save_array
from vcprep.dataset.names import slug
from vcprep.files import GB
from vcprep.trainers.external import External, Schedule
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.pieces import Layout, Material, Piece
from vcprep.tuning.cost import Cost, Settings

_RATE_HZ, _HOP = 44100, 512
_CONFIG = "configs/vcprep.yaml"
_LOWEST_HZ = 65
_CACHED_BYTES_PER_SECOND = 220_000
_LARGEST_CACHE_BYTES = 0.5 * GB


@dataclass(frozen=True)
class _Layout(Layout):
    longest_s, shortest_s, holds_back = 61.0, 2.15, True  # it skips a clip under 2.1 s
    folders, bytes_per_second = ("data/train", "data/val"), 360_000

    def paths(self, piece: Piece) -> list[str]:
        # The folder's name begins with the speaker's number, counted from 1.
        name = f"{piece.number + 1}_{slug(piece.speaker)}/{piece.name}.wav"
        split = self.folders[piece.validation]
        return [f"{split}/audio/{name}", *(f"{split}/{kind}/{name}.npy" for kind in ("units", "f0", "volume"))]

    def write(self, paths: Sequence[Path], piece: Piece, material: Material) -> None:
        audio = material.audio
        wav.write_pcm16(paths[0], wav.to_pcm16(audio), _RATE_HZ)
        times_s = np.arange(len(audio) // _HOP + 1) * _HOP / _RATE_HZ
        units = material.content[np.minimum(np.rint(times_s * 50).astype(int), len(material.content) - 1)]
        power = np.pad(audio**2, _HOP // 2, mode="reflect")[: len(times_s) * _HOP].reshape(-1, _HOP).mean(1)
        f0_hz = np.maximum(material.pitch_at(times_s)[0], _LOWEST_HZ)
        for path, array in zip(paths[1:], (units, f0_hz, np.sqrt(power)), strict=True):
            save_array(path, array)


class Ddsp(External):
    name = "ddsp-svc"
    unused_options = ("model_rate", "pretrained")  # this model is small, and always trained from nothing
    usual_steps, most_epochs, most_speakers = 60_000, 100_000, 10_000
    layout = _Layout(_RATE_HZ)

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        return find_checkout("DDSP-SVC", path, python, ("train.py",), ("ddsp",), sign="ddsp")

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
        config = {
            "data": {"sampling_rate": _RATE_HZ, "block_size": _HOP, "duration": 2, "extensions": ["wav"]}
            | {
                "f0_extractor": "rmvpe",
                "f0_min": _LOWEST_HZ,
                "f0_max": 800,
                "train_path": "data/train",
                "valid_path": "data/val",
            }
            | {"encoder": "contentvec768l12", "encoder_ckpt": "pretrain/contentvec/checkpoint_best_legacy_500.pt"}
            | {
                "encoder_sample_rate": 16000,
                "encoder_hop_size": 320,
                "encoder_out_channels": 768,
                "cnhubertsoft_gate": 10,
            },
            "model": {"type": "CombSubSuperFast", "win_length": 2048, "n_spk": len(self.exported.speakers)},
            "enhancer": {"type": "nsf-hifigan", "ckpt": "pretrain/nsf_hifigan/model"},
            "loss": {"fft_min": 256, "fft_max": 2048, "n_scale": 4},
            "device": settings.device.partition(":")[0],
            "env": {"expdir": f"exp/{self.model_name}", "gpu_id": 0},
            "train": {"batch_size": settings.batch_size, "num_workers": settings.num_workers, "epochs": schedule.epochs}
            | {"cache_all_data": bool(self._cache_bytes), "cache_device": "cpu", "cache_fp16": True}
            | {"interval_log": min(10, schedule.save_steps), "interval_val": schedule.save_steps}
            | {"lr": 0.0005, "weight_decay": 0, "save_opt": True},
        }
        files.write_text(self.data_folder / _CONFIG, yaml.safe_dump(config, sort_keys=False))

    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        start = (
            ["python", "train.py"] if self.destination else [self.install.python, str(self.install.folder / "train.py")]
        )
        return [*start, "-c", _CONFIG]

    def how_to_run(self, command: str) -> str:
        return f"Copy what is in that folder into DDSP-SVC's own, and run this there:\n  {command}"

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        found = re.search(r"\| step: (\d+)", line)
        return int(found[1]) if found else None

    def models(self) -> list[Path]:
        return list((self.data_folder / "exp" / self.model_name).glob("model_*.pt"))

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        return int(model.stem[6:]) if model.stem[6:].isdecimal() else None
