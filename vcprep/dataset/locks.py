"""Who may work on a dataset at the same time. The system drops a lock with its process, so a crash leaves none behind.

A command that changes the clips, or counts on them for long, holds `working`, and a second such command is refused.
`writing` is held while decisions, flags and the views of them change. It is waited for, so that reviewing goes on
beside a training run. Whoever needs both takes `working` first.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vcprep.errors import VcprepError
from vcprep.runtime import temporary
from vcprep.runtime.context import Context

WORKING, WRITING = ".lock", ".writing.lock"


@contextmanager
def working(root: Path) -> Iterator[None]:
    with working_if_free(root) as is_held:
        if not is_held:
            raise VcprepError(f"Another vcprep is already working on {root}. Wait for it to finish, or stop it first.")
        yield


@contextmanager
def working_if_free(root: Path, wait_s: float = 0.3) -> Iterator[bool]:
    if not can_be_locked(root):
        raise VcprepError(f"{root} is read-only, and this command writes in it. Copy it to a place of your own first.")
    lock = FileLock(root / WORKING)
    try:
        yield _acquire(lock, wait_s)
    finally:
        lock.release()


def is_in_use(root: Path) -> bool:
    if (root / WORKING).exists():
        with suppress(VcprepError, OSError), working_if_free(root, wait_s=0) as is_held:
            return not is_held
    return False


def can_be_locked(root: Path) -> bool:
    """Return whether the dataset can be written to, by trying: Windows has no other way to tell."""
    try:
        (trial := temporary.name_beside(root / WORKING)).touch()
        trial.unlink(missing_ok=True)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        return False
    return True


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
