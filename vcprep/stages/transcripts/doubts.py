"""Why a clip's text should not be believed."""

import re
import zlib

from vcprep.models.words.timing import UNSPACED
from vcprep.stages.transcripts.languages import name_of
from vcprep.stages.transcripts.records import HeardWords

NOTHING_SAID = "no speech was heard"
_SYLLABIC = re.compile(f"[{UNSPACED}\uac00-\ud7a3]")
_ALPHABETIC_TOO = re.compile("[\u0e00-\u17ff]")
_LEAST_LETTERS_PER_S, _MOST_LETTERS_PER_S = 3.0, 27.0  # read speech has 10 to 14
_ROOM_S = 1.5  # of pause, that a clip may have around a single word
_NO_SPEECH, _UNSURE = 0.6, -0.8
_LOOP = re.compile(r"(.{4,}?)\1{3}|(.{12,}?)\2{2}")
_MOST_COMPRESSION = 2.4


def doubt_of_length(text: str, seconds: float) -> str | None:
    syllables = len(_SYLLABIC.findall(text)) - len(_ALPHABETIC_TOO.findall(text))
    letters = len(re.findall(r"[^\W_]|[\u0900-\u0e7f]", text)) + 1.5 * syllables + 3 * len(re.findall(r"\d", text))
    if letters < max(1, _LEAST_LETTERS_PER_S * (seconds - _ROOM_S)):
        return "too few words for its length"
    return "too many words for its length" if letters > _MOST_LETTERS_PER_S * seconds + 5 else None


def _loops(letters: str) -> bool:
    """The search is slow, and nearly every text has too few repeated runs of letters to need it."""
    runs = [letters[at : at + 6] for at in range(len(letters) - 5)]
    return len(runs) - len(set(runs)) >= 7 and bool(_LOOP.search(letters))


def doubt_of_hearing(heard: HeardWords, seconds: float) -> str | None:
    text = "".join(heard.words)
    letters, data = "".join(filter(str.isalnum, text.casefold())), text.encode()
    if not letters or heard.no_speech > _NO_SPEECH:
        return NOTHING_SAID
    if heard.ran_on or _loops(letters) or len(data) > _MOST_COMPRESSION * len(zlib.compress(data)):
        return "it repeats itself"
    if heard.other_language:
        return f"it seems to be in {name_of(heard.other_language)}"
    return "the recogniser was unsure" if heard.confidence < _UNSURE else doubt_of_length(text, seconds)
