"""Cost per clip at 10,000 and 100,000 short clips, and each stage's speed on one core and on two.

scale.py UTTERANCE_DIR SCRATCH [--cores | --clips]
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from common import VCPREP, load, manifest, recordings, settle, timed

RATE = 16000


def write_corpus(raw, utterances, count):
    """Half a second each, from the louder stretches, and no two alike."""
    speech, random = np.concatenate([load(path, RATE) for path in utterances]), np.random.default_rng(0)
    loud = np.flatnonzero(np.abs(speech[RATE // 4 : -RATE]) > 0.1)
    for number, start in enumerate(random.choice(loud, count, replace=False)):
        (folder := raw / f"speaker{number // 500}").mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{number}.wav", speech[start : start + RATE // 2], RATE)
    settle()


def many_clips(utterances, scratch):
    for count in (10_000, 100_000):
        raw, out = scratch / "many-raw", scratch / "many"
        write_corpus(raw, utterances, count)
        for label, command in (
            ("slice", ["slice", raw, out, "--sample-rate", RATE]),
            ("pitch", ["features", out, "--only", "pitch"]),
        ):
            first, again = timed(*VCPREP, *command, memory=True), timed(*VCPREP, *command)
            print(
                f"{count:7} files, {label}: {1000 * first.seconds / count:.2f} ms each, "
                f"main process {first.main_peak_mb:.0f} MB, rerun {again.seconds:.1f} s",
                flush=True,
            )
        fullest = max(len(list(folder.iterdir())) for folder in (*out.glob("clips/*/*"), *out.glob("features/*/*/")))
        print(f"{len(manifest(out))} clips; the fullest folder holds {fullest}", flush=True)
        shutil.rmtree(raw)
        shutil.rmtree(out)


def cores(folder, scratch):
    for jobs in (1, 2):
        shutil.rmtree(out := scratch / "cores", ignore_errors=True)
        timed(*VCPREP, "slice", folder, out)
        seconds = sum(row["duration"] for row in manifest(out))
        speeds = [
            f"{label} {seconds / timed(*VCPREP, *command, '--jobs', jobs).seconds:.0f} x"
            for label, command in (
                ("stats", ["stats", folder, "-o", scratch / "stats.csv"]),
                ("pitch", ["features", out, "--only", "pitch"]),
                ("content", ["features", out, "--only", "content", "--device", "cpu"]),
                ("report", ["report", out]),
            )
        ]
        print(f"{jobs} job(s), times real time: {', '.join(speeds)}", flush=True)


if __name__ == "__main__":
    source, work = map(Path, sys.argv[1:3])
    if "--clips" not in sys.argv:
        cores(source, work)
    if "--cores" not in sys.argv:
        many_clips(recordings(source), work)
