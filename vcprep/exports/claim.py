"""Take a folder for an export that has it to itself."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.dataset.identity import identity
from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.exports.tenancy import LEDGER, move_out
from vcprep.runtime import files, temporary
from vcprep.runtime.context import Context
from vcprep.runtime.ledger import SET_ASIDE

_MARKER = ".vcprep-export"
_CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class _Marker:
    format: int = 1
    to: str | None = None
    dataset: str | None = None  # its identity
    dataset_name: str | None = None


def claim(
    context: Context,
    dataset: Dataset,
    folder: Path,
    to: str,
    own: Sequence[Path],
    seems_own: Callable[[], bool],
    aside: str = SET_ASIDE,
) -> None:
    """Another dataset's `own` files are moved `aside`. `seems_own` judges an export that does not name its dataset."""
    marker, stored = folder / _MARKER, _Marker()
    with suppress(VcprepError):  # a damaged marker still shows that the folder is an export
        stored = read_record(marker, _Marker)
    files.check_format(marker, stored.format, 1)
    others = [path for path in folder.glob("*") if not path.name.endswith(temporary.SUFFIX)]
    if stored.to not in (None, to) or (any(p.name not in (aside, *_CLUTTER) for p in others) and not marker.exists()):
        raise VcprepError(f"{folder} already holds other files. Nothing was touched. Choose a new or empty folder.")
    if not (stored.dataset == identity(dataset) if stored.dataset else seems_own()):
        move_out(context, folder, [*own, folder / LEDGER], stored.dataset_name, aside)
    temporary.remove_all(folder, below=False)
    files.write_json(marker, _Marker(1, to, identity(dataset), dataset.root.name))
