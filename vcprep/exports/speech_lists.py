"""Exports for text-to-speech trainers: each one's rate, folder and list."""

import math
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset import names
from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.exports import speech_guides
from vcprep.exports.destination import claim, export_folder
from vcprep.exports.instructions import HOW_TO, ExportResult
from vcprep.exports.speech_audio import AUDIO, JOURNAL, names_written, write_audio
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.shell import shown
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.records import DOUBTFUL
from vcprep.stages.transcripts.languages import code_of, name_of
from vcprep.stages.transcripts.outcome import told_of_checks
from vcprep.stages.transcripts.verbalization import has_figures


@dataclass(frozen=True)
class Layout:
    list_name: str
    rate_hz: int
    shortest_s: float = 0.0
    longest_s: float = math.inf
    languages: tuple[str, ...] = ()  # where it takes only some


LAYOUTS = {
    "gpt-sovits": Layout("train.list", 32000, 0.6, 54, ("zh", "ja", "en", "ko", "yue")),
    "ljspeech": Layout("metadata.csv", 22050),
    "piper": Layout("metadata.csv", 22050),
    "f5-tts": Layout("metadata.csv", 24000, 0.3, 30),
}
_REFERENCE = "reference"
_REFERENCE_S = 3.0, 9.99  # GPT-SoVITS counts samples at 16 kHz, and refuses one too many


