"""Fill a feature set on the cores: the part that every stage with one array for each clip shares."""

from collections.abc import Callable, Sequence
from functools import partial

from vcprep.dataset.features import FeatureSet, S
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.records import Clip
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import batches

LIGHT_WORKER_BYTES = 200 * 2**20
_TASK_S = 120
_CLIP_OVERHEAD_S = 0.5


def fill(
    context: Context,
    dataset: Dataset,
    store: FeatureSet[S],
    clips: Sequence[Clip],
    make: Callable[[Clip], S],
    *,
    label: str,
    bytes_per_second: float,
    worker_bytes: float = LIGHT_WORKER_BYTES,
) -> int:
    """Run `make`, which saves one clip's array, in a worker for each clip that lacks one. Returns how many did."""
    if not (todo := store.missing(clips)):
        return 0
    seconds = {clip.digest: clip.duration for clip in todo}
    total_s = sum(seconds.values())
    files.require_space(dataset.root, total_s * bytes_per_second, label)
    dataset.changed = True
    made: list[S] = []

    def record(records: list[S]) -> None:
        store.journal.append(records)
        made.extend(records)
        meter.advance(sum(seconds[record.digest] for record in records))

    with (
        context.pool(worker_bytes=worker_bytes, shared=[dataset.root / MARKER]) as pool,
        context.progress(label, total_s) as meter,
    ):
        limit_s = min(_TASK_S, total_s / (8 * pool.executor.jobs))  # small tasks keep every worker busy to the end
        groups = batches(todo, lambda clip: clip.duration + _CLIP_OVERHEAD_S, limit_s)
        pool.run_tasks((partial(_make_all, make, group) for group in groups), record)
    store.note_written(made)
    store.prune(dataset.clips())
    return len(todo)


def _make_all(make: Callable[[Clip], S], clips: Sequence[Clip]) -> list[S]:
    return list(map(make, clips))
