"""Short names for things, safe on every file system."""

import base64
import hashlib
import os
import re
import unicodedata


def fingerprint(text: str, length: int = 10) -> str:
    digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=10).digest()
    return base64.b32encode(digest).decode().lower()[:length]


def slug(text: str, length: int = 24) -> str:
    """Keep letters and digits of any script. Dots and underscores go too: other trainers split names at them."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else "-" for c in unicodedata.normalize("NFC", text))
    return re.sub("-+", "-", kept).strip("-")[:length].strip("-")


def with_ending(name: str, ending: str) -> str:
    """A file name with `ending` before its extension, shortened if it would pass the 255 bytes that a name can have."""
    stem, extension = os.path.splitext(name)
    if len(extension) > 13:  # it is just a dot in the name
        stem, extension = name, ""
    while len(os.fsencode(stem + ending + extension)) > 255:
        stem = stem[:-1]
    return stem + ending + extension
