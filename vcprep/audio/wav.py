"""Read and write WAV clips, and resample."""

import struct
import wave
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from vcprep.errors import DamagedFileError
from vcprep.runtime.files import atomic_write, write_bytes

HEADER_BYTES = 44


def resample(mono: np.ndarray, from_hz: int, to_hz: int) -> np.ndarray:
    return mono if from_hz == to_hz else soxr.resample(mono, from_hz, to_hz, "HQ")


def write_pcm16(path: Path, samples: np.ndarray, sample_rate: int) -> None:
    with atomic_write(path) as file:
        pack_pcm16(file, samples, sample_rate)


def pack_pcm16(file: IO[bytes], samples: np.ndarray, sample_rate: int) -> None:
    """Write (frames,) int16. Unlike libsndfile, `wave` reports a full disk as the OSError that it is."""
    with wave.open(file, "wb") as out:
        out.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        out.writeframesraw(samples.data)


def write_float32(path: Path, mono: np.ndarray, sample_rate: int) -> None:
    """Write a bare float WAV. libsndfile would add a chunk that other trainers' readers warn about."""
    data = mono.astype("<f4").tobytes()
    layout = struct.pack("<HHIIHH", 3, 1, sample_rate, 4 * sample_rate, 4, 32)
    header = struct.pack("<4sI4s4sI16s4sI", b"RIFF", 36 + len(data), b"WAVE", b"fmt ", 16, layout, b"data", len(data))
    write_bytes(path, header + data)


def is_pcm16(path: Path) -> bool:
    with suppress(soundfile.SoundFileError), open(path, "rb") as file:
        return soundfile.info(file).subtype == "PCM_16"
    return False


def to_pcm16(mono: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(mono * 32768, -32768, 32767)).astype(np.int16)


def read_clip(path: Path, sample_rate: int) -> np.ndarray:
    """Read one of the dataset's clips as (frames,) float32 at the given rate."""
    mono, stored_hz = read_mono(path)
    return resample(mono, stored_hz, sample_rate)


def read_mono(path: Path) -> tuple[np.ndarray, int]:
    """Return a clip as (frames,) float32, and its rate. An editor may have saved it in stereo, or at another depth."""
    try:
        with open(path, "rb") as file, soundfile.SoundFile(file) as sound:
            is_plain = sound.subtype == "PCM_16"  # ten times faster as integers
            samples = sound.read(dtype="int16") * np.float32(1 / 32768) if is_plain else sound.read(dtype="float32")
            return samples if samples.ndim == 1 else samples.mean(1), sound.samplerate
    except (soundfile.SoundFileError, FileNotFoundError, IsADirectoryError):
        raise DamagedFileError(
            f"The clip {path} is damaged or gone. Run the same command again, which will say what can be done."
        ) from None