def one_cell(text: str) -> str:
    """No reader can take any of it for the end of a cell or a row. Straight quotes curl, which csv leaves alone."""
    words = "".join(" " if c == "|" or unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split()
    spaced = f" {' '.join(words)}".replace(' "', " \u201c").replace('("', "(\u201c")
    return spaced.replace('"', "\u201d").strip()


def export_list(context: Context, dataset: Dataset, folder: Path, to: str) -> ExportResult:
    layout = LAYOUTS[to]
    if to in ("gpt-sovits", "f5-tts") and any(
        c == "|" or not c.isprintable() for c in str(folder).replace("\u3000", "")
    ):
        raise VcprepError(
            f"The list names {folder} in full, and cannot hold a | or a line break. Choose another folder."
        )
    reasons = [(row, _why_left_out(row, layout)) for row in MANIFEST.rows(dataset) if row["kept"]]
    rows, left_out = [row for row, why in reasons if not why], Counter(why for _, why in reasons if why)
    notes = told_of_checks(dataset)
    notes += [f"{wording.count(number, 'clip')} left out: {why}" for why, number in left_out.items()]
    if doubts := Counter(row["text_doubt"] for row, why in reasons if DOUBTFUL in str(why)):
        notes += [f"  {number:,}: {doubt}" for doubt, number in doubts.items()]
        accept = shown(["vcprep", "include", dataset.audio_root, "--flag", DOUBTFUL])
        notes.append(f"Correct such text in transcripts.csv, or accept it all: {accept}")
    if figured := sum(has_figures(_spoken(row)) for row in rows):
        notes.append(
            f"{wording.count(figured, 'text')} of your own still with a figure or a symbol. Write it in words."
        )
    if not rows:
        raise VcprepError("\n".join([f"No clip can go to {to}, so nothing was written.", *notes]))

    own = [folder / name for name in (AUDIO, _REFERENCE, layout.list_name, HOW_TO, JOURNAL)]
    ids, output = {row["id"] for row in rows}, export_folder(context, folder)
    claim(output, dataset, to, own, lambda: not names_written(folder))
    write_audio(context, dataset, output, [clip for clip in dataset.clips() if clip.id in ids], layout.rate_hz)
    speakers = _speaker_cells(rows)
    output.write_text(
        folder / layout.list_name, listed := "".join(f"{n}\n" for n in _lines(to, folder, rows, speakers))
    )
    if to == "gpt-sovits":
        notes += _write_references(output, folder, rows)
    if to == "ljspeech" and len(speakers) > 1:
        notes.append(f"This layout has no speakers, so all {len(speakers)} are in it as one.")
    language = statistics.mode(code_of(row.get("language") or "") for row in rows)
    seconds, sounds = round(sum(row["duration"] for row in rows), 2), "".join(row["digest"] for row in rows)
    contents = speech_guides.Contents(len(speakers), language, seconds, fingerprint(language + listed + sounds))
    guide, command = speech_guides.guide(to, folder, layout.list_name, contents)
    output.write_text(folder / HOW_TO, guide)
    return ExportResult(
        format=to,
        folder=str(folder),
        clips=len(rows),
        seconds=seconds,
        notes=notes,
        command=command,
        next_step=f"Next: follow {folder / HOW_TO}",
    )


def _spoken(row: files.JsonObject) -> str:
    return one_cell(row.get("text_spoken") or row["text"])


def _why_left_out(row: files.JsonObject, layout: Layout) -> str | None:
    if not (row.get("text_from") and any(map(str.isalnum, row.get("text") or ""))):
        return "no text"
    if DOUBTFUL in row["flags"]:
        return f"flagged {DOUBTFUL}"
    if not layout.shortest_s <= row["duration"] <= layout.longest_s:
        return f"the trainer takes {layout.shortest_s:g} to {layout.longest_s:g} s"
    if layout.languages and (code := code_of(row.get("language") or "")) not in layout.languages:
        return (
            f"in {name_of(code) or 'an unknown language'}, and the trainer takes only {', '.join(layout.languages)}. "
            "If that is not their language, run `vcprep transcribe --language CODE`"
        )
    return None


def _speaker_cells(rows: Sequence[files.JsonObject]) -> dict[str, str]:
    """A name that would break a row gives way to its folder's, which is as unique."""
    speakers = {row["speaker"] for row in rows}
    return {name: name if name == one_cell(name) else names.folder_name(name) for name in speakers}


def _lines(to: str, folder: Path, rows: Sequence[files.JsonObject], speakers: dict[str, str]) -> Iterator[str]:
    if to == "f5-tts":
        yield "audio_file|text"
    for row in rows:
        name, speaker, text = f"{row['id']}.wav", speakers[row["speaker"]], _spoken(row)
        yield "|".join(
            {
                "gpt-sovits": (str(folder / AUDIO / name), speaker, code_of(row.get("language") or ""), text),
                "ljspeech": (row["id"], one_cell(row["text"]), text),
                "piper": (name, speaker, text) if len(speakers) > 1 else (name, text),
                "f5-tts": (str(folder / AUDIO / name), text),
            }[to]
        )


def _write_references(output: OutputFolder, folder: Path, rows: Sequence[files.JsonObject]) -> Iterator[str]:
    by_speaker, written = defaultdict(list), set()
    for row in rows:
        by_speaker[row["speaker"]].append(row)
    for speaker, own in by_speaker.items():
        if best := best_reference(own):
            stem = folder / _REFERENCE / names.folder_name(speaker)
            output.write_bytes(stem.with_suffix(".wav"), (folder / AUDIO / f"{best['id']}.wav").read_bytes())
            output.write_text(stem.with_suffix(".txt"), _spoken(best) + "\n")
            written.add(stem.name)
        else:
            yield f"{speaker} has no clip of 3 to 10 s to be the reference."
    for path in (folder / _REFERENCE).glob("*"):
        if path.stem not in written:
            output.remove(path)


def best_reference(rows: Sequence[files.JsonObject]) -> files.JsonObject | None:
    """The voice will speak as this clip does: so a whole, calm sentence, clean and at the speaker's usual pitch."""
    usual_hz = statistics.median([row["pitch_median_hz"] for row in rows if row.get("pitch_median_hz")] or [1])

    def faults(row: files.JsonObject) -> float:
        text, octaves_off = row["text"].strip(), abs(math.log2((row.get("pitch_median_hz") or usual_hz / 2) / usual_hz))
        is_part = text[0].islower() + (text[-1] not in ".\u3002")
        return (
            40 * len(row["flags"])
            + 8 * is_part
            + 30 * octaves_off
            + abs(row["duration"] - 6)
            - min(row.get("snr_db", 0), 40) / 2
        )

    return min((row for row in rows if _REFERENCE_S[0] <= row["duration"] <= _REFERENCE_S[1]), key=faults, default=None)
