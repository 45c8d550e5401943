"""The time that some work has left, once that can be told."""

_MARK_GAP_S = 0.5  # workers deliver in bursts, and a burst is one mark
_MOST_MARKS = 200
_LEAST_SPAN_S = 4
_STEADY = 1.3  # the most by which two stretches' speeds may differ


class Pace:
    """Time before the first result goes into loading and says nothing of the rest, so the clock starts there."""

    def __init__(self) -> None:
        self._marks: list[tuple[float, float]] = []  # (seconds, work done)
        self._trusted = False

    def add(self, now_s: float, done: float) -> None:
        marks = self._marks
        if marks and now_s - marks[-1][0] < _MARK_GAP_S:
            marks[-1] = marks[-1][0], done
        elif not marks or done > marks[-1][1]:
            marks.append((now_s, done))
        if len(marks) > _MOST_MARKS:
            del marks[1:-1:2]

    def seconds_left(self, total: float) -> float | None:
        """None until two stretches in a row have gone at about the same speed."""
        recent = self._marks[len(self._marks) // 4 :]  # the early ones still hold other workers' starts
        if len(recent) < 3 or recent[-1][0] - recent[0][0] < _LEAST_SPAN_S:
            return None
        first, middle, last = recent[0], recent[len(recent) // 2], recent[-1]
        slower, faster = sorted((_speed(first, middle), _speed(middle, last)))
        self._trusted |= faster <= _STEADY * slower
        return max(0.0, total - last[1]) / _speed(first, last) if self._trusted else None


def _speed(earlier: tuple[float, float], later: tuple[float, float]) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
