"""Workers that outlive a stage. Most of the tests' time would otherwise go into starting Python and importing torch."""

import os
import sys
import threading

from vcprep.runtime.parallel.local import WorkerProcess

_MOST_IDLE = 4
_idle, _lock = [], threading.Lock()


def _surroundings(environment):
    """All that a new process would inherit."""
    return os.environ | environment | {"PYTEST_CURRENT_TEST": ""}, os.getcwd(), list(sys.path)


class WarmWorker:
    """Stands in for `WorkerProcess`. One that is closed in the middle of a task, or after a failure, really ends."""

    def __init__(self, environment):
        self._surroundings, self._is_idle, self._is_closed = _surroundings(environment), True, False
        with _lock:
            if spare := next((each for each in _idle if each[0] == self._surroundings), None):
                _idle.remove(spare)
        self._worker = spare[1] if spare else WorkerProcess(environment)

    def call(self, task):
        with _lock:
            assert not self._is_closed
            self._is_idle = False
        result = self._worker.call(task)
        self._is_idle = True
        return result

    def close(self):
        with _lock:
            was_closed, self._is_closed = self._is_closed, True
            if self._is_idle and not was_closed:
                _idle.insert(0, (self._surroundings, self._worker))
            elif not was_closed:
                self._worker.close()
        end_idle(keep=_MOST_IDLE)


def end_idle(keep=0):
    with _lock:
        while len(_idle) > keep:
            _idle.pop()[1].close()
