"""Workers on other machines, through a Dask scheduler. The files travel over shared storage."""

import ctypes
import logging
import os
import platform
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any

from vcprep.errors import VcprepError
from vcprep.runtime.parallel.executor import Task, WorkerDiedError
from vcprep.runtime.parallel.local import SINGLE_THREADED
from vcprep.version import __version__

_CONNECT_S = 5
_FIRST_WORKER_S = 20
_MALLOC_OPTIONS = {-1: "MALLOC_TRIM_THRESHOLD_", -3: "MALLOC_MMAP_THRESHOLD_"}


def _inspect(paths: Sequence[str]) -> tuple[str, list[str]]:
    return __version__, [path for path in paths if not os.path.exists(path)]


@cache
def _keep_freed_memory() -> None:
    """Set glibc as in a local worker. Dask has it return every freed array, which makes tasks a third slower."""
    if platform.libc_ver()[0] == "glibc":
        for option, variable in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, int(SINGLE_THREADED[variable]))


def _run(task: Task) -> Any:
    from threadpoolctl import threadpool_limits

    _keep_freed_memory()
    with threadpool_limits(1):  # as in a local worker, which also makes the sums round alike
        return task()


def place_on_host() -> int:
    """Return, in a task, this worker's number among those on its machine, so that each can take its own card."""
    import distributed

    worker = distributed.get_worker()
    everyone = distributed.get_client().nthreads()
    host = worker.address.rpartition(":")[0]
    return sorted(address for address in everyone if address.rpartition(":")[0] == host).index(worker.address)


class ClusterExecutor:
    def __init__(self, address: str, shared: Sequence[Path], warn: Callable[[str], None]) -> None:
        try:
            import distributed
        except ImportError:
            raise VcprepError('--cluster needs Dask. In the vcprep folder, run: pip install ".[cluster]"') from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its failures are reported below, once
        self._address, self._warn = address, warn
        self._killed = distributed.KilledWorker
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise VcprepError(
                f"No Dask scheduler answers at {address} ({error}). Check that `dask scheduler` is running "
                "and that the address is the one it printed, such as tcp://node1:8786."
            ) from None
        try:
            self._check_workers([str(path) for path in shared])
        except BaseException:
            self.close()
            raise
        self._threads, self._counted_at = 1, -float("inf")

    @property
    def jobs(self) -> int:
        """The number of worker threads, counted again every 10 s: under Slurm, workers come and go."""
        if time.monotonic() - self._counted_at > 10 and self._client.status == "running":
            threads = sum(self._client.nthreads().values())
            if self._threads and not threads:
                self._warn(
                    f"Every worker has left {self._address}, as happens at a job's time limit. Waiting for new ones. "
                    "If none will come, stop this and run it again: finished work is kept."
                )
            self._threads, self._counted_at = threads, time.monotonic()
        return max(1, self._threads)

    def _check_workers(self, shared: list[str]) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
        except TimeoutError:
            raise VcprepError(
                f"The scheduler at {self._address} has no workers. Start some: dask worker {self._address} --nthreads 1"
            ) from None
        for worker, answer in self._client.run(_inspect, shared, on_error="return").items():
            if isinstance(answer, OSError):  # its job ended just now, and the others will do its share
                continue
            if isinstance(answer, Exception) or answer[0] != __version__:
                raise VcprepError(f"The worker {worker} lacks vcprep {__version__}. Install it there.")
            if answer[1]:
                raise VcprepError(
                    f"The worker {worker} cannot see {answer[1][0]}. Put the recordings and the dataset on storage "
                    "that every worker reaches under the same path."
                )

    def submit(self, task: Task) -> Future[Any]:
        future: Future[Any] = Future()
        lost = VcprepError(
            f"The scheduler at {self._address} went away. Finished work is kept: start it again and repeat the command."
        )

        def finish(remote: Any) -> None:
            try:
                if remote.status == "cancelled":
                    raise lost
                future.set_result(remote.result())
            except self._killed:
                future.set_exception(WorkerDiedError("A task ended every worker that tried it. Give them more memory."))
            except BaseException as error:
                future.set_exception(error)

        if self._client.status != "running":
            raise lost
        remote = self._client.submit(_run, task, pure=False)
        remote.add_done_callback(finish)
        return future

    def close(self) -> None:
        self._client.close(timeout=_CONNECT_S)
