"""so-vits-svc-fork."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vcprep import console, files
from vcprep.audio import wav
from vcprep.dataset.names import fingerprint, folder_name
from vcprep.diagnosis.project_rules import Project
from vcprep.errors import VcprepError
from vcprep.files import GB
from vcprep.trainers import vits
from vcprep.trainers.external import External, Schedule, durations
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.install import Install, checked_python, python_in, usual_places
from vcprep.trainers.pieces import Layout, Material, Piece
from vcprep.tuning.cost import Cost, Settings

_RATE_HZ, _HOP, _FFT, _MELS = 44100, 512, 2048, 80
_CROPPED_S = 800 * _HOP / _RATE_HZ
_CONFIG, _LOGS = "configs/44k/config.json", "logs/44k"
_WEIGHTS_DATASET = "ms903/sovits4.0-768vec-layer12"
_WEIGHTS = {f"{net}_0.pth": f"sovits_768l12_pre_large_320k/clean_{net}_320000.pth" for net in "GD"}


def spectrograms(audio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(samples,) -> linear magnitudes (1025, T) and log mel (80, T), with T = samples // 512."""
    padded = np.pad(audio, (_FFT - _HOP) // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::_HOP] * np.hanning(_FFT + 1)[:-1]
    magnitudes = np.sqrt(np.abs(np.fft.rfft(frames).T) ** 2 + 1e-6).astype(np.float32)
    return magnitudes, np.log(np.maximum(_mel_filters() @ magnitudes, 1e-5))


@cache
def _mel_filters() -> np.ndarray:
    from librosa.filters import mel

    return mel(sr=_RATE_HZ, n_fft=_FFT, n_mels=_MELS)


@dataclass(frozen=True)
class _Layout(Layout):
    longest_s, shortest_s, holds_back = 9.25, 0.3, True  # a longer clip is cropped at random
    folders, bytes_per_second = ("dataset/44k",), 920_000

    def paths(self, piece: Piece) -> list[str]:
        # The lists are read as UTF-8, but the paths then pass through libraries that are not all as careful.
        speaker = folder_name(piece.speaker) if piece.speaker.isascii() else f"speaker-{fingerprint(piece.speaker, 6)}"
        return [f"dataset/44k/{speaker}/{piece.name}.wav{suffix}" for suffix in ("", ".data.pt")]

    def write(self, paths: Sequence[Path], piece: Piece, material: Material) -> None:
        import torch

        samples = wav.to_pcm16(material.audio * (0.98 / max(np.abs(material.audio).max(), 1e-4)))
        wav.write_pcm16(paths[0], samples, _RATE_HZ)
        audio = samples / np.float32(32768)
        linear, mel = spectrograms(audio)
        frames = np.arange(linear.shape[1])
        f0_hz, voiced = material.pitch_at((frames + 0.5) * _HOP / _RATE_HZ)
        content = material.content[frames * len(material.content) // len(frames)].T
        arrays = {"spec": linear, "mel_spec": mel, "f0": f0_hz, "uv": voiced, "content": content, "audio": audio[None]}
        tensors = {key: torch.from_numpy(np.ascontiguousarray(value, np.float32)) for key, value in arrays.items()}
        with files.atomic_write(paths[1]) as file:
            torch.save(tensors | {"spk": torch.tensor(piece.number)}, file)


def _cost(longest_s: float, items: int) -> Cost:
    seconds = min(longest_s, _CROPPED_S)
    return Cost(
        model_bytes=vits.model_bytes(92.4e6),
        item_bytes=vits.item_bytes(seconds * _RATE_HZ / _HOP),
        process_bytes=1.2 * GB,
        worker_bytes=0.7 * GB,
        loaded_item_bytes=822_000 * seconds,
        items=items,
        largest_batch=32,
        largest_cpu_batch=2,
        fewest_workers=1,  # its workers are always persistent, which torch refuses for none
    )


class SoVits(External):
    name = "so-vits-svc-fork"
    unused_options = ("model_rate",)
    usual_steps, most_speakers = 30_000, 200
    layout = _Layout(_RATE_HZ)

    def cost(self, model_size: str) -> Cost:
        return _cost(self.longest_piece_s, self.piece_count)

    @classmethod
    def locate(cls, path: Path | None, python: str | None) -> Install:
        places = [path] if path else list(usual_places(["so-vits", "svc"]))
        on_path = [] if path else [Path(found) for found in [shutil.which("svc")] if found]
        for place in (*on_path, *places):
            is_program = place.is_file() and not place.name.lower().startswith("python")
            own = python_in(place) if place.is_dir() else None if is_program else str(place)
            beside = own and shutil.which(
                "svc", path=os.pathsep.join([os.path.dirname(own), os.path.join(os.path.dirname(own), "Scripts")])
            )
            if program := str(place) if is_program else beside or shutil.which("svc", path=str(place)):
                python = python or own or _python_of(Path(program))
                return Install(Path(os.path.abspath(program)).parent, checked_python(python), os.path.abspath(program))
        where = f"{path} does not hold" if path else "vcprep cannot find"
        raise VcprepError(
            f"{where} so-vits-svc-fork's program, svc. Install it in an environment of its own, and give that "
            "environment or the program with --trainer-path; or write a folder to train elsewhere with `vcprep export`."
        )

    def check_install(self) -> None:
        refuse_broken(self.name, self.install, package="so_vits_svc_fork", plots="utils.py", torchaudio=True)

    def write_config(self, settings: Settings, schedule: Schedule) -> None:
        for name, validation in (("train", False), ("val", True)):
            lines = [self.layout.paths(piece)[0] for piece in self.exported.pieces if piece.validation == validation]
            files.write_text(self.data_folder / f"filelists/44k/{name}.txt", "\n".join(lines) + "\n")
        base = f"https://huggingface.co/datasets/{_WEIGHTS_DATASET}/resolve/main"
        downloads = self.destination and not (self.options.from_scratch or self.options.pretrained)
        config = {
            "train": vits.OPTIMISER
            | {"log_interval": 100, "eval_interval": schedule.save_steps, "epochs": schedule.epochs, "keep_ckpts": 3}
            | {"batch_size": settings.batch_size, "num_workers": max(1, settings.num_workers), "segment_size": 10240}
            | {"fp16_run": settings.precision == "fp16", "bf16_run": settings.precision == "bf16"}
            | {"ckpt_name_by_step": True, "log_version": 0, "accumulate_grad_batches": 1},
            "data": {"training_files": "filelists/44k/train.txt", "validation_files": "filelists/44k/val.txt"}
            | {"sampling_rate": _RATE_HZ, "filter_length": _FFT, "hop_length": _HOP, "win_length": _FFT}
            | {"n_mel_channels": _MELS, "mel_fmin": 0.0, "mel_fmax": 22050, "contentvec_final_proj": False},
            "model": vits.NETWORK
            | {"p_dropout": 0.1, "upsample_rates": [8, 8, 2, 2, 2], "upsample_kernel_sizes": [16, 16, 4, 4, 4]}
            | {"n_layers_q": 3, "ssl_dim": 768, "n_speakers": self.most_speakers, "type_": "hifi-gan"}
            # Without the key it would fetch weights for another model; a word that it does not know stops that.
            | {"pretrained": {name: f"{base}/{path}" for name, path in _WEIGHTS.items()} if downloads else "none"},
            "spk": self.exported.speakers,
        }
        files.write_text(self.data_folder / _CONFIG, json.dumps(config, indent=2))  # ASCII: it is read in any code page
        if self.options.pretrained:
            self._place_weights(self.options.pretrained)

    def _place_weights(self, sources: Sequence[Path]) -> None:
        logs = self.data_folder / _LOGS
        if any(logs.glob("G_*.pth")):
            return console.say(f"{logs} already holds weights, and training goes on from those.")
        for name, source in reversed(list(zip(_WEIGHTS, sources, strict=True))):  # G last: it marks the pair as there
            with open(source, "rb") as weights, files.atomic_write(logs / name) as file:
                shutil.copyfileobj(weights, file)

    @contextmanager
    def launching(self, settings: Settings) -> Iterator[None]:
        if not (self.options.from_scratch or any((self.data_folder / _LOGS).glob("G_*.pth"))):
            from huggingface_hub import hf_hub_download

            console.say("Downloading so-vits-svc-fork's pretrained weights. This happens once.")
            try:  # not left to the trainer, which would store an error page as the weights
                paths = [
                    Path(hf_hub_download(_WEIGHTS_DATASET, path, repo_type="dataset")) for path in _WEIGHTS.values()
                ]
            except Exception as error:
                raise VcprepError(
                    f"The pretrained weights could not be downloaded from {_WEIGHTS_DATASET} ({type(error).__name__}). "
                    "Check the connection, give your own with --pretrained G D, or do without: --from-scratch."
                ) from None
            self._place_weights(paths)
        yield

    def command(self, settings: Settings, schedule: Schedule) -> list[str]:
        return ["svc" if self.destination else self.install.entry, "train", "-c", _CONFIG, "-m", _LOGS, "-nt"]

    def parse_step(self, line: str, schedule: Schedule) -> int | None:
        found = re.search(r"Epoch (\d+)/\d+\D+(\d+)/\d+", line)
        return int(found[1]) * schedule.steps_per_epoch + int(found[2]) if found else None

    def models(self) -> list[Path]:
        """D is written after G, so a G counts once its D has stopped growing."""
        pairs = [(g, g.with_name("D" + g.name[1:])) for g in (self.data_folder / _LOGS).glob("G_*.pth")]
        return [g for g, d in pairs if g.stem != "G_0" and d.exists() and _is_whole_archive(d)]

    def step_of(self, model: Path, schedule: Schedule) -> int | None:
        return int(model.stem[2:]) if model.stem[2:].isdecimal() else None

    @classmethod
    def read_projects(cls, folder: Path) -> list[Project]:
        path = folder / _CONFIG
        audio = sorted((folder / "dataset/44k").rglob("*.wav")) or sorted((folder / "dataset_raw").rglob("*.wav"))
        if not audio and not path.is_file():
            return []
        seconds, settings = durations(audio), None
        if path.is_file():
            train = files.read_json(path).get("train", {})
            batch, workers = train.get("batch_size"), train.get("num_workers", 8)
            precision = "fp16" if train.get("fp16_run") else "bf16" if train.get("bf16_run") else "fp32"
            with suppress(TypeError, ValueError):  # a batch size that is not a number silently becomes 1
                settings = Settings(max(1, batch) if isinstance(batch, int) else 1, int(workers), precision, "cuda")  # type: ignore[arg-type]
        listed = folder / "filelists/44k/train.txt"
        items = len(files.read_text(listed).strip().splitlines()) if listed.is_file() else len(seconds)
        cost = _cost(max(seconds, default=_CROPPED_S), max(1, items))
        return [
            Project(
                trainer=cls.name,
                clip_seconds=seconds,
                cost=cost,
                settings=settings,
                where=str(path),
                config_file=path if settings else None,
                used_s=(0.3, np.inf),
                cropped_over_s=10.5,
            )
        ]


def _is_whole_archive(path: Path) -> bool:
    """Torch saves a zip archive, whose directory comes last. A file in another format is taken on trust."""
    with open(path, "rb") as file:
        is_zip = file.read(2) in (b"PK", b"")
        file.seek(max(0, path.stat().st_size - 200))
        return not is_zip or b"PK\x05\x06" in file.read()


def _python_of(program: Path) -> str:
    """The interpreter of a console script: beside it, one folder up (conda on Windows), or in its first line."""
    with suppress(OSError), open(program, "rb") as file:
        if (line := file.readline(500)).startswith(b"#!") and b"python" in line:
            named = os.fsdecode(line[2:].strip())
            return named if os.path.isfile(named) else named.split()[-1]
    return python_in(program.parent) or python_in(program.parent.parent) or sys.executable
