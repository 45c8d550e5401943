"""Each clip's text, from the best source that it has: a correction, a table, subtitles, or the model."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vcprep.dataset.captions import Captions, captions_journal
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip, SourceRecord
from vcprep.errors import DamagedFileError
from vcprep.sources.columns import plain
from vcprep.stages.quality.records import DOUBTFUL, flags_journal
from vcprep.stages.transcripts.alignment import Script
from vcprep.stages.transcripts.corrections import Correction, corrections_by_record
from vcprep.stages.transcripts.doubts import NOTHING_SAID, doubt_of_hearing, doubt_of_length
from vcprep.stages.transcripts.languages import code_of
from vcprep.stages.transcripts.records import HeardWords, TextFrom, TextRecord, read_setup, words_set

_TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence", "normalizedtext", "textnormalized", "rawtext")
_LANGUAGE_COLUMNS = ("language", "lang", "locale")
_LINGERING_S = 0.35  # a subtitle may reach this far into a neighbouring clip, whose speech begins no sooner
_LEAST_COVERED = 0.65  # of a clip by its cues, or some of its speech may have none
_NEARBY_S = 5  # subtitles are often this far out of step
_NO_FIT = "your correction was for other cuts, and does not fit these"


class Choice(NamedTuple):
    text: str
    origin: TextFrom
    doubt: str | None = None


class Texts:
    """All that is known of a dataset's words, read once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.setup, self.corrections = dataset, read_setup(dataset), corrections_by_record(dataset)
        self.captions: dict[str, list[Captions]] = defaultdict(list)
        for each in captions_journal(dataset).read():
            self.captions[each.source].append(each)
        self._heard: dict[str, dict[str, HeardWords]] = {}

    def language(self, record: SourceRecord, clip: Clip) -> str | None:
        found = self.setup.speakers.get(clip.speaker)
        return self.setup.language or _cell(record, _LANGUAGE_COLUMNS) or (found.language if found else None)

    def heard(self, clip: Clip, language: str | None) -> HeardWords | None:
        if not (language and self.setup.model_key):
            return None
        if (code := code_of(language)) not in self._heard:
            self._heard[code] = words_set(self.dataset.root, self.setup.model_key, code).records()
        return self._heard[code].get(clip.digest)

    def times_s(self, clip: Clip, language: str | None) -> np.ndarray:
        return words_set(self.dataset.root, self.setup.model_key or "", code_of(language or "")).load(clip.digest)

    @cached_property
    def voiceless(self) -> set[str]:
        return {row.id for row in flags_journal(self.dataset).read() if "no-voice" in row.flags}

    def records(self) -> Iterator[tuple[Clip, TextRecord]]:
        """For every clip. One that has no `text_from` and no doubt waits for the model."""
        for source in self.dataset.sorted_sources():
            recording = _Recording(self, source)
            for index, clip in enumerate(source.clips):
                record = TextRecord(clip.id, clip.digest, language=self.language(source, clip))
                if choice := recording.choose(index, record.language):
                    if choice.text or choice.origin == "user":  # who may say that it has none
                        record.text, record.text_from = choice.text, choice.origin
                    record.text_doubt, record.flags = choice.doubt, [DOUBTFUL] * bool(choice.doubt)
                yield clip, record


def _cell(record: SourceRecord, names: Sequence[str]) -> str | None:
    cells = {
        plain(name): cell for name, cell in (record.columns or {}).items() if isinstance(cell, str) and cell.strip()
    }
    return next((cells[name] for name in names if name in cells), None)


