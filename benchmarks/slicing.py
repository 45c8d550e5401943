"""`vcprep slice` beside a blind ffmpeg split, and its memory.

slicing.py UTTERANCE_DIR SCRATCH [--quick]
"""

import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from common import VCPREP, load, recordings, settle, timed, write_long

from vcprep.runtime.machine.limits import usable_cores

ROUNDS = 5


def ffmpeg(source, pattern):
    resample = ["-ac", "1", "-af", "aresample=44100:resampler=soxr"]
    return timed(
        "ffmpeg", "-nostdin", "-v", "error", "-i", source, *resample, "-f", "segment", "-segment_time", 10, pattern
    )


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    settle()
    return folder


def compare(label, raw, out):
    times = [], []
    for _ in range(ROUNDS):
        times[0].append(timed(*VCPREP, "slice", raw, emptied(out)).seconds)
        times[1].append(ffmpeg(raw, emptied(out) / "%d.wav").seconds)
    ratio = statistics.median(a / b for a, b in zip(*times, strict=True))
    peak_mb = timed(*VCPREP, "slice", raw, emptied(out), memory=True).peak_mb
    vcprep_s, ffmpeg_s = map(statistics.median, times)
    print(f"{label}: vcprep {vcprep_s:.2f} s, ffmpeg {ffmpeg_s:.2f} s, ratio {ratio:.2f}; {peak_mb:.0f} MB", flush=True)
    return peak_mb


def short_files(utterances, scratch, out):
    raw = scratch / "short"
    if not raw.exists():
        raw.mkdir()
        sounds = [load(path, 48000)[: 48000 * 5] for path in utterances]
        for number in range(1000):
            soundfile.write(raw / f"{number}.wav", np.repeat(0.8 * sounds[number % len(sounds)][:, None], 2, 1), 48000)
    vcprep_s = timed(*VCPREP, "slice", raw, emptied(out)).seconds
    emptied(out)
    began = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:  # one ffmpeg for each file, on every core
        list(pool.map(lambda path: ffmpeg(path, out / f"{path.stem}-%d.wav"), raw.iterdir()))
    ffmpeg_s = time.perf_counter() - began
    print(
        f"1,000 short files: vcprep {vcprep_s:.2f} s, ffmpeg {ffmpeg_s:.1f} s, ratio {vcprep_s / ffmpeg_s:.2f}",
        flush=True,
    )


def ten_hours(utterances, hour, out, hour_mb):
    """Timed between two runs of the hour, since a machine's speed drifts."""
    write_long(ten := hour.with_name("ten.wav"), utterances, 36000)
    before_s, ten_s, after_s = (timed(*VCPREP, "slice", raw, emptied(out)).seconds for raw in (hour, ten, hour))
    ten_mb = timed(*VCPREP, "slice", ten, emptied(out), memory=True).peak_mb
    hour_s = (before_s + after_s) / 2
    print(f"10 h WAV: {ten_s:.1f} s ({ten_s / hour_s:.1f} x), {ten_mb:.0f} MB ({ten_mb / hour_mb:.2f} x)")
    ten.unlink()
    shutil.rmtree(out)


def main(utterances, scratch, quick):
    hour, out = scratch / "hour.wav", scratch / "sliced"
    if not hour.with_suffix(".mp3").exists():
        write_long(hour, utterances, 3600)
        timed(
            "ffmpeg", "-v", "error", "-y", "-i", hour, "-b:a", "192k", "-compression_level", 9, hour.with_suffix(".mp3")
        )
    hour_mb = compare("1 h WAV", hour, out)
    compare("1 h MP3", hour.with_suffix(".mp3"), out)
    if quick:
        return
    print(f"1 h WAV, one job: {timed(*VCPREP, 'slice', hour, emptied(out), '--jobs', 1).seconds:.2f} s")
    short_files(utterances, scratch, out)
    ten_hours(utterances, hour, out, hour_mb)


if __name__ == "__main__":
    main(recordings(sys.argv[1]), Path(sys.argv[2]), "--quick" in sys.argv)
