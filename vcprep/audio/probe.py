"""Decide from a file's content, never its name, how to decode it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import soundfile

from vcprep.audio import headers
from vcprep.errors import UnusableAudioError

SAMPLE_RATES_HZ = range(4000, 768_001)
MAX_CHANNELS = 64
MAX_HOURS = 100

# Only containers that hold their own sound. Playlists, concat lists and the like would open other files.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,"
    "nistsphere,ogg,rm,tak,truehd,tta,voc,w64,wav,wv"
)
_EXACT_LENGTH_CONTAINERS = {"aiff", "ape", "asf", "flac", "matroska", "mov", "tta", "wv"}
_SNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b"NIST", b".snd", b"fLaC")
_PLAIN_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_SHORTFALL_IN_LOG = re.compile(r"(?:SSND|data|riff|Data Size) +: (\d+) \(should be (\d+)\)")


@dataclass(frozen=True)
class AudioInfo:
    path: Path
    # pcm: any frame can be read at no cost. flac and mp3: can be decoded in independent parts. stream: from the start.
    kind: Literal["pcm", "flac", "mp3", "stream"]
    sample_rate: int
    channels: int
    seconds: float  # as the header has it: may be a guess, or 0
    length_is_exact: bool
    cut_short: bool = False
    ignore_length: bool = False
    first_frame_byte: int = 0


def probe(path: Path) -> AudioInfo:
    try:
        file_bytes = path.stat().st_size
        if file_bytes == 0:
            raise UnusableAudioError("empty: the file has no bytes; copy or record it again")
        with open(path, "rb") as file:
            data_size = headers.wav_data_size(file, file_bytes)
            info = _probe_sndfile(path, file) if data_size != "too small" else None
            info = info or probe_stream(path, ignore_length=data_size == "too small")
    except OSError as error:
        raise UnusableAudioError(f"unreadable: {error.strerror}") from None
    check_limits(info.sample_rate, info.channels, info.seconds if info.length_is_exact else 0)
    return replace(info, cut_short=True) if data_size == "too large" else info


def check_limits(sample_rate: int, channels: int, seconds: float) -> None:
    if sample_rate not in SAMPLE_RATES_HZ:
        raise UnusableAudioError(f"a sample rate of {sample_rate} Hz is outside 4 to 768 kHz; export it at 48 kHz")
    if not 1 <= channels <= MAX_CHANNELS:
        raise UnusableAudioError(f"{channels} channels is beyond the limit of {MAX_CHANNELS}; export it as mono")
    if seconds > MAX_HOURS * 3600:
        raise UnusableAudioError(f"longer than the limit of {MAX_HOURS} hours; split it into several files")


def open_sndfile(file: BinaryIO) -> soundfile.SoundFile:
    """Open a fresh file by descriptor: by name, soundfile trusts the extension `.raw` and fails on some file names."""
    return soundfile.SoundFile(file.fileno(), closefd=False)


def _probe_sndfile(path: Path, file: BinaryIO) -> AudioInfo | None:
    file.seek(0)
    if file.read(4) not in _SNDFILE_MAGIC:
        return None
    try:
        with open(path, "rb") as fresh, open_sndfile(fresh) as sound:
            if not sound.subtype.startswith(_PLAIN_SUBTYPES) or not 0 < sound.frames < 2**60:
                return None
            shortfall = None if sound.format.startswith(("WAV", "RF64")) else _SHORTFALL_IN_LOG.search(sound.extra_info)
            return AudioInfo(
                path,
                "flac" if sound.format == "FLAC" else "pcm",
                sound.samplerate,
                sound.channels,
                sound.frames / sound.samplerate,
                length_is_exact=True,
                cut_short=bool(shortfall and int(shortfall[2]) < int(shortfall[1]) < 2**32 - 1),
            )
    except soundfile.SoundFileError:
        return None


class _Nameless:
    """A file from some byte onward, without its name, so that FFmpeg judges the content alone."""

    def __init__(self, file: BinaryIO, first_byte: int) -> None:
        self._file, self._first_byte = file, first_byte
        file.seek(first_byte)

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset + (self._first_byte if whence == 0 else 0), whence) - self._first_byte
        except (OSError, ValueError):  # damaged headers ask for impossible positions
            return -1

    def tell(self) -> int:
        return self._file.tell() - self._first_byte


def open_container(file: BinaryIO, *, ignore_length: bool = False, mp3_from_byte: int = 0) -> Any:
    import av  # 0.1 s that a folder of WAV files need not pay

    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    if ignore_length:
        options["ignore_length"] = "1"
    source: Any = _Nameless(file, mp3_from_byte)
    # Before version 19, which has no such argument, PyAV refuses a file whose tags are not UTF-8.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    return av.open(source, "r", "mp3" if mp3_from_byte else None, container_options=options, **lenient)


def probe_stream(path: Path, *, ignore_length: bool = False) -> AudioInfo:
    """How FFmpeg's libraries see the file. They also get past damage that stops libsndfile."""
    import av

    file_bytes = path.stat().st_size
    with open(path, "rb") as file:
        try:
            with open_container(file, ignore_length=ignore_length) as container:
                stream = container.streams.audio[0] if container.streams.audio else None
                if stream is None or stream.codec_context is None:
                    raise UnusableAudioError("unreadable: it has no sound track that can be decoded")
                name = container.format.name.split(",")[0]
                rate, channels = stream.codec_context.sample_rate, stream.codec_context.channels
                if not rate or not channels:
                    raise UnusableAudioError("unreadable: no sound could be found in it")
                seconds, exact = _declared_seconds(container, stream)
                first_byte = (next(container.demux(stream)).pos or 0) if name == "mp3" else 0
        except (av.FFmpegError, EOFError, StopIteration):
            raise UnusableAudioError(
                "unreadable: not a known audio format, or its header is damaged; export it again as WAV or FLAC"
            ) from None
        declared = headers.mp3_declares_length(file, first_byte) if name == "mp3" else name in _EXACT_LENGTH_CONTAINERS
        return AudioInfo(
            path,
            "mp3" if name == "mp3" else "stream",
            rate,
            channels,
            seconds,
            length_is_exact=exact and declared,
            cut_short=name == "ogg" and headers.ogg_is_cut_short(file, file_bytes),
            ignore_length=ignore_length,
            first_frame_byte=first_byte,
        )


def _declared_seconds(container: Any, stream: Any) -> tuple[float, bool]:
    """The length, and whether it is the sound track's own and not that of a picture beside it."""
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        late_s = float((stream.start_time or 0) * stream.time_base)
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) - late_s, True
    if stream.duration and stream.duration > 0:
        return float(stream.duration * stream.time_base), True
    return max(container.duration or 0, 0) / 1e6, len(container.streams) == 1
