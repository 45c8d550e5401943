"""Writes second.zip. It runs only with the code of commit 2c40df8 first on the path.

Its sound is synthetic, and its words are given in place of a model's.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import vcprep

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "support"))
from signals import manifest, save, talk, trim  # noqa: E402
from texts import hear  # noqa: E402

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        raw, out = Path(scratch, "raw"), Path(scratch, "out")
        save(raw / "ann/one.flac", talk(11, 8000, seed=1, hz=220)[0], 8000, format="FLAC")
        save(raw / "ann/two.flac", talk(4, 8000, seed=2, hz=210)[0], 8000, format="FLAC")
        (raw / "ann/two.txt").write_text("These words lay beside it.", "utf-8")
        vcprep.slice(raw, out, sample_rate=8000, max_seconds=4)
        vcprep.exclude(out, ["ann/one.flac"], start=1.5, end=2.2)
        trim(out / manifest(out)[-2]["path"])
        vcprep.report(out)
        hear(out, ["what was said"] * len(manifest(out)))
        vcprep.correct(out, manifest(out)[-3]["id"], "My own words.")
        vcprep.export(out, Path(scratch, "dest"), to="audiofolder")
        for spare in (*out.glob("report*"), *Path(scratch).glob("dest/**/*.wav")):
            spare.unlink()
        shutil.make_archive(str(HERE / "second"), "zip", scratch)
