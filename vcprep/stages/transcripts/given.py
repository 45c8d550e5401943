"""Find the part of a table's row or of the subtitles that belongs to one clip."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from vcprep.dataset.captions import Captions
from vcprep.dataset.records import Clip, SourceRecord
from vcprep.sources.captions import Cue
from vcprep.sources.columns import plain
from vcprep.sources.markup import without_markup
from vcprep.stages.transcripts.alignment import Script, joined, letters_of
from vcprep.stages.transcripts.checking import AGREEING, CHANCE, MISMATCH, AsrResult
from vcprep.stages.transcripts.languages import WELL_KNOWN, code_of
from vcprep.stages.transcripts.records import TextFrom, Timing
from vcprep.stages.transcripts.unspoken import Part, as_heard, names_in, parts_of, said, shown_once

SPELT_COLUMNS = ("normalizedtext", "textnormalized", "normalisedtext")
TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence", *SPELT_COLUMNS, "rawtext")
LINGERING_S = 0.35  # a subtitle may reach this far into a neighbouring clip, whose speech begins no sooner
_LEAST_COVERED = 0.65  # of a clip by its cues, or some of its speech may have none
_NEARBY_S = 5


@dataclass(frozen=True)
class Given:
    text: str
    origin: TextFrom
    is_row: bool = False  # all the text of a row or a file, for a clip that is all its sound
    has_annotations: bool = False


def cell_of(record: SourceRecord, names: Sequence[str]) -> str | None:
    cells = {
        plain(name): cell for name, cell in (record.columns or {}).items() if isinstance(cell, str) and cell.strip()
    }
    return next((cells[name] for name in names if name in cells), None)


class Passage:
    """A text without times."""

    def __init__(self, texts: Sequence[str], origin: TextFrom, names: set[str] | None = None) -> None:
        """Pass the speakers' `names` if the texts are cues, and None if they are prose."""
        self.origin, self._names = origin, names_in(texts) if names is None else names
        self.parts = [part for text in texts for part in parts_of(f"{text} ", self._names, is_cue=names is not None)]

    @cached_property
    def _scripts(self) -> list[Script]:
        with_all = joined("".join(part.text for part in self.parts).split())
        return [Script(text) for text in dict.fromkeys([said(self.parts), with_all])]

    def _spoken(self, parts: list[Part], asr: AsrResult | None) -> str:
        return said(as_heard(parts, asr.heard.text, may_drop=asr.is_reliable) if asr else parts)

    def whole(self, asr: AsrResult | None, *, is_row: bool = False) -> Given | None:
        text, has_annotations = self._spoken(self.parts, asr), any(part.is_annotation for part in self.parts)
        return Given(text, self.origin, is_row, has_annotations) if any(map(str.isalnum, text)) else None

    def found(self, asr: AsrResult | None) -> Given | None:
        """Find the stretch of the text that Whisper heard."""
        if not asr or asr.is_silent:
            return None
        texts = [script.find(each) for script in self._scripts for each in asr.versions]
        texts = [self._spoken(parts_of(text, self._names), asr) for text in texts if text]
        best = max(filter(None, texts), key=lambda text: asr.fit(text).share, default=None)
        return Given(best, self.origin) if best else None


