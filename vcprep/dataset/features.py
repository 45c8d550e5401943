"""Arrays and measurements of each clip, stored by the method that made them and by the clip's digest."""

import json
import math
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from vcprep.dataset.journal import Journal
from vcprep.errors import DamagedFileError, VcprepError
from vcprep.runtime import files, temporary
from vcprep.runtime.output_folder import OutputFolder

TRANSCRIPTS, WORDS = "transcripts", "words"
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
    checksum: int | None = field(default=None, kw_only=True)  # of its files and its other fields; format 1 had none

    def sum_with(self, paths: Iterable[Path]) -> int:
        return files.checksum(*paths, start=self.own_sum)

    @property
    def own_sum(self) -> int:
        return zlib.crc32(json.dumps([value for name, value in vars(self).items() if name != "checksum"]).encode())


class Sound(Protocol):
    """A clip, or anything else that is known by a digest."""

    @property
    def digest(self) -> str: ...


S = TypeVar("S", bound=Stored)
D = TypeVar("D", bound=Sound)


@dataclass(frozen=True)
class FeatureSet(Generic[S]):
    """The results of one method: a folder under `features/`, or under `transcripts/` for ASR."""

    folder: Path
    kind: type[S]
    companions: tuple[str, ...] = ()  # the suffixes of other files that each array comes with

    @staticmethod
    def made_by(
        root: Path, *recipe: str, version: int, kind: type[S], companions: tuple[str, ...] = ()
    ) -> "FeatureSet[S]":
        """Name the folder for all that makes the arrays, the algorithm's version included, so methods never mix."""
        folder = root / "features" / "-".join([*recipe, str(version)])
        # `status` and a read-only dataset are not migrated, and may still have their transcripts under features/.
        if recipe[0] == WORDS and ((moved := root / TRANSCRIPTS / folder.name).exists() or not folder.exists()):
            folder = moved
        return FeatureSet(folder, kind, companions)

    @property
    def holds_transcripts(self) -> bool:
        return self.folder.name.startswith(f"{WORDS}-")

    @property
    def journal(self) -> Journal[S]:
        return Journal(self.folder / "index.jsonl", self.kind)

    def path(self, digest: str, suffix: str = ".npy") -> Path:
        return self.folder / digest[:2] / f"{digest}{suffix}"

    def _paths(self, digest: str) -> list[Path]:
        return [self.path(digest, suffix) for suffix in (".npy", *self.companions)]

    def save(self, digest: str, array: np.ndarray, **measurements: Any) -> S:
        """Store a clip's array, after its companions. Returns the record that the main process adds to the journal."""
        record = self.kind(digest=digest, bytes=save_array(self.path(digest), array), **measurements)
        return replace(record, checksum=record.sum_with(self._paths(digest)))

    def load(self, digest: str, suffix: str = ".npy", *, lazily: bool = False) -> np.ndarray:
        try:
            array: np.ndarray = np.load(
                self.path(digest, suffix), mmap_mode="r" if lazily else None, allow_pickle=False
            )
        except (ValueError, EOFError, FileNotFoundError):
            raise DamagedFileError(
                f"{self.path(digest, suffix)} is damaged or gone. The same command makes it again."
            ) from None
        return array

    def copy(self, digests: Mapping[str, str]) -> None:
        """Copy the results stored under each key of `digests` to its value."""
        records, copies = self.records() if digests else {}, []
        for old, new in digests.items():
            if old in records and new not in records:
                with suppress(FileNotFoundError):
                    for source, target in zip(self._paths(old), self._paths(new), strict=True):
                        files.write_bytes(target, source.read_bytes())
                    record = replace(records[old], digest=new)
                    copies.append(replace(record, checksum=record.sum_with(self._paths(new))))
        self.journal.append(copies)

    def records(self) -> dict[str, S]:
        return {record.digest: record for record in self.journal.read()}

    def missing(self, clips: Iterable[D], read_until: float = math.inf) -> list[D]:
        """Return one clip for each digest whose files are absent or changed. `read_until` is as in `inspect_clips`."""
        records, output = self.records(), OutputFolder(self.folder)
        entries = {entry.name: entry for _, entry in files.list_files(self.folder)}

        def is_sound(record: S) -> bool:
            found = [entries.get(record.digest + suffix) for suffix in (".npy", *self.companions)]
            statuses = [entry.stat() for entry in found if entry and entry.is_file()]
            if len(statuses) < len(found) or statuses[0].st_size != record.bytes:
                return False
            if time.monotonic() > read_until:
                return True
            verify, expected = cache(partial(self._verify, record)), (record.checksum or 0, record.own_sum)
            return all(output.matches(expected, status, verify) for status in statuses)

        sounds = {clip.digest: clip for clip in clips}
        todo = [clip for digest, clip in sounds.items() if digest not in records or not is_sound(records[digest])]
        output.save_verified(len(entries))
        return todo

    def _verify(self, record: S) -> bool:
        if record.checksum is not None:
            return record.checksum == record.sum_with(self._paths(record.digest))
        try:  # with no checksum to go by, what a failing disk or an unfinished copy leaves is still found
            array = self.load(record.digest)
        except VcprepError:
            return False
        has_start = all(path.read_bytes()[:8].strip(b"\0") for path in self._paths(record.digest))
        return has_start and bool(array.size == 0 or (array.any() and np.isfinite(array).all()))

    def note_written(self, records: Iterable[S]) -> None:
        """Note that these were just written, and need not be read back."""
        output = OutputFolder(self.folder)
        for record in records:
            for path in self._paths(record.digest):
                output.note_verified((record.checksum or 0, record.own_sum), path.stat())
        output.save_verified()

    @property
    def is_linked(self) -> bool:
        """Whether a link leads to it. It may then be shared with another dataset, and nothing in it is removed."""
        return self.folder.is_symlink() or self.folder.parent.is_symlink()

    def own_files(self) -> Iterator[tuple[str, Path]]:
        """Yield the digest and path of each file that may be removed."""
        for name, entry in () if self.is_linked else files.list_files(self.folder):
            if (own := _OWN_FILE.fullmatch(name)) or name.endswith(temporary.SUFFIX):
                yield own[1] if own else "", Path(entry.path)

    def prune(self, clips: Sequence[Sound]) -> None:
        """Delete the results of clips that left the dataset, and sort the journal."""
        if self.is_linked:
            return
        wanted = {clip.digest for clip in clips}
        whole = Journal(self.journal.path, dict)  # whatever else each record holds stays
        rows = {row["digest"]: row for row in whole.read() if isinstance(row.get("digest"), str)}
        whole.rewrite(rows[digest] for digest in sorted(rows) if digest in wanted)
        for digest, path in self.own_files():
            if digest not in wanted:
                path.unlink()
                files.remove_empty_folders(path.parent, self.folder)


def all_feature_sets(root: Path) -> list[FeatureSet[Stored]]:
    indexes = (*root.glob("features/*/index.jsonl"), *root.glob(f"{TRANSCRIPTS}/{WORDS}-*/index.jsonl"))
    return [FeatureSet(index.parent, Stored) for index in sorted(indexes)]
