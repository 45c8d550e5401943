"""Fill a feature set: the part that pitch and every other per-clip array share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from vcprep import console, files
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.records import Clip
from vcprep.parallel.executor import Executor, Workers, batches, run_tasks

Row = dict[str, Any]
Rows = list[Row]
Extract = Callable[[Path, FeatureSet, Sequence[Clip]], Rows]  # runs in a worker: (dataset root, where to save, clips)
LIGHT_WORKER_BYTES = 200 * 2**20
_TASK_S = 120
_CLIP_OVERHEAD_S = 0.5


def extract(
    dataset: Dataset,
    executor: Executor,
    feature_set: FeatureSet,
    todo: Sequence[Clip],
    work: Extract,
    *,
    label: str,
    bytes_per_second: float,
) -> None:
    total_s = sum(clip.duration for clip in todo)
    files.require_space(dataset.root, total_s * bytes_per_second, label)
    seconds = {clip.digest: clip.duration for clip in todo}

    def record(rows: Rows) -> None:
        feature_set.journal.append(rows)
        bar.update(sum(seconds[row["digest"]] for row in rows))

    # Small tasks keep every worker busy to the end.
    groups = batches(todo, lambda clip: clip.duration + _CLIP_OVERHEAD_S, min(_TASK_S, total_s / (8 * executor.jobs)))
    with console.progress(label, total_s * (1 + 1e-9)) as bar:
        run_tasks(executor, (partial(work, dataset.root, feature_set, group) for group in groups), record)
    feature_set.tidy(dataset.clips())


@contextmanager
def light_workers(dataset: Dataset, workers: Workers) -> Iterator[Executor]:
    with workers.start(worker_bytes=LIGHT_WORKER_BYTES, shared=[dataset.root / MARKER]) as executor:
        yield executor
