"""Export a dataset's clips for another trainer: re-cut to its limits, with pitch and content, and only what is new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vcprep.audio.levels import LevelMeter, frame_samples
from vcprep.audio.normalize import fade_edges
from vcprep.audio.wav import read_clip, resample
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.identity import identity
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.exports.inventory import FORMAT, Entry, Inventory
from vcprep.models import pitch
from vcprep.models.hub import EncoderSource
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.stages.cut.planner import plan_clips
from vcprep.stages.cut.vad import Activity, find_activity
from vcprep.stages.features.encoding import Encoding, encode_all
from vcprep.stages.features.records import PitchRecord, pitch_set

_VERSION = 1  # of how a piece is made


class Piece(NamedTuple):
    """A clip, or a part of one that is too long for the trainer."""

    name: str
    speaker: str
    number: int  # of its speaker
    validation: bool
    seconds: float = 0.0


class PieceData(NamedTuple):
    audio: np.ndarray  # (samples,) float32 at the trainer's rate, at the dataset's loudness
    content: np.ndarray  # (n, 768) float32, 50 per second
    track_hz: np.ndarray  # the whole clip's pitch
    start_s: float  # of the piece, in its clip

    def pitch_at(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pitch in Hz, with unvoiced gaps filled in, and whether each time is voiced."""
        f0_hz, voicing = pitch.at_times(self.track_hz, self.start_s + times_s)
        return f0_hz, voicing >= 0.5


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How one trainer wants a piece on disk. It is pickled for the workers."""

    sample_rate: int
    longest_s: float
    shortest_s: float
    validates: bool
    folders: tuple[str, ...]  # all that hold pieces
    bytes_per_second: int
    paths: Callable[[Piece], list[str]]  # the WAV first
    write: Callable[[Sequence[Path], Piece, PieceData], None]
    options: str = ""  # whatever else shapes the files

    @property
    def key(self) -> str:
        """Part of each piece's name: with another spelling, every stored export would be made again."""
        return f"_Layout(sample_rate={self.sample_rate}{self.options})"


@dataclass(frozen=True)
class Exported:
    pieces: list[Piece]
    speakers: dict[str, int]
    notes: list[str]


def export_pieces(
    context: Context, dataset: Dataset, clips: Sequence[Clip], folder: Path, layout: Layout, encoder: EncoderSource
) -> Exported:
    inventory = Inventory(folder, context.warn)
    # A speaker keeps its number from export to export, because checkpoints have learnt it.
    speakers = inventory.header.speakers or {}
    for name in sorted({clip.speaker for clip in clips}):
        speakers.setdefault(name, len(speakers))
    inventory.add([header := Entry(FORMAT, speakers, identity(dataset), dataset.root.name, encoder.precision)])
    present = inventory.tidy(layout.folders)
    held = {clip.id for clip in validation_clips(clips)} if layout.validates else set()
    if layout.validates and not held:
        raise VcprepError(
            "This trainer holds a clip back to validate on, so a speaker needs two clips. Add recordings."
        )
    recipe = f"{_VERSION}{layout.key}{encoder.filed_as}{encoder.normalize}{pitch_set(dataset).folder.name}"
    # A name hashes all that shapes the piece, so a trainer's cached spectrogram is never used for other audio.
    keys = {c.id: f"{speakers[c.speaker]}_{fingerprint(f'{c.id}{c.digest}{c.id in held}{recipe}', 16)}" for c in clips}
    stems = {clip.id: Piece(keys[clip.id], clip.speaker, speakers[clip.speaker], clip.id in held) for clip in clips}
    done = {row.key: row for row in inventory.rows}

    def pieces_of(clip: Clip) -> list[Piece]:
        stem = stems[clip.id]
        return [stem._replace(name=f"{stem.name}_{i}", seconds=s) for i, s in enumerate(done[stem.name].seconds or ())]

    def is_complete(clip: Clip) -> bool:
        return keys[clip.id] in done and all(present.issuperset(layout.paths(each)) for each in pieces_of(clip))

    def record(new_rows: list[Entry]) -> None:
        inventory.add(new_rows)
        done.update((row.key, row) for row in new_rows)
        meter.advance(len(new_rows))

    if todo := [clip for clip in clips if not is_complete(clip)]:
        seconds = sum(clip.duration for clip in todo)
        files.require_space(folder, seconds * layout.bytes_per_second, "The export")
        load = partial(_cut_clip, dataset.audio_root, pitch_set(dataset), layout)
        encoding = Encoding(encoder, load, partial(_write_pieces, folder, layout))
        with context.progress("Exporting", len(todo)) as meter:
            items, shared = [(clip, stems[clip.id]) for clip in todo], [dataset.root / MARKER]
            encode_all(context, encoding, items, lambda i: i[0].duration, record, shared=shared)
    pieces = [piece for clip in clips for piece in pieces_of(clip)]
    # Pieces of earlier exports go, and so do the spectrograms that a trainer cached beside ours.
    unwanted = present - {path for piece in pieces for path in layout.paths(piece)}
    inventory.finish([header, *(done[keys[clip.id]] for clip in clips)], unwanted)
    notes = []
    if recut := sum(len(done[key].seconds or ()) > 1 for key in keys.values()):
        notes.append(
            f"{wording.count(recut, 'clip')} re-cut at pauses to at most {layout.longest_s:g} s, with nothing lost"
        )
    if padded := sum(bool(done[key].padded) for key in keys.values()):
        notes.append(
            f"{wording.count(padded, 'clip')} lengthened with silence to {layout.shortest_s:g} s, "
            "so as not to be skipped"
        )
    return Exported(pieces, speakers, notes)


