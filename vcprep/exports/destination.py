"""The folder that an export goes to. It may hold the user's files or another dataset's export; neither is destroyed."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.folder import SYSTEM_CLUTTER, Dataset
from vcprep.dataset.identity import identity
from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.exports.completion import mark_unfinished
from vcprep.runtime import files, temporary
from vcprep.runtime.context import Context
from vcprep.runtime.names import slug
from vcprep.runtime.output_folder import SET_ASIDE, OutputFolder, vacant

CHECKSUMS = ".vcprep-written.json"
_MARKER = ".vcprep-export"


@dataclass(frozen=True)
class _Marker:
    format: int = 1
    to: str | None = None
    dataset: str | None = None  # its identity
    dataset_name: str | None = None


def export_folder(context: Context, folder: Path, aside: str = SET_ASIDE) -> OutputFolder:
    return OutputFolder(folder, context.warn, folder / CHECKSUMS, aside=aside)


def claim(output: OutputFolder, dataset: Dataset, to: str, own: Iterable[Path], seems_own: Callable[[], bool]) -> None:
    """Mark an empty folder, or an earlier export in the format `to`, as this dataset's, and as unfinished.

    Any other folder is refused. If the earlier export is another dataset's, the paths in `own` are set aside.
    `seems_own` decides that where the marker names no dataset.
    """
    marker, stored = output.path / _MARKER, _Marker()
    with suppress(VcprepError):  # a damaged marker still shows that the folder is an export
        stored = read_record(marker, _Marker)
    files.check_format(marker, stored.format, 1)
    names = {path.name for path in output.path.glob("*") if not path.name.endswith(temporary.SUFFIX)}
    if stored.to not in (None, to) or (names - {output.aside.name, *SYSTEM_CLUTTER} and not marker.exists()):
        raise VcprepError(
            f"{output.path} already holds other files. Nothing was touched. Choose a new or empty folder."
        )
    if not (stored.dataset == identity(dataset) if stored.dataset else seems_own()):
        set_export_aside(output, [*own, output.path / CHECKSUMS], stored.dataset_name)
    temporary.remove_all(output.path, below=False)
    files.write_json(marker, _Marker(1, to, identity(dataset), dataset.root.name))
    mark_unfinished(output.path)


def set_export_aside(output: OutputFolder, paths: Iterable[Path], dataset_name: str | None) -> None:
    """Move another dataset's export, with its layout, to a subfolder. List its journal last, in case of a kill."""
    home = vacant(output.aside / f"export of {slug(dataset_name or '') or 'another dataset'}")
    for path in filter(os.path.lexists, paths):
        output.set_aside(path, home)
        files.remove_empty_folders(path.parent, output.path)
    output.warn(f"{output.path} held the export of another dataset, which is now in {home}.")
