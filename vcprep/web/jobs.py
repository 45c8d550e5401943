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
from contextlib import suppress
from dataclasses import asdict

import psutil

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.web.actions import Call
from vcprep.web.worker import GRACE_S, kill_all

_KEPT_MESSAGES, _KEPT_LOSSES = 60, 400
_NUMBERS = itertools.count(1)


class Job:
    def __init__(self, action: str, calls: list[Call]) -> None:
        self._about = {"number": next(_NUMBERS), "action": action, "commands": [c.command for c in calls if c.command]}
        self._messages, self._results = deque[files.JsonObject](maxlen=_KEPT_MESSAGES), list[files.JsonObject]()
        self._progress: files.JsonObject | None = None
        self._losses: list[tuple[float, float]] = []
        self._ending: files.JsonObject | None = None
        self._stop_at: float | None = None
        self.ended = threading.Event()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # In a group of its own, so that Ctrl-C reaches only the server, which then stops it in good order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vcprep.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=os.name != "nt",
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin
        self._process.stdin.write(json.dumps([asdict(call) for call in calls]).encode() + b"\n")
        self._process.stdin.flush()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        """Ask the job to stop by closing its input, just as the death of the server would."""
        self._stop_at = self._stop_at or time.monotonic() + GRACE_S
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()

    def snapshot(self) -> files.JsonObject:
        state = (
            self._ending
            if self.ended.is_set() and self._ending
            else {"state": "stopping" if self._stop_at else "running"}
        )
        told = {"messages": list(self._messages), "results": list(self._results), "losses": list(self._losses)}
        return self._about | state | told | {"progress": self._progress}

    def _read(self) -> None:
        for line in self._process.stdout or ():
            with suppress(ValueError):  # a line that was cut off
                kind, told = json.loads(line)
                if kind == "Message":
                    self._messages.append(told)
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

    def _watch(self) -> None:
        """Wait for the job, then kill its descendants. They are noted all along, as its death would orphan them."""
        family: set[psutil.Process] = set()
        while self._process.poll() is None:
            with suppress(psutil.Error):
                family = {*filter(psutil.Process.is_running, family), *psutil.Process(self._process.pid).children(True)}
            if self._stop_at and time.monotonic() > self._stop_at:
                self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5)
        kill_all(family)
        self._reader.join(1)
        self._ending = self._ending or ({"state": "stopped"} if self._stop_at else self._crash())
        self.stop()
        self._errors.close()
        self._progress = None
        self.ended.set()

    def _crash(self) -> files.JsonObject:
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 3000))
        error = (
            f"The work ended without a word (status {self._process.returncode}). Most often the system ended it for "
            "want of memory: close other programs, and start it again. What was finished is kept."
        )
        return {"state": "failed", "error": error, "details": self._errors.read().decode(errors="replace")}


class Jobs:
    """The latest job of each project."""

    def __init__(self) -> None:
        self._latest: dict[str, Job] = {}
        self._lock = threading.Lock()

    def latest(self, owner: str) -> Job | None:
        return self._latest.get(owner)

    def start(self, owner: str, action: str, calls: list[Call], *, or_join: bool = False) -> Job:
        with self._lock:
            if (job := self.latest(owner)) and not job.ended.is_set():
                if or_join:
                    return job
                raise VcprepError("This project is busy. Wait for that to finish, or press Stop.")
            self._latest[owner] = job = Job(action, calls)
            return job

    def close(self) -> None:
        for job in (jobs := list(self._latest.values())):
            job.stop()
        for job in jobs:
            job.ended.wait(GRACE_S + 2)
