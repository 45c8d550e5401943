"""Arrays and measurements kept per clip, filed by what made them and by the clip's sound."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from vcprep.dataset.journal import Journal
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files

_OWN_FILE = re.compile(r"[0-9a-f]{2}/([0-9a-f]{20})\.\w+")


def save_array(path: Path, array: np.ndarray) -> int:
    """Write a .npy file, and give its size. `np.save` would hide the error number of a full disk."""
    array = np.ascontiguousarray(array)
    with files.atomic_write(path) as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.tobytes())
        return file.tell()


@dataclass(frozen=True)
class Stored:
    """The record of one array. A stage that also measures something derives its own."""

    digest: str
    bytes: int


S = TypeVar("S", bound=Stored)


@dataclass(frozen=True)
class FeatureSet(Generic[S]):
    """One folder under `features/`."""

    folder: Path
    kind: type[S]
    suffix: str = ".npy"

    @staticmethod
    def made_by(root: Path, *recipe: str, version: int, kind: type[S]) -> "FeatureSet[S]":
        """The name holds all that makes the arrays, the version of the algorithm included, so two methods never mix."""
        return FeatureSet(root / "features" / "-".join([*recipe, str(version)]), kind)

    @property
    def journal(self) -> Journal[S]:
        return Journal(self.folder / "index.jsonl", self.kind)

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / f"{digest}{self.suffix}"

    def save(self, digest: str, array: np.ndarray, **measurements: float | None) -> S:
        """Store a clip's array. Returns the record that the main process adds to the journal."""
        return self.kind(digest=digest, bytes=save_array(self.path(digest), array), **measurements)

    def load(self, digest: str, *, lazily: bool = False) -> np.ndarray:
        try:
            array: np.ndarray = np.load(self.path(digest), mmap_mode="r" if lazily else None, allow_pickle=False)
        except (ValueError, EOFError, FileNotFoundError):
            raise VcprepError(f"{self.path(digest)} is damaged. Delete it and run the same command again.") from None
        return array

    def records(self) -> dict[str, S]:
        return {record.digest: record for record in self.journal.read()}

    def missing(self, clips: Iterable[Clip]) -> list[Clip]:
        """One clip for each sound that has no complete file here."""
        expected = {record.digest: record.bytes for record in self.journal.read()}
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
        whole = Journal(self.journal.path, dict)  # whatever else each record holds stays
        rows = {row["digest"]: row for row in whole.read() if isinstance(row.get("digest"), str)}
        whole.rewrite(rows[digest] for digest in sorted(rows) if digest in wanted)
        for name, entry in files.list_files(self.folder):
            if (own := _OWN_FILE.fullmatch(name)) and own[1] not in wanted:
                Path(entry.path).unlink()
                with suppress(OSError):
                    Path(entry.path).parent.rmdir()


def all_feature_sets(root: Path) -> list[FeatureSet[Stored]]:
    return [FeatureSet(index.parent, Stored) for index in sorted((root / "features").glob("*/index.jsonl"))]
