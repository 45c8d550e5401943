"""Faults that an encoder, a crude resampler or a noise gate hides, and whispers, as `report` and `--clean` see them.

    python benchmarks/hidden.py AUDIO SCRATCH [--tuning]

Thresholds were set on the voices of `--tuning`.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import load, manifest, recordings
from wild import HELD_OUT, QUIET, TUNING, fresh

import vcprep

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from spoiling import clipped, gate_gain, whispered

RATE, HIGH = 16000, 44100
ENCODINGS = {"mp3": "128k", "m4a": "64k", "opus": "64k", "webm": "24k"}  # the last is Opus too


def spoilt(speech, noise):
    """(the fault, the flag that it should get, its sound, its rate)"""
    wide, low = soxr.resample(speech, RATE, HIGH), soxr.resample(speech, RATE, 8000)
    for share in (0.005, 0.05):
        yield f"clipped {share:.1%}", "clipped", clipped(wide, share), HIGH
    places = np.arange(len(wide)) * 8000 / HIGH
    yield "8 kHz, interpolated", "narrowband", np.interp(places, np.arange(len(low)), low), HIGH
    yield "8 kHz, repeated", "narrowband", low[places.astype(int).clip(max=len(low) - 1)], HIGH
    noisy = speech + noise / noise.std() * speech.std() / 10**0.5
    yield "noise, gated", "noisy", noisy * gate_gain(noisy, 0.6 * speech.std()), RATE
    yield "clean, gated", "noisy", speech * gate_gain(speech, speech.std() / 10), RATE
    yield "whispered", "unvoiced", whispered(speech), RATE
    yield "clean", "clipped", speech, RATE


def main(audio, scratch, voices):
    raw, random, wanted = fresh(scratch / "hidden"), np.random.default_rng(0), {}
    cafe = np.resize(soundfile.read(audio / "noise/coffee-shop.ogg")[0].mean(1), 60 * HIGH)
    cafe = soxr.resample(cafe, soundfile.info(audio / "noise/coffee-shop.ogg").samplerate, RATE)
    for voice in voices:
        (raw / voice).mkdir(parents=True)
        for number, path in enumerate(recordings(audio / "speech" / voice)[4:9]):
            speech = load(path, RATE)[: 6 * RATE]
            for fault, flag, sound, rate in spoilt(speech, cafe[random.integers(10 * RATE) :][: len(speech)]):
                soundfile.write(wav := raw / voice / f"{number}-{fault}.wav", sound / np.abs(sound).max() / 2, rate)
                wanted[fault] = flag
                if fault.startswith("clipped"):
                    for suffix, bits in ENCODINGS.items():
                        copy = wav.with_suffix(f".{suffix}")
                        subprocess.run(["ffmpeg", "-v", "error", "-i", wav, "-b:a", bits, copy], check=True)
    vcprep.slice(raw, out := fresh(scratch / "hidden.out"), **QUIET)
    vcprep.report(out, **QUIET)
    counts = Counter()
    for row in manifest(out):
        fault, suffix = (name := Path(row["source"])).stem[2:], name.suffix
        counts[f"{fault} {suffix}: {wanted[fault]}", wanted[fault] in row["flags"]] += 1
    for path in [path for path in raw.glob("*/*") if "gated" not in path.name]:
        path.unlink()
    vcprep.slice(raw, out := fresh(scratch / "hidden.clean"), clean=True, **QUIET)
    for row in manifest(out):
        counts[f"{Path(row['source']).stem[2:]}: cleaned", "denoised" in row["cleaned"]] += 1
    for what in sorted({what for what, _ in counts}):
        print(f"{what}: {counts[what, True]} of {counts[what, True] + counts[what, False]}")


if __name__ == "__main__":
    voices = TUNING if "--tuning" in sys.argv else HELD_OUT
    main(*map(Path, sys.argv[1:3]), [voice for voice in voices if voice != "librispeech_2609"])  # which has hum
