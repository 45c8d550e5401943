"""Exports for libraries and not trainers: Hugging Face `audiofolder`, and Lhotse."""

import gzip
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.exports.handover import ExportResult
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.stages.manifest import MANIFEST

FORMATS = ("audiofolder", "lhotse")
_MARKER = ".vcprep-export"
_OWN_AUDIO = re.compile(r"[0-9a-f]{2}/[0-9a-f]{20}\.wav")
_INTERNAL = ("path", "digest", "bytes", "kept")


def export_corpus(context: Context, dataset: Dataset, folder: Path, to: str) -> ExportResult:
    marker = folder / _MARKER
    if marker.exists():
        files.check_format(marker, files.read_json(marker).get("format"), 1)
    if (files.read_json(marker).get("to") != to) if marker.exists() else folder.exists() and any(folder.iterdir()):
        raise VcprepError(f"{folder} already holds other files. Nothing was touched. Choose a new or empty folder.")
    files.write_json(marker, {"format": 1, "to": to})
    # Named by their sound: `datasets` would take a speaker or a file called "test" for a split.
    home = folder / "train" if to == "audiofolder" else folder
    clips = {row["path"]: (row["digest"], row["duration"]) for row in _kept_rows(dataset)}
    _copy_audio(context, dataset, home / "audio", {_audio_name(digest): path for path, (digest, _) in clips.items()})
    if to == "audiofolder":
        columns = list(dict.fromkeys(key for row in _kept_rows(dataset) for key in row if key not in _INTERNAL))
        rows = (
            {"file_name": f"audio/{_audio_name(r['digest'])}"} | {k: r.get(k) for k in columns}
            for r in _kept_rows(dataset)
        )
        files.write_json_lines(home / "metadata.jsonl", rows)
        how = f'datasets.load_dataset("audiofolder", data_dir={str(folder)!r})'
    else:
        _write_lhotse(dataset, folder)
        how = f"lhotse.load_manifest({str(folder / 'cuts.jsonl.gz')!r})"
    seconds = round(sum(duration for _, duration in clips.values()), 2)
    return ExportResult(
        format=to,
        folder=str(folder),
        clips=len(clips),
        seconds=seconds,
        notes=[],
        command=[],
        next_step=f"Load it with: {how}",
    )


def _kept_rows(dataset: Dataset) -> Iterator[files.JsonObject]:
    return (row for row in MANIFEST.rows(dataset) if row["kept"])


def _audio_name(digest: str) -> str:
    return f"{digest[:2]}/{digest}.wav"


def _copy_audio(context: Context, dataset: Dataset, folder: Path, wanted: dict[str, str]) -> None:
    present = {name for name, _ in files.list_files(folder)}
    todo = {name: dataset.root / path for name, path in wanted.items() if name not in present}
    files.require_space(folder, sum(path.stat().st_size for path in todo.values()), "The export")
    with context.progress("Copying", len(todo)) as meter:
        for name, path in todo.items():
            with open(path, "rb") as source, files.atomic_write(folder / name) as file:
                shutil.copyfileobj(source, file)
            meter.advance()
            context.check()
    for name in present - wanted.keys():
        if _OWN_AUDIO.fullmatch(name) or name.endswith(files.TEMPORARY_SUFFIX):
            (folder / name).unlink()


def _write_lhotse(dataset: Dataset, folder: Path) -> None:
    rate = dataset.settings.sample_rate

    def cuts() -> Iterator[files.JsonObject]:
        for row in _kept_rows(dataset):
            samples = round(row["duration"] * rate)
            whole = {"id": row["id"], "start": 0, "duration": samples / rate, "channel": 0}
            source = {"type": "file", "channels": [0], "source": str(folder / "audio" / _audio_name(row["digest"]))}
            recording = {"id": row["id"], "sources": [source], "sampling_rate": rate, "num_samples": samples}
            recording |= {"duration": samples / rate, "channel_ids": [0]}
            supervision = whole | {"recording_id": row["id"], "speaker": row["speaker"]}
            supervision |= {"text": row["text"]} if row.get("text") else {}
            custom = {key: value for key, value in row.items() if key not in (*_INTERNAL, *supervision, "end")}
            supervision["custom"] = custom | {"source_start": row["start"], "source_end": row["end"]}
            yield whole | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}

    _write_gzip(folder / "recordings.jsonl.gz", (cut["recording"] for cut in cuts()))
    _write_gzip(folder / "supervisions.jsonl.gz", (cut["supervisions"][0] for cut in cuts()))
    _write_gzip(folder / "cuts.jsonl.gz", cuts())


def _write_gzip(path: Path, rows: Iterable[files.JsonObject]) -> None:
    with files.atomic_write(path) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
        packed.writelines(map(files.json_line, rows))
