"""What every public function begins with: its context, and its dataset, held as long as it needs to be."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from vcprep.dataset import decisions, locks
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset, find_dataset, is_dataset
from vcprep.errors import VcprepError
from vcprep.pipeline import StrPath
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import CPU, Device, choose_device
from vcprep.runtime.options import gather, given_for
from vcprep.runtime.parallel.workers import Workers
from vcprep.runtime.shell import shown
from vcprep.sources.listing import list_sources
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.slicing.stage import SliceOptions, slice_dataset, unfinished_raw

_LEAST_S = 15


def begin(arguments: Mapping[str, Any]) -> Context:
    """The context of a call, from its `locals()`."""
    listening = given_for(Context, {key: arguments.get(key) for key in ("on_event", "cancel")})
    context = Context(**listening, workers=gather(Workers, arguments))
    context.check()
    return on_device(context, arguments.get("device"))


def on_device(context: Context, requested: str | None) -> Context:
    @cache
    def pick() -> Device | None:
        from vcprep.diagnosis.machine_rules import WRONG_TORCH, examine_machine
        from vcprep.runtime.machine.probe import probe_machine

        if requested == "cpu":
            return CPU
        if context.workers.cluster:
            return None
        machine = probe_machine()
        for finding in examine_machine(machine):
            if finding.id in WRONG_TORCH:
                context.say(str(finding))
        return choose_device(machine, requested)

    return replace(context, device=pick)


@contextmanager
def writing(context: Context, dataset: Dataset) -> Iterator[None]:
    """Hold the lock for changing records, and bring the views up to date before letting go."""
    with locks.writing(context, dataset.root):
        try:
            yield
        except Exception:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                MANIFEST.refresh(dataset)
            raise
        MANIFEST.refresh(dataset)


@contextmanager
def reviewing(context: Context, root: Path) -> Iterator[Dataset]:
    """For a command that may run beside training."""
    dataset = Dataset(root)
    with writing(context, dataset):
        decisions.warn_of_damage(context, dataset)
        yield dataset


@contextmanager
def slicing(context: Context, root: Path) -> Iterator[Dataset]:
    """For changing the clips, which nothing may run beside."""
    with locks.working(root), reviewing(context, root) as dataset:
        _clear_temporaries(dataset)
        yield dataset


@contextmanager
def working_on(context: Context, given: StrPath | None) -> Iterator[Dataset]:
    """For a long command. The clips are whole and stay as they are, while others may review them."""
    with locks.working(root := find_dataset(given)):
        with reviewing(context, root) as dataset:
            _clear_temporaries(dataset)
            finish_slicing(context, dataset)
            require_clips(context, dataset)
        yield dataset


def _clear_temporaries(dataset: Dataset) -> None:
    """Only with both locks is it certain that nobody is writing one."""
    for folder in (dataset.root, dataset.root / "records"):
        files.remove_temporaries(folder)


def finish_slicing(context: Context, dataset: Dataset) -> None:
    if raw := unfinished_raw(dataset):
        if not raw.exists():
            raise VcprepError(
                f"Slicing {raw} was interrupted, and it is no longer there. "
                f"Finish it with: vcprep slice RAW {shown([dataset.root])}"
            )
        context.say(f"Finishing the interrupted slicing of {raw}.")
        slice_dataset(context, dataset, raw, list_sources(context, raw, is_dataset), dataset.settings, SliceOptions())


def require_clips(context: Context, dataset: Dataset) -> None:
    if not dataset.clips():
        raise VcprepError(f"{dataset.root} has no clips. Add some with: vcprep slice RAW {shown([dataset.root])}")
    decisions.settle_missing(context, dataset)


def require_audio(dataset: Dataset) -> None:
    if (seconds := sum(clip.duration for clip in kept_clips(dataset))) < _LEAST_S:
        raise VcprepError(
            f"{dataset.root} has only {int(seconds)} s of kept audio, too little to train on. Half a minute is enough "
            "to try, and ten minutes makes a voice. Add recordings to RAW and slice again, or take back excluded clips."
        )
