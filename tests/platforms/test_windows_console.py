"""Stopping on Windows, which has console events where other systems have signals."""

import json
import subprocess
import sys
import time

import pytest
from signals import VCPREP
from windows_console import CLOSE, CTRL_BREAK, CTRL_C, send, start, windows

import vcprep

pytestmark = windows
SAVES_WITH_A_WORKER = """
import os, pathlib, sys, time
from vcprep.runtime.machine.signals import interruptible
from vcprep.runtime.parallel.local import WorkerProcess

worker = WorkerProcess({})
first = worker.call(os.getpid)
with interruptible() as asked:
    print("working", flush=True)
    for _ in range(6000):
        if not asked.is_set():
            time.sleep(0.01)
    assert asked.is_set()
    time.sleep(0.5)
    pathlib.Path(sys.argv[1]).write_text(str(worker.call(os.getpid) == first))
"""


@pytest.mark.parametrize("event", [CTRL_C, CTRL_BREAK, CLOSE], ids=["ctrl-c", "ctrl-break", "close"])
def test_there_is_time_to_save_and_the_workers_live_until_then(tmp_path, event):
    with start([sys.executable, "-c", SAVES_WITH_A_WORKER, tmp_path / "saved"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"working"
        send(process, event)
    assert (tmp_path / "saved").read_text("utf-8") == "True"


@pytest.mark.parametrize("event", [CTRL_C, CLOSE], ids=["ctrl-c", "close"])
def test_training_saves_first_and_goes_on_from_there(dataset, tiny_whisper, event):
    vcprep.train(dataset, encoder=tiny_whisper, preset="cpu", dry_run=True)
    settings = {"batch_size": 2, "threads": 1, "num_workers": 1, "data_on_device": False}
    config = json.loads((dataset / "config.json").read_text("utf-8"))
    (dataset / "config.json").write_text(json.dumps(config | {"train": config["train"] | settings}), "utf-8")
    with start([*VCPREP, "train", dataset, "--max-steps", "99999"]) as process:
        while not any(dataset.glob("runs/builtin/logs/*")):
            assert process.poll() is None
            time.sleep(0.05)
        send(process, event)
    steps = json.loads((dataset / "runs/builtin/summary.json").read_text("utf-8"))["steps"]
    assert vcprep.train(dataset, max_steps=steps + 1).resumed_from == steps
