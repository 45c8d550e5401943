"""The executor interface, and the pool that schedules jobs on an executor."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from vcprep.errors import VcprepError

T = TypeVar("T")
Task = Callable[[], Any]  # picklable: a `functools.partial` of a module-level function
# A job yields tasks that may run side by side, and is sent their results in order, or thrown their first error.
Job = Generator[Sequence[Task], list[Any], None]


class WorkerDiedError(VcprepError):
    """A task ended its process, by a crash or for want of memory, and did so again when tried alone."""


class Executor(Protocol):
    @property
    def jobs(self) -> int: ...

    def submit(self, task: Task) -> Future[Any]: ...

    def close(self) -> None: ...


class Watched(list[Task]):
    """A job's tasks, with a callback that gets each result as it arrives and returns what the job receives."""

    def __init__(self, tasks: Iterable[Task], each: Callable[[Any], Any] = lambda result: result) -> None:
        super().__init__(tasks)
        self.each = each


def watcher(tasks: Sequence[Task]) -> Callable[[Any], Any]:
    """Return the callback of `Watched` tasks, or the identity for plain ones."""
    return tasks.each if isinstance(tasks, Watched) else lambda result: result


@dataclass
class _Round:
    """The tasks that a job last yielded, and their results so far."""

    job: Job
    results: list[Any]
    waiting: deque[tuple[int, Task]]
    each: Callable[[Any], Any]
    running: int = 0
    error: BaseException | None = None


@dataclass(frozen=True)
class Pool:
    executor: Executor
    check: Callable[[], None]  # raises to end the work, and is asked twice a second

    def run_jobs(self, jobs: Iterable[Job], first: deque[Job] | None = None) -> None:
        """Keeps a bounded number of tasks in flight. Jobs that are added to `first` on the way go before the rest.

        Begun jobs are served before a new one starts, which bounds the memory and scratch space that they hold.
        """
        unstarted = iter(jobs)
        rounds: list[_Round] = []
        running: dict[Future[Any], tuple[_Round, int]] = {}

        def advance(job: Job, results: Any = None, error: BaseException | None = None) -> None:
            try:
                tasks = job.throw(error) if error else job.send(results)
                while not tasks:
                    tasks = job.send([])
            except StopIteration:
                return
            rounds.insert(0, _Round(job, [None] * len(tasks), deque(enumerate(tasks)), watcher(tasks)))

        while True:
            self.check()
            while len(running) < 2 * self.executor.jobs:
                if ready := next((each for each in rounds if each.waiting), None):
                    index, task = ready.waiting.popleft()
                    running[self.executor.submit(task)] = ready, index
                    ready.running += 1
                elif job := (first.popleft() if first else next(unstarted, None)):
                    advance(job)
                else:
                    break
            if not running:
                return
            # With a timeout, because Windows delivers Ctrl-C only between waits.
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                current, index = running.pop(future)
                current.running -= 1
                if error := future.exception():
                    current.error = current.error or error
                    current.waiting.clear()
                else:
                    current.results[index] = current.each(future.result())
                if not current.running and not current.waiting:
                    rounds[:] = [each for each in rounds if each is not current]
                    advance(current.job, current.results, current.error)

    def run_tasks(self, tasks: Iterable[Task], on_result: Callable[[Any], object]) -> None:
        """Run independent tasks, handing each result over as it comes."""

        def single(task: Task) -> Job:
            (result,) = yield [task]
            on_result(result)

        self.run_jobs(map(single, tasks))


def batches(items: Iterable[T], weight: Callable[[T], float], limit: float) -> Iterator[list[T]]:
    """Consecutive items, grouped until their weights reach the limit."""
    batch: list[T] = []
    total = 0.0
    for item in items:
        if batch and total + weight(item) > limit:
            yield batch
            batch, total = [], 0.0
        batch.append(item)
        total += weight(item)
    if batch:
        yield batch
