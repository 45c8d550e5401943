"""Sounds whose answers are known by construction, and ways to put them in files."""

import functools
import json
import os
import subprocess
import sys
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

RATE = 16000
VCPREP = [sys.executable, "-m", "vcprep"]


def tone(hz, seconds, rate=RATE, level=0.1, harmonics=1):
    """`hz` may be one pitch, or one for every sample."""
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(hz, round(seconds * rate))) / rate
    # The sum of sin(n phase) / n, by Clenshaw's recurrence: a sine for each harmonic takes ten times as long.
    twice_cosine, last, before = 2 * np.cos(phase), 0.0, 0.0
    for n in range(harmonics, 0, -1):
        last, before = twice_cosine * last - before + 1 / n, last
    return level * last * np.sin(phase)


def phrase(seconds, rate=RATE, seed=0, hz=140, throat=1.0):
    """Syllables of pulses through three formants, on a wandering pitch, with no pause."""
    random, syllables = np.random.default_rng(seed), []
    while sum(map(len, syllables)) < seconds * rate:
        length = int(random.uniform(0.15, 0.3) * rate)
        glide = hz * np.geomspace(*random.uniform(0.8, 1.25, 2), length)
        sound = tone(glide, length / rate, rate, harmonics=int(min(rate / 2, 7500) / hz / 1.3))
        sound = np.diff(sound, prepend=0)
        for formant in throat * random.uniform([300, 900, 2300], [800, 2000, 2800]):
            radius = np.exp(-np.pi * 110 / rate)
            sound = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / rate), radius**2], sound)
        syllables.append(sound / sound.std() * random.uniform(0.04, 0.08) * (0.05 + np.hanning(length)))
    return np.concatenate(syllables)[: round(seconds * rate)]


def talk(seconds, rate=RATE, seed=0, hz=140, throat=1.0, noise=1e-4):
    """Phrases with pauses between them: (audio, the start and end of each phrase in seconds)."""
    audio, spans = _talk(seconds, rate, seed, hz, throat, noise)
    return audio.copy(), list(spans)


@functools.lru_cache(16)
def _talk(seconds, rate, seed, hz, throat, noise):
    random = np.random.default_rng(seed)
    audio, spans, at = random.normal(0, noise, round(seconds * rate)), [], 0.5
    while at + (length := random.uniform(1.5, 3.5)) < seconds - 0.3:
        sound = phrase(length, rate, random.integers(2**30), hz, throat)
        audio[round(at * rate) :][: len(sound)] += sound
        spans.append((at, at + length))
        at += length + random.uniform(0.4, 0.9)
    return audio, spans


def save(path, audio, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        channels = 1 if np.ndim(audio) == 1 else np.shape(audio)[1]
        with soundfile.SoundFile(file, "w", rate, channels, **{"format": "WAV"} | options) as sound:
            for start in range(0, len(audio), 2**16):  # one long Vorbis write overflows Windows' stack
                sound.write(audio[start : start + 2**16])
    return path


def encode(path, audio, rate, container, codec, options=None, bit_rate=96000):
    """Write mono audio through FFmpeg's libraries."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container, options=options) as out:
        stream = out.add_stream(codec, rate=rate, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(audio.astype(np.float32)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        out.mux(stream.encode(frame))
        out.mux(stream.encode(None))
    return path


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def manifest(dataset):
    return rows(dataset / "manifest.jsonl")


def spans(dataset, source=None):
    return np.array([(row["start"], row["end"]) for row in manifest(dataset) if source in (None, row["source"])])


def contents(folder, *patterns):
    """The bytes of a dataset's results, by name."""
    patterns = patterns or ("clips/**/*", "*.jsonl", "dataset.json")
    paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def cli(*arguments, **options):
    return subprocess.run(
        [*VCPREP, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=300, **options
    )


def set_config(dataset, **values):
    config = json.loads((dataset / "config.json").read_text("utf-8"))
    (dataset / "config.json").write_text(json.dumps(config | {"train": config["train"] | values}), "utf-8")


def kept_between(dataset, start_s, end_s, source=None):
    """The seconds of this span that lie in kept clips."""
    kept = [row for row in manifest(dataset) if row["kept"] and source in (None, row["source"])]
    return sum(max(0, min(end_s, row["end"]) - max(start_s, row["start"])) for row in kept)


def holds(folder, data):
    """Whether some file below the folder has exactly these bytes."""
    return any(p.is_file() and p.stat().st_size == len(data) and p.read_bytes() == data for p in folder.rglob("*"))


def zero(path):
    """As a failing disk or an unfinished copy leaves a file: its size and time are as they were."""
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    if os.name != "nt":  # which shows no time of change but this one
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def trim(path):
    """As a user would in an editor. Returns the new bytes."""
    audio, rate = soundfile.read(path)
    return save(path, audio[: len(audio) * 3 // 4], rate).read_bytes()


def link(path, target):
    with suppress(OSError):
        path.symlink_to(target, target.is_dir())
    if not path.is_symlink():
        pytest.skip("links cannot be made here")


def said(function, *arguments, **options):
    """The messages of a call."""
    events = []
    function(*arguments, on_event=events.append, **options)
    return "\n".join(event.text for event in events if hasattr(event, "text"))
