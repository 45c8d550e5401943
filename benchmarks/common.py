"""What the benchmarks share: running a command under a stopwatch, and building long inputs from short recordings."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import soundfile
import soxr

VCPREP = [sys.executable, "-m", "vcprep"]


@dataclass
class Timed:
    seconds: float
    stdout: str
    peak_mb: float = 0  # all processes together
    main_peak_mb: float = 0
    cpu_seconds: float = 0  # not on Windows


def timed(*command, memory=False, every_s=0.03):
    """Watching memory takes CPU time of its own, so a run that is also for speed should look seldom."""
    began, cpu_before_s = time.perf_counter(), sum(os.times()[2:4])
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    )
    result = Timed(0, "")

    def watch():
        while process.poll() is None:
            with suppress(psutil.Error):
                main = psutil.Process(process.pid)
                sizes = [each.memory_info().rss / 2**20 for each in (main, *main.children(recursive=True))]
                result.peak_mb, result.main_peak_mb = (
                    max(result.peak_mb, sum(sizes)),
                    max(result.main_peak_mb, sizes[0]),
                )
            time.sleep(every_s)

    if memory:
        threading.Thread(target=watch, daemon=True).start()
    result.stdout, errors = process.communicate()
    result.seconds, result.cpu_seconds = time.perf_counter() - began, sum(os.times()[2:4]) - cpu_before_s
    if process.returncode:
        sys.exit(f"{command} failed:\n{errors}")
    return result


def recordings(folder):
    return sorted(path for path in Path(folder).iterdir() if path.suffix in (".wav", ".flac"))


def load(path, rate):
    audio, stored = soundfile.read(path, dtype="float32")
    return soxr.resample(audio, stored, rate)


def write_long(path, utterances, seconds, rate=48000, channels=2):
    """Shuffled utterances with pauses and a faint hiss, which keeps any two clips from being alike."""
    random, sounds = np.random.default_rng(0), [load(each, rate) for each in utterances]
    hiss = random.normal(0, 3e-4, (120 * rate, channels)).astype(np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(
        path, "w", rate, channels, "PCM_16", format="RF64" if seconds > 6 * 3600 else "WAV"
    ) as file:
        while file.frames < seconds * rate:
            sound = np.pad(sounds[random.integers(len(sounds))], (0, int(random.uniform(0.2, 1.2) * rate)))
            block = 0.8 * sound[:, None] + hiss[random.integers(60 * rate) :][: len(sound)]
            file.write((block[: int(seconds * rate) - file.frames] * 32767).astype(np.int16))
    settle()


def settle():
    """Let the disk finish writing, so that the next command is not timed against it."""
    if hasattr(os, "sync"):
        os.sync()


def manifest(dataset):
    return [json.loads(line) for line in (dataset / "manifest.jsonl").read_text("utf-8").splitlines()]
