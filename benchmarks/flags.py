"""How many planted faults each flag finds, and how many clean clips are touched.

flags.py SPEECH_DIR SCRATCH    SPEECH_DIR holds a folder of utterances for each voice
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import VCPREP, load, manifest, recordings, timed

RATE = 22050
FAULTS = ("clipped", "noisy", "narrowband", "duplicate", "other-speaker", "unvoiced")


def coloured(random, length, slope):
    spectrum = np.fft.rfft(random.standard_normal(length)) / (np.fft.rfftfreq(length, 1 / RATE) + 100) ** slope
    noise = np.fft.irfft(spectrum, length)
    return noise / noise.std()


def spoil(fault, audio, random):
    if fault == "clipped":  # 0.5% to 5% of the samples, then turned down
        limit = np.percentile(np.abs(audio), random.uniform(95, 99.5))
        return np.clip(audio, -limit, limit)
    if fault == "noisy":
        return audio + coloured(random, len(audio), random.uniform(0, 0.7)) * audio.std() * 10 ** (
            -random.uniform(3, 15) / 20
        )
    if fault == "narrowband":
        narrow = random.choice([6000, 8000])
        return soxr.resample(soxr.resample(audio, RATE, narrow), narrow, RATE)
    # Unvoiced: noise that swells and fades as the speech did.
    return coloured(random, len(audio), 0.3) * np.convolve(np.abs(audio), np.hanning(1000) / 500, "same")


def plant(raw, voice, others, random):
    """About a quarter of the clips get a fault. Each file's name begins with its truth."""
    raw.mkdir(parents=True)
    paths = list(random.permutation(recordings(voice)))
    each = max(1, len(paths) // 20)
    for number, path in enumerate(paths):
        audio = load(path, RATE)[: 10 * RATE]
        fault = ("clipped", "noisy", "narrowband", "unvoiced", "clean")[min(4, number // each)]
        soundfile.write(
            raw / f"{fault}_{number}.wav", 0.5 * (audio if fault == "clean" else spoil(fault, audio, random)), RATE
        )
    for number, path in enumerate(paths[-each:]):  # re-encoded, at another gain, and cut at other places
        start = [
            "-ss",
            f"{random.uniform(0.1, 0.6):.3f}",
            "-t",
            "9",
            "-i",
            path,
            "-af",
            f"volume={random.uniform(0.2, 0.7):.2f}",
        ]
        copy = raw / f"duplicate_{number}.{random.choice(['mp3', 'm4a', 'opus'])}"
        subprocess.run(["ffmpeg", "-v", "error", *start, "-ar", "24000", "-b:a", "48k", copy], check=True)
    for number in range(max(each, len(others))):
        other = others[number % len(others)]
        soundfile.write(
            raw / f"other-speaker_{other.name}{number}.wav",
            load(random.choice(recordings(other)), RATE)[: 10 * RATE],
            RATE,
        )


def main(speech, scratch):
    voices = sorted(path for path in speech.iterdir() if path.is_dir())
    found, planted = Counter(), Counter()
    for seed in range(3):
        raw, out = scratch / f"flags-raw{seed}", scratch / f"flags{seed}"
        if not raw.exists():
            for voice in voices:
                others = [other for other in voices if other != voice]
                if len(recordings(voice)) >= 40:
                    plant(raw / voice.name, voice, others, np.random.default_rng([seed, len(voice.name)]))
        timed(*VCPREP, "slice", raw, out)
        (out / "records/flags.json").unlink(missing_ok=True)
        timed(*VCPREP, "report", out)
        count(manifest(out), found, planted)
    for voice in voices:  # and every voice as it comes
        timed(*VCPREP, "slice", voice, out := scratch / f"flags-{voice.name}")
        (out / "records/flags.json").unlink(missing_ok=True)
        timed(*VCPREP, "report", out)
        count([row | {"source": "clean_"} for row in manifest(out)], found, planted)
    for truth in (*FAULTS, "clean"):
        verb = "touched" if truth == "clean" else "found"
        print(f"{truth:14} {found[truth]:3} of {planted[truth]:3} {verb} ({found[truth] / planted[truth]:.1%})")


def count(rows, found, planted):
    for row in rows:
        truth = Path(row["source"]).name.split("_")[0]
        # An intruder's clip may also stand, rightly, under its own speaker.
        flags = [
            flag for flag in row["flags"] if flag != "duplicate" or not row["duplicate_of"].startswith("other-speaker")
        ]
        planted[truth] += 1
        found[truth] += bool(flags) if truth == "clean" else truth in flags


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
