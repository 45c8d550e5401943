"""Choose between local processes and a cluster, and how many processes fit in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vcprep.errors import UsageError
from vcprep.runtime.machine.limits import memory_bytes, usable_cores
from vcprep.runtime.parallel.executor import Executor
from vcprep.runtime.parallel.local import ProcessExecutor


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"--jobs must be 1 or more, not {self.jobs}. Leave it out to use every core.")

    def start(self, worker_bytes: float, shared: Sequence[Path], warn: Callable[[str], None]) -> Executor:
        if self.cluster:
            from vcprep.runtime.parallel.cluster import ClusterExecutor

            return ClusterExecutor(self.cluster, shared, warn)
        return ProcessExecutor(jobs_that_fit(self.jobs or usable_cores(), worker_bytes, memory_bytes()[1]))


def jobs_that_fit(wanted: int, worker_bytes: float, free_bytes: float) -> int:
    return max(1, min(wanted, int(0.8 * free_bytes / worker_bytes)))
