"""The listener, cancel flag, workers and device of one call. It is passed down, so concurrent calls share nothing."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vcprep.errors import Cancelled
from vcprep.runtime.events import Listener, Message, Progress
from vcprep.runtime.machine.devices import CPU, Device
from vcprep.runtime.pace import Pace
from vcprep.runtime.parallel.executor import Pool
from vcprep.runtime.parallel.workers import Workers

_EVENT_GAP_S = 0.1


@dataclass(frozen=True, kw_only=True)
class Context:
    """By default it reports no events, and works on every core of the CPU."""

    on_event: Listener = lambda event: None
    cancel: threading.Event = field(default_factory=threading.Event)
    workers: Workers = field(default_factory=Workers)
    # Called only when there is work for it, because it starts torch. None leaves the choice to a cluster's workers.
    device: Callable[[], Device | None] = lambda: CPU

    def say(self, text: str) -> None:
        self.on_event(Message(text))

    def warn(self, text: str) -> None:
        self.on_event(Message(text, "warning"))

    def check(self) -> None:
        """Raise `Cancelled` if the call was cancelled. Call this where stopping loses nothing."""
        if self.cancel.is_set():
            raise Cancelled("Cancelled. Finished work is kept: the same call goes on from there.")

    @contextmanager
    def progress(self, task: str, total: float, done: float = 0) -> Iterator["Meter"]:
        meter = Meter(self.on_event, task, total, done)
        meter.send()
        try:
            yield meter
        finally:
            meter.send(ended=True)

    @contextmanager
    def pool(self, *, worker_bytes: float, shared: Sequence[Path] = ()) -> Iterator[Pool]:
        """Start workers. `shared` names the paths that the tasks use, which a cluster's workers must be able to see."""
        self.check()
        with closing(self.workers.start(worker_bytes, shared, self.warn)) as executor:
            yield Pool(executor, self.check)


class Meter:
    """Tracks one task's progress, and sends it as events."""

    def __init__(self, on_event: Listener, task: str, total: float, done: float) -> None:
        self.total, self.done, self.detail = total, done, ""
        self.loss: float | None = None
        self._on_event, self._task, self._pace, self._sent_at = on_event, task, Pace(), 0.0

    def advance(self, amount: float = 1) -> None:
        self.done += amount
        if amount:
            self._pace.add(time.monotonic(), self.done)
        if time.monotonic() - self._sent_at >= _EVENT_GAP_S:
            self.send()

    def send(self, *, ended: bool = False) -> None:
        self._sent_at, left_s = time.monotonic(), self._pace.seconds_left(self.total)
        done = min(self.done, self.total)  # a sum of durations can overshoot by its rounding
        self._on_event(
            Progress(
                task=self._task,
                done=done,
                total=self.total,
                seconds_left=left_s,
                detail=self.detail,
                loss=self.loss,
                ended=ended,
            )
        )
