"""`export`."""

from collections.abc import Sequence
from pathlib import Path

from vcprep import trainers
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.errors import UsageError, VcprepError
from vcprep.machine.probe import probe_machine, read_machine
from vcprep.machine.record import Machine
from vcprep.parallel.executor import Workers
from vcprep.pipeline import StrPath, clips
from vcprep.pipeline.choices import check_choices, make_options, require_audio, with_flags
from vcprep.pipeline.curation import review
from vcprep.pipeline.measuring import device_picker
from vcprep.trainers import corpora
from vcprep.trainers.external import ExportResult, External
from vcprep.tuning import stage
from vcprep.tuning.config import read_config
from vcprep.validation import validated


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
    options = make_options(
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
            require_audio(opened)
        if to in corpora.FORMATS:
            return corpora.export_corpus(opened, dest, to)
        adapter = check_choices(to, preset, batch_size, num_workers)(opened, options)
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
        settings = with_flags(config.settings, adapter, record, batch_size, num_workers)
        adapter.prepare(settings, workers, device_picker("cpu" if device == "cpu" else None, workers))
        return adapter.export(settings)


def _planned_machine(dataset: Dataset, trainer: str) -> Machine | None:
    """The machine that `tune` last planned this trainer for."""
    config = read_config(dataset.root)
    return (
        validated(Machine, config.machine, dataset.root / "config.json", "machine.")
        if config.trainer == trainer
        else None
    )
