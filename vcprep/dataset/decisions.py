"""What the user excluded or included. A decision holds for as long as its clip is cut at the same place."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown

DELETED = "deleted by hand"


@dataclass(frozen=True, kw_only=True)
class Decision:
    id: str
    source: str = ""
    start: float = 0.0
    end: float
    kept: bool
    why: str = ""


def _journal(dataset: Dataset) -> Journal[Decision]:
    return Journal(dataset.root / "decisions.jsonl", Decision)


def decide(dataset: Dataset, clips: Iterable[Clip], *, kept: bool, why: str) -> None:
    _journal(dataset).append(
        Decision(id=c.id, source=c.source, start=c.start, end=c.end, kept=kept, why=why) for c in clips
    )
    dataset.changed = True


def _lines(dataset: Dataset) -> Iterator[tuple[int, Decision | None]]:
    path = _journal(dataset).path
    for number, line in enumerate(files.read_text(path).split("\n") if path.exists() else [], 1):
        try:
            row = json.loads(line)
            yield number, Decision(id=row["id"], end=row["end"], kept=bool(row["kept"]), why=str(row.get("why", "")))
        except (ValueError, KeyError, TypeError):
            if line.strip():
                yield number, None


def warn_of_damage(context: Context, dataset: Dataset) -> None:
    for number, decision in _lines(dataset):
        if decision is None:
            path = _journal(dataset).path
            context.warn(f"Line {number} of {path} is not a decision, and was passed over. Delete that line.")


def verdicts(dataset: Dataset) -> dict[str, tuple[bool, str]]:
    """(kept, why) by clip id, for the clips that the user decided on. The last word counts."""
    latest = {(each.id, each.end): (each.kept, each.why) for _, each in _lines(dataset) if each}
    return {c.id: latest[c.id, c.end] for c in (dataset.clips() if latest else []) if (c.id, c.end) in latest}


def kept_clips(dataset: Dataset) -> list[Clip]:
    decided = verdicts(dataset)
    return [clip for clip in dataset.clips() if decided.get(clip.id, (True,))[0]]


def absent_clips(dataset: Dataset, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Those of the clips whose file is (gone, there at the wrong size)."""
    sizes = {name: entry.stat().st_size for name, entry in files.list_files(dataset.root / "clips", "clips/")}
    # The listing misses a file whose name the file system spells with another case or other accents.
    gone = [clip for clip in clips if clip.path not in sizes and not dataset.clip_file(clip).exists()]
    return gone, [clip for clip in clips if sizes.get(clip.path, clip.bytes) != clip.bytes]


def settle_missing(context: Context, dataset: Dataset, clips: Sequence[Clip] | None = None) -> None:
    """A few clips deleted by hand are the user's choice. Many are an accident, and the user must say which."""
    kept = kept_clips(dataset)
    judged = {clip.id for clip in (kept if clips is None else clips)}
    gone, damaged = absent_clips(dataset, [clip for clip in kept if clip.id in judged])
    if damaged or len(gone) > max(3, len(kept) // 5) or 2 * len(gone) > len(kept):
        example = (damaged or gone)[0].path
        raise VcprepError(
            f"{len(gone) + len(damaged)} of {wording.count(len(kept), 'clip')} are missing or incomplete, such as "
            f"{example}. If a copy or upload stopped early, finish it. Otherwise choose:\n"
            f"  rebuild them from the recordings:  vcprep slice RAW {shown([dataset.root])} --rebuild-missing\n"
            f"  accept that they are gone:         vcprep exclude {shown([dataset.root])} --missing"
        )
    if gone:
        decide(dataset, gone, kept=False, why=DELETED)
        context.say(
            f"{wording.count(len(gone), 'clip')} deleted by hand, now counted as excluded. "
            "`vcprep slice RAW OUT --rebuild-missing` brings deleted clips back."
        )
