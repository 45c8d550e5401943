"""A run's checkpoints. Each holds the best weights so far as well, so pruning can never lose those."""

import re
from dataclasses import asdict
from pathlib import Path

import numpy as np

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.output_folder import vacant
from vcprep.voice.model.archive import CHECKPOINT, DamagedArchiveError, pack_archive, read_archive
from vcprep.voice.training.state import LearningSchedule, State

_KEPT = 3


def checkpoint_paths(run: Path) -> list[Path]:
    """Newest first."""
    found = [
        (re.fullmatch(r"step-(\d+)\.safetensors", path.name), path) for path in (run / "checkpoints").glob("step-*")
    ]
    return [path for _, path in sorted(((int(match[1]), path) for match, path in found if match), reverse=True)]


def save_checkpoint(run: Path, state: State, arrays: dict[str, np.ndarray], encoder: str) -> None:
    folder = run / "checkpoints"
    packed = pack_archive(CHECKPOINT, arrays, {"state": asdict(state), "encoder": encoder})
    files.write_bytes(folder / f"step-{state.step}.safetensors", packed, durable=True)
    for old in checkpoint_paths(run)[_KEPT:]:  # only now: a full disk must not cost a checkpoint
        old.unlink()


def newest_sound_checkpoint(context: Context, run: Path) -> Path | None:
    """Sets damaged ones aside, saying so."""
    paths = checkpoint_paths(run)
    for index, path in enumerate(paths):
        try:
            load_checkpoint(path)
        except DamagedArchiveError:
            continue
        for damaged in paths[:index]:
            context.warn(f"The checkpoint {damaged.name} is damaged, so training falls back to {path.name}.")
            files.replace(damaged, vacant(damaged.with_name(f"damaged-{damaged.name}")))
        return path
    if paths:
        raise VcprepError(
            f"Every checkpoint in {run / 'checkpoints'} is damaged. Restore one, or begin again with --from-scratch."
        )
    return None


def load_checkpoint(path: Path, *, header_only: bool = False) -> tuple[State, dict[str, np.ndarray]]:
    arrays, about = read_archive(path, CHECKPOINT, header_only=header_only)
    try:
        return State(**about["state"] | {"schedule": LearningSchedule(**about["state"]["schedule"])}), arrays
    except (KeyError, TypeError) as error:
        raise DamagedArchiveError(f"{path} is damaged ({error}). Copy it again, or train it anew.") from None
