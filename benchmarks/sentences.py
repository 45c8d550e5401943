"""The share of cuts that fall where a sentence or clause ends, with and without --sentences.

sentences.py AUDIO_DIR SCRATCH

The true text is aligned to the sound by wav2vec2-base-960h, which has no part in the cuts.
"""

import csv
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from common import VCPREP, load, manifest, recordings, timed

JUDGE, RATE_HZ, FRAME_S = "facebook/wav2vec2-base-960h", 16000, 0.02
LJ_FILES = 45


def word_times(judge, vocabulary, audio, text):
    """(word with its marks, start, end) for each, by the likeliest path through the recogniser's letters."""
    words = [word for word in re.findall(r"[^\s\u2014-]+[\u2014-]*", text) if re.search("[A-Za-z]", word)]
    letters = [(n, vocabulary[c]) for n, word in enumerate(words) for c in re.sub("[^A-Z]", "", word.upper()) + "|"]
    with torch.no_grad(), torch.autocast("cpu"):
        scores = judge(torch.from_numpy(audio / audio.std())[None]).logits[0].float().log_softmax(1).numpy()
    states = np.append(np.column_stack([np.zeros(len(letters), int), [token for _, token in letters]]), 0)
    best, moves = np.where(np.arange(len(states)) == 0, 0, -np.inf), []
    for frame in scores:
        came = np.stack([np.pad(best, (by, 0), constant_values=-np.inf)[: len(best)] for by in (0, 1, 2)])
        came[2, ::2] = -np.inf  # only a blank can be passed over
        moves.append(came.argmax(0))
        best = came.max(0) + frame[states]
    frames, state = [[] for _ in words], len(states) - 1
    for frame in reversed(range(len(scores))):
        if state % 2 and states[state] != vocabulary["|"]:
            frames[letters[state // 2][0]].append(frame)
        state -= moves[frame][state]
    return [(word, min(own) * FRAME_S, (max(own) + 1) * FRAME_S) for word, own in zip(words, frames, strict=True)]


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))


def inputs(audio, scratch):
    """Each recording, with (start, end, text) of the parts whose words are known."""
    rows = table(audio / "long/mobydick.sentences.tsv")
    yield audio / "long/mobydick.mp3", [(float(row["start_s"]), float(row["end_s"]), row["text"]) for row in rows]
    poem = (audio / "long/librivox_sonnet1.txt").read_text("utf-8").replace("I\n", "One.\n", 1)
    yield audio / "long/librivox_sonnet1.mp3", [(0, 60, poem)]
    texts = {row["id"]: row["text"] for row in table(audio / "speech/lj/transcripts.tsv")}
    paths = recordings(audio / "speech/lj")[:LJ_FILES]
    sounds = [np.pad(load(path, RATE_HZ), (0, RATE_HZ // 4)) for path in paths]
    soundfile.write(joined := scratch / "lj-joined.wav", np.concatenate(sounds), RATE_HZ)
    edges = np.cumsum([0, *map(len, sounds)]) / RATE_HZ
    yield joined, list(zip(edges[:-1], edges[1:], [texts[path.stem] for path in paths], strict=True))


def main(audio, scratch):
    scratch.mkdir(parents=True, exist_ok=True)
    judge = transformers.Wav2Vec2ForCTC.from_pretrained(JUDGE)
    vocabulary = transformers.AutoTokenizer.from_pretrained(JUDGE).get_vocab()
    for path, parts in inputs(audio, scratch):
        sound, words = load(path, RATE_HZ), []
        sound = sound.mean(1) if sound.ndim > 1 else sound
        for first, last, text in parts:
            own = word_times(judge, vocabulary, sound[int(first * RATE_HZ) : int(last * RATE_HZ)], text)
            words += [(word, first + start, first + end) for word, start, end in own]
        for flags in ((), ("--sentences",)):
            shutil.rmtree(out := scratch / "sentences", ignore_errors=True)
            seconds = timed(*VCPREP, "slice", path, out, *flags).seconds
            clips = manifest(out)
            cuts = [clip["end"] for clip in clips[:-1] if words[0][2] < clip["end"] < words[-1][1]]
            before = [max((each for each in words if each[1] < cut), key=lambda each: each[1]) for cut in cuts]
            missed = [word for word, _, _ in before if not re.search(r"[.,;:!?\u2014]\W*$", word)]
            edges = [clip[edge] for clip in clips for edge in ("start", "end")]
            inside = sum(start + 0.03 < edge < end - 0.03 for edge in edges for _, start, end in words)
            print(
                f"{path.name} {' '.join(flags)}: {len(cuts) - len(missed)} of {len(cuts)} at an end, not after "
                f"{missed}; {inside} in a word; longest {max(clip['duration'] for clip in clips):.1f} s; "
                f"took {seconds:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
