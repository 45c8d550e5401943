"""Run an external trainer as a child process, with a log, a progress bar and a clean stop."""

import io
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.paging import kills_for_memory
from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.runtime.machine.signals import interruptible
from vcprep.runtime.shell import shown

Memory = Literal["RAM", "VRAM"]

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\]8;.*?\x1b\\")  # colours and moves; links
_ON_THE_CARD = re.compile(r"\b(CUDA|HIP|XPU|MPS)\b|OutOfMemoryError|ALLOC_FAILED|Invalid buffer size")
_WORKER_STARVED = re.compile(r"killed by signal: (Killed|Bus error)|out of shared memory|Cannot allocate memory")
_LOSS = re.compile(r"\bloss(?:_mel|/g/mel)?(?:=|: )(\d+(?:\.\d+)?)")  # of a GAN's, only the mel loss falls
# Rich's bar is known by its count and its clock. Into a Windows pipe it is drawn with "-", and at 0% with nothing.
_BAR = re.compile(r"(.*?)[\s━╸╺-]+(\d+/\S+) +[\d-]+:[\d-]{2}:[\d-]{2}")
_GRACE_S = 15


@dataclass
class Outcome:
    step: int
    status: int = 0
    short_of: Memory | None = None
    interrupted: bool = False
    stopped_by_us: bool = False
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=12))


def launch(
    context: Context,
    command: Sequence[str],
    folder: Path,
    log: Path,
    *,
    environment: Mapping[str, str] | None = None,
    steps: tuple[int, int] = (0, 1),
    parse_step: Callable[[str], int | None] = lambda line: None,
    should_stop: Callable[[int], bool] = lambda step: False,
) -> Outcome:
    """Run `command` until it ends, is interrupted, or `should_stop` returns true for the current step.

    `steps` is (already done, total).
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    outcome, kills_before = Outcome(step=steps[0]), kills_for_memory()
    bars: deque[tuple[str, ...]] = deque(maxlen=4)
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    with (
        io.TextIOWrapper(files.appending(log), "utf-8", "replace", line_buffering=True) as file,
        interruptible() as stop,
    ):
        file.write(f"\n$ {shown(command)}\n")
        process = _start(command, folder, environment or {})
        threading.Thread(target=_read_lines, args=(process, lines), daemon=True).start()
        descendants: set[psutil.Process] = set()
        checked_at, kill_at = 0.0, float("inf")
        try:
            with context.progress("Training", steps[1], steps[0]) as meter:
                while True:
                    if (now := time.monotonic()) > checked_at + 0.25:
                        checked_at = now
                        with suppress(psutil.Error):  # noted while they can be found: orphans have no parent to ask
                            descendants.update(psutil.Process(process.pid).children(recursive=True))
                        if (stop.is_set() or context.cancel.is_set()) and not outcome.interrupted:
                            outcome.interrupted, kill_at = True, now + _GRACE_S
                            _interrupt(process)
                        if process.poll() is not None:  # loader workers that outlive it keep the pipe open
                            kill_at = min(kill_at, now + 1)
                        outcome.stopped_by_us = (
                            process.poll() is None and not outcome.interrupted and should_stop(outcome.step)
                        )
                        if outcome.stopped_by_us or now > kill_at:
                            break
                    try:
                        line = lines.get(timeout=0.25)
                    except queue.Empty:
                        continue
                    if line is None:
                        with suppress(subprocess.TimeoutExpired):
                            process.wait(_GRACE_S)
                        break
                    if drawn := _BAR.match(line):
                        if drawn.groups() in bars:
                            continue  # it is redrawn ten times a second
                        bars.append(drawn.groups())
                    file.write(line + "\n")
                    outcome.last_lines.append(line)
                    outcome.short_of = outcome.short_of or shortage_in(line)
                    if match := _LOSS.search(line):
                        meter.loss = float(match[1])
                    if (step := parse_step(line)) is not None and step > outcome.step:
                        meter.advance(min(step, steps[1]) - meter.done)
                        outcome.step = step
        finally:
            process.kill()
            for descendant in descendants:
                with suppress(psutil.Error):
                    descendant.kill()
            outcome.status = process.wait()
    # A process that is killed says nothing, and RVC and Applio do not pass on their child's status.
    logged_error = any("Error" in line for line in outcome.last_lines)
    if not outcome.stopped_by_us and (outcome.status == -9 or (kills_for_memory() > kills_before and not logged_error)):
        outcome.short_of = outcome.short_of or "RAM"
    return outcome


def shortage_in(line: str) -> Memory | None:
    if is_out_of_memory(line):
        return "VRAM" if _ON_THE_CARD.search(line) else "RAM"
    return "RAM" if _WORKER_STARVED.search(line) else None


def trainer_environment(more: Mapping[str, str]) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if key not in ("PYTHONHOME", "VIRTUAL_ENV")}
    return {**inherited, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **more}


def _start(command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            env=trainer_environment(environment),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # In a group of its own it hears Ctrl-C once, from us, however the signal reached vcprep.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    except OSError as error:
        raise VcprepError(f"{command[0]} cannot be started ({error.strerror}). Check --trainer-path.") from None


def _read_lines(process: subprocess.Popen[str], lines: queue.SimpleQueue[str | None]) -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            if line := _ESCAPES.sub("", line).rstrip():
                lines.put(line)
    lines.put(None)


def _interrupt(process: subprocess.Popen[str]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.send_signal(signal.CTRL_BREAK_EVENT)
        else:
            os.killpg(process.pid, signal.SIGINT)


def kill(process: "subprocess.Popen[bytes]") -> None:
    """End a process and its children. On Windows, an environment's Python only starts the real one."""
    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
