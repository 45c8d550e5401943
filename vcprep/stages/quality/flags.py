"""Flag doubtful clips. A flag never removes anything."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from vcprep.dataset.decisions import exclusions
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import read_record
from vcprep.dataset.records import BY_QUALITY, Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.temporary import scratch_folder
from vcprep.stages.diarize.records import clip_set
from vcprep.stages.features.records import pitch_set
from vcprep.stages.quality.audio_events import ensure_heard, find_people
from vcprep.stages.quality.duplicates import find_duplicates
from vcprep.stages.quality.records import (
    VOICE,
    FlagRecord,
    QualityRecord,
    Survey,
    flags_journal,
    quality_set,
    survey_file,
)
from vcprep.stages.quality.rules import (
    FLAGS,
    find_reverberant,
    is_far,
    is_narrow,
    is_sung,
    is_whispered,
    raised_flags,
    usual,
)
from vcprep.stages.quality.speakers import voice_distances

_RULES_VERSION = 4
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".aifc", ".w64", ".rf64", ".bwf", ".caf", ".ape", ".wv", ".tta")
_CLIPPING_SEEN, _CLIPPING_BLURRED = (-1, 2), (-6.5, -3.5)  # scores, from no sign of it to counting in full


@dataclass(frozen=True)
class _Stamp:
    """What flags.jsonl was made from, and its checksum."""

    rules: int = 0
    clips: str = ""
    excluded: str | None = None  # it matters only where there are duplicates
    checksum: int | None = None


def ensure_flags(context: Context, dataset: Dataset, clips: Sequence[Clip]) -> None:
    """Flag the clips, whose pitch and measurements must be up to date."""
    unheard = ensure_heard(context, dataset, clips)
    if not flags_are_current(dataset, clips) or bool(unheard) != bool(read_survey(dataset).unheard):
        records, survey = _judge(dataset, clips, unheard)
        flags_journal(dataset).rewrite(records)
        files.write_json(survey_file(dataset), survey)
        files.write_json(_stamp_file(dataset), _stamp(dataset, clips, any(each.duplicate_of for each in records)))
        dataset.changed = True


def flags_are_current(dataset: Dataset, clips: Sequence[Clip]) -> bool:
    with suppress(VcprepError, FileNotFoundError):
        stored = read_record(_stamp_file(dataset), _Stamp)
        return stored == _stamp(dataset, clips, stored.excluded is not None)
    return False


def read_survey(dataset: Dataset) -> Survey:
    return read_record(survey_file(dataset), Survey)


def _stamp_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "flags.json"


def _stamp(dataset: Dataset, clips: Sequence[Clip], has_duplicates: bool) -> _Stamp:
    key = fingerprint(
        pitch_set(dataset).folder.name
        + "".join(f"{c.path}{c.digest}{c.heard_as}{c.voice_in_doubt}{_by_slicing(c)}" for c in clips)
    )
    excluded = fingerprint("".join(sorted(exclusions(dataset, BY_QUALITY)))) if has_duplicates else None
    return _Stamp(_RULES_VERSION, key, excluded, files.checksum(flags_journal(dataset).path, survey_file(dataset)))


def _by_slicing(clip: Clip) -> str | None:
    """Return why slicing left the clip out. The other reasons follow from the flags, and must not change them."""
    return None if clip.left_out_as in BY_QUALITY else clip.left_out_as


def _judge(dataset: Dataset, clips: Sequence[Clip], unheard: str | None) -> tuple[list[FlagRecord], Survey]:
    measured, pitches = quality_set(dataset.root).records(), pitch_set(dataset).records()
    by_speaker, heard = list(_grouped(clips, "speaker").values()), {} if unheard else clip_set(dataset).records()
    whispers = {c.id for c in clips if is_whispered(measured[c.digest], pitches[c.digest], heard.get(c.digest))}
    audience = find_people(dataset, by_speaker, whispers) if dataset.settings.voice or not unheard else None
    rings = find_reverberant(clips, measured, heard)
    rows: dict[str, FlagRecord] = {}
    for own in by_speaker:
        measures = [measured[clip.digest] for clip in own]
        snr_db = usual([each.snr_db for each in measures])
        raised = [
            raised_flags(c, measured[c.digest], pitches[c.digest], heard.get(c.digest), snr_db, c.id in rings)
            for c in own
        ]
        for clip, flags in zip(own, raised, strict=True):
            flags.update(["other-speaker"] * bool(audience and clip.id in audience.with_others))
            flags.update(
                ["no-voice"] * bool(clip.left_out_as == "no-voice" or (audience and clip.id in audience.babble))
            )
        # Noise, music and guests have highs that the voice itself may lack. Unheard, they may be among these clips.
        sound_hz = [each.bandwidth_hz for each, flags in zip(measures, raised, strict=True) if not flags]
        sound_hz = sound_hz or [each.bandwidth_hz for each in measures]
        usual_hz = statistics.median_high(sound_hz) if unheard else usual(sound_hz)
        for figures, flags in zip(measures, raised, strict=True):
            flags.update(["narrowband"] * is_narrow(figures, usual_hz))
        distances = _distances(dataset.root, own, [not flags for flags in raised])
        for clip, figures, flags, distance in zip(own, measures, raised, distances, strict=True):
            if not audience and is_far(distance, figures, flags):
                flags.add("other-speaker")
            far_by, names = None if np.isnan(distance) else round(float(distance), 2), [n for n in FLAGS if n in flags]
            rows[clip.id] = FlagRecord(clip.id, clip.digest, names, figures.snr_db, figures.bandwidth_hz, far_by)
    songs = sum(
        "music" in rows[clip.id].flags and is_sung(heard[clip.digest]) for clip in clips if not _by_slicing(clip)
    )
    _flag_duplicates(dataset, _best_first(clips, measured), rows)
    return [rows[clip.id] for clip in clips], Survey(audience.people if audience else [], unheard, songs)


def _flag_duplicates(dataset: Dataset, clips: Sequence[Clip], rows: dict[str, FlagRecord]) -> None:
    """Flag each clip that repeats a better one. `clips` are sorted from best to worst."""
    excluded = exclusions(dataset, BY_QUALITY)  # an excluded copy is not the better one that stays
    ranked = sorted(clips, key=lambda clip: clip.id in excluded)
    with scratch_folder(dataset.root / "records") as scratch:
        seconds, store = sum(clip.duration for clip in clips), quality_set(dataset.root)
        repeats = find_duplicates(lambda rank: store.load(ranked[rank].digest), len(ranked), seconds, scratch)
    for worse, better in repeats.items():
        rows[ranked[worse].id].flags.append("duplicate")
        rows[ranked[worse].id].duplicate_of = ranked[better].id


def _distances(root: Path, clips: Sequence[Clip], is_sound: Sequence[bool]) -> np.ndarray:
    return voice_distances(
        lambda index: quality_set(root).load(clips[index].digest, VOICE).astype(np.float64), is_sound
    )


def _grouped(clips: Sequence[Clip], by: str) -> dict[str, list[Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[getattr(clip, by)].append(clip)
    return groups


def _best_first(clips: Sequence[Clip], measured: Mapping[str, QualityRecord]) -> list[Clip]:
    """Sort by each recording's quality, so that of two copies cut apart, one loses all its clips and not half."""
    scores = {}
    for source, own in _grouped(clips, "source").items():
        is_lossless = PurePosixPath(source).suffix.lower() in _LOSSLESS
        scores[source] = statistics.fmean(_quality_score(measured[clip.digest], is_lossless) for clip in own)
    return sorted(clips, key=lambda clip: (-round(scores[clip.source], 1), len(clip.source), clip.source, clip.start))


def _quality_score(figures: QualityRecord, is_lossless: bool) -> float:
    """Score a clip's sound. Lossy encoding hides faults, so a lossy file must be clearly better to win."""
    clipped = float(np.interp(figures.clipping, _CLIPPING_SEEN if is_lossless else _CLIPPING_BLURRED, (0, 1)))
    sound = 0.6 * min(figures.snr_db, 30) + 8 * math.log2(max(figures.bandwidth_hz, 1000))
    return sound - 12 * clipped + 6 * is_lossless
