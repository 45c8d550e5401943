"""`export`."""

import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vcprep import trainers
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.errors import UsageError, VcprepError
from vcprep.exports import FORMATS, format_called
from vcprep.exports.instructions import ExportResult, Reader
from vcprep.pipeline.session import begin, on_device, reading, require_audio, writing
from vcprep.pipeline.transcribing import give_texts
from vcprep.pipeline.voice_choice import choose_voice, review_for_trainer
from vcprep.runtime import StrPath
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.builds import BACKENDS, TORCH_VERSION, best_card
from vcprep.runtime.machine.devices import choose_device
from vcprep.runtime.machine.named import USUAL_RENTED
from vcprep.runtime.machine.probe import probe_machine, read_machine
from vcprep.runtime.machine.record import Machine, Torch
from vcprep.runtime.validation import validated
from vcprep.sizing.presets import load_preset
from vcprep.stages.features.pitch import ensure_pitch
from vcprep.stages.features.precision import measuring_meanwhile
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.external import External
from vcprep.tuning import tuner
from vcprep.tuning.config import read_config
from vcprep.tuning.tuner import TuneOptions

_THIS_OS = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


def export(
    dataset: StrPath,
    dest: StrPath,
    *,
    to: str,
    voice: StrPath | None = None,
    encoder: StrPath | None = None,
    precision: str | None = None,
    allow_encoder_mismatch: bool = False,
    exclude_flagged: bool = False,
    from_scratch: bool = False,
    preset: StrPath | None = None,
    machine: StrPath | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    num_workers: int | None = None,
    name: str | None = None,
    model_rate: str | None = None,
    pretrained: Sequence[StrPath] | None = None,
    epochs: int | None = None,
    save_every: int | None = None,
    jobs: int | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> ExportResult:
    """Write the kept clips to `dest` as a folder that the trainer or library `to` can use as it is.

    `machine` is the one that will train: the name of its card, or the file of its record.
    """
    if to not in (known := (*trainers.PROGRAMS, *FORMATS)):
        raise UsageError(f"There is no export called {to!r}. Choose from {', '.join(known)}.")
    context = begin(on_event, cancel, device=device, jobs=jobs)
    options = TrainOptions(
        encoder=encoder,
        precision=precision,
        allow_encoder_mismatch=allow_encoder_mismatch,
        exclude_flagged=exclude_flagged,
        from_scratch=from_scratch,
        name=name,
        model_rate=model_rate,
        pretrained=pretrained,
        epochs=epochs,
        save_every=save_every,
    )
    tuning = TuneOptions(preset=preset, device=device, batch_size=batch_size, num_workers=num_workers)
    dest, named = Path(dest).resolve(), read_machine(Path(machine)) if machine else None
    choose_voice(context, dataset, voice)
    with reading(context, dataset) as opened:
        if (
            dest.is_file()
            or dest == opened.audio_root
            or any(
                dest.is_relative_to(opened.audio_root / own)
                for own in ("clips", "features", "records", "uncut", "edited")
            )
        ):
            raise VcprepError(f"{dest} cannot take an export. Choose a new folder beside the dataset.")
        with writing(context, opened):
            if exclude_flagged or to in FORMATS or opened.choices.selection or opened.settings.best:
                review_for_trainer(context, opened, exclude_flagged=exclude_flagged)
            else:
                ensure_pitch(context, opened, kept_clips(opened))
        if not kept_clips(opened):
            require_audio(opened)
        if to in FORMATS:
            wanted = format_called(to)
            give_texts(context, opened, needs_language=wanted.needs_language, only_checks=not wanted.needs_text)
            return wanted.export(context, opened, dest, Reader(named.os if named else _THIS_OS))
        trainers.check_options(to, options)
        adapter = External(trainers.program_called(to), context, opened, options, dest)
        adapter.check()
        planned = named or _planned_machine(opened, to)
        with measuring_meanwhile():
            record = planned or probe_machine(opened.root)
        adapter.context = on_device(context, "cpu" if device == "cpu" else None, None if planned else record)
        if not (named or device == "cpu" or (preset and load_preset(str(preset)).device == "cpu")):
            record = _with_a_gpu(context, record, adapter.cost("medium").gpu_kinds)
        try:
            config = tuner.tune(context, opened.root, adapter, record, tuning, is_this_machine=False)
        except VcprepError as error:
            raise type(error)(f"{error} If it will train on another computer, name its card with --machine.") from None
        settings = tuner.with_flags(context, config.settings, adapter, record, tuning)
        adapter.prepare(settings)
        return adapter.export(settings)


def _with_a_gpu(context: Context, machine: Machine, kinds: Sequence[str]) -> Machine:
    """Return this machine if the trainer can use a card of it, and otherwise a usual rented one."""
    if not choose_device(machine).gpu and (card := best_card(machine)):  # the trainer has a torch of its own
        machine = replace(machine, torch=Torch(TORCH_VERSION, BACKENDS[card.vendor]))
    if choose_device(machine).kind in kinds:
        return machine
    context.say(
        f"There is no GPU here that this trainer can use, so the export is planned for a rented {USUAL_RENTED} on "
        'Linux. Name another card with --machine, such as "RTX 4090", or plan for this computer with --device cpu.'
    )
    return read_machine(Path(USUAL_RENTED))


def _planned_machine(dataset: Dataset, trainer: str) -> Machine | None:
    """The machine that `tune` last planned this trainer for."""
    config = read_config(dataset.root)
    return (
        validated(Machine, config.machine, dataset.root / "config.json", "machine.")
        if config.trainer == trainer
        else None
    )
