"""Turn Ctrl-C and SIGTERM into a request to stop, so that work can be saved first."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# SIGHUP is a closed terminal, and SIGBREAK a closed console window on Windows.
_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def interruptible() -> Iterator[threading.Event]:
    """The event is set by the first signal. Ctrl-C a second time interrupts at once."""
    asked = threading.Event()

    def handle(number: int, _frame: Any) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    may_handle = threading.current_thread() is threading.main_thread()
    # `nohup` ignores SIGHUP on purpose.
    wanted = [n for n in _STOPPING if may_handle and (n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN)]
    before = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
