"""Find the recordings in RAW, and whose voice each holds."""

import os
import posixpath
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown
from vcprep.sources.kinds import AUDIO, TEXT, UNKNOWN, Kind, can_be_decoded, kind_of
from vcprep.sources.source import DEFAULT_SPEAKER, MEDIA_SUFFIXES, Source, describe

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_WRAPPERS = re.compile(r"(?i)(?:data|audio|raw|wav|speaker|voice|train|test|dev|valid|\d+k).*")
_SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
_HIDDEN_ON_WINDOWS = 0x2
_MOST_TRIES = 50


@dataclass
class Listing:
    sources: list[Source]
    passed_over: list[str]
    unreadable_folders: list[str]
    others: dict[Kind, list[str]] = field(default_factory=dict)  # the files that were passed over, by what they are
    texts: list[str] = field(default_factory=list)  # the files that hold a recording's words

    def use_as_texts(self, used: set[str]) -> None:
        self.texts = sorted(used)
        self.passed_over = [name for name in self.passed_over if name not in used]
        self.others = {
            kind: left for kind, names in self.others.items() if (left := [n for n in names if n not in used])
        }

    def notes(self) -> list[str]:
        """Describe the files that were passed over."""
        notes = [_named(kind, names) for kind, names in self.others.items() if kind.hides_audio]
        if known := [(k, names) for k, names in self.others.items() if not k.hides_audio and k not in (TEXT, UNKNOWN)]:
            notes.append(f"Not used: {', '.join(f'{names[0]} ({kind.name})' for kind, names in known)}.")
        if tables := [n for n in self.others.get(TEXT, ()) if "/" not in n and n.lower().endswith(_TABLE_SUFFIXES)]:
            notes.append(f"{tables[0]} is not read. If it lists the recordings, give it in place of the folder.")
        if self.texts:
            more = f" and {len(self.texts) - 1:,} more" * (len(self.texts) > 1)
            notes.append(f"{self.texts[0]}{more}: kept as subtitles, the text of the recording beside it.")
        return notes


def _named(kind: Kind, names: Sequence[str]) -> str:
    return f"{names[0]}{f' (like {len(names) - 1:,} more)' if names[1:] else ''} is {kind}."


def list_sources(
    context: Context, raw: Path, is_dataset: Callable[[Path], bool], *, may_be_gone: bool = False
) -> Listing:
    """List the recordings in a folder, a table or one file. A dataset inside RAW is passed over.

    `may_be_gone` is for a RAW that was sliced before, whose table is read however many of its files are missing.
    """
    _require_readable(raw)
    listing = Listing([], [], [])
    if raw.is_dir():
        listing.sources = list(_walk(raw, listing, is_dataset))
        in_folders = {source.speaker for source in listing.sources if "/" in source.name}
        for source in listing.sources:
            if "/" not in source.name and DEFAULT_SPEAKER in in_folders:
                source.speaker = f"{DEFAULT_SPEAKER} (loose files)"
    elif is_table(raw):
        from vcprep.sources.table import read_table

        listing.sources = read_table(context, raw, may_be_gone=may_be_gone)
    elif (kind := kind_of(raw)) in (AUDIO, UNKNOWN):
        listing.sources = [describe(raw.name, os.path.abspath(raw), DEFAULT_SPEAKER)]
    else:
        raise VcprepError(_named(kind, [str(raw)]))
    if not listing.sources:
        for folder in listing.unreadable_folders:
            _require_readable(raw / folder)
        others = f", only other files such as {listing.passed_over[0]}" if listing.passed_over else ""
        lines = [f"{raw} holds no recordings{others}. Put audio or video files in it, or name another folder."]
        raise VcprepError("\n".join([*lines, *listing.notes()]))
    return listing


