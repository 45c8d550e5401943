"""The saves that a run goes on from. Only the last few are kept."""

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
    """List a run's checkpoints, newest first."""
    paths = [path for path in run.glob("checkpoints/step-*.safetensors") if re.fullmatch(r"step-\d+", path.stem)]
    return sorted(paths, key=lambda path: (step_of(path), path), reverse=True)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.removeprefix("step-"))


def save_checkpoint(run: Path, state: State, arrays: dict[str, np.ndarray], encoder: str) -> None:
    folder = run / "checkpoints"
    packed = pack_archive(CHECKPOINT, arrays, {"state": asdict(state), "encoder": encoder})
    files.write_bytes(folder / f"step-{state.step}.safetensors", packed, durable=True)
    for old in checkpoint_paths(run)[_KEPT:]:  # only now: a full disk must not cost a checkpoint
        old.unlink()


def newest_valid_checkpoint(context: Context, run: Path) -> Path | None:
    """Return the newest checkpoint that loads. Newer, damaged ones are renamed, with a warning."""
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
