"""`report`, `exclude` and `include`."""

import os
import sys
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset import decisions
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.records import Clip
from vcprep.errors import UsageError, VcprepError
from vcprep.pipeline import StrPath
from vcprep.pipeline.session import begin, finish_slicing, require_clips, reviewing, slicing
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.stages.quality.flags import FLAGS, ensure_flags
from vcprep.stages.quality.records import flags_journal
from vcprep.stages.report.page import write_report
from vcprep.stages.report.verdict import Verdict
from vcprep.stages.slicing.stage import unfinished_raw


@dataclass(frozen=True, kw_only=True)
class CurationResult:
    action: str  # excluded or included
    changed: list[str]  # clip ids
    clips_kept: int
    seconds_kept: float

    def __str__(self) -> str:
        undo = f" `vcprep {'include' if self.action == 'excluded' else 'exclude'}` undoes this." if self.changed else ""
        return (
            f"{wording.count(len(self.changed), 'clip')} {self.action}. "
            f"{wording.count(self.clips_kept, 'clip')} ({wording.span(self.seconds_kept)}) now kept.{undo}"
        )


def report(
    dataset: StrPath | None = None,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> Verdict:
    """Measure and flag every clip, and write report.html."""
    context = begin(locals())
    if unfinished_raw(Dataset(root := find_dataset(dataset))):
        with slicing(context, root) as opened:
            finish_slicing(context, opened)
    with reviewing(context, root) as opened:
        require_clips(context, opened)
        return review(context, opened)


def review(context: Context, dataset: Dataset, *, exclude_flagged: bool = False) -> Verdict:
    """The caller holds the lock for writing."""
    ensure_flags(context, dataset)
    if exclude_flagged:
        decided = decisions.verdicts(dataset)  # a clip that the user has taken back stays
        flagged = [clip for clip in _flagged(dataset, list(FLAGS)) if clip.id not in decided]
        decisions.decide(dataset, flagged, kept=False, why="flagged")
        context.say(f"{wording.count(len(flagged), 'flagged clip')} excluded. `vcprep include --all` undoes this.")
    return write_report(dataset)


def exclude(
    dataset: StrPath | None = None,
    items: Sequence[StrPath] = (),
    *,
    flags: Sequence[str] = (),
    missing: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> CurationResult:
    """Leave clips out. An item is a clip's id or path, a source or its folder, or a text file that lists them."""
    context = begin(locals())
    _check_selection(items, flags, missing, "--missing")
    with reviewing(context, find_dataset(dataset)) as opened:
        if missing:
            absent = [clip for group in decisions.absent_clips(opened, decisions.kept_clips(opened)) for clip in group]
            decisions.decide(opened, absent, kept=False, why=decisions.DELETED)
        else:
            absent = []
            decisions.settle_missing(context, opened)
        return _decide(opened, _select(context, opened, items, flags), kept=False, already=absent)


def include(
    dataset: StrPath | None = None,
    items: Sequence[StrPath] = (),
    *,
    flags: Sequence[str] = (),
    everything: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> CurationResult:
    """Take excluded clips back. Items are as for `exclude`."""
    context = begin(locals())
    _check_selection(items, flags, everything, "--all")
    with reviewing(context, find_dataset(dataset)) as opened:
        decisions.settle_missing(context, opened)
        decided = decisions.verdicts(opened)
        chosen = (
            [clip for clip in opened.clips() if clip.id in decided]
            if everything
            else _select(context, opened, items, flags)
        )
        if absent := {clip.id for group in decisions.absent_clips(opened, chosen) for clip in group}:
            message = (
                f"{wording.count(len(absent), 'clip')} cannot come back without their files: vcprep "
                "slice RAW OUT --rebuild-missing"
            )
            if len(absent) == len(chosen):
                raise VcprepError(message)
            context.warn(message)
        return _decide(opened, [clip for clip in chosen if clip.id not in absent], kept=True)


def _check_selection(items: Sequence[StrPath], flags: Sequence[str], other: bool, other_flag: str) -> None:
    if not (items or flags or other):
        raise UsageError(f"Say which clips: name clips, recordings or a list, or give --flag NAME or {other_flag}.")
    if unknown := [flag for flag in _as_list(flags) if flag not in FLAGS]:
        raise UsageError(f"There is no flag called {unknown[0]!r}. Choose from {', '.join(FLAGS)}.")


def _as_list(values: Sequence[StrPath] | StrPath) -> list[str]:
    return [str(values)] if isinstance(values, str | os.PathLike) else [str(value) for value in values]


def _decide(dataset: Dataset, clips: Sequence[Clip], *, kept: bool, already: Sequence[Clip] = ()) -> CurationResult:
    decided = decisions.verdicts(dataset)
    changed = [clip.id for clip in clips if decided.get(clip.id, (True,))[0] != kept]
    # Including a clip that is in anyway is recorded too: it then stays under --exclude-flagged.
    decisions.decide(dataset, [c for c in clips if decided.get(c.id, (None,))[0] != kept], kept=kept, why="by hand")
    if (dataset.root / "report.html").exists():
        write_report(dataset)
    remaining = decisions.kept_clips(dataset)
    return CurationResult(
        action="included" if kept else "excluded",
        changed=[*(clip.id for clip in already), *changed],
        clips_kept=len(remaining),
        seconds_kept=round(sum(clip.duration for clip in remaining), 2),
    )


def _flagged(dataset: Dataset, names: Sequence[str]) -> list[Clip]:
    ids = {row.id for row in flags_journal(dataset).read() if set(row.flags) & set(names)}
    return [clip for clip in dataset.clips() if clip.id in ids]


def _spelling(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().strip("\"'")).replace("\\", "/").removeprefix("./").rstrip("/")


def _select(context: Context, dataset: Dataset, items: Sequence[StrPath], flags: Sequence[str]) -> list[Clip]:
    """Every item must name something: a mistyped one changes nothing at all."""
    chosen: list[Clip] = []
    if flags:
        ensure_flags(context, dataset)
        chosen += _flagged(dataset, _as_list(flags))
    known: dict[str, list[Clip]] = defaultdict(list)
    for clip in dataset.clips() if items else []:
        folders = (clip.source.rsplit("/", depth)[0] for depth in range(clip.source.count("/") + 1))
        for name in {clip.id, f"{clip.id}.wav", *folders}:
            known[_spelling(name)].append(clip)

    def find(item: str) -> list[Clip]:
        # A path may be given from anywhere: its longest ending that names something counts.
        parts = _spelling(item).split("/")
        return next((known[name] for depth in range(len(parts)) if (name := "/".join(parts[depth:])) in known), [])

    for item in _as_list(items):
        for name, where in [(item, "")] if find(item) else _listed(item):
            if not find(name):
                raise VcprepError(
                    f"{name!r}{where} is no clip or recording of {dataset.root}. Nothing was changed. "
                    "Use the ids in report.html."
                )
            chosen += find(name)
    return list({clip.id: clip for clip in chosen}.values())


def _listed(item: str) -> Iterator[tuple[str, str]]:
    """The lines of a list, each with where it stands; or the item itself, if it is no list."""
    if item == "-":
        lines = sys.stdin.buffer.read().decode("utf-8-sig", "replace").splitlines()
    elif os.path.isfile(item) and Path(item).suffix.lower() in ("", ".txt", ".csv", ".tsv", ".lst", ".list"):
        lines = files.read_text(Path(item)).splitlines()
    else:
        lines = item.splitlines()  # pasted from the page as one argument
        item = ""
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield line, f" (line {number} of {item})" if item else ""
