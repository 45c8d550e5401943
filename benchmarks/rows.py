"""A table of 1,000 rows over an hour of compressed audio, against plain slicing of that file.

rows.py SPEECH_DIR SCRATCH
"""

import shutil
import statistics
import sys
from pathlib import Path

from common import VCPREP, recordings, settle, timed, write_long

ROWS, ROUNDS = 1000, 3
CODECS = {
    "mp3": ("libmp3lame", "-compression_level", 9),
    "opus": ("libopus", "-compression_level", 0),
    "m4a": ("aac", "-aac_coder", "fast"),
}


def slicing_s(raw, out):
    shutil.rmtree(out, ignore_errors=True)
    settle()
    return timed(*VCPREP, "slice", raw, out).seconds


if __name__ == "__main__":
    speech, scratch = map(Path, sys.argv[1:3])
    if not (hour := scratch / "rows/hour.wav").exists():
        write_long(hour, recordings(speech), 3600)
    for suffix, codec in CODECS.items():
        if not (path := hour.with_suffix(f".{suffix}")).exists():
            timed("ffmpeg", "-i", hour, "-b:a", "128k", "-c:a", *codec, path)
        lines = [f"{path.name},{row * 3600 / ROWS:.2f},{(row + 1) * 3600 / ROWS:.2f}" for row in range(ROWS)]
        (table := scratch / "rows/table.csv").write_text("\n".join(["path,start,end", *lines]), "utf-8")
        rounds = [[slicing_s(raw, scratch / "rows/out") for raw in (path, table)] for _ in range(ROUNDS)]
        plain_s, rows_s = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{suffix}: plain {plain_s:.1f} s, {ROWS:,} rows {rows_s:.1f} s, ratio {rows_s / plain_s:.2f}", flush=True
        )
