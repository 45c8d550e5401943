"""Writing, replacing and removing clip files, without losing one that the user has edited.

When an edited clip's recording is cut again, the file moves to `edited/`, named for the digest of the clip that it was
made from. It is put back whenever that clip exists again.
"""

import os
import re
import shutil
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.audio.loudness import block_powers, gated_loudness
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import Inspection, digest_of, file_digest, is_as_made, note_times, read_whole
from vcprep.dataset.records import Clip
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import SET_ASIDE, is_blank, set_aside, vacant

EDITED = "edited"
_PENDING = "records/pending"
_WAITING = re.compile(r"(.*)\.([0-9a-f]{20})\.wav")


def write_clip(root: Path, path: str, samples: np.ndarray, sample_rate: int) -> str:
    """Write (frames,) int16 and return its digest, which is noted first so that a kill leaves no unknown file."""
    note_pending(root, [digest := digest_of(samples, sample_rate)])
    wav.write_pcm16(root / path, samples, sample_rate)
    return digest


def note_pending(root: Path, digests: Iterable[str]) -> None:
    """Record the digests of clips that vcprep wrote and no record lists at the moment. Each writer has its own file."""
    path = f"{root}/{_PENDING}/{os.getpid()}-{threading.get_native_id()}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with files.appending(path) as file:
        file.write("".join(f"{digest}\n" for digest in digests).encode())


def forget_pending(dataset: Dataset) -> None:
    shutil.rmtree(dataset.root / _PENDING, ignore_errors=True)


def read_pending(dataset: Dataset) -> set[str]:
    return {line for path in (dataset.root / _PENDING).glob("*") for line in path.read_text("latin-1").split()}


def is_pending(path: Path, pending: set[str]) -> bool:
    return (digest := file_digest(path)) in pending and is_as_made(path, digest)


def keep_copy(dataset: Dataset, file: Path, target: Path) -> None:
    """Copy a file that is about to be replaced: as a hard link, which takes no space, where the disk allows one."""
    dataset.output_folder().make_parent(target)
    try:
        os.link(file, target)
    except OSError:
        files.write_bytes(target, file.read_bytes(), durable=True)


def copy_aside(dataset: Dataset, file: Path, clip: Clip) -> Path:
    """Copy a clip to `set-aside/`, unless it is there already, and return the copy."""
    if not is_as_made(target := dataset.root / SET_ASIDE / clip.path, clip.digest) or target.is_symlink():
        keep_copy(dataset, file, target := vacant(target))
    return target


def remove_leftovers(dataset: Dataset, strays: Sequence[str]) -> list[Path]:
    """Delete what a killed run left. Returns the other strays, which are not known to be vcprep's."""
    pending, unknown = read_pending(dataset) if strays else set(), []
    for path in (dataset.root / name for name in strays):
        if not files.is_inside(path.parent, dataset.root):  # behind a link, it may be another dataset's
            continue
        if path.name.endswith(temporary.SUFFIX) or is_pending(path, pending):
            path.unlink(missing_ok=True)
        else:
            unknown.append(path)
        files.remove_empty_folders(path.parent, dataset.root / "clips")
    forget_pending(dataset)
    return unknown


def without_remade(dataset: Dataset, moved: Sequence[Path]) -> list[Path]:
    """Delete the set-aside files that have since been made again, sample for sample, and return the others."""
    digests, left = {clip.digest for clip in dataset.clips()} if moved else set(), []
    for path in moved:
        if (digest := file_digest(path)) in digests and is_as_made(path, digest):
            path.unlink()
            files.remove_empty_folders(path.parent, dataset.root)
        else:
            left.append(path)
    return left


def report_set_aside(context: Context, dataset: Dataset, moved: Sequence[Path]) -> None:
    if left := without_remade(dataset, moved):
        context.warn(
            f"{wording.count(len(left), 'file')} in clips/ did not match the records, such as {left[0].name}, "
            f"and now lie in {dataset.root / SET_ASIDE}."
        )


