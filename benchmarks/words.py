"""Cuts against word times, as recorded and with each noise 20 dB down, at four clip lengths.

words.py AUDIO_DIR SCRATCH
"""

import csv
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import VCPREP, manifest, timed

SLACK_S = 0.03  # the word times are an aligner's, and about this exact
NOISE_DB = -20
# The thresholds were set on these, and on the first 30 sentences of lj, which are left out here.
TUNED_RECORDINGS, TUNED_NOISES = ("mfa_cold_corpus",), ("white", "city", "coffee-shop", "fireplace")


def aligned_recordings(folder):
    """Yield each recording's name, samples, rate, and (n, 2) word times."""
    for table in sorted(folder.glob("long/*.words.tsv")):
        name = table.name.removesuffix(".words.tsv")
        words = np.loadtxt(table, skiprows=1, usecols=(0, 1), delimiter="\t")
        yield name, *soundfile.read(table.with_name(f"{name}.flac")), words
    times = defaultdict(list)
    for row in csv.DictReader((folder / "speech/lj/words.tsv").read_text("utf-8").splitlines(), delimiter="\t"):
        times[row["id"]].append((float(row["start_s"]), float(row["end_s"])))
    random, sentences, words = np.random.default_rng(0), [], []
    for name in sorted(times)[50:]:
        audio, rate = soundfile.read(folder / f"speech/lj/{name}.flac")
        pause = round(random.uniform(0.1, 1.2) * rate)
        words.append(np.array(times[name]) + (sum(map(len, sentences)) + pause) / rate)
        sentences.append(np.pad(audio, (pause, 0)))
    yield "lj", np.concatenate(sentences), rate, np.concatenate(words)


def noises(folder, length, rate):
    yield "white", np.random.default_rng(0).normal(size=length)
    for path in sorted(folder.glob("noise/*.ogg")):
        noise, stored = soundfile.read(path, always_2d=True)
        yield path.stem, np.resize(soxr.resample(noise.mean(1), stored, rate), length)


def count(clips, words):
    """Return the cuts inside a word, all cuts, the seconds of words lost, and all their seconds."""
    edges, words_s = np.unique(clips)[:, None], np.diff(words).sum()
    inside = ((words[:, 0] + SLACK_S < edges) & (edges < words[:, 1] - SLACK_S)).any(1).sum()
    kept_s = np.minimum(clips[:, 1:], words[:, 1]) - np.maximum(clips[:, :1], words[:, 0])
    return np.array([inside, len(edges), max(0, words_s - kept_s.clip(0).sum()), words_s])


def main():
    folder, scratch = Path(sys.argv[1]), Path(sys.argv[2]) / "words"
    shutil.rmtree(scratch, ignore_errors=True)
    (raw := scratch / "raw").mkdir(parents=True)
    cases = {}
    for name, audio, rate, words in aligned_recordings(folder):
        level = audio.std() * 10 ** (NOISE_DB / 20)
        added = {kind: noise * level / noise.std() for kind, noise in noises(folder, len(audio), rate)}
        for kind, noise in ({"none": 0} | added).items():
            soundfile.write(raw / (file := f"{name}-{kind}.wav"), audio + noise, rate, "FLOAT")
            is_tuned = name in TUNED_RECORDINGS or kind in TUNED_NOISES
            groups = ["all in noise", "tuned recording or noise" if is_tuned else "neither tuned"]
            cases[file] = words, [f"{name}, {kind}", *(["all as recorded"] if kind == "none" else groups)]
    totals = defaultdict(int)
    for longest_s in (4, 6, 8, 10):
        timed(*VCPREP, "slice", raw, out := scratch / str(longest_s), "--max-seconds", longest_s, "--jobs", 1)
        rows = manifest(out)
        for file, (words, labels) in cases.items():
            clips = np.array([(row["start"], row["end"]) for row in rows if row["source"] == file]).reshape(-1, 2)
            for label in [*labels, f"{labels[1]} at {longest_s} s"]:
                totals[label] += count(clips, words)
        shutil.rmtree(out)
    for label in sorted(totals, key=lambda label: ("," not in label, label.endswith(" s"))):
        inside, cuts, lost_s, words_s = totals[label]
        print(
            f"{label:34}{inside:4.0f} of {cuts:4.0f} cuts inside a word ({inside / cuts:5.1%}); "
            f"{lost_s / words_s:6.2%} of the words' time lost"
        )


if __name__ == "__main__":
    main()
