"""Typed records on disk. They are checked by msgspec, since importing pydantic would slow every `slice`."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, make_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.nesting import may_be_too_deep, parse_json

R = TypeVar("R")
_DIGEST = re.compile(rb'"digest": "(\w+)"')
_NOT_JSON = (json.JSONDecodeError, UnicodeDecodeError)


def parse(data: bytes | str, kind: type[R], *, strict: bool = True) -> R:
    """Parse JSON as a `kind`, ignoring unknown keys. Raises a ValueError that says what is wrong."""
    if isinstance(data, bytes) and not may_be_too_deep(data):
        try:  # three times as fast, but it refuses a file name that is not valid Unicode
            return _decoder(kind, strict)(data)  # type: ignore[arg-type]
        except ValueError:
            pass
    import msgspec

    return msgspec.convert(parse_json(data), kind, strict=strict)


@cache
def _decoder(kind: Any, strict: bool) -> Callable[[bytes], Any]:
    import msgspec

    return msgspec.json.Decoder(kind, strict=strict).decode


def read_record(path: Path, kind: type[R]) -> R:
    """Read a file of one record. If there is no such file, return the record's defaults."""
    try:
        return parse(path.read_bytes(), kind) if path.exists() else kind()
    except ValueError as error:
        raise VcprepError(f"{path} is damaged ({error}). Delete it, and run the same command again.") from None


@dataclass(frozen=True)
class Journal(Generic[R]):
    """JSON Lines that grow as work finishes. A line torn by a crash is work that is simply done again."""

    path: Path
    kind: type[R]

    def read(self, damaged: list[tuple[int, str]] | None = None) -> Iterator[R]:
        """Yield the records. `damaged` collects the number of each unreadable line, with the reason."""
        if not self.path.exists():
            return
        with open(self.path, "rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield parse(line, self.kind)
                except ValueError as error:
                    if damaged is not None and line.strip():
                        damaged.append((number, "it is not JSON" if isinstance(error, _NOT_JSON) else str(error)))

    def about(self, digests: Collection[str] | None) -> Iterator[R]:
        """Yield the records that have these digests, without parsing the others; or all, for None."""
        if digests is None:
            yield from self.read()
            return
        for line in self._lines():
            if _digest_in(line) in digests:
                with suppress(ValueError):
                    yield parse(line, self.kind)

    def replace(self, digests: Collection[str], records: Iterable[R]) -> None:
        """Put these records in place of all that have these digests."""
        others = [line + b"\n" for line in self._lines() if _digest_in(line) not in digests]
        files.write_bytes(self.path, b"".join([*others, *map(files.json_line, records)]), durable=True)

    def sort(self, field: str) -> None:
        """Sort the lines by one field without parsing the others. Of lines that agree in it, the last stays."""
        keyed = make_dataclass("Keyed", [(field, str)])
        lines = {getattr(parse(line, keyed), field): line + b"\n" for line in self._lines() if line.strip()}
        files.write_bytes(self.path, b"".join(lines[key] for key in sorted(lines)), durable=True)

    def _lines(self) -> list[bytes]:
        return self.path.read_bytes().splitlines() if self.path.exists() else []

    def append(self, records: Iterable[R]) -> None:
        if not (data := b"".join(map(files.json_line, records))):
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with files.appending(self.path) as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                data = data if file.read(1) == b"\n" else b"\n" + data
            file.write(data)

    def rewrite(self, records: Iterable[R]) -> None:
        """Replace the whole journal with these records."""
        with files.atomic_write(self.path, durable=True) as file:
            file.writelines(map(files.json_line, records))


def _digest_in(line: bytes) -> str | None:
    return found[1].decode() if (found := _DIGEST.search(line)) else None
