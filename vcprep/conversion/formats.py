"""The formats that `convert` writes, and how a recording's own is kept as far as the wanted one allows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import soundfile

from vcprep.audio.container import Link, open_container, stream_of
from vcprep.audio.info import MAX_CHANNELS, AudioInfo
from vcprep.audio.probe import open_sndfile
from vcprep.errors import VcprepError

_OPUS_HZ = (8000, 12000, 16000, 24000, 48000)
_MP3_HZ = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_AAC_HZ = (*_MP3_HZ, 64000, 88200, 96000)
_SAMPLE_TYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_PADDED = ("IMA_ADPCM", "MS_ADPCM", "adts", "asf", "webm")  # these cannot say where the sound ends in their last block
_LARGEST_WAV_BYTES, _BITS_PER_CHANNEL_S = 2**32 - 2**20, 128_000
_QUALITY: dict[str, dict[str, object]] = {
    "MPEG_LAYER_III": {"compression_level": 0.1, "bitrate_mode": "VARIABLE"},
    "VORBIS": {"compression_level": 0.3},
}
_WRITTEN_FRAMES = 2**14  # one long write of Vorbis overflows the stack


class Format(NamedTuple):
    """Names in capitals are libsndfile's, and the others FFmpeg's."""

    container: str
    codec: str | None = None  # None is PCM, at the recording's depth
    rates_hz: Sequence[int] = ()  # if it cannot have every one
    most_channels: int = MAX_CHANNELS


FORMATS = {
    "wav": Format("WAV"),
    "flac": Format("FLAC", most_channels=8),
    "mp3": Format("MP3", "MPEG_LAYER_III", _MP3_HZ, 2),
    **dict.fromkeys(("ogg", "oga"), Format("OGG", "VORBIS")),
    "opus": Format("OGG", "OPUS", _OPUS_HZ),
    **dict.fromkeys(("m4a", "m4b"), Format("ipod", "aac", _AAC_HZ, 6)),
    "mp4": Format("mp4", "aac", _AAC_HZ, 6),
    "aac": Format("adts", "aac", _AAC_HZ, 6),
    "webm": Format("webm", "libopus", (48000,), 2),
    "wma": Format("asf", "wmav2", _MP3_HZ, 2),
    **dict.fromkeys(("aiff", "aif"), Format("AIFF")),
    **{name: Format(name.upper()) for name in ("caf", "w64", "au")},
}


@dataclass(frozen=True)
class Encoding:
    container: str
    codec: str
    sample_rate: int
    channels: int
    frames: int
    notes: tuple[str, ...]  # on what could not be kept

    @property
    def most_bytes(self) -> int:
        return self.frames * self.channels * {"DOUBLE": 8, "FLOAT": 4, "PCM_32": 4, "PCM_24": 3}.get(self.codec, 2)


def suffix_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def is_video(path: Path) -> bool:
    import av

    with suppress(av.FFmpegError, EOFError, OSError), open_container(path, Link(0, path.stat().st_size)) as container:
        return any(not each.disposition & av.stream.Disposition.attached_pic for each in container.streams.video)
    return False


def keeps_its_suffix(path: Path) -> bool:
    return suffix_of(path) in FORMATS and not (suffix_of(path) in ("mp4", "webm") and is_video(path))


def choose_encoding(info: AudioInfo, frames: int, target: Path, sample_rate: int | None) -> Encoding:
    """Return the encoding nearest to that of a recording of so many frames, in the format that `target` names."""
    wanted, (container, codec, own_hz) = FORMATS[suffix_of(target)], _stored_as(info)
    if wanted.container == "OGG" and suffix_of(info.path) == suffix_of(target) and codec == "OPUS":
        wanted = FORMATS["opus"]
    elif wanted.container == "ipod" and codec.startswith("alac"):
        wanted = Format("ipod", codec, most_channels=6)
    elif wanted.container == "WAV" and container in ("WAVEX", "RF64"):
        wanted = Format(container)
    rate = asked_hz = sample_rate or own_hz
    if wanted.rates_hz:
        rate = next((each for each in wanted.rates_hz if each >= asked_hz), wanted.rates_hz[-1])
    depth = codec.removeprefix("alac ")
    is_kept = depth.startswith(_SAMPLE_TYPES) or (depth in _PADDED and container == wanted.container)
    if not (is_kept and (wanted.codec or soundfile.check_format(wanted.container, depth))):
        depth = "PCM_24" if depth in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE") else "PCM_16"
    channels, name = info.channels if info.channels <= wanted.most_channels else 2, f".{suffix_of(target)}"
    notes = {
        "it is a video, so only its sound was written": info.kind == "stream" and is_video(info.path),
        f"{name} cannot have {asked_hz} Hz, so it has {rate}": rate != asked_hz,
        f"{name} cannot have {info.channels} channels, so it has 2": channels != info.channels,
        "its format fills up the last block, so it may be a little longer": {depth, wanted.container} & {*_PADDED},
    }
    frames = round(frames * rate / info.sample_rate)
    return Encoding(wanted.container, wanted.codec or depth, rate, channels, frames, tuple(filter(notes.get, notes)))


def _stored_as(info: AudioInfo) -> tuple[str, str, int]:
    """Return a recording's container, codec and rate. Opus names a rate of its own, though FFmpeg gives 48 kHz."""
    with suppress(soundfile.SoundFileError), open(info.path, "rb") as file:
        if info.kind != "mp3":  # which libsndfile would complain of, on the terminal
            with open_sndfile(file) as sound:
                return sound.format, sound.subtype, sound.samplerate if sound.subtype == "OPUS" else info.sample_rate
    with open_container(info.path, info.links[0]) as container:
        decoder = stream_of(container, info.track).codec_context
        depth = "PCM_24" if decoder.format and decoder.format.name.startswith("s32") else "PCM_16"
        return "", f"alac {depth}" if decoder.name == "alac" else depth, info.sample_rate


