"""`convert`."""

import math
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from vcprep.audio import wav
from vcprep.audio.reader import scan_here
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import track_number
from vcprep.errors import UnusableAudioError, UsageError, VcprepError
from vcprep.models import separator
from vcprep.models.hub import DEFAULT_ENCODER, find_encoder
from vcprep.pipeline import StrPath, songs
from vcprep.pipeline.conversion_outputs import Writing, plan_outputs, write_sound
from vcprep.pipeline.session import begin
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.devices import CPU
from vcprep.runtime.machine.drivers import find_gpus
from vcprep.runtime.machine.limits import usable_cores
from vcprep.runtime.shell import shown
from vcprep.runtime.temporary import scratch_folder
from vcprep.sources.opening import probe_source
from vcprep.sources.source import Source, blame_file
from vcprep.voice.model.archive import MODEL_FILE
from vcprep.voice.model.description import describe
from vcprep.voice.model.frames import RATE_HZ
from vcprep.voice.training.checkpoints import checkpoint_paths

if TYPE_CHECKING:
    from vcprep.voice.inference.conversion import Converter

_LISTED = 10


class Converted(TypedDict):
    source: str
    output: str
    seconds: float
    semitones: float
    sung: bool


class Unconverted(TypedDict):
    source: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ConvertResult:
    speaker: str
    files: list[Converted]
    problems: list[Unconverted]

    def __str__(self) -> str:
        lines = [
            f"{row['output']}  ({wording.span(row['seconds'])}, pitch {row['semitones']:+.1f} semitones"
            f"{': singing, so whole octaves' if row['sung'] else ''})"
            for row in self.files[:_LISTED]
        ]
        lines += [f"{row['source']}: {row['reason']}" for row in self.problems]
        return "\n".join([*lines, f"{wording.count(len(self.files), 'file')} converted to {self.speaker}."])


