"""What the exports for text-to-speech trainers share: a folder of clips, and a list of their text."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset import names
from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.exports.completion import mark_finished
from vcprep.exports.destination import claim, export_folder
from vcprep.exports.instructions import HOW_TO, ExportResult, Reader
from vcprep.exports.speech_audio import AUDIO, JOURNAL, has_audio, write_audio
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.shell import shown
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.records import DOUBTFUL
from vcprep.stages.transcripts.languages import code_of, name_of
from vcprep.stages.transcripts.outcome import check_summary
from vcprep.stages.transcripts.verbalization import has_figures

LIST = "metadata.csv"
Cells = tuple[str, ...]  # one line of a list
Instructions = tuple[list[str], list[str]]  # the steps for HOW-TO-TRAIN.txt, and a command to run in the export


@dataclass(frozen=True)
class SpeechExport:
    """An export whose audio has been written."""

    output: OutputFolder
    rows: Sequence[files.JsonObject]  # of the manifest
    speakers: dict[str, str]  # each name as the list may hold it

    @property
    def folder(self) -> Path:
        return self.output.path

    @property
    def seconds(self) -> float:
        return float(round(sum(row["duration"] for row in self.rows), 2))

    def wav(self, row: files.JsonObject) -> str:
        """The clip's path within the export, which holds no other kind of path, so that it can be moved."""
        return f"{AUDIO}/{row['id']}.wav"


@dataclass(frozen=True)
class SpeechFormat:
    """What one text-to-speech trainer needs."""

    name: str
    title: str
    rate_hz: int
    table: Callable[[SpeechExport], list[Cells]]
    instructions: Callable[[SpeechExport, Reader], Instructions]
    list_name: str = LIST
    limits_s: tuple[float, float] = (0.0, math.inf)  # of a clip's duration
    languages: tuple[str, ...] = ()  # where it takes only some
    finish: Callable[[SpeechExport], Iterable[str]] = lambda export: ()  # writes `other_paths`, and gives notes
    other_paths: tuple[str, ...] = ()
    needs_text = True

    @property
    def needs_language(self) -> bool:
        return bool(self.languages)

    def export(self, context: Context, dataset: Dataset, folder: Path, reader: Reader) -> ExportResult:
        rows, notes = _usable_rows(dataset, self)
        ids, output = {row["id"] for row in rows}, export_folder(context, folder)
        own = [folder / name for name in (AUDIO, *self.other_paths, self.list_name, HOW_TO, JOURNAL)]
        claim(output, dataset, self.name, own, lambda: not has_audio(folder))
        write_audio(context, dataset, output, [clip for clip in dataset.clips() if clip.id in ids], self.rate_hz)
        # A name that would break a line is replaced by its folder's, which is as unique.
        speakers = {
            n: n if n == one_cell(n) else names.folder_name(n) for n in dict.fromkeys(r["speaker"] for r in rows)
        }
        export = SpeechExport(output, rows, speakers)
        output.write_text(folder / self.list_name, as_text(self.table(export)))
        notes += self.finish(export)
        steps, command = self.instructions(export, reader)
        output.write_text(folder / HOW_TO, reader.how_to(self.title, steps, None) + "\n")
        mark_finished(folder)
        return ExportResult(
            format=self.name,
            folder=str(folder),
            clips=len(rows),
            seconds=export.seconds,
            notes=notes,
            command=command,
            next_step=f"Next: follow {folder / HOW_TO}",
        )


def as_text(table: Iterable[Cells]) -> str:
    return "".join("|".join(cells) + "\n" for cells in table)


def one_cell(text: str) -> str:
    """Remove what a parser could take for the end of a cell or a line, and curl straight quotes, which csv obeys."""
    words = "".join(" " if c == "|" or unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split()
    spaced = f" {' '.join(words)}".replace(' "', " \u201c").replace('("', "(\u201c")
    return spaced.replace('"', "\u201d").strip()


def _usable_rows(dataset: Dataset, layout: SpeechFormat) -> tuple[list[files.JsonObject], list[str]]:
    """Return the manifest's rows that the trainer can use, and notes on the others."""
    reasons = [(row, _why_left_out(row, layout)) for row in MANIFEST.rows(dataset) if row["kept"]]
    rows, left_out = [row for row, why in reasons if not why], Counter(why for _, why in reasons if why)
    notes = check_summary(dataset)
    notes += [f"{wording.count(number, 'clip')} left out: {why}" for why, number in left_out.items()]
    if doubts := Counter(row["text_doubt"] for row, why in reasons if DOUBTFUL in str(why)):
        notes += [f"  {number:,}: {doubt}" for doubt, number in doubts.items()]
        accept = shown(["vcprep", "include", dataset.audio_root, "--flag", DOUBTFUL])
        notes.append(f"Correct such text in transcripts.csv, or accept it all: {accept}")
    if figured := sum(has_figures(spoken_text(row)) for row in rows):
        notes.append(
            f"{wording.count(figured, 'text')} of your own still with a figure or a symbol. Write it in words."
        )
    if not rows:
        raise VcprepError("\n".join([f"No clip can go to {layout.name}, so nothing was written.", *notes]))
    return rows, notes


def spoken_text(row: files.JsonObject) -> str:
    return one_cell(row.get("text_spoken") or row["text"])


def _why_left_out(row: files.JsonObject, layout: SpeechFormat) -> str | None:
    if not (row.get("text_from") and any(map(str.isalnum, row.get("text") or ""))):
        return "no text"
    if DOUBTFUL in row["flags"]:
        return f"flagged {DOUBTFUL}"
    if not layout.limits_s[0] <= row["duration"] <= layout.limits_s[1]:
        return f"the trainer takes {layout.limits_s[0]:g} to {layout.limits_s[1]:g} s"
    if layout.languages and (code := code_of(row.get("language") or "")) not in layout.languages:
        return (
            f"in {name_of(code) or 'an unknown language'}, and the trainer takes only {', '.join(layout.languages)}. "
            "If that is not their language, run `vcprep transcribe --language CODE`"
        )
    return None
