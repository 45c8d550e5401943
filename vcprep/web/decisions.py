"""Store the page's decisions in batches: keys are pressed faster than a large dataset can be rewritten.

No request waits for that: a browser has six connections to a server, and needs them for the sound.
"""

import threading

import vcprep


class DecisionQueue:
    def __init__(self, root: str) -> None:
        self._root, self._waiting = root, dict[str, bool]()
        self._adding, self._storing = threading.Lock(), threading.Lock()
        self.failures: list[str] = []

    @property
    def is_saving(self) -> bool:
        return bool(self._waiting) or self._storing.locked()

    def add(self, ids: list[str], kept: bool) -> None:
        with self._adding:
            for each in ids:
                if self._waiting.pop(each, kept) == kept:  # otherwise it undoes one that was never stored
                    self._waiting[each] = kept

    def store(self) -> None:
        """Returns when everything that was added before the call is in the dataset, or among the `failures`."""
        with self._storing:
            with self._adding:
                taken, self._waiting = self._waiting, {}
            for function, wanted in ((vcprep.exclude, False), (vcprep.include, True)):
                if ids := [each for each, kept in taken.items() if kept == wanted]:
                    try:
                        function(self._root, ids, on_event=lambda event: None)
                    except vcprep.VcprepError as error:
                        self.failures.append(str(error))
