"""`convert`."""

import math
import threading
from dataclasses import replace
from pathlib import Path

from vcprep.conversion import songs
from vcprep.conversion.job import ConversionJob, ConvertResult
from vcprep.conversion.outputs import plan_outputs
from vcprep.conversion.progress import progress_in
from vcprep.dataset.records import track_number
from vcprep.errors import UsageError, VcprepError
from vcprep.models import separator
from vcprep.pipeline.session import begin
from vcprep.runtime import StrPath, files
from vcprep.runtime.events import Listener
from vcprep.runtime.temporary import scratch_folder
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.inference.opening import open_model
from vcprep.version import __version__


def convert(
    model: StrPath,
    source: StrPath,
    output: StrPath,
    *,
    trainer: str | None = None,
    checkpoint: int | None = None,
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    speaker: str | None = None,
    transpose: float | None = None,
    separate: bool = False,
    format: str | None = None,
    sample_rate: int | None = None,
    track: int | str | None = None,
    encoder: StrPath | None = None,
    device: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> ConvertResult:
    """Turn the file or folder `source` into the voice of `model`, a dataset, a model file or a pack.

    Of a dataset, `trainer` and the step `checkpoint` choose another than the latest trainer's chosen model.
    With `separate`, only the voice in a song is converted, and the band is mixed back in.
    Each output has its recording's format and rate, unless `format`, `sample_rate` or the output's name says otherwise.
    """
    context = begin(on_event, cancel, device=device)
    if transpose is not None and not (math.isfinite(transpose) and abs(transpose) <= 48):
        raise UsageError(f"--transpose is in semitones, from -48 to 48, and cannot be {transpose}.")
    if sample_rate is not None and not 8000 <= sample_rate <= 192000:
        raise UsageError(f"--sample-rate must be from 8000 to 192000, not {sample_rate}.")
    wanted_track, where = track_number(track), TrainOptions(trainer_path=trainer_path, trainer_python=trainer_python)
    with scratch_folder() as unpacked:
        opened = open_model(context, Path(model), unpacked, trainer, checkpoint, where, device)
        speaker = _chosen_speaker(opened.speakers, speaker)
        targets, writing = plan_outputs(context, Path(source), Path(output), format and format.lower().lstrip("."))
        weights_id = files.checksum(opened.file)
        weights = separator.find_weights(context) if separate else None
        converter = opened.load(context, speaker, str(encoder) if encoder else None)
    result = ConvertResult(speaker=speaker, files=[], problems=[])
    has_events = songs.has_event_model(context)
    recipe = repr((__version__, weights_id, speaker, encoder, transpose, separate, sample_rate, wanted_track))
    with progress_in(Path(output) if Path(source).is_dir() else None) as progress:
        job = ConversionJob(context, converter, writing, result, weights, has_events, sample_rate, progress, recipe)
        job.convert_all([(replace(each, track=wanted_track), target) for each, target in targets], transpose)
    if not result.files:
        raise VcprepError(f"Nothing could be converted.\n{result}")
    return result


def _chosen_speaker(speakers: list[str], name: str | None) -> str:
    if name in speakers or (name is None and len(speakers) == 1):
        return name or speakers[0]
    what = "This model has several voices" if name is None else f"This model has no voice called {name!r}"
    raise UsageError(f"{what}. Choose with --speaker: {', '.join(speakers)}.")
