"""From tokens, and where the decoder looked for each, to words with times."""

import re
from dataclasses import dataclass

import numpy as np

FRAME_S = 0.02
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts with no space between words


@dataclass(frozen=True)
class Transcription:
    """Whisper's result for one sound."""

    words: list[str]  # each with the space before it and the marks after it
    times_s: np.ndarray  # (words, 2): where each begins, and where its letters end
    confidence: float  # the mean log probability of its tokens
    no_speech: float
    languages: dict[str, float]  # the likeliest few
    ran_on: bool  # it was stopped, since nobody says so much in that time
    scores: tuple[float, ...] = ()  # the mean log probability of each word's tokens


def token_starts(attention: np.ndarray) -> np.ndarray:
    """(tokens, heads, frames) -> the frame at which each token begins: the best path that never goes back."""
    shares = attention / (attention.sum(2, keepdims=True) + 1e-9)
    fit = ((shares - shares.mean(0)) / (shares.std(0) + 1e-9)).mean(1, dtype=np.float64)
    totals = np.pad(fit.cumsum(1), ((0, 0), (1, 0)))
    best, entries = totals[0], []
    for total in totals[1:]:
        entries.append(best - total)
        best = total + np.maximum.accumulate(entries[-1])
    starts = [fit.shape[1]]
    for entry in reversed(entries):
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return np.array([0, *starts[:0:-1]])


def into_words(pieces: list[str], starts: np.ndarray) -> tuple[list[str], np.ndarray, list[int]]:
    """Group tokens into words. Return the words, their times, and the number of each one's first token.

    `pieces` are the tokens in byte-level spelling. `starts` has one more entry, for the end of the text.
    """
    from tokenizers.decoders import ByteLevel

    words: list[str] = []
    frames: list[list[int]] = []
    decoder, first, firsts = ByteLevel(), 0, []
    for stop in range(1, len(pieces) + 1):
        if (text := decoder.decode(pieces[first:stop])).endswith("\ufffd") and stop < len(pieces):
            continue  # the rest of the letter is in the next token
        if not words or re.match(f"[ {UNSPACED}]", text):
            words.append("")
            firsts.append(first)
            frames.append([starts[first], starts[stop]])
        words[-1] += text
        if any(map(str.isalnum, text)):
            frames[-1][1] = starts[stop]
        first = stop
    return words, (np.array(frames).reshape(-1, 2) * FRAME_S).astype(np.float32), firsts
