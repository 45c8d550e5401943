"""From raw audio to ready to train, beside so-vits-svc-fork's own four commands.

    ready.py SPEECH_DIR SCRATCH [--fork VENV] [--rounds N]

`--fork` is an environment with so-vits-svc-fork, as `make test-sovits` makes one. Both tools get one
HuBERT-base with random weights, which costs what ContentVec does.
The fork's very first run also compiles librosa's functions, so run this twice, or give three rounds.
"""

import argparse
import shutil
import statistics
from contextlib import chdir
from pathlib import Path

from common import VCPREP, recordings, settle, timed, write_long

ENCODER = Path("lengyue233/content-vec-best")  # where the fork looks first
FORK = ("pre-split", "pre-resample", "pre-config", "pre-hubert")


def raw_to_ready(speech, fork, rounds):
    if not ENCODER.exists():
        import transformers

        transformers.HubertModel(transformers.HubertConfig()).save_pretrained(ENCODER)
    write_long(Path("dataset_raw_raw/voice/talk.wav"), recordings(speech), 600)
    export = *VCPREP, "export", "out", "ready", "--to", "so-vits-svc-fork", "--encoder", ENCODER, "--from-scratch"
    ours = [(*VCPREP, "slice", "dataset_raw_raw", "out"), export]
    chains = {"vcprep": ours, "vcprep in fp32": [ours[0], (*export, "--precision", "fp32")]}
    chains |= {"the fork": [(fork / "bin/svc", command) for command in FORK]} if fork else {}
    results = {name: [] for name in chains}
    for name, commands in [*chains.items()] * rounds:
        for folder in ("out", "ready", "dataset_raw", "dataset", "configs", "filelists"):
            shutil.rmtree(folder, ignore_errors=True)
        settle()
        runs = [timed(*command, memory=True, every_s=0.2) for command in commands]
        results[name].append((sum(run.seconds for run in runs), max(run.peak_mb for run in runs)))
        print(
            f"  {name}: {' + '.join(f'{run.seconds:.1f}' for run in runs)} s, {results[name][-1][1]:.0f} MB", flush=True
        )
    medians = {name: [*map(statistics.median, zip(*own, strict=True))] for name, own in results.items()}
    for name, (seconds, peak_mb) in medians.items() if fork else ():
        theirs_s, theirs_mb = medians["the fork"]
        print(f"{name}: {seconds:.1f} s ({seconds / theirs_s:.2f}), {peak_mb:.0f} MB ({peak_mb / theirs_mb:.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("speech", "scratch", "--fork"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    (folder := given.scratch / "ready").mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        raw_to_ready(given.speech, given.fork, given.rounds)
