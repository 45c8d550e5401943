"""Turn Ctrl-C, SIGTERM and a closed window into a request to stop, so that work can be saved first."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# SIGHUP is a closed terminal, and SIGBREAK is Ctrl-Break on Windows.
_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_CTRL_CLOSE_EVENT = 2


@contextmanager
def interruptible() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. Ctrl-C a second time interrupts at once."""
    stop = threading.Event()

    def handle(number: int, _frame: Any) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    may_handle = threading.current_thread() is threading.main_thread()
    # `nohup` ignores SIGHUP on purpose.
    wanted = [n for n in _STOPPING if may_handle and (n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN)]
    before = {number: signal.signal(number, handle) for number in wanted}
    try:
        with _closing_delayed(stop):
            yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _closing_delayed(stop: threading.Event) -> Iterator[None]:
    """When the console window is closed, set `stop` and keep Windows waiting, which it does for up to 5 s.

    Windows ends the process as soon as a handler of that event returns. The C runtime's passes it on as SIGBREAK and
    returns at once, before Python has run its own. The handler that was added last is called first.
    """
    if sys.platform != "win32":
        yield
        return
    import ctypes

    finished = threading.Event()

    def handle(event: int) -> bool:  # in a thread that Windows starts
        if event == _CTRL_CLOSE_EVENT:
            stop.set()
            finished.wait()
        return False

    handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(handle)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        finished.set()  # first, since removing a handler waits for one that is running
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
