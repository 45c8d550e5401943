"""Folders that other trainers and libraries read. Each of `FORMATS` is a module in `formats`, imported when used."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from vcprep.dataset.folder import Dataset
    from vcprep.exports.instructions import ExportResult, Reader
    from vcprep.runtime.context import Context

FORMATS = ("gpt-sovits", "ljspeech", "piper", "f5-tts", "audiofolder", "lhotse")


class Format(Protocol):
    """An export for a program that vcprep does not launch. Those that it launches are in `vcprep.trainers`."""

    @property
    def needs_text(self) -> bool: ...

    @property
    def needs_language(self) -> bool: ...

    def export(self, context: "Context", dataset: "Dataset", folder: Path, reader: "Reader") -> "ExportResult": ...


def format_called(name: str) -> Format:
    found: Format = import_module(f"vcprep.exports.formats.{name.replace('-', '_')}").FORMAT
    return found
