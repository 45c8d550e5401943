"""What tells a dataset from every other, whatever its folder is called, so that an export knows whose it is."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.folder import Dataset
from vcprep.dataset.journal import read_record
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file
from vcprep.runtime.names import fingerprint


@dataclass(frozen=True)
class _Identity:
    id: str | None = None


def _file(root: Path) -> Path:
    return root / "records" / "identity.json"


def identity(dataset: Dataset) -> str:
    """It goes along when the dataset is moved. A copy that is used beside its original gets its own."""
    own, home = read_record(_file(dataset.root), _Identity).id, dataset.audio_root
    if not own or _is_still_at(own, besides=home):
        # Not random: a read-only dataset cannot store it, and must come to the same one each time.
        own = fingerprint(
            f"{own}{home}{min(record.content or record.stamp for record in dataset.sources.values() if record.clips)}",
            16,
        )
        files.write_json(_file(dataset.root), _Identity(own))
    with suppress(OSError):
        files.write_bytes(cache_file("homes", own), os.fsencode(home))
    return own


def _is_still_at(own: str, besides: Path) -> bool:
    with suppress(OSError, VcprepError):
        earlier = Path(os.fsdecode(cache_file("homes", own).read_bytes()))
        return not earlier.samefile(besides) and read_record(_file(earlier), _Identity).id == own
    return False
