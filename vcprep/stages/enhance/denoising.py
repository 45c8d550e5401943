"""Take hum, reverberation and noise out of the clips that have them, and leave the others exactly as they are."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from vcprep.audio import gate, reverb, spectra
from vcprep.audio.hum import remove_hum
from vcprep.audio.wav import resample
from vcprep.dataset.records import Cleaning, Clip
from vcprep.models import denoiser, pitch
from vcprep.models.events import MUSIC, MUSIC_LIKELY, SINGING, events_of, is_voice
from vcprep.models.filterbank import filterbank, frames_of
from vcprep.runtime import files
from vcprep.stages.enhance.dereverberation import dereverberate
from vcprep.stages.enhance.records import uncleaned_path

_NOISY_DB = 21  # by `snr_db`, which reads real noise 2 to 9 dB too kindly
_GATED_NOISY_DB = 18.5  # by `gated_snr_db`
_SUNG_SHARE, _WHISPER_SHARE = 0.35, 0.33
_DENOISER_RMS = 0.12  # it keeps more of a quiet voice when that is brought up to this
_WORTH_REMOVING_DB, _WORTH_REMOVING_GATED_DB = -25, -18
_SURELY_REVERBERANT_DB = 1
_UNCLEANED_HZ = 32000


class Cleaned(NamedTuple):
    samples: np.ndarray
    steps: list[Cleaning]


def clean(around: np.ndarray, clip: slice, sample_rate: int) -> Cleaned | None:
    """`around` holds the clip and some context. Returns the clip cleaned, or None if it needs nothing."""
    around -= around.mean()
    had_hum, speech = remove_hum(around, sample_rate), resample(around[clip], sample_rate, spectra.RATE_HZ)
    bands = spectra.speech_bands(power := spectra.power_spectra(speech, spectra.FFT, spectra.HOP))
    events = events_of(filterbank(frames_of(speech)))
    # The denoiser learnt only speech, and to WPE a held note is its own echo.
    if (events[:, SINGING] > 0.5).sum() > _SUNG_SHARE * is_voice(events).sum():
        return Cleaned(around[clip], ["denoised"]) if had_hum else None
    steps: list[Cleaning] = []
    music, decay_db = events[:, MUSIC].mean(), reverb.decay_db(bands)
    if decay_db is not None and _is_reverberant(decay_db, power, music):  # before the denoiser, which is not linear
        around = dereverberate(around, sample_rate, decay_db)
        steps.append("dereverberated")
    is_gated = (gated_db := gate.gated_snr_db(speech)) is not None and gated_db < _GATED_NOISY_DB
    is_noisy = is_gated or music > MUSIC_LIKELY or spectra.snr_db(bands) < _NOISY_DB
    clear = _denoised(around, clip, sample_rate, is_gated, _voiced_share(speech, bands)) if is_noisy else None
    if had_hum or clear is not None:
        steps.append("denoised")
    return Cleaned(around[clip] if clear is None else clear, steps) if steps else None


def _is_reverberant(decay_db: float, power: np.ndarray, music: float) -> bool:
    return music < 0.5 and reverb.reverb_db(decay_db, reverb.ripple_db(power)) > _SURELY_REVERBERANT_DB


def _denoised(around: np.ndarray, clip: slice, sample_rate: int, is_gated: bool, voiced: float) -> np.ndarray | None:
    """Return the clip denoised, or None if that would remove next to nothing, or the voice itself."""
    if voiced <= _WHISPER_SHARE:  # the denoiser learnt only voiced speech, and would take a whisper for noise
        return None
    # The denoiser learns the noise from the pauses.
    heard, opening = gate.reopened(around, sample_rate) if is_gated else (around, np.ones_like(around))
    gain = np.float32(_DENOISER_RMS / max(around[clip].std(), 1e-6))
    clear = denoiser.denoise(resample(np.pad(heard, (0, 8)), sample_rate, denoiser.RATE_HZ) * gain, sparing=True)
    clear = resample(clear, denoiser.RATE_HZ, sample_rate)[clip] / gain * opening[clip]
    removed, left = (float(each.var() / around[clip].var()) for each in (around[clip] - clear, clear))
    # If next to nothing is left, it did not know this for a voice: the pitch may have been the music's.
    knew_it = left > (0.02 if voiced > 2 * _WHISPER_SHARE else 0.2)
    is_worth_it = removed > 10 ** ((_WORTH_REMOVING_GATED_DB if is_gated else _WORTH_REMOVING_DB) / 10)
    return clear if knew_it and is_worth_it else None


def _voiced_share(mono: np.ndarray, bands: np.ndarray) -> float:
    """Return the voiced share of the loudest quarter of the frames, which hold the voice and not just background."""
    f0_hz = pitch.track(mono)
    level = bands.sum(1)[:: pitch.HOP // spectra.HOP][: len(f0_hz)]
    return float((f0_hz[level >= np.percentile(level, 75)] > 0).mean())


def keep_uncleaned(root: Path, clip: Clip, heard: np.ndarray, sample_rate: int) -> None:
    """Store a small copy from before cleaning, as loud as the clip, so that the report can play both."""
    before = resample(heard - heard.mean(), sample_rate, _UNCLEANED_HZ) * 10 ** (clip.gain_db / 20)
    soundfile.write(mp3 := io.BytesIO(), before.clip(-1, 1), _UNCLEANED_HZ, format="MP3")
    files.write_bytes(root / uncleaned_path(clip.digest), mp3.getvalue())
