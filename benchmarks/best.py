"""Train on the best minutes of a half-noisy set and on a random pick of the same length, and score both voices.

best.py AUDIO_DIR TOOLS_DIR SCRATCH [--minutes 3] [--steps 300] [--seeds 1] [--scorer-python PATH]
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import VCPREP, manifest, recordings, timed
from voice import trained_voice_scores

SNR_DB = (5, 20)


def write_half_noisy(speech, noises, raw):
    """Copy the recordings, every other one with one of the noises added."""
    random, noises = np.random.default_rng(0), [soundfile.read(path, always_2d=True) for path in noises]
    raw.mkdir(parents=True)
    for number, path in enumerate(recordings(speech)):
        audio, rate = soundfile.read(path)
        if number % 2:
            noise, stored = noises[number // 2 % len(noises)]
            noise = soxr.resample(np.roll(noise.mean(1), random.integers(len(noise))), stored, rate)
            noise = np.resize(noise, len(audio))
            audio += noise * audio.std() / noise.std() * 10 ** (-random.uniform(*SNR_DB) / 20)
        soundfile.write(raw / f"{path.stem}{'-noisy' * (number % 2)}.wav", audio, rate, "FLOAT")


def kept(dataset):
    return [row for row in manifest(dataset) if row["kept"]]


def keep_at_random(dataset, seconds, seed):
    rows, unwanted = kept(dataset), []
    for index in np.random.default_rng(seed).permutation(len(rows)):
        if rows[index]["duration"] <= seconds:
            seconds -= rows[index]["duration"]
        else:
            unwanted.append(rows[index]["id"])
    timed(*VCPREP, "exclude", dataset, *unwanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("audio", "tools", "scratch"):
        parser.add_argument(name, type=Path)
    for name, default in (("minutes", 3.0), ("steps", 300), ("seeds", 1), ("scorer-python", sys.executable)):
        parser.add_argument(f"--{name}", default=default, type=type(default))
    given = parser.parse_args()
    target, scratch = given.audio / "speech/lj", given.scratch / "best"
    shutil.rmtree(scratch, ignore_errors=True)
    write_half_noisy(target, sorted(given.audio.glob("noise/*.ogg")), raw := scratch / "raw")

    def score(dataset):
        rows, training = kept(dataset), ("--preset", "cpu", "--max-steps", given.steps, "--batch-size", 16, "--jobs", 1)
        noisy_s = sum(row["duration"] for row in rows if "-noisy" in row["source"])
        scores = trained_voice_scores(
            dataset, target, given.tools, *training, sentences=7, scorer_python=given.scorer_python
        )
        print(
            f"{dataset.name}: {sum(row['duration'] for row in rows):.0f} s, {noisy_s:.0f} s noisy; {scores}", flush=True
        )

    timed(*VCPREP, "slice", raw, whole := scratch / "whole", "--jobs", 1)
    timed(*VCPREP, "report", whole, "--jobs", 1)
    shutil.copytree(whole, best := scratch / "best")
    timed(*VCPREP, "slice", raw, best, "--best", given.minutes, "--jobs", 1)
    score(best)
    for seed in range(given.seeds):
        shutil.copytree(whole, random := scratch / f"random-{seed}")
        keep_at_random(random, sum(row["duration"] for row in kept(best)), seed)
        score(random)


if __name__ == "__main__":
    main()
