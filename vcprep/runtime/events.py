"""The events that a call sends to its `on_event`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Message:
    text: str
    level: Literal["info", "warning"] = "info"


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Sent when a task begins, up to ten times a second while it runs, and when it ends. Tasks do not overlap."""

    task: str
    done: float  # in a unit of the task's own
    total: float  # it can change, as under a time limit
    seconds_left: float | None = None  # None until that can be told
    detail: str = ""
    loss: float | None = None  # in training, where the trainer tells it
    ended: bool = False  # also after a failure, with `done` short of `total`


Event = Message | Progress
Listener = Callable[[Event], object]
