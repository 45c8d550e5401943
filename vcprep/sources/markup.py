"""Remove the markup that subtitle formats and their editors put among the words."""

import html
import re

_RUBY_AND_DRAWINGS = re.compile(
    r"(?is)<r([tp])>.*?(?:</r\1>|(?=</ruby>))|\{[^{}]*\\p[1-9][^{}]*\}.*?(?:\{[^{}]*\\p0[^{}]*\}|$)"
)
_BREAKS = re.compile(r"(?i)\\[nh]|<br ?/?>|\[br\]|(?<!<)\|(?!>)")
_TAGS = re.compile(
    r"</?[a-zA-Z][^<>]*>|< ?/? ?[biu] ?>|<[\d:.]+>|<\|[^<>]*\|>|\{[^{}]*\}|\x1b\[[\d;]*m"
    r"|[\0\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff\xad]"
)
_NOTES = re.compile(
    r"[\u00b6\u2600-\u27bf\U0001f300-\U0001faff\ufe0f]\u200d?|^#+(?!\d)|(?<!\w)#+$|(?<= )#+(?= )"
    r"|\u00e2\u2122[\u00aa\u00ab]"  # a note whose UTF-8 was once read as Windows-1252
    r"|^[~\u2192\u226a\u226b]|[~\u2192]$"
)
_UNDERSCORE_ITALICS = re.compile(r"(?<!\w)_([^_]+)_(?!\w)")
# A dash or >> marks a new speaker, where a line or a sentence begins.
_TURNS = re.compile(r"(?:^|(?<=[.!?\u2026\])\u3002\uff01\uff1f] ))(?:[-\u2010-\u2015]+(?!\d) ?)|>>+ ?|^> ")
_MAY_HAVE_ANY = re.compile(r"[^\w ,.!?'\";:()-]|_|-(?<!\w-)")


def without_markup(text: str) -> str:
    """Remove tags, styling codes, karaoke times, entities, notes of music and the marks of a new speaker."""
    if not _MAY_HAVE_ANY.search(text):
        return " ".join(text.split())
    text = html.unescape(html.unescape(text)) if "&" in text and ";" in text else text  # converters escape twice
    lines = _BREAKS.sub(lambda found: " " if found[0] == "\\h" else "\n", _RUBY_AND_DRAWINGS.sub("", text)).split("\n")
    bare = (" ".join(_NOTES.sub(" ", _TAGS.sub("", line).strip()).split()) for line in lines)
    return _UNDERSCORE_ITALICS.sub(r"\1", " ".join(" ".join(_TURNS.sub("", line) for line in bare).split()))
