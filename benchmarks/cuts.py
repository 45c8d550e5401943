"""Where the cuts fall, by score_cuts.py, for each voice and several seeds.

cuts.py SPEECH_DIR TOOLS_DIR SCRATCH
"""

import sys
from pathlib import Path

from common import VCPREP, timed

if __name__ == "__main__":
    speech, tools, scratch = map(Path, sys.argv[1:4])
    scorer = [sys.executable, tools / "score_cuts.py"]
    print(f"{'':32}{'cuts in speech':>16}{'speech lost':>16}{'dead air':>16}{'under 2 s':>16}{'over 10 s':>16}")
    for voice in sorted(path for path in speech.iterdir() if path.is_dir()):
        for seed in range(4 if voice.name == "lj" else 1):
            raw, out = (scratch / f"cuts-{voice.name}-{seed}{end}" for end in ("-raw", ""))
            timed(*scorer, "make", voice, raw, "--seed", seed)
            timed(*VCPREP, "slice", raw, out)
            overall = timed(*scorer, "score", raw, out / "manifest.jsonl").stdout.splitlines()[-1]
            print(f"{f'{voice.name}, seed {seed}':32}{overall[12:]}", flush=True)
