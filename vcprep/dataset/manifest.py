"""The merged views, `manifest.jsonl` and `sources.jsonl`, and the session that keeps them current."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vcprep import files
from vcprep.dataset.decisions import verdicts
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Journal

OWN_COLUMNS = {
    "id", "path", "speaker", "source", "start", "end", "duration", "lufs", "peak_limited", "gain_db", "declicked",
    "clipped_share", "digest", "bytes", "flags", "kept", "excluded_because", "whole_source", "pitch_mean_hz",
    "pitch_median_hz", "pitch_spread_semitones", "voiced_share", "snr_db", "bandwidth_hz", "voice_distance",
    "duplicate_of", "file_name", "audio",
}  # fmt: skip


def flags_journal(dataset: Dataset) -> Journal:
    return Journal(dataset.root / "records" / "flags.jsonl")


def manifest_rows(dataset: Dataset) -> Iterator[dict[str, Any]]:
    from vcprep.dataset.features import FeatureSet, remembered

    pitch_folder = remembered(dataset.root).get("pitch_folder")
    pitch = FeatureSet(dataset.root / "features" / pitch_folder).rows() if pitch_folder else {}
    flags = {row.pop("id"): row for row in flags_journal(dataset).read()}
    decided = verdicts(dataset)
    for record in dataset.sorted_sources():
        # A transcript describes its whole recording. On a mere piece, its name says so.
        prefix = "" if record.whole else "source_"
        columns = {
            ("source_" if name in OWN_COLUMNS else prefix if _is_transcript(name) else "") + name: value
            for name, value in (record.columns or {}).items()
        }
        for clip in record.clips:
            kept, why = decided.get(clip.id, (True, ""))
            row = columns | clip.as_row() | {"flags": [], "kept": kept}
            row |= {name: value for name, value in pitch.get(clip.digest, {}).items() if name != "bytes"}
            if flags.get(clip.id, {}).get("digest") == clip.digest:
                row |= flags[clip.id]
            if not kept:
                row["excluded_because"] = why
            if record.columns is not None:
                row["whole_source"] = record.whole
            yield row


def _is_transcript(column: str) -> bool:
    words = ("text", "transcri", "sentence", "lyric", "caption", "phon", "words", "translation", "subtitle", "prompt")
    return any(word in column.lower() for word in words)


def write_views(dataset: Dataset) -> None:
    files.write_json_lines(dataset.root / "manifest.jsonl", manifest_rows(dataset))
    files.write_json_lines(
        dataset.root / "sources.jsonl",
        (
            {
                "source": record.source,
                "status": record.status,
                "reason": record.reason,
                "duration": record.duration,
                "clips": len(record.clips),
                "kept_seconds": round(sum(clip.duration for clip in record.clips), 3),
            }
            | ({"note": record.note} if record.note else {})
            for record in dataset.sorted_sources()
        ),
    )
    dataset.changed = False


def _views_are_behind(dataset: Dataset) -> bool:
    """True also after a run that was killed before it could write them."""
    views = [dataset.root / "manifest.jsonl", dataset.root / "sources.jsonl"]
    if dataset.changed or not all(view.exists() for view in views):
        return True
    patterns = ("records/*.jsonl", "records/choices.json", "decisions.jsonl", "features/pitch-*/index.jsonl")
    written_ns = min(view.stat().st_mtime_ns for view in views)
    return any(path.stat().st_mtime_ns > written_ns for pattern in patterns for path in dataset.root.glob(pattern))


def refresh_views(dataset: Dataset) -> None:
    if _views_are_behind(dataset):
        write_views(dataset)


@contextmanager
def working_on(root: Path) -> Iterator[Dataset]:
    """Hold a dataset for one command, and bring its views up to date when the command ends."""
    dataset = Dataset(root)
    with dataset.locked():
        try:
            yield dataset
        except Exception:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                refresh_views(dataset)
            raise
        refresh_views(dataset)
