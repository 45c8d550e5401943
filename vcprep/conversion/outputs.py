"""Where converted recordings go, and under which names."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from vcprep.conversion.formats import FORMATS, keeps_its_suffix, suffix_of
from vcprep.dataset.folder import is_dataset
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import files, temporary
from vcprep.runtime.context import Context
from vcprep.runtime.names import with_ending
from vcprep.runtime.output_folder import OutputFolder
from vcprep.sources.listing import is_table, list_sources
from vcprep.sources.source import Source

Writing = Callable[[Path], AbstractContextManager[IO[bytes]]]


def plan_outputs(
    context: Context, source: Path, output: Path, suffix: str | None = None
) -> tuple[list[tuple[Source, Path]], Writing]:
    """Pair each recording with its output, and return how to open those. Only a file named with -o is overwritten."""
    if suffix and suffix not in FORMATS:
        raise UsageError(f"--format takes one of {', '.join(FORMATS)}, not {suffix!r}.")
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
        if suffix_of(output) not in FORMATS:
            raise UsageError(f"vcprep writes {', '.join(FORMATS)}, but not {output.suffix}. Change the name after -o.")
        if suffix and FORMATS[suffix] != FORMATS[suffix_of(output)]:
            raise UsageError(f"--format {suffix} does not fit {output.name}. Leave it out, or change the name.")
        temporary.remove_abandoned(output.parent)
        return _not_overwriting([(recordings[0], output)]), files.atomic_write
    names = {each.name: _output_name(each, suffix) for each in recordings}
    if lost := [each.name for each in recordings if not suffix and suffix_of(Path(each.name)) not in FORMATS]:
        others = f" and {len(lost) - 1:,} more" * (len(lost) > 1)
        context.say(
            f"{lost[0]}{others}: vcprep does not write that format, so it becomes .wav. --format names another."
        )
    # a.wav and a.mkv must not both become a.wav, nor a.wav and A.wav where case is ignored. The first keeps its name.
    targets, taken = dict[str, Path](), set[str]()
    for name in sorted(names, key=lambda name: names[name] != Path(name)):
        wanted, endings = output / names[name], (f" ({number})" * (number > 1) for number in itertools.count(1))
        choices = (wanted.with_name(with_ending(wanted.name, ending)) for ending in endings)
        targets[name] = next(choice for choice in choices if str(choice).casefold() not in taken)
        taken.add(str(targets[name]).casefold())
    pairs = [(each, targets[each.name]) for each in recordings]
    return _not_overwriting(pairs), OutputFolder(output, context.warn).writing


def _output_name(recording: Source, suffix: str | None) -> Path:
    name = Path(recording.name)
    is_kept = suffix_of(name) == suffix if suffix else keeps_its_suffix(Path(recording.path))
    return name if is_kept else name.with_suffix(f".{suffix or 'wav'}")


def _not_overwriting(pairs: list[tuple[Source, Path]]) -> list[tuple[Source, Path]]:
    inputs = {Path(recording.path).resolve() for recording, _ in pairs}
    if clash := next((target for _, target in pairs if target.resolve() in inputs), None):
        raise VcprepError(f"The output would overwrite the recording {clash}. Choose another name after -o.")
    return pairs
