"""A job's process. Its calls come as one line of input, and each event leaves as a line of JSON."""

import json
import os
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import IO, Any

import psutil

import vcprep
from vcprep.errors import Cancelled, UnexpectedError, VcprepError
from vcprep.runtime.failures import as_vcprep_error

GRACE_S = 8  # for saving, after which nothing of it is left running


def kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _stop_when_closed(orders: IO[bytes], cancel: threading.Event) -> None:
    orders.read()
    cancel.set()
    time.sleep(GRACE_S)
    kill_all([*psutil.Process().children(recursive=True), psutil.Process()])


def _function(name: str) -> Any:
    if name in vcprep.__all__:
        return getattr(vcprep, name)
    from vcprep.pipeline.viewing import preview_cleaning

    return preview_cleaning


def main() -> None:
    # The pipes are moved away from the standard streams, which libraries print to and child processes inherit.
    orders, events = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    calls, cancel, lock = json.loads(orders.readline()), threading.Event(), threading.Lock()
    threading.Thread(target=_stop_when_closed, args=[orders, cancel], daemon=True).start()

    def tell(kind: str, told: object) -> None:
        with lock, suppress(OSError):  # with the server gone, there is still a checkpoint to save
            events.write(json.dumps([kind, told], default=str).encode() + b"\n")
            events.flush()

    def relay(event: Any) -> None:
        tell(type(event).__name__, asdict(event))

    try:
        for call in calls:
            result = _function(call["function"])(*call["arguments"], **call["options"], on_event=relay, cancel=cancel)
            tell("Result", {"text": str(result), "value": asdict(result)})
        tell("Ending", {"state": "done"})
    except (Cancelled, KeyboardInterrupt):
        tell("Ending", {"state": "stopped"})
    except Exception as raised:
        error = raised if isinstance(raised, VcprepError) else as_vcprep_error(raised)
        details = traceback.format_exc() if isinstance(error, UnexpectedError) else None
        tell("Ending", {"state": "failed", "error": str(error), "details": details})


if __name__ == "__main__":
    main()
