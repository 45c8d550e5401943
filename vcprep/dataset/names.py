"""Clip and folder names: unique, short, and valid on Windows, whatever the recordings are called."""

import hashlib
import re
from pathlib import PurePosixPath

from vcprep.runtime.names import fingerprint, slug

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_OWN_CLIP = re.compile(r"clips/[^/]+/[0-9a-f]{2}/[^/]*-[a-z2-7]{10}-\d{7,}\.wav")


def folder_name(speaker: str) -> str:
    """Return the speaker's name if it is a safe folder name; otherwise its safe part and a fingerprint."""
    if re.fullmatch(r"\w([\w -]{0,30}\w)?", speaker) and not _RESERVED_ON_WINDOWS.fullmatch(speaker):
        return speaker
    return f"{slug(speaker) or 'speaker'}-{fingerprint(speaker, 6)}"


def clip_id(key: str, source: str, start_s: float) -> str:
    return f"{slug(PurePosixPath(source).stem) or 'clip'}-{fingerprint(key)}-{round(start_s * 100):07d}"


def clip_path(identifier: str, speaker: str, key: str, start_s: float) -> str:
    """Return where a clip lies. Each hour of a recording goes into one of 256 subfolders."""
    shard = hashlib.blake2b(f"{fingerprint(key)}{start_s // 3600:.0f}".encode(), digest_size=1).hexdigest()
    return f"clips/{folder_name(speaker)}/{shard}/{identifier}.wav"


def is_own_clip(path: str) -> bool:
    """Return whether a path is named like a clip. That alone does not show that vcprep wrote the file."""
    return _OWN_CLIP.fullmatch(path) is not None
