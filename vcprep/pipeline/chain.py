"""`run` and `demo`: every stage in turn."""

import threading
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from vcprep import trainers
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.records import AUTO
from vcprep.errors import VcprepError
from vcprep.pipeline import clips
from vcprep.pipeline.installing import provide
from vcprep.pipeline.session import begin
from vcprep.pipeline.training import train_dataset
from vcprep.runtime import StrPath, files
from vcprep.runtime.events import Listener
from vcprep.trainers.base import TrainOptions, TrainResult
from vcprep.trainers.builtin import torchrun_rank_and_size
from vcprep.tuning.tuner import TuneOptions


def run(
    raw: StrPath,
    out: StrPath,
    *,
    max_seconds: float | None = None,
    min_seconds: float | str | None = None,
    best: float | str | None = None,
    sample_rate: int | None = None,
    lufs: float | None = None,
    normalize: str | None = None,
    speaker: str | None = None,
    voice: StrPath | None = None,
    clean: bool | None = None,
    separate: bool | None = None,
    sentences: bool | None = None,
    track: int | str | None = None,
    strict: bool = False,
    rebuild_missing: bool = False,
    replace: bool = False,
    preset: StrPath | None = None,
    trainer: str = "builtin",
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    yes: bool = False,
    from_scratch: bool = False,
    encoder: StrPath | None = None,
    precision: str | None = None,
    allow_encoder_mismatch: bool = False,
    exclude_flagged: bool = False,
    device: str | None = None,
    batch_size: int | None = None,
    num_workers: int | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    dry_run: bool = False,
    name: str | None = None,
    model_rate: str | None = None,
    pretrained: Sequence[StrPath] | None = None,
    epochs: int | None = None,
    save_every: int | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> TrainResult | None:
    """`slice`, then `train`."""
    context = begin(on_event, cancel, device=device, jobs=jobs, cluster=cluster)
    # Before slicing, so that a mistyped preset does not come to light an hour later.
    options = TrainOptions(
        trainer_path=trainer_path,
        trainer_python=trainer_python,
        from_scratch=from_scratch,
        encoder=encoder,
        precision=precision,
        allow_encoder_mismatch=allow_encoder_mismatch,
        exclude_flagged=exclude_flagged,
        max_steps=max_steps,
        max_minutes=max_minutes,
        dry_run=dry_run,
        name=name,
        model_rate=model_rate,
        pretrained=pretrained,
        epochs=epochs,
        save_every=save_every,
    )
    tuning = TuneOptions(preset=preset, device=device, batch_size=batch_size, num_workers=num_workers)
    trainers.check_options(trainer, options)
    provide(context, trainer, options, Path(out), yes=yes)
    if not torchrun_rank_and_size()[0]:
        sliced = clips.slice(
            raw,
            out,
            max_seconds=max_seconds,
            min_seconds=min_seconds,
            best=best,
            sample_rate=sample_rate,
            lufs=lufs,
            normalize=normalize,
            speaker=speaker,
            voice=AUTO if voice is None and _has_no_choice(Path(out)) else voice,
            clean=clean,
            separate=separate,
            sentences=sentences,
            track=track,
            strict=strict,
            rebuild_missing=rebuild_missing,
            replace=replace,
            device=device,
            jobs=jobs,
            cluster=cluster,
            on_event=on_event,
            cancel=cancel,
        )
        context.say(str(sliced))
    return train_dataset(context, out, trainer, options, tuning)


def _has_no_choice(out: Path) -> bool:
    """Whether the default applies, which `run` can apply as it slices."""
    return not is_dataset(out) or bool((dataset := Dataset(out)).choices.selection and not dataset.settings.voice)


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
    context, raw = begin(on_event, cancel), Path(folder) / "raw" / "synthetic-speech.opus"
    if not raw.exists():
        if raw.parent.exists() and any(raw.parent.iterdir()):
            raise VcprepError(f"{raw.parent} already holds other recordings. Give the demo a new folder.")
        files.write_bytes(raw, (resources.files("vcprep") / "demo.opus").read_bytes())
    context.say("The demo recording is synthetic speech, made with Piper's LJ Speech voice.")
    return run(
        raw.parent,
        Path(folder) / "dataset",
        device=device,
        encoder=encoder,
        max_steps=max_steps,
        max_minutes=max_minutes,
        on_event=on_event,
        cancel=cancel,
    )