class Subtitles:
    """One text file beside a recording, with its offset and drift corrected."""

    def __init__(self, captions: Captions, timing: Timing | None) -> None:
        self.captions = captions
        self._offset_s, self._rate = (timing.offset_s, timing.rate) if timing else (0.0, 1.0)

    @cached_property
    def cues(self) -> list[Cue]:
        """The cues at the file's times. The dataset's copy may still hold markup, if an earlier version stored it."""
        cues = [Cue(start, end, without_markup(text)) for start, end, text in self.captions.cues or ()]
        return shown_once([cue for cue in cues if cue.text])

    @cached_property
    def _names(self) -> set[str]:
        return names_in(cue.text for cue in self.cues)

    @cached_property
    def spoken_cues(self) -> list[Cue]:
        """`cues`, without speaker labels and sound cues."""
        return [cue._replace(text=said(parts_of(cue.text, self._names, is_cue=True))) for cue in self.cues]

    @cached_property
    def _times_s(self) -> np.ndarray:
        return self._offset_s + self._rate * np.array([cue[:2] for cue in self.cues]).reshape(-1, 2).T

    @cached_property
    def _has_words(self) -> np.ndarray:
        return np.array([bool(letters_of(cue.text)) for cue in self.spoken_cues], bool)

    @cached_property
    def everything(self) -> Passage:
        if not self.cues:
            return Passage([without_markup(self.captions.text)], "subtitles")
        return self._passage(np.ones(len(self.cues), bool))

    def _passage(self, chosen: np.ndarray) -> Passage:
        return Passage([self.cues[at].text for at in np.flatnonzero(chosen)], "subtitles", self._names)

    def _shared_s(self, start: float, end: float) -> np.ndarray:
        return (np.minimum(self._times_s[1], end) - np.maximum(self._times_s[0], start)).clip(0)

    def covers(self, clip: Clip) -> bool:
        if not self.cues:
            return bool(self.captions.text)
        return bool(self._shared_s(clip.start, clip.end)[self._has_words].sum() > LINGERING_S)

    def by_times(self, clips: Sequence[Clip], index: int, asr: AsrResult | None) -> Given | None:
        """Return the text of the cues in the clip, unless a cut goes through one or they cover too little."""
        clip, (starts, ends) = clips[index], self._times_s
        inside = self._shared_s(clip.start, clip.end)
        own = inside > np.minimum(LINGERING_S, (ends - starts) / 2)
        before = self._shared_s(0, clips[index - 1].end if index else clip.start - LINGERING_S)
        after = self._shared_s(clips[index + 1].start if index + 1 < len(clips) else clip.end + 2, np.inf)
        spoken = own & self._has_words
        if clip.edited_from or (spoken & (np.maximum(before, after) > LINGERING_S)).any():
            return None
        is_covered = inside[spoken].sum() > _LEAST_COVERED * max(clip.duration - 1, 0.3)
        return self._passage(own).whole(asr) if is_covered else None

    def by_words(self, clip: Clip, asr: AsrResult | None) -> Given | None:
        """Search the cues nearby, then all of them: an advertisement that was cut out shifts only what follows."""
        if not asr:
            return None
        nearby = self._passage(self._shared_s(clip.start - _NEARBY_S, clip.end + _NEARBY_S) > 0).found(asr)
        if nearby and asr.fit(nearby.text).mismatch < MISMATCH / 2:
            return nearby
        both = filter(None, [nearby, self.everything.found(asr)])
        return max(both, key=lambda each: asr.fit(each.text).share, default=None)


class GivenTexts:
    """The texts that came with one recording, or with one row of a table."""

    def __init__(self, record: SourceRecord, files: Sequence[Subtitles]) -> None:
        self._record, self._files, text = record, files, cell_of(record, TEXT_COLUMNS)
        self._row = Passage([without_markup(text)], "table") if text else None

    def covers(self, clip: Clip) -> bool:
        return bool(self._row) or any(each.covers(clip) for each in self._files)

    def best(self, index: int, language: str | None, asr: AsrResult | None) -> Given | None:
        """Return the first of a clip's candidates that fits what was heard, or else the closest."""
        others = []
        for given in filter(None, self._candidates(index, code_of(language or ""), asr)):
            if not asr or asr.fit(given.text).mismatch < MISMATCH:
                return given
            others.append(given)
        if not (others and asr):
            return None
        closest = max(others, key=lambda each: asr.fit(each.text).share)
        return closest if asr.fit(closest.text).share > CHANCE else others[0]

    def _candidates(self, index: int, language: str, asr: AsrResult | None) -> Iterator[Given | None]:
        record, clip = self._record, self._record.clips[index]
        is_whole = record.whole and not (clip.piece_of or clip.edited_from)
        if self._row:
            yield _whole_or_aligned(self._row.whole(asr, is_row=True) if is_whole else None, self._row.found, asr)
        for each in sorted(self._files, key=lambda each: code_of(each.captions.language or language) != language):
            if each.cues:
                given = _whole_or_aligned(each.by_times(record.clips, index, asr), partial(each.by_words, clip), asr)
            else:
                whole = each.everything.whole(asr, is_row=True) if is_whole and not record.stretch else None
                given = _whole_or_aligned(whole, each.everything.found, asr)
            # A name that gives another language mostly means a translation, but the sound has the last word.
            tag = code_of(each.captions.language or language)
            may_be_spoken = asr and not asr.is_sure_of_language and tag not in WELL_KNOWN
            if tag == language or may_be_spoken or (given and asr and asr.fit(given.text).share > AGREEING):
                yield given


def _whole_or_aligned(
    whole: Given | None, find: Callable[[AsrResult | None], Given | None], asr: AsrResult | None
) -> Given | None:
    """Return the whole text, unless a stretch that `find` aligns fits what was heard clearly better."""
    if not (whole and asr):
        return whole or find(asr)
    fit, least_gain = asr.fit(whole.text), MISMATCH if whole.is_row else MISMATCH / 2
    if fit.mismatch >= least_gain and (asr.is_reliable or fit.share < CHANCE) and (found := find(asr)):
        return found if asr.fit(found.text).mismatch <= fit.mismatch - least_gain / 2 else whole
    return whole
