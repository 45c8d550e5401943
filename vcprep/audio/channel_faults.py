"""Find the stretches in which a channel is inverted or dead, as a bad cable or an edit leaves it, and mix around them.

Ordinary stereo has moments of both: spaced microphones cancel on some notes, and in an interview one side rests. So a
brief change counts only between channels that are otherwise copies of each other.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vcprep.audio.blocks import to_float
from vcprep.audio.levels import frame_samples
from vcprep.audio.mixdown import ChannelStatistics, ChannelSurvey, WeightCurve, Weights, mix, mix_by_curve
from vcprep.audio.windows import edges, sliding_max, sliding_mean, sliding_min

_COPY_CORRELATION = 0.9  # the correlation of copies
_BRIEFEST_FLIP_S, _BRIEFEST_UNSURE_FLIP_S = 0.012, 2.0  # of sound: between copies, and between other channels
_STEADY_S = 2  # a channel whose level holds for this long carries no voice
_JUDGED_BLOCKS, _SHARED_BLOCKS = 800, 100  # about an hour at a time, to bound memory, and what two such hours share
_MARGIN = 3  # frames on either side of a change, in which the channel that changes is left out


def measure(block: np.ndarray, first: int, sample_rate: int, reference: int) -> ChannelStatistics:
    """Measure each 10 ms of a block from all of its samples. The block begins at frame `first`."""
    starts = np.arange(0, len(block), frame_samples(sample_rate))
    counts, samples = np.diff(starts, append=len(block)), np.ascontiguousarray(to_float(block).T)

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.add.reduceat(values, starts, axis=1) / counts).astype(np.float32)

    roughness = np.pad(np.diff(samples, 4), ((0, 0), (2, 2)))[:, : len(block)] if len(block) > 4 else 0 * samples
    varying = samples - np.repeat(mean(samples), counts, axis=1)
    references = np.full(len(starts), reference, np.int8)
    return ChannelStatistics(
        mean(varying**2),
        mean(varying * varying[reference]),
        references,
        first + starts,
        mean(samples**2),
        mean(roughness**2),
    )


def may_change(survey: ChannelSurvey, sample_rate: int) -> bool:
    """Return whether the survey's subsampled figures hint at a fault, so that `measure` is worth running."""
    weights, blocks = survey.weights(), len(survey.frames)
    for first in range(0, max(blocks - _SHARED_BLOCKS, blocks > 0), _JUDGED_BLOCKS - _SHARED_BLOCKS):
        joined = ChannelStatistics.joined(survey.frames[first : first + _JUDGED_BLOCKS])
        channels = _Channels.of(joined, survey.STEP / sample_rate)
        if _inverted(channels, weights, rough=True).any() or _dead(channels, weights).any():
            return True
    return False


def find_changes(measured: Sequence[ChannelStatistics], weights: Weights, sample_rate: int) -> WeightCurve | None:
    """Return mix-down weights that follow the faults, or None if the fixed `weights` suit throughout."""
    frames = ChannelStatistics.joined(measured)
    channels, usual = _Channels.of(frames, frame_samples(sample_rate) / sample_rate), np.array(weights)[:, None]
    inverted, dead = _inverted(channels, weights), _dead(channels, weights)
    if not (inverted.any() or dead.any()):
        return None
    used = (usual != 0) & ~dead
    used |= ~used.any(0) & (usual == 0) & channels.is_loud.any(1, keepdims=True)
    used |= ~used.any(0) & (usual != 0)
    states = np.where(inverted ^ (usual < 0), -1, 1).astype(np.int8) * used
    return _weight_curve(frames, channels, states)


