"""Find the recordings in RAW, and whose voice each holds."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.sources.source import DEFAULT_SPEAKER, Source, describe
from vcprep.sources.table import read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_MEDIA_SUFFIXES = {
    ".3g2", ".3ga", ".3gp", ".aac", ".ac3", ".adts", ".afc", ".aif", ".aifc", ".aiff", ".alac", ".amr", ".ape",
    ".asf", ".au", ".avi", ".bwf", ".caf", ".dsf", ".dts", ".eac3", ".flac", ".flv", ".m2ts", ".m4a", ".m4b", ".m4p",
    ".m4r", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpc", ".mpeg", ".mpg", ".mpga", ".mts", ".oga",
    ".ogg", ".ogv", ".opus", ".ra", ".rf64", ".rm", ".snd", ".sph", ".spx", ".tak", ".tta", ".voc", ".w64", ".wav",
    ".wave", ".weba", ".webm", ".wma", ".wmv", ".wv",
}  # fmt: skip
_MEDIA_MAGIC = (b"fLaC", b"OggS", b"ID3", b"RF64", b"caff", b"NIST_1A", b".snd", b"#!AMR", b"\x1aE\xdf\xa3", b"0&\xb2u")
_SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
_HIDDEN_ON_WINDOWS = 0x2


@dataclass
class Listing:
    sources: list[Source]
    passed_over: list[str]
    unreadable_folders: list[str]


def list_sources(context: Context, raw: Path, is_dataset: Callable[[Path], bool]) -> Listing:
    """A dataset inside RAW is passed over: its clips are no recordings."""
    if not raw.exists():
        raise VcprepError(f"{raw} does not exist. Give the folder that holds the recordings, or one recording.")
    listing = Listing([], [], [])
    if raw.is_dir():
        listing.sources = list(_walk(raw, listing, is_dataset))
        in_folders = {source.speaker for source in listing.sources if "/" in source.name}
        for source in listing.sources:
            if "/" not in source.name and DEFAULT_SPEAKER in in_folders:
                source.speaker = f"{DEFAULT_SPEAKER} (loose files)"
    elif raw.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".xlsx", ".xls") and not _looks_like_audio(raw):
        listing.sources = read_table(context, raw)
    else:
        listing.sources = [describe(raw.name, os.path.abspath(raw), DEFAULT_SPEAKER)]
    if not listing.sources:
        others = f", only other files such as {listing.passed_over[0]}" if listing.passed_over else ""
        raise VcprepError(f"{raw} holds no recordings{others}. Put audio or video files in it, or name another folder.")
    return listing


def _walk(raw: Path, listing: Listing, is_dataset: Callable[[Path], bool]) -> Iterator[Source]:
    seen: set[str] = set()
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
            if os.path.isdir(entry):
                (links if entry.is_symlink() else folders).append((entry.path, f"{name}/"))
            elif os.path.splitext(name)[1].lower() in _MEDIA_SUFFIXES or _looks_like_audio(Path(entry)):
                yield describe(name, entry.path, name.split("/")[0] if prefix else DEFAULT_SPEAKER)
            else:
                listing.passed_over.append(name)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
        return True
    return os.name == "nt" and bool(
        getattr(entry.stat(follow_symlinks=False), "st_file_attributes", 0) & _HIDDEN_ON_WINDOWS
    )


def _looks_like_audio(path: Path) -> bool:
    """For a file whose extension is wrong or missing."""
    try:
        if not path.is_file():
            return False
        with open(path, "rb") as file:
            head = file.read(12)
    except OSError:
        return False
    mpeg_frame = len(head) == 12 and head[0] == 0xFF and head[1] >= 0xE2 and head[1] < 0xFE  # FF FE starts UTF-16 text
    movie = head[4:8] == b"ftyp" and head[8:12] not in (b"heic", b"heix", b"mif1", b"avif")  # those are photographs
    return head.startswith(_MEDIA_MAGIC) or head[8:12] in (b"WAVE", b"AIFF", b"AIFC", b"AVI ") or mpeg_frame or movie
