"""Text that lies beside a recording: subtitles, or a transcript of the whole."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from vcprep.runtime import wording
from vcprep.sources.markup import without_markup

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".sbv", ".lrc", ".lab", ".txt")  # best first
_TIME = r"(?:\d+:){1,2}\d+(?:[.,]\d+)?"
_CUE_TIME = rf"-?(?:(?:\d+:){{3}}\d+|{_TIME}|\d+\.\d+s)"  # an editor's timecode ends in frames
_CUE = re.compile(
    rf"(?m)^(?:\d+ *\n+)? *\[?({_CUE_TIME}) *(?:-+ ?>|\u2192|,(?=\d+:)|-(?= {_CUE_TIME}$)) *({_CUE_TIME})(?:\]|.*\n?)"
)
_FRAMES_PER_S = 30  # the file does not say, and a guess is out by 0.2 s at most
_CUE_NAME = re.compile(r"(?:^|\n)\n.+\n\Z")  # WebVTT's, on the line above the next cue's times
_LEADING_TIME = re.compile(rf"^\(?{_TIME}\)? +(?:- )?")
_DIALOGUE = re.compile(rf"(?m)^Dialogue: *[^,]*, *({_TIME}), *({_TIME}),(?:[^,\n]*,){{6}}(.*)")  # SubStation Alpha's
_LYRIC = re.compile(rf"(?m)^((?:\[{_TIME}\])+)(.*)")  # LRC's, with a time for each place where the line is sung
_LAST_LYRIC_S = 10
_LABEL = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)\t(.*)")  # Audacity's
_PHONEME_LABEL = re.compile(r"\d+\s+\d+\s+\S+")  # HTK's, which share the ending .lab
_TIME_LINE = re.compile(rf"(?:(?:[A-Z]\w*|\d+) +){{0,3}}\(?{_TIME}\)?")  # heads a paragraph in a copied transcript
_MOST_TAGS = 4
_KINDS = re.compile(  # tags that name no language
    r"sdh|cc|forced|default|full|auto|generated|orig(inal)?|normalized|sub(title)?s?|captions?|transcript|lyrics"
    r"|srt|vtt|wav|ogg|flac|opus|aac|mkv|mov|webm|avi|.*\d.*"
)


class Cue(NamedTuple):
    start: float
    end: float
    text: str


class Beside(NamedTuple):
    path: str
    tag: str | None  # what may be a language, in a name such as talk.en.srt


def find_beside(recordings: Iterable[str]) -> dict[str, list[Beside]]:
    """Find the text files named after each recording, best first, by the recording's path."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path in dict.fromkeys(recordings):
        by_folder[os.path.dirname(path)].append(path)
    found: dict[str, list[Beside]] = defaultdict(list)
    for folder, paths in by_folder.items():
        names = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
        texts = sorted((SUFFIXES.index(name[-4:].lower()), name) for name in names if name.lower().endswith(SUFFIXES))
        owners: dict[str, list[str]] = defaultdict(list)
        for path in paths if texts else ():
            for stem in {(name := _folded(os.path.basename(path))), os.path.splitext(name)[0]}:
                owners[stem].append(path)
        for _, name in texts:
            stem, tag = next((each for each in _name_splits(_folded(name)) if each[0] in owners), ("", None))
            for path in owners.get(stem, ()):
                found[path].append(Beside(os.path.join(folder, name), tag))
    return dict(found)


def _folded(name: str) -> str:
    """Ignore case, and the decomposed accents that macOS writes in file names."""
    return unicodedata.normalize("NFC", name).casefold()


def _name_splits(name: str) -> Iterator[tuple[str, str | None]]:
    """Yield the (recording, language) pairs that "talk (English).sdh.srt" may stand for, the longest name first."""
    yield (stem := name[:-4]), None
    for gap in [*re.finditer(r"[-._ ]*[-._ (\[]", stem)][::-1][:_MOST_TAGS]:
        tags = re.findall(r"[^\W_]+", stem[gap.end() :])
        languages = [tag for tag in tags if not _KINDS.fullmatch(tag)]
        is_numbered = any(map(str.isdigit, tags[:1])) and gap[0] != "."  # talk_2.srt is another recording's
        is_notes = name.endswith((".txt", ".lab")) and languages and (gap[0] != "." or len(languages[0]) > 3)
        if tags and gap.start() and not (is_numbered or is_notes):
            yield stem[: gap.start()], next(iter(languages), None)
    if leading := re.fullmatch(r"\[([^\W\d_]+)[^\]]*\] *(.+)", name):  # as download sites write "[English] talk.srt"
        yield from ((rest, leading[1]) for rest, _ in _name_splits(leading[2]))


def read_captions(text: str) -> list[Cue] | str:
    """Parse a text into cues if it has times, in any known format. Otherwise return its words on one line."""
    text = "\n".join(line.strip(" \ufeff\x1a") for line in text.splitlines())
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for cues in (_dialogue(text), _cues(text), _lyrics(text, len(lines))):
        if found := sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start):
            return found
    if all(labels := [_LABEL.fullmatch(line) for line in lines]) and labels:
        return [Cue(_seconds(label[1]), _seconds(label[2]), label[3]) for label in labels if label]
    if all(map(_PHONEME_LABEL.fullmatch, lines)) or lines[0].startswith(("WEBVTT", "[Script")) or _CUE.search(text):
        return ""
    lines = [line for line in lines if not (lines[1:] and _TIME_LINE.fullmatch(line))]
    if sum(bool(_LEADING_TIME.match(line)) for line in lines) > max(1, len(lines) / 2):
        lines = [_LEADING_TIME.sub("", line) for line in lines]
    return without_markup("\n".join(lines))


def _seconds(time: str) -> float:
    if time.startswith("-"):  # subtitles that were shifted to before the start
        return 0.0
    if time.count(":") == 3:
        clock, _, frames = time.rpartition(":")
        return _seconds(clock) + float(frames) / _FRAMES_PER_S
    return wording.parse_time(time.removesuffix("s")) or 0.0


def _cues(text: str) -> Iterator[Cue]:
    parts, shown, shown_until = _CUE.split(text)[1:], "", -1.0
    is_vtt = text.lstrip().startswith("WEBVTT")
    for start, end, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        own = re.split(r"(?:^|\n)\n(?:NOTE|STYLE|REGION)\b", _CUE_NAME.sub("", body) if is_vtt else body)[0]
        lines = list(filter(None, map(without_markup, own.split("\n"))))
        # Automatic captions roll: each shows the last one's line again, above its own.
        is_rolling = abs(_seconds(start) - shown_until) < 0.02 and (
            len(lines) > 1 or _seconds(end) - _seconds(start) < 0.1
        )
        new = lines[1:] if is_rolling and lines[:1] == [shown] else lines
        shown, shown_until = lines[-1] if lines else "", _seconds(end)
        yield Cue(_seconds(start), _seconds(end), " ".join(new))


def _dialogue(text: str) -> Iterator[Cue]:
    return (Cue(_seconds(start), _seconds(end), without_markup(words)) for start, end, words in _DIALOGUE.findall(text))


def _lyrics(text: str, lines: int) -> Iterator[Cue]:
    """Parse LRC lyrics, in which a line lasts until the next."""
    if 2 * len(timed := _LYRIC.findall(text)) > lines - len(re.findall(r"(?m)^\[[a-z]+:", text)) and timed:
        starts = sorted((_seconds(time), words) for times, words in timed for time in re.findall(_TIME, times))
        for (start, words), (end, _) in pairwise([*starts, (starts[-1][0] + _LAST_LYRIC_S, "")]):
            yield Cue(start, end, without_markup(words))
