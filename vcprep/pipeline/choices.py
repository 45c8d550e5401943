"""Check what the user asked of a trainer, before any work is done."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from vcprep import console, trainers
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.errors import UsageError, VcprepError
from vcprep.machine.record import Machine
from vcprep.pipeline import StrPath
from vcprep.trainers.base import Options, Trainer
from vcprep.tuning import stage
from vcprep.tuning.cost import Budget, Settings, device_of
from vcprep.tuning.presets import load_preset

_LEAST_S = 15
_ENOUGH_S = 300


def make_options(**given: Any) -> Options:
    for key, convert in (("trainer_path", Path), ("trainer_python", str), ("encoder", str)):
        if given.get(key) is not None:
            given[key] = convert(given[key])
    if given.get("pretrained"):
        given["pretrained"] = tuple(map(Path, given["pretrained"]))
    return Options(**given)


def require_audio(dataset: Dataset, *, warn: bool = True) -> None:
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


def check_choices(
    trainer: str, preset: StrPath | None, batch_size: int | None, num_workers: int | None
) -> type[Trainer]:
    if preset:
        load_preset(str(preset))
    if (batch_size is not None and batch_size < 1) or (num_workers or 0) < 0:
        raise UsageError("--batch-size must be 1 or more, and --num-workers 0 or more.")
    return trainers.adapter(trainer)


def with_flags(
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
        stage.warn_if_too_large(settings, cost, Budget.free_for(machine, settings), "The values that you gave")
    return replace(settings, cards=tuple(index for index, _ in device_of(machine, settings).gpus[: settings.processes]))
