"""Store the page's decisions in batches: keys are pressed faster than a large dataset can be rewritten.

No request waits for that: a browser has six connections to a server, and needs them for the sound.
"""

import threading
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal

import vcprep
from vcprep.runtime.failures import as_vcprep_error
from vcprep.web.notes import change_notes

# The first three are vcprep's functions, and take clips' ids. The others take digests, and mark clips as reviewed.
Action = Literal["exclude", "include", "undo", "approve", "unapprove"]


class DecisionQueue:
    def __init__(self, root: Path) -> None:
        self._root, self._waiting = root, dict[str, list[Action]]()
        self._adding, self._storing = threading.Lock(), threading.Lock()
        self.failures: list[str] = []

    @property
    def is_saving(self) -> bool:
        return bool(self._waiting) or self._storing.locked()

    def add(self, clips: list[str], action: Action) -> None:
        with self._adding:
            for clip in clips:
                own = self._waiting.setdefault(clip, [])
                if action == "undo" and own and own[-1] != "undo":  # it takes back one that was never stored
                    own.pop()
                else:
                    own.append(action)

    def store(self) -> None:
        """Returns when everything that was added before the call is in the dataset, or among the `failures`."""
        with self._storing:
            with self._adding:
                taken, self._waiting = self._waiting, {}
            # Each clip's first action, then each one's second: only the order for one clip matters.
            batches = defaultdict[tuple[int, Action], list[str]](list)
            for clip, own in taken.items():
                for turn in enumerate(own):
                    batches[turn].append(clip)
            try:
                for (_, action), clips in sorted(batches.items()):
                    self._store(action, clips)
            except (vcprep.VcprepError, OSError) as error:  # the rest is dropped, or an undo might hit an older one
                self.failures.append(str(as_vcprep_error(error) if isinstance(error, OSError) else error))

    def _store(self, action: Action, clips: list[str]) -> None:
        if action == "approve":
            change_notes(self._root, lambda notes: replace(notes, approved=notes.approved.union(clips)))
        elif action == "unapprove":
            change_notes(self._root, lambda notes: replace(notes, approved=notes.approved.difference(clips)))
        else:
            getattr(vcprep, action)(self._root, clips, on_event=lambda event: None)
