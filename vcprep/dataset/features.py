"""Arrays and measurements kept per clip, filed by what made them and by the clip's sound."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vcprep import files
from vcprep.dataset.records import Clip, Journal
from vcprep.errors import VcprepError

_OWN_FILE = re.compile(r"[0-9a-f]{2}/([0-9a-f]{20})\.\w+")


def save_array(path: Path, array: np.ndarray) -> int:
    """Write a .npy file, and give its size. `np.save` would hide the error number of a full disk."""
    array = np.ascontiguousarray(array)
    with files.atomic_write(path) as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.tobytes())
        return file.tell()


@dataclass(frozen=True)
class FeatureSet:
    """One folder under `features/`. Its name holds the method and its version, so two methods never mix."""

    folder: Path
    suffix: str = ".npy"

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "index.jsonl")

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / f"{digest}{self.suffix}"

    def save(self, digest: str, array: np.ndarray, **measurements: Any) -> dict[str, Any]:
        """Store a clip's array. Returns the row that the main process adds to the journal."""
        return {"digest": digest, "bytes": save_array(self.path(digest), array), **measurements}

    def load(self, digest: str, *, lazily: bool = False) -> np.ndarray:
        try:
            array: np.ndarray = np.load(self.path(digest), mmap_mode="r" if lazily else None, allow_pickle=False)
        except (ValueError, EOFError, FileNotFoundError):
            raise VcprepError(f"{self.path(digest)} is damaged. Delete it and run the same command again.") from None
        return array

    def rows(self) -> dict[str, dict[str, Any]]:
        return {row.pop("digest"): row for row in self.journal.read()}

    def missing(self, clips: Iterable[Clip]) -> list[Clip]:
        """One clip for each sound that has no complete file here."""
        expected = {row["digest"]: row["bytes"] for row in self.journal.read()}
        done = set()
        for name, entry in files.list_files(self.folder):
            if name.endswith(files.TEMPORARY_SUFFIX):
                Path(entry.path).unlink()
            elif (own := _OWN_FILE.fullmatch(name)) and entry.stat().st_size == expected.get(own[1]):
                done.add(own[1])
        return list({clip.digest: clip for clip in clips if clip.digest not in done}.values())

    def tidy(self, clips: Sequence[Clip]) -> None:
        """Forget the sounds that left the dataset, and put the journal in order."""
        wanted = {clip.digest for clip in clips}
        self.journal.rewrite({"digest": key, **row} for key, row in sorted(self.rows().items()) if key in wanted)
        for name, entry in files.list_files(self.folder):
            if (own := _OWN_FILE.fullmatch(name)) and own[1] not in wanted:
                Path(entry.path).unlink()
                with suppress(OSError):
                    Path(entry.path).parent.rmdir()


def all_feature_sets(root: Path) -> list[FeatureSet]:
    return [FeatureSet(index.parent) for index in sorted((root / "features").glob("*/index.jsonl"))]


def remembered(root: Path) -> dict[str, Any]:
    """The pitch tracker and encoder last asked for, which later commands keep to."""
    path = root / "records" / "choices.json"
    return files.read_json(path) if path.exists() else {}


def remember(root: Path, **choices: Any) -> None:
    if (merged := remembered(root) | choices) != remembered(root):
        files.write_json(root / "records" / "choices.json", merged)
