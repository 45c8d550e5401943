"""Parts of a text that may not have been spoken: names of speakers, sounds, credits, and lines that are shown again.

"(sighs)" looks like "(which was printed)", and "Ann:" like "Remember:". Each is guessed, and the sound decides.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from vcprep.sources.captions import Cue
from vcprep.sources.markup import without_markup
from vcprep.stages.transcripts.alignment import errors_between, joined, letters_of, words_of

_SENTENCE_START = r"(?:^|(?<=[.!?\u2026\])] )|(?<=[\u3002\uff01\uff1f]))"
_NAME = r"(?:(?:[DM][RSrs]{1,2}|Prof|[JS]r|[A-Z])\.|[^\s:\uff1a()\[\].,!?\u3002\u3001\uff0c]{1,20})"
_ANNOTATION = re.compile(
    rf"(?P<credit>{_SENTENCE_START}(?:[A-Z]\w+ )?"
    r"(?i:(?:(?:sub(?:title)?s|subtitled|caption(?:s|ed|ing)|(?:re)?sync(?:ed|hronized)?|ripped"
    r"|transcri(?:bed|pt|ption)|translat(?:ed|ion))(?: \w+| &){0,2} by|untertitel(?:ung)? (?:von|der|im)"
    r"|sous-titr\w+ (?:par|r\u00e9alis)|subt\u00edtulos (?:por|realiz)|downloaded from|www\.|https?://"
    r"|(?:transcriber|translator|reviewer):)).{0,100}?(?:[.!?](?= )|$))"
    r"|(?P<sound>(?:\[[^\[\]]*\]|\u3010[^\u3011]*\u3011|\uff3b[^\uff3d]*\uff3d)(?: ?[:\uff1a])?|^[:\uff1a]"
    r"|\b(?:SPEAKER|[Ss]peaker|spk)_\d+\b(?: ?:)?)"
    r"|(?P<remark>(?:[(\uff08][^()\uff08\uff09]*[)\uff09]|[<\u3008\u3014\uff1c][^\s\d<]{1,12}[>\u3009\u3015\uff1e]"
    r"|(?<![\w*])\*+[^*]{1,60}\*+(?!\w))(?: ?[:\uff1a])?)"
    rf"|(?P<label>(?:{_SENTENCE_START}(?P<name>\S+@\S+\w|(?:[A-Z]\w+, )?{_NAME}(?: {_NAME}){{0,4}})"
    r"|\b(?P<later>[A-Z]\w*(?: [A-Z\d]\w*)?))"
    r"(?: ?[(\[][^()\[\]]*[)\]])? ?(?:[\uff1a\u226b]|(?<!\d):(?!//)|:(?![\d/])))"
    rf"|(?P<colon>{_SENTENCE_START}: )"
)
_MAY_HAVE_ONE = re.compile(
    r"[:\uff1a(\uff08\[\uff3b\u3010*<\u3008\u3014\uff1c\u226b_]| by|www\.|tit(?:el|r)|tulos|ded from"
)
# In a cue, with nothing to mark it: "Ann - ", "Speaker 1", "DOOR SLAMS", a time. Only the sound can remove these.
_UNMARKED = re.compile(
    r"(^(?:[A-Z]\w\w+(?: [A-Z\d]\w*)?(?: ?>| [-\u2013\u2014]| \d+:\d\d)|Speaker \d+|\d+:\d\d(?::\d\d)?) "
    r"|(?:^|(?<=[.!?] ))[A-Z]{3,}(?: [A-Z]+\b)*(?= [A-Z]| *$))"
)
# Bilingual subtitles have a line in each script.
_NOT_LATIN = r"[^\W\0-\u024f\u1e00-\u1eff]"
_TWO_SCRIPTS = re.compile(
    rf"([^A-Za-z]*{_NOT_LATIN}[^A-Za-z]* )([A-Za-z](?:(?!{_NOT_LATIN}).)*)"
    rf"|((?:(?!{_NOT_LATIN}).)*[A-Za-z]\W* )({_NOT_LATIN}[^A-Za-z]*)"
)
_LONGEST_BILINGUAL = 400  # characters; the search is quadratic
_LONGEST_SOUND = 4  # words in brackets, in the middle of a sentence
_TOO_FAST_PER_S = 30  # letters
_TOUCHING_S = 1.0


class Part(NamedTuple):
    text: str
    is_said: bool = True  # as far as can be told without the sound
    is_annotation: bool = False


def names_in(texts: Iterable[str]) -> set[str]:
    """Find speakers' names: whatever stands before a colon more than once, in any script and case."""
    found = Counter(each["name"] or each["later"] for text in texts for each in _annotations(text) if each["label"])
    return {name for name, count in found.items() if count > 1}


