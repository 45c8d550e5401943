"""`convert`."""

import math
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from vcprep.audio import wav
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.errors import UnusableAudioError, UsageError, VcprepError
from vcprep.models.hub import DEFAULT_ENCODER, find_encoder
from vcprep.pipeline import StrPath
from vcprep.pipeline.conversion_outputs import Writing, plan_outputs, write_sound
from vcprep.pipeline.session import begin
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.limits import usable_cores
from vcprep.runtime.shell import shown
from vcprep.runtime.temporary import scratch_folder
from vcprep.sources.source import Source
from vcprep.voice.model.analysis import RATE_HZ
from vcprep.voice.model.archive import MODEL_FILE
from vcprep.voice.model.description import describe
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
    encoder: StrPath | None = None,
    device: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> ConvertResult:
    """Turn the file or folder `source` into the voice of `model`, a dataset, a model file or a checkpoint."""
    context = begin(locals())
    if transpose is not None and not (math.isfinite(transpose) and abs(transpose) <= 48):
        raise UsageError(f"--transpose is in semitones, from -48 to 48, and cannot be {transpose}.")
    path = _model_file(Path(model))
    about = describe(path)
    number = _speaker_number(about.speakers, speaker)
    targets, writing = plan_outputs(context, Path(source), Path(output))
    found = find_encoder(context, str(encoder or about.encoder or _encoder_beside(path)))
    if not found.made(about.encoder_key):
        raise VcprepError(
            f"This model was trained on {about.encoder or 'another encoder'}, and {found.name} has other weights. "
            "Name the same with --encoder."
        )
    with ThreadPoolExecutor(1) as pool:  # the probe waits for a child process, and the imports take as long
        choosing = pool.submit(context.device)
        import torch

        from vcprep.models.content import load_encoder
        from vcprep.voice.inference.conversion import Converter
        from vcprep.voice.model.voice import Voice
    chosen = choosing.result()
    assert chosen
    torch.set_num_threads(_threads())
    converter = Converter(Voice.load(path, torch.device(chosen.name)), number, load_encoder(found, chosen.name))
    result = ConvertResult(speaker=about.speakers[number], files=[], problems=[])
    with context.progress("Converting", len(targets)) as meter:
        for recording, target in targets:
            try:
                _convert_file(context, converter, recording, target, writing, transpose, result, meter)
            except UnusableAudioError as error:
                result.problems.append({"source": recording.name, "reason": str(error)})
            except OSError as error:
                if error.errno in files.DISK_FULL or len(targets) == 1:
                    raise
                result.problems.append(
                    {"source": recording.name, "reason": f"{target} cannot be written: {error.strerror}"}
                )
    if not result.files:
        raise VcprepError(f"Nothing could be converted.\n{result}")
    return result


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


def _convert_file(
    context: Context,
    converter: "Converter",
    recording: Source,
    target: Path,
    writing: Writing,
    transpose: float | None,
    result: ConvertResult,
    meter: Meter,
) -> None:
    from vcprep.voice.inference.conversion import survey

    if recording.problem:
        raise UnusableAudioError(recording.problem)
    with scratch_folder() as scratch:
        scanned = scan_here(probe(Path(recording.path)), scratch)
        if (seconds := scanned.frames / scanned.mono.info.sample_rate) < 0.05:
            raise UnusableAudioError(f"too short: {seconds:.2f} s")
        surveyed = survey(scanned, _threads())
        pitch_map = converter.pitch_map(surveyed, transpose)

        def blocks() -> Iterable[np.ndarray]:
            for block in converter.convert(scanned, surveyed, pitch_map):
                yield wav.to_pcm16(block)
                meter.advance(len(block) / RATE_HZ / seconds)
                context.check()

        files.require_space(target.parent, 2 * RATE_HZ * seconds, f"Converting {recording.name}")
        with writing(target) as file:
            write_sound(file, target, blocks(), RATE_HZ, seconds)
    semitones, sung = round(pitch_map.semitones, 2), pitch_map.sung
    result.files.append(
        Converted(source=recording.name, output=str(target), seconds=round(seconds, 2), semitones=semitones, sung=sung)
    )
    if scanned.shortfall:
        result.problems.append({"source": recording.name, "reason": f"{scanned.shortfall}; that much was converted"})
