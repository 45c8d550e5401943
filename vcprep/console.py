"""Messages and progress bars. All go to stderr, so that stdout holds results alone."""

import sys
import threading
import time
from typing import Any

from tqdm import tqdm

from vcprep.pace import Pace

# tqdm's default lock starts multiprocessing's resource tracker, and only one process ever draws here.
tqdm.set_lock(threading.RLock())

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone{left}{postfix}"


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def printable(text: str) -> str:
    """File names can hold escape codes and undecodable bytes; neither may reach the terminal."""
    return "".join(c if c == "\n" or c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class _LogLines:
    """Takes a bar that redraws itself in place, and writes each drawing as a line of its own."""

    encoding = "utf-8"

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


class _Bar(tqdm):
    def __init__(self, **options: Any) -> None:
        self._pace = Pace()
        super().__init__(**options)

    def update(self, n: float = 1) -> None:
        if n and not self.disable:
            self._pace.add(time.monotonic(), self.n + n)
        super().update(n)

    @property
    def format_dict(self) -> dict[str, Any]:
        left_s = self._pace.seconds_left(self.total)
        return super().format_dict | {"left": "" if left_s is None else f", {self.format_interval(left_s)} left"}


def progress(what: str, total: float, initial: float = 0, *, hidden: bool = False) -> Any:
    """A bar, with the time left once that can be trusted. A log file gets a line every 20 s."""
    live = sys.stderr.isatty()
    return _Bar(
        desc=what,
        total=total,
        initial=initial,
        disable=hidden,
        file=sys.stderr if live else _LogLines(),
        bar_format=_BAR,
        dynamic_ncols=live,
        mininterval=0.2 if live else 20,
        maxinterval=20,
        delay=0.3 if live else 3,
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """A length of time in the unit that a person would use."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 3 * 3600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"
