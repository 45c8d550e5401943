"""The `tune` and `train` commands."""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vcprep import trainers
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.diagnosis.findings import worst_first
from vcprep.diagnosis.machine_rules import WRONG_TORCH, examine_machine
from vcprep.errors import Cancelled, VcprepError
from vcprep.pipeline.installing import provide
from vcprep.pipeline.session import begin, on_device, require_audio, working_on, writing
from vcprep.pipeline.voice_choice import choose_voice, review_for_trainer
from vcprep.runtime import StrPath, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.power import awake
from vcprep.runtime.machine.probe import probe_machine, read_machine
from vcprep.runtime.machine.record import Machine
from vcprep.sizing.cost import Settings
from vcprep.sizing.presets import load_preset
from vcprep.stages.features.precision import measuring_meanwhile
from vcprep.stages.report.page import write_report
from vcprep.trainers.base import Trainer, TrainOptions, TrainResult
from vcprep.trainers.builtin import torchrun_rank_and_size
from vcprep.tuning import tuner
from vcprep.tuning.config import Config, read_config
from vcprep.tuning.tuner import TuneOptions

_ENOUGH_S = 300


def tune(
    dataset: StrPath | None = None,
    *,
    preset: StrPath | None = None,
    trainer: str = "builtin",
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    machine: StrPath | None = None,
    device: str | None = None,
    remeasure: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> Config:
    """Write config.json for this machine, or for the one whose record `machine` names."""
    context = begin(on_event, cancel, device=device)
    options = TrainOptions(trainer_path=trainer_path, trainer_python=trainer_python)
    tuning = TuneOptions(preset=preset, device=device, remeasure=remeasure)
    with working_on(context, dataset) as opened:
        if not kept_clips(opened):
            require_audio(opened)
        adapter = trainers.for_dataset(trainer, context, opened, options)
        record = read_machine(Path(machine)) if machine else probe_machine(opened.root, adapter.python(required=False))
        for finding in worst_first(examine_machine(record)):
            context.say(str(finding))
        here = not machine and record.torch is not None
        return tuner.tune(context, opened.root, adapter, record, tuning, is_this_machine=here)


def train(
    dataset: StrPath | None = None,
    *,
    preset: StrPath | None = None,
    trainer: str = "builtin",
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    yes: bool = False,
    voice: StrPath | None = None,
    from_scratch: bool = False,
    encoder: StrPath | None = None,
    precision: str | None = None,
    allow_encoder_mismatch: bool = False,
    exclude_flagged: bool = False,
    device: str | None = None,
    batch_size: int | None = None,
    num_workers: int | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    dry_run: bool = False,
    name: str | None = None,
    model_rate: str | None = None,
    pretrained: Sequence[StrPath] | None = None,
    epochs: int | None = None,
    save_every: int | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> TrainResult | None:
    """Check the machine, make what is missing, tune and train. Under torchrun, only the first process gets a result."""
    context = begin(on_event, cancel, device=device, jobs=jobs, cluster=cluster)
    options = TrainOptions(
        trainer_path=trainer_path,
        trainer_python=trainer_python,
        from_scratch=from_scratch,
        encoder=encoder,
        precision=precision,
        allow_encoder_mismatch=allow_encoder_mismatch,
        exclude_flagged=exclude_flagged,
        max_steps=max_steps,
        max_minutes=max_minutes,
        dry_run=dry_run,
        name=name,
        model_rate=model_rate,
        pretrained=pretrained,
        epochs=epochs,
        save_every=save_every,
    )
    tuning = TuneOptions(preset=preset, device=device, batch_size=batch_size, num_workers=num_workers)
    trainers.check_options(trainer, options)
    provide(context, trainer, options, find_dataset(dataset), yes=yes)
    return train_dataset(context, dataset, trainer, options, tuning, voice)


def train_dataset(
    context: Context,
    dataset: StrPath | None,
    trainer: str,
    options: TrainOptions,
    tuning: TuneOptions,
    voice: StrPath | None = None,
) -> TrainResult | None:
    if torchrun_rank_and_size()[0]:
        from vcprep.voice.training.distributed import follow_torchrun

        follow_torchrun()
        return None
    with awake():
        choose_voice(context, dataset, voice)
    with working_on(context, dataset) as opened, awake():
        require_audio(opened)
        adapter = trainers.for_dataset(trainer, context, opened, options)
        with measuring_meanwhile():
            machine = probe_machine(opened.root, adapter.python(required=True))
        settings = _check_and_tune(context, opened, adapter, options, tuning, machine)
        # Another trainer's GPU is no use to vcprep's own torch, which may be a different build.
        is_own = trainer == "builtin" and settings.processes == 1
        wanted = settings.device if is_own else "cpu" if tuning.device == "cpu" else None
        adapter.context = on_device(context, wanted, machine if machine.python == sys.executable else None)
        try:
            adapter.prepare(settings)
            return adapter.train(settings)
        finally:
            with suppress(OSError, Cancelled), writing(context, opened):
                write_report(context, opened)


def _check_and_tune(
    context: Context, dataset: Dataset, adapter: Trainer, options: TrainOptions, tuning: TuneOptions, machine: Machine
) -> Settings:
    """Check the machine, the trainer and the clips, and tune."""
    config = read_config(dataset.root)
    if (seconds := sum(clip.duration for clip in adapter.clips)) < _ENOUGH_S:
        context.warn(
            f"Only {wording.span(seconds)} of audio: enough to try, but expect a rough voice. "
            "Ten minutes or more is good."
        )
    earlier = None if tuning.preset else tuner.asked_before(config, machine).get("device")
    wanted = tuning.device or config.edits.get(adapter.name, {}).get("device") or earlier
    by_preset = bool(tuning.preset) and load_preset(str(tuning.preset)).device == "cpu"
    _stop_if_unfit(context, machine, wants_cpu=wanted == "cpu" or by_preset)
    adapter.check()
    with writing(context, dataset):
        context.say(str(review_for_trainer(context, dataset, exclude_flagged=options.exclude_flagged)))
        require_audio(dataset)
        adapter.clips = kept_clips(dataset)
    config = tuner.tune(context, dataset.root, adapter, machine, tuning, only_if_stale=True)
    settings = tuner.with_flags(context, config.settings, adapter, machine, tuning)
    as_tuned = settings.device == config.tuned["device"]
    context.say(config.reasons["device"] if as_tuned else f"Training on {settings.device}, as asked.")
    return settings


def _stop_if_unfit(context: Context, machine: Machine, *, wants_cpu: bool) -> None:
    for finding in worst_first(examine_machine(machine)):
        if finding.severity == "error" and not (wants_cpu and finding.id in WRONG_TORCH):
            anyway = "\nOr add --device cpu to train slowly without it." if finding.id in WRONG_TORCH else ""
            raise VcprepError(f"{finding.message}\n{finding.fix}{anyway}")
        context.say(str(finding))
