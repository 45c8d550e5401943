"""`run` and `demo`: every stage in turn."""

import inspect
from importlib import resources
from pathlib import Path
from typing import Any

from vcprep import console, files
from vcprep.errors import VcprepError
from vcprep.pipeline import StrPath, clips
from vcprep.pipeline.choices import check_choices
from vcprep.pipeline.training import train
from vcprep.trainers.base import TrainResult
from vcprep.trainers.builtin import torchrun_place


def run(raw: StrPath, out: StrPath, **options: Any) -> TrainResult | None:
    """`slice`, then `train`. Takes the options of both."""
    slicing, training = (set(inspect.signature(function).parameters) for function in (clips.slice, train))
    if unknown := options.keys() - (slicing | training) | options.keys() & {"dataset"}:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    if not torchrun_place()[0]:
        # A mistyped preset should not come to light only after an hour of slicing.
        check_choices(
            options.get("trainer", "builtin"), *(options.get(key) for key in ("preset", "batch_size", "num_workers"))
        )
        console.say(str(clips.slice(raw, out, **{key: value for key, value in options.items() if key in slicing})))
    return train(out, **{key: value for key, value in options.items() if key in training})


def demo(
    folder: StrPath = "vcprep-demo",
    *,
    device: str | None = None,
    encoder: StrPath | None = None,
    max_steps: int = 400,
    max_minutes: float = 1.5,
) -> TrainResult | None:
    """Run the whole chain in `folder` on a bundled recording of synthetic speech."""
    raw = Path(folder) / "raw" / "synthetic-speech.opus"
    if not raw.exists():
        if raw.parent.exists() and any(raw.parent.iterdir()):
            raise VcprepError(f"{raw.parent} already holds other recordings. Give the demo a new folder.")
        files.write_bytes(raw, (resources.files("vcprep") / "demo.opus").read_bytes())
    console.say("The demo recording is synthetic speech, made with Piper's LJ Speech voice.")
    return run(
        raw.parent,
        Path(folder) / "dataset",
        device=device,
        encoder=encoder,
        max_steps=max_steps,
        max_minutes=max_minutes,
    )
