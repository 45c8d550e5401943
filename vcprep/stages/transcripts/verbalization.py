"""The ways in which a figure, a symbol or an abbreviation may be read aloud. The words for numbers are Unicode's."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine


def _table(text: str) -> dict[str, list[str]]:
    return {key: said.split("/") for key, _, said in (entry.strip().partition(" ") for entry in text.split(","))}


# The likeliest reading comes first. Whisper abbreviates these too, so it cannot write them out itself.
_ABBREVIATIONS = {
    "en": _table(
        "Mr Mister, Mrs Missus, Ms Miz, Messrs Messers, Dr Doctor/Drive, St Saint/Street, Prof Professor, Jr Junior, "
        "Sr Senior, Mt Mount, Ft Fort, Capt Captain, Col. Colonel, Gen. General, Lt Lieutenant, Sgt Sergeant, "
        "Maj. Major, Rev. Reverend, Hon. Honorable, Gov. Governor, Sen. Senator, Rep. Representative, Ave. Avenue, "
        "Rd Road, Blvd Boulevard, Co. Company, "
        "Corp. Corporation/Corp, Inc. Incorporated/Inc, Ltd Limited, Bros. Brothers, Dept Department, "
        "Esq Esquire, vs versus, etc et cetera, approx. approximately, Vol. Volume, vol. volume, "
        "e.g. e g/for example, i.e. i e/that is, viz. namely/viz, MSS manuscripts/M S S, a.m. A M, p.m. P M, "
        "Jan. January/Jan, Feb. February, Apr. April, Aug. August, Sept. September, "
        "Oct. October, Nov. November, Dec. December"
    ),
    "de": _table(
        "z.B. zum Beispiel, d.h. das heißt, u.a. unter anderem, usw und so weiter, bzw beziehungsweise, ca. circa, "
        "Dr Doktor, Prof. Professor, Nr Nummer, Str. Straße, St Sankt, Mio Millionen, Mrd Milliarden, etc et cetera"
    ),
    "es": _table("Sr señor, Sra señora, Srta señorita, Dr doctor, Dra doctora, Ud usted, Uds ustedes, etc etcétera"),
    "fr": _table("M. Monsieur, Mme Madame, Mlle Mademoiselle, Dr Docteur, St Saint, Ste Sainte, etc et cetera"),
    "it": _table("Sig. signor, Dott. dottor, Prof. professor, ecc. eccetera"),
    "pt": _table("Sr senhor, Sra senhora, Dr doutor, Dra doutora, etc et cetera"),
    "ru": _table("т.е. то есть, т.д. так далее, т.п. тому подобное, т.к. так как, ул. улица, руб. рублей"),  # noqa: RUF001
}
_SYMBOLS = _table(
    "% percent/per cent, & and, + plus, = equals/is, @ at, # number/hashtag/hash, ° degrees/degree, \u00d7 times/by, "
    "/ /slash/or/per, . dot, < less than, > greater than/more than, "
    "§ section, ½ a half/and a half/one half/half, ¼ a quarter/and a quarter, ¾ three quarters/and three quarters"
)
_CURRENCIES = _table("$ dollar/cent, € euro/cent, £ pound/pence, ¥ yen/sen, ₹ rupee/paise")
_UNITS = _table(
    "km kilometers, m meters/million, cm centimeters, mm millimeters, kg kilograms/kilos, g grams, mg milligrams, "
    "ml milliliters, lb pounds, lbs pounds, oz ounces, ft feet/foot, mph miles per hour, km/h kilometers per hour, "
    "Hz hertz, kHz kilohertz, MHz megahertz, GHz gigahertz, MB megabytes, GB gigabytes, TB terabytes, min minutes, "
    "sec seconds, hr hours, hrs hours, ms milliseconds, k thousand, bn billion, °C degrees Celsius/degrees, "
    "°F degrees Fahrenheit/degrees"
)
_BETWEEN = {".": ["point", "", "dot"], ",": [""], ":": ["", "to"], "/": ["", "over", "out of", "of"], "-": ["to", ""]}
_AFTER_MONTH = re.compile(r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.? $")
_SIGNS = (
    r"%&+=@#\u00a2-\u00a5$\u00a7\u00a9\u00ae\u00b0-\u00b3\u00bc-\u00be\u00d7\u00f7"
    r"\u2030\u20a0-\u20bf\u2100-\u22ff\u3380-\u33df\uff05\uff06"
)
_FIGURE = (
    r"(?P<minus>(?<![^\s(])[-\u2212])?(?P<currency>[$€£¥₹] ?)?(?P<number>\d+(?:[-\u2013.,:/]\d+| \d{3}\b)*)"
    r"(?:(?P<ending>st|nd|rd|th|['\u2019]?s)\b|(?P<scale> (?:thousand|[mb]illion|trillion))\b"
    rf"| ?(?P<unit>{'|'.join(sorted(_UNITS, key=len, reverse=True))})\b)?"
    rf"|(?P<sign>[{_SIGNS}])|\b(?P<roman>(?=[IVX]{{2}})X{{0,3}}(?:IX|IV|V?I{{0,3}}))\b|\b(?P<no>No\.)(?= ?\d)"
    r"|(?P<mark>(?<=[^\W\d])/(?=[^\W\d])|(?<=\w)\.(?=(?:com|org|net|io)\b)|[<>]|\*+)"
)
_ANY_FIGURE = re.compile(rf"[\d{_SIGNS}]|\b[IVX]{{2,}}\b")
_MAY_BE_WRITTEN = re.compile(rf"[\d{_SIGNS}/<>*]|[IVX][IVX]|\.\w")
_MOST_READINGS, _MOST_DIGITS = 400, 15


class Written(NamedTuple):
    """A part of a text that is not written as it is said."""

    start: int
    end: int
    readings: list[str]  # the likeliest first
    is_plain: bool  # its first reading can be taken unheard
    number: str = ""


def has_figures(text: str) -> bool:
    return bool(_ANY_FIGURE.search(text))


@cache
def _first_words(language: str) -> frozenset[str]:
    return frozenset(key.partition(".")[0] for key in _ABBREVIATIONS.get(language, ()))


@cache
def _pattern(language: str) -> re.Pattern[str]:
    keys = sorted(_ABBREVIATIONS.get(language, ()), key=len, reverse=True)
    short = "|".join(
        re.escape(key.rstrip(".")).replace(r"\.", r"\. ?") + (r"\." if key[-1] == "." else r"\b\.?") for key in keys
    )
    return re.compile(_FIGURE + (rf"|(?<![\w.])(?P<short>{short})" if keys else "|(?P<short>(?!))"))


def written_in(text: str, language: str) -> Iterator[Written]:
    if not _MAY_BE_WRITTEN.search(text) and _first_words(language).isdisjoint(re.findall(r"\w+", text)):
        return  # as for most texts, at far less cost
    for found in _pattern(language).finditer(text):
        readings, is_plain, end, english = [], False, found.end(), language == "en"
        if short := found["short"]:
            table, key = _ABBREVIATIONS[language], short.replace(" ", "")
            readings = table.get(key) or table[key.rstrip(".")]
            before_name, is_plain = text[end:].lstrip()[:1].isupper(), len(readings) == 1
            readings = readings[::-1] if key[:2] in ("Dr", "St") and not before_name else readings
            end -= short.endswith(".") and not text[end:].strip("\"'\u201d) ")  # it ends the sentence as well
        elif number := found["number"]:
            end = end if english or found["unit"] else found.end("number")
            readings = (
                _english_readings(found)
                if english
                else []
                if found["currency"] or found["unit"]
                else _number_readings(number, language)
            )
            is_plain = found[0].isdecimal() and len(number) <= 4 and len(_spelt(int(number), language, "plain")) == 1
            is_plain = (is_plain and number[0] != "0") or (english and found["ending"] in ("st", "nd", "rd", "th"))
            if not english and re.match(r"\. \w", text[end:]) and number.isdecimal() and len(number) <= 2:
                end, readings = (
                    end + 1,
                    [each + "." * (each not in _spelt(int(number), language, "ordinal")) for each in readings],
                )
        elif roman := found["roman"]:
            values = [{"I": 1, "V": 5, "X": 10}[letter] for letter in roman]
            value = sum(-own if own < later else own for own, later in zip(values, [*values[1:], 0], strict=True))
            readings = [
                *_spelt(value, language),
                *(f"the {each}" for each in _spelt(value, "en", "ordinal") if english),
            ]
        elif english:
            money = [f"{name}{s}" for name in _CURRENCIES.get(found[0], [])[:1] for s in ("s", "")]
            readings = ["number"] if found["no"] else _SYMBOLS.get(found[0], money)
            is_plain = found[0] in "%&."
        elif found[0] == "/":
            readings = [""]
        yield Written(found.start(), end, readings, is_plain and bool(readings), found["number"] or "")


@cache
def _engine(language: str) -> "RbnfEngine | None":
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None


@lru_cache(4096)
def _spelt(number: int, language: str, kind: str = "") -> list[str]:
    """Spell a number in each gender and case. `kind` is "ordinal", "plain" for all but those, or "" for all."""
    from unicode_rbnf.engine import RbnfError

    forms = []
    if not (engine := _engine(language)):
        return []
    rules = sorted(engine.rulesets, key=lambda name: name != "spellout-numbering")
    for name in rules:
        is_wanted = ("ordinal" in name) == (kind == "ordinal") or not kind
        if is_wanted and name.startswith("spellout") and not engine.rulesets[name].is_private:
            try:
                forms.append(re.sub("[\xad\u200b]", "", "".join(engine.iter_format_number(number, name))).strip())
            except (RbnfError, RecursionError):
                continue
    return [form for form in dict.fromkeys(form.replace(",", "") for form in forms) if form and not has_figures(form)]


def _integer_readings(digits: str, language: str) -> list[str]:
    """List an integer's readings: as an amount, a year or a rank, or digit by digit."""
    by_digit = [_spelt(int(digit), language)[:1] for digit in digits]
    readings = [" ".join(each[0] for each in by_digit)] if all(by_digit) else []
    if len(digits) <= _MOST_DIGITS:
        spelt = _spelt(int(digits), language)
        readings = [*readings, *spelt] if int(digits[0]) == 0 else [*spelt, *readings]
    if language == "en":
        if len(digits) in (3, 4) and digits[0] != "0":  # "one oh one", "fifteen hundred", "twenty oh five"
            tails = ["hundred"] if digits.endswith("00") else _integer_readings(digits[-2:], "en")[:1]
            pairs = [f"{_spelt(int(digits[:-2]), 'en')[0]} {tail}" for tail in tails]
            readings = [*pairs, *readings] if 1100 <= int(digits) < 2000 else [*readings, *pairs]
        readings += [each.replace("zero", "oh") for each in readings]
        readings += [re.sub(r"^one (?=hundred|thousand|.illion)", "a ", each) for each in readings]
    return list(dict.fromkeys(readings))


