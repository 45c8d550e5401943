"""The loop inside a local worker process."""

import os
import pickle
import sys
import threading
import time
import traceback
from contextlib import nullcontext

from vcprep.runtime.startup import loading_modules


def _exit_with_parent(parent_pid: int) -> None:
    """End this process within a moment of the parent's death, even in the middle of a task."""

    def watch() -> None:
        if os.name == "nt":  # where a venv's launcher stands between the two, and a parent's id never changes
            import psutil

            try:
                psutil.Process(parent_pid).wait()
            finally:
                os._exit(1)
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def serve(parent_pid: int) -> None:
    _exit_with_parent(parent_pid)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get into the replies
    is_first = True
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):  # the parent has gone, perhaps in the middle of a request
            return
        try:
            with loading_modules() if is_first else nullcontext():
                is_first, task = False, pickle.loads(request)
            reply = pickle.dumps((True, task()))
            del task  # and its arrays, while the worker waits
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            try:
                pickle.loads(reply := pickle.dumps((False, error)))
            except Exception:
                reply = pickle.dumps((False, RuntimeError(traceback.format_exc())))
        try:
            replies.write(reply)
            replies.flush()
        except OSError:
            os._exit(1)
