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
from vcprep.audio.mixdown import Changes, ChannelFrames, ChannelSurvey, Weights, mix, mix_along
from vcprep.audio.windows import edges, sliding_max, sliding_mean, sliding_min

_ALIKE = 0.9  # the correlation of copies
_BRIEFEST_FLIP_S, _BRIEFEST_UNSURE_FLIP_S = 0.012, 2.0  # of sound: between copies, and between other channels
_STEADY_S = 2  # a channel whose level holds for this long carries no voice
_MARGIN = 3  # frames on either side of a change, in which the channel that changes is not heard


def measure(block: np.ndarray, first: int, sample_rate: int, anchor: int) -> ChannelFrames:
    """Every 10 ms of a block that begins at frame `first`, from all of its samples."""
    starts = np.arange(0, len(block), frame_samples(sample_rate))
    counts, samples = np.diff(starts, append=len(block)), np.ascontiguousarray(to_float(block).T)

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.add.reduceat(values, starts, axis=1) / counts).astype(np.float32)

    bends = np.pad(np.diff(samples, 4), ((0, 0), (2, 2)))[:, : len(block)] if len(block) > 4 else 0 * samples
    varying = samples - np.repeat(mean(samples), counts, axis=1)
    anchors = np.full(len(starts), anchor, np.int8)
    return ChannelFrames(
        mean(varying**2), mean(varying * varying[anchor]), anchors, first + starts, mean(samples**2), mean(bends**2)
    )


def may_change(survey: ChannelSurvey, sample_rate: int) -> bool:
    """Whether the survey's rough figures call for `measure`."""
    if not survey.frames:
        return False
    heard, weights = _Channels.of(ChannelFrames.joined(survey.frames), survey.STEP / sample_rate), survey.weights()
    return bool(_inverted(heard, weights, rough=True).any() or _dead(heard, weights).any())


def find_changes(measured: Sequence[ChannelFrames], weights: Weights, sample_rate: int) -> Changes | None:
    """`weights` suit the recording as a whole. None if they suit all of it."""
    frames = ChannelFrames.joined(measured)
    heard, usual = _Channels.of(frames, frame_samples(sample_rate) / sample_rate), np.array(weights)[:, None]
    inverted, dead = _inverted(heard, weights), _dead(heard, weights)
    if not (inverted.any() or dead.any()):
        return None
    used = (usual != 0) & ~dead
    used |= ~used.any(0) & (usual == 0) & heard.is_loud.any(1, keepdims=True)
    used |= ~used.any(0) & (usual != 0)
    states = np.where(inverted ^ (usual < 0), -1, 1).astype(np.int8) * used
    return _ramps(frames, heard, states)


