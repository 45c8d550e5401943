"""The waits of a first run, of `report` and of `convert`, beside another checkout of vcprep.

    waits.py AUDIO_DIR TOOLS_DIR SCRATCH CHECKOUT [--scorer-python PATH]

Each first run begins with nothing remembered but the downloads, and ends with its sample at step 200.
"""

import argparse
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path

from common import VCPREP, recordings, timed, write_long
from voice import voice_scores

FIRST_RUN = """
import sys, time
began, waited = time.perf_counter(), []
import vcprep
def note(event):
    if getattr(event, "task", "") == "Training" and event.done:
        waited.append(time.perf_counter() - began)
vcprep.run(*sys.argv[1:], max_steps=200, on_event=note)
print(waited[0])
"""


def measure(given, name, checkout):
    shutil.rmtree(folder := Path(name).absolute(), ignore_errors=True)
    os.environ.update(VCPREP_CACHE=str(folder / "cache"), PYTHONPATH=str(checkout))
    run = timed(sys.executable, "-c", FIRST_RUN, lj := given.audio / "speech/lj", first := folder / "first")
    print(f"{name}, step 200: {voice_scores(first, lj, given.tools, scorer_python=given.scorer_python)}", flush=True)
    timed(*VCPREP, "slice", "hour.wav", hour := folder / "hour")
    timed(*VCPREP, "features", hour, "--only", "pitch")
    converting = (timed(*VCPREP, "convert", first, "minute.wav", "-o", folder / "minute.wav") for _ in range(3))
    return {
        "first step": float(run.stdout),
        "sample at step 200": run.seconds,
        "report on an hour, once pitch exists": timed(*VCPREP, "report", hour).seconds,
        "convert of a minute, CPU time": sorted(each.cpu_seconds for each in converting)[1],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("audio", "tools", "scratch", "checkout"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--scorer-python", default=sys.executable)
    given = parser.parse_args()
    (scratch := given.scratch / "waits").mkdir(parents=True, exist_ok=True)
    with chdir(scratch):
        write_long(Path("hour.wav"), recordings(given.audio / "speech/lj"), 3600)
        write_long(Path("minute.wav"), recordings(given.audio / "speech/arctic_bdl"), 60)
        other, own = measure(given, "other", given.checkout), measure(given, "own", "")
    for work, seconds in own.items():
        print(f"{work}: {seconds:.1f} s, against {other[work]:.1f} s: {seconds / other[work]:.2f}")
