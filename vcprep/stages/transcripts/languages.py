"""Languages as people write them, and as Whisper does."""

import re
import statistics
import unicodedata
from collections.abc import Collection

from vcprep.errors import UsageError

_NAMES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English", "es": "Spanish",
    "fa": "Persian", "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian",
    "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian",
    "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "th": "Thai",
    "tr": "Turkish", "uk": "Ukrainian", "vi": "Vietnamese", "yue": "Cantonese", "zh": "Chinese",
    "am": "Amharic", "bn": "Bengali", "bo": "Tibetan", "ca": "Catalan", "ka": "Georgian", "ms": "Malay",
    "my": "Burmese", "si": "Sinhala", "ta": "Tamil", "ur": "Urdu",
}  # fmt: skip
_CODES = {name.lower(): code for code, name in _NAMES.items()} | {
    "jp": "ja", "kr": "ko", "cn": "zh", "mandarin": "zh", "nb": "no", "eng": "en", "jpn": "ja", "kor": "ko",
    "zho": "zh", "cmn": "zh", "deu": "de", "ger": "de", "fra": "fr", "fre": "fr", "spa": "es", "rus": "ru",
    "ita": "it", "por": "pt", "pol": "pl", "nld": "nl", "dut": "nl", "chi": "zh", "tur": "tr", "ukr": "uk",
}  # fmt: skip
# Those that even a small Whisper writes well enough to be believed against the user's text.
WELL_KNOWN = frozenset((
    "ca", "de", "en", "es", "fi", "fr", "id", "it", "ja", "ko", "ms", "nl", "no", "pl", "pt", "ru", "sv", "tr", "uk",
    "vi", "zh",
))  # fmt: skip
_OF_SCRIPT = {
    "ARMENIAN": "hy", "ETHIOPIC": "am", "GEORGIAN": "ka", "GREEK": "el", "GUJARATI": "gu", "HANGUL": "ko",
    "KANNADA": "kn", "KHMER": "km", "LAO": "lo", "MALAYALAM": "ml", "MYANMAR": "my", "SINHALA": "si", "TAMIL": "ta",
    "TELUGU": "te", "THAI": "th", "TIBETAN": "bo",
}  # fmt: skip
_ENGLISH = re.compile(r"(?i)\b(?:the|and|you|that|this|with|have|what|they|she|were|would|there|from|it's|don't|his)\b")


def code_of(written: str) -> str:
    """Return a language's code: "English", "EN" and "en-GB" all give "en"."""
    word = re.split(r"[-_ ]", written.strip().lower())[0]
    return _CODES.get(word, word)


def name_of(code: str) -> str:
    return f"{_NAMES[code]} ({code})" if code in _NAMES else code


def checked_language(written: str) -> str | None:
    """Validate --language and return its code, or None for "auto"."""
    if (code := code_of(written)) == "auto":
        return None
    if not re.fullmatch("[a-z]{2,3}", code):
        raise UsageError(f"--language takes a code such as en, ja or zh, or auto, not {written!r}.")
    return code


def as_whisper_knows(code: str, known: Collection[str]) -> str | None:
    if code == "yue" and code not in known:  # only the later models tell it from Chinese
        code = "zh"
    return code if code in known else None


def _script_of(text: str) -> str:
    return statistics.mode([unicodedata.name(c, "").partition(" ")[0] for c in text if c.isalpha()] or [""])


def language_of(text: str, heard: str, found: str | None) -> str | None:
    """Return `found` if Whisper wrote in the text's script, or else the language that has that script to itself."""
    return found if (script := _script_of(text)) == _script_of(heard) and found else _OF_SCRIPT.get(script)


def is_english(text: str) -> bool:
    """Whether a text is English, as most translated subtitles are, and Whisper's output where it is lost."""
    return len(_ENGLISH.findall(text)) > len(text.split()) / 12 and all(c.isascii() for c in text if c.isalpha())
