"""Clip and folder names: unique, short, and valid on Windows, whatever the recordings are called."""

import base64
import hashlib
import re
import unicodedata
from pathlib import PurePosixPath

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_OWN_CLIP = re.compile(r"[^/]+/[0-9a-f]{2}/[^/]*-[a-z2-7]{10}-\d{7,}\.wav")


def fingerprint(text: str, length: int = 10) -> str:
    digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=10).digest()
    return base64.b32encode(digest).decode().lower()[:length]


def slug(text: str, length: int = 24) -> str:
    """Letters and digits of any script. Dots and underscores go too: other trainers split names at them."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else "-" for c in unicodedata.normalize("NFC", text))
    return re.sub("-+", "-", kept).strip("-")[:length].strip("-")


def folder_name(speaker: str) -> str:
    """The speaker's own name where that is safe; otherwise as much of it as is, and a fingerprint."""
    if re.fullmatch(r"\w([\w -]{0,30}\w)?", speaker) and not _RESERVED_ON_WINDOWS.fullmatch(speaker):
        return speaker
    return f"{slug(speaker) or 'speaker'}-{fingerprint(speaker, 6)}"


def clip_id(key: str, source: str, start_s: float) -> str:
    return f"{slug(PurePosixPath(source).stem) or 'clip'}-{fingerprint(key)}-{round(start_s * 100):07d}"


def clip_path(identifier: str, speaker: str, key: str, start_s: float) -> str:
    """An hour of one recording stays together, in one of 256 folders."""
    shelf = hashlib.blake2b(f"{fingerprint(key)}{start_s // 3600:.0f}".encode(), digest_size=1).hexdigest()
    return f"clips/{folder_name(speaker)}/{shelf}/{identifier}.wav"


def is_own_clip(path_in_clips: str) -> bool:
    """Whether vcprep gave a file this name, and so may delete it."""
    return _OWN_CLIP.fullmatch(path_in_clips) is not None
