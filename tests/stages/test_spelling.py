"""Figures, symbols and abbreviations as the words that were said."""

import numpy as np
import pytest

from vcprep.stages.transcripts.spelling import spelt_out
from vcprep.stages.transcripts.verbalization import has_figures


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "of about 1455,", "of about fourteen fifty-five,"),
        ("en", "of about 1455,", "of about one thousand four hundred and fifty-five,"),
        ("en", "It is $5.50, or 12% more.", "It is five dollars and fifty cents, or twelve percent more."),
        ("en", "Call 911 by 7:05 on May 3.", "Call nine one one by seven oh five on May the third."),
        ("en", "In the 1980s it ran 3.5 km.", "In the nineteen eighties it ran three point five kilometers."),
        ("en", "Come at 9 p.m.", "Come at nine P M."),
        ("en", "Henry VIII came 2nd.", "Henry the eighth came second."),
        ("en", "See this and/or that.com", "See this and or that dot com"),
        ("en", "It cost 5 \u20bf.", "It cost five bitcoin."),
        ("de", "Am 3. Mai waren es 12 % mehr.", "Am dritten Mai waren es zwölf Prozent mehr."),
        ("ru", "В 1995 году.", "В тысяча девятьсот девяносто пятом году."),  # noqa: RUF001
        ("zh", "我在1995年有2个朋友。", "我在一九九五年有两个朋友。"),
    ],
)
def test_the_reading_that_was_heard_is_taken(language, written, said):
    assert spelt_out(written, language, said.replace("-", " ").rstrip(".,")) == (said, True)


def test_abbreviations_that_whisper_keeps_and_words_that_it_mishears():
    written, heard = "Dr. Lee of Elm St. left at 7:45, etc.", "Dr. Lea of Elm St. left at seven fortify, etc."
    assert spelt_out(written, "en", heard) == ("Doctor Lee of Elm Street left at seven forty-five, et cetera.", True)


@pytest.mark.parametrize(
    ("language", "written", "heard"),
    [("en", "It was 1455.", None), ("en", "It cost 57 then.", "it cost a lot then"), ("bo", "ལོ་༡༢", None)],
)
def test_a_reading_that_nothing_bears_out_is_uncertain(language, written, heard):
    assert not spelt_out(written, language, heard)[1]


def test_a_number_with_one_reading_needs_no_recogniser():
    assert spelt_out("2 ვაშლი", "ka", None) == ("ორი ვაშლი", True)


def test_what_is_certain_never_has_a_figure():
    random, pieces = np.random.default_rng(0), [*"0179 .,:/-$%°x\u0663", "th", "km", "St", "IX", "000"]
    for language in ("en", "de", "ja", "xx") * 100:
        text = "".join(random.choice(pieces, random.integers(1, 9)))
        spoken, is_certain = spelt_out(text, language, random.choice([None, "one seven", "nine percent"]))
        assert not (is_certain and any(map(str.isdigit, spoken))), text
        assert has_figures(text) or is_certain or set(text) & set("S/"), text
