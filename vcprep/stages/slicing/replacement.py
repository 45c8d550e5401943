"""One record takes another's place. Only a clip that can be made again is destroyed by that."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from vcprep.dataset import clip_files, migration, names, staging
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection
from vcprep.dataset.originals import Original, originals
from vcprep.dataset.records import Clip, SourceRecord, Uncut
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.runtime.names import with_ending
from vcprep.runtime.output_folder import SET_ASIDE
from vcprep.sources.source import Source
from vcprep.stages.scheduling import Unusable
from vcprep.stages.slicing.audio_matching import Unchanged, unchanged_stretches
from vcprep.stages.slicing.changed_recordings import Carrier, end_of
from vcprep.stages.slicing.gone import NOT_IN_RAW, file_stamp
from vcprep.stages.slicing.recording import unusable

_NEARLY_ALL = 0.9


class Succession:
    """For one command. `lost` has the keys of records with no file, which may have turned up under other names."""

    def __init__(
        self, dataset: Dataset, found: Inspection, listed: Collection[str] = (), lost: Iterable[str] = ()
    ) -> None:
        self.dataset, self.found, self.absent = dataset, found, found.absent
        self.released: list[Clip] = []
        self.aside: list[Path] = []  # files that were in the way
        self.has_written = self._are_bound = False
        self._listed, self._carrier = listed, Carrier(dataset)
        self._retired: list[tuple[str, Path]] = []
        self._sliced: set[tuple[str | None, str | None]] = set()
        self._lost: dict[tuple[str, str | None], list[SourceRecord]] = defaultdict(list)
        for key in sorted(lost):
            self._look_out_for(dataset.sources[key])

    def take(self, results: Sequence[tuple[Source, SourceRecord | Unusable]]) -> None:
        """What slicing made of these sources."""
        records: list[SourceRecord] = []
        for source, result in results:
            new = unusable(source, self.dataset.settings, result.reason) if isinstance(result, Unusable) else result
            if (old := self.dataset.sources.get(source.key)) and old.clips:
                records += self._follow(source, old, new)
            elif new != old:
                records.append(new)
            if records and records[-1] is new and new.clips:
                records += self._found_again(new)
        self.commit(records)

    def commit(self, records: Sequence[SourceRecord]) -> None:
        """Whatever they replace has been released."""
        self.dataset.sources.update((record.key, record) for record in records)
        self._carrier.store()
        self.dataset.slices.append(records)
        self.has_written |= bool(records)
        if os.path.isdir(self.dataset.root / staging.STAGED):
            staging.install(self.dataset, (clip for record in records for clip in record.clips))

    def release(self, clips: Sequence[Clip]) -> None:
        self.aside += clip_files.release(self.dataset, clips, self.found)
        self.released += clips

    def drop(self, old: SourceRecord, spared: Collection[str] = ()) -> None:
        """Its clips leave the dataset and not the disk, but for those whose digests are `spared`."""
        self.retire(old, [each for each in self.originals(old) if each.clip.digest not in spared])
        self.release(old.clips)
        old.clips = []

    def retire(self, old: SourceRecord, clips: Iterable[Original]) -> None:
        for clip, file in clips:
            if file and not clip.edited_from:  # releasing an edit keeps it
                self._retired.append((old.source, clip_files.copy_aside(self.dataset, file, clip)))

    def originals(self, record: SourceRecord) -> list[Original]:
        return originals(self.dataset, record, self.absent)

    def report(self, context: Context) -> None:
        left = set(clip_files.without_remade(self.dataset, [path for _, path in self._retired]))
        if sources := sorted({source for source, path in self._retired if path in left}):
            others = f" and {len(sources) - 1:,} more" * (len(sources) > 1)
            context.say(
                f"{sources[0]}{others}: {wording.count(len(left), 'earlier clip')} that RAW no longer gives went from "
                f"the dataset to {self.dataset.root / SET_ASIDE}."
            )
        self._carrier.warn_of_lapses(context)
        clip_files.report_set_aside(context, self.dataset, self.aside)

    def _follow(self, source: Source, old: SourceRecord, new: SourceRecord) -> list[SourceRecord]:
        is_worse = (old.status, new.status) == ("ok", "partial") and new.duration < old.duration + 0.1
        is_damaged = is_worse and (old.version == new.version or not _is_same(old, new))
        if _is_same(old, new) and not is_damaged:
            self._renew(old, new)
            return [new]
        must_know = new.clips and (is_damaged or old.gone or self._carrier.has_any(old))
        unchanged = self._compare(old, new) if must_know else []
        # Two episodes may share a jingle, so it takes more than a little to be the same recording.
        if not new.clips or (is_damaged and _seconds(unchanged) > new.duration / 2):
            for clip in new.clips:
                staging.staged_file(self.dataset.root, clip).unlink()
            was, old.gone, old.tried = (old.gone, old.tried), new.reason, file_stamp(source)
            return [old] * (was != (old.gone, old.tried))
        if old.gone and _seconds(unchanged) < old.duration / 2 and (old.content, old.stretch) not in self._sliced:
            return [self._make_way(old), new]
        self._supersede(old, new, unchanged)
        return [new]

    def _compare(self, old: SourceRecord, new: SourceRecord) -> list[Unchanged]:
        def file_of(clip: Clip) -> Path:
            staged = staging.staged_file(self.dataset.root, clip)
            return staged if staged.exists() else self.dataset.clip_file(clip)

        before = [(clip, file) for clip, file in self.originals(old) if file]
        # An edit's times are not known, so it is the evidence only where there is no other.
        before = [each for each in before if not each[0].edited_from] or before
        return unchanged_stretches(before, [(clip, file_of(clip)) for clip in new.clips], end_of(old))

    def _renew(self, old: SourceRecord, new: SourceRecord) -> None:
        if new.pins is None and new.clips and old.max_seconds == new.max_seconds:
            new.pins = old.pins or None
        self.release(old.clips)
        old.clips = []

    def _supersede(self, old: SourceRecord, new: SourceRecord, unchanged: Sequence[Unchanged]) -> None:
        self._carrier.carry(old, new, unchanged)
        self.drop(old, {clip.digest for clip in new.clips})

    def _look_out_for(self, old: SourceRecord) -> None:
        for mark in _marks(old) if old.clips else ():
            self._lost[mark, old.stretch].append(old)

    def _found_again(self, new: SourceRecord) -> list[SourceRecord]:
        """A lost recording that this one is, renamed or in another format. An empty record ends the old one."""
        self._sliced.add((new.content, new.stretch))
        for old in (old for mark in (_marks(new) if self._lost else ()) for old in self._lost[mark, new.stretch]):
            if not old.clips or old.key == new.key:
                continue
            if _is_same(old, new):
                self._renew(old, new)
            else:
                unchanged = self._compare(old, new)
                if _seconds(unchanged) < _NEARLY_ALL * old.duration:
                    continue
                self._supersede(old, new, unchanged)
            return [SourceRecord(old.key, old.source, "", "skipped", f"it is now {new.source}")]
        return []

    def _make_way(self, old: SourceRecord) -> SourceRecord:
        """Another recording has taken a gone one's name, so that goes on under another."""
        folder, name = posixpath.split(old.source)
        endings = (f" (earlier{f' {number}' * (number > 1)})" for number in count(1))
        sources = (posixpath.join(folder, with_ending(name, ending)) for ending in endings)
        stretch, known = old.stretch or "", self.dataset.sources
        source = next(s for s in sources if s + stretch not in known and s + stretch not in self._listed)
        moved = replace(old, key=source + stretch, source=source, gone=NOT_IN_RAW, tried=None)
        refile = partial(refiled, key=moved.key, source=source)
        wholes = {uncut.clip.id: refile(uncut.clip).id for uncut in old.uncut or ()}
        moved.clips = [replace(refile(clip), piece_of=wholes.get(clip.piece_of or "")) for clip in old.clips]
        moved.uncut = old.uncut and [Uncut(refile(uncut.clip), uncut.pieces) for uncut in old.uncut]
        moved.made = old.made and replace(old.made, clips=[refile(clip) for clip in old.made.clips])
        self.move_files(zip(old.clips, moved.clips, strict=True))
        if not self._are_bound:  # a decision that knows only the name must not pass to its new bearer
            migration.bind_decisions_to_content(self.dataset)
            self._are_bound = True
        old.clips = []
        self._look_out_for(moved)
        return moved

    def move_files(self, pairs: Iterable[tuple[Clip, Clip]]) -> None:
        """Clips that stay what they are, edits included, under other paths."""
        for old, new in pairs:
            if old.id in self.absent:
                self.release([old])
                self.absent.add(new.id)
            elif old.path != new.path:
                clip_files.note_pending(self.dataset.root, [old.digest])
                clip_files.keep_copy(
                    self.dataset, self.dataset.clip_file(old), staging.staged_file(self.dataset.root, new)
                )
                self.released.append(replace(old, edited_from=None))


def refiled(clip: Clip, key: str, source: str) -> Clip:
    """With the id and path that this recording and its own speaker give it."""
    identifier = clip.id
    if clip.source != source:
        identifier = names.clip_id(f"{key}@{clip.end}" if clip.piece_of else key, source, clip.start)
    return replace(clip, id=identifier, path=names.clip_path(identifier, clip.speaker, key, clip.start), source=source)


def _seconds(unchanged: Sequence[Unchanged]) -> float:
    return sum(each.end - each.start for each in unchanged)


def _marks(record: SourceRecord) -> list[str]:
    return [mark for mark in (record.content, record.sound, f"/{posixpath.splitext(record.source)[0]}") if mark]


def _is_same(old: SourceRecord, new: SourceRecord) -> bool:
    """A file of the size and time that it had is taken for the same, where format 1 noted no more."""
    if not old.content:
        return bool(new.content) and old.file_stamp == new.file_stamp
    return old.content == new.content or bool(old.sound and old.sound == new.sound)