def write_sound(file: IO[bytes], target: Path, blocks: Iterable[np.ndarray], encoding: Encoding) -> None:
    """`blocks` are (frames, channels) float32."""
    pieces = (block[at : at + _WRITTEN_FRAMES] for block in blocks for at in range(0, len(block), _WRITTEN_FRAMES))
    (_write_with_sndfile if encoding.container.isupper() else _write_with_ffmpeg)(file, target, pieces, encoding)


def _write_with_sndfile(file: IO[bytes], target: Path, blocks: Iterable[np.ndarray], encoding: Encoding) -> None:
    is_too_large = encoding.container in ("WAV", "WAVEX") and encoding.most_bytes > _LARGEST_WAV_BYTES
    quality = _QUALITY.get(encoding.codec, {})
    layout = encoding.sample_rate, encoding.channels, encoding.codec
    container = "RF64" if is_too_large else encoding.container
    try:
        with soundfile.SoundFile(file.fileno(), "w", *layout, format=container, closefd=False, **quality) as out:
            for block in blocks:
                out.write(block)
    except soundfile.SoundFileError as error:
        raise _unwritten(target, error) from None


def _write_with_ffmpeg(file: IO[bytes], target: Path, blocks: Iterable[np.ndarray], encoding: Encoding) -> None:
    import av

    codec, rate, at = encoding.codec.split()[0], encoding.sample_rate, 0
    # MP4 stores the length in these units, which are otherwise milliseconds.
    options = {"fflags": "+bitexact"} | (
        {"movie_timescale": str(rate)} if encoding.container in ("ipod", "mp4") else {}
    )
    try:
        with av.open(file, "w", encoding.container, container_options=options) as out:
            stream = out.add_stream(codec, rate=rate, layout=f"{encoding.channels}c")
            assert isinstance(stream, av.AudioStream)
            stream.bit_rate = min(_BITS_PER_CHANNEL_S, 4 * rate) * encoding.channels
            if codec == "alac":
                stream.format = av.AudioFormat("s32p" if encoding.codec.endswith("24") else "s16p")
            for block in blocks:
                frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="flt", layout=stream.layout.name)
                frame.sample_rate, frame.pts, frame.time_base = rate, at, Fraction(1, rate)
                out.mux(stream.encode(frame))
                at += len(block)
            out.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise _unwritten(target, error) from None


def _unwritten(target: Path, error: Exception) -> VcprepError:
    return VcprepError(f"{target} could not be written ({error}). Check that its disk has room, or try --format wav.")
