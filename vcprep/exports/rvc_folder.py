"""The folder under `logs/` that RVC and Applio train from: one file list, and 100 frames a second."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.dataset.features import save_array
from vcprep.errors import VcprepError
from vcprep.exports import vits
from vcprep.exports.pieces import Exported, Layout, Piece, PieceData
from vcprep.runtime import files
from vcprep.runtime.output_folder import OutputFolder
from vcprep.sizing.cost import Settings

MOST_SPEAKERS, LONGEST_S = 109, 6.7
# rate: (FFT size, mel bands, segment size, upsampling rates, their kernels)
RATES = {
    "32k": (1024, 80, 12800, [10, 8, 2, 2], [20, 16, 4, 4]),
    "40k": (2048, 125, 12800, [10, 10, 2, 2], [16, 16, 4, 4]),
    "48k": (2048, 128, 17280, [12, 10, 2, 2], [24, 20, 4, 4]),
}


def coarse_pitch(f0_hz: np.ndarray) -> np.ndarray:
    """Quantise pitch to 255 steps, even in mel, from 50 to 1100 Hz. Unvoiced is 1."""
    mel, low, high = (np.log1p(np.asarray(hz) / 700) for hz in (f0_hz, 50, 1100))
    return np.rint(np.clip(1 + 254 * (mel - low) / (high - low), 1, 255)).astype(np.int64)


def _paths(folders: tuple[str, ...], piece: Piece) -> list[str]:
    suffixes = (".wav", ".npy", ".wav.npy", ".wav.npy")
    return [f"{folder}/{piece.name}{suffix}" for folder, suffix in zip(folders, suffixes, strict=True)]


def _write(sample_rate: int, fills_gaps: bool, paths: Sequence[Path], piece: Piece, data: PieceData) -> None:
    # The level that their own preparation gives, and that the pretrained weights have heard.
    audio = data.audio * np.float32(0.675 / max(np.abs(data.audio).max(), 1e-4) + 0.25)
    wav.write_float32(paths[0], audio, sample_rate)
    f0_hz, voiced = data.pitch_at(np.arange(len(audio) * 100 // sample_rate + 1) / 100)
    f0_hz = f0_hz if fills_gaps else f0_hz * voiced
    for path, array in zip(paths[1:], (data.content, coarse_pitch(f0_hz), f0_hz), strict=True):
        save_array(path, array)


def rvc_layout(folders: tuple[str, ...], sample_rate: int, *, fills_gaps: bool = False) -> Layout:
    """`folders` are those of the audio, the content, the coarse pitch and the pitch in Hz."""
    return Layout(
        sample_rate=sample_rate,
        longest_s=LONGEST_S,
        shortest_s=0.8,
        validates=False,
        folders=folders,
        bytes_per_second=800_000,
        paths=partial(_paths, folders),
        write=partial(_write, sample_rate, fills_gaps),
        options=f", fills_gaps={fills_gaps}",
    )


def write_file_list(output: OutputFolder, layout: Layout, exported: Exported, mute_wav: str) -> None:
    home, name = output.path.parent.parent, output.path.name
    lines = [
        "|".join([*(f"logs/{name}/{path}" for path in layout.paths(piece)), str(piece.number)])
        for piece in exported.pieces
    ]
    mute = [f"logs/mute/{path}" for path in layout.paths(Piece("mute", "", 0, False))]
    mute[0] = mute[0].replace("mute.wav", mute_wav)
    if all((home / path).is_file() for path in mute):  # the trainer's own silent clip, from which it learns silence
        lines += ["|".join([*mute, str(number)]) for number in exported.speakers.values()] * 2
    output.write_text(output.path / "filelist.txt", "\n".join(lines))


def write_config(
    output: OutputFolder, sample_rate: int, settings: Settings, rate_key: str, more_model_keys: dict[str, int]
) -> None:
    fft, mels, segment, rates, kernels = RATES[f"{sample_rate // 1000}k"]
    config = {
        "train": vits.OPTIMISER
        | {"log_interval": 200, "segment_size": segment, "epochs": 20000, "batch_size": settings.batch_size}
        | {"init_lr_ratio": 1, "warmup_epochs": 0, "fp16_run": settings.precision == "fp16"},
        "data": {
            "max_wav_value": 32768.0,
            rate_key: sample_rate,
            "hop_length": sample_rate // 100,
        }
        | {"filter_length": fft, "win_length": fft, "n_mel_channels": mels, "mel_fmin": 0.0, "mel_fmax": None},
        "model": vits.NETWORK
        | {
            "p_dropout": 0,
            "upsample_rates": rates,
            "upsample_kernel_sizes": kernels,
            "spk_embed_dim": MOST_SPEAKERS,
        }
        | more_model_keys,
    }
    write_shared(output, "config.json", config)


def write_shared(output: OutputFolder, name: str, values: Mapping[str, object]) -> None:
    """Write a JSON file, unless it has these values already. Applio adds keys, which must not count as an edit."""
    with suppress(VcprepError):
        if (stored := files.read_json(output.path / name)) == stored | dict(values):
            return
    output.write_json(output.path / name, values)
