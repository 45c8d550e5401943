"""Hold the text that a table or subtitles gave against what Whisper heard.

Whisper is one witness, and a poor one in most languages. So its word counts against the user's text only where it has
shown that it can be believed. Otherwise the outcome is "unclear", and the text stands.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from vcprep.stages.transcripts.alignment import Fit, fit_of, letters_of
from vcprep.stages.transcripts.doubts import NOTHING_SAID, doubt_of_hearing
from vcprep.stages.transcripts.languages import WELL_KNOWN, is_english
from vcprep.stages.transcripts.records import Check, HeardWords
from vcprep.stages.transcripts.spelling import spelt_out

CHANCE, AGREEING = 0.4, 0.55  # shares of the letters
STRAY = 9  # letters: about two words
_SURE = -0.5
_CLOSE = 0.85  # where most clips agree so well, a phrase that does not is the text's fault
_LEAST_TELLING = 15  # letters; shorter texts agree and differ by chance
_NEIGHBOURS = 5
_ALL_HEARD = 200  # rows


@dataclass
class Witness:
    """What was heard in a clip, and how far that can be believed."""

    heard: HeardWords
    language: str
    is_sure_of_language: bool  # it was given, or found beyond doubt
    seconds: float
    _fits: dict[str, Fit] = field(default_factory=dict)

    @cached_property
    def doubt(self) -> str | None:
        return doubt_of_hearing(self.heard, self.seconds)

    @property
    def is_silent(self) -> bool:
        return self.doubt == NOTHING_SAID

    @property
    def is_sure(self) -> bool:
        return not self.doubt and self.heard.confidence > _SURE

    @property
    def knows_language(self) -> bool:
        return self.language in WELL_KNOWN and self.is_sure_of_language and not self.heard.guessed

    @property
    def is_believed(self) -> bool:
        return self.is_sure and self.knows_language

    @property
    def versions(self) -> list[str]:
        return [self.heard.text, *filter(None, [self.heard.in_words])]

    def fit(self, text: str) -> Fit:
        """Either may have "1455" where the other has words."""
        if text not in self._fits:
            fits = [fit_of(text, self.heard.text)]
            if fits[0].share < 1:
                spoken = spelt_out(text, self.language, self.versions[-1])[0]
                fits.append(fit_of(spoken, spelt_out(self.versions[-1], self.language, None)[0]))
            self._fits[text] = Fit(max(fit.share for fit in fits), min(fit.stray for fit in fits))
        return self._fits[text]


def check_texts(rows: Sequence[tuple[str, Witness | None]]) -> list[Check | None]:
    """For the clips of one source, in their order. One that was not heard has no outcome."""
    shares = [witness.fit(text).share for text, witness in rows if witness]
    is_close = statistics.median(shares or [0]) >= _CLOSE
    checks = [
        _check(text, witness, is_close, rows[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]) if witness else None
        for at, (text, witness) in enumerate(rows)
    ]
    if checks.count("differs") > max(1, checks.count("agrees")):  # the source has lost the benefit of the doubt
        return ["differs" if check == "unclear" else check for check in checks]
    return checks


def _check(text: str, witness: Witness, is_close: bool, nearby: Sequence[tuple[str, Witness | None]]) -> Check:
    fit, heard = witness.fit(text), witness.heard
    # Told the wrong language, Whisper translates, and may well agree with a translation.
    if heard.other_language in WELL_KNOWN and witness.knows_language:
        return "differs"
    if witness.is_believed and fit.stray >= STRAY and (is_close or witness.language == "en"):
        return "differs"
    if fit.share >= AGREEING:
        return "agrees"
    if witness.is_believed or (witness.knows_language and not witness.doubt and fit.share < CHANCE):
        return "differs" if fit.share < CHANCE or is_close or witness.language == "en" else "unclear"
    if fit.share >= CHANCE or min(len(letters_of(text)), len(letters_of(heard.text))) < _LEAST_TELLING:
        return "unclear"
    if heard.other_language == "en" or (is_english(text) and witness.language != "en"):
        return "differs"
    if witness.is_sure and (witness.language == "en" or not is_english(heard.text)):
        return "differs"
    return "differs" if any(witness.fit(other).share >= AGREEING for other, _ in nearby) else "unclear"


def sample_of(digests: Sequence[str], rows_in_all: int) -> set[int]:
    """Which of a source's rows to hear. A row that slipped shifts those after it, so the last is among them."""
    if rows_in_all <= _ALL_HEARD:
        return set(range(len(digests)))
    by_chance = sorted(range(len(digests)), key=digests.__getitem__)  # and much the same ones after rows are added
    return {*by_chance[: math.isqrt(len(digests)) + 1], len(digests) - 1}