def _annotations(text: str) -> Iterable[re.Match[str]]:
    return _ANNOTATION.finditer(text) if _MAY_HAVE_ONE.search(text.lower()) else ()


def parts_of(text: str, names: Collection[str] = (), *, is_cue: bool = False) -> list[Part]:
    """Split a text at its annotations, and guess which were said: in prose most are, and in a cue most are not."""
    parts, done = [], 0
    for found in _annotations(text):
        annotation, before = found[0], text[: found.start()].rstrip()
        if found["label"]:
            name = found["name"] or found["later"]
            is_titled = all(not word[0].islower() for word in name.split()) and name != name.lower()
            is_numbered = name[-1].isdigit() and len(name.split()) <= 2
            is_shouted = name.isupper() and not text.isupper() and name.lower() != name
            is_said = not (name in names or is_shouted or (found["name"] and (is_numbered or (is_cue and is_titled))))
        elif found["remark"]:
            in_sentence = before[-1:].isalnum() or before.endswith(",")
            is_short = len(annotation.split()) <= (_LONGEST_SOUND if is_cue else 1)
            is_said = (in_sentence and not (is_short and is_cue)) or not (is_cue or is_short)
        else:
            is_said = bool(found["credit"]) and not is_cue
        parts += [
            *_unmarked_parts(text[done : found.start()], is_cue),
            Part(annotation.replace("*", ""), is_said, True),
        ]
        done = found.end()
    return [*parts, *_unmarked_parts(text[done:], is_cue)]


def _unmarked_parts(text: str, is_cue: bool) -> list[Part]:
    if not is_cue:
        return [Part(text)]
    if not text.isascii() and len(text) < _LONGEST_BILINGUAL and (lines := _TWO_SCRIPTS.fullmatch(text)):
        return [Part(line, is_annotation=True) for line in lines.groups() if line]
    return [Part(piece, is_annotation=at % 2 == 1) for at, piece in enumerate(_UNMARKED.split(text))]


def said(parts: Sequence[Part]) -> str:
    text = joined("".join(part.text if part.is_said else " " for part in parts).split())
    if all(part.is_said for part in parts):
        return text
    return re.sub(
        r"(?<=[.!?]) \.(?!\S)| (?=[,.])(?!\.\w)", "", without_markup(text)
    )  # what an annotation stood in front of


def as_heard(parts: Sequence[Part], heard: str, *, may_drop: bool) -> list[Part]:
    """Keep or drop each annotation, whichever is closer to the words that were heard."""
    best = list(parts)
    for at, part in enumerate(parts):
        if part.is_annotation and (may_drop or not part.is_said) and (size := len(letters_of(part.text))):
            other = [*best[:at], part._replace(is_said=not part.is_said), *best[at + 1 :]]
            if errors_between(said(other), heard) < errors_between(said(best), heard) - size / 2:
                best = other
    return best


def shown_once(cues: Sequence[Cue]) -> list[Cue]:
    """Remove the words that highlighted, growing or rolling subtitles repeat from cue to cue."""
    words = [words_of(cue.text) for cue in cues]
    repeats = [
        _overlap(*pair) if after.start - before.end < _TOUCHING_S else 0
        for pair, (before, after) in zip(pairwise(words), pairwise(cues), strict=True)
    ]
    is_habit = sum(map(bool, repeats)) > max(2, 0.6 * len(repeats))  # more than a song that sings each line twice
    once = list(cues[:1])
    for (before, cue), own, repeated in zip(pairwise(cues), words[1:], repeats, strict=True):
        shortest_s = min(cue.end - cue.start, before.end - before.start)
        is_unsayable = len(letters_of("".join(own[:repeated]))) > max(3, _TOO_FAST_PER_S * shortest_s)
        if not repeated or not (is_habit or is_unsayable or (cue.text == before.text and cue.start < before.end - 0.2)):
            once.append(cue)
        elif rest := "".join(own[repeated:]):
            once.append(cue._replace(text=rest))
        else:
            once[-1] = once[-1]._replace(end=max(cue.end, once[-1].end))
    return once


def _overlap(before: Sequence[str], after: Sequence[str]) -> int:
    """Count the words that end `before` and begin `after`."""
    ends, starts = [word.strip() for word in before], [word.strip() for word in after]
    return next(
        (
            len(ends) - at
            for at, word in enumerate(ends)
            if [word] == starts[:1] and ends[at:] == starts[: len(ends) - at]
        ),
        0,
    )
