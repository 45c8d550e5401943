"""Estimate the time that a task has left."""

_SAMPLE_GAP_S = 0.5  # workers deliver in bursts, and a burst is one sample
_MOST_SAMPLES = 200
_LEAST_SPAN_S = 4
_STEADY_RATIO = 1.3  # the most by which two intervals' speeds may differ


class Pace:
    """Measures speed from the first result on, since the time before that goes into loading."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, float]] = []  # (seconds, work done)
        self._trusted = False

    def add(self, now_s: float, done: float) -> None:
        samples = self._samples
        if samples and now_s - samples[-1][0] < _SAMPLE_GAP_S:
            samples[-1] = samples[-1][0], done
        elif not samples or done > samples[-1][1]:
            samples.append((now_s, done))
        if len(samples) > _MOST_SAMPLES:
            del samples[1:-1:2]

    def seconds_left(self, total: float) -> float | None:
        """Return the estimate, or None until two intervals in a row have gone at about the same speed."""
        recent = self._samples[len(self._samples) // 4 :]  # the early ones still hold other workers' starts
        if len(recent) < 3 or recent[-1][0] - recent[0][0] < _LEAST_SPAN_S:
            return None
        first, middle, last = recent[0], recent[len(recent) // 2], recent[-1]
        slower, faster = sorted((_speed(first, middle), _speed(middle, last)))
        self._trusted |= faster <= _STEADY_RATIO * slower
        return max(0.0, total - last[1]) / _speed(first, last) if self._trusted else None


def _speed(earlier: tuple[float, float], later: tuple[float, float]) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
