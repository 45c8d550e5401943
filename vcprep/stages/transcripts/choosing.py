"""Choose each clip's text from its best source: a correction, a table, subtitles, or the model."""

import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vcprep.dataset.captions import captions_journal
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip, SourceRecord
from vcprep.errors import DamagedFileError
from vcprep.sources.markup import without_markup
from vcprep.stages.quality.records import DOUBTFUL, flags_journal
from vcprep.stages.transcripts.alignment import Script, joined, letters_of
from vcprep.stages.transcripts.checking import CHANCE, MISMATCH, AsrResult, check_texts, sample_of
from vcprep.stages.transcripts.corrections import Correction, corrections_by_record
from vcprep.stages.transcripts.doubts import NOTHING_SAID, WORDS_MISSED, doubt_of_length, letters_said
from vcprep.stages.transcripts.given import LINGERING_S, SPELT_COLUMNS, Given, GivenTexts, Subtitles, cell_of
from vcprep.stages.transcripts.languages import WELL_KNOWN, code_of, language_of
from vcprep.stages.transcripts.records import Check, HeardWords, TextRecord, read_setup, timings_journal, words_set
from vcprep.stages.transcripts.spelling import spelt_out

UNCHECKED = "it could not be checked against the sound, for want of a recogniser"
_LANGUAGE_COLUMNS = ("language", "lang", "locale")
_SURE_OF_LANGUAGE = 0.85
_ENOUGH_CLIPS = 20
_USUAL_PACE = 0.65, 1.5  # times that of the source's other rows
_NO_FIT = "your correction was for other cuts, and does not fit these"
_NOT_SAID = "the text that was given is not what is said"
_NOT_SPELT = "it is not clear how a figure or a symbol in it was said"


@dataclass
class Entry:
    """A clip, the candidates for its text, and the record that is filled in from them."""

    source: SourceRecord
    clip: Clip
    record: TextRecord
    asr: AsrResult | None
    given: Given | None = None
    check: Check | None = None
    needs_asr: bool = True  # whether Whisper has to transcribe it

    @property
    def has_own_text(self) -> bool:
        return bool(self.given) or self.record.text_from == "user"


