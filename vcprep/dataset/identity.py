"""A dataset's id, by which an export knows what it was made from, whatever the folder is called.

A moved dataset keeps its id, and a copy gets a new one. Where the two cannot be told apart, as on another machine, the
id is kept only while the kept clips are the same.
"""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.features import Sound
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import fingerprint


@dataclass(frozen=True)
class _Place:
    path: str
    machine: str
    disk: str
    number: str  # of the folder on its disk, which renaming keeps and copying does not


@dataclass(frozen=True)
class _Identity:
    id: str | None = None
    home: _Place | None = None  # where it was last used
    clips: str | None = None  # a fingerprint of those that it kept there


def _file(root: Path) -> Path:
    return root / "records" / "identity.json"


def place_of(root: Path) -> _Place:
    status = root.stat()
    return _Place(str(root), fingerprint(socket.gethostname()), str(status.st_dev), str(status.st_ino))


def identity(dataset: Dataset) -> str:
    stored, here = read_record(_file(dataset.root), _Identity), place_of(dataset.audio_root)
    if (own := stored.id) and stored.home == here:
        return own
    clips = _clips(dataset)
    if not own or _is_a_copy(stored, here, clips):
        # Not random: a read-only dataset cannot store it, and must come to the same one each time.
        content = min(record.content or record.stamp for record in dataset.sources.values() if record.clips)
        own = fingerprint(f"{own}{here.path}{content}{clips * bool(own)}", 16)
    files.write_json(_file(dataset.root), _Identity(own, here, clips))
    return own


def note_clips(dataset: Dataset, kept: Iterable[Sound] | None = None) -> None:
    """Record the clips that are kept now, but only where the dataset was last used: a copy must not pass for it."""
    with suppress(VcprepError):
        home = (stored := read_record(_file(dataset.root), _Identity)).home
        if home and home.path == str(dataset.audio_root) and stored.clips != (clips := _clips(dataset, kept)):
            files.write_json(_file(dataset.root), replace(stored, clips=clips))


def lacks_home(dataset: Dataset) -> bool:
    stored = read_record(_file(dataset.root), _Identity)
    return bool(stored.id and not stored.home)


def _clips(dataset: Dataset, kept: Iterable[Sound] | None = None) -> str:
    return fingerprint("".join(sorted(clip.digest for clip in (kept_clips(dataset) if kept is None else kept))), 16)


def _is_a_copy(stored: _Identity, here: _Place, clips: str) -> bool:
    if not (home := stored.home):  # format 2 noted it in the cache alone
        with suppress(OSError):
            return _is_still_at(os.fsdecode(cache_file("homes", stored.id).read_bytes()), stored, here)
        return False
    if replace(home, path=here.path) == here:
        return False
    if _is_still_at(home.path, stored, here):
        return True
    was_moved = home.path == here.path or (home.machine == here.machine and home.disk != here.disk)
    return not was_moved and stored.clips != clips


def _is_still_at(path: str, stored: _Identity, here: _Place) -> bool:
    with suppress(OSError, ValueError, VcprepError):
        return not os.path.samefile(path, here.path) and read_record(_file(Path(path)), _Identity).id == stored.id
    return False
