"""What an export tells the user: its summary, and the steps for training with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from vcprep.runtime import wording
from vcprep.runtime.shell import shown

HOW_TO = "HOW-TO-TRAIN.txt"
_SYSTEMS = {"windows": "Windows", "macos": "macOS", "linux": "Linux"}


@dataclass(frozen=True, kw_only=True)
class ExportResult:
    format: str
    folder: str
    clips: int
    seconds: float
    notes: list[str]
    command: list[str]
    next_step: str

    def __str__(self) -> str:
        head = f"{wording.count(self.clips, 'clip')}, {wording.span(self.seconds)}, for {self.format}: {self.folder}"
        return "\n".join([head, *(f"  {note}" for note in self.notes), self.next_step])


@dataclass(frozen=True)
class Reader:
    """Words steps for a beginner, on the operating system that the export was planned for."""

    os: str

    def path(self, path: str) -> str:
        return path.replace("/", "\\") if self.os == "windows" else path

    def command(self, words: Sequence[str]) -> str:
        return f"\n    {shown(words, windows=self.os == 'windows')}"

    def copy_into(self, trainer: str, folders: str, landmark: str) -> str:
        # Finder's "Replace" would delete the trainer's folder of the same name, with every model in it.
        merge = (
            'Hold Option as you drag, and choose "Merge", never "Replace".'
            if self.os == "macos"
            else ("If you are asked, merge them with the folders that are there.")
        )
        return f"Copy {folders} from the export into {trainer}'s own folder, the one with {landmark}.\n{merge}"

    def open_terminal(self, folder: str) -> str:
        if self.os == "windows":  # not PowerShell, which drops an empty argument
            return f"Open {folder} in File Explorer. Click the address bar, type cmd and press Enter."
        return f"Open a terminal. Type cd and a space, drag {folder} into the window, and press Enter."

    def copy_path(self) -> str:
        return {
            "windows": 'To get a full path, hold Shift, right-click the file or folder, and choose "Copy as path".',
            "macos": 'To get a full path, right-click the file or folder, hold Option, and choose "Copy as Pathname".',
        }.get(self.os, "To get a full path, run realpath with the name, in the export's folder.")

    def python(self, bundled: str) -> str:
        """`bundled` is the folder in which the trainer's Windows download keeps its Python."""
        return rf"{bundled}\python.exe" if self.os == "windows" else ".venv/bin/python"

    def other_python(self, python: str) -> str:
        return f"If {python} is not found, put the Python that you start it with in its place (often just: python)."

    def how_to(self, trainer: str, steps: Sequence[str], stand_in: str | None) -> str:
        head = [f"How to train this voice with {trainer}, on {_SYSTEMS[self.os]}"]
        head += [stand_in_warning(PurePath(stand_in).name)] if stand_in else []
        numbered = [f"{number}. " + step.replace("\n", "\n   ") for number, step in enumerate(steps, 1)]
        return "\n\n".join([*head, *numbered])


def stand_in_warning(encoder: str) -> str:
    return (
        f"FOR TESTING ONLY: {encoder} stood in for the ContentVec encoder.\n"
        "Training runs, but its model cannot convert a voice. For a real one, start again without --encoder."
    )
