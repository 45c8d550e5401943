"""Shows made from the bundled synthetic speech. Played faster or slower, it is someone else to the speaker model."""

from functools import cache
from importlib import resources

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve
from signals import RATE, kept_between, save, tone

SPEEDS = {"host": 1.0, "low": 0.74, "high": 1.15}


@cache
def _speech(who):
    with (resources.files("vcprep") / "demo.opus").open("rb") as file:
        audio, rate = soundfile.read(file)
    return soxr.resample(audio / audio.std() / 20, rate * SPEEDS[who], RATE)


def says(who, from_s, seconds):
    audio = _speech(who)[round(from_s * RATE) :][: round(seconds * RATE)]
    assert len(audio) == round(seconds * RATE)
    return audio * np.minimum(1, np.minimum(ramp := np.arange(len(audio)) / 320, ramp[::-1]))


def in_room(audio, rt60_s, drr_db):
    """Add reverberation with this decay time and direct-to-reverberant ratio."""
    time_s = np.arange(int(rt60_s * RATE)) / RATE
    tail = np.random.default_rng(0).normal(size=len(time_s)) * 10 ** (-3 * time_s / rt60_s) * (time_s > 0.002)
    return audio + fftconvolve(audio, tail / np.linalg.norm(tail) / 10 ** (drr_db / 20))[: len(audio)]


def band(seconds, seed=0):
    """Plucked chords over a bass and a beat, as loud as the speech."""
    random, beats, length = np.random.default_rng(seed), [], RATE // 4
    for number in range(round(seconds * 4)):
        root = 110 * 2 ** ([0, 5, 7, 3][number // 4 % 4] / 12)
        notes = [root / 2, *(root * 2 ** (step / 12) for step in random.choice([12, 16, 19, 24, 28], 3, replace=False))]
        drum = random.normal(0, 0.1, length) * np.exp(-np.arange(length) / 300)
        beats.append(sum(tone(hz, 0.25, harmonics=5) for hz in notes) * np.exp(-np.arange(length) / 2500) + drum)
    return (audio := np.concatenate(beats)) / audio.std() / 20


def show(path, *parts):
    """Each part is (what it is, its sound). Returns the spans of each kind, in seconds."""
    spans, pieces, at_s = {}, [np.zeros(RATE // 2)], 0.5
    for kind, sound in parts:
        spans.setdefault(kind, []).append((at_s, at_s + len(sound) / RATE))
        pieces += [sound, np.zeros(round(0.4 * RATE))]
        at_s += len(sound) / RATE + 0.4
    audio = np.concatenate(pieces)
    save(path, audio + np.random.default_rng(0).normal(0, 3e-5, len(audio)))
    return spans


def kept_share(dataset, spans, source=None):
    return sum(kept_between(dataset, *span, source) for span in spans) / sum(end - start for start, end in spans)


def si_sdr_db(heard, clean):
    wanted = clean * (heard @ clean) / (clean @ clean)
    return 10 * np.log10((wanted @ wanted) / ((heard - wanted) ** 2).sum())
