"""Write figures, symbols and abbreviations as the words that were said: of their readings, the one that was heard."""

import re
from difflib import SequenceMatcher

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from vcprep.models.words.timing import UNSPACED
from vcprep.stages.transcripts.alignment import letters_of, words_of
from vcprep.stages.transcripts.verbalization import Written, has_figures, written_in

_MOST_ERRORS = 0.3  # of a reading's letters
_MOST_WORDS_PER_CHARACTER = 3
_SPACED_LETTER = re.compile(rf"[^\W{UNSPACED}\uac00-\ud7a3]")  # in Korean, what is counted follows with no space


def spelt_out(text: str, language: str, heard: str | None) -> tuple[str, bool]:
    """Return the text in words, and whether those are certain. `heard` is reliable ASR output for it, if any."""
    if not (spans := list(written_in(text, language))):
        return text, True
    said = [span.readings[0] if span.readings else text[span.start : span.end] for span in spans]
    if heard is None or has_figures(heard):
        return _substituted(text, spans, said), all(span.is_plain for span in spans)
    heard = spelt_out(heard, language, None)[0]  # for its own abbreviations
    wanted = letters_of(heard)
    for _ in range(1 + (len(spans) > 1)):  # a choice can change once its neighbour is right
        for at, span in enumerate(spans):
            before, after = _around(text, spans, said, at)
            said[at] = min(
                span.readings or [said[at]],
                key=lambda reading: Levenshtein.distance(before + letters_of(reading) + after, wanted),
            )
    is_certain, asr_words = True, _asr_words(text, spans, heard, language)
    for at, span in enumerate(spans):
        errors = _errors(*_around(text, spans, said, at), letters_of(said[at]), wanted) if span.readings else 1.0
        # English readings are nearly complete. Elsewhere a near miss is mostly another case or gender.
        if at in asr_words and errors > (_MOST_ERRORS if language == "en" else 0):
            said[at] = asr_words[at]
        elif errors > _MOST_ERRORS and not (span.is_plain and not span.number):
            is_certain = False
    return _substituted(text, spans, said), is_certain


def _substituted(text: str, spans: list[Written], said: list[str]) -> str:
    result, done = "", 0
    for span, words in zip(spans, said, strict=True):
        result += text[done : span.start] if words else text[done : span.start].rstrip()
        result += " " * bool(_SPACED_LETTER.match(result[-1:]) and _SPACED_LETTER.match(words)) + words
        result += " " * bool(_SPACED_LETTER.match(text[span.end : span.end + 1]) and _SPACED_LETTER.match(words[-1:]))
        result += " " * (not words and text[span.end : span.end + 1].isalnum())
        done = span.end
    return " ".join((result + text[done:]).split())


def _around(text: str, spans: list[Written], said: list[str], at: int) -> tuple[str, str]:
    before, _, after = _substituted(text, spans, [*said[:at], "\0", *said[at + 1 :]]).partition("\0")
    return letters_of(before), letters_of(after)


def _errors(before: str, after: str, reading: str, wanted: str) -> float:
    """Return the share of a reading's letters that were not heard in its place."""
    steps = Levenshtein.editops(before + reading + after, wanted)
    stop = len(before) + len(reading)
    return sum(len(before) <= step.src_pos < stop + (step.tag == "insert") for step in steps) / max(1, len(reading))


def _asr_words(text: str, spans: list[Written], heard: str, language: str) -> dict[int, str]:
    """Return Whisper's words for each span whose neighbours it got right, if they contain the span's numbers."""
    ours: list[str | int] = []
    for at, span in enumerate(spans):
        ours += [*filter(None, map(letters_of, words_of(text[spans[at - 1].end if at else 0 : span.start]))), at]
    ours += filter(None, map(letters_of, words_of(text[spans[-1].end :])))
    words, found = [word for word in words_of(heard) if letters_of(word)], dict[int, str]()
    for tag, start, end, first, stop in SequenceMatcher(None, ours, [*map(letters_of, words)], False).get_opcodes():
        numbers = [each for each in ours[start:end] if isinstance(each, int)]
        if tag != "replace" or len(numbers) < end - start:
            continue
        said, written = "".join(words[first:stop]), text[spans[numbers[0]].start : spans[numbers[-1]].end]
        figures = [each for digits in re.findall(r"\d+", written) for each in written_in(digits, language)]
        whole = list(written_in(re.sub(r"\D", "", written), language))
        is_held = any(all(_contains_number(said, each) for each in option) for option in (figures, whole))
        if is_held and stop - first <= _MOST_WORDS_PER_CHARACTER * len(written):
            found |= dict.fromkeys(numbers, "") | {numbers[0]: re.sub(r"^\W+|[\s.,;:!?\u3001\u3002\uff0c]+$", "", said)}
    return found


def _contains_number(said: str, figure: Written) -> bool:
    letters = letters_of(said)
    return any(
        len(letters) >= 0.8 * len(own) and fuzz.partial_ratio(own, letters) >= 80
        for own in map(letters_of, figure.readings)
    )
