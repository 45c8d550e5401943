"""`tune` and `train`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vcprep import console, trainers
from vcprep.dataset.decisions import kept_clips
from vcprep.diagnosis.findings import worst_first
from vcprep.diagnosis.machine_rules import WRONG_TORCH, examine_machine
from vcprep.errors import VcprepError
from vcprep.machine.power import awake
from vcprep.machine.probe import probe_machine, read_machine
from vcprep.machine.record import Machine
from vcprep.parallel.executor import Workers
from vcprep.pipeline import StrPath, clips
from vcprep.pipeline.choices import check_choices, make_options, require_audio, with_flags
from vcprep.pipeline.curation import review
from vcprep.pipeline.measuring import device_picker
from vcprep.quality.report import write_report
from vcprep.trainers.base import TrainResult
from vcprep.trainers.builtin import torchrun_place
from vcprep.tuning import stage
from vcprep.tuning.config import Config, read_config
from vcprep.tuning.presets import load_preset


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
) -> Config:
    """Write config.json for this machine, or for the one whose record `machine` names."""
    with clips.open_sliced(dataset, Workers()) as opened:
        if not kept_clips(opened):
            require_audio(opened)
        adapter = trainers.adapter(trainer)(
            opened, make_options(trainer_path=trainer_path, trainer_python=trainer_python)
        )
        record = read_machine(Path(machine)) if machine else probe_machine(opened.root, adapter.python(required=False))
        for finding in worst_first(examine_machine(record)):
            console.say(str(finding))
        here = not machine and record.torch is not None
        return stage.tune(
            opened.root,
            adapter,
            record,
            preset_name=preset,
            device=device,
            is_this_machine=here,
            remeasure=remeasure,
        )


def train(
    dataset: StrPath | None = None,
    *,
    preset: StrPath | None = None,
    trainer: str = "builtin",
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    from_scratch: bool = False,
    encoder: StrPath | None = None,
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
) -> TrainResult | None:
    """Check the machine, make what is missing, tune and train. Under torchrun, only the first process gets a result."""
    if torchrun_place()[0]:
        from vcprep.voice.team import follow_torchrun

        follow_torchrun()
        return None
    options = make_options(
        trainer_path=trainer_path,
        trainer_python=trainer_python,
        encoder=encoder,
        allow_encoder_mismatch=allow_encoder_mismatch,
        from_scratch=from_scratch,
        max_steps=max_steps,
        max_minutes=max_minutes,
        dry_run=dry_run,
        name=name,
        model_rate=model_rate,
        pretrained=pretrained,
        epochs=epochs,
        save_every=save_every,
    )
    check_choices(trainer, preset, batch_size, num_workers).check_options(options)
    workers = Workers(jobs, cluster)
    with clips.open_sliced(dataset, workers) as opened, awake():
        config = read_config(opened.root)
        require_audio(opened)
        adapter = trainers.adapter(trainer)(opened, options)
        machine = probe_machine(opened.root, adapter.python(required=True))
        asked = stage.asked_before(config, machine)
        wanted = device or config.edits.get(trainer, {}).get("device") or (not preset and asked.get("device"))
        _stop_if_unfit(
            machine, wants_cpu=wanted == "cpu" or (bool(preset) and load_preset(str(preset)).device == "cpu")
        )
        adapter.check()
        console.say(str(review(opened, workers, exclude_flagged=exclude_flagged)))
        require_audio(opened, warn=False)
        adapter.clips = kept_clips(opened)
        config = stage.tune(opened.root, adapter, machine, preset_name=preset, device=device, only_if_stale=True)
        settings = with_flags(config.settings, adapter, machine, batch_size, num_workers)
        console.say(
            config.reasons["device"]
            if settings.device == config.tuned["device"]
            else f"Training on {settings.device}, as asked."
        )
        # Another trainer's GPU is no use to vcprep's own torch, which may be a different build.
        on = (
            settings.device if trainer == "builtin" and settings.processes == 1 else device if device == "cpu" else None
        )
        try:
            adapter.prepare(settings, workers, device_picker(on, workers))
            return adapter.train(settings)
        finally:
            with suppress(OSError):
                write_report(opened)


def _stop_if_unfit(machine: Machine, *, wants_cpu: bool) -> None:
    for finding in worst_first(examine_machine(machine)):
        if finding.severity == "error" and not (wants_cpu and finding.id in WRONG_TORCH):
            anyway = "\nOr add --device cpu to train slowly without it." if finding.id in WRONG_TORCH else ""
            raise VcprepError(f"{finding.message}\n{finding.fix}{anyway}")
        console.say(str(finding))