class _Recording:
    def __init__(self, texts: Texts, record: SourceRecord) -> None:
        self._texts, self._record = texts, record
        self._scripts: dict[str, Script] = {}
        self._cue_times: dict[str, np.ndarray] = {}

    def choose(self, index: int, language: str | None) -> Choice | None:
        clip = self._record.clips[index]
        corrections = [c for c in self._texts.corrections.get(self._record.key, ()) if c.overlaps(clip.start, clip.end)]
        if len(corrections) == 1 and corrections[0].is_about(clip.start, clip.end):
            return Choice(corrections[0].text or "", "user")
        heard = self._texts.heard(clip, language)
        if corrections:
            return self._spliced(clip, corrections, heard, language) if heard else None
        if own := next(filter(None, self._own_texts(index, language, heard)), None):
            return own._replace(doubt=doubt_of_length(own.text, clip.duration))
        if not heard:
            return None
        if (doubt := doubt_of_hearing(heard, clip.duration)) == NOTHING_SAID:
            return Choice("", "model", doubt)
        doubt = doubt or ("part of it has no voice" if clip.id in self._texts.voiceless else None)
        return Choice("".join(heard.words).strip(), "model", doubt)

    def _own_texts(self, index: int, language: str | None, heard: HeardWords | None) -> Iterator[Choice | None]:
        record, clip = self._record, self._record.clips[index]
        is_whole = record.whole and not (clip.piece_of or clip.edited_from)
        if text := _cell(record, _TEXT_COLUMNS):
            yield Choice(text, "table") if is_whole else self._found(text, heard, "table")
        for captions in self._texts.captions.get(record.source, ()):
            if captions.language and code_of(captions.language) != code_of(language or ""):
                continue  # a translation, or not yet known to be none
            if captions.cues:
                yield self._subtitled(index, captions, heard)
            elif captions.text and is_whole and not record.stretch:
                yield Choice(captions.text, "subtitles")
            elif captions.text:
                yield self._found(captions.text, heard, "subtitles")

    def _found(self, text: str, heard: HeardWords | None, origin: TextFrom) -> Choice | None:
        if not heard or doubt_of_hearing(heard, 0) == NOTHING_SAID:
            return None
        if text not in self._scripts:
            self._scripts[text] = Script(text)
        return Choice(found, origin) if (found := self._scripts[text].find("".join(heard.words))) else None

    def _subtitled(self, index: int, captions: Captions, heard: HeardWords | None) -> Choice | None:
        """Cues that lie in this clip alone are its text. Where a cut goes through one, the model finds the place."""
        clips, clip, cues = self._record.clips, self._record.clips[index], captions.cues or []
        if captions.file not in self._cue_times:
            self._cue_times[captions.file] = np.array([cue[:2] for cue in cues]).T
        starts, ends = self._cue_times[captions.file]

        def shared_s(start: float, end: float) -> np.ndarray:
            return (np.minimum(ends, end) - np.maximum(starts, start)).clip(0)

        inside = shared_s(clip.start, clip.end)
        own = inside > np.minimum(_LINGERING_S, (ends - starts) / 2)
        before = shared_s(0, clips[index - 1].end if index else clip.start - _LINGERING_S)
        after = shared_s(clips[index + 1].start if index + 1 < len(clips) else clip.end + 2, np.inf)
        is_clear = not (own & (np.maximum(before, after) > _LINGERING_S)).any() and not clip.edited_from
        if is_clear and inside[own].sum() > _LEAST_COVERED * max(clip.duration - 1, 0.3):
            return Choice(_joined([cues[number][2] for number in np.flatnonzero(own)]), "subtitles")
        nearby = np.flatnonzero(shared_s(clip.start - _NEARBY_S, clip.end + _NEARBY_S))
        return self._found(_joined([cues[number][2] for number in nearby]), heard, "subtitles")

    def _spliced(
        self, clip: Clip, corrections: list[Correction], heard: HeardWords, language: str | None
    ) -> Choice | None:
        """Corrections that were made on other cuts, with the model's words around them."""
        try:
            ends_s = clip.start + self._texts.times_s(clip, language)[:, 1] - 0.1
        except DamagedFileError:
            return None
        words, parts, doubt, done = np.array(heard.words, object), [], None, 0
        for each in sorted(corrections, key=lambda each: each.start):
            first, stop = np.searchsorted(ends_s, [each.start, each.end])
            is_inside = clip.start - _LINGERING_S <= each.start and each.end <= clip.end + _LINGERING_S
            said = "".join(words[first:stop])
            text = each.text if is_inside or not said else Script(each.text or "").find(said)
            doubt = doubt or (None if text else _NO_FIT)
            parts += ["".join(words[done:first]), text if text and (is_inside or said) else said]
            done = stop
        return Choice(_joined([*parts, "".join(words[done:])]), "user", doubt)


def _joined(parts: Sequence[str]) -> str:
    """With spaces, except between the characters of Chinese and Japanese."""
    return re.sub("(?<=[\u3000-\u9fff\uff00-\uffef]) (?=[\u3000-\u9fff])", "", " ".join(" ".join(parts).split()))