def mix_down(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """Mix (frames, channels) in memory to (frames,), as the reader mixes a file."""
    (survey := ChannelSurvey(audio.shape[1])).add(audio)
    changes = may_change(survey, sample_rate) and find_changes(
        [measure(audio, 0, sample_rate, survey.reference())], survey.weights(), sample_rate
    )
    return mix_by_curve(audio, 0, changes) if changes else mix(audio, survey.weights())


class _Channels(NamedTuple):
    """What each channel carries over time. The arrays are (channels, frames)."""

    step_s: float
    references: np.ndarray  # (frames,)
    power: np.ndarray
    correlation: np.ndarray  # with the reference channel
    closest: np.ndarray  # that without its sign; and for the reference itself, the highest of the others'
    is_loud: np.ndarray  # above its own floor, and not far below the other channels
    is_idle: np.ndarray  # steady, or far below the other channels

    @staticmethod
    def of(frames: ChannelStatistics, step_s: float) -> "_Channels":
        power = frames.power + np.float32(1e-7 * frames.power.mean() + 1e-18)
        reference = np.take_along_axis(power, frames.references[None], 0)
        wide, is_faint = _width(_STEADY_S, step_s), power < 1e-3 * power.max(0)
        is_loud, is_steady = np.empty((2, *power.shape), bool)
        for channel, own in enumerate(power):
            smooth = sliding_mean(own, _width(0.05, step_s))
            low, high = sliding_min(smooth, wide), sliding_max(smooth, wide)
            is_steady[channel] = sliding_max(high < 6 * low, wide)
            is_loud[channel] = ((own > 8 * low) & (own > 1e-3 * high)) | (own > own.mean() / 8)
        correlation = frames.shared / np.sqrt(power) / np.sqrt(reference)
        is_reference = np.arange(len(power))[:, None] == frames.references
        closest = np.abs(correlation) * ~is_reference
        closest = np.where(is_reference, closest.max(0), closest)
        # A held note is steady too, but then on the reference and its copies alike.
        is_idle = is_faint | (is_steady & (closest < 0.6))
        return _Channels(step_s, frames.references, power, correlation, closest, is_loud & ~is_idle, is_idle)


def _width(seconds: float, step_s: float) -> int:
    return int(seconds / step_s) | 1


def _inverted(channels: _Channels, weights: Weights, *, rough: bool = False) -> np.ndarray:
    """Return a mask (channels, frames) of where each opposes the reference channel, given the weights' signs."""
    signs, found = np.where(np.array(weights) < 0, -1, 1), np.zeros(channels.power.shape, bool)
    reference_is_loud = np.take_along_axis(channels.is_loud, channels.references[None], 0)[0]
    for channel in np.flatnonzero(weights):
        informative = np.flatnonzero(channels.is_loud[channel] & reference_is_loud & (channels.references != channel))
        throughout = channels.correlation[channel] * signs[channel] * signs[channels.references]
        agreement = throughout[informative]
        if not len(informative) or agreement.min() > _COPY_CORRELATION:
            continue
        alike = (np.abs(agreement) > _COPY_CORRELATION).astype(np.float32)
        width = _width(3, channels.step_s)
        are_copies = sliding_mean(np.pad(alike, width, constant_values=alike.mean()), width)[width:-width] > 0.8
        if rough:  # a flip that is shorter than a frame only weakens its correlation
            unshared = channels.power[channel, informative] * (1 - agreement**2)
            agreement[are_copies & (agreement < 0.75) & (unshared > 100 * np.median(unshared))] = -1
        against = (-0.2 - agreement) / np.where(are_copies, _BRIEFEST_FLIP_S, _BRIEFEST_UNSURE_FLIP_S)
        states = _viterbi(against * channels.step_s)
        found[channel] = states[np.searchsorted(informative, np.arange(len(throughout))).clip(max=len(informative) - 1)]
        for turn in np.flatnonzero(states[1:] != states[:-1]):  # in a pause, the room's own sound says when
            pause = throughout[(first := informative[turn]) : informative[turn + 1]] * (-1 if states[turn] else 1)
            found[channel, first : first + 1 + pause.cumsum().argmax()] = states[turn]
    return found


def _viterbi(evidence: np.ndarray) -> np.ndarray:
    """Return the True or False path that follows the most evidence, where a change there and back costs 1."""
    starts = np.flatnonzero(np.diff(evidence > 0, prepend=evidence[0] <= 0))
    leads, lead = [], -0.5
    for run in np.add.reduceat(evidence, starts).tolist():
        leads.append(lead := min(max(lead, -0.5), 0.5) + run)
    states, state = [], False
    for lead in reversed(leads):
        states.append(state := lead > 0 if abs(lead) > 0.5 else state)
    return np.repeat(states[::-1], np.diff(starts, append=len(evidence)))


def _dead(channels: _Channels, weights: Weights) -> np.ndarray:
    """Return a mask (channels, frames) of where each has lost a voice that it shared, or holds only a new noise."""
    found, sounding = np.zeros(channels.power.shape, bool), np.flatnonzero(channels.is_loud.any(0))
    for channel in np.flatnonzero(weights):
        is_idle = channels.is_idle[channel, sounding]
        if not is_idle.any() or is_idle.all():
            continue
        own, others = channels.power[channel], np.delete(channels.power, channel, 0).max(0)
        alike = ((channels.closest[channel] > _COPY_CORRELATION) & (others > own / 100))[sounding]
        floor, reach = np.percentile(own[~channels.is_idle[channel]], 3), _width(0.5, channels.step_s) + 2
        # Surround sound is mixed from its centre alone, unless the voice turns out to move between the channels.
        is_alone = np.count_nonzero(weights) == 1 and np.median((others / own)[sounding[~is_idle]]) < 0.01
        for first, stop in edges(is_idle).tolist():
            beside = [side for side in (alike[max(0, first - reach) : first], alike[stop : stop + reach]) if len(side)]
            span = slice(sounding[first - 1] + 1 if first else 0, sounding[stop] if stop < len(sounding) else None)
            is_long = (stop - first) * channels.step_s > _STEADY_S / 2
            was_shared = all(side.mean() > 0.5 for side in beside)
            if was_shared or (is_long and (is_alone or _is_new_noise(own[span], others[span], floor))):
                found[channel, span] = True
    return found


def _is_new_noise(own: np.ndarray, others: np.ndarray, floor: float) -> bool:
    """Return whether a channel goes on where the others pause, louder than them and than its usual floor."""
    pauses = others < others.mean() / 10
    if not pauses.any() or (usual := np.median(own)) < 4 * max(floor, np.percentile(others[pauses], 10)):
        return False
    return bool(np.median(own[pauses]) > usual / 2)


def _weight_curve(frames: ChannelStatistics, channels: _Channels, states: np.ndarray) -> WeightCurve:
    """Turn signs (channels, frames) of 1, -1 and 0 into weights. Across a change, only steady channels are used."""
    moves = np.append(False, (states[:, 1:] != states[:, :-1]).any(0))
    spans, last = edges(sliding_max(moves, 2 * _MARGIN + 1)).clip(0, len(moves) - 1), len(moves) - 1
    sign, knots, weights = 1, [0], [states[:, 0] / np.count_nonzero(states[:, 0])]
    for first, stop in spans.tolist():
        before, after = weights[-1], sign * states[:, stop] / np.count_nonzero(states[:, stop])
        between = sign * states[:, first:stop]
        stays = (between == np.sign(before)[:, None]).all(1) & (before * after > 0)
        turns = (between * before[:, None] < 0).any(1) | (before * after < 0)
        if turns.any() and stays.any() and _was_flipped(frames, first, stop, stays, turns):
            flip = -1 if (before * after < 0).any() else 1
            stays, sign, after = turns, sign * flip, after * flip
        if stays.any():
            shares = np.sqrt(channels.power[:, max(0, first - 20) : first + 1].sum(1)) * np.abs(before)
            across = before * stays * min(shares.sum() / shares[stays].sum(), 2 / np.abs(before[stays]).sum())
        else:  # the voice goes from some channels to others, and either may hold it throughout
            whole = [each for each in (before, after) if not channels.is_idle[each != 0, first : stop + 1].any()]
            across = whole[0] if whole else np.where(before != 0, before, after)
        knots += [first, first + 1, stop - 1, stop]
        weights += [before, across, across, after]
    rows = np.array(weights, np.float32)
    lengths = [stop - first for first, stop in pairwise([*knots, last])]
    return WeightCurve(frames.starts[knots], -rows if np.dot(lengths, rows.sum(1)) < 0 else rows)


def _was_flipped(frames: ChannelStatistics, first: int, stop: int, these: np.ndarray, those: np.ndarray) -> bool:
    """Return whether `these` channels flipped, not `those`: a slow flip dips in level, a sudden one has a corner."""
    low = max(0, first - 10)

    def against_those(values: np.ndarray) -> float:
        """Return the peak log ratio of these to those, less the peak log ratio of those to these."""
        mine, theirs = (values[side, low : stop + 10].sum(0) + 1e-20 for side in (these, those))
        ratios = np.log(mine / theirs)
        ratios = (ratios - np.median(ratios))[first - low : stop - low + 1]
        return float(ratios.max() + ratios.min())

    dip = against_those(frames.raw_power)
    return dip < 0 if abs(dip) > 0.5 else against_those(frames.roughness) > 0.15
