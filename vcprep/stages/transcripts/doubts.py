"""Find the reasons for which a clip's text is flagged as doubtful."""

import re
import unicodedata
import zlib

from vcprep.stages.transcripts.alignment import letters_of
from vcprep.stages.transcripts.languages import name_of
from vcprep.stages.transcripts.records import HeardWords

NOTHING_SAID = "no speech was heard"
WORDS_MISSED = "some of its speech is missing from the text, or in another language"
_LEAST_LETTERS_PER_S, _MOST_LETTERS_PER_S = 3.0, 27.0  # Latin ones; read speech has 8 to 14 in any script
_ROOM_S = 1.5  # of pause, that a clip may have around a single word
_NO_SPEECH, _UNSURE = 0.6, -0.8
_LOOP = re.compile(r"(.{4,}?)\1{3}|(.{12,}?)\2{2}")
_MOST_COMPRESSION = 2.4


def letters_said(text: str) -> int:
    letters = letters_of(text)
    return len(letters) + (0 if letters.isalpha() else 3 * sum(map(str.isdigit, letters)))


def doubt_of_length(text: str, seconds: float) -> str | None:
    letters = letters_said(text)
    if max(1, _LEAST_LETTERS_PER_S * (seconds - _ROOM_S)) <= letters <= _MOST_LETTERS_PER_S * seconds + 5:
        return None
    # Some scripts leave vowels unwritten, and some take several Latin letters for a sound. Either count may clear it.
    written = sum(unicodedata.category(c)[0] in "LMN" for c in unicodedata.normalize("NFC", text))
    if max(letters, written) < max(1, _LEAST_LETTERS_PER_S * (seconds - _ROOM_S)):
        return "too few words for its length"
    return "too many words for its length" if min(letters, 2.5 * written) > _MOST_LETTERS_PER_S * seconds + 5 else None


def _loops(letters: str) -> bool:
    """Whether the text repeats itself. Counting repeated n-grams first spares most texts the slow search."""
    runs = [letters[at : at + 6] for at in range(len(letters) - 5)]
    return len(runs) - len(set(runs)) >= 7 and bool(_LOOP.search(letters))


def doubt_of_asr(heard: HeardWords, seconds: float) -> str | None:
    text = "".join(heard.words)
    letters = letters_of(text)
    if not any(map(str.isalnum, text)) or heard.no_speech > _NO_SPEECH:
        return NOTHING_SAID
    if heard.ran_on or _loops(letters) or len(letters) > _MOST_COMPRESSION * len(zlib.compress(letters.encode())):
        return "it repeats itself"
    if heard.guessed:
        return "the recogniser does not know its language"
    if heard.other_language:
        return f"it seems to be in {name_of(heard.other_language)}"
    if heard.confidence < _UNSURE:
        return "the recogniser was unsure"
    return WORDS_MISSED if heard.missed else doubt_of_length(text, seconds)
