"""`run` and `demo`: every stage in turn."""

import inspect
import threading
from importlib import resources
from pathlib import Path
from typing import Any

from vcprep import trainers
from vcprep.errors import VcprepError
from vcprep.pipeline import StrPath, clips
from vcprep.pipeline.session import begin
from vcprep.pipeline.training import train
from vcprep.runtime import files
from vcprep.runtime.events import Listener
from vcprep.runtime.options import gather
from vcprep.trainers.base import TrainOptions, TrainResult
from vcprep.trainers.builtin import torchrun_place
from vcprep.tuning.stage import TuneOptions


def run(
    raw: StrPath,
    out: StrPath,
    *,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> TrainResult | None:
    """`slice`, then `train`. Takes the options of both."""
    slicing, training = (set(inspect.signature(function).parameters) for function in (clips.slice, train))
    if unknown := options.keys() - (slicing | training) | options.keys() & {"dataset"}:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    options |= {"on_event": on_event, "cancel": cancel}
    if not torchrun_place()[0]:
        # A mistyped preset should not come to light only after an hour of slicing.
        gather(TuneOptions, options)
        trainers.check_options(options.get("trainer", "builtin"), gather(TrainOptions, options))
        sliced = clips.slice(raw, out, **{key: value for key, value in options.items() if key in slicing})
        begin(options).say(str(sliced))
    return train(out, **{key: value for key, value in options.items() if key in training})


def demo(
    folder: StrPath = "vcprep-demo",
    *,
    device: str | None = None,
    encoder: StrPath | None = None,
    max_steps: int = 400,
    max_minutes: float = 1.5,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> TrainResult | None:
    """Run the whole chain in `folder` on a bundled recording of synthetic speech."""
    options = {key: value for key, value in locals().items() if key != "folder"}
    context, raw = begin(options), Path(folder) / "raw" / "synthetic-speech.opus"
    if not raw.exists():
        if raw.parent.exists() and any(raw.parent.iterdir()):
            raise VcprepError(f"{raw.parent} already holds other recordings. Give the demo a new folder.")
        files.write_bytes(raw, (resources.files("vcprep") / "demo.opus").read_bytes())
    context.say("The demo recording is synthetic speech, made with Piper's LJ Speech voice.")
    return run(raw.parent, Path(folder) / "dataset", **options)