class Texts:
    """A dataset's corrections, subtitles and ASR results, read once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.setup, self.corrections = dataset, read_setup(dataset), corrections_by_record(dataset)
        timings = {(each.source, each.file, each.stamp): each for each in timings_journal(dataset).read()}
        self.subtitles: dict[str, list[Subtitles]] = defaultdict(list)
        for each in captions_journal(dataset).read():
            self.subtitles[each.source].append(Subtitles(each, timings.get((each.source, each.file, each.stamp))))
        self._words: dict[str, dict[str, tuple[HeardWords, FeatureSet[HeardWords]]]] = {}  # by language and digest

    def given_language(self, record: SourceRecord) -> str | None:
        return self.setup.language or cell_of(record, _LANGUAGE_COLUMNS)

    def language(self, record: SourceRecord, clip: Clip) -> str | None:
        found = self.setup.speakers.get(clip.speaker)
        return self.given_language(record) or (found.language if found else None)

    def asr(self, record: SourceRecord, clip: Clip) -> AsrResult | None:
        if not ((code := code_of(self.language(record, clip) or "")) and self.setup.model_key):
            return None
        if code not in self._words:
            stores = [words_set(self.dataset.root, self.setup.model_key, code, version) for version in (1, 2)]
            self._words[code] = {
                each.digest: (each, store) for store in stores for each in store.journal.about(self.dataset.digests)
            }
        if not (stored := self._words[code].get(clip.digest)):
            return None
        is_sure = self.given_language(record) or self.setup.speakers[clip.speaker].likelihood >= _SURE_OF_LANGUAGE
        return AsrResult(*stored, code, bool(is_sure), clip.duration)

    @cached_property
    def _flags(self) -> dict[str, list[str]]:
        return {row.id: row.flags for row in flags_journal(self.dataset).about(self.dataset.digests) if row.flags}

    def entries(self) -> list[Entry]:
        """Choose the text of every clip. One with no `text_from` and no doubt has yet to be transcribed."""
        entries = [entry for source in self.dataset.sorted_sources() for entry in self._entries_of(source)]
        kept = {clip.id for clip in kept_clips(self.dataset)}
        rows = sum(entry.given.is_row for entry in entries if entry.given)
        sources = defaultdict(list)
        for entry in entries:
            if entry.given:  # recordings of a sentence each have no source in common but their speaker
                is_file = entry.given.is_row and not entry.source.stretch
                sources[is_file, entry.clip.speaker if is_file else entry.source.source].append(entry)
        for own in sources.values():
            checks = check_texts([(entry.given.text if entry.given else "", entry.asr) for entry in own])
            for entry, check in zip(own, checks, strict=True):
                entry.check = check
            if not self.given_language(own[0].source):
                _correct_language(own)
            _sample_rows([entry for entry in own if entry.clip.id in kept], rows)
        for entry in entries:
            self._choose(entry)
            entry.needs_asr &= entry.clip.id in kept
        return entries

    def _entries_of(self, source: SourceRecord) -> Iterator[Entry]:
        given = GivenTexts(source, self.subtitles.get(source.source, ()))
        for index, clip in enumerate(source.clips):
            record = TextRecord(clip.id, clip.digest, language=self.language(source, clip))
            entry = Entry(source, clip, record, self.asr(source, clip))
            corrections = [c for c in self.corrections.get(source.key, ()) if c.overlaps(clip.start, clip.end)]
            if len(corrections) == 1 and corrections[0].is_about(clip.start, clip.end):
                record.text, record.text_from, entry.needs_asr = corrections[0].text or "", "user", False
            elif corrections:
                self._splice(entry, corrections)
            else:
                entry.given = given.best(index, record.language, entry.asr)
                if not entry.given and entry.asr and given.covers(clip):
                    entry.check = "differs" if entry.asr.knows_language else "unclear"
            yield entry

    def _choose(self, entry: Entry) -> None:
        record, asr, given = entry.record, entry.asr, entry.given
        if given and not (entry.check == "differs" and asr and _is_better(asr, given)):
            record.text, record.text_from, record.text_doubt = given.text, given.origin, _doubt_of_given(entry, given)
        elif asr and record.text_from != "user":
            record.text_doubt = asr.doubt or self._doubt_of_sound(entry, asr)
            if not asr.is_silent:
                record.text, record.text_from = asr.heard.text, "model"
        record.text_check = entry.check
        self._verbalize(entry)
        if given and entry.needs_asr and not asr and self.setup.lacks_model:
            record.text_doubt = UNCHECKED
        record.flags = [DOUBTFUL] * bool(record.text_doubt)

    def _doubt_of_sound(self, entry: Entry, asr: AsrResult) -> str | None:
        flags = self._flags.get(entry.clip.id, ())
        if "no-voice" in flags:
            return "part of it has no voice"
        if "unvoiced" in flags and self.setup.misses_silence and len(asr.heard.words) <= 4:  # as in "Thank you."
            return "it may be a breath or a noise"
        return "the given text could not be placed in it" if entry.check == "unclear" and not asr.is_sure else None

    def _verbalize(self, entry: Entry) -> None:
        record, asr = entry.record, entry.asr
        if not (text := record.text):
            return
        if entry.given and entry.given.is_row and record.text_from == "table":
            spelt = without_markup(cell_of(entry.source, SPELT_COLUMNS) or "")
            text = spelt if spelt and not entry.given.has_annotations else text
        text = unicodedata.normalize("NFC", text)  # a trainer's tables have whole syllables and accented letters
        language = code_of(record.language or "")
        is_heard = asr and asr.language == language and (asr.knows_language or asr.is_sure)
        spoken, is_certain = spelt_out(text, language, asr.versions[-1] if asr and is_heard else None)
        if not (is_certain or record.text_from == "user"):  # who would otherwise have no way to accept it
            record.text_doubt = record.text_doubt or (_NOT_SPELT if asr else None)
        elif spoken != record.text:
            record.text_spoken = spoken
        entry.needs_asr |= not is_certain or any(map(str.isdigit, text))

    def _splice(self, entry: Entry, corrections: list[Correction]) -> None:
        """Fit corrections that were made on other cuts into the model's words."""
        clip, asr = entry.clip, entry.asr
        try:
            ends_s = clip.start + asr.times_s()[:, 1] - 0.1 if asr else None
        except DamagedFileError:
            ends_s = entry.asr = None
        if asr is None or ends_s is None:
            return
        words, parts, doubt, done = np.array(asr.heard.words, object), [], None, 0
        for each in sorted(corrections, key=lambda each: each.start):
            first, stop = np.searchsorted(ends_s, [each.start, each.end])
            is_inside = clip.start - LINGERING_S <= each.start and each.end <= clip.end + LINGERING_S
            said = "".join(words[first:stop])
            text = each.text if is_inside or not said else Script(each.text or "").find(said)
            doubt = doubt or (None if text else _NO_FIT)
            parts += ["".join(words[done:first]), text if text and (is_inside or said) else said]
            done = stop
        entry.record.text, entry.record.text_from = joined([*parts, "".join(words[done:])]), "user"
        entry.record.text_doubt = doubt


