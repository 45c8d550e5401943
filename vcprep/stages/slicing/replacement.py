"""Replace old records with new ones. A clip is deleted only if it can be made again; any other is set aside."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from vcprep.dataset import clip_files, migration, names, staging
from vcprep.dataset.features import all_feature_sets
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection
from vcprep.dataset.originals import Original, originals, remove_unwanted
from vcprep.dataset.records import Clip, SourceRecord, Uncut
from vcprep.runtime import wording
from vcprep.runtime.context import Context
from vcprep.runtime.names import with_ending
from vcprep.runtime.output_folder import SET_ASIDE
from vcprep.sources.source import Source
from vcprep.stages.cut.splitting import apply_cuts
from vcprep.stages.enhance.records import remove_unused
from vcprep.stages.slicing.audio_matching import Unchanged, unchanged_stretches
from vcprep.stages.slicing.changed_recordings import EditCarrier, end_of
from vcprep.stages.transcripts.records import HeardWords

NOT_IN_RAW = "it is not in RAW"
_NEARLY_ALL = 0.9


def size_and_time(source: Source) -> str:
    return f"{source.bytes}/{source.modified_ns}" + (f"/{source.track}" if source.track else "")


class RecordUpdater:
    """Stores the new records of one command, and deals with the clips, edits and decisions of those they replace."""

    def __init__(
        self,
        dataset: Dataset,
        found: Inspection,
        listed: Collection[str] = (),
        lost: Iterable[str] = (),
        aside: Iterable[Path] = (),
    ) -> None:
        """`listed` has the keys in RAW, and `lost` those with no file, which may turn up under other names."""
        self.dataset, self.absent = dataset, found.absent
        self.written: set[str] = set()  # the keys of the records that were committed
        self.same_words: dict[str, str] = {}  # old digest -> new, of clips that were only rendered again
        self._found, self._listed, self._aside, self._carrier = found, listed, list(aside), EditCarrier(dataset)
        self._released: list[Clip] = []
        self._retired: list[tuple[str, Path]] = []  # (recording, copy) of clips that cannot be made again
        self._sliced: set[tuple[str | None, str | None]] = set()  # (content, stretch)
        self._are_bound = False
        self._lost: dict[tuple[str, str | None], list[SourceRecord]] = defaultdict(list)  # by fingerprint
        for key in sorted(lost):
            self._note_lost(dataset.sources[key])

    def add(self, results: Sequence[tuple[Source, SourceRecord]]) -> None:
        """Store what slicing made of these sources."""
        records: list[SourceRecord] = []
        for source, new in results:
            if (old := self.dataset.sources.get(source.key)) and old.clips:
                records += self._replace(source, old, new)
            elif new != old:
                records.append(new)
            if records and records[-1] is new and new.clips:
                records += self._replace_lost(new)
        self.commit(records)

    def commit(self, records: Sequence[SourceRecord]) -> None:
        """Write the records and put their staged clips in place. The clips that they replace must be released."""
        self.dataset.sources.update((record.key, record) for record in records)
        self._carrier.store()
        self.dataset.slices.append(records)
        self.written.update(record.key for record in records)
        if os.path.isdir(self.dataset.root / staging.STAGED):
            staging.install(self.dataset, (clip for record in records for clip in record.clips))

    def release(self, clips: Sequence[Clip]) -> None:
        """Mark clips for deletion at the end. An edited or damaged one is moved to safety now."""
        self._aside += clip_files.release(self.dataset, clips, self._found)
        self._released += clips

    def remove(self, keys: Collection[str]) -> None:
        """Take these records out of the dataset, and with them every empty one that RAW does not list."""
        known = self.dataset.sources
        for key in sorted(keys):
            self._drop(known.pop(key))
        for key in [key for key, record in known.items() if key not in self._listed and not record.clips]:
            del known[key]

    def retire(self, old: SourceRecord, clips: Iterable[Original]) -> None:
        """Copy clips that cannot be made again to the set-aside folder."""
        for clip, file in clips:
            if file and not clip.edited_from:  # releasing an edit keeps it
                self._retired.append((old.source, clip_files.copy_aside(self.dataset, file, clip)))

    def originals(self, record: SourceRecord) -> list[Original]:
        return originals(self.dataset, record, self.absent)

    def move_files(self, pairs: Iterable[tuple[Clip, Clip]]) -> None:
        """Stage each (old, new) clip under its new path, with any edit that the user made."""
        for old, new in pairs:
            if old.id in self.absent:
                self.release([old])
                self.absent.add(new.id)
            elif old.path != new.path:
                clip_files.note_pending(self.dataset.root, [old.digest])
                staged = staging.staged_file(self.dataset.root, new)
                clip_files.keep_copy(self.dataset, self.dataset.clip_file(old), staged)
                self._released.append(replace(old, edited_from=None))

    def finish(self, context: Context, *, was_interrupted: bool = False) -> None:
        """Delete what no record needs any more, apply the user's edits to the new clips, and say what was moved."""
        dataset = self.dataset
        clip_files.remove_released(dataset, self._released)
        clip_files.forget_pending(dataset)
        staging.clear(dataset)
        clip_files.restore_edits(dataset)
        absent = [clip for clip in dataset.clips() if clip.id in self.absent] if self.absent else []
        apply_cuts(context, dataset, Inspection(gone=[clip for clip in absent if not dataset.clip_file(clip).exists()]))
        remove_unwanted(dataset)
        if self._released or was_interrupted:
            clip_files.report_waiting(context, dataset, self._released, clip_files.restore_edits(dataset))
            first_made = [clip for record in dataset.sources.values() if record.made for clip in record.made.clips]
            for feature_set in all_feature_sets(dataset.root):
                if feature_set.holds_transcripts:
                    replace(feature_set, kind=HeardWords).copy(self.same_words)
                feature_set.prune(dataset.clips() + first_made * feature_set.holds_transcripts)
            remove_unused(dataset)
        self._report(context)

    def _report(self, context: Context) -> None:
        left = set(clip_files.without_remade(self.dataset, [path for _, path in self._retired]))
        if sources := sorted({source for source, path in self._retired if path in left}):
            others = f" and {len(sources) - 1:,} more" * (len(sources) > 1)
            context.say(
                f"{sources[0]}{others}: {wording.count(len(left), 'earlier clip')} that RAW no longer gives went from "
                f"the dataset to {self.dataset.root / SET_ASIDE}."
            )
        self._carrier.warn_of_lapses(context)
        clip_files.report_set_aside(context, self.dataset, self._aside)

    def _replace(self, source: Source, old: SourceRecord, new: SourceRecord) -> list[SourceRecord]:
        """Return the records to store for a key that has clips already.

        The file is the same recording, or is ruined (the old clips stay), or is another recording under the name of
        a gone one (both stay), or has changed.
        """
        is_worse = (old.status, new.status) == ("ok", "partial") and new.duration < old.duration + 0.1
        is_damaged = is_worse and (old.version == new.version or not _is_same(old, new))
        if _is_same(old, new) and not is_damaged:
            self._replace_same(old, new)
            return [new]
        must_know = new.clips and (is_damaged or old.gone or self._carrier.has_any(old))
        unchanged = self._compare(old, new) if must_know else []
        # Two episodes may share a jingle, so it takes more than a little to be the same recording.
        if not new.clips or (is_damaged and _seconds(unchanged) > new.duration / 2):
            for clip in new.clips:
                staging.staged_file(self.dataset.root, clip).unlink()
            was, old.gone, old.tried = (old.gone, old.tried), new.reason, size_and_time(source)
            return [old] * (was != (old.gone, old.tried))
        if old.gone and _seconds(unchanged) < old.duration / 2 and (old.content, old.stretch) not in self._sliced:
            return [self._rename_earlier(old), new]
        self._replace_changed(old, new, unchanged)
        return [new]

    def _compare(self, old: SourceRecord, new: SourceRecord) -> list[Unchanged]:
        """Find where the two sound the same, from their clips."""

        def file_of(clip: Clip) -> Path:
            staged = staging.staged_file(self.dataset.root, clip)
            return staged if staged.exists() else self.dataset.clip_file(clip)

        before = [(clip, file) for clip, file in self.originals(old) if file]
        # An edit's times are not known, so it is the evidence only where there is no other.
        before = [each for each in before if not each[0].edited_from] or before
        return unchanged_stretches(before, [(clip, file_of(clip)) for clip in new.clips], end_of(old))

    def _replace_same(self, old: SourceRecord, new: SourceRecord) -> None:
        if new.pins is None and new.clips and old.max_seconds == new.max_seconds:
            new.pins = old.pins or None
        self.release(old.clips)
        old.clips = []

    def _replace_changed(self, old: SourceRecord, new: SourceRecord, unchanged: Sequence[Unchanged]) -> None:
        self._carrier.carry(old, new, unchanged)
        self._drop(old, {clip.digest for clip in new.clips})

    def _drop(self, old: SourceRecord, remade: Collection[str] = ()) -> None:
        """Take a record's clips out of the dataset, and set aside those whose digests are not among the `remade`."""
        self.retire(old, [each for each in self.originals(old) if each.clip.digest not in remade])
        self.release(old.clips)
        old.clips = []

    def _note_lost(self, old: SourceRecord) -> None:
        for mark in _fingerprints(old) if old.clips else ():
            self._lost[mark, old.stretch].append(old)

    def _replace_lost(self, new: SourceRecord) -> list[SourceRecord]:
        """If this is a lost recording, renamed or in another format, return the empty record that ends the old one."""
        self._sliced.add((new.content, new.stretch))
        fingerprints = _fingerprints(new) if self._lost else ()
        for old in (old for each in fingerprints for old in self._lost[each, new.stretch]):
            if not old.clips or old.key == new.key:
                continue
            if _is_same(old, new):
                self._replace_same(old, new)
            else:
                unchanged = self._compare(old, new)
                if _seconds(unchanged) < _NEARLY_ALL * old.duration:
                    continue
                self._replace_changed(old, new, unchanged)
            return [SourceRecord(old.key, old.source, "", "skipped", f"it is now {new.source}")]
        return []

    def _rename_earlier(self, old: SourceRecord) -> SourceRecord:
        """Rename a gone recording to "NAME (earlier)", since another recording has taken its name."""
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
        self._note_lost(moved)
        return moved


def refiled(clip: Clip, key: str, source: str) -> Clip:
    """Return the clip with the id and path that follow from this recording's name and the clip's speaker."""
    identifier = clip.id
    if clip.source != source:
        identifier = names.clip_id(f"{key}@{clip.end}" if clip.piece_of else key, source, clip.start)
    return replace(clip, id=identifier, path=names.clip_path(identifier, clip.speaker, key, clip.start), source=source)


def _seconds(unchanged: Sequence[Unchanged]) -> float:
    return sum(each.end - each.start for each in unchanged)


def _fingerprints(record: SourceRecord) -> list[str]:
    """Return what a renamed or converted recording can be recognised by: its bytes, its levels, or its bare name."""
    return [mark for mark in (record.content, record.sound, f"/{posixpath.splitext(record.source)[0]}") if mark]


def _is_same(old: SourceRecord, new: SourceRecord) -> bool:
    """Whether both are of the same sound. Format 1 stored no fingerprint, so there size and time must do."""
    if not old.content:
        return bool(new.content) and old.file_stamp == new.file_stamp
    return old.content == new.content or bool(old.sound and old.sound == new.sound)
