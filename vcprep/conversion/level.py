"""Give a converted sound the loudness of its source, phrase by phrase, without clipping."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from vcprep.audio.loudness import GATE_BLOCK_S, block_powers
from vcprep.audio.reader import Scan
from vcprep.audio.windows import sliding_gaussian, sliding_mean, sliding_min
from vcprep.conversion.converter import RATE_HZ

CEILING = 0.87  # -1.2 dB
_CHUNK, _CONTEXT, _BLEND = 8 * RATE_HZ, 2 * RATE_HZ, RATE_HZ // 10
_PHRASE_BLOCKS = 5  # of 100 ms
_PAUSE_SHARE = 1e-3  # of the loudest phrase's power: the rumble of a pause is not made up for with hiss
_LIMITED_ROUNDS, _MOST_GAIN = 5, 10.0
# The limiter works within a pitch cycle, in steps of a quarter of a millisecond: a slower one could not reach a shout.
_STEP, _HOLD_STEPS = 11, 3
_BLOCK, _REACH = 2**14 * _STEP, 16 * _STEP


def as_loud_as(blocks: Iterable[np.ndarray], source: Scan) -> Iterator[np.ndarray]:
    """Level blocks of float32 at 44.1 kHz, which must be within a few decibels of `source` already."""
    rate = source.mono.info.sample_rate
    held, first, done = np.zeros(0, np.float32), 0, 0  # `held` begins at sample `first`
    overhang = held

    def levelled(stop: int) -> np.ndarray:
        heard = source.mono.read(first * rate // RATE_HZ, min(source.frames, stop * rate // RATE_HZ))
        sound = _follow(held[: stop - first], block_powers(heard - heard.mean(), rate))[done - first :]
        fade = np.linspace(0, 1, len(overhang), dtype=np.float32)
        sound[: len(fade)] = fade * sound[: len(fade)] + (1 - fade) * overhang
        return sound

    for block in blocks:
        held = np.concatenate([held, block])
        while first + len(held) >= done + _CHUNK + _CONTEXT:
            sound = levelled(done + _CHUNK + _CONTEXT)
            yield sound[:_CHUNK]
            overhang, done = sound[_CHUNK:][:_BLEND], done + _CHUNK
            held, first = held[done - _CONTEXT - first :], done - _CONTEXT
    yield levelled(first + len(held))


def _follow(sound: np.ndarray, source_powers: np.ndarray) -> np.ndarray:
    """Match the source's loudness. The limiter takes back part of each rise, so a loud one needs several rounds."""
    wanted, powers = sliding_gaussian(source_powers, _PHRASE_BLOCKS), block_powers(sound, RATE_HZ)
    wanted = np.pad(wanted, (0, 1), "edge")[: len(powers)]  # two rates may round to another count
    pause, gains = _PAUSE_SHARE * wanted.max() + 1e-9, np.ones(len(wanted))
    centres = (GATE_BLOCK_S / 2 + np.arange(len(gains)) / 10) * RATE_HZ
    for boldness in (1, *[1.5] * _LIMITED_ROUNDS):
        change = np.sqrt((wanted + pause) / (sliding_gaussian(powers, _PHRASE_BLOCKS) + pause))
        gains = np.minimum(gains * change**boldness, _MOST_GAIN)
        louder = sound * np.interp(np.arange(len(sound)), centres, gains).astype(np.float32)
        if (held := limit(louder)) is louder:
            break
        powers = block_powers(held, RATE_HZ)
    return held


def limit(sound: np.ndarray) -> np.ndarray:
    """Turn down the millisecond round each peak over the ceiling, in all channels. With none, return `sound` itself."""
    peaks = np.maximum.reduceat(np.abs(sound).reshape(len(sound), -1).max(1), np.arange(0, len(sound), _STEP))
    if peaks.max() <= CEILING:
        return sound
    # Held for a step longer on each side than it is smoothed, so that the gain is low enough all through a peak's step.
    gains = sliding_mean(sliding_min(CEILING / np.maximum(peaks, CEILING), _HOLD_STEPS + 2), _HOLD_STEPS)
    return (sound.T * np.interp(np.arange(len(sound)) / _STEP - 0.5, np.arange(len(gains)), gains).astype(np.float32)).T


def limited(take: Callable[[int], np.ndarray], frames: int) -> Iterator[np.ndarray]:
    """Yield so many frames of a stream through the limiter, which sees past the ends of each block."""
    held = np.pad(take(_REACH), ((_REACH, 0), (0, 0)))
    for first in range(0, frames, _BLOCK):
        held = np.concatenate([held[-2 * _REACH :], take(min(_BLOCK, frames - first))])
        yield np.ascontiguousarray(limit(held)[_REACH:-_REACH])
