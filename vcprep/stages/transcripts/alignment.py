"""Compare a text with the words that were heard, and find those words in a long text."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from anyascii import anyascii
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from vcprep.models.words.timing import UNSPACED

_WORD = re.compile(rf"[{UNSPACED}][^\w\s]*\s*|[^\s{UNSPACED}\u2014]+\u2014*\s*|\u2014+\s*|\s+")
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())
_GRAM = 4
_COMMON = 40  # a run of letters with more places than this says nothing of where a clip lies
_WHOLLY_SEARCHED = 1500  # letters
_MOST_ERRORS = 0.22  # of the letters


class Fit(NamedTuple):
    """How well two texts match."""

    share: float  # of the letters that agree. Unrelated texts have 0.2 to 0.35.
    mismatch: float  # about the letters in the longest stretch that the other text has nothing like


def letters_of(text: str) -> str:
    """Return the letters and digits in ASCII, so that scripts count alike and Hindi written as Urdu still agrees."""
    if not text.isascii():
        text = anyascii("".join(c for c in unicodedata.normalize("NFC", text) if unicodedata.category(c)[0] in "LMN"))
    return text.encode().lower().translate(None, _NOT_LETTERS).decode()


def words_of(text: str) -> list[str]:
    """Split into words, each with the space after it. In a script without spaces, each character is a word."""
    return _WORD.findall(text)


def joined(parts: Iterable[str]) -> str:
    """Join with spaces, except between the characters of Chinese and Japanese."""
    text = " ".join(" ".join(parts).split())
    return text if text.isascii() else re.sub("(?<=[\u3000-\u9fff\uff00-\uffef]) (?=[\u3000-\u9fff])", "", text)


def errors_between(text: str, heard: str) -> int:
    return Levenshtein.distance(letters_of(text), letters_of(heard))


def fit_of(text: str, heard: str) -> Fit:
    """Compare two texts. A misheard name gives scattered errors, and a missing or foreign phrase a run of them."""
    ours, theirs, run, mismatch = letters_of(text), letters_of(heard), 0.0, 0.0
    for step in Levenshtein.opcodes(ours, theirs):
        size = max(step.src_end - step.src_start, step.dest_end - step.dest_start)
        is_cut_short = step.tag == "insert" and step.src_start in (0, len(ours))  # no mishearing looks like that
        run = max(0, run + size * {"equal": -1, "replace": 0.75}.get(step.tag, 1.5 if is_cut_short else 1))
        mismatch = max(mismatch, run)
    return Fit(Levenshtein.normalized_similarity(ours, theirs), mismatch)


class Script:
    """A long text, indexed so that a clip's words can be found in it."""

    def __init__(self, text: str) -> None:
        self._words = words_of(text)
        spelt = list(map(letters_of, self._words))
        self._letters, self._ends = "".join(spelt), np.cumsum([len(each) for each in spelt])
        self._middles = self._ends - np.array([len(each) for each in spelt]) / 2
        self._places: dict[str, list[int]] = defaultdict(list)
        for at in range(len(self._letters) if len(self._letters) > _WHOLLY_SEARCHED else 0):
            self._places[self._letters[at : at + _GRAM]].append(at)

    def find(self, heard: str) -> str | None:
        """Return the script's own words for what was heard, or None if no stretch of it is close."""
        if len(wanted := letters_of(heard)) < 2 or not self._letters:
            return None
        low, high = self._search_range(wanted)
        if not fuzz.partial_ratio(wanted, self._letters[low:high], score_cutoff=65):  # far quicker, and more lenient
            return None
        errors = _errors_by_end(wanted, self._letters[low:high])
        if errors.min() > _MOST_ERRORS * len(wanted):
            return None
        end = low + _best_end(errors, self._ends - low)
        start = end - _best_end(_errors_by_end(wanted[::-1], self._letters[low:end][::-1]), end - self._ends)
        first, stop = np.searchsorted(self._middles, [start, end], side="right")
        return "".join(self._words[first:stop]).strip() or None

    def _search_range(self, wanted: str) -> tuple[int, int]:
        """Return the range of letters worth searching. Each n-gram votes for where the clip begins."""
        if not self._places:
            return 0, len(self._letters)
        runs = [(at, self._places.get(wanted[at : at + _GRAM], [])) for at in range(len(wanted))]
        most = max(_COMMON, len(self._letters) // 2000)
        votes = Counter((place - at) // 32 for at, places in runs if len(places) <= most for place in places)
        start = 32 * max(votes, key=lambda cell: 2 * votes[cell] + votes[cell - 1] + votes[cell + 1], default=0)
        return max(0, start - 100), start + len(wanted) + 150


def _errors_by_end(wanted: str, text: str) -> np.ndarray:
    """Return the edit distance from `wanted` to the closest stretch of `text` that ends at each place."""
    codes, places = np.array(list(map(ord, text)), int), np.arange(len(text) + 1)
    row = np.zeros(len(text) + 1, int)
    for count, letter in enumerate(wanted, 1):
        row = np.append(count, np.minimum(row[1:] + 1, row[:-1] + (codes != ord(letter))))
        row = np.minimum.accumulate(row - places) + places
    return row


def _best_end(errors: np.ndarray, word_edges: np.ndarray) -> int:
    """Choose among equally good ends: one between words, then the latest, since a misheard word was still spoken."""
    best = np.flatnonzero(errors == errors.min())
    best = best[best < best[0] + 12]
    return int(max(best, key=lambda at: (at in word_edges, at)))
