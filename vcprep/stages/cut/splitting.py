"""Cut clips where an excluded span begins or ends, so that the rest of them stays in, and where the user split them.

The pieces are made from the clip and not from RAW, which need not be there. The whole clip is kept in `uncut/`, so the
pieces depend only on today's decisions, and including the span again gives back the very same clip.
"""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.audio.loudness import GATE_BLOCK_S
from vcprep.audio.normalize import fade_edges, level
from vcprep.dataset import clip_files, decisions, names
from vcprep.dataset.decisions import DecidedSpan, Timeline
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection, is_as_made, note_written, read_whole
from vcprep.dataset.originals import UNCUT, keep_only
from vcprep.dataset.records import Clip, SourceRecord, Stretch, Uncut
from vcprep.runtime import files
from vcprep.runtime.context import Context

_SHORTEST_S = GATE_BLOCK_S
_PAUSE_DB = -20  # a piece whose loudest moment is this far under the clip's level holds no voice


def wanted_pieces(clip: Clip, timeline: Timeline) -> list[Stretch]:
    """Divide a clip at its splits, and then at its exclusions. A split too near an edge is passed over."""
    edges = [clip.start]
    for at in sorted(split.start for split in timeline.splits):
        edges += [at] * (min(at - edges[-1], clip.end - at) > _SHORTEST_S - 1e-3)
    parts = [replace(clip, start=a, end=b) for a, b in pairwise([*edges, clip.end])] if edges[1:] else [clip]
    return [piece for part in parts for piece in _kept_or_excluded(part, timeline)]


def _kept_or_excluded(clip: Clip, timeline: Timeline) -> list[Stretch]:
    """Divide a clip into pieces that are each wholly kept or excluded. One too short to be a clip is dropped."""
    excluded: list[Stretch] = []
    for span in _with_left_out(clip, timeline).within(clip):
        if not span.kept:
            start, end = max(span.start, clip.start), min(span.end, clip.end)
            if clip.start < start and end < clip.end:  # a cough is widened, so that it can be heard and taken back
                missing_s = max(0, _SHORTEST_S - (end - start))
                start, end = max(clip.start, start - missing_s / 2), min(clip.end, end + missing_s / 2)
            if start - (excluded[-1][1] if excluded else clip.start) < _SHORTEST_S:  # too little is left before it
                start = excluded.pop()[0] if excluded else clip.start
            excluded.append((start, clip.end if clip.end - end < _SHORTEST_S else end))
    edges = sorted({clip.start, clip.end, *(round(edge, 6) for stretch in excluded for edge in stretch)})
    pieces = list(pairwise(edges))
    return [(start, end) for start, end in pieces if len(pieces) == 1 or end - start > _SHORTEST_S - 1e-3]


def _with_left_out(clip: Clip, timeline: Timeline) -> Timeline:
    """Treat a clip that slicing left out as excluded, except where the user has included it."""
    if not clip.left_out_as:
        return timeline
    (both := Timeline()).paint(DecidedSpan(clip.start, clip.end, False, clip.left_out_as))
    for span in timeline.within(clip):
        if span.takes_back:
            both.paint(span)
    return both


def cuts_due(dataset: Dataset) -> list[tuple[SourceRecord, Clip, list[Stretch]]]:
    """List each whole clip whose pieces do not match the decisions, with the pieces that it should have."""
    due, timelines = [], decisions.timelines(dataset)
    for record in dataset.sources.values():
        if record.key in timelines or record.uncut:
            made = {uncut.clip.id: uncut.pieces for uncut in record.uncut or ()}
            # The times within an edited clip are not known, so any excluded moment excludes all of it.
            plain = [clip for clip in record.clips if clip.piece_of not in made and not clip.edited_from]
            for clip in (*plain, *(uncut.clip for uncut in record.uncut or ())):
                wanted = wanted_pieces(clip, timelines.get(record.key, Timeline()))
                if wanted != made.get(clip.id, [(clip.start, clip.end)]):
                    due.append((record, clip, wanted))
    return due


def apply_cuts(context: Context, dataset: Dataset, found: Inspection) -> None:
    """Split and rejoin clips to match the decisions. No other command may be using the dataset."""
    released: list[Clip] = []
    aside: list[Path] = []
    for record, whole, wanted in cuts_due(dataset):
        store = dataset.root / UNCUT / f"{whole.digest}.wav"
        was_cut = any(uncut.clip.id == whole.id for uncut in record.uncut or ())
        if not was_cut and whole.id not in found.absent:
            files.write_bytes(store, dataset.clip_file(whole).read_bytes(), durable=True)
        if not is_as_made(store, whole.digest) or not (read := read_whole(store)):
            continue  # its clips stay as they are, and any that an excluded span touches stays out
        old = [clip for clip in record.clips if whole.id in (clip.id, clip.piece_of)]
        aside += clip_files.release(dataset, old, found)
        record.uncut = [uncut for uncut in record.uncut or () if uncut.clip.id != whole.id]
        if wanted == [(whole.start, whole.end)]:
            clip_files.write_clip(dataset.root, whole.path, *read)
            new = [whole]
        else:
            record.uncut = sorted([*record.uncut, Uncut(whole, wanted)], key=lambda uncut: uncut.clip.start)
            new = [piece for stretch in wanted if (piece := _write_piece(dataset, record, whole, stretch, *read))]
        record.uncut = record.uncut or None
        record.clips = sorted([*(clip for clip in record.clips if clip not in old), *new], key=lambda clip: clip.start)
        dataset.slices.append([record])
        clip_files.remove_released(dataset, old)
        note_written(dataset, new)
        released += old
    if released:
        dataset.rewrite_records()
        clip_files.forget_pending(dataset)
        clip_files.report_waiting(context, dataset, released, clip_files.restore_edits(dataset))
        clip_files.report_set_aside(context, dataset, aside)
    keep_only(dataset, UNCUT, {uncut.clip.digest for each in dataset.sources.values() for uncut in each.uncut or ()})


def _write_piece(
    dataset: Dataset, record: SourceRecord, whole: Clip, stretch: Stretch, samples: np.ndarray, rate: int
) -> Clip | None:
    (start, end), audio = stretch, samples / np.float32(32768)
    piece = audio[round((start - whole.start) * rate) : round((end - whole.start) * rate)].copy()
    moments = piece[: len(piece) // (rate // 20) * (rate // 20)].reshape(-1, rate // 20)
    if np.square(moments).mean(1).max() < np.square(audio).mean() * 10 ** (_PAUSE_DB / 10):
        return None  # levelled, it would be a clip of loud hiss
    fade_edges(piece, rate)
    settings = dataset.settings
    done = level(piece, rate, target_lufs=settings.lufs if settings.normalize == "clip" else None)
    identifier = names.clip_id(f"{record.key}@{end}", record.source, start)
    path = names.clip_path(identifier, whole.speaker, record.key, start)
    return replace(
        whole,
        id=identifier,
        path=path,
        start=start,
        end=end,
        duration=round(len(done.samples) / rate, 6),
        lufs=round(done.lufs, 2),
        peak_limited=done.peak_limited,
        gain_db=round(whole.gain_db + done.gain_db, 2),
        declicked=whole.declicked or done.declicked,
        digest=clip_files.write_clip(dataset.root, path, done.samples, rate),
        bytes=wav.HEADER_BYTES + done.samples.nbytes,
        piece_of=whole.id,
    )
