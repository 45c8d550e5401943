"""Find how far subtitles are out of step with their recording, and how fast they drift."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, combinations

import numpy as np

from vcprep.sources.captions import Cue
from vcprep.stages.transcripts.alignment import letters_of

Line = tuple[float, float]  # offset in seconds, and rate
IN_STEP: Line = (0.0, 1.0)
STEP_S = 0.1
_OPENING = 8  # letters, by which a cue is known
_NEAR_S = 0.6  # a cue comes a little before its words, and Whisper's times are a few tenths out
_LETTER_S = 0.07
_MOST_TRIED = 40
_MOST_DRIFT = 0.1
_FRAME_RATES = (24 / 1.001, 24, 25)  # subtitles that were made for another cut of a film drift by their ratios
_LEAST_LIKENESS, _CLEARLY_BETTER = 0.45, 0.25


def by_words(cues: Sequence[Cue], clips: Iterable[tuple[Sequence[str], np.ndarray]]) -> Line | None:
    """From where the first words of the cues were heard. `clips` has each one's words, and their times."""
    places = defaultdict(list)
    for words, times_s in clips:
        letters = "".join(spelt := list(map(letters_of, words)))
        # Whisper has a word begin where the pause before it does.
        starts_s = np.maximum(times_s[:, 0], times_s[:, 1] - _LETTER_S * np.array([len(each) for each in spelt]))
        for at, start_s in zip(accumulate(map(len, spelt), initial=0), starts_s, strict=False):
            places[letters[at : at + _OPENING]].append(float(start_s))
    openings = [(cue.start, letters_of(cue.text)[:_OPENING]) for cue in cues]
    pairs = [
        (start, at) for start, key in openings if len(key) == _OPENING and len(places[key]) <= 3 for at in places[key]
    ]
    if len(pairs) < 2:
        return None
    shown, heard = np.array(pairs).T

    def near(line: Line) -> np.ndarray:
        return np.abs(line[0] + line[1] * shown - heard) < _NEAR_S

    tried = pairs[:: -(-len(pairs) // _MOST_TRIED)]
    shifts = [(at - start, 1.0) for start, at in tried]
    rates = [(a, (b[1] - a[1]) / (b[0] - a[0])) for a, b in combinations(tried, 2) if b[0] > a[0]]
    drifts = [(at - rate * start, rate) for (start, at), rate in rates if abs(rate - 1) < _MOST_DRIFT]
    shift, drift = (max(lines, key=lambda line: near(line).sum(), default=IN_STEP) for lines in (shifts, drifts))
    if (most := max(near(shift).sum(), near(drift).sum())) < max(2, len({start for start, _ in pairs}) / 3):
        return None
    if near(IN_STEP).sum() >= 0.75 * most:
        return IN_STEP
    if near(shift).sum() >= 0.85 * most or most < 4:
        return float(np.median((heard - shown)[near(shift)])), 1.0
    rate, offset_s = np.polyfit(shown[near(drift)], heard[near(drift)], 1)
    return float(offset_s), float(rate)


def by_pauses(cues: Sequence[Cue], is_speech: np.ndarray) -> Line:
    """For a language that the recogniser cannot write. `is_speech` has an entry for each `STEP_S` of the recording."""
    times = np.array([cue[:2] for cue in cues]) - [0, 2 * STEP_S]  # even cues that touch then leave a pause
    if len(cues) < 3 or is_speech.all() or not is_speech.any():
        return IN_STEP
    length = min(max(len(is_speech), int(times.max() / STEP_S * (1 + _MOST_DRIFT))), 3 * len(is_speech))
    size, speech = 2 ** (2 * length).bit_length(), is_speech - is_speech.mean()
    spectrum = np.fft.rfft(speech / np.linalg.norm(speech), size)

    def likeness(rate: float) -> np.ndarray:
        """The correlation at each shift."""
        edges = np.rint(times * rate / STEP_S).astype(int).clip(0, length)
        starts, ends = (np.bincount(each, minlength=length + 1) for each in edges.T)
        shown = (np.cumsum(starts - ends) > 0)[edges.min() : edges.max() + 1].astype(float)
        shown = np.pad(shown - shown.mean(), (edges.min(), 0))
        return np.fft.irfft(spectrum * np.fft.rfft(shown / (np.linalg.norm(shown) + 1e-9), size).conj())

    unchanged = likeness(1)
    in_step = unchanged[np.arange(-4, 5)].max()
    if in_step > max(_LEAST_LIKENESS, unchanged.max() - 0.05) and length * STEP_S > 600:
        return IN_STEP
    steps = min(100, length // 40)
    rates = [*(a / b for a in _FRAME_RATES for b in _FRAME_RATES if a != b), *np.linspace(0.95, 1.05, 2 * steps + 1)]
    rate = max(rates, key=lambda rate: likeness(rate).max())
    rate, best = (rate, best) if (best := likeness(rate)).max() > unchanged.max() + 0.1 else (1.0, unchanged)
    if best.max() < max(_LEAST_LIKENESS, in_step + _CLEARLY_BETTER):
        return IN_STEP
    return float((best.argmax() + size // 2) % size - size // 2) * STEP_S, float(rate)
