"""Make a public function's context, and open its dataset with the locks that it needs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from vcprep.dataset import decisions, locks
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.features import FeatureSet, all_feature_sets
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.housekeeping import remove_temporaries, working_copy
from vcprep.dataset.identity import note_clips
from vcprep.dataset.migration import migrate
from vcprep.errors import VcprepError
from vcprep.runtime import StrPath
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.devices import CPU, Device, choose_device
from vcprep.runtime.machine.record import Machine
from vcprep.runtime.parallel.workers import Workers
from vcprep.runtime.shell import shown
from vcprep.runtime.temporary import scratch_folder
from vcprep.stages.diarize.records import clip_set
from vcprep.stages.features.records import pitch_sets
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.quality.records import quality_set
from vcprep.stages.report.edition import note_edition
from vcprep.stages.slicing.repair import settle
from vcprep.stages.transcripts.corrections import corrections_journal

_LEAST_S = 15


def begin(
    on_event: Listener | None,
    cancel: threading.Event | None,
    *,
    device: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Context:
    context = Context(cancel=cancel or threading.Event(), workers=Workers(jobs, cluster))
    context.check()
    return on_device(replace(context, on_event=on_event) if on_event else context, device)


def on_device(context: Context, requested: str | None, known: Machine | None = None) -> Context:
    """Return a context that chooses its device on first use. `known` spares it probing the machine again."""

    @cache
    def pick() -> Device | None:
        from vcprep.diagnosis.machine_rules import WRONG_TORCH, examine_machine
        from vcprep.runtime.machine.probe import probe_machine

        if requested == "cpu":
            return CPU
        if context.workers.cluster:
            return None
        machine = known or probe_machine()
        for finding in examine_machine(machine):
            if finding.id in WRONG_TORCH:
                context.say(str(finding))
        return choose_device(machine, requested)

    return replace(context, device=pick)


@contextmanager
def writing(context: Context, dataset: Dataset) -> Iterator[None]:
    """Hold the lock for changing records, and bring the views up to date before letting go."""
    with locks.writing(context, dataset.root):
        dataset.reread()
        migrate(dataset)
        try:
            yield
        except Exception:
            if not dataset.damaged_lines:  # the old views are then all that is left of those clips
                with suppress(OSError):  # on a full disk, the first error is the one to report
                    MANIFEST.refresh(context, dataset)
            raise
        if dataset.changed or dataset.added:
            note_clips(dataset)
        MANIFEST.refresh(context, dataset)


@contextmanager
def slicing(context: Context, root: Path) -> Iterator[Dataset]:
    """Open a dataset to change its clips. No other command may run meanwhile."""
    with locks.working(root), writing(context, dataset := Dataset(root)):
        _enter(context, dataset, alone=True)
        try:
            yield dataset
        finally:
            if dataset.changed or dataset.added or not dataset.origin.finished:
                with suppress(OSError):
                    note_edition(dataset, None)


@contextmanager
def reviewing(context: Context, given: StrPath | None, *, strict: bool = True) -> Iterator[tuple[Dataset, bool]]:
    """Open a dataset for a command that may run beside training, and say whether it is the only one."""
    with locks.working_if_free(root := find_dataset(given)) as alone, writing(context, dataset := Dataset(root)):
        _enter(context, dataset, alone=alone)
        settle(context, dataset, alone=alone, strict=strict)
        yield dataset, alone


@contextmanager
def working_on(context: Context, given: StrPath | None) -> Iterator[Dataset]:
    """Open a dataset for a long command. Its clips stay as they are, while other commands may review them."""
    with locks.working(root := find_dataset(given)):
        with writing(context, dataset := Dataset(root)):
            _enter(context, dataset, alone=True)
            settle(context, dataset, alone=True)
            require_clips(dataset)
        yield dataset


@contextmanager
def reading(context: Context, given: StrPath | None) -> Iterator[Dataset]:
    """Open a dataset as `working_on` does, or a copy of its records if it is read-only."""
    if locks.can_be_locked(root := find_dataset(given)):
        with working_on(context, root) as dataset:
            yield dataset
        return
    with scratch_folder() as scratch:
        original = Dataset(root)
        kept: list[FeatureSet[Any]] = [*pitch_sets(original), quality_set(original.root), clip_set(original)]
        words = [store for store in all_feature_sets(original.root) if store.holds_transcripts]
        dataset = working_copy(original, scratch, [*kept, *words])
        settle(context, dataset, alone=False)
        require_clips(dataset)
        yield dataset


def warn_of_damage(context: Context, dataset: Dataset) -> None:
    """Warn of unreadable lines in the files that a person may edit."""
    for lines in (decisions.decision_lines(dataset), corrections_journal(dataset)):
        lines.warn_of_damage(context, decisions.names_nothing(dataset))


def _enter(context: Context, dataset: Dataset, *, alone: bool) -> None:
    warn_of_damage(context, dataset)
    if alone:  # only with both locks is it certain that nobody is writing one
        remove_temporaries(dataset.root)


def require_clips(dataset: Dataset) -> None:
    if not dataset.clips():
        raise VcprepError(f"{dataset.root} has no clips. Add some with: vcprep slice RAW {shown([dataset.root])}")


def require_audio(dataset: Dataset) -> None:
    if (seconds := sum(clip.duration for clip in kept_clips(dataset))) < _LEAST_S:
        raise VcprepError(
            f"{dataset.root} has only {int(seconds)} s of kept audio, too little to train on. Half a minute is enough "
            "to try, and ten minutes makes a voice. Add recordings to RAW and slice again, or take back excluded clips."
        )
