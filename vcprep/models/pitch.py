"""Pitch tracking."""

from dataclasses import dataclass

import numpy as np

from vcprep.audio.channel_faults import mix_down
from vcprep.audio.hum import find_hum, is_too_short, steady_pieces, without_hum
from vcprep.audio.loudness import float_samples
from vcprep.audio.wav import resample
from vcprep.audio.windows import sliding_mean
from vcprep.errors import UsageError
from vcprep.models import swiftf0

TRACKERS = ("swiftf0", "pyin")
RATE_HZ, HOP = swiftf0.RATE_HZ, swiftf0.HOP
FRAME_S = HOP / RATE_HZ
_MAINS_HZ = np.array([50, 60, 100, 120])
_WHISTLE_HZ = 1000


def track_pitch(audio: np.ndarray, sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """(times_s, f0_hz) every 16 ms, with 0 where unvoiced. `audio` is (frames,) or (frames, channels)."""
    f0_hz = track(resample(mix_down(float_samples(audio, sample_rate), sample_rate), sample_rate, RATE_HZ))
    return np.arange(len(f0_hz)) * FRAME_S, f0_hz


def checked_tracker(name: str) -> str:
    if name.lower() not in TRACKERS:
        raise UsageError(f"--pitch must be {' or '.join(TRACKERS)}, not {name!r}.")
    return name.lower()


def track(mono: np.ndarray, tracker: str = "swiftf0") -> np.ndarray:
    """(samples,) at 16 kHz -> (frames,) float32 in Hz. Frame k is centred on sample 256 k."""
    dehummed = without_hum(mono, RATE_HZ)  # or that would be tracked, in the pauses and under the voice
    f0_hz = _track(dehummed, tracker)
    if dehummed is not mono or is_too_short(mono, RATE_HZ):
        f0_hz[_is_mains(f0_hz, dehummed, mono - dehummed)] = 0
    return f0_hz


def may_have_hum(mono: np.ndarray) -> bool:
    """Return whether there may be hum or an equally steady note: the only sound on which `track`'s versions differ."""
    steady = (find_hum(piece, RATE_HZ, or_note=True) for piece in steady_pieces(mono, RATE_HZ))
    return is_too_short(mono, RATE_HZ) or any(steady)


def _is_mains(f0_hz: np.ndarray, dehummed: np.ndarray, hum: np.ndarray) -> np.ndarray:
    """Return a mask of the pauses in which the tracker followed leftover buzz, at a mains or whistle pitch."""
    frames = np.pad(dehummed, (HOP // 2, HOP))[: len(f0_hz) * HOP].reshape(-1, HOP)
    power = sliding_mean(np.square(frames).mean(1), 3)
    is_pause = power < min(power.max() / 30, hum.var() / 2 if hum.any() else np.inf)
    return is_pause & ((np.abs(f0_hz[:, None] / _MAINS_HZ - 1).min(1) < 0.03) | (f0_hz > _WHISTLE_HZ))


def _track(mono: np.ndarray, tracker: str) -> np.ndarray:
    # SwiftF0 finds no pitch in quiet input, so every input is brought to one level. A percentile ignores a click.
    loud = float(np.percentile(np.abs(mono[:: 1 + len(mono) // 20000]), 99.9)) if len(mono) else 0.0
    if loud < 1e-6:
        return np.zeros(max(1, len(mono) // HOP), np.float32)
    mono = mono * np.float32(0.5 / loud)
    if tracker == "pyin":
        import librosa

        f0_hz = librosa.pyin(mono, fmin=50, fmax=1100, sr=RATE_HZ, frame_length=1024, hop_length=HOP, fill_na=0.0)[0]
        return f0_hz[: max(1, len(mono) // HOP)].astype(np.float32)
    return swiftf0.track(mono)


@dataclass(frozen=True)
class Statistics:
    pitch_mean_hz: float | None
    pitch_median_hz: float | None
    pitch_spread_semitones: float | None
    voiced_share: float


def statistics(f0_hz: np.ndarray) -> Statistics:
    voiced = f0_hz[f0_hz > 0].astype(np.float64)
    if not len(voiced):
        return Statistics(None, None, None, 0.0)
    mean_hz, median_hz, spread = float(voiced.mean()), float(np.median(voiced)), float(12 * np.log2(voiced).std())
    return Statistics(round(mean_hz, 2), round(median_hz, 2), round(spread, 3), round(len(voiced) / len(f0_hz), 3))


def at_times(f0_hz: np.ndarray, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Resample a pitch track. Returns Hz with the gaps filled in, and voicing from 0 to 1; all 0 if never voiced."""
    known_s, voiced = np.arange(len(f0_hz)) * FRAME_S, f0_hz > 0
    if not voiced.any():
        return np.zeros(len(times_s), np.float32), np.zeros(len(times_s), np.float32)
    filled = np.exp(np.interp(times_s, known_s[voiced], np.log(f0_hz[voiced])))
    return filled.astype(np.float32), np.interp(times_s, known_s, voiced).astype(np.float32)
