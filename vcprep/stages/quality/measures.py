"""Measure each clip's noise, bandwidth, clipping, hum and reverberation."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from vcprep.audio import gate
from vcprep.audio.bandwidth import bandwidth_hz
from vcprep.audio.clipping import clipping_score
from vcprep.audio.hum import find_hum
from vcprep.audio.reverb import decay_db, ripple_db
from vcprep.audio.spectra import (
    FFT,
    HOP,
    RATE_HZ,
    harmonic_snr_db,
    mel_filters,
    power_spectra,
    shape_change_db,
    snr_db,
    speech_bands,
)
from vcprep.audio.wav import read_clip, resample
from vcprep.dataset.features import FeatureSet, save_array
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.models import pitch
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.stages.features.fill import fill
from vcprep.stages.features.records import PitchRecord, pitch_set
from vcprep.stages.quality.duplicates import landmarks
from vcprep.stages.quality.records import PICTURE, VOICE, QualityRecord, quality_set

_SURELY_NOISY_DB = 17  # in the words, where the figure reads about 2 dB more kindly than in pauses
_WHISPER_SHARE, _SUSTAINED_SHARE = 0.2, 0.75  # of frames with a pitch
_VOICE_FRAMES = 160
_PICTURE_SIZE = (480, 80)
_PICTURE_COLOURS = np.array([[16, 20, 38], [62, 44, 122], [186, 62, 118], [250, 150, 70], [255, 244, 190]])


def ensure_measurements(context: Context, dataset: Dataset, clips: Sequence[Clip]) -> None:
    store = quality_set(dataset.root)
    make = partial(measure_clip, dataset.audio_root, dataset.settings.sample_rate, pitch_set(dataset), store)
    fill(context, dataset, store, clips, make, label="Quality", bytes_per_second=5000)


def measure_clip(
    root: Path, sample_rate: int, pitches: FeatureSet[PitchRecord], store: FeatureSet[QualityRecord], clip: Clip
) -> QualityRecord:
    audio = read_clip(root / clip.path, sample_rate)
    power = power_spectra(speech := resample(audio, sample_rate, RATE_HZ), FFT, HOP)
    bands, track_hz, hum = speech_bands(power), pitches.load(clip.digest), find_hum(speech, RATE_HZ)
    wide = power_spectra(audio, 1024, 1024)
    save_array(store.path(clip.digest, VOICE), _voice_frames(bands, track_hz))
    files.write_bytes(store.path(clip.digest, PICTURE), _picture(wide, sample_rate))
    return store.save(
        clip.digest,
        landmarks(power),
        snr_db=_snr_db(speech, bands, (track_hz > 0).mean()),
        bandwidth_hz=bandwidth_hz(wide, sample_rate),
        clipping=clipping_score(audio, sample_rate),
        hum_db=hum.level_db if hum else None,
        decay_db=decay_db(bands),
        ripple_db=ripple_db(power),
        shape_change_db=shape_change_db(bands),
    )


def _snr_db(speech: np.ndarray, bands: np.ndarray, voiced_share: float) -> float:
    in_pauses = max(snr_db(bands), harmonic_snr_db(speech) if voiced_share > _SUSTAINED_SHARE else -10)
    # A whisper has no harmonics to look between.
    in_words = gate.gated_snr_db(speech) if voiced_share > _WHISPER_SHARE else None
    return in_pauses if in_words is None or in_words > _SURELY_NOISY_DB else min(in_pauses, round(in_words - 2, 1))


def _voice_frames(bands: np.ndarray, track_hz: np.ndarray) -> np.ndarray:
    """(n, 25) float16: the cepstrum and log pitch of the clip's louder voiced frames."""
    f0_hz, voicing = pitch.at_times(track_hz, np.arange(len(bands)) * HOP / RATE_HZ)
    level = bands.sum(1)
    chosen = np.flatnonzero((voicing > 0.9) & (level > np.percentile(level, 90) / 100))[::3]
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), _VOICE_FRAMES)).astype(int)]
    cosines = np.cos(np.pi / bands.shape[1] * np.outer(np.arange(bands.shape[1]) + 0.5, np.arange(1, 25)))
    return np.column_stack([np.log(bands[chosen]) @ cosines / 4, np.log(f0_hz[chosen])]).astype(np.float16)


def _picture(power: np.ndarray, sample_rate: int) -> bytes:
    filters = mel_filters(sample_rate, 1024, _PICTURE_SIZE[1], 60, min(sample_rate / 2, 20000))
    level_db = 10 * np.log10(power @ (filters / np.maximum(filters.sum(0), 1e-3)) + 1e-14).T[::-1]
    shade = np.clip(1 + (level_db - level_db.max()) / 75, 0, 1) * (len(_PICTURE_COLOURS) - 1)
    pixels = np.stack(
        [np.interp(shade, np.arange(len(_PICTURE_COLOURS)), channel) for channel in _PICTURE_COLOURS.T], -1
    )
    Image.fromarray(pixels.astype(np.uint8)).resize(_PICTURE_SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return jpeg.getvalue()
