"""Where enhancement stores its audio: separated vocals, and copies of clips as they were before denoising."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.runtime import files

HEARD = "heard"  # the dataset's folder for what models made of whole recordings
_SEPARATION_VERSION = 1
_OWN_FILE = re.compile(r"([0-9a-f]{20})\.(mp3|wav|json)")


def vocals_digest(content: str, modified_ns: int, choices: str) -> str:
    about = content, modified_ns, choices, _SEPARATION_VERSION
    return hashlib.blake2b(repr(about).encode(), digest_size=10).hexdigest()


def vocals_path(digest: str) -> str:
    return f"{HEARD}/vocals/{digest}.wav"


def uncleaned_path(digest: str) -> str:
    return f"{HEARD}/uncleaned/{digest}.mp3"


def own_sounds(root: Path, kind: str) -> Iterator[tuple[str, Path]]:
    """Yield (digest, path) for each file that vcprep wrote in `uncleaned` or `vocals`."""
    for path in sorted((root / HEARD / kind).glob("*")):
        if (own := _OWN_FILE.fullmatch(path.name)) and files.is_inside(path, root):
            yield own[1], path


def remove_unused(dataset: Dataset) -> None:
    """Delete the vocals of recordings that have left the dataset, and the uncleaned copies of clips that have."""
    if not (stored := [*own_sounds(dataset.root, "vocals"), *own_sounds(dataset.root, "uncleaned")]):
        return
    records = [record for record in dataset.sources.values() if record.stamp and record.content]
    wanted = {vocals_digest(str(record.content), record.file_stamp[1], record.choices) for record in records}
    wanted |= {clip.edited_from or clip.digest for clip in dataset.clips()}
    wanted |= {uncut.clip.digest for record in records for uncut in record.uncut or ()}
    wanted |= {clip.digest for record in records if record.made for clip in record.made.clips}
    for digest, path in stored:
        if digest not in wanted:
            path.unlink()
            files.remove_empty_folders(path.parent, dataset.root)