def validation_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Choose a few clips to validate on: the same each time, and never a speaker's only clip."""
    ranked = sorted(clips, key=lambda clip: clip.digest)
    lasts = {clip.speaker: clip.id for clip in ranked}
    return [clip for clip in ranked if lasts[clip.speaker] != clip.id][: min(4, 1 + len(clips) // 50)]


def cut_points(audio: np.ndarray, sample_rate: int, longest_s: float) -> list[int]:
    """Return sample positions from 0 to the end, at pauses, and at most `longest_s` apart."""
    if len(audio) <= longest_s * sample_rate:
        return [0, len(audio)]
    meter, hop = LevelMeter(sample_rate), frame_samples(sample_rate)
    meter.add(audio)
    track = meter.finish()
    frames = track.shape[1]
    # Declared as sound from end to end, so that the planner only cuts, and trims nothing.
    everything = Activity(np.array([[0, frames, 0]]), find_activity(track).dips)
    spans = plan_clips(everything, frames, int(longest_s * sample_rate / hop) - 1)
    return [*(start * hop for start, _ in spans), len(audio)]


class _Cut(NamedTuple):
    """A clip on its way through the encoder."""

    clip: Clip
    stem: Piece
    parts: list[np.ndarray]  # at the trainer's rate
    starts_s: list[float]
    track_hz: np.ndarray
    padded: bool


def _cut_clip(
    root: Path, pitches: FeatureSet[PitchRecord], layout: Layout, item: tuple[Clip, Piece]
) -> tuple[list[np.ndarray], _Cut]:
    (clip, stem), rate = item, layout.sample_rate
    audio = read_clip(root / clip.path, rate)
    edges = cut_points(audio, rate, layout.longest_s)
    parts = np.split(audio, edges[1:-1])
    for part in parts if len(parts) > 1 else []:
        fade_edges(part, rate)
    shortest = round(layout.shortest_s * rate)
    padded = any(len(part) < shortest for part in parts)
    parts = [np.pad(part, (0, max(0, shortest - len(part)))) for part in parts]
    track_hz = np.append(pitches.load(clip.digest), 0)  # a closing 0 keeps any added silence unvoiced
    cut = _Cut(clip, stem, parts, [edge / rate for edge in edges[:-1]], track_hz, padded)
    return [resample(part, rate, pitch.RATE_HZ) for part in parts], cut


def _write_pieces(folder: Path, layout: Layout, cut: _Cut, contents: list[np.ndarray]) -> Entry:
    checksums: dict[str, int] = {}
    for index, (part, start_s, content) in enumerate(zip(cut.parts, cut.starts_s, contents, strict=True)):
        piece = cut.stem._replace(name=f"{cut.stem.name}_{index}")
        data = PieceData(part, content.astype(np.float32), cut.track_hz, start_s)
        layout.write([folder / path for path in layout.paths(piece)], piece, data)
        checksums |= {path: files.checksum(folder / path) for path in layout.paths(piece)}
    seconds = [round(len(part) / layout.sample_rate, 4) for part in cut.parts]
    return Entry(key=cut.stem.name, clip=cut.clip.id, seconds=seconds, padded=cut.padded, checksums=checksums)