def convert(
    model: StrPath,
    source: StrPath,
    output: StrPath,
    *,
    speaker: str | None = None,
    transpose: float | None = None,
    separate: bool = False,
    track: int | str | None = None,
    encoder: StrPath | None = None,
    device: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> ConvertResult:
    """Turn the file or folder `source` into the voice of `model`, a dataset, a model file or a checkpoint.

    With `separate`, only the voice in a song is converted, and the band is mixed back in.
    """
    context = begin(locals())
    if transpose is not None and not (math.isfinite(transpose) and abs(transpose) <= 48):
        raise UsageError(f"--transpose is in semitones, from -48 to 48, and cannot be {transpose}.")
    path, wanted_track = _model_file(Path(model)), track_number(track)
    about = describe(path)
    number = _speaker_number(about.speakers, speaker)
    targets, writing = plan_outputs(context, Path(source), Path(output))
    weights = separator.find_weights(context) if separate else None
    found = find_encoder(context, str(encoder or about.encoder or _encoder_beside(path)))
    if not found.made(about.encoder_key):
        raise VcprepError(
            f"This model was trained on {about.encoder or 'another encoder'}, and {found.name} has other weights. "
            "Name the same with --encoder."
        )
    with ThreadPoolExecutor(1) as pool:  # the probe waits for a child process, and the imports take as long
        choosing = pool.submit(context.device) if device or find_gpus() else None
        import torch

        from vcprep.models.content import load_encoder
        from vcprep.voice.inference.conversion import Converter
        from vcprep.voice.model.voice import Voice
    # With no card known to any driver or to torch, there is nothing for a probe to find.
    chosen = choosing.result() if choosing else context.device() if _sees_a_card(torch) else CPU
    assert chosen
    torch.set_num_threads(_threads())
    converter = Converter(Voice.load(path, torch.device(chosen.name)), number, load_encoder(found, chosen.name))
    result = ConvertResult(speaker=about.speakers[number], files=[], problems=[])
    hears_music = not separate and songs.can_hear_music(context)
    with context.progress("Converting", len(targets)) as meter:
        job = _Job(context, converter, writing, transpose, weights, chosen.name, hears_music, meter)
        for recording, target in targets:
            recording.track = wanted_track
            try:
                _convert_file(job, recording, target, result)
            except UnusableAudioError as error:
                result.problems.append({"source": recording.name, "reason": blame_file(error, recording)})
            except OSError as error:
                if error.errno in files.DISK_FULL or len(targets) == 1:
                    raise
                result.problems.append(
                    {"source": recording.name, "reason": f"{target} cannot be written: {error.strerror}"}
                )
    if not result.files:
        raise VcprepError(f"Nothing could be converted.\n{result}")
    return result


def _sees_a_card(torch: ModuleType) -> bool:
    return bool(torch.cuda.is_available() or torch.xpu.is_available() or torch.backends.mps.is_available())


def _threads() -> int:
    return min(usable_cores(), 8)


def _model_file(given: Path) -> Path:
    candidates = (given, given / "runs/builtin" / MODEL_FILE, given / MODEL_FILE)
    if path := next((path for path in candidates if path.is_file()), None):
        return path
    if kept := checkpoint_paths(given / "runs/builtin"):
        raise VcprepError(f"{given} has no model file, but a checkpoint will do. Name {kept[0]} in its place.")
    if is_dataset(given):
        raise VcprepError(f"{given} has no built-in model yet. Train one with: vcprep train {shown([given])}")
    raise VcprepError(f"{given} is neither a vcprep dataset nor a model file. Check the path.")


def _encoder_beside(checkpoint: Path) -> str:
    """An older checkpoint does not name its encoder, but its run's model and its dataset do."""
    with suppress(VcprepError, OSError):
        return str(describe(checkpoint.resolve().parent.parent / MODEL_FILE).encoder)
    root = next(filter(is_dataset, checkpoint.resolve().parents), None)
    return (root and Dataset(root).choices.encoder) or DEFAULT_ENCODER


def _speaker_number(speakers: list[str], name: str | None) -> int:
    if name in speakers or (name is None and len(speakers) == 1):
        return speakers.index(name) if name else 0
    what = "This model has several voices" if name is None else f"This model has no voice called {name!r}"
    raise UsageError(f"{what}. Choose with --speaker: {', '.join(speakers)}.")


@dataclass(frozen=True)
class _Job:
    context: Context
    converter: "Converter"
    writing: Writing
    transpose: float | None
    separator_weights: Path | None
    device: str
    hears_music: bool
    meter: Meter

    def advance(self, share: float) -> None:
        """Of one recording's conversion. Separating takes several times as long, and has the rest."""
        self.meter.advance(share * (0.2 if self.separator_weights else 1))
        self.context.check()


def _convert_file(job: _Job, recording: Source, target: Path, result: ConvertResult) -> None:
    from vcprep.voice.inference.conversion import survey

    with scratch_folder() as scratch:
        scanned = scan_here(probe_source(recording), scratch)
        for note in scanned.notes:
            job.context.say(f"{recording.name}: {note}.")
        if (seconds := scanned.frames / scanned.mono.info.sample_rate) < 0.05:
            raise UnusableAudioError(f"too short: {seconds:.2f} s")
        voice = scanned
        if job.separator_weights:
            voice = songs.separated(
                scanned, scratch, job.separator_weights, job.device, lambda share: job.advance(4 * share)
            )
        elif job.hears_music and songs.has_music(scanned):
            job.context.warn(
                f"{recording.name} has music in it, which would come out garbled. Add --separate to keep the band."
            )
        surveyed = survey(voice, _threads())
        pitch_map = job.converter.pitch_map(surveyed, job.transpose)
        if job.separator_weights and job.transpose is None and not pitch_map.sung:  # it must stay in the band's key
            pitch_map = job.converter.pitch_map(surveyed, 12 * round(pitch_map.semitones / 12))

        def blocks() -> Iterable[np.ndarray]:
            converted = job.converter.convert(voice, surveyed, pitch_map)
            for block in converted if voice is scanned else songs.with_band(converted, scanned, voice, surveyed):
                yield wav.to_pcm16(block)
                job.advance(len(block) / RATE_HZ / seconds)

        files.require_space(target.parent, 2 * RATE_HZ * seconds, f"Converting {recording.name}")
        with job.writing(target) as file:
            write_sound(file, target, blocks(), RATE_HZ, seconds)
    if job.separator_weights and pitch_map.semitones % 12:
        job.context.warn(f"{target.name}: the voice is moved by other than whole octaves, and the band is not.")
    semitones, sung = round(pitch_map.semitones, 2), pitch_map.sung
    result.files.append(
        Converted(source=recording.name, output=str(target), seconds=round(seconds, 2), semitones=semitones, sung=sung)
    )
    if scanned.shortfall:
        result.problems.append({"source": recording.name, "reason": f"{scanned.shortfall}; that much was converted"})
