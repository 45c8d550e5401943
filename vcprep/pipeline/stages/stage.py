"""What a stage declares, and how to run one after the stages that it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection, inspect_clips
from vcprep.dataset.records import Clip
from vcprep.runtime.context import Context

State = Literal["done", "stale", "to do", "damaged"]
CLIPS_CHANGED = "the clips have changed since"


class StageStatus(NamedTuple):
    state: State
    detail: str
    command: tuple[object, ...] = ()  # the arguments of the vcprep command to run next, if it is not the usual one


@dataclass(frozen=True)
class Snapshot:
    """What `status` reads once for all stages."""

    context: Context
    dataset: Dataset
    root: Path  # as the user named it, for commands
    files: Inspection
    kept: Sequence[Clip]
    read_until: float  # after this time, files that this machine has not checked are judged by their size

    def changed_since(self, made: Path) -> bool:
        """Whether the clips or the user's decisions are newer than this file."""
        inputs = (self.dataset.slices.path, self.dataset.decisions_file)
        return any(path.exists() and path.stat().st_mtime_ns > made.stat().st_mtime_ns for path in inputs)


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    needs: Sequence["Stage"] = ()
    # How its files' paths begin, and what `status` calls them.
    makes: Mapping[str, str] = field(default_factory=dict)
    # Does what is due for these clips. A stage that takes the user's options is run by its own command instead.
    run: Callable[[Context, Dataset, Sequence[Clip]], object] | None = None
    # Its lines in `status`, if it has any.
    status: Callable[[Snapshot], Iterable[StageStatus]] = lambda snapshot: ()
    # Where its results for the present settings are filed, if `tidy` should keep them.
    results: Callable[[Dataset], FeatureSet[Any]] | None = None
    # The files that `tidy` may delete because it can make them again, each with what it is. Only if the second
    # argument is true are they read, to be sure that the user has not changed them.
    spare_files: Callable[[Dataset, bool], Iterable[tuple[Path, str]]] = lambda dataset, verify: ()

    def with_needs(self) -> Iterator["Stage"]:
        """Yield the stages that it needs, each after its own, and then itself."""
        yield from dict.fromkeys(stage for need in self.needs for stage in need.with_needs())
        yield self


def update(context: Context, dataset: Dataset, *stages: Stage) -> None:
    """Bring these stages, and those that they need, up to date. The caller holds the lock for writing.

    Excluded clips are included, so that no result moves when the user excludes another.
    """
    absent = inspect_clips(dataset).absent
    clips = [clip for clip in dataset.clips() if clip.id not in absent]
    for stage in dict.fromkeys(each for wanted in stages for each in wanted.with_needs()):
        if stage.run:
            stage.run(context, dataset, clips)
