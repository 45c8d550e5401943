"""`transcribe` beside Transformers' pipeline with the same model: whole commands, and word errors.

transcripts.py SPEECH_DIR SCRATCH [MODEL]
"""

import csv
import json
import re
import shutil
import sys
from pathlib import Path

from common import VCPREP, manifest, timed

PEER = """
import json, sys, soundfile, soxr, transformers
recognise = transformers.pipeline("automatic-speech-recognition", sys.argv[1], device="cpu")
sounds = [soxr.resample(*soundfile.read(path, dtype="float32"), 16000) for path in sys.argv[2:]]
options = {"language": "en", "task": "transcribe", "num_beams": 1}
print(json.dumps([each["text"] for each in recognise(sounds, batch_size=8, generate_kwargs=options)]))
"""


def words(text):
    return re.sub(r"[^a-z']+", " ", text.lower()).split()


def errors(truth, heard):
    row = list(range(len(heard) + 1))
    for count, word in enumerate(truth, 1):
        before, row = row, [count]
        for at, other in enumerate(heard):
            row.append(min(row[-1] + 1, before[at + 1] + 1, before[at] + (word != other)))
    return row[-1]


def error_rate(truths, texts):
    pairs = [(words(truth), words(text or "")) for truth, text in zip(truths, texts, strict=True)]
    return sum(errors(*pair) for pair in pairs) / sum(len(truth) for truth, _ in pairs)


def main(speech, scratch, model):
    for voice in ("lj", "arctic_bdl"):
        shutil.rmtree(out := scratch / f"transcripts-{voice}", ignore_errors=True)
        timed(*VCPREP, "slice", speech / voice, out, "--max-seconds", 12)  # so that each file stays one clip
        ours = timed(*VCPREP, "transcribe", out, "--model", model)
        rows, lines = manifest(out), (speech / voice / "transcripts.tsv").read_text("utf-8").splitlines()
        known = {row["id"]: row["text"] for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)}
        truths = [known[Path(row["source"]).stem] for row in rows]
        peer = timed(sys.executable, "-c", PEER, model, *(out / row["path"] for row in rows))
        print(
            f"{voice}, {len(rows)} clips: {ours.seconds:.0f} s against {peer.seconds:.0f} s, "
            f"{peer.seconds / ours.seconds:.1f} times as fast; word errors "
            f"{error_rate(truths, [row.get('text') for row in rows]):.1%} against "
            f"{error_rate(truths, json.loads(peer.stdout)):.1%}; {sum('text_doubt' in row for row in rows)} in doubt",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] if sys.argv[3:] else "openai/whisper-base")
