"""What one clip's sound says of its quality."""

import io
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from vcprep.audio.wav import read_clip, resample
from vcprep.dataset.features import FeatureSet, save_array
from vcprep.dataset.records import Clip
from vcprep.models import pitch
from vcprep.runtime import files
from vcprep.stages.features.records import PitchRecord
from vcprep.stages.quality.duplicates import landmarks
from vcprep.stages.quality.records import PICTURE, VOICE, QualityRecord

_FFT, _HOP = 512, 128  # at 16 kHz: 8 ms, fine enough that landmarks survive a cut at another place
_QUANTISATION_POWER = 1 / 12 / 32768**2
_VOICE_FRAMES = 160
_PICTURE_SIZE = (360, 48)
_PICTURE_COLOURS = np.array([[16, 20, 38], [62, 44, 122], [186, 62, 118], [250, 150, 70], [255, 244, 190]])


def measure_clip(
    root: Path, sample_rate: int, pitches: FeatureSet[PitchRecord], store: FeatureSet[QualityRecord], clip: Clip
) -> QualityRecord:
    audio = read_clip(root / clip.path, sample_rate)
    power = _power(resample(audio, sample_rate, pitch.RATE_HZ), _FFT, _HOP)
    bands = power @ _mel_filters(pitch.RATE_HZ, _FFT, 40, 100, 7000)
    wide = _power(audio, 1024, 1024)
    save_array(store.path(clip.digest, VOICE), _voice_frames(bands, pitches.load(clip.digest)))
    files.write_bytes(store.path(clip.digest, PICTURE), _picture(wide, sample_rate))
    figures = {"snr_db": snr_db(bands), "bandwidth_hz": bandwidth_hz(wide, sample_rate), "pile_up": _pile_up(audio)}
    return store.save(clip.digest, landmarks(power), **figures)


def _power(audio: np.ndarray, size: int, hop: int) -> np.ndarray:
    """(frames, bins), scaled so that white noise has its own variance in every bin."""
    window = np.blackman(size).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, size // 2), size)[::hop]
    return np.abs(np.fft.rfft(frames * (window / np.linalg.norm(window)))) ** 2 + np.float32(1e-14)


@cache
def _mel_filters(sample_rate: int, size: int, count: int, low_hz: float, high_hz: float) -> np.ndarray:
    """(bins, count) triangles. librosa's would cost each worker seconds of imports."""
    corners = 700 * np.expm1(np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), count + 2))
    bins_hz = np.fft.rfftfreq(size, 1 / sample_rate)
    return np.stack([np.interp(bins_hz, corners[i : i + 3], [0, 1, 0]) for i in range(count)], 1).astype(np.float32)


def snr_db(bands: np.ndarray) -> float:
    """Each band falls to the noise now and then, even where the voice as a whole never pauses."""
    frames = len(bands) // 6 * 6
    smooth = bands[:frames].reshape(-1, 6, bands.shape[1]).mean(1)
    sounding = smooth[smooth.sum(1) > 1e-8 * smooth.sum(1).max()]  # digital silence says nothing of the noise
    noise = 2 * np.percentile(sounding, 6, axis=0).sum()
    level = sounding.sum(1)
    speech = level[level > level.mean() / 10].mean()
    return round(float(10 * np.log10(max(speech / noise - 1, 0.1))), 1)


def bandwidth_hz(power: np.ndarray, sample_rate: int) -> int:
    """The highest frequency that holds anything but rounding noise and leakage."""
    spectrum = np.convolve(power[1:-1].mean(0), np.ones(5) / 5, "same")
    floor = max(1e-7 * spectrum.max(), 8 * _QUANTISATION_POWER)
    highest = np.flatnonzero(spectrum >= min(floor, spectrum.max()))[-1]
    return int(round(highest * sample_rate / 2 / (len(spectrum) - 1), -2))


def _pile_up(audio: np.ndarray) -> float:
    """Samples near the top against those a little lower. Clipping shows in this even after an MP3 has blurred it."""
    magnitude = np.abs(audio[::2])
    relative = magnitude / max(float(np.percentile(magnitude, 99.9)), 1e-6)
    top, lower = (np.count_nonzero((relative > low) & (relative <= low + 0.15)) for low in (0.85, 0.6))
    return round(top / (lower + 20), 2)


def _voice_frames(bands: np.ndarray, track_hz: np.ndarray) -> np.ndarray:
    """(n, 25) float16: the cepstrum and log pitch of the clip's louder voiced frames."""
    f0_hz, voicing = pitch.at_times(track_hz, np.arange(len(bands)) * _HOP / pitch.RATE_HZ)
    level = bands.sum(1)
    chosen = np.flatnonzero((voicing > 0.9) & (level > np.percentile(level, 90) / 100))[::3]
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), _VOICE_FRAMES)).astype(int)]
    cosines = np.cos(np.pi / bands.shape[1] * np.outer(np.arange(bands.shape[1]) + 0.5, np.arange(1, 25)))
    return np.column_stack([np.log(bands[chosen]) @ cosines / 4, np.log(f0_hz[chosen])]).astype(np.float16)


def _picture(power: np.ndarray, sample_rate: int) -> bytes:
    filters = _mel_filters(sample_rate, 1024, _PICTURE_SIZE[1], 60, min(sample_rate / 2, 20000))
    level_db = 10 * np.log10(power @ (filters / np.maximum(filters.sum(0), 1e-3)) + 1e-14).T[::-1]
    shade = np.clip(1 + (level_db - level_db.max()) / 75, 0, 1) * (len(_PICTURE_COLOURS) - 1)
    pixels = np.stack(
        [np.interp(shade, np.arange(len(_PICTURE_COLOURS)), channel) for channel in _PICTURE_COLOURS.T], -1
    )
    Image.fromarray(pixels.astype(np.uint8)).resize(_PICTURE_SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return jpeg.getvalue()
