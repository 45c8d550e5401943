"""What the exports for libraries share: copies of the kept clips, and the manifest's rows for them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import is_as_made
from vcprep.dataset.records import Clip
from vcprep.exports.completion import mark_finished
from vcprep.exports.destination import claim, export_folder
from vcprep.exports.instructions import ExportResult, Reader
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import SET_ASIDE, OutputFolder
from vcprep.sources.columns import plain
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.transcripts.choosing import UNCHECKED
from vcprep.stages.transcripts.given import TEXT_COLUMNS
from vcprep.stages.transcripts.outcome import check_summary

_OWN_AUDIO = re.compile(r"[0-9a-f]{2}/[0-9a-f]{20}\.wav")
_SET_ASIDE = f"__{SET_ASIDE}"  # `datasets` loads every folder whose name does not begin so
INTERNAL = ("path", "digest", "bytes", "kept", "edited_from", "piece_of")


@dataclass(frozen=True)
class CorpusFormat:
    """What one library needs."""

    name: str
    audio: str  # the subfolder for the clips
    manifests: tuple[str, ...]
    write_manifests: Callable[[Dataset, OutputFolder], str]  # returns the Python that loads them
    needs_text = needs_language = False

    def export(self, context: Context, dataset: Dataset, folder: Path, reader: Reader) -> ExportResult:
        def has_its_clips() -> bool:
            present = {name for name, _ in files.list_files(folder / self.audio) if _OWN_AUDIO.fullmatch(name)}
            return 2 * len(present & {audio_name(clip.digest) for clip in dataset.clips()}) >= len(present)

        output, clips = export_folder(context, folder, _SET_ASIDE), kept_clips(dataset)
        claim(output, dataset, self.name, [folder / name for name in (self.audio, *self.manifests)], has_its_clips)
        _copy_audio(context, dataset, output, self.audio, clips)
        loading = self.write_manifests(dataset, output)
        mark_finished(folder)
        return ExportResult(
            format=self.name,
            folder=str(folder),
            clips=len(clips),
            seconds=round(sum(clip.duration for clip in clips), 2),
            notes=check_summary(dataset),
            command=[],
            next_step=f"Load it with: {loading}",
        )


def kept_rows(dataset: Dataset) -> Iterator[files.JsonObject]:
    return (_without_wrong_text(row) for row in MANIFEST.rows(dataset) if row["kept"])


def _without_wrong_text(row: files.JsonObject) -> files.JsonObject:
    """Rename the columns whose text does not match the audio, so that no loader takes them for the transcript."""
    is_heard = row.get("text_from") == "model" and not row.get("text_doubt")
    if row.get("text_check") != "differs" and row.get("text_doubt") != UNCHECKED:
        return row
    wrong = {name for name in row if plain(name) in (*TEXT_COLUMNS, "textspoken")}
    wrong -= {"text", "text_spoken"} if is_heard else set()
    return {f"source_{name}" if name in wrong else name: value for name, value in row.items()}


def audio_name(digest: str) -> str:
    """Name a clip by its digest: `datasets` would take a speaker or a file called "test" for a split."""
    return f"{digest[:2]}/{digest}.wav"


def _copy_audio(context: Context, dataset: Dataset, output: OutputFolder, audio: str, clips: Iterable[Clip]) -> None:
    folder, wanted = output.path, {f"{audio}/{audio_name(clip.digest)}": clip for clip in clips}

    def is_unchanged(name: str) -> bool | None:
        def verify() -> bool:
            return (
                file.read_bytes() == _wav_of(dataset, wanted[name]) if name in wanted else is_as_made(file, file.stem)
            )

        file, is_own = folder / name, _OWN_AUDIO.fullmatch(name.removeprefix(f"{audio}/"))
        return output.matches(int(file.stem, 16), file.stat(), verify) if is_own else None

    present = output.tidy([audio], is_unchanged)
    todo = {name: clip for name, clip in wanted.items() if name not in present}
    files.require_space(folder, sum(clip.bytes for clip in todo.values()), "The export")
    with context.progress("Copying", len(todo)) as meter:
        for name, clip in todo.items():
            files.write_bytes(folder / name, _wav_of(dataset, clip))
            output.note_verified(int(clip.digest, 16), (folder / name).stat())
            meter.advance()
            context.check()
    output.save_verified(len(wanted))
    for file in filter(output.contains, (folder / name for name in present - wanted.keys())):
        file.unlink()


def _wav_of(dataset: Dataset, clip: Clip) -> bytes:
    """Return a clip as a WAV file. An edited one is converted to the dataset's rate and to 16 bits."""
    if not clip.edited_from:
        return dataset.clip_file(clip).read_bytes()
    rate = dataset.settings.sample_rate
    audio, frames = wav.read_clip(dataset.clip_file(clip), rate), round(clip.duration * rate)
    wav.pack_pcm16(packed := BytesIO(), wav.to_pcm16(np.pad(audio, (0, max(0, frames - len(audio))))[:frames]), rate)
    return packed.getvalue()
