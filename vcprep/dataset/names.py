"""Clip and folder names: unique, short, and valid on Windows, whatever the recordings are called."""

import hashlib
import re
from pathlib import PurePosixPath

from vcprep.runtime.names import fingerprint, slug

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_OWN_CLIP = re.compile(r"clips/[^/]+/[0-9a-f]{2}/[^/]*-[a-z2-7]{10}-\d{7,}\.wav")


def folder_name(speaker: str) -> str:
    """The speaker's own name where that is safe; otherwise as much of it as is, and a fingerprint."""
    if re.fullmatch(r"\w([\w -]{0,30}\w)?", speaker) and not _RESERVED_ON_WINDOWS.fullmatch(speaker):
        return speaker
    return f"{slug(speaker) or 'speaker'}-{fingerprint(speaker, 6)}"


def clip_id(key: str, source: str, start_s: float) -> str:
    return f"{slug(PurePosixPath(source).stem) or 'clip'}-{fingerprint(key)}-{round(start_s * 100):07d}"


def clip_path(identifier: str, speaker: str, key: str, start_s: float) -> str:
    """An hour of one recording stays together, in one of 256 folders."""
    shard = hashlib.blake2b(f"{fingerprint(key)}{start_s // 3600:.0f}".encode(), digest_size=1).hexdigest()
    return f"clips/{folder_name(speaker)}/{shard}/{identifier}.wav"


def is_own_clip(path: str) -> bool:
    """Whether vcprep gave a file this name. That alone does not make the file its own."""
    return _OWN_CLIP.fullmatch(path) is not None
