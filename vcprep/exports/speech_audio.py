"""The `wavs/` folder of a text-to-speech export: the clips at the trainer's rate."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

from vcprep.audio import wav
from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import Journal
from vcprep.dataset.records import Clip
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.parallel.executor import batches
from vcprep.stages.features.fill import LIGHT_WORKER_BYTES

AUDIO, JOURNAL = "wavs", ".vcprep-audio.jsonl"
_TASK_S = 300


@dataclass(frozen=True)
class _Written:
    name: str
    digest: str  # of its clip
    checksum: int


def _journal(folder: Path) -> Journal[_Written]:
    return Journal(folder / JOURNAL, _Written)


def has_audio(folder: Path) -> bool:
    return any(_journal(folder).read())


def write_audio(context: Context, dataset: Dataset, output: OutputFolder, clips: Sequence[Clip], rate_hz: int) -> None:
    """Resample the clips that the folder lacks, and delete the unchanged files that are no longer wanted."""
    journal, audio = _journal(output.path), output.path / AUDIO
    known, wanted = {each.name: each for each in journal.read()}, {f"{clip.id}.wav": clip for clip in clips}

    def is_unchanged(path: str) -> bool | None:
        if record := known.get(name := path.removeprefix(f"{AUDIO}/")):
            return output.has_checksum(audio / name, record.checksum)
        if clip := wanted.get(name):  # a killed export may have written it and not recorded it
            return (audio / name).read_bytes() == _packed(dataset.clip_file(clip), rate_hz)
        return None

    sound: dict[str, _Written] = {}
    for name in known.keys() & {path.removeprefix(f"{AUDIO}/") for path in output.tidy([AUDIO], is_unchanged)}:
        if name in wanted and wanted[name].digest == known[name].digest:
            sound[name] = known[name]
        elif output.contains(audio / name):
            (audio / name).unlink()

    def note(records: list[_Written]) -> None:
        journal.append(records)
        for each in records:
            sound[each.name] = each
            output.note_verified(each.checksum, (audio / each.name).stat())
        meter.advance(len(records))

    if todo := [clip for name, clip in wanted.items() if name not in sound]:
        files.require_space(output.path, 2 * rate_hz * sum(clip.duration for clip in todo), "The export")
        with context.pool(worker_bytes=LIGHT_WORKER_BYTES) as pool, context.progress("Resampling", len(todo)) as meter:
            groups = batches(todo, lambda clip: clip.duration, _TASK_S)
            pool.run_tasks((partial(_write, dataset.audio_root, audio, rate_hz, group) for group in groups), note)
    journal.rewrite(sound[name] for name in sorted(sound))
    output.save_verified(len(sound))


def _packed(path: Path, rate_hz: int) -> bytes:
    wav.pack_pcm16(packed := BytesIO(), wav.to_pcm16(wav.read_clip(path, rate_hz)), rate_hz)
    return packed.getvalue()


def _write(root: Path, audio: Path, rate_hz: int, clips: Sequence[Clip]) -> list[_Written]:
    written = []
    for clip in clips:
        files.write_bytes(audio / f"{clip.id}.wav", data := _packed(root / clip.path, rate_hz))
        written.append(_Written(f"{clip.id}.wav", clip.digest, zlib.crc32(data)))
    return written
