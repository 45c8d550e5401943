"""Text that lies beside a recording: subtitles, or a transcript of the whole."""

import html
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vcprep.runtime import wording

SUFFIXES = (".srt", ".vtt", ".lab", ".txt")  # best first
_TIME = r"(?:\d+:){1,2}\d+(?:[.,]\d+)?"
_CUE = re.compile(rf"(?m)^(?:\d+ *\n+)? *({_TIME}) *(?:-+ ?>|\u2192) *({_TIME}).*\n?")
_LABEL = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)\t(.*)")  # Audacity's
_PHONEME_LABEL = re.compile(r"\d+\s+\d+\s+\S+")  # HTK's, which share the ending .lab
_NOT_SPOKEN = re.compile(r"<rt>.*?</rt>|</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}|\[[^\[\]]*\]|^\([^()]*\)$|[\u266a\u266b]")
_TURN = re.compile(r"^(?:[-\u2013]\s*|>>+\s*)?(?:[A-Z][A-Z .'\d_]+:\s+)?")
_TAG = re.compile(r"(?i)[a-z]{2,3}(?:[-_]\w+)?|normalized|original")


class Cue(NamedTuple):
    start: float
    end: float
    text: str


class Beside(NamedTuple):
    path: str
    tag: str | None  # the language, in a name such as talk.en.srt


def find_beside(recordings: Iterable[str]) -> dict[str, list[Beside]]:
    """By the path of each recording that has any, best first."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path in dict.fromkeys(recordings):
        by_folder[os.path.dirname(path)].append(path)
    found = {}
    for folder, paths in by_folder.items():
        if texts := _texts_in(folder):
            for path in paths:
                name = os.path.basename(path).casefold()
                if own := texts.get(name, []) + texts.get(os.path.splitext(name)[0], []):
                    found[path] = sorted(own, key=lambda each: (SUFFIXES.index(each.path[-4:].lower()), each.path))
    return found


def _texts_in(folder: str) -> dict[str, list[Beside]]:
    texts: dict[str, list[Beside]] = defaultdict(list)
    for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
        if name.lower().endswith(SUFFIXES):
            stem, path = name[:-4].casefold(), os.path.join(folder, name)
            texts[stem].append(Beside(path, None))
            bare, _, tag = stem.rpartition(".")
            if bare and _TAG.fullmatch(tag) and tag not in ("wav", "ogg"):
                texts[bare].append(Beside(path, None if tag in ("normalized", "original") else tag))
    return texts


def read_captions(text: str) -> list[Cue] | str:
    """Cues, if it has times, whatever its file is called. Otherwise its words on one line."""
    text = "\n".join(line.strip(" \ufeff\x1a") for line in text.splitlines())
    if cues := list(_cues(text)):
        return sorted(cues)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if all(labels := [_LABEL.fullmatch(line) for line in lines]) and labels:
        return [Cue(_seconds(label[1]), _seconds(label[2]), label[3]) for label in labels if label]
    if all(map(_PHONEME_LABEL.fullmatch, lines)) or lines[0].startswith("WEBVTT") or _CUE.search(text):
        return ""
    return " ".join(" ".join(lines).split())


def _seconds(time: str) -> float:
    return wording.parse_time(time) or 0.0


def _cues(text: str) -> Iterator[Cue]:
    parts, shown, shown_until = _CUE.split(text)[1:], "", -1.0
    for start, end, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        # After a blank line come only notes, and the next cue's name.
        lines = [_spoken(line) for line in body.strip().partition("\n\n")[0].split("\n")]
        lines = list(filter(None, lines))
        # Automatic captions roll: each shows the last one's line again, above its own.
        is_rolling = abs(_seconds(start) - shown_until) < 0.02 and (
            len(lines) > 1 or _seconds(end) - _seconds(start) < 0.1
        )
        new = lines[1:] if is_rolling and lines[:1] == [shown] else lines
        shown, shown_until = lines[-1] if lines else "", _seconds(end)
        if new:
            yield Cue(_seconds(start), _seconds(end), " ".join(new))


def _spoken(line: str) -> str:
    return " ".join(_TURN.sub("", html.unescape(_NOT_SPOKEN.sub("", line.strip())).strip()).split())
