"""Long work, each in a process of its own. It belongs to the server, so pages may come and go."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import IO

import psutil

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.failures import as_vcprep_error
from vcprep.web.actions import Call, Request
from vcprep.web.worker import GRACE_S, kill_all

Plan = Callable[[], list[Call]]
_KEPT_MESSAGES, _KEPT_WARNINGS, _KEPT_LOSSES, _KEPT_JOBS = 60, 8, 400, 8
_NUMBERS = itertools.count(
    time.time_ns() // 10**6
)  # a page remembers those that were closed, and may outlive the server


class Job:
    """`plan` gives the calls. It is asked when the job's turn comes, since the jobs before it change the project."""

    def __init__(self, request: Request, plan: Plan, after: list[threading.Event]) -> None:
        """`after` are the ends of the jobs before it."""
        self.number, self.request, self._plan, self._after = next(_NUMBERS), request, plan, after
        self._commands: list[str] = []
        self._messages, self._results = deque[files.JsonObject](maxlen=_KEPT_MESSAGES), list[files.JsonObject]()
        self._warnings = deque[str](maxlen=_KEPT_WARNINGS)
        self._progress: files.JsonObject | None = None
        self._losses: list[tuple[float, float]] = []
        self._ending: files.JsonObject | None = None
        self._stop_at: float | None = None
        self._has_turn, self.ended = False, threading.Event()

    @property
    def is_waiting(self) -> bool:
        return not (self._has_turn or self._stop_at)

    def is_as_good_as(self, request: Request) -> bool:
        """Whether this job will do what is asked. Slicing that has begun would miss recordings added since."""
        return request == self.request and not self._stop_at and (self.is_waiting or request.action != "slice")

    def run(self) -> None:
        """Do the work, and return when none of its processes is left."""
        for earlier in self._after:
            earlier.wait()
        self._has_turn = True
        try:
            if not self._stop_at:
                with tempfile.TemporaryFile() as errors:
                    self._work(self._plan(), errors)
        except Exception as error:
            told = error if isinstance(error, VcprepError) else as_vcprep_error(error)
            self._ending = {"state": "failed", "error": str(told)}
        self._progress = None
        self.ended.set()

    def _work(self, calls: list[Call], errors: IO[bytes]) -> None:
        self._commands = [call.command for call in calls if call.command]
        # In a group of its own, so that Ctrl-C reaches only the server, which then stops it in good order.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vcprep.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=os.name != "nt",
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin and process.stdout
        with suppress(OSError), process.stdin:
            with suppress(OSError):  # if it is dead already, that is told below
                process.stdin.write(json.dumps([asdict(call) for call in calls]).encode() + b"\n")
                process.stdin.flush()
            (reader := threading.Thread(target=self._read, args=[process.stdout], daemon=True)).start()
            self._watch(process, process.stdin)
            reader.join(1)
        if not (self._ending or self._stop_at):
            self._ending = _crash(process.returncode, errors)

    def stop(self) -> None:
        self._stop_at = self._stop_at or time.monotonic() + GRACE_S

    def snapshot(self) -> files.JsonObject:
        if self.ended.is_set() or (self._stop_at and not self._has_turn):
            state = self._ending or {"state": "stopped"}
        else:
            is_next = all(each.is_set() for each in self._after)
            state = {"state": "stopping" if self._stop_at else "running" if is_next else "waiting"}
        about = {"number": self.number, "commands": self._commands, "progress": self._progress}
        said = {"messages": list(self._messages), "warnings": list(self._warnings)}
        made = {"results": list(self._results), "losses": self._losses}
        return about | self.request.options("action", "trainer", "original") | state | said | made

    def _read(self, lines: IO[bytes]) -> None:
        for line in lines:
            with suppress(ValueError):  # a line that was cut off
                kind, told = json.loads(line)
                if kind == "Message":
                    self._messages.append(told)
                    self._warnings.extend([told["text"]] * (told["level"] == "warning"))
                elif kind == "Progress":
                    self._note_progress(told)
                elif kind == "Result":
                    self._results.append(told)
                else:
                    self._ending = told

    def _note_progress(self, progress: files.JsonObject) -> None:
        self._progress = None if progress["ended"] else progress
        gap = (self._losses[-1][0] - self._losses[0][0]) / _KEPT_LOSSES if self._losses else 0
        if progress["loss"] is not None and (not self._losses or progress["done"] > self._losses[-1][0] + gap):
            kept = self._losses[::2] if len(self._losses) >= 2 * _KEPT_LOSSES else self._losses
            self._losses = [*kept, (progress["done"], progress["loss"])]

    def _watch(self, process: subprocess.Popen[bytes], orders: IO[bytes]) -> None:
        """Wait for the job, then kill its descendants. They are noted all along, as its death would orphan them."""
        family: set[psutil.Process] = set()
        while process.poll() is None:
            with suppress(psutil.Error):
                family = {*filter(psutil.Process.is_running, family), *psutil.Process(process.pid).children(True)}
            if self._stop_at:
                with suppress(OSError):
                    orders.close()  # which asks it to stop, just as the death of the server would
                if time.monotonic() > self._stop_at:
                    process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
        kill_all(family)


def _crash(status: int, errors: IO[bytes]) -> files.JsonObject:
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - 3000))
    error = (
        f"The work ended without a word (status {status}). Most often the system ended it for "
        "want of memory: close other programs, and start it again. What was finished is kept."
    )
    return {"state": "failed", "error": error, "details": errors.read().decode(errors="replace")}


class Jobs:
    """Each project's jobs. They run one at a time, in the order in which they were asked for."""

    def __init__(self) -> None:
        self._jobs: dict[str, list[Job]] = {}
        self._lock, self._is_closing = threading.Lock(), False

    def unfinished(self, owner: str) -> list[Job]:
        return [job for job in self._jobs.get(owner, ()) if not job.ended.is_set()]

    def doing(self, owner: str) -> str | None:
        return next((job.request.action for job in self.unfinished(owner)), None)

    def snapshots(self, owner: str) -> list[files.JsonObject]:
        return [job.snapshot() for job in self._jobs.get(owner, ())]

    def is_idle(self) -> bool:
        return not any(map(self.unfinished, list(self._jobs)))

    def add(self, owner: str, request: Request, plan: Plan, on_change: Callable[[], object] = lambda: None) -> None:
        """Queue a job, unless the last in the queue is the same, as after a double click.

        `on_change` is called before it begins, and after it ends unless the closing of the server ended it.
        """
        with self._lock:
            before = self.unfinished(owner)
            if before and before[-1].is_as_good_as(request):
                return
            ended = [job for job in self._jobs.get(owner, ()) if job not in before]
            self._jobs[owner] = [
                *ended[-_KEPT_JOBS:],
                *before,
                job := Job(request, plan, [each.ended for each in before]),
            ]

        def run() -> None:
            on_change()
            job.run()
            if not self._is_closing:
                on_change()

        threading.Thread(target=run, daemon=True).start()

    def stop(self, owner: str, number: int) -> None:
        for job in self.unfinished(owner):
            if job.number == number:
                job.stop()

    def close(self) -> None:
        self._is_closing = True
        for job in (jobs := [job for owner in list(self._jobs) for job in reversed(self.unfinished(owner))]):
            job.stop()
        for job in jobs:
            job.ended.wait(GRACE_S + 2)
