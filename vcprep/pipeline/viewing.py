"""What `vcprep ui` shows of a dataset and the machine. None of it takes a lock, so it works beside any command."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import psutil

from vcprep.audio import wav
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.models import store
from vcprep.pipeline.session import begin
from vcprep.pipeline.stages.training import how_it_ended
from vcprep.runtime import StrPath, files
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.cards import load_and_free_bytes
from vcprep.runtime.machine.limits import memory_bytes
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.report.contents import gather_contents
from vcprep.stages.report.page import render_report

_WATCHED = ("manifest.jsonl", "report.html", "transcripts.csv", "records/*.json", "runs/*/*.json")
_PEAKS_PER_S, _MOST_DRAWN = 25, 200
_PREVIEWS, _TRIED = 3, 8
_CLEANABLE = {"music", "noisy", "hum", "reverb"}


def contents(root: Path) -> files.JsonObject:
    found, _ = gather_contents(dataset := Dataset(root))
    return found | {"runs": [run | {"stopped": how_it_ended(dataset, run["stopped"])} for run in found["runs"]]}


def report_page(root: Path, nonce: str) -> str:
    return render_report(Dataset(root), contents(root), nonce)[0]


def recording_names(root: Path) -> set[str]:
    return {record.source for record in Dataset(root).sources.values() if record.clips}


def stamp_of(root: Path) -> str:
    times = []
    for path in sorted(path for pattern in _WATCHED for path in root.glob(pattern)):
        with suppress(OSError):
            times.append(str(path.stat().st_mtime_ns))
    return "/".join(times)


def machine_load() -> files.JsonObject:
    """Return the load on the CPU, RAM and GPU, each from 0 to 1."""
    (total, free), (card, vram_free) = memory_bytes(), load_and_free_bytes(0)
    return {"cpu": psutil.cpu_percent(0.2) / 100, "ram": 1 - free / total, "gpu": card, "vram_free_bytes": vram_free}


@lru_cache(maxsize=1)
def _clips(root: Path, _stamp: str) -> dict[str, Clip]:
    return {clip.id: clip for clip in Dataset(root).clips()}


def waveform(root: Path, ids: Sequence[str]) -> dict[str, list[float]]:
    """Return the peaks of these clips, 25 a second, at the level that they were recorded at."""
    clips, peaks = _clips(root, stamp_of(root)), {}
    for clip in filter(None, map(clips.get, ids[:_MOST_DRAWN])):
        if files.is_inside(root / clip.path, root):
            with suppress(VcprepError, OSError):
                sound = np.abs(wav.read_clip(root / clip.path, 8000)) * 10 ** (-clip.gain_db / 20)
                starts = np.arange(0, len(sound), 8000 // _PEAKS_PER_S)
                peaks[clip.id] = np.maximum.reduceat(sound, starts).astype(float).round(4).tolist()
    return peaks


@dataclass(frozen=True)
class Preview:
    pairs: list[tuple[str, str]]  # paths in the dataset, before and after

    def __str__(self) -> str:
        return "Listen to each pair." if self.pairs else "Cleaning would leave even the noisiest clips as they are."


def preview_cleaning(
    dataset: StrPath, *, on_event: Listener | None = None, cancel: threading.Event | None = None
) -> Preview:
    """Clean copies of the few clips that need it most. The clips stay as they are."""
    from vcprep.stages.enhance.denoising import clean

    context, opened = begin(on_event, cancel), Dataset(Path(dataset))
    store.fetch(context, [store.EVENTS, store.EVENT_STATISTICS, store.DENOISER])
    rows = [row for row in MANIFEST.rows(opened) if row["kept"] and not {"no-voice", "unvoiced"} & set(row["flags"])]
    rows.sort(key=lambda row: (not _CLEANABLE & set(row["flags"]), row["duration"] < 3, row.get("snr_db", 99)))
    pairs, rate, output = list[tuple[str, str]](), opened.settings.sample_rate, opened.output_folder(context.warn)
    for row in rows[:_TRIED]:
        context.check()
        sound = wav.read_clip(opened.root / row["path"], rate)
        if len(pairs) < _PREVIEWS and (cleaned := clean(sound, slice(0, len(sound)), rate)) is not None:
            with output.writing(opened.root / (name := f"heard/preview-{len(pairs) + 1}.wav")) as file:
                wav.pack_pcm16(file, wav.to_pcm16(cleaned.samples), rate)
            pairs.append((row["path"], name))
    return Preview(pairs)
