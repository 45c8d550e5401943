"""A dataset's temporary files, and the working copy of a read-only dataset."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.runtime import files, temporary


def temporaries(root: Path) -> list[Path]:
    """Return the temporary files, except among the clips and features, whose own checks find them."""
    found = temporary.find_all(root, below=False)
    for name in ("records", "runs", "uncut", "heard"):
        found += [] if (root / name).is_symlink() else temporary.find_all(root / name)
    return found


def remove_temporaries(root: Path) -> None:
    for path in temporaries(root):
        temporary.remove(path)


def working_copy(dataset: Dataset, scratch: Path, also: Iterable[FeatureSet[Any]]) -> Dataset:
    """Copy the records and these features to `scratch`. The clips stay where they are."""
    copy = scratch / dataset.root.name
    paths = [
        dataset.root / name
        for name in (MARKER, "config.json", "decisions.jsonl", "corrections.jsonl", "transcripts.csv")
    ]
    for folder in (dataset.root / "records", *(each.folder for each in also)):
        paths += [Path(entry.path) for _, entry in files.list_files(folder)]
    for path in filter(Path.is_file, paths):
        files.write_bytes(copy / path.relative_to(dataset.root), path.read_bytes())  # without its permissions
    return Dataset(copy, dataset.root)
