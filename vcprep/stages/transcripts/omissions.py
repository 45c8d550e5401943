"""Find speech that Whisper passed over. Told one language, it leaves out or garbles a sentence in another."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from vcprep.models.words.timing import FRAME_S, Transcription
from vcprep.stages.transcripts.doubts import letters_said

if TYPE_CHECKING:
    from vcprep.models.words.recogniser import Recogniser

_FRAME = 320  # samples
_SPEECH_RANGE_DB = 22  # below the loud frames
_SLOWEST_LETTER_S, _LEAST_UNEXPLAINED_S = 0.1, 0.7
_LEAST_MORE_LETTERS, _LEAST_SENTENCE = 8, 15  # the language of a single held word cannot be told
_LEAST_SENTENCE_S, _UNSURE, _SURE_OF_CLIP = 1.5, -0.6, -0.8
_NO_SPEECH, _NOT_ITS_LANGUAGE = 0.6, 0.1


def speech_frames(sound: np.ndarray) -> np.ndarray:
    """For each 20 ms of a clip at 16 kHz, whether it is loud enough to be speech."""
    power = np.pad(sound, (0, -len(sound) % _FRAME)).reshape(-1, _FRAME).var(1)
    return power > np.percentile(power, 90) * 10 ** (-_SPEECH_RANGE_DB / 10)


def find_omissions(
    recogniser: "Recogniser", sounds: Sequence[np.ndarray], results: Sequence[Transcription], language: str
) -> set[int]:
    """Return the rows in which a suspect stretch, transcribed alone, has more words or another language."""
    suspects = [
        (row, *each)
        for row, (sound, result) in enumerate(zip(sounds, results, strict=True))
        if result.words and not result.ran_on and result.confidence > _SURE_OF_CLIP  # the rest are in doubt anyway
        for each in _suspects(sound, result)
    ]
    alone = recogniser.transcribe(
        [sounds[row][first * _FRAME : stop * _FRAME] for row, first, stop, _ in suspects], None
    )
    return {
        row
        for (row, _, _, letters), each in zip(suspects, alone, strict=True)
        if each.no_speech < _NO_SPEECH
        and (
            letters_said("".join(each.words)) >= 1.3 * letters + _LEAST_MORE_LETTERS
            or (letters >= _LEAST_SENTENCE and _is_foreign(each, results[row], language))
        )
    }


def _is_foreign(part: Transcription, whole: Transcription, language: str) -> bool:
    return part.languages.get(language, 0) < _NOT_ITS_LANGUAGE * whole.languages.get(language, 0)


def _suspects(sound: np.ndarray, result: Transcription) -> Iterator[tuple[int, int, int]]:
    """Yield (first frame, stop, letters) for each word with far too much sound, and each unsure sentence."""
    is_speech, letters = speech_frames(sound), list(map(letters_said, result.words))
    edges = [0, *np.rint(result.times_s[1:, 0] / FRAME_S).astype(int).tolist(), len(is_speech)]
    for at, (first, stop) in enumerate(pairwise(edges)):
        if is_speech[first:stop].sum() * FRAME_S > _SLOWEST_LETTER_S * letters[at] + _LEAST_UNEXPLAINED_S:
            yield first, stop, letters[at]
    ends = [at for at, word in enumerate(result.words[:-1], 1) if re.search(r"[.!?\u3002\uff01\uff1f]\W*$", word)]
    for start, end in pairwise([0, *ends, len(letters)] if ends else []):
        is_long = is_speech[edges[start] : edges[end]].sum() * FRAME_S > _LEAST_SENTENCE_S
        if is_long and np.mean(result.scores[start:end]) < _UNSURE:
            yield edges[start], edges[end], sum(letters[start:end])
