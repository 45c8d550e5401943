"""Carry decisions and corrections over to a recording that has changed, wherever its sound has not."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from vcprep.dataset import decisions
from vcprep.dataset.decisions import DecidedSpan, Timeline
from vcprep.dataset.folder import Dataset
from vcprep.dataset.originals import whole_clips
from vcprep.dataset.records import SourceRecord, Stretch
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.stages.cut.pins import is_under_a_join
from vcprep.stages.slicing.audio_matching import Unchanged
from vcprep.stages.transcripts.corrections import Correction, add_corrections, correction, corrections_by_record

_EDGE_S = 0.35  # of a span may be lost with a pause at its end
_NAMED = 10


@dataclass(frozen=True)
class _Lapse:
    """The decisions and corrections whose sound a changed recording no longer has."""

    old: SourceRecord
    spans: list[DecidedSpan]
    texts: list[Correction]


class EditCarrier:
    """Moves decisions, corrections and the cuts of edited clips to where their sound lies in a new record."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._lapses = dataset, list[_Lapse]()
        self._spans: list[tuple[SourceRecord, DecidedSpan]] = []
        self._texts: list[Correction] = []

    @cached_property
    def _edits(self) -> tuple[dict[str, Timeline], dict[str, list[Correction]]]:
        """Decisions and corrections by key. They are read once, before any record that has some is replaced."""
        return decisions.timelines(self._dataset), corrections_by_record(self._dataset)

    def has_any(self, old: SourceRecord) -> bool:
        return any(by_key.get(old.key) for by_key in self._edits) or any(clip.edited_from for clip in old.clips)

    def carry(self, old: SourceRecord, new: SourceRecord, unchanged: Sequence[Unchanged]) -> None:
        timelines, corrections = self._edits
        lapse, end_s = _Lapse(old, [], []), end_of(old)
        timeline = timelines.get(old.key, Timeline())
        for span in timeline.history:  # and not only what holds now, so that each can still be undone
            self._spans += [(new, part) for part in _carried(span, old, new, unchanged)]
        for span in timeline.spans:
            left_s = sum(part.end - part.start for part in _carried(span, old, new, unchanged))
            if min(span.end, end_s) - span.start - left_s > _EDGE_S and (span.takes_back or not span.kept):
                lapse.spans.append(span)
        lapse.spans.extend(s for s in (*timeline.splits, *timeline.joins) if not _carried(s, old, new, unchanged))
        for each in corrections.get(old.key, ()):
            parts = list(_moved(each.start, each.end, unchanged, end_of(new)))
            if whole := [part for part in parts if part[1] - part[0] > each.end - each.start - _EDGE_S]:
                self._texts.append(correction(new, *whole[0], each.text))
            else:
                lapse.texts.append(each)
        if old.max_seconds == new.max_seconds:
            new.pins = list(_pins(old, corrections.get(old.key, ()), unchanged, end_of(new))) or None
        self._lapses += [lapse] * bool(lapse.spans or lapse.texts)

    def store(self) -> None:
        """Write what was carried. Call it just before the new records are written, so that a kill loses nothing."""
        decisions.decide_spans(self._dataset, self._spans, by_row=True)
        add_corrections(self._dataset, self._texts)
        self._spans, self._texts = [], []

    def warn_of_lapses(self, context: Context) -> None:
        """Name what could not be carried, unless the old recording has turned up under another name."""
        if not self._lapses:
            return
        recordings = decisions.Recordings(self._dataset)
        lapses = [each for each in self._lapses if not recordings.alike(each.old.content, each.old.sound)]
        for each in lapses[:_NAMED]:
            lost = [
                f"{wording.count(len(own), noun)} (from {', '.join(f'{one.start:.1f} s' for one in own[:_NAMED])})"
                for own, noun in ((each.spans, "decision"), (each.texts, "corrected text"))
                if own
            ]
            context.warn(
                f"{each.old.source} has changed, and no longer has all the sound that you judged: {' and '.join(lost)} "
                "no longer apply there. They stay on file, in case it is put back. Listen again in the report."
            )
        if len(lapses) > _NAMED:
            context.warn(f"The same goes for {wording.count(len(lapses) - _NAMED, 'more recording')}.")


def end_of(record: SourceRecord) -> float:
    """Return where the record ends in its file, in seconds. A table's row may begin anywhere in it."""
    return max(0 if record.stretch else record.duration, *(clip.end for clip in record.clips), 0)


def _carried(
    span: DecidedSpan, old: SourceRecord, new: SourceRecord, unchanged: Sequence[Unchanged]
) -> list[DecidedSpan]:
    parts = list(_moved(span.start, span.end, unchanged, end_of(new)))
    is_whole = span.is_of_all and (span.start, span.end) == (0, math.inf)
    if is_whole and 2 * sum(end - start for start, end in parts) > min(old.duration, new.duration):
        return [span]  # it was about the recording, however long that becomes
    return [span._replace(start=start, end=end) for start, end in parts]


def _pins(
    old: SourceRecord, texts: Sequence[Correction], unchanged: Sequence[Unchanged], new_end_s: float
) -> Iterator[Stretch]:
    """Yield the new times of each edited or corrected clip whose sound is all still there."""
    edited = {clip.piece_of or clip.id for clip in old.clips if clip.edited_from}
    for clip in (clip for clip in whole_clips(old) if not is_under_a_join(old, (clip.start, clip.end))):
        if clip.id in edited or any(each.overlaps(clip.start, clip.end) for each in texts):
            parts = _moved(clip.start, clip.end, unchanged, new_end_s)
            yield from (part for part in parts if part[1] - part[0] > clip.end - clip.start - _EDGE_S)


def _moved(start: float, end: float, unchanged: Sequence[Unchanged], new_end_s: float) -> Iterator[Stretch]:
    """Yield the new times of the unchanged parts of a span."""
    for each in unchanged:
        first, last = max(start, each.start) + each.shift_s, min(end, each.end) + each.shift_s
        if (last := min(last, new_end_s)) - (first := max(first, 0)) > decisions.TOUCHING_S:
            yield round(first, 6), round(last, 6)
