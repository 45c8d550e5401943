"""Decide from a file's content, never its name, how to decode it."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import soundfile

from vcprep.audio import headers
from vcprep.audio.container import FileRange, Link, declared_seconds, format_of, is_decodable, open_container, stream_of
from vcprep.audio.info import UNKNOWN_FORMAT, AudioInfo, check_limits
from vcprep.audio.links import link_starts
from vcprep.errors import UnusableAudioError

_EXACT_LENGTH_CONTAINERS = {"aiff", "ape", "asf", "flac", "matroska", "mov", "tta", "wv"}
_SNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b"NIST", b".snd", b"fLaC")
_PLAIN_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_SHORTFALL_IN_LOG = re.compile(r"(?:SSND|data|riff|Data Size) +: (\d+) \(should be (\d+)\)")


def probe(path: Path, track: int | None = None) -> AudioInfo:
    """Find a file's format and length. `track` counts from 1; without it, the one with the voice is chosen."""
    try:
        file_bytes = path.stat().st_size
        if file_bytes == 0:
            raise UnusableAudioError("empty: the file has no bytes; copy or record it again")
        with open(path, "rb") as file:
            spans = list(pairwise([*link_starts(file, file_bytes), file_bytes]))
            sizes = [headers.wav_data_size(FileRange(file, *span), span[1] - span[0]) for span in spans]
            links = tuple(Link(*span, size == "too small") for span, size in zip(spans, sizes, strict=True))
            info = _probe_sndfile(path, file) if len(links) == 1 and not links[0].ignore_length else None
            info = info or _probe_links(path, file, links, track)
    except OSError as error:
        raise UnusableAudioError(f"unreadable: {error.strerror}") from None
    check_limits(info.sample_rate, info.channels, info.seconds if info.length_is_exact else 0)
    return replace(info, links=links, cut_short=info.cut_short or "too large" in sizes)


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


def _probe_links(path: Path, file: BinaryIO, links: tuple[Link, ...], track: int | None) -> AudioInfo:
    """Probe every link, and describe the file by the first readable one. The decoder reports the unreadable."""
    found, errors = list[AudioInfo](), []
    for link in links:
        try:
            found.append(_probe_link(path, file, link, track, found[0].track if found else None))
        except UnusableAudioError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    if len(links) == 1:
        return found[0]
    return replace(
        found[0],
        kind="stream",
        sample_rate=max(each.sample_rate for each in found),
        seconds=sum(each.seconds for each in found),
        length_is_exact=all(each.length_is_exact for each in found),
        # A chain that was saved from a live stream need not mark the end of each link.
        cut_short=found[-1].cut_short,
    )


def _probe_link(path: Path, file: BinaryIO, link: Link, asked: int | None, chosen: int | None) -> AudioInfo:
    """Probe one link with FFmpeg's libraries, which also get past damage that stops libsndfile."""
    import av

    note = None
    try:
        with open_container(path, link) as container:
            if not any(map(is_decodable, streams := container.streams.audio)):
                raise UnusableAudioError("unreadable: it has no sound track that can be decoded")
            if chosen is None and len(streams) > 1:
                from vcprep.audio.tracks import choose_track

                chosen, note = choose_track(container, asked)
            elif chosen is None and (asked or 1) > 1:
                note = f"its only track is used, as it has no track {asked}"
            stream, name = stream_of(container, chosen or 0), format_of(container)
            rate, channels = stream.codec_context.sample_rate, stream.codec_context.channels
            seconds, exact = declared_seconds(container, stream)
            first_byte = (next(container.demux(stream)).pos or 0) if name == "mp3" else 0
    except (av.FFmpegError, EOFError, StopIteration):
        raise UnusableAudioError(UNKNOWN_FORMAT) from None
    own, size = FileRange(file, link.start, link.stop), link.stop - link.start
    declared = headers.mp3_declares_length(own, first_byte, size) if name == "mp3" else name in _EXACT_LENGTH_CONTAINERS
    return AudioInfo(
        path,
        "mp3" if name == "mp3" else "stream",
        rate,
        channels,
        seconds,
        length_is_exact=exact and declared,
        cut_short=name == "ogg" and headers.ogg_is_cut_short(own, size),
        first_frame_byte=first_byte,
        track=chosen or 0,
        track_note=note,
    )
