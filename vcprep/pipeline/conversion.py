"""`convert`."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import track_number
from vcprep.errors import UsageError, VcprepError
from vcprep.models import separator
from vcprep.models.hub import DEFAULT_ENCODER, find_encoder
from vcprep.pipeline import StrPath, songs
from vcprep.pipeline.conversion_job import ConversionJob, ConvertResult, conversion_threads
from vcprep.pipeline.conversion_outputs import plan_outputs
from vcprep.pipeline.session import begin
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.devices import CPU
from vcprep.runtime.machine.drivers import find_gpus
from vcprep.runtime.shell import shown
from vcprep.runtime.temporary import scratch_folder
from vcprep.voice.model.archive import MODEL_FILE
from vcprep.voice.model.description import describe
from vcprep.voice.training.checkpoints import checkpoint_paths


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
    torch.set_num_threads(conversion_threads())
    converter = Converter(Voice.load(path, torch.device(chosen.name)), number, load_encoder(found, chosen.name))
    result = ConvertResult(speaker=about.speakers[number], files=[], problems=[])
    with scratch_folder() as voices:
        job = ConversionJob(
            context, converter, writing, result, weights, chosen.name, songs.has_event_model(context), voices
        )
        job.convert_all([(replace(each, track=wanted_track), target) for each, target in targets], transpose)
    if not result.files:
        raise VcprepError(f"Nothing could be converted.\n{result}")
    return result


def _sees_a_card(torch: ModuleType) -> bool:
    return bool(torch.cuda.is_available() or torch.xpu.is_available() or torch.backends.mps.is_available())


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
