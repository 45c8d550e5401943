"""What a file is, by its first bytes. One that is not audio is named, with what to do about it."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vcprep.errors import UnusableAudioError

HEAD_BYTES = 512
TABLE_EXAMPLE = "path,speaker,start,end"


class Kind(NamedTuple):
    name: str
    remedy: str
    hides_audio: bool = False  # so it is worth a word, even among recordings

    def __str__(self) -> str:
        return f"{self.name}: {self.remedy}"


AUDIO, UNKNOWN = Kind("audio", ""), Kind("unknown", "")
TEXT = Kind("text", "give a recording, or a table with a header such as " + TABLE_EXAMPLE)
_UNPACK, _GIVE = "unpack it first", "give the recording itself"
_PROJECT = "export its audio from that program as WAV or FLAC"
_KALDI = Kind(
    "Kaldi's list", f"give a table with the header {TABLE_EXAMPLE}, made from wav.scp, segments and utt2spk", True
)
_SUBTITLES = Kind("subtitles", "give the recording that they belong to")
_WORKBOOK = Kind("a spreadsheet workbook", "save it as CSV (File, Save As), and give that file")
_PLAYLIST = Kind("a playlist", "give the recordings that it names")
_MODEL = Kind("a model or its data", "give recordings")

_AUDIO = re.compile(
    rb"fLaC|OggS|ID3[\x02-\x04]|RF64|caff\0|NIST_1A|\.snd\0|#!AMR|\x1aE\xdf\xa3|0&\xb2u|FLV\x01|\0\0\x01\xba|PVF1\n"
    rb"|.{8}(?:WAVE|AIFF|AIFC|AVI )(?=.{0,20}\0)"
    rb"|\0...ftyp(?!heic|heix|mif1|avif)"  # those are photographs
    rb"|\xff[\xe2-\xfd].{10}"  # FF FE starts UTF-16 text
    rb"|(?:....)?G[\0-\x5f][\0-\x11].{185}(?:....)?G",  # a transport stream
    re.DOTALL,
)
# These are zips, databases or text inside, so only their names tell.
_BY_SUFFIX = {
    **dict.fromkeys((".aup", ".aup3"), Kind("an Audacity project", _PROJECT, True)),
    **dict.fromkeys((".rpp", ".rpp-bak"), Kind("a Reaper project", _PROJECT, True)),
    **dict.fromkeys(
        [
            ".als",
            ".band",
            ".bwproject",
            ".cpr",
            ".drp",
            ".flp",
            ".kdenlive",
            ".logicx",
            ".mlt",
            ".npr",
            ".prproj",
            ".ptx",
            ".ses",
            ".sesx",
            ".song",
            ".veg",
        ],
        Kind("an editor's project file", _PROJECT, True),
    ),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), _WORKBOOK),
    **dict.fromkeys((".docx", ".doc", ".odt", ".pptx", ".epub"), Kind("a document", "give recordings")),
    **dict.fromkeys((".pth", ".pt", ".ckpt", ".index", ".npy", ".npz", ".onnx", ".safetensors"), _MODEL),
    **dict.fromkeys((".m3u", ".m3u8", ".pls", ".cue"), _PLAYLIST),
    **dict.fromkeys((".srt", ".vtt", ".ass", ".ssa", ".sbv", ".lrc"), _SUBTITLES),
    ".scp": _KALDI,
}
_KALDI_NAMES = ("segments", "utt2spk", "spk2utt")
_BY_CONTENT = [
    (re.compile(pattern, re.DOTALL), kind)
    for pattern, kind in (
        (rb"PK[\x03\x05\x07]", Kind("a zip archive", _UNPACK, True)),
        (rb"Rar!\x1a", Kind("a RAR archive", _UNPACK, True)),
        (rb"7z\xbc\xaf", Kind("a 7-Zip archive", _UNPACK, True)),
        (rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd", Kind("a compressed archive", _UNPACK, True)),
        (rb".{257}ustar {0,2}\0", Kind("a tar archive", _UNPACK, True)),
        (rb"PAR1\x15|ARROW1\0", Kind("a Parquet or Arrow table", "write its audio out as files", True)),
        (rb"MThd\0", Kind("a MIDI file", "it holds notes and no sound, so give a recording")),
        (rb"FLhd\x06|SQLite format 3\0.{52}AUDY", Kind("an editor's project file", _PROJECT, True)),
        (rb"L\0\0\0\x01\x14\x02|\[InternetShortcut|book\0\0\0\0mark", Kind("a shortcut", _GIVE, True)),
        (rb"version https://git-lfs", Kind("a Git LFS pointer", "fetch the real file with git lfs pull", True)),
        (
            rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|....ftyp(?:hei|mif1|avif)",
            Kind("a picture", "give recordings"),
        ),
        (rb"%PDF", Kind("a PDF document", "give recordings")),
        (rb"\x93NUMPY", _MODEL),
        (rb"\W*(?i:<!doctype html|<html)", Kind("a web page", "download the recording again")),
        (rb"\W*(?:EXTM3U|ffconcat|playlist\])", _PLAYLIST),
        (rb"\W*(?:WEBVTT|Script Info\]|\d+\s+[\d:,.]+ --> )", _SUBTITLES),
        (rb'\W*File type = "ooTextFile', Kind("a Praat TextGrid", "give the recording that it belongs to")),
        (rb"(?:\xff\xfe|\xfe\xff)|[^\0-\x08\x0e-\x19\x1c-\x1f]+\Z|(?:[\t\n\r -~]\0){4}", TEXT),
    )
]


def kind_of(path: Path | str) -> Kind:
    try:
        if os.path.isfile(path):  # opening a pipe would wait for ever
            with open(path, "rb") as file:
                kind = kind_by(name := os.path.basename(path), file.read(HEAD_BYTES))
            return _KALDI if name == "text" and kind is TEXT and Path(path).with_name("wav.scp").exists() else kind
    except OSError:
        pass
    return UNKNOWN


def kind_by(name: str, head: bytes) -> Kind:
    if _AUDIO.match(head):
        return AUDIO
    if kind := _BY_SUFFIX.get(os.path.splitext(name)[1].lower()):
        return kind
    kind = next((kind for pattern, kind in _BY_CONTENT if pattern.match(head)), UNKNOWN)
    return _KALDI if kind is TEXT and name in _KALDI_NAMES else kind


def can_be_decoded(path: str) -> bool:
    """Try the decoders, for the rare file whose first bytes are not known."""
    from vcprep.audio.probe import probe

    with suppress(UnusableAudioError):
        return os.path.isfile(path) and bool(probe(Path(path)))
    return False
