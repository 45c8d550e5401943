"""From measurements to flags. A flag never removes anything."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from vcprep.dataset.decisions import verdicts
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import inspect_clips
from vcprep.dataset.journal import read_record
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.temporary import scratch_folder
from vcprep.stages.features.fill import fill
from vcprep.stages.features.pitch import ensure_pitch
from vcprep.stages.features.records import pitch_set
from vcprep.stages.quality.duplicates import find_duplicates
from vcprep.stages.quality.measures import measure_clip
from vcprep.stages.quality.records import VOICE, FlagRecord, flags_journal, quality_set
from vcprep.stages.quality.speakers import voice_distances

# name: (what it means, what to do about it), worst first
FLAGS = {
    "other-speaker": ("do not sound like the rest of their speaker", "Listen, and exclude any that are someone else."),
    "clipped": ("were recorded too loud, and distort", "Exclude them, or record again with less gain."),
    "noisy": ("have much background noise or music", "Exclude them, or clean the recording first."),
    "narrowband": ("are duller than the rest, like a phone call", "Exclude them, or find a better copy."),
    "duplicate": ("repeat a take that is there in a better copy", "Exclude them; the better copy stays."),
    "unvoiced": ("hold next to no voice: noise, breath or whisper", "Listen, and exclude any that are not speech."),
}
_RULES_VERSION = 1
_CLIPPED_SHARE = 0.0004
_ALWAYS_NOISY_DB, _NEVER_NOISY_DB, _NOISIER_BY_DB = 12, 24, 7
_ENOUGH_BANDWIDTH_HZ = 13000
_OTHER_SPEAKER_DISTANCE = 2.0
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".w64", ".caf")


@dataclass(frozen=True)
class _Stamp:
    """What flags.jsonl was made from, and its checksum."""

    rules: int = 0
    clips: str = ""
    excluded: str | None = None  # it matters only where there are duplicates
    checksum: int | None = None


def ensure_flags(context: Context, dataset: Dataset) -> None:
    """Excluded clips are judged too, so that no flag but `duplicate` moves when the user acts on another."""
    absent = inspect_clips(dataset).absent
    clips = [clip for clip in dataset.clips() if clip.id not in absent]
    ensure_pitch(context, dataset, clips)
    store = quality_set(dataset.root)
    make = partial(measure_clip, dataset.audio_root, dataset.settings.sample_rate, pitch_set(dataset), store)
    fill(context, dataset, store, clips, make, label="Quality", bytes_per_second=5000)
    if not flags_are_current(dataset, clips):
        flags_journal(dataset).rewrite(records := _judge(dataset, clips))
        files.write_json(_stamp_file(dataset), _stamp(dataset, clips, any(each.duplicate_of for each in records)))
        dataset.changed = True


def flags_are_current(dataset: Dataset, clips: Sequence[Clip]) -> bool:
    with suppress(VcprepError, FileNotFoundError):
        stored = read_record(_stamp_file(dataset), _Stamp)
        return stored == _stamp(dataset, clips, stored.excluded is not None)
    return False


def _stamp_file(dataset: Dataset) -> Path:
    return dataset.root / "records" / "flags.json"


def _stamp(dataset: Dataset, clips: Sequence[Clip], has_duplicates: bool) -> _Stamp:
    key = fingerprint(pitch_set(dataset).folder.name + "".join(clip.path + clip.digest for clip in clips))
    excluded = fingerprint("".join(sorted(_excluded(dataset)))) if has_duplicates else None
    return _Stamp(_RULES_VERSION, key, excluded, files.checksum(flags_journal(dataset).path))


def _excluded(dataset: Dataset) -> set[str]:
    return {clip_id for clip_id, verdict in verdicts(dataset).items() if not verdict.kept}


def _judge(dataset: Dataset, clips: Sequence[Clip]) -> list[FlagRecord]:
    measured, pitches = quality_set(dataset.root).records(), pitch_set(dataset).records()
    rows: dict[str, FlagRecord] = {}
    for own in _grouped(clips, "speaker").values():
        usual_snr_db = np.percentile([measured[clip.digest].snr_db for clip in own], 60)
        # A short clip may hold no pause at all, and gets the benefit of the doubt below.
        noisy_under_db = min(usual_snr_db - _NOISIER_BY_DB, _NEVER_NOISY_DB)
        usual_hz = min(np.percentile([measured[clip.digest].bandwidth_hz for clip in own], 60), _ENOUGH_BANDWIDTH_HZ)
        for clip, distance in zip(own, _distances(dataset.root, own), strict=True):
            figures, voiced_share = measured[clip.digest], pitches[clip.digest].voiced_share
            narrow, unvoiced = figures.bandwidth_hz < 0.7 * usual_hz, voiced_share < 0.08
            held_note = voiced_share > 0.95  # it never falls to the noise, and dwells near its crests
            least_db = max(noisy_under_db - 4 * (clip.duration < 2.5), _ALWAYS_NOISY_DB)
            noisy = figures.snr_db < least_db and not held_note
            # Noise makes any voice seem further off, and without its highs a voice cannot be told at all.
            far = distance > _OTHER_SPEAKER_DISTANCE * (1.3 if noisy else 1)
            raised = {
                "other-speaker": far and not (narrow and figures.bandwidth_hz < 6500),
                "clipped": clip.clipped_share > _CLIPPED_SHARE or (figures.pile_up > 1.6 and not held_note),
                "noisy": noisy,
                "narrowband": narrow,
                "unvoiced": unvoiced,
            }
            flags = [name for name in FLAGS if raised.get(name)]
            far_by = None if np.isnan(distance) else round(float(distance), 2)
            rows[clip.id] = FlagRecord(clip.id, clip.digest, flags, figures.snr_db, figures.bandwidth_hz, far_by)

    excluded = _excluded(dataset)  # an excluded copy is not the better one that stays
    ranked = sorted(_best_first(clips, rows), key=lambda clip: clip.id in excluded)
    with scratch_folder(dataset.root / "records") as scratch:
        seconds, store = sum(clip.duration for clip in clips), quality_set(dataset.root)
        repeats = find_duplicates(lambda rank: store.load(ranked[rank].digest), len(ranked), seconds, scratch)
    for worse, better in repeats.items():
        rows[ranked[worse].id].flags.append("duplicate")
        rows[ranked[worse].id].duplicate_of = ranked[better].id
    return [rows[clip.id] for clip in clips]


def _distances(root: Path, clips: Sequence[Clip]) -> np.ndarray:
    return voice_distances(
        lambda index: quality_set(root).load(clips[index].digest, VOICE).astype(np.float64), len(clips)
    )


def _grouped(clips: Sequence[Clip], by: str) -> dict[str, list[Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[getattr(clip, by)].append(clip)
    return groups


def _best_first(clips: Sequence[Clip], rows: dict[str, FlagRecord]) -> list[Clip]:
    """Ranked by recording: two copies cut at different places must not each lose half their clips to the other."""
    merit = {}
    for source, own in _grouped(clips, "source").items():
        figures = [rows[clip.id] for clip in own]
        faults = sum(len({"clipped", "noisy", "narrowband"} & set(row.flags)) for row in figures) / len(own)
        sound = sum(min(row.snr_db, 35) / 4 + row.bandwidth_hz / 1000 for row in figures) / len(own)
        merit[source] = sound - 20 * faults + 6 * (PurePosixPath(source).suffix.lower() in _LOSSLESS)
    return sorted(clips, key=lambda clip: (-round(merit[clip.source], 1), len(clip.source), clip.source, clip.start))