def _require_readable(path: Path) -> None:
    try:
        if stat.S_ISDIR(mode := os.stat(path).st_mode):
            os.scandir(os.path.join(path, ".")).close()  # the dot needs the right to enter, as well as to list
        elif stat.S_ISREG(mode):  # opening a pipe would wait for ever
            with open(path, "rb") as file:
                file.read(1)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise VcprepError(
                f"{path} is a link to {os.readlink(path)}, which does not exist. Connect its drive, or mend the link."
            ) from None
        raise VcprepError(
            f"{path} does not exist. Give the folder that holds the recordings, or one recording."
        ) from None
    except OSError as error:
        raise VcprepError(
            f"{path} cannot be read: {error.strerror}. Check that you may read it and the folders above it, that its "
            "drive is connected, and that no other program has locked it."
        ) from None


def is_table(path: Path) -> bool:
    kind, suffix = kind_of(path), path.suffix.lower()
    return (kind is TEXT and suffix not in MEDIA_SUFFIXES) or (
        kind is UNKNOWN and suffix in (*_TABLE_SUFFIXES, ".json", ".txt", ".list")
    )


def merged_folders(raw: Path, sources: Sequence[Source]) -> str | None:
    """Warn of subfolders that became one speaker, unless they are plainly the sessions of several people."""
    below: dict[str, set[str]] = defaultdict(set)
    for folder in {source.name.rpartition("/")[0] for source in sources if "/" in source.name}:
        below[folder.partition("/")[0]].add(folder)
    for top, folders in sorted(below.items()):
        wrapper = posixpath.commonpath(folders)
        names = sorted({folder[len(wrapper) + 1 :].partition("/")[0] for folder in folders} - {""})
        are_sessions = len(below) > 1 and not _WRAPPERS.fullmatch(top) and all(re.search(r"\d", n) for n in names)
        if len(names) > 1 and not are_sessions:
            return (
                f"The subfolders of {wrapper} ({', '.join(names[:4])}{', ...' * (len(names) > 4)}) were merged into "
                f"the one speaker {top}. If they are different people, give {shown([raw / wrapper])} as RAW."
            )
    return None


class _DecodeTrials:
    """Tries unknown files, and gives up on an ending: each takes 30 ms, and a corpus can have a million."""

    def __init__(self) -> None:
        self._tried, self._worked = Counter[str](), set[str]()

    def decodes(self, path: str) -> bool:
        self._tried[suffix := os.path.splitext(path)[1].lower()] += 1
        if decodes := (suffix in self._worked or self._tried[suffix] <= _MOST_TRIES) and can_be_decoded(path):
            self._worked.add(suffix)
        return decodes


def _walk(raw: Path, listing: Listing, is_dataset: Callable[[Path], bool]) -> Iterator[Source]:
    seen, decodes = set[str](), _DecodeTrials().decodes
    # Links wait until the real folders are done, so that a folder reached both ways goes by its real name.
    folders, links = [(os.path.abspath(raw), "")], list[tuple[str, str]]()
    above = {str(parent) for parent in raw.resolve().parents}
    while folders or links:
        folder, prefix = (folders or links).pop(0)
        if (real := os.path.realpath(folder)) in seen or real in above:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            listing.unreadable_folders.append(prefix)
            continue
        if prefix and is_dataset(Path(folder)):
            listing.passed_over.append(prefix)
            continue
        for entry in entries:
            name = prefix + entry.name
            if _is_hidden(entry):
                continue
            if not entry.is_file(follow_symlinks=False) and os.path.isdir(entry):  # the first asks the disk nothing
                (links if entry.is_symlink() else folders).append((entry.path, f"{name}/"))
                continue
            # A file that is named like a recording is tried, and gets a reason if it is none.
            kind = AUDIO if os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES else kind_of(entry.path)
            if kind is AUDIO or (kind is UNKNOWN and decodes(entry.path)):
                yield describe(name, entry.path, name.split("/")[0] if prefix else DEFAULT_SPEAKER)
            else:
                listing.passed_over.append(name)
                listing.others.setdefault(kind, []).append(name)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
        return True
    return os.name == "nt" and bool(
        getattr(entry.stat(follow_symlinks=False), "st_file_attributes", 0) & _HIDDEN_ON_WINDOWS
    )
