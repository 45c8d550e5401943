"""What RVC and Applio share: one file list, 100 frames a second, and a folder under `logs/`."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from vcprep import console, files
from vcprep.audio import wav
from vcprep.dataset.features import save_array
from vcprep.diagnosis.project_rules import Project
from vcprep.errors import UsageError, VcprepError
from vcprep.files import GB
from vcprep.trainers import vits
from vcprep.trainers.external import External, Schedule, durations
from vcprep.trainers.launch import launch
from vcprep.trainers.pieces import Layout, Material, Piece
from vcprep.tuning.cost import Cost, Settings

# rate: (FFT size, mel bands, segment size, upsampling rates, their kernels)
_RATES = {
    "32k": (1024, 80, 12800, [10, 8, 2, 2], [20, 16, 4, 4]),
    "40k": (2048, 125, 12800, [10, 10, 2, 2], [16, 16, 4, 4]),
    "48k": (2048, 128, 17280, [12, 10, 2, 2], [24, 20, 4, 4]),
}
# Both guess a clip's length from its size in bytes. For float32, anything over this is dropped without a word.
_DROPPED_OVER_S = 6.75
_BUCKET_S = 0.75


def coarse_pitch(f0_hz: np.ndarray) -> np.ndarray:
    """255 steps, even in mel, from 50 to 1100 Hz. Unvoiced is 1."""
    mel, low, high = (np.log1p(np.asarray(hz) / 700) for hz in (f0_hz, 50, 1100))
    return np.rint(np.clip(1 + 254 * (mel - low) / (high - low), 1, 255)).astype(np.int64)


@dataclass(frozen=True)
class RvcLayout(Layout):
    """`folders` are those of the audio, the content, the coarse pitch and the pitch in Hz."""

    fills_gaps: bool
    longest_s, shortest_s, holds_back, bytes_per_second = 6.7, 0.8, False, 800_000

    def paths(self, piece: Piece) -> list[str]:
        suffixes = (".wav", ".npy", ".wav.npy", ".wav.npy")
        return [f"{folder}/{piece.name}{suffix}" for folder, suffix in zip(self.folders, suffixes, strict=True)]

    def write(self, paths: Sequence[Path], piece: Piece, material: Material) -> None:
        # The level that their own preparation gives, and that the pretrained weights have heard.
        audio = material.audio * np.float32(0.675 / max(np.abs(material.audio).max(), 1e-4) + 0.25)
        wav.write_float32(paths[0], audio, self.sample_rate)
        f0_hz, voiced = material.pitch_at(np.arange(len(audio) * 100 // self.sample_rate + 1) / 100)
        f0_hz = f0_hz if self.fills_gaps else f0_hz * voiced
        for path, array in zip(paths[1:], (material.content, coarse_pitch(f0_hz), f0_hz), strict=True):
            save_array(path, array)


def _cost(longest_s: float, items: int, precisions: tuple[str, ...]) -> Cost:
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
    )


class RvcFamily(External):
    usual_steps, most_epochs, most_speakers, stops_itself = 20_000, 300, 109, True
    layout_class: ClassVar[type[RvcLayout]]
    precisions: ClassVar[tuple[str, ...]]
    used_from_s: ClassVar[float]
    rate_key: ClassVar[str]
    weights_pattern: ClassVar[str]  # relative to the trainer's folder, with {net} and {rate}

    @property
    def rate(self) -> str:
        if (rate := self.options.model_rate or self._rate_in_use() or "40k") not in _RATES:
            raise UsageError(f"--model-rate must be one of {', '.join(_RATES)}, not {rate!r}.")
        return rate

    def _rate_in_use(self) -> str | None:
        """The rate that this experiment's checkpoints were trained at."""
        with suppress(VcprepError, KeyError):
            if any(self.data_folder.glob("G_*.pth")):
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

    @property
    def interpreter(self) -> str:
        return "python" if self.destination else self.install.python

    def cost(self, model_size: str) -> Cost:
        return _cost(self.longest_piece_s, self.piece_count, self.precisions)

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
        layout = self.layout
        lines = [
            "|".join([*(f"logs/{self.model_name}/{path}" for path in layout.paths(piece)), str(piece.number)])
            for piece in self.exported.pieces
        ]
        mute = [f"logs/mute/{path}" for path in layout.paths(Piece("mute", "", 0, False))]
        mute[0] = mute[0].replace("mute.wav", self.mute_wav())
        if all((self.work_folder / path).is_file() for path in mute):  # their own silence, which teaches silence
            lines += ["|".join([*mute, str(number)]) for number in self.exported.speakers.values()] * 2
        files.write_text(self.data_folder / "filelist.txt", "\n".join(lines))
        fft, mels, segment, rates, kernels = _RATES[self.rate]
        config: dict[str, Any] = {
            "train": vits.OPTIMISER
            | {"log_interval": 200, "segment_size": segment, "epochs": 20000, "batch_size": settings.batch_size}
            | {"init_lr_ratio": 1, "warmup_epochs": 0, "fp16_run": settings.precision == "fp16"},
            "data": {
                "max_wav_value": 32768.0,
                self.rate_key: layout.sample_rate,
                "hop_length": layout.sample_rate // 100,
            }
            | {"filter_length": fft, "win_length": fft, "n_mel_channels": mels, "mel_fmin": 0.0, "mel_fmax": None},
            "model": vits.NETWORK
            | {
                "p_dropout": 0,
                "upsample_rates": rates,
                "upsample_kernel_sizes": kernels,
                "spk_embed_dim": self.most_speakers,
            }
            | self.more_model_keys(),
        }
        files.write_json(self.data_folder / "config.json", config)

    def mute_wav(self) -> str:
        return f"mute{self.rate}.wav"

    def more_model_keys(self) -> dict[str, Any]:
        return {}

    def how_to_run(self, command: str) -> str:
        return (
            f"Copy what is in that folder into {self.name}'s own, and run this there; or open its web UI, "
            "enter the name "
            f'"{self.model_name}" and the rate {self.rate}, and go straight to training:\n  {command}'
        )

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
        launch([self.install.python, *arguments], self.work_folder, log)
        if not (index := next(self.data_folder.glob(pattern), None)):
            console.warn(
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
                    cost=_cost(max(used, default=1), max(1, len(used)), cls.precisions),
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
