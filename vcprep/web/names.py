"""Names and paths, as the page gives and shows them."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from vcprep.runtime.names import with_ending

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]+|[. ]+$')
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_TITLES = {
    "builtin": "Built-in voice",
    "rvc": "RVC",
    "applio": "Applio",
    "ddsp-svc": "DDSP-SVC",
    "gpt-sovits": "GPT-SoVITS",
    "piper": "Piper",
    "f5-tts": "F5-TTS",
    "ljspeech": "LJ Speech layout",
    "audiofolder": "Hugging Face audiofolder",
    "lhotse": "Lhotse",
}


def title_of(name: str) -> str:
    """Return what a trainer or an export format is called on the page. One that is not listed goes by its name."""
    return _TITLES.get(name, name)


def safe_name(name: str) -> str:
    """Make a name valid as one part of a path on every system."""
    name = with_ending(_UNSAFE.sub("_", name.encode(errors="replace").decode())[-150:], "") or "_"
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(with_ending(path.name, f" ({number})")) for number in itertools.count(2))


def typed_path(text: str) -> Path:
    """Read a path as typed, without the quotes that Windows' "Copy as path" adds."""
    return Path(os.path.expanduser(text.strip().strip("\"'").replace("\0", ""))).resolve()
