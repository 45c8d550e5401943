"""The folder that so-vits-svc-fork trains from."""

import json
import shutil
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.audio.spectra import rfft, slaney_filters
from vcprep.dataset.names import folder_name
from vcprep.exports import vits
from vcprep.exports.pieces import Exported, Layout, Piece, PieceData
from vcprep.exports.schedule import Schedule
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.output_folder import OutputFolder
from vcprep.sizing.cost import Settings

MOST_SPEAKERS = 200
RATE_HZ, HOP, _FFT, _MELS = 44100, 512, 2048, 80
CROPPED_S = 800 * HOP / RATE_HZ
CONFIG, LOGS = "configs/44k/config.json", "logs/44k"
WEIGHTS_DATASET = "ms903/sovits4.0-768vec-layer12"
WEIGHTS = {f"{net}_0.pth": f"sovits_768l12_pre_large_320k/clean_{net}_320000.pth" for net in "GD"}


def spectrograms(audio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(samples,) -> linear magnitudes (1025, T) and log mel (80, T), with T = samples // 512."""
    padded = np.pad(audio, (_FFT - HOP) // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::HOP] * np.hanning(_FFT + 1)[:-1].astype(
        np.float32
    )
    magnitudes = np.sqrt(np.abs(rfft(frames).T) ** 2 + 1e-6).astype(np.float32)
    return magnitudes, np.log(np.maximum(slaney_filters(RATE_HZ, _FFT, _MELS) @ magnitudes, 1e-5))


def _paths(piece: Piece) -> list[str]:
    # The lists are read as UTF-8, but the paths then pass through libraries that are not all as careful.
    speaker = folder_name(piece.speaker) if piece.speaker.isascii() else f"speaker-{fingerprint(piece.speaker, 6)}"
    return [f"dataset/44k/{speaker}/{piece.name}.wav{suffix}" for suffix in ("", ".data.pt")]


def _write(paths: Sequence[Path], piece: Piece, data: PieceData) -> None:
    import torch

    samples = wav.to_pcm16(data.audio * (0.98 / max(np.abs(data.audio).max(), 1e-4)))
    wav.write_pcm16(paths[0], samples, RATE_HZ)
    audio = samples / np.float32(32768)
    linear, mel = spectrograms(audio)
    frames = np.arange(linear.shape[1])
    f0_hz, voiced = data.pitch_at((frames + 0.5) * HOP / RATE_HZ)
    content = data.content[frames * len(data.content) // len(frames)].T
    arrays = {"spec": linear, "mel_spec": mel, "f0": f0_hz, "uv": voiced, "content": content, "audio": audio[None]}
    tensors = {key: torch.from_numpy(np.ascontiguousarray(value, np.float32)) for key, value in arrays.items()}
    torch.save(tensors | {"spk": torch.tensor(piece.number)}, packed := BytesIO())  # it would hide a full disk
    files.write_bytes(paths[1], packed.getvalue())


LAYOUT = Layout(
    sample_rate=RATE_HZ,
    longest_s=9.25,  # a longer clip is cropped at random
    shortest_s=0.3,
    validates=True,
    folders=("dataset/44k",),
    bytes_per_second=920_000,
    paths=_paths,
    write=_write,
)


def write_config(
    output: OutputFolder, exported: Exported, settings: Settings, schedule: Schedule, *, downloads: bool
) -> None:
    """`downloads` leaves the pretrained weights for the trainer to fetch."""
    for name, validation in (("train", False), ("val", True)):
        lines = [LAYOUT.paths(piece)[0] for piece in exported.pieces if piece.validation == validation]
        output.write_text(output.path / f"filelists/44k/{name}.txt", "\n".join(lines) + "\n")
    base = f"https://huggingface.co/datasets/{WEIGHTS_DATASET}/resolve/main"
    config = {
        "train": vits.OPTIMISER
        | {"log_interval": 100, "eval_interval": schedule.save_steps, "epochs": schedule.epochs, "keep_ckpts": 3}
        | {"batch_size": settings.batch_size, "num_workers": max(1, settings.num_workers), "segment_size": 10240}
        | {"fp16_run": settings.precision == "fp16", "bf16_run": settings.precision == "bf16"}
        | {"ckpt_name_by_step": True, "log_version": 0, "accumulate_grad_batches": 1},
        "data": {"training_files": "filelists/44k/train.txt", "validation_files": "filelists/44k/val.txt"}
        | {"sampling_rate": RATE_HZ, "filter_length": _FFT, "hop_length": HOP, "win_length": _FFT}
        | {"n_mel_channels": _MELS, "mel_fmin": 0.0, "mel_fmax": 22050, "contentvec_final_proj": False},
        "model": vits.NETWORK
        | {"p_dropout": 0.1, "upsample_rates": [8, 8, 2, 2, 2], "upsample_kernel_sizes": [16, 16, 4, 4, 4]}
        | {"n_layers_q": 3, "ssl_dim": 768, "n_speakers": MOST_SPEAKERS, "type_": "hifi-gan"}
        # Without the key it would fetch weights for another model; a word that it does not know stops that.
        | {"pretrained": {name: f"{base}/{path}" for name, path in WEIGHTS.items()} if downloads else "none"},
        "spk": exported.speakers,
    }
    output.write_text(output.path / CONFIG, json.dumps(config, indent=2))  # ASCII: it is read in any code page


def place_weights(context: Context, output: OutputFolder, sources: Sequence[Path]) -> None:
    logs = output.path / LOGS
    if any(logs.glob("G_*.pth")):
        return context.say(f"{logs} already holds weights, and training goes on from those.")
    for name, source in reversed(list(zip(WEIGHTS, sources, strict=True))):  # G last: it marks the pair as there
        with open(source, "rb") as weights, output.writing(logs / name) as file:
            shutil.copyfileobj(weights, file)
