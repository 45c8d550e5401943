"""Languages as people write them, and as Whisper does."""

import re
from collections.abc import Collection

from vcprep.errors import UsageError

_NAMES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English", "es": "Spanish",
    "fa": "Persian", "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian",
    "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian",
    "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "th": "Thai",
    "tr": "Turkish", "uk": "Ukrainian", "vi": "Vietnamese", "yue": "Cantonese", "zh": "Chinese",
}  # fmt: skip
_CODES = {name.lower(): code for code, name in _NAMES.items()} | {
    "jp": "ja", "kr": "ko", "cn": "zh", "mandarin": "zh", "nb": "no", "eng": "en", "jpn": "ja", "kor": "ko",
    "zho": "zh", "cmn": "zh", "deu": "de", "ger": "de", "fra": "fr", "fre": "fr", "spa": "es", "rus": "ru",
}  # fmt: skip


def code_of(written: str) -> str:
    """ "English", "EN" and "en-GB" are all "en"."""
    word = re.split(r"[-_ ]", written.strip().lower())[0]
    return _CODES.get(word, word)


def name_of(code: str) -> str:
    return f"{_NAMES[code]} ({code})" if code in _NAMES else code


def checked_language(written: str) -> str | None:
    """None is for vcprep to decide."""
    if (code := code_of(written)) == "auto":
        return None
    if not re.fullmatch("[a-z]{2,3}", code):
        raise UsageError(f"--language takes a code such as en, ja or zh, or auto, not {written!r}.")
    return code


def as_whisper_knows(code: str, known: Collection[str], model: str) -> str:
    if code == "yue" and code not in known:  # only the later models tell it from Chinese
        code = "zh"
    if code not in known:
        raise UsageError(
            f"{model} does not know the language {code!r}. Give another --model, or --language with one of: "
            f"{', '.join(sorted(known))}."
        )
    return code
