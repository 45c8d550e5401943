"""The tuner's choice against a full grid, its memory prediction against a real run, and training under memory caps.

tuner.py UTTERANCE_DIR SCRATCH    the caps need Linux, and the right to make cgroups
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

from common import VCPREP, timed

from vcprep.runtime.context import Context
from vcprep.runtime.machine.limits import usable_cores
from vcprep.sizing.cost import Budget, Settings
from vcprep.tuning.search import doublings
from vcprep.voice.training.trial import trial_runner

TRAIN = ["--preset", "cpu", "--from-scratch", "--max-steps"]


def grid(chosen):
    """Every combination of what the tuner may choose. Rounds are interleaved, so that a busy moment hits all alike."""
    loaders = [
        {"data_on_device": True, "num_workers": 0},
        *({"data_on_device": False, "num_workers": n} for n in (0, 1)),
    ]
    points = [
        replace(chosen, batch_size=batch, threads=threads, **loader)
        for batch, threads, loader in product((4, 8, 16), doublings(1, usable_cores()), loaders)
    ]
    with trial_runner(Context(), 1024) as run_trial:
        rounds = [[run_trial(point, Budget(2**34, 0, 0)).items_per_second for point in points] for _ in range(3)]
    speeds = dict(zip(points, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(
        f"chosen: {speeds[chosen]:.0f} items/s, {speeds[chosen] / max(speeds.values()):.0%} "
        f"of the best of {len(points)}"
    )


def capped(dataset, gigabytes):
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text("utf-8").splitlines())
    old = "memory" in own
    group = Path("/sys/fs/cgroup", "memory" * old, own["memory" if old else ""].lstrip("/"), f"vcprep-{os.getpid()}")
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if old else "memory.max")).write_text(str(int(gigabytes * 2**30)), "utf-8")
        done = subprocess.run(
            [*VCPREP, "train", dataset, *TRAIN, "20"],
            preexec_fn=lambda: (group / "cgroup.procs").write_text("0", "utf-8"),
            capture_output=True,
            text=True,
        )
    finally:
        group.rmdir()
    train = json.loads((dataset / "config.json").read_text("utf-8"))["train"]
    outcome = done.stderr.splitlines()[-1] if done.returncode else f"trained with {train}"
    print(f"{gigabytes} GB cap: status {done.returncode}, {outcome}", flush=True)


def main(utterances, dataset):
    timed(*VCPREP, "run", utterances, dataset, "--preset", "cpu", "--dry-run")
    tuning = timed(*VCPREP, "tune", dataset, "--preset", "cpu", "--remeasure", "--json")
    config = json.loads(tuning.stdout)
    measured_gb = timed(*VCPREP, "train", dataset, *TRAIN, 110, memory=True).main_peak_mb / 1024
    predicted_gb = config["prediction"]["peak_gb"]
    print(f"tuned in {tuning.seconds:.0f} s; peak {predicted_gb:.2f} GB predicted, {measured_gb:.2f} GB measured")
    seconds = json.loads((dataset / "runs/builtin/summary.json").read_text("utf-8"))["seconds"]
    print(f"waiting for data: {seconds['data'] / (seconds['data'] + seconds['compute']):.1%} of a step", flush=True)
    grid(Settings(**config["train"]))
    for gigabytes in (0.5, 1, 2, 4, 8):
        capped(dataset, gigabytes)
    for old_run in dataset.glob("runs/builtin-old-*"):
        shutil.rmtree(old_run)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) / "voice-lj-cpu")
