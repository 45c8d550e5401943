"""An export's folder may also hold the user's files, and another dataset's export. Neither is destroyed."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from vcprep.audio import wav
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.runtime.ledger import SET_ASIDE, Ledger, set_aside, vacant
from vcprep.runtime.names import slug

LEDGER = ".vcprep-written.json"


def ledger_of(context: Context, folder: Path) -> Ledger:
    """For the configs, lists and instructions, which people edit."""
    return Ledger(context.warn, folder, folder / LEDGER)


def move_out(context: Context, folder: Path, paths: Iterable[Path], whose: str | None, under: str = SET_ASIDE) -> None:
    """Another dataset's export keeps its layout, in a folder of its own. Its marker comes last, in case of a kill."""
    home = vacant(folder / under / f"export of {slug(whose or '') or 'another dataset'}")
    for path in filter(os.path.lexists, paths):
        set_aside(path, folder, home.relative_to(folder).as_posix())
        files.remove_empty_folders(path.parent, folder)
    context.warn(f"{folder} held the export of another dataset, which is now in {home}.")


def clear_changed(context: Context, folder: Path, paths: Sequence[Path], under: str = SET_ASIDE) -> None:
    """Files of the export that are not as they were written. One that was only zeroed holds nothing to keep."""
    if not paths:
        return
    kept = [path for path in paths if not is_blank(path)]
    for path in paths:
        set_aside(path, folder, under) if path in kept else path.unlink()
    context.warn(
        f"{wording.count(len(paths), 'file')} of the export had changed or been damaged, such as {paths[0].name}. "
        + (f"They are now in {folder / under}, and the" if kept else "The")
        + " export is as the dataset says again."
    )


def is_blank(path: Path) -> bool:
    return not path.read_bytes()[wav.HEADER_BYTES :].strip(b"\0")
