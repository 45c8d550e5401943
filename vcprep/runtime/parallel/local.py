"""Workers on this machine: spawned processes that end with their parent.

`ProcessPoolExecutor` is not used because one crashing file breaks its whole pool, its workers outlive a killed
parent, and it imports the caller's script again, which loops when the script has no `__main__` guard.
"""

import json
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from vcprep.runtime.parallel.executor import Task, WorkerDiedError

# Each worker has one core. The allocator settings keep glibc from returning, and refaulting, every large array.
SINGLE_THREADED = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",  # it keeps code for every length of clip
    "LRU_CACHE_CAPACITY": "32",
}
_BOOT = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); import sys, json; "
    "sys.path[:] = json.loads(sys.argv[1]); from vcprep.runtime.parallel.worker import serve; serve(int(sys.argv[2]))"
)


class WorkerProcess:
    """One child that runs a task at a time. The pickles pass only between vcprep's own processes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, json.dumps(list(map(str, sys.path))), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment},
            # Windows ends the newest processes of a closed console first, but the parent needs these to save.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def call(self, task: Task) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(pickle.dumps(task), self._process.stdin)
            self._process.stdin.flush()
            succeeded, value = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise WorkerDiedError(
                "A worker process ended suddenly, most likely for want of memory. "
                "Close other programs or give a lower --jobs, then run the same command again."
            ) from None
        if not succeeded:
            raise value
        return value

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()


class ProcessExecutor:
    def __init__(self, jobs: int, environments: list[dict[str, str]] | None = None) -> None:
        """`environments` gives each worker its own variables; by default each is held to one thread."""
        self.jobs = jobs
        self._environments = environments or [SINGLE_THREADED] * jobs
        self._queue: queue.SimpleQueue[tuple[Task, Future[Any]] | None] = queue.SimpleQueue()
        self._workers: list[WorkerProcess] = []
        self._lock = threading.Lock()
        self._closed = False
        self._submitted = 0
        for _ in range(min(jobs, 2)):  # these start while the parent prepares; the rest only if there is work
            self._add_worker()

    def submit(self, task: Task) -> Future[Any]:
        self._submitted += 1
        if len(self._workers) < min(self.jobs, self._submitted):
            self._add_worker()
        future: Future[Any] = Future()
        self._queue.put((task, future))
        return future

    def _add_worker(self) -> None:
        slot = len(self._workers)
        self._workers.append(WorkerProcess(self._environments[slot]))
        threading.Thread(target=self._feed, args=(slot,), daemon=True).start()

    def _feed(self, slot: int) -> None:
        while (item := self._queue.get()) and not self._closed:
            task, future = item
            try:
                try:
                    result = self._call(slot, task)
                except WorkerDiedError:
                    result = self._call(slot, task)  # tasks are safe to repeat, and the death may not be this one's
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)

    def _call(self, slot: int, task: Task) -> Any:
        try:
            return self._workers[slot].call(task)
        except WorkerDiedError:
            with self._lock:
                if not self._closed:
                    self._workers[slot].close()
                    self._workers[slot] = WorkerProcess(self._environments[slot])
            raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._workers:
            self._queue.put(None)
            worker.close()
