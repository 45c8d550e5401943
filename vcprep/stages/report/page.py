"""report.html: one static page that works offline from the dataset folder."""

import io
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import resources
from typing import Any

import jinja2

from vcprep.audio import wav
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import EACH, Clip
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.ledger import Ledger
from vcprep.stages.hearing.records import read_roster, uncleaned_path
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.flags import read_survey
from vcprep.stages.quality.records import quality_set
from vcprep.stages.quality.rules import FLAGS
from vcprep.stages.report.verdict import Verdict, judge_dataset
from vcprep.stages.slicing.summary import summarise

_MOST_CLIPS = 40_000  # on the page; the manifest has them all
_COLUMNS = (
    *("id", "path", "digest", "speaker", "source", "start", "duration"),
    *("lufs", "pitch_median_hz", "snr_db", "bandwidth_hz", "flags", "kept"),
    *("excluded_because", "heard_as", "cleaned", "uncleaned"),
)
_REEL = "report-reel.wav"
_REEL_PIECES, _REEL_PIECE_MS = 15, 3700
_LISTED_PROBLEMS, _LISTED_PEOPLE, _CLEANED_SAMPLES = 200, 30, 3


def write_report(context: Context, dataset: Dataset) -> Verdict:
    ledger = dataset.ledger(context.warn)
    verdict, summary = judge_dataset(dataset), summarise(dataset)
    clips = list(_shown_rows(dataset, sum(len(record.clips) for record in dataset.sources.values())))
    shown_sources = {row[_COLUMNS.index("source")] for row in clips}
    lengths: dict[str, float] = {}
    for record in dataset.sources.values():
        if record.source in shown_sources:  # a table may name several stretches of one file
            lengths[record.source] = max(
                lengths.get(record.source, 0), record.duration, *(clip.end for clip in record.clips)
            )
    people, paths = read_survey(dataset).people[:_LISTED_PEOPLE], {clip.id: clip.path for clip in dataset.clips()}
    training = _stored(dataset, "runs/builtin/summary.json")
    data = {
        "columns": _COLUMNS,
        "clips": clips,
        "sources": sorted(lengths.items()),
        "pictures": quality_set(dataset.root).folder.relative_to(dataset.root).as_posix(),
        "history": training.get("history", []),
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.ChainableUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["span"] = wording.span
    parts = {
        name: (resources.files("vcprep.stages.report") / "template" / f"report.{name}").read_text("utf-8")
        for name in ("html", "css", "js")
    }
    page = environment.from_string(parts["html"]).render(
        name=dataset.root.name,
        verdict=asdict(verdict),
        summary=summary,
        problems=summary.problems[:_LISTED_PROBLEMS],
        flags=FLAGS,
        people=[(person, paths[person.clip]) for person in people if person.clip in paths],
        target=read_roster(dataset.root).target if dataset.settings.voice not in (None, EACH) else None,
        cleaned=_cleaned_samples(dataset),
        all_clips=len(dataset.clips()),
        shown_clips=len(clips),
        reel=_REEL if _write_reel(ledger, dataset, kept_clips(dataset)) else None,
        config=_with_edits_marked(_stored(dataset, "config.json")),
        training=training,
        css=parts["css"],
        script=parts["js"],
        # With no "<" in it, no name can end the script element or open a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    ledger.write_text(dataset.root / "report.html", page)
    return verdict


def _uncleaned(dataset: Dataset, digest: str) -> str | None:
    return path if (dataset.audio_root / (path := uncleaned_path(digest))).exists() else None


def _cleaned_samples(dataset: Dataset) -> list[tuple[Clip, str]]:
    """A few from all over, each with the path of its sound as it was."""
    denoised = [clip for clip in kept_clips(dataset) if "denoised" in (clip.cleaned or ())]
    spread = denoised[len(denoised) // (2 * _CLEANED_SAMPLES) :: max(1, len(denoised) // _CLEANED_SAMPLES)]
    return [(clip, path) for clip in spread[:_CLEANED_SAMPLES] if (path := _uncleaned(dataset, clip.digest))]


def _stored(dataset: Dataset, name: str) -> files.JsonObject:
    with suppress(VcprepError):
        return files.read_json(dataset.root / name)
    return {}


def _with_edits_marked(config: files.JsonObject) -> files.JsonObject:
    """`basis` and `reasons` are as the tuner left them, and know nothing of an edit since."""
    with suppress(KeyError, TypeError, AttributeError):  # whatever else is wrong with it, `train` will say
        for key, value in config["train"].items():
            if key in config["tuned"] and str(value).strip().lower() != str(tuned := config["tuned"][key]).lower():
                config["basis"][key], config["reasons"][key] = "edited", f"You set this; vcprep would choose {tuned}."
    return config


def _shown_rows(dataset: Dataset, total: int) -> Iterator[list[Any]]:
    """All clips; or, of very many, an even sample and as many again of the flagged and excluded."""
    every = 1 if total <= _MOST_CLIPS else -(-2 * total // _MOST_CLIPS)
    doubtful = 0
    for index, row in enumerate(MANIFEST.rows(dataset)):
        is_doubtful = bool(row["flags"]) or not row["kept"]
        doubtful += is_doubtful
        if index % every == 0 or (is_doubtful and 2 * doubtful <= _MOST_CLIPS):
            row["uncleaned"] = _uncleaned(dataset, row["digest"]) if row["cleaned"] else None
            yield [round(value, 2) if isinstance(value := row.get(name), float) else value for name in _COLUMNS]


def _write_reel(ledger: Ledger, dataset: Dataset, clips: Sequence[Clip]) -> bool:
    """About a minute, drawn evenly from the kept clips."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it looks for ffmpeg, which WAV files do not need
        from pydub import AudioSegment

    reel, rate = AudioSegment.empty(), dataset.settings.sample_rate
    count = min(len(clips), _REEL_PIECES)
    for index in range(count):
        samples = wav.to_pcm16(wav.read_clip(dataset.clip_file(clips[index * len(clips) // count]), rate))
        piece = AudioSegment(samples.tobytes(), sample_width=2, frame_rate=rate, channels=1)
        piece = piece[: _REEL_PIECE_MS * _REEL_PIECES // count]
        reel += piece.fade_out(80) + AudioSegment.silent(300, piece.frame_rate)
    if count:
        reel.export(written := io.BytesIO(), "wav")
        ledger.write_bytes(dataset.root / _REEL, written.getvalue())
    return count > 0
