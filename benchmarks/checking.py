"""What becomes of right and wrong subtitles and tables, on voices whose true text is known.

checking.py SPEECH_DIR SCRATCH [MODEL] [VOICE ...]
"""

import csv
import shutil
import sys
from collections import Counter
from pathlib import Path

import librosa
import numpy as np
import soundfile
from common import manifest
from transcripts import words

import vcprep

PAUSE_S, MOST_CUES = 0.7, 25
TIMINGS = {
    "in step": lambda time: time,
    "5 s late": lambda time: time + 5,
    "1 s late": lambda time: time + 1,
    "90 s late": lambda time: time + 90,
    "drifting by 4%": lambda time: time * 25 / 23.976,
    "30 s late after 20 s": lambda time: time + 30 * (time > 20),
}


def clock(seconds):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}"


def tally(name, out, is_right, model):
    told = []
    vcprep.transcribe(out, model=model, on_event=lambda event: told.append(getattr(event, "text", "")))
    counts = Counter()
    for row in manifest(out):
        is_true = is_right(row, words(row.get("text") or ""))
        fate = "heard" if row.get("text_from") == "model" else "given and right" if is_true else "GIVEN AND WRONG"
        counts["left out" if row.get("text_doubt") else fate] += 1
    print(f"  {name}: {dict(counts)}", *(line for line in told if "in step" in line), flush=True)


def subtitles(files, texts, scratch, model):
    sounds, rates = zip(*(soundfile.read(path, dtype="float32") for path in files), strict=True)
    # A cue is timed by its speech, and some corpora leave over a second of silence before that.
    padded = [np.pad(librosa.effects.trim(sound, top_db=25)[0], (0, round(PAUSE_S * rates[0]))) for sound in sounds]
    (raw := scratch / "raw").mkdir(parents=True)
    soundfile.write(raw / "talk.flac", np.concatenate(padded), rates[0])
    edges = np.cumsum([0, *map(len, padded)]) / rates[0]
    spans = list(zip(edges, edges[1:] - PAUSE_S, strict=False))
    vcprep.slice(raw, out := scratch / "subtitled")

    def is_right(row, said):
        """It has every cue that lies within the clip, and nothing from beyond those that touch it."""
        cues = [
            (" ".join(words(text)), a - row["start"], row["end"] - b, b - a)
            for text, (a, b) in zip(texts, spans, strict=True)
        ]
        touching = " ".join(text for text, before, after, length in cues if min(before, after) > -length)
        within = " ".join(text for text, before, after, _ in cues if min(before, after) > -0.3)
        return within in " ".join(said) and " ".join(said) in touching

    backwards = [" ".join(text.split()[::-1]) for text in texts[::-1]]
    cases = [(name, shift, texts) for name, shift in TIMINGS.items()] + [("other words", TIMINGS["in step"], backwards)]
    for name, shift, shown in cases:
        cues = (
            f"{clock(shift(a))} --> {clock(shift(a) + b - a)}\n{t}\n\n" for t, (a, b) in zip(shown, spans, strict=True)
        )
        (raw / "talk.srt").write_text("".join(cues), "utf-8")
        tally(f"subtitles {name}", out, is_right, model)


def tables(files, texts, scratch, model):
    truths, half = {path.name: text for path, text in zip(files, texts, strict=True)}, len(texts) // 2
    cases = {
        "right": texts,
        "slipped by a row from the middle on": [*texts[:half], *texts[half + 1 :], texts[half]],
        "lacking each row's last three words": [" ".join(text.split()[:-3]) or "Yes." for text in texts],
    }
    for name, shown in cases.items():
        with open(table := scratch / "list.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("path", "text"), *zip(files, shown, strict=True)])
        vcprep.slice(table, out := scratch / "listed", max_seconds=20)
        tally(f"table {name}", out, lambda row, said: said == words(truths[Path(row["source"]).name]), model)


def main(speech, scratch, model, voices):
    for voice in voices:
        shutil.rmtree(own := scratch / f"checking-{voice}", ignore_errors=True)
        lines = (speech / voice / "transcripts.tsv").read_text("utf-8").splitlines()
        known = {row["id"]: row["text"] for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)}
        files = sorted(path.resolve() for path in (speech / voice).iterdir() if path.stem in known)
        texts = [known[path.stem] for path in files]
        print(voice)
        subtitles(files[:MOST_CUES], texts[:MOST_CUES], own, model)
        tables(files, texts, own, model)


if __name__ == "__main__":
    speech, scratch, model, *voices = [*sys.argv[1:], *["base"] * (len(sys.argv) == 3)]
    main(Path(speech), Path(scratch), model, voices or ["arctic_bdl", "vctk_p225", "vctk_p226"])