def _correct_language(entries: Sequence[Entry]) -> None:
    """Replace the detected language of given text, unless its script or the check confirms it."""
    heard = [(entry.given.text, entry.asr) for entry in entries if entry.given and entry.asr][:_ENOUGH_CLIPS]
    if not heard or (asr := heard[0][1]).knows_language:
        return
    is_likely = asr.is_sure_of_language or any(entry.check == "agrees" for entry in entries)
    texts, words = "".join(text for text, _ in heard), "".join(each.heard.text for _, each in heard)
    language = language_of(texts, words, asr.language if is_likely else None)
    for entry in entries:
        entry.record.language = entry.record.language if entry.check == "differs" else language


def _sample_rows(entries: Sequence[Entry], rows_in_all: int) -> None:
    """Limit ASR on a large table to a sample and the odd-looking rows, unless a row has another's text."""
    rows = [(entry, entry.given) for entry in entries if entry.given and entry.given.is_row]
    if not rows or any(
        entry.check == "differs" and entry.asr and entry.asr.fit(given.text).share < CHANCE + 0.1
        for entry, given in rows
    ):
        return
    sample = sample_of([entry.clip.digest for entry, _ in rows], rows_in_all)
    paces = [letters_said(given.text) / entry.clip.duration for entry, given in rows]
    slowest, fastest = (share * statistics.median(paces) for share in _USUAL_PACE)
    for at, (entry, given) in enumerate(rows):
        entry.needs_asr = at in sample or given.has_annotations or not slowest <= paces[at] <= fastest


def _is_better(asr: AsrResult, given: Given) -> bool:
    """Whether Whisper's words replace the given text. It omits fillers, so a text that only has more stays."""
    is_fuller = len(letters_of(given.text)) > len(letters_of(asr.heard.text)) + MISMATCH / 2
    is_near = asr.fit(given.text).share > 0.7
    return asr.language in WELL_KNOWN and not asr.doubt and not (is_fuller and is_near)


def _doubt_of_given(entry: Entry, given: Given) -> str | None:
    if asr := entry.asr:
        if entry.check == "differs":
            return asr.doubt if asr.heard.other_language in WELL_KNOWN else _NOT_SAID
        if asr.knows_language and asr.is_silent and entry.check != "agrees":
            return NOTHING_SAID
        is_as_short = letters_said(given.text) < letters_said(asr.heard.text) + MISMATCH
        if asr.knows_language and asr.doubt == WORDS_MISSED and is_as_short and asr.fit(given.text).mismatch < MISMATCH:
            return WORDS_MISSED
        if entry.check == "agrees" and asr.is_sure:
            return None
    return doubt_of_length(given.text, entry.clip.duration)
