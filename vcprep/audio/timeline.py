"""Keep sound at the times that a player shows, by finding the gaps in its timestamps."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from vcprep.audio.blocks import Silence, samples_of, to_float

# The others only count samples, or stamp them too roughly.
TIMED_CONTAINERS = ("flv", "live_flv", "matroska", "mov", "mpeg", "mpegts", "nut", "ogg", "wtv")
LONGEST_GAP_S = 3600  # a longer leap is another recording's clock, or damage
_LEAST_GAP_S = 0.04
_RESET_S = 0.5
_CONFIRMING_FRAMES = 5  # frames that must all be late: one alone is jitter, or a damaged stamp
_LEAST_STEP_S, _MOST_DRIFT_S, _QUIET = 0.008, 0.25, 0.02


class Timeline:
    """Inserts silence where timestamps jump forward. Where they go back, as in joined streams, nothing is dropped."""

    def __init__(self, tick_s: float, origin_s: float | None) -> None:
        self._tick_s, self._origin_s = tick_s, origin_s
        self._allowed_s = self._previous_s = 0.0  # the lag that has been made up for, and that of the last frame
        self._waiting: deque[tuple[float, Any]] = deque()
        self.closed_s = 0.0

    def with_gaps(self, frames: Iterable[Any]) -> Iterator[Any]:
        """Pass on FFmpeg's frames and `Silence`, adding a `Silence` for each gap."""
        played_s, lag_s, waiting = 0.0, 0.0, self._waiting
        for frame in frames:
            if isinstance(frame, Silence):
                played_s += frame.seconds
            else:
                if (ticks := frame.pts) is not None:
                    if self._origin_s is None:
                        self._origin_s = ticks * self._tick_s
                    lag_s = ticks * self._tick_s - self._origin_s - played_s
                played_s += frame.samples / frame.sample_rate
            if not waiting and self._is_on_time(lag_s):
                self._previous_s = lag_s
                yield frame
                continue
            waiting.append((lag_s, frame))
            while waiting and (len(waiting) >= _CONFIRMING_FRAMES or self._is_on_time(waiting[0][0])):
                yield from self._release()
        while waiting:
            yield from self._release()

    def _is_on_time(self, lag_s: float) -> bool:
        return -_RESET_S < lag_s - self._allowed_s < _LEAST_GAP_S

    def _release(self) -> Iterator[Any]:
        lags_s = [lag_s - self._allowed_s for lag_s, _ in self._waiting]
        lag_s, frame = self._waiting.popleft()
        step_s, self._previous_s = lag_s - self._previous_s, lag_s
        if max(lags_s) <= -_RESET_S:
            self._allowed_s += lags_s[0]
        elif (
            (gap_s := min(lags_s)) >= _LEAST_GAP_S
            and len(lags_s) > 1
            # A clock that merely drifts is caught up with in a pause, not in a word.
            and (step_s > _LEAST_STEP_S or gap_s > _MOST_DRIFT_S or _is_quiet(frame))
        ):
            self._allowed_s += gap_s
            if gap_s > LONGEST_GAP_S:
                self.closed_s += gap_s
            else:
                yield Silence(gap_s, "gap")
        yield frame


def _is_quiet(frame: Any) -> bool:
    return isinstance(frame, Silence) or bool(np.abs(to_float(samples_of(frame))).max() < _QUIET)
