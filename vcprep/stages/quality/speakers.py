"""Measure, with no pretrained model, how far each clip's voice lies from the rest of its speaker's.

Frames are sorted into a few kinds of sound. What is left of a clip once each frame's kind is taken away is the
throat and the microphone, and no longer the words.
"""

from collections.abc import Callable, Sequence

import numpy as np

_FEWEST_CLIPS = 8
_FEWEST_FRAMES = 12
_SURVEYED_CLIPS = 300
_KINDS = 12
_CORE_SHARE = 0.7  # the clips nearest the middle define the speaker, so that intruders do not


def voice_distances(load: Callable[[int], np.ndarray], is_sound: Sequence[bool]) -> np.ndarray:
    """(clips,): about 1 for a typical clip; NaN where there is too little voice, or too few clips, to tell.

    The clips that have no other fault define the speaker, if there are enough of them.
    """
    clips = len(is_sound)
    chosen = np.flatnonzero(is_sound) if sum(is_sound) >= _FEWEST_CLIPS else np.arange(clips)
    loaded = map(load, chosen[:: 1 + len(chosen) // _SURVEYED_CLIPS].tolist())
    sample = [frames for frames in loaded if len(frames) >= _FEWEST_FRAMES]
    if len(sample) < _FEWEST_CLIPS:
        return np.full(clips, np.nan)
    means = np.array([frames.mean(0) for frames in sample])
    distances = np.linalg.norm((means - np.median(means, 0)) / (np.concatenate(sample).std(0) + 1e-3), axis=1)
    for _ in range(3):
        core = np.argsort(distances, kind="stable")[: round(_CORE_SHARE * len(sample))]
        distance = _Speaker([sample[index] for index in core])
        distances = np.array([distance(frames) for frames in sample])
    every = [distance(frames) if len(frames := load(clip)) >= _FEWEST_FRAMES else np.nan for clip in range(clips)]
    # Few clips describe a speaker poorly, and then some of the speaker's own lie far out.
    return np.array(every) / max(float(np.median(distances)), 1e-6) / (1 + 2 / len(sample))


class _Speaker:
    def __init__(self, clips: list[np.ndarray]) -> None:
        frames = np.concatenate(clips)
        self._scale = np.sqrt(frames.std(0)[:-1] + 1e-3)
        points = frames[:, :-1] / self._scale
        self._centres = points[np.linspace(0, len(points) - 1, _KINDS).astype(int)].copy()
        for _ in range(8):
            kinds = self._kinds(points)
            for kind in np.unique(kinds):
                self._centres[kind] = points[kinds == kind].mean(0)
        self._log_f0 = float(np.median(frames[:, -1]))
        residuals = [self._residuals(clip) for clip in clips]
        means = np.array([residual.mean(0) for residual in residuals])
        # A clip's mean strays for two reasons: sessions differ, and a few frames are a small sample.
        self._within = np.cov(np.concatenate(residuals).T) + 1e-4 * np.eye(frames.shape[1])
        self._between = means.T @ means / (len(means) + 2 * frames.shape[1])

    def _kinds(self, points: np.ndarray) -> np.ndarray:
        return ((self._centres**2).sum(1) - 2 * points @ self._centres.T).argmin(1)

    def _residuals(self, frames: np.ndarray) -> np.ndarray:
        points = frames[:, :-1] / self._scale
        return np.column_stack([points - self._centres[self._kinds(points)], frames[:, -1] - self._log_f0])

    def __call__(self, frames: np.ndarray) -> float:
        mean = self._residuals(frames).mean(0)
        spread = self._between + self._within * (3 / len(frames) + 0.01)
        return float(np.sqrt(mean @ np.linalg.solve(spread, mean)))