def _number_readings(number: str, language: str) -> list[str]:
    """List the readings of a run of digits and marks, such as 1,500 or 7:45."""
    number = "".join(str(unicodedata.decimal(c, c)) for c in number).replace("\u2013", "-")
    thousands = r"(?<=\d)[, ](?=\d{3}\b)" if language == "en" else r"(?<=\d)[,. ](?=\d{3}\b)"
    parts, between = re.split(r"(\D)", re.sub(thousands, "", number)), _BETWEEN if language == "en" else {}
    most = max(2, int(_MOST_READINGS ** (2 / (len(parts) + 1))))
    choices = [
        _integer_readings(part, language)[:most] if part.isdigit() else between.get(part, [""]) for part in parts
    ]
    if parts[1:] and language != "en":  # the recogniser knows the words for the marks
        return []
    return [" ".join(filter(None, each)) for each in islice(product(*choices), _MOST_READINGS)]


def _english_readings(found: re.Match[str]) -> list[str]:
    number, ending = found["number"], found["ending"] or ""
    readings, is_one = _number_readings(number, "en"), number == "1"
    if ending.endswith("s"):  # the 1980s
        readings = [re.sub("y$", "ie", each) + "s" for each in readings]
    elif ending and len(digits := re.sub(r"\D", "", number)) <= _MOST_DIGITS:
        readings = _spelt(int(digits), "en", "ordinal")
    elif clock := re.fullmatch(r"(\d\d?)[:.]00", number):
        readings += [f"{_spelt(int(clock[1]), 'en')[0]}{tail}" for tail in (" o'clock", "")]
    elif (part := re.fullmatch(r"(\d)/([2-9]|10)", number)) and (count := int(part[1])):
        name = {"2": "half", "4": "quarter"}.get(part[2]) or _spelt(int(part[2]), "en", "ordinal")[0]
        readings = [f"{_spelt(count, 'en')[0]} {name}{'s' * (count > 1)}", f"a {name}", name, *readings]
    elif number.isdecimal() and len(number) <= 2 and _AFTER_MONTH.search(found.string[: found.start()]):
        readings += [f"the {each}" for each in _spelt(int(number), "en", "ordinal")]
    readings = [f"{each}{found['scale'] or ''}" for each in readings]
    if unit := found["unit"]:
        names = [name.removesuffix(s) for name in _UNITS[unit] for s in (("s", "") if is_one else ("", "s"))]
        readings = [f"{each} {name}" for each in readings for name in [*names, unit]]
    if sign := found["currency"]:
        name, small = _CURRENCIES[sign.strip()]
        readings = [f"{each}{tail}" for each in readings for tail in (f" {name}{'s' * (not is_one)}", f" {name}", "")]
        if price := re.fullmatch(r"([\d,]{1,15})\.(\d\d)", number):
            whole, cents = _number_readings(price[1], "en")[0], _spelt(int(price[2]), "en")[0]
            large, few = f"{whole} {name}{'s' * (price[1] != '1')}", f"{cents} {small}{'s' * (small == 'cent')}"
            readings = [f"{large} and {few}", f"{large} {few}", f"{large} {cents}", large, few, *readings]
    return [f"{sign}{each}" for each in readings for sign in (("minus ", "negative ", "") if found["minus"] else ("",))]
