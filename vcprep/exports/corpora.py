"""Exports for libraries and not trainers: Hugging Face `audiofolder`, and Lhotse."""

import gzip
import json
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import is_as_made
from vcprep.dataset.records import Clip
from vcprep.exports.destination import claim, export_folder
from vcprep.exports.instructions import ExportResult
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import SET_ASIDE, OutputFolder
from vcprep.sources.columns import plain
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.transcripts.choosing import UNCHECKED
from vcprep.stages.transcripts.given import TEXT_COLUMNS
from vcprep.stages.transcripts.outcome import told_of_checks

FORMATS = ("audiofolder", "lhotse")
_OWN_AUDIO = re.compile(r"[0-9a-f]{2}/[0-9a-f]{20}\.wav")
_SET_ASIDE = f"__{SET_ASIDE}"  # `datasets` loads every folder whose name does not begin so
_LHOTSE_FILES = ("recordings.jsonl.gz", "supervisions.jsonl.gz", "cuts.jsonl.gz")
_INTERNAL = ("path", "digest", "bytes", "kept", "edited_from", "piece_of")


def export_corpus(context: Context, dataset: Dataset, folder: Path, to: str) -> ExportResult:
    home, clips = folder / "train" if to == "audiofolder" else folder, kept_clips(dataset)
    _claim(output := export_folder(context, folder, _SET_ASIDE), dataset, home, to)
    # Named by their sound: `datasets` would take a speaker or a file called "test" for a split.
    _copy_audio(context, dataset, output, home / "audio", {_audio_name(clip.digest): clip for clip in clips})
    if to == "audiofolder":
        columns = list(dict.fromkeys(key for row in _kept_rows(dataset) for key in row if key not in _INTERNAL))
        rows = (
            {"file_name": f"audio/{_audio_name(r['digest'])}"} | {k: r.get(k) for k in columns}
            for r in _kept_rows(dataset)
        )
        with output.writing(home / "metadata.jsonl", durable=True) as file:
            file.writelines(map(files.json_line, rows))
        how = f'datasets.load_dataset("audiofolder", data_dir={str(folder)!r})'
    else:
        _write_lhotse(dataset, folder, output)
        how = f"lhotse.load_manifest({str(folder / 'cuts.jsonl.gz')!r})"
    seconds = round(sum(clip.duration for clip in clips), 2)
    return ExportResult(
        format=to,
        folder=str(folder),
        clips=len(clips),
        seconds=seconds,
        notes=told_of_checks(dataset),
        command=[],
        next_step=f"Load it with: {how}",
    )


def _claim(output: OutputFolder, dataset: Dataset, home: Path, to: str) -> None:
    def has_its_clips() -> bool:
        present = {name for name, _ in files.list_files(home / "audio") if _OWN_AUDIO.fullmatch(name)}
        return 2 * len(present & {_audio_name(clip.digest) for clip in dataset.clips()}) >= len(present)

    own = [home / name for name in ("audio", "metadata.jsonl", *_LHOTSE_FILES)]
    claim(output, dataset, to, own, has_its_clips)


def _kept_rows(dataset: Dataset) -> Iterator[files.JsonObject]:
    return (_without_wrong_text(row) for row in MANIFEST.rows(dataset) if row["kept"])


def _without_wrong_text(row: files.JsonObject) -> files.JsonObject:
    """Text that is not what is said stays only under a name that no loader takes for the clip's own."""
    is_heard = row.get("text_from") == "model" and not row.get("text_doubt")
    if row.get("text_check") != "differs" and row.get("text_doubt") != UNCHECKED:
        return row
    wrong = {name for name in row if plain(name) in (*TEXT_COLUMNS, "textspoken")}
    wrong -= {"text", "text_spoken"} if is_heard else set()
    return {f"source_{name}" if name in wrong else name: value for name, value in row.items()}


def _audio_name(digest: str) -> str:
    return f"{digest[:2]}/{digest}.wav"


def _copy_audio(context: Context, dataset: Dataset, output: OutputFolder, audio: Path, wanted: dict[str, Clip]) -> None:
    subfolder = audio.relative_to(output.path).as_posix()

    def is_unchanged(path: str) -> bool | None:
        file, name = output.path / path, path.removeprefix(f"{subfolder}/")

        def verify() -> bool:
            return (
                file.read_bytes() == _wav_of(dataset, wanted[name]) if name in wanted else is_as_made(file, file.stem)
            )

        return output.matches(int(file.stem, 16), file.stat(), verify) if _OWN_AUDIO.fullmatch(name) else None

    present = {path.removeprefix(f"{subfolder}/") for path in output.tidy([subfolder], is_unchanged)}
    todo = {name: clip for name, clip in wanted.items() if name not in present}
    files.require_space(output.path, sum(clip.bytes for clip in todo.values()), "The export")
    with context.progress("Copying", len(todo)) as meter:
        for name, clip in todo.items():
            files.write_bytes(audio / name, _wav_of(dataset, clip))
            output.note_verified(int(clip.digest, 16), (audio / name).stat())
            meter.advance()
            context.check()
    output.save_verified()
    for name in present - wanted.keys():
        if output.contains(audio / name):
            (audio / name).unlink()


def _wav_of(dataset: Dataset, clip: Clip) -> bytes:
    """An edited clip may have been saved at any rate and depth, and is brought to those of the rest."""
    if not clip.edited_from:
        return dataset.clip_file(clip).read_bytes()
    rate = dataset.settings.sample_rate
    audio, frames = wav.read_clip(dataset.clip_file(clip), rate), round(clip.duration * rate)
    wav.pack_pcm16(packed := BytesIO(), wav.to_pcm16(np.pad(audio, (0, max(0, frames - len(audio))))[:frames]), rate)
    return packed.getvalue()


def _write_lhotse(dataset: Dataset, folder: Path, output: OutputFolder) -> None:
    rate = dataset.settings.sample_rate

    def cuts() -> Iterator[files.JsonObject]:
        for row in _kept_rows(dataset):
            samples = round(row["duration"] * rate)
            whole = {"id": row["id"], "start": 0, "duration": samples / rate, "channel": 0}
            source = {"type": "file", "channels": [0], "source": str(folder / "audio" / _audio_name(row["digest"]))}
            recording = {"id": row["id"], "sources": [source], "sampling_rate": rate, "num_samples": samples}
            recording |= {"duration": samples / rate, "channel_ids": [0]}
            supervision = whole | {"recording_id": row["id"], "speaker": row["speaker"]}
            supervision |= {key: row[key] for key in ("text", "language") if row.get(key)}
            custom = {key: value for key, value in row.items() if key not in (*_INTERNAL, *supervision, "end")}
            supervision["custom"] = custom | {"source_start": row["start"], "source_end": row["end"]}
            yield whole | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}

    tables = ((cut["recording"] for cut in cuts()), (cut["supervisions"][0] for cut in cuts()), cuts())
    for name, rows in zip(_LHOTSE_FILES, tables, strict=True):
        with output.writing(folder / name) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
            # As ASCII: Lhotse reads these in the system's code page.
            packed.writelines(f"{json.dumps(row)}\n".encode() for row in rows)
