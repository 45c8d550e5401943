"""Where converted recordings go, and in which format."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from vcprep.dataset.folder import is_dataset
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import files, temporary
from vcprep.runtime.context import Context
from vcprep.runtime.names import with_ending
from vcprep.runtime.output_folder import OutputFolder
from vcprep.sources.listing import is_table, list_sources
from vcprep.sources.source import Source

Writing = Callable[[Path], AbstractContextManager[IO[bytes]]]
_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".mp3": "MP3"}
_LONGEST_WAV_S = 12 * 3600


def plan_outputs(context: Context, source: Path, output: Path) -> tuple[list[tuple[Source, Path]], Writing]:
    """Pair each recording with its output, and return how to open those. Only a file named with -o is overwritten."""
    if is_table(source):
        raise UsageError(f"{source} is a table, or other text. Give a recording, or a folder of them.")
    recordings = (listing := list_sources(context, source, is_dataset)).sources
    for note in listing.notes():
        context.say(note)
    if source.is_dir():
        if output.resolve().is_relative_to(source.resolve()) or output.is_file():
            raise VcprepError(
                f"The output for a folder must be a folder outside it, and {output} is not. Choose another."
            )
    elif output.suffix and not output.is_dir():
        if output.suffix.lower() not in _FORMATS:
            raise UsageError(f"vcprep writes .wav, .flac and .mp3, not {output.suffix}. Change the name after -o.")
        temporary.remove_abandoned(output.parent)
        return _not_overwriting([(recordings[0], output)]), files.atomic_write
    # a.wav and a.mp3 must not both become a.wav, nor a.wav and A.wav where case is ignored.
    taken: set[str] = set()
    pairs = []
    for recording in recordings:
        wanted = output / Path(recording.name).with_suffix(".wav")
        endings = (f" ({number})" if number > 1 else "" for number in itertools.count(1))
        choices = (wanted.with_name(with_ending(wanted.name, ending)) for ending in endings)
        target = next(choice for choice in choices if str(choice).casefold() not in taken)
        taken.add(str(target).casefold())
        pairs.append((recording, target))
    return _not_overwriting(pairs), OutputFolder(output, context.warn).writing


def _not_overwriting(pairs: list[tuple[Source, Path]]) -> list[tuple[Source, Path]]:
    inputs = {Path(recording.path).resolve() for recording, _ in pairs}
    if clash := next((target for _, target in pairs if target.resolve() in inputs), None):
        raise VcprepError(f"The output would overwrite the recording {clash}. Choose another name after -o.")
    return pairs


def write_sound(file: IO[bytes], target: Path, blocks: Iterable[np.ndarray], rate: int, seconds: float) -> None:
    """`blocks` are (frames,) int16."""
    kind = _FORMATS[target.suffix.lower()]
    kind = "RF64" if kind == "WAV" and seconds >= _LONGEST_WAV_S else kind
    quality = {"compression_level": 0.1, "bitrate_mode": "VARIABLE"} if kind == "MP3" else {}
    try:
        with soundfile.SoundFile(file.fileno(), "w", rate, 1, format=kind, closefd=False, **quality) as out:
            for block in blocks:
                out.write(block)
    except soundfile.SoundFileError:
        raise VcprepError(f"{target} could not be written. Check that its disk has room.") from None
