"""Every download that vcprep makes: from the Hugging Face hub into its cache, or from a URL into a file.

Each runs in a process of its own, because a stalled request cannot otherwise be cancelled at once.
"""

import io
import os
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from vcprep.errors import ModelError
from vcprep.runtime import files, temporary
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.parallel.executor import Task
from vcprep.runtime.parallel.local import ProcessExecutor

OFFLINE = "VCPREP_OFFLINE is set"
_TIMEOUTS_S = (15, 60)  # to connect, and between bytes
_PAUSE_S = 1.0  # before a second try, and twice that before a third
_POLL_S = 0.1


def is_offline() -> bool:
    return bool(os.environ.get("VCPREP_OFFLINE"))


def cause_of(error: Exception) -> str:
    """Say in a few words why a download failed. The clients' own messages run to paragraphs."""
    if isinstance(error, ModelError):
        return str(error)
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return getattr(error, "strerror", None) or type(error).__name__


def in_hub_cache(name: str, file: str, repo_type: str = "model") -> Path | None:
    """Return a file's path in the hub's cache, or None, without asking any server."""
    from huggingface_hub import try_to_load_from_cache

    return Path(found) if isinstance(found := try_to_load_from_cache(name, file, repo_type=repo_type), str) else None


def download(context: Context, name: str, patterns: list[str], repo_type: str = "model") -> Path:
    """Download the matching files of a hub repository, and return the folder that holds them."""
    with temporary.scratch_folder() as scratch, context.progress("Downloading", 1) as meter:
        counts = scratch / "counts"

        def poll() -> None:
            with suppress(OSError):
                done, meter.total = map(float, counts.read_bytes().split())
                meter.advance(done - meter.done)

        return _in_subprocess(context, partial(_snapshot, name, patterns, repo_type, counts), poll)


def download_address(context: Context, meter: Meter, url: str, path: Path, *, tries: int, resume: bool = False) -> None:
    """Download a URL to `path`, resuming after breaks, until `tries` in a row have brought nothing new.

    With `resume`, what `path` holds already is the beginning.
    """
    before = meter.done
    path.touch() if resume else path.write_bytes(b"")
    task = partial(_get, url, path, tries, _TIMEOUTS_S, _PAUSE_S)
    _in_subprocess(context, task, lambda: meter.advance(before + path.stat().st_size - meter.done))


def _in_subprocess(context: Context, task: Task, poll: Callable[[], None]) -> Any:
    import psutil

    if is_offline():
        raise ModelError(OFFLINE)
    unfinished = []
    try:
        with closing(ProcessExecutor(1, [{}])) as executor:
            pid, future = executor.submit(os.getpid), executor.submit(task)
            try:
                while not wait([future], _POLL_S).done:
                    context.check()
                    poll()
            except BaseException:
                # The hub's client names each attempt's file anew, so nothing would ever use or remove these.
                with suppress(psutil.Error, TimeoutError):
                    held = psutil.Process(pid.result(0)).open_files()
                    unfinished = [Path(each.path) for each in held if each.path.endswith(".incomplete")]
                raise
    finally:
        for path in unfinished:
            temporary.remove(path)
    poll()
    return future.result()


def _snapshot(name: str, patterns: list[str], repo_type: str, counts: Path) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    most_bytes = 0.0

    class ProgressFile(tqdm):
        """A bar that draws nothing and writes its byte counts to a file. The hub reports progress only to bars."""

        def __init__(self, *arguments: Any, name: str = "", **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            nonlocal most_bytes
            self.n += n or 0
            if self.unit == "B" and self.total and self.n > most_bytes:
                most_bytes = self.n
                files.write_text(counts, f"{self.n} {self.total}")

    return Path(snapshot_download(name, repo_type=repo_type, allow_patterns=patterns, tqdm_class=ProgressFile))


def _get(url: str, path: Path, tries: int, timeouts_s: tuple[float, float], pause_s: float) -> None:
    import requests

    failures = most_bytes = 0
    while True:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={n}-"} if (n := path.stat().st_size) else {})
        try:
            with requests.get(url, headers=headers, stream=True, timeout=timeouts_s) as response:
                if response.status_code == 416:  # an earlier call got it all, or the file has changed
                    path.write_bytes(b"")
                response.raise_for_status()
                with open(path, "ab" if response.status_code == 206 else "wb") as file:
                    file.writelines(response.iter_content(2**14))
            return
        except requests.RequestException as error:
            failures = 0 if path.stat().st_size > most_bytes else failures + 1
            most_bytes = max(most_bytes, path.stat().st_size)
            if failures == tries or (error.response is not None and error.response.status_code in (401, 403, 404)):
                raise
            time.sleep(pause_s * failures)
