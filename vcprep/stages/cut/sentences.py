"""Where sentences and clauses end, by Whisper's marks. Lengths are in 10 ms frames.

Its word times are a few tenths of a second out, so they only say which of the real pauses to prefer.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np

from vcprep.audio.levels import frame_samples
from vcprep.audio.reader import Mono, Scan, Steps
from vcprep.audio.wav import resample
from vcprep.models.words.source import SENTENCE_MODEL, WhisperSource, find_whisper
from vcprep.models.words.timing import Transcription
from vcprep.runtime.context import Context
from vcprep.stages.cut.planner import Stop
from vcprep.stages.transcripts.asr import RATE_HZ, worker_recogniser

PASSAGE_FRAMES = 2500
_AHEAD_FRAMES = 400  # heard beyond a passage: Whisper ends whatever it is given with a full stop
_SLACK_FRAMES = 12
_CLOSERS = "[\"'\u201d\u2019\u00bb)\u300d\u300f]*$"
_SENTENCE = re.compile(f"[.!?\u2026\u3002\uff01\uff1f\u0964\u061f]{_CLOSERS}")
_CLAUSE = re.compile(f"(?:[,;:\u2014\u2013\u3001\uff0c\uff1b\uff1a\u060c]|--){_CLOSERS}")
_ABBREVIATION = re.compile(r"\W*(?:Mr|Mrs|Ms|Dr|St|Prof|vs|[A-HJ-Z])\.")


def stop_steps(scanned: Scan, passages: Iterable[tuple[int, int]]) -> Steps:
    """Yields a task for each passage, and returns every `Stop` in them."""
    hop, tasks = frame_samples(scanned.mono.info.sample_rate), []
    for start, end in passages:
        first, stop = scanned.first + start * hop, scanned.first + min(scanned.frames, (end + _AHEAD_FRAMES) * hop)
        tasks.append(partial(_stops_of_passage, scanned.mono.only(first, stop), first, stop, start, end))
    found = yield tasks
    return [stop for stops in found for stop in stops]


@cache
def _source() -> WhisperSource:
    return find_whisper(Context(), SENTENCE_MODEL)


def _stops_of_passage(mono: Mono, first: int, stop: int, start: int, end: int) -> list[Stop]:
    sound = resample(mono.read(first, stop), mono.info.sample_rate, RATE_HZ)[: 29 * RATE_HZ]
    sound = sound * np.float32(0.5 / max(np.abs(sound).max(), 1e-4))
    (result,) = worker_recogniser(_source()).transcribe([sound], None)
    return [each for each in stops_in(result, start) if each.first < end]


def stops_in(result: Transcription, offset: int) -> Iterator[Stop]:
    frames = (offset + np.rint(100 * result.times_s)).astype(int).tolist()
    for number, word in enumerate(result.words):
        ends_sentence = bool(_SENTENCE.search(word)) and not _ABBREVIATION.fullmatch(word)
        if ends_sentence or _CLAUSE.search(word):
            end = frames[number][1]
            following = frames[number + 1][0] if number + 1 < len(frames) else end + 50
            yield Stop(end - _SLACK_FRAMES, following + _SLACK_FRAMES, ends_sentence)
