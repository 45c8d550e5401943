"""Cuts against word times, which room noise cannot pass for.

words.py LONG_DIR SCRATCH
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
from common import VCPREP, manifest, timed

SLACK_S = 0.03  # the word times are an aligner's, and about this exact

if __name__ == "__main__":
    folder, scratch = map(Path, sys.argv[1:3])
    scratch.mkdir(parents=True, exist_ok=True)
    for noise_db in (None, -20):
        cuts = inside = words_s = lost_s = 0
        for table in sorted(folder.glob("*.words.tsv")):
            words = np.loadtxt(table, skiprows=1, usecols=(0, 1), delimiter="\t")
            audio, rate = soundfile.read(table.with_name(table.name.replace(".words.tsv", ".flac")))
            if noise_db:
                audio += np.random.default_rng(0).normal(0, audio.std() * 10 ** (noise_db / 20), audio.shape)
            soundfile.write(raw := scratch / "words.wav", audio, rate)
            for longest_s in (4, 6, 8, 10):
                out = scratch / f"words-{table.stem}-{noise_db}-{longest_s}"
                timed(*VCPREP, "slice", raw, out, "--max-seconds", longest_s)
                clips = np.array([(row["start"], row["end"]) for row in manifest(out)])
                edges = np.unique(clips)[:, None]
                cuts += len(edges)
                inside += ((words[:, 0] + SLACK_S < edges) & (edges < words[:, 1] - SLACK_S)).any(1).sum()
                kept_s = np.minimum(clips[:, 1:], words[:, 1]) - np.maximum(clips[:, :1], words[:, 0])
                words_s += np.diff(words).sum()
                lost_s += np.diff(words).sum() - kept_s.clip(0).sum()
        label = f"with noise {-noise_db} dB down" if noise_db else "as recorded"
        print(f"{label}: {inside} of {cuts} cuts inside a word; {lost_s / words_s:.1%} of the words' time lost")
