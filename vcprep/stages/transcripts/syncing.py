"""Find how far subtitles are out of step with their recording, and how fast they drift."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
_MOST_DRIFT = 0.06
_FRAME_RATES = (24 / 1.001, 24, 25)  # subtitles that were made for another cut of a film drift by their ratios
_LEAST_LIKENESS, _CLEARLY_BETTER = 0.45, 0.25


def by_words(cues: Sequence[Cue], clips: Iterable[tuple[Sequence[str], np.ndarray]]) -> Line | None:
    """Fit the offset and rate to where each cue's first words were heard. `clips` has words and their times."""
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
    """Fit the offset and rate to the pauses, where ASR fails. `is_speech` has an entry for each `STEP_S`."""
    if len(cues) < 3 or is_speech.all() or not is_speech.any():
        return IN_STEP
    times = np.array([cue[:2] for cue in cues]) / STEP_S
    if np.mean(times[1:, 0] - times[:-1, 1] > 1) > 0.5:
        return _by_spans(times, is_speech)
    return _by_starts(times[:, 0], is_speech)


def _by_spans(times: np.ndarray, is_speech: np.ndarray) -> Line:
    """Find the offset and rate at which the cues correlate best with the speech."""

    def shown(rate: float) -> np.ndarray:
        edges = np.rint((times - [0, 2]) * rate).astype(int).clip(0, 3 * len(is_speech))  # a cue lingers
        starts, ends = (np.bincount(each, minlength=edges.max() + 1) for each in edges.T)
        is_shown = (np.cumsum(starts - ends) > 0)[edges.min() :]
        return np.pad(_normalized(is_shown), (edges.min(), 0))

    line, best, in_step = _best_line(_normalized(is_speech), shown)
    return line if best >= max(_LEAST_LIKENESS, in_step + _CLEARLY_BETTER) else IN_STEP


def _by_starts(starts: np.ndarray, is_speech: np.ndarray) -> Line:
    """Match cue starts with speech onsets, for cues that touch and so show no pauses."""
    recent = np.convolve(is_speech, np.ones(3))[: len(is_speech)]
    onsets = is_speech & (recent == 1)
    is_near = np.convolve(onsets, np.ones(6))[3:] > 0  # from 0.3 s before an onset to 0.2 s after it

    def shown(rate: float) -> np.ndarray:
        return np.bincount(np.rint(starts * rate).astype(int).clip(0, 3 * len(is_speech))).clip(0, 1)

    line, hits, in_step = _best_line(is_near.astype(float), shown)
    share, chance = min(hits / len(starts), 0.999), is_near.mean()
    if hits < 2 * in_step or not share > chance > 0:
        return IN_STEP
    # Chernoff's bound on so many hits by luck, in nats, against the number of shifts and rates that were tried.
    surprise = len(starts) * (share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))
    return line if surprise > np.log(len(is_speech)) + 3 else IN_STEP


def _normalized(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / (np.linalg.norm(centred) + 1e-9)


def _best_line(sound: np.ndarray, shown: Callable[[float], np.ndarray]) -> tuple[Line, float, float]:
    """Return the offset and rate with the highest cross-correlation, that correlation, and the unshifted one."""
    size = 2 ** int(len(sound) + 1.1 * len(shown(1))).bit_length()
    spectrum = np.fft.rfft(sound, size)

    def products(rate: float) -> np.ndarray:
        return np.fft.irfft(spectrum * np.fft.rfft(shown(rate), size).conj())

    steps, unchanged = min(100, len(sound) // 40), products(1)
    rates = [*(a / b for a in _FRAME_RATES for b in _FRAME_RATES if a != b), *np.linspace(0.95, 1.05, 2 * steps + 1)]
    rate = max(rates, key=lambda rate: products(rate).max())
    rate, best = (rate, best) if (best := products(rate)).max() > 1.12 * unchanged.max() else (1.0, unchanged)
    shift = int(best.argmax())
    offset_s = STEP_S * (shift if shift < len(sound) else shift - size)
    return (offset_s, float(rate)), best.max(), unchanged[np.arange(-4, 5)].max()
