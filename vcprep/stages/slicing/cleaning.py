"""Take hum and noise out of the clips that have them, and leave the others exactly as they are."""

import io
from pathlib import Path

import numpy as np
import soundfile

from vcprep.audio import spectra
from vcprep.audio.hum import remove_hum
from vcprep.audio.wav import resample
from vcprep.dataset.records import Clip
from vcprep.models import denoiser
from vcprep.models.events import MUSIC, MUSIC_LIKELY, SINGING
from vcprep.models.filterbank import filterbank, frames_of
from vcprep.runtime import files
from vcprep.stages.hearing.records import uncleaned_path
from vcprep.stages.hearing.stretches import events_of, is_voice

_NOISY_DB = 21  # by `snr_db`, which reads real noise 2 to 9 dB too kindly
_SUNG_SHARE = 0.35
_DENOISER_RMS = 0.12  # it keeps more of a quiet voice when that is brought up to this
_WORTH_REMOVING_DB = -25
_UNCLEANED_HZ = 32000


def clean(around: np.ndarray, clip: slice, sample_rate: int) -> np.ndarray | None:
    """`around` holds the clip and some context. Returns the clip cleaned, or None if it needs nothing."""
    around -= around.mean()
    had_hum = remove_hum(around, sample_rate)
    if _needs_denoising(resample(around[clip], sample_rate, spectra.RATE_HZ)):
        gain = np.float32(_DENOISER_RMS / max(around[clip].std(), 1e-6))
        clear = denoiser.denoise(resample(np.pad(around, (0, 8)), sample_rate, denoiser.RATE_HZ) * gain, sparing=True)
        clear = resample(clear, denoiser.RATE_HZ, sample_rate)[clip] / gain
        removed, left = (float(each.var() / around[clip].var()) for each in (around[clip] - clear, clear))
        # If next to nothing is left, the denoiser did not know this for a voice.
        if removed > 10 ** (_WORTH_REMOVING_DB / 10) and left > 0.02:
            return clear
    return around[clip] if had_hum else None


def _needs_denoising(mono: np.ndarray) -> bool:
    events = events_of(filterbank(frames_of(mono)))
    if (events[:, SINGING] > 0.5).sum() > _SUNG_SHARE * is_voice(events).sum():  # the denoiser learnt only speech
        return False
    bands = spectra.speech_bands(spectra.power_spectra(mono, spectra.FFT, spectra.HOP))
    return bool(events[:, MUSIC].mean() > MUSIC_LIKELY or spectra.snr_db(bands) < _NOISY_DB)


def keep_uncleaned(root: Path, clip: Clip, heard: np.ndarray, sample_rate: int) -> None:
    """A small copy, as loud as the clip, so that the report can play both."""
    before = resample(heard - heard.mean(), sample_rate, _UNCLEANED_HZ) * 10 ** (clip.gain_db / 20)
    soundfile.write(mp3 := io.BytesIO(), before.clip(-1, 1), _UNCLEANED_HZ, format="MP3")
    files.write_bytes(root / uncleaned_path(clip.digest), mp3.getvalue())
