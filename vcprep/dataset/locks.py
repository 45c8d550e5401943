"""Who may work on a dataset at the same time. The system drops a lock with its process, so a crash leaves none behind.

A command that changes the clips, or counts on them for long, holds `working`, and a second such command is refused.
`writing` is held while decisions, flags and the views of them change. It is waited for, so that reviewing goes on
beside a training run. Whoever needs both takes `working` first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from vcprep.errors import VcprepError
from vcprep.runtime.context import Context

WORKING, WRITING = ".lock", ".writing.lock"


@contextmanager
def working(root: Path) -> Iterator[None]:
    lock = FileLock(root / WORKING)
    if not _acquire(lock, 0.3):
        raise VcprepError(f"Another vcprep is already working on {root}. Wait for it to finish, or stop it first.")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(context: Context, root: Path) -> Iterator[None]:
    lock = FileLock(root / WRITING)
    if not _acquire(lock, 2):
        context.say(f"Waiting for another vcprep that is writing to {root}.")
        while not _acquire(lock, 0.5):
            context.check()
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: FileLock, timeout_s: float) -> bool:
    try:
        lock.acquire(timeout_s)
    except Timeout:
        return False
    return True
