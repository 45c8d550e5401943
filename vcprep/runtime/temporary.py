"""Temporary files and folders. Each is named for its process, so that what a killed one left can be cleared away."""

import os
import re
import shutil
import socket
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

SUFFIX = ".vctmp"
_OWNER = re.compile(r"(?:\.|vcprep-)([0-9a-f]{8})-(\d+)-\w+\.vctmp")


@cache
def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode('utf-8', 'replace')):08x}"


def name_beside(path: Path) -> Path:
    """Return a temporary path in the same folder. It omits the file's name, which may be as long as a name can be."""
    own = zlib.crc32(os.fsencode(path.name))
    return path.with_name(f".{_host()}-{os.getpid()}-{threading.get_native_id():x}_{own:x}{SUFFIX}")


@contextmanager
def scratch_folder(inside: Path | None = None) -> Iterator[Path]:
    """Make a temporary folder, in the system's place for them or `inside` another."""
    remove_abandoned(inside or Path(tempfile.gettempdir()))
    with tempfile.TemporaryDirectory(SUFFIX, f"vcprep-{_host()}-{os.getpid()}-", inside, True) as folder:
        yield Path(folder)


def remove_abandoned(folder: Path) -> None:
    """Delete what dead processes of this machine left in a folder. Others may be writing there."""
    import psutil

    with suppress(OSError):
        for name in os.listdir(folder):
            if (owner := _OWNER.fullmatch(name)) and owner[1] == _host() and not psutil.pid_exists(int(owner[2])):
                remove(folder / name)


def find_all(folder: Path, *, below: bool = True) -> list[Path]:
    """Return the temporary files and folders, without following links."""
    found = []
    for parent, folders, names in os.walk(folder):
        found += [Path(parent, name) for name in (*folders, *names) if name.endswith(SUFFIX)]
        folders[:] = [name for name in folders if below and not name.endswith(SUFFIX)]
    return found


def remove_all(folder: Path, *, below: bool = True) -> None:
    """Delete all temporary files. Nobody else may be writing in the folder."""
    for path in find_all(folder, below=below):
        remove(path)


def remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
