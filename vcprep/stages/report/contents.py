"""Gather all that a page shows of a dataset, as plain data."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import AUTO, EACH
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.stages.diarize.records import read_roster
from vcprep.stages.enhance.records import uncleaned_path
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.flags import read_survey
from vcprep.stages.quality.records import flags_journal, quality_set
from vcprep.stages.quality.rules import FLAGS
from vcprep.stages.report.verdict import Verdict, judge_dataset
from vcprep.stages.slicing.summary import joined_folders, summarise

_MOST_CLIPS = 40_000  # on a page; the manifest has them all
_COLUMNS = (
    *("id", "path", "digest", "speaker", "source", "start", "duration"),
    *("lufs", "pitch_median_hz", "snr_db", "bandwidth_hz", "voice_distance", "flags", "kept"),
    *("excluded_because", "heard_as", "cleaned", "uncleaned", "duplicate_of", "text", "text_from", "text_doubt"),
)
_LISTED_PROBLEMS, _LISTED_PEOPLE, _CLEANED_SAMPLES = 5000, 30, 3


def gather_contents(dataset: Dataset) -> tuple[files.JsonObject, Verdict]:
    paths, summary = {clip.id: clip.path for clip in dataset.clips()}, summarise(dataset)
    clips: list[list[Any]] = []
    verdict = judge_dataset(dataset, _noting_shown(dataset, len(paths), clips))
    return {
        "columns": _COLUMNS,
        "clips": clips,
        "all_clips": len(paths),
        "is_checked": dataset.origin.finished and _is_checked(dataset),
        "sources": sorted(_lengths(dataset, set(map(itemgetter(_COLUMNS.index("source")), clips))).items()),
        "pictures": quality_set(dataset.root).folder.relative_to(dataset.root).as_posix(),
        "flags": FLAGS,
        "settings": asdict(dataset.settings),
        "verdict": asdict(verdict),
        "summary": vars(summary)
        | {"problems": [*map(asdict, summary.problems[:_LISTED_PROBLEMS])], "all_problems": len(summary.problems)},
        "people": [
            asdict(person) | {"path": paths[person.clip]}
            for person in read_survey(dataset).people[:_LISTED_PEOPLE]
            if person.clip in paths
        ],
        "target": read_roster(dataset.root).target if dataset.settings.voice not in (None, EACH) else None,
        "must_choose": dataset.settings.voice == AUTO and bool(read_roster(dataset.root).contenders),
        "joined": joined_folders(dataset),
        "cleaned": _cleaned_samples(dataset),
        "config": _with_edits_marked(_stored(dataset.root / "config.json")),
        "runs": list(_runs(dataset)),
    }, verdict


def _is_checked(dataset: Dataset) -> bool:
    """Whether the flags, and the list of people, are about all the kept clips."""
    checked = {(row.id, row.digest) for row in flags_journal(dataset).read()}
    return all((clip.id, clip.digest) in checked for clip in kept_clips(dataset))


def _lengths(dataset: Dataset, sources: set[str]) -> dict[str, float]:
    lengths: dict[str, float] = {}
    for record in dataset.sources.values():
        if record.source in sources:  # a table may name several stretches of one file
            lengths[record.source] = max(lengths.get(record.source, 0), record.duration, *(c.end for c in record.clips))
    return lengths


def _uncleaned(dataset: Dataset, digest: str) -> str | None:
    return path if (dataset.audio_root / (path := uncleaned_path(digest))).exists() else None


def _cleaned_samples(dataset: Dataset) -> list[tuple[str, str]]:
    """Pick a few cleaned clips from all over, and return each one's paths before and after."""
    cleaned = [clip for clip in kept_clips(dataset) if clip.is_cleaned]
    spread = cleaned[len(cleaned) // (2 * _CLEANED_SAMPLES) :: max(1, len(cleaned) // _CLEANED_SAMPLES)]
    return [(path, clip.path) for clip in spread[:_CLEANED_SAMPLES] if (path := _uncleaned(dataset, clip.digest))]


def _stored(path: Path) -> files.JsonObject:
    with suppress(VcprepError):
        return files.read_json(path)
    return {}


def _runs(dataset: Dataset) -> Iterator[files.JsonObject]:
    """Yield each trainer's latest run, with those of its samples and model files that lie in the dataset."""
    for path in sorted(dataset.root.glob("runs/*/summary.json")):
        if not path.parent.name.startswith("builtin-old") and (summary := _stored(path)):

            def own(name: object, run: Path = path.parent) -> str | None:
                file = run / str(name)
                is_own = file.is_relative_to(run) and ".." not in file.parts and file.is_file()
                return file.relative_to(dataset.root).as_posix() if is_own else None

            samples = summary.get("samples")
            yield {name: summary.get(name) for name in ("steps", "stopped", "history", "curve", "model")} | {
                "trainer": path.parent.name,
                "model_file": own(summary.get("model")),
                "samples": list(filter(None, map(own, samples if isinstance(samples, list) else ()))),
            }


def _with_edits_marked(config: files.JsonObject) -> files.JsonObject:
    """Mark the values that the user has edited since the tuner gave its reasons."""
    with suppress(KeyError, TypeError, AttributeError):  # whatever else is wrong with it, `train` will say
        for key, value in config["train"].items():
            if key in config["tuned"] and str(value).strip().lower() != str(tuned := config["tuned"][key]).lower():
                config["basis"][key], config["reasons"][key] = "edited", f"You set this; vcprep would choose {tuned}."
    return config


def _noting_shown(dataset: Dataset, total: int, shown: list[list[Any]]) -> Iterator[files.JsonObject]:
    """Yield the manifest's rows, and add them to `shown`: of very many, an even sample and as many doubtful ones."""
    every = 1 if total <= _MOST_CLIPS else -(-2 * total // _MOST_CLIPS)
    doubtful = 0
    for index, row in enumerate(MANIFEST.rows(dataset)):
        is_doubtful = bool(row["flags"]) or not row["kept"]
        doubtful += is_doubtful
        if index % every == 0 or (is_doubtful and 2 * doubtful <= _MOST_CLIPS):
            row["uncleaned"] = _uncleaned(dataset, row["digest"]) if row["cleaned"] else None
            shown.append([round(cell, 2) if type(cell) is float else cell for cell in map(row.get, _COLUMNS)])
        yield row