def mix_down(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """(frames, channels) in memory -> (frames,), as the reader mixes a file."""
    (survey := ChannelSurvey(audio.shape[1])).add(audio)
    changes = may_change(survey, sample_rate) and find_changes(
        [measure(audio, 0, sample_rate, survey.anchor())], survey.weights(), sample_rate
    )
    return mix_along(audio, 0, changes) if changes else mix(audio, survey.weights())


class _Channels(NamedTuple):
    """Each array is (channels, frames)."""

    step_s: float
    anchors: np.ndarray  # (frames,)
    power: np.ndarray
    likeness: np.ndarray  # its correlation with the anchor
    closest: np.ndarray  # that without its sign; and for the anchor itself, the highest of the others'
    is_loud: np.ndarray  # above its own floor, and not far below the other channels
    is_idle: np.ndarray  # steady, or far below the other channels

    @staticmethod
    def of(frames: ChannelFrames, step_s: float) -> "_Channels":
        power = frames.power + np.float32(1e-7 * frames.power.mean() + 1e-18)
        anchor = np.take_along_axis(power, frames.anchors[None], 0)
        wide, is_faint = _width(_STEADY_S, step_s), power < 1e-3 * power.max(0)
        is_loud, is_steady = np.empty((2, *power.shape), bool)
        for channel, own in enumerate(power):
            smooth = sliding_mean(own, _width(0.05, step_s))
            low, high = sliding_min(smooth, wide), sliding_max(smooth, wide)
            is_steady[channel] = sliding_max(high < 6 * low, wide)
            is_loud[channel] = ((own > 8 * low) & (own > 1e-3 * high)) | (own > own.mean() / 8)
        likeness = frames.shared / np.sqrt(power) / np.sqrt(anchor)
        is_anchor = np.arange(len(power))[:, None] == frames.anchors
        closest = np.abs(likeness) * ~is_anchor
        closest = np.where(is_anchor, closest.max(0), closest)
        # A held note is steady too, but then on the anchor and its copies alike.
        is_idle = is_faint | (is_steady & (closest < 0.6))
        return _Channels(step_s, frames.anchors, power, likeness, closest, is_loud & ~is_idle, is_idle)


def _width(seconds: float, step_s: float) -> int:
    return int(seconds / step_s) | 1


def _inverted(heard: _Channels, weights: Weights, *, rough: bool = False) -> np.ndarray:
    """(channels, frames): where each opposes the anchor, once both have the signs of these weights."""
    signs, found = np.where(np.array(weights) < 0, -1, 1), np.zeros(heard.power.shape, bool)
    anchor_is_loud = np.take_along_axis(heard.is_loud, heard.anchors[None], 0)[0]
    for channel in np.flatnonzero(weights):
        telling = np.flatnonzero(heard.is_loud[channel] & anchor_is_loud & (heard.anchors != channel))
        throughout = heard.likeness[channel] * signs[channel] * signs[heard.anchors]
        agreement = throughout[telling]
        if not len(telling) or agreement.min() > _ALIKE:
            continue
        alike = (np.abs(agreement) > _ALIKE).astype(np.float32)
        width = _width(3, heard.step_s)
        are_copies = sliding_mean(np.pad(alike, width, constant_values=alike.mean()), width)[width:-width] > 0.8
        if rough:  # a flip that is shorter than a frame only weakens its likeness
            unshared = heard.power[channel, telling] * (1 - agreement**2)
            agreement[are_copies & (agreement < 0.75) & (unshared > 100 * np.median(unshared))] = -1
        against = (-0.2 - agreement) / np.where(are_copies, _BRIEFEST_FLIP_S, _BRIEFEST_UNSURE_FLIP_S)
        states = _settle(against * heard.step_s)
        found[channel] = states[np.searchsorted(telling, np.arange(len(throughout))).clip(max=len(telling) - 1)]
        for turn in np.flatnonzero(states[1:] != states[:-1]):  # in a pause, the room's own sound says when
            pause = throughout[(first := telling[turn]) : telling[turn + 1]] * (-1 if states[turn] else 1)
            found[channel, first : first + 1 + pause.cumsum().argmax()] = states[turn]
    return found


def _settle(evidence: np.ndarray) -> np.ndarray:
    """True or False for each, so as to follow the most evidence, where a change there and back costs 1. By Viterbi."""
    starts = np.flatnonzero(np.diff(evidence > 0, prepend=evidence[0] <= 0))
    leads, lead = [], -0.5
    for run in np.add.reduceat(evidence, starts).tolist():
        leads.append(lead := min(max(lead, -0.5), 0.5) + run)
    states, state = [], False
    for lead in reversed(leads):
        states.append(state := lead > 0 if abs(lead) > 0.5 else state)
    return np.repeat(states[::-1], np.diff(starts, append=len(evidence)))


def _dead(heard: _Channels, weights: Weights) -> np.ndarray:
    """(channels, frames): where each has lost a voice that it shared, or has only a noise that it otherwise lacks."""
    found, sounding = np.zeros(heard.power.shape, bool), np.flatnonzero(heard.is_loud.any(0))
    for channel in np.flatnonzero(weights):
        is_idle = heard.is_idle[channel, sounding]
        if not is_idle.any() or is_idle.all():
            continue
        own, others = heard.power[channel], np.delete(heard.power, channel, 0).max(0)
        alike = ((heard.closest[channel] > _ALIKE) & (others > own / 100))[sounding]
        floor, reach = np.percentile(own[~heard.is_idle[channel]], 3), _width(0.5, heard.step_s) + 2
        # Surround sound is mixed from its centre alone, unless the voice turns out to move between the channels.
        is_alone = np.count_nonzero(weights) == 1 and np.median((others / own)[sounding[~is_idle]]) < 0.01
        for first, stop in edges(is_idle).tolist():
            beside = [side for side in (alike[max(0, first - reach) : first], alike[stop : stop + reach]) if len(side)]
            span = slice(sounding[first - 1] + 1 if first else 0, sounding[stop] if stop < len(sounding) else None)
            is_long = (stop - first) * heard.step_s > _STEADY_S / 2
            was_shared = all(side.mean() > 0.5 for side in beside)
            if was_shared or (is_long and (is_alone or _is_new_noise(own[span], others[span], floor))):
                found[channel, span] = True
    return found


def _is_new_noise(own: np.ndarray, others: np.ndarray, floor: float) -> bool:
    """Where the other channels pause, it goes on, above them and above its own usual floor."""
    pauses = others < others.mean() / 10
    if not pauses.any() or (usual := np.median(own)) < 4 * max(floor, np.percentile(others[pauses], 10)):
        return False
    return bool(np.median(own[pauses]) > usual / 2)


def _ramps(frames: ChannelFrames, heard: _Channels, states: np.ndarray) -> Changes:
    """`states` is (channels, frames) of 1, -1 and 0. Across each change, only the channels that go on are heard."""
    moves = np.append(False, (states[:, 1:] != states[:, :-1]).any(0))
    spans, last = edges(sliding_max(moves, 2 * _MARGIN + 1)).clip(0, len(moves) - 1), len(moves) - 1
    sign, knots, weights = 1, [0], [states[:, 0] / np.count_nonzero(states[:, 0])]
    for first, stop in spans.tolist():
        before, after = weights[-1], sign * states[:, stop] / np.count_nonzero(states[:, stop])
        between = sign * states[:, first:stop]
        stays = (between == np.sign(before)[:, None]).all(1) & (before * after > 0)
        turns = (between * before[:, None] < 0).any(1) | (before * after < 0)
        if turns.any() and stays.any() and _breaks_more(frames, first, stop, stays, turns):
            flip = -1 if (before * after < 0).any() else 1
            stays, sign, after = turns, sign * flip, after * flip
        if stays.any():
            shares = np.sqrt(heard.power[:, max(0, first - 20) : first + 1].sum(1)) * np.abs(before)
            across = before * stays * min(shares.sum() / shares[stays].sum(), 2 / np.abs(before[stays]).sum())
        else:  # the voice goes from some channels to others, and either may hold it throughout
            whole = [each for each in (before, after) if not heard.is_idle[each != 0, first : stop + 1].any()]
            across = whole[0] if whole else np.where(before != 0, before, after)
        knots += [first, first + 1, stop - 1, stop]
        weights += [before, across, across, after]
    rows = np.array(weights, np.float32)
    lengths = [stop - first for first, stop in pairwise([*knots, last])]
    return Changes(frames.starts[knots], -rows if np.dot(lengths, rows.sum(1)) < 0 else rows)


def _breaks_more(frames: ChannelFrames, first: int, stop: int, these: np.ndarray, those: np.ndarray) -> bool:
    """Which side was turned round: a gradual turn passes through silence, and a sudden one leaves a corner."""
    low = max(0, first - 10)

    def against_those(values: np.ndarray) -> float:
        """The most by which these stand out in one frame, in logarithms, less the most by which those do."""
        mine, theirs = (values[side, low : stop + 10].sum(0) + 1e-20 for side in (these, those))
        ratios = np.log(mine / theirs)
        ratios = (ratios - np.median(ratios))[first - low : stop - low + 1]
        return float(ratios.max() + ratios.min())

    dip = against_those(frames.raw_power)
    return dip < 0 if abs(dip) > 0.5 else against_those(frames.bends) > 0.15
