"""The demo recording on the GPU beside the CPU: the tuner's sweep, its prediction, and training speed.

gpu.py SCRATCH
"""

import json
import sys
from pathlib import Path

from common import VCPREP, timed

if __name__ == "__main__":
    device = json.loads(timed(*VCPREP, "doctor", "--json").stdout)["device"]
    if device == "cpu":
        print("Skipped: no usable GPU.")
        sys.exit()
    folder, speeds = Path(sys.argv[1]) / "gpu", []
    timed(*VCPREP, "demo", folder, "--max-steps", 1)
    for name, steps in ((device.split()[0], 1000), ("cpu", 100)):
        where = [folder / "dataset", "--preset", "laptop", "--device", name]
        timed(*VCPREP, "train", *where, "--from-scratch", "--max-steps", steps)
        print(timed(*VCPREP, "tune", *where).stdout)
        summary = json.loads((folder / "dataset/runs/builtin/summary.json").read_text("utf-8"))
        speeds.append(steps * summary["effective_batch"] / (summary["seconds"]["data"] + summary["seconds"]["compute"]))
        print(f"{name}: {speeds[-1]:.0f} items/s, {summary['seconds']}, {summary['skipped_steps']} steps skipped")
    print(f"{device} is {speeds[0] / speeds[1]:.1f} times as fast as the CPU")
