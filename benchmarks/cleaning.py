"""Does cleaning pay? Train on the scenes with noise and with a music bed, with and without `--clean`, and score both.

cleaning.py AUDIO TOOLS SCRATCH [SCORER_PYTHON]
"""

import shutil
import sys
from pathlib import Path

from common import VCPREP, recordings, timed

TARGET, OTHERS = "arctic_bdl", ("lj", "vctk_p225", "vctk_p226")
STEPS = 1200

if __name__ == "__main__":
    audio, tools, scratch = map(Path, sys.argv[1:4])
    sys.path.insert(0, str(tools))
    import score_wild

    shutil.rmtree(scratch := scratch / "cleaning", ignore_errors=True)
    speech, raw, sources = audio / "speech", scratch / "raw", scratch / "sources"
    score_wild.make(raw, speech / TARGET, [speech / OTHERS[0]], audio / "music", audio / "noise", 0)
    for path in recordings(raw):
        if path.stem not in ("noise", "bed"):
            path.unlink()
    sources.mkdir()
    for path in (path for voice in OTHERS for path in recordings(speech / voice)[:10]):
        shutil.copyfile(path, sources / path.name)
    transcripts = [speech / voice / "transcripts.tsv" for voice in OTHERS]
    for flag in ("--no-clean", "--clean"):
        out, converted = scratch / f"out{flag}", scratch / f"converted{flag}"
        timed(*VCPREP, "run", raw, out, flag, "--preset", "cpu", "--max-steps", STEPS, "--max-minutes", 60)
        timed(*VCPREP, "convert", out, sources, "-o", converted, "--format", "wav", "--sample-rate", 44100)
        scorer = *(sys.argv[4:] or [sys.executable]), tools / "score_voice.py"
        print(flag, timed(*scorer, speech / TARGET, converted, *transcripts).stdout, flush=True)
