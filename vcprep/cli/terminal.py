"""The listener that prints. Everything goes to stderr, so that stdout holds results alone."""

import sys
import threading
from typing import Any

from tqdm import tqdm

from vcprep.runtime.events import Event, Message, Progress
from vcprep.runtime.wording import printable

# tqdm's default lock starts multiprocessing's resource tracker, and only one process ever draws here.
tqdm.set_lock(threading.RLock())


def say(text: str) -> None:
    tqdm.write(printable(text), file=sys.stderr)


class Terminal:
    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Message):
            return say(f"Warning: {event.text}" if event.level == "warning" else event.text)
        bar = self._bar = _new_bar(event) if self._bar is None else self._bar
        left = "" if event.seconds_left is None else f", {tqdm.format_interval(event.seconds_left)} left"
        bar.total, bar.bar_format = event.total, "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone" + left + "{postfix}"
        bar.set_postfix_str(event.detail, refresh=False)
        bar.update(event.done - bar.n)
        if event.ended:
            bar.close()
            self._bar = None


def _new_bar(event: Progress) -> Any:
    """A log file gets a line every 20 s, and nothing for quick work."""
    live = sys.stderr.isatty()
    return tqdm(
        desc=event.task,
        total=event.total,
        initial=event.done,
        file=sys.stderr if live else _LogLines(),
        dynamic_ncols=live,
        mininterval=0.2 if live else 20,
        miniters=0,
        delay=0.3 if live else 3,
    )


class _LogLines:
    """Takes a bar that redraws itself in place, and writes each drawing as a line of its own."""

    encoding = "utf-8"

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)