def adopt_edits(context: Context, dataset: Dataset, found: Inspection) -> None:
    """Record the edited clips' new digests, so that every stage measures them again. The files stay as they are."""
    note_times(dataset, found.times)
    if edited := found.edited:
        _measure_again(dataset, edited)
        context.say(
            f"{wording.count(len(edited), 'clip')} changed outside vcprep, such as {edited[0].path}: taken as your "
            "edit, and measured again. To undo that, delete it and slice with --rebuild-missing."
        )


def _measure_again(dataset: Dataset, clips: Sequence[Clip]) -> None:
    for clip in clips:
        path = dataset.clip_file(clip)
        if read := read_whole(path):
            samples, rate = read
            clip.edited_from, clip.digest = clip.edited_from or clip.digest, digest_of(samples, rate)
            clip.bytes, clip.duration = path.stat().st_size, round(len(samples) / rate, 6)
            clip.lufs = round(max(gated_loudness(block_powers(samples / np.float32(32768), rate)), -70.0), 2)
    dataset.rewrite_records()


def release(dataset: Dataset, clips: Sequence[Clip], found: Inspection) -> list[Path]:
    """Prepare for these clips to be replaced: move edits to `edited/`, and set aside and return damaged files."""
    damaged = {clip.id for clip in found.damaged}
    aside = []
    for clip in clips:
        path = dataset.clip_file(clip)
        if clip.id in damaged and (path.is_symlink() or not is_blank(path)):
            aside.append(dataset.output_folder().set_aside(path))
        elif clip.edited_from and clip.id not in damaged and path.exists():
            waiting = dataset.root / EDITED / f"{clip.id}.{clip.edited_from}.wav"
            dataset.output_folder().make_parent(waiting)
            if os.path.lexists(waiting):
                set_aside(waiting)
            files.replace(path, waiting)
    if clips:
        note_pending(dataset.root, (clip.digest for clip in clips if not clip.edited_from))
    return aside


def remove_released(dataset: Dataset, released: Iterable[Clip]) -> None:
    """Delete the files of the released clips that no record lists any longer."""
    wanted = {clip.id: clip.path for clip in dataset.clips()}
    for clip in released:
        path = dataset.clip_file(clip)
        with suppress(KeyError, OSError):
            # Where case is ignored, a speaker's folder renamed from "ann" to "Ann" is still the same folder.
            if wanted[clip.id] == clip.path or os.path.samefile(path, dataset.root / wanted[clip.id]):
                continue
        path.unlink(missing_ok=True)
        files.remove_empty_folders(path.parent, dataset.root / "clips")


def restore_edits(dataset: Dataset) -> list[Path]:
    """Put each waiting edit in the place of the clip that it was made from. Returns those that still wait."""
    waiting = [
        (path, m[1], m[2]) for path in sorted((dataset.root / EDITED).glob("*")) if (m := _WAITING.fullmatch(path.name))
    ]
    waiting = [each for each in waiting if files.is_inside(each[0], dataset.root)]
    by_origin: dict[str, list[Clip]] = {}
    for clip in dataset.clips() if waiting else []:
        by_origin.setdefault(clip.edited_from or clip.digest, []).append(clip)
    restored, left = [], []
    for path, old_id, origin in waiting:
        for clip in sorted(by_origin.get(origin, []), key=lambda clip: clip.id != old_id):
            target = dataset.clip_file(clip)
            if read_whole(path) and (not target.exists() or is_as_made(target, origin)):
                target.parent.mkdir(parents=True, exist_ok=True)
                files.replace(path, target)
                restored.append(clip)
                break
        else:
            left.append(path)
    if restored:
        _measure_again(dataset, restored)
        files.remove_empty_folders(dataset.root / EDITED, dataset.root)
    return left


def report_waiting(context: Context, dataset: Dataset, released: Iterable[Clip], waiting: Sequence[Path]) -> None:
    ids = {clip.id for clip in released if clip.edited_from}
    if new := [path for path in waiting if path.name.rsplit(".", 2)[0] in ids]:
        context.warn(
            f"{wording.count(len(new), 'clip')} that you edited no longer fit the cuts, and are not trained on. They "
            f"are kept in {dataset.root / EDITED}, and come back if the cuts do."
        )
