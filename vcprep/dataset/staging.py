"""Clips that replace others wait in a folder of their own until their record is written.

So whenever a command is killed, a recording has either all of its old clips or all of its new ones. That matters
because the recording may be gone by the next command.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from vcprep.dataset import clip_files
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import file_digest
from vcprep.dataset.records import Clip
from vcprep.runtime import files

STAGED = "records/staged"


def staged_file(root: Path, clip: Clip) -> Path:
    return root / STAGED / clip.path


def install(dataset: Dataset, clips: Iterable[Clip]) -> None:
    """Move staged clips into place. Call it once their record is written and the old clips are released."""
    for clip in clips:
        if os.path.exists(staged := staged_file(dataset.root, clip)):
            (target := dataset.clip_file(clip)).parent.mkdir(parents=True, exist_ok=True)
            files.replace(staged, target)


def recover(dataset: Dataset) -> list[Path]:
    """Install what a killed command had recorded, and drop the rest. Returns the files that were in the way."""
    aside = []
    if (dataset.root / STAGED).is_dir():
        pending = clip_files.read_pending(dataset)
        for clip in dataset.clips():
            staged, target = staged_file(dataset.root, clip), dataset.clip_file(clip)
            if staged.exists() and files.is_inside(staged, dataset.root) and file_digest(staged) == clip.digest:
                if target.exists() and not clip_files.is_pending(target, pending):
                    aside.append(dataset.output_folder().set_aside(target))
                install(dataset, [clip])
    clear(dataset)
    return aside


def clear(dataset: Dataset) -> None:
    folder = dataset.root / STAGED
    folder.unlink() if folder.is_symlink() else shutil.rmtree(folder, ignore_errors=True)
