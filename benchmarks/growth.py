"""How the two steps that see all the audio at once grow: clustering the speakers, and the search for duplicates.

    growth.py DATASET

DATASET was sliced with --voice and reported on, as cluster.py leaves one. Its stored analysis is given once, and then
ten times over, with other landmarks each time. That stands in for audio that would take hours to analyse.
"""

import sys
import time
import tracemalloc
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.runtime.temporary import scratch_folder
from vcprep.stages.diarize.records import segment_set
from vcprep.stages.diarize.speakers import Diarization
from vcprep.stages.quality.duplicates import find_duplicates
from vcprep.stages.quality.records import quality_set


def speakers(dataset, times):
    digests = [*(store := segment_set(dataset.root)).records()] * times
    found = Diarization(lambda index: store.load(digests[index]), len(digests))
    for index in range(len(digests)):
        found.turns(index)


def duplicates(dataset, times):
    clips, store = dataset.clips(), quality_set(dataset.root)

    def landmarks(index):
        return store.load(clips[index % len(clips)].digest) + [index // len(clips) << 33, 0]  # noqa: RUF005

    with scratch_folder() as scratch:
        find_duplicates(landmarks, times * len(clips), times * sum(clip.duration for clip in clips), scratch)


def measured(step, *arguments):
    tracemalloc.start()
    began = time.perf_counter()
    step(*arguments)
    seconds, peak_mb = time.perf_counter() - began, tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return f"{seconds:.0f} s, {peak_mb:.0f} MB"


if __name__ == "__main__":
    for step in (speakers, duplicates):
        once, tenfold = (measured(step, Dataset(Path(sys.argv[1])), times) for times in (1, 10))
        print(f"{step.__name__}: {once}; ten times the audio: {tenfold}", flush=True)
