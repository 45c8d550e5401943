"""vcprep's pitch beside bare SwiftF0: accuracy against reference tracks, and speed on an hour of clips.

pitch.py AUDIO_DIR SCRATCH [--accuracy]
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from common import VCPREP, load, manifest, recordings, timed, write_long
from swift_f0 import SwiftF0

import vcprep
from vcprep.runtime.machine.limits import usable_cores


def scores(times_s, f0_hz, truth):
    """Of the truly voiced frames, those within 50 cents; and of all frames, those whose voicing is right."""
    found = f0_hz[np.clip(np.rint(truth[:, 0] / (times_s[1] - times_s[0])).astype(int), 0, len(f0_hz) - 1)]
    voiced = truth[:, 1] > 0
    cents = 1200 * np.abs(np.log2(np.maximum(found[voiced], 1) / truth[voiced, 1]))
    return f"{np.mean(cents < 50):.1%} / {np.mean((found > 0) == voiced):.1%}"


def accuracy(folder):
    bare = SwiftF0(threads=1)
    for path in recordings(folder):
        truth = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)
        audio, rate = soundfile.read(path, dtype="float32")
        for gain_db in (0, -40):
            result = bare.detect(quieter := audio * 10 ** (gain_db / 20), rate)
            theirs = scores(result.timestamps, result.pitch_hz * (result.confidence >= 0.5), truth)
            print(
                f"{path.stem:14}{gain_db:4} dB  vcprep "
                f"{scores(*vcprep.track_pitch(quieter, rate), truth)}  bare {theirs}"
            )


def speed(utterances, scratch):
    if not (hour := scratch / "hour.wav").exists():
        write_long(hour, utterances, 3600)
    shutil.rmtree(out := scratch / "pitch", ignore_errors=True)
    timed(*VCPREP, "slice", hour, out)
    rows, bare = manifest(out), SwiftF0(threads=1)
    clips = [load(out / row["path"], 16000) for row in rows[::3]]
    began = time.perf_counter()
    for clip in clips:
        bare.detect(clip, 16000)
    bare_speed = sum(map(len, clips)) / 16000 / (time.perf_counter() - began)
    seconds = sum(row["duration"] for row in rows)
    whole = seconds / timed(*VCPREP, "features", out, "--only", "pitch").seconds
    print(
        f"bare {bare_speed:.0f} x real time, vcprep {whole:.0f} x: "
        f"{whole / bare_speed / usable_cores():.2f} x cores x bare"
    )


if __name__ == "__main__":
    audio_folder = Path(sys.argv[1])
    accuracy(audio_folder / "pitch")
    if "--accuracy" not in sys.argv:
        speed(recordings(audio_folder / "speech/lj"), Path(sys.argv[2]))
