"""Messages and progress bars. All go to stderr, so that stdout holds results alone."""

import sys
import threading
from typing import Any

from tqdm import tqdm

# tqdm's default lock starts multiprocessing's resource tracker, and only one process ever draws here.
tqdm.set_lock(threading.RLock())

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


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


def progress(what: str, total: float, initial: float = 0, *, hidden: bool = False) -> Any:
    """A bar with the time left. Into a log file it writes a line every 20 s, and nothing for quick work."""
    live = sys.stderr.isatty()
    return tqdm(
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
        smoothing=0.05,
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
