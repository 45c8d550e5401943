"""transcripts.csv, in which a spreadsheet shows the texts and takes corrections.

Each row's `check` says what it held when it was written. So a sheet that stayed open while the texts changed can still
be saved: only the rows that were typed in count.
"""

import csv
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import read_record
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.output_folder import set_aside
from vcprep.sources.columns import plain, roles_of
from vcprep.sources.rows import rows_of
from vcprep.stages.transcripts.corrections import Correction, add_corrections, correction
from vcprep.stages.transcripts.records import TextRecord, texts_journal

SHEET = "transcripts.csv"
_COLUMNS = ("file", "text", "accept", "doubt", "speaker", "language", "text_from", "check")
_CHECK = re.compile(r"c(\d+)_(\d+)_(\w+)")
_NO = ("", "no", "n", "false", "0", "-")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|Err:\d+")


@dataclass(frozen=True)
class _SheetState:
    checksum: int | None = None  # of the sheet, when it last held nothing that is not stored elsewhere
    is_own: bool | None = None


def _state_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "sheet.json"


def has_edits(dataset: Dataset) -> bool:
    path = dataset.root / SHEET
    seen = read_record(_state_file(dataset), _SheetState).checksum
    return seen is not None and path.is_file() and files.checksum(path) != seen


def is_as_written(dataset: Dataset) -> bool:
    """Whether the sheet, if there is one, is as vcprep wrote it, and not as a spreadsheet saved it since."""
    return not (path := dataset.root / SHEET).exists() or (
        read_record(_state_file(dataset), _SheetState) == _SheetState(files.checksum(path), is_own=True)
    )


def _text_hash(text: str) -> str:
    return fingerprint(" ".join(text.split()), 6)


def write_sheet(context: Context, dataset: Dataset, rows: list[tuple[Clip, TextRecord]]) -> None:
    _write(context, dataset, [_line(*row) for row in rows])


def update_sheet(
    context: Context, dataset: Dataset, rows: list[tuple[Clip, TextRecord]], kept_paths: Sequence[str]
) -> None:
    """Write these few rows anew, and leave the others as they are."""
    text = (dataset.root / SHEET).read_bytes().decode("utf-8").removesuffix("\r\n")
    lines = {line.partition(",")[0]: line for line in re.split("\r\n(?=clips/)", text)}  # a clip's path has no comma
    lines |= {clip.path: _line(clip, own) for clip, own in rows}
    _write(context, dataset, [lines[path] for path in kept_paths if path in lines])


def _line(clip: Clip, own: TextRecord) -> str:
    check = f"c{round(1000 * clip.start)}_{round(1000 * clip.end)}_{_text_hash(own.text or '')}"
    # A spreadsheet would turn a lone "1/2" or "May 5." into a date.
    is_bare_figure = re.fullmatch(
        r"(?i)[\W\d]*(?:[a-z]{3,9}[\W\d]*)?\d[\W\d]*(?:[a-z]{2,9})?\W*|true|false", own.text or ""
    )
    words = f"'{own.text}" if is_bare_figure or (own.text or "").startswith("'") else own.text
    cells = clip.path, words, "", own.text_doubt, clip.speaker, own.language, own.text_from, check
    csv.writer(line := io.StringIO()).writerow(map(wording.as_cell, cells))
    return line.getvalue().removesuffix("\r\n")


def _write(context: Context, dataset: Dataset, lines: list[str]) -> None:
    if has_edits(dataset):  # it was saved a moment ago, and the next command takes that in
        return
    text = "\r\n".join([",".join(_COLUMNS), *lines, ""])
    path, data = dataset.root / SHEET, files.encode("\ufeff" + text)  # the mark tells Excel that it is UTF-8
    if not path.exists() or path.read_bytes() != data:
        if path.exists() and not _state_file(dataset).exists():
            context.warn(f"{path} was there already, and is now {set_aside(path).name}.")
        try:
            files.write_bytes(path, data)
        except PermissionError:
            return context.warn(f"{path} is open in another program, so it does not show the latest texts.")
    if (seen := _SheetState(zlib.crc32(data), is_own=True)) != read_record(_state_file(dataset), _SheetState):
        files.write_json(_state_file(dataset), seen)


def take_in_sheet(context: Context, dataset: Dataset, *, strict: bool = True) -> None:
    """Store the sheet's edits as corrections. One with unusable rows is set aside; one that cannot be read stays."""
    if not has_edits(dataset):
        return
    path = dataset.root / SHEET
    checksum, (text, encoding), lost = files.checksum(path), files.decode(files.read_bytes(path)), list[str]()
    try:
        new = list(_corrections_in(dataset, path, text, encoding, lost))
    except VcprepError as error:
        message = f"{error}\nOr delete {path}, and vcprep writes it anew."
        if strict:
            raise VcprepError(message) from None
        return context.warn(message)
    add_corrections(dataset, new)
    if new:
        context.say(f"{wording.count(len(new), 'correction')} taken from {path}.")
    if lost:
        more = f", and {len(lost) - 1:,} more" * (len(lost) > 1)
        context.warn(f"Not all of {path} could be used: {lost[0]}{more}. It is kept as {set_aside(path).name}.")
    else:
        files.write_json(_state_file(dataset), _SheetState(checksum))


def _corrections_in(dataset: Dataset, path: Path, text: str, encoding: str, lost: list[str]) -> Iterator[Correction]:
    places = {clip.id: (record, clip) for record in dataset.sources.values() for clip in record.clips}
    shown = {record.id: record.text or "" for record in texts_journal(dataset).read()}
    for line, row in rows_of(path, files.unfenced(path, text), lambda cell: False):
        cells: Mapping[str, str] = {plain(name): str(cell or "").strip() for name, cell in row.items()}
        if "text" not in cells:
            raise VcprepError(f'{path} has no column called "text". Give that column its name back.')
        if others := [name for name, cell in cells.items() if cell and name not in map(plain, _COLUMNS)]:
            lost += [f'its column "{others[0]}" is not one of vcprep\'s'] * (not lost)
        identifier = re.split(r"[/\\]", cells[plain(roles_of(tuple(row)).path or "")])[-1].removesuffix(".wav")
        typed, before = " ".join(cells["text"].removeprefix("'").split()), shown.get(identifier, "")
        check = _CHECK.fullmatch(cells.get("check", "").lower())
        is_same = _text_hash(typed) == check[3] if check else typed == " ".join(before.split())
        if not is_same and typed in (
            before.encode(e, "replace").decode(encoding, "replace") for e in (encoding, "cp1252")
        ):
            typed, is_same = before, True  # it was saved in a code page that lacks its letters
        if is_same and cells.get("accept", "").lower() in _NO:
            continue
        if identifier not in places:
            lost.append(f"line {line} names no clip of this dataset")
        elif _SPREADSHEET_ERROR.fullmatch(typed):
            lost.append(f"line {line} was taken for a formula; begin it with an apostrophe")
        elif "\ufffd" in typed or ("??" in typed and not before.isascii() and not encoding.startswith("utf")):
            lost.append(f'line {line} lost letters in saving; save as "CSV UTF-8"')
        else:
            record, clip = places[identifier]
            start, end = (int(check[1]) / 1000, int(check[2]) / 1000) if check else (clip.start, clip.end)
            yield correction(record, start, end, typed)
