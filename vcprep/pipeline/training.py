"""`tune`, `train`, `export`, `run` and `demo`."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from vcprep import console, files, trainers
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.diagnosis.findings import worst_first
from vcprep.diagnosis.machine_rules import WRONG_TORCH, examine_machine
from vcprep.errors import UsageError, VcprepError
from vcprep.machine.devices import choose_device
from vcprep.machine.power import awake
from vcprep.machine.probe import probe_machine, read_machine
from vcprep.machine.record import Machine
from vcprep.parallel.executor import Workers
from vcprep.pipeline import StrPath, clips
from vcprep.pipeline.curation import review
from vcprep.pipeline.measuring import device_picker
from vcprep.quality.report import write_report
from vcprep.trainers import corpora
from vcprep.trainers.base import Options, Trainer, TrainResult
from vcprep.trainers.builtin import torchrun_place
from vcprep.trainers.external import ExportResult, External
from vcprep.tuning import stage
from vcprep.tuning.config import Config, read_config
from vcprep.tuning.cost import Budget, Settings
from vcprep.tuning.presets import load_preset

_LEAST_S = 15
_ENOUGH_S = 300


def _options(**given: Any) -> Options:
    for key, convert in (("trainer_path", Path), ("trainer_python", str), ("encoder", str)):
        if given.get(key) is not None:
            given[key] = convert(given[key])
    if given.get("pretrained"):
        given["pretrained"] = tuple(map(Path, given["pretrained"]))
    return Options(**given)


def _require_audio(dataset: Dataset, *, warn: bool = True) -> None:
    seconds = sum(clip.duration for clip in kept_clips(dataset))
    if seconds < _LEAST_S:
        raise VcprepError(
            f"{dataset.root} has only {int(seconds)} s of kept audio, too little to train on. Half a minute is enough "
            "to try, and ten minutes makes a voice. Add recordings to RAW and slice again, or take back excluded clips."
        )
    if warn and seconds < _ENOUGH_S:
        console.warn(
            f"Only {console.span(seconds)} of audio: enough to try, but expect a rough voice. "
            "Ten minutes or more is good."
        )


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
            _require_audio(opened)
        adapter = trainers.adapter(trainer)(opened, _options(trainer_path=trainer_path, trainer_python=trainer_python))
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
    options = _options(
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
    _check_choices(trainer, preset, batch_size, num_workers).check_options(options)
    workers = Workers(jobs, cluster)
    with clips.open_sliced(dataset, workers) as opened, awake():
        config = read_config(opened.root)
        _require_audio(opened)
        adapter = trainers.adapter(trainer)(opened, options)
        machine = probe_machine(opened.root, adapter.python(required=True))
        asked = stage.asked_before(config, machine)
        wanted = device or config.edits.get(trainer, {}).get("device") or (not preset and asked.get("device"))
        _stop_if_unfit(
            machine, wants_cpu=wanted == "cpu" or (bool(preset) and load_preset(str(preset)).device == "cpu")
        )
        adapter.check()
        console.say(str(review(opened, workers, exclude_flagged=exclude_flagged)))
        _require_audio(opened, warn=False)
        adapter.clips = kept_clips(opened)
        config = stage.tune(opened.root, adapter, machine, preset_name=preset, device=device, only_if_stale=True)
        settings = _with_flags(config.settings, adapter, machine, batch_size, num_workers)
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


def _check_choices(
    trainer: str, preset: StrPath | None, batch_size: int | None, num_workers: int | None
) -> type[Trainer]:
    if preset:
        load_preset(str(preset))
    if (batch_size is not None and batch_size < 1) or (num_workers or 0) < 0:
        raise UsageError("--batch-size must be 1 or more, and --num-workers 0 or more.")
    return trainers.adapter(trainer)


def _stop_if_unfit(machine: Machine, *, wants_cpu: bool) -> None:
    for finding in worst_first(examine_machine(machine)):
        if finding.severity == "error" and not (wants_cpu and finding.id in WRONG_TORCH):
            anyway = "\nOr add --device cpu to train slowly without it." if finding.id in WRONG_TORCH else ""
            raise VcprepError(f"{finding.message}\n{finding.fix}{anyway}")
        console.say(str(finding))


def _with_flags(
    settings: Settings, adapter: Trainer, machine: Machine, batch_size: int | None, num_workers: int | None
) -> Settings:
    cost = adapter.cost(settings.model_size)
    settings = replace(settings, batch_size=batch_size or settings.batch_size)
    if num_workers is not None:
        settings = replace(
            settings, num_workers=num_workers, data_on_device=settings.data_on_device and not num_workers
        )
    if settings.num_workers != (allowed := cost.fixed_workers or max(cost.fewest_workers, settings.num_workers)):
        console.warn(f"{adapter.name} cannot run with {settings.num_workers} workers, and gets {allowed}.")
        settings = replace(settings, num_workers=allowed)
    if batch_size or num_workers:
        free = Budget.everything_free(machine, choose_device(machine, settings.device), settings.processes)
        stage.warn_if_too_large(settings, cost, free, "The values that you gave")
    return settings


def export(
    dataset: StrPath,
    dest: StrPath,
    *,
    to: str,
    encoder: StrPath | None = None,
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
) -> ExportResult:
    """Write the kept clips to `dest` as a folder that the trainer or library `to` can use as it is."""
    if to not in (known := (*trainers.NAMES[1:], *corpora.FORMATS)):
        raise UsageError(f"There is no export called {to!r}. Choose from {', '.join(known)}.")
    options = _options(
        encoder=encoder,
        allow_encoder_mismatch=allow_encoder_mismatch,
        from_scratch=from_scratch,
        name=name,
        model_rate=model_rate,
        pretrained=pretrained,
        epochs=epochs,
        save_every=save_every,
    )
    workers, dest = Workers(jobs), Path(dest).resolve()
    with clips.open_sliced(dataset, workers) as opened:
        if (
            dest.is_file()
            or dest == opened.root
            or any(dest.is_relative_to(opened.root / own) for own in ("clips", "features", "records"))
        ):
            raise VcprepError(f"{dest} cannot take an export. Choose a new folder beside the dataset.")
        if exclude_flagged or to in corpora.FORMATS:
            review(opened, workers, exclude_flagged=exclude_flagged)
        if not kept_clips(opened):
            _require_audio(opened)
        if to in corpora.FORMATS:
            return corpora.export_corpus(opened, dest, to)
        adapter = _check_choices(to, preset, batch_size, num_workers)(opened, options)
        assert isinstance(adapter, External)
        adapter.destination = dest
        adapter.check()
        record = read_machine(Path(machine)) if machine else _planned_machine(opened, to) or probe_machine(opened.root)
        try:
            config = stage.tune(opened.root, adapter, record, preset_name=preset, device=device, is_this_machine=False)
        except VcprepError as error:
            raise type(error)(
                f"{error} If it will train on another computer, add --machine FILE, from `vcprep "
                "doctor --save-machine` there."
            ) from None
        settings = _with_flags(config.settings, adapter, record, batch_size, num_workers)
        adapter.prepare(settings, workers, device_picker("cpu" if device == "cpu" else None, workers))
        return adapter.export(settings)


def _planned_machine(dataset: Dataset, trainer: str) -> Machine | None:
    """The machine that `tune` last planned this trainer for."""
    from vcprep.validation import validated

    config = read_config(dataset.root)
    return (
        validated(Machine, config.machine, dataset.root / "config.json", "machine.")
        if config.trainer == trainer
        else None
    )


def run(raw: StrPath, out: StrPath, **options: Any) -> TrainResult | None:
    """`slice`, then `train`. Takes the options of both."""
    slicing, training = (set(inspect.signature(function).parameters) for function in (clips.slice, train))
    if unknown := options.keys() - (slicing | training) | options.keys() & {"dataset"}:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    if not torchrun_place()[0]:
        # A mistyped preset should not come to light only after an hour of slicing.
        _check_choices(
            options.get("trainer", "builtin"), *(options.get(key) for key in ("preset", "batch_size", "num_workers"))
        )
        console.say(str(clips.slice(raw, out, **{key: value for key, value in options.items() if key in slicing})))
    return train(out, **{key: value for key, value in options.items() if key in training})


def demo(
    folder: StrPath = "vcprep-demo",
    *,
    device: str | None = None,
    encoder: StrPath | None = None,
    max_steps: int = 400,
    max_minutes: float = 1.5,
) -> TrainResult | None:
    """Run the whole chain in `folder` on a bundled recording of synthetic speech."""
    raw = Path(folder) / "raw" / "synthetic-speech.opus"
    if not raw.exists():
        if raw.parent.exists() and any(raw.parent.iterdir()):
            raise VcprepError(f"{raw.parent} already holds other recordings. Give the demo a new folder.")
        files.write_bytes(raw, (resources.files("vcprep") / "demo.opus").read_bytes())
    console.say("The demo recording is synthetic speech, made with Piper's LJ Speech voice.")
    return run(
        raw.parent,
        Path(folder) / "dataset",
        device=device,
        encoder=encoder,
        max_steps=max_steps,
        max_minutes=max_minutes,
    )
