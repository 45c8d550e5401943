"""Check the text that a table or subtitles gave against Whisper's.

Whisper is poor in most languages, so it overrules the user's text only where it is reliable. Otherwise the outcome is
"unclear", and the text stands.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vcprep.dataset.features import FeatureSet
from vcprep.stages.transcripts.alignment import Fit, fit_of, letters_of
from vcprep.stages.transcripts.doubts import NOTHING_SAID, doubt_of_asr
from vcprep.stages.transcripts.languages import WELL_KNOWN, is_english
from vcprep.stages.transcripts.records import Check, HeardWords
from vcprep.stages.transcripts.spelling import spelt_out

CHANCE, AGREEING = 0.4, 0.55  # shares of the letters
MISMATCH = 9  # letters: about two words
_SURE = -0.5
_CLOSE = 0.85  # where most clips agree so well, a phrase that does not is the text's fault
_LEAST_TELLING = 15  # letters; shorter texts agree and differ by chance
_NEIGHBOURS = 5
_ALL_HEARD = 200  # rows


@dataclass
class AsrResult:
    """Whisper's words for a clip, and how reliable they are."""

    heard: HeardWords
    store: FeatureSet[HeardWords]  # which has the times of the words
    language: str
    is_sure_of_language: bool  # it was given, or found beyond doubt
    seconds: float
    _fits: dict[str, Fit] = field(default_factory=dict)

    @cached_property
    def doubt(self) -> str | None:
        return doubt_of_asr(self.heard, self.seconds)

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
    def is_reliable(self) -> bool:
        return self.is_sure and self.knows_language

    @property
    def versions(self) -> list[str]:
        return [self.heard.text, *filter(None, [self.heard.in_words])]

    def times_s(self) -> np.ndarray:
        """Load each word's start and end in the clip, as (words, 2). Raises `DamagedFileError`."""
        return self.store.load(self.heard.digest)

    def fit(self, text: str) -> Fit:
        """Compare with a text both as written and as spoken, since only one of the two may have "1455"."""
        if text not in self._fits:
            fits = [fit_of(text, self.heard.text)]
            if fits[0].share < 1:
                spoken = spelt_out(text, self.language, self.versions[-1])[0]
                fits.append(fit_of(spoken, spelt_out(self.versions[-1], self.language, None)[0]))
            self._fits[text] = Fit(max(fit.share for fit in fits), min(fit.mismatch for fit in fits))
        return self._fits[text]


def check_texts(rows: Sequence[tuple[str, AsrResult | None]]) -> list[Check | None]:
    """Check the clips of one source, given in order. A clip that was not transcribed gets None."""
    shares = [asr.fit(text).share for text, asr in rows if asr]
    is_close = statistics.median(shares or [0]) >= _CLOSE
    checks = [
        _check(text, asr, is_close, rows[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]) if asr else None
        for at, (text, asr) in enumerate(rows)
    ]
    if checks.count("differs") > max(1, checks.count("agrees")):  # the source has lost the benefit of the doubt
        return ["differs" if check == "unclear" else check for check in checks]
    return checks


def _check(text: str, asr: AsrResult, is_close: bool, nearby: Sequence[tuple[str, AsrResult | None]]) -> Check:
    fit, heard = asr.fit(text), asr.heard
    # Told the wrong language, Whisper translates, and may well agree with a translation.
    if heard.other_language in WELL_KNOWN and asr.knows_language:
        return "differs"
    if asr.is_reliable and fit.mismatch >= MISMATCH and (is_close or asr.language == "en"):
        return "differs"
    if fit.share >= AGREEING:
        return "agrees"
    if asr.is_reliable or (asr.knows_language and not asr.doubt and fit.share < CHANCE):
        return "differs" if fit.share < CHANCE or is_close or asr.language == "en" else "unclear"
    if fit.share >= CHANCE or min(len(letters_of(text)), len(letters_of(heard.text))) < _LEAST_TELLING:
        return "unclear"
    if heard.other_language == "en" or (is_english(text) and asr.language != "en"):
        return "differs"
    if asr.is_sure and (asr.language == "en" or not is_english(heard.text)):
        return "differs"
    return "differs" if any(asr.fit(other).share >= AGREEING for other, _ in nearby) else "unclear"


def sample_of(digests: Sequence[str], rows_in_all: int) -> set[int]:
    """Choose a source's rows to check. A row that slipped shifts those after it, so the last is always one."""
    if rows_in_all <= _ALL_HEARD:
        return set(range(len(digests)))
    by_chance = sorted(range(len(digests)), key=digests.__getitem__)  # and much the same ones after rows are added
    return {*by_chance[: math.isqrt(len(digests)) + 1], len(digests) - 1}
