"""Find a dataset's run with another trainer, and open its checkpoints as models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vcprep import trainers
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import VcprepError
from vcprep.exports.inventory import Inventory
from vcprep.models.hub import EncoderSource
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.shell import shown
from vcprep.stages.features.records import latest_pitch_set
from vcprep.trainers import places
from vcprep.trainers.base import Checkpoint, TrainOptions
from vcprep.trainers.inference.model import Card, ExternalModel, Speaker
from vcprep.trainers.model_files import read_model
from vcprep.trainers.program import Job
from vcprep.trainers.scores import by_step, chosen_checkpoint, kept_models
from vcprep.voice.training.checkpoints import checkpoint_paths, step_of

_SAMPLED_CLIPS = 300


def last_trainer(dataset: Dataset) -> str:
    """Name the trainer that last worked on the dataset and left a model. With none, that is the built-in one."""
    times = {trainers.BUILTIN: 0.0}
    for name in trainers.NAMES:
        with suppress(OSError, VcprepError):
            summary = dataset.run_folder(name) / "summary.json"
            if name == trainers.BUILTIN or files.read_json(summary).get("model"):
                times[name] = summary.stat().st_mtime
    return max(times, key=times.__getitem__)


def trained_job(context: Context, dataset: Dataset, trainer: str, options: TrainOptions) -> Job:
    """Return the job that last trained this dataset, under the name and with the encoder that it had."""
    program = trainers.program_called(trainer)
    options = replace(options, encoder=options.encoder or places.used_for(trainer, dataset.root).encoder)
    job = Job(program, context, dataset, options)
    if program.models_folder:
        folders = [
            folder
            for folder in (job.work_folder / program.models_folder).glob("*")
            if folder.is_dir() and (inventory := Inventory(folder)).rows and inventory.is_of(dataset)
        ]
    else:
        folders = list(job.work_folder.glob("exp/*"))
    jobs = [Job(program, context, dataset, replace(options, name=options.name or each.name)) for each in folders]
    return max(jobs, key=lambda job: max((each.saved_at for each in job.checkpoints()), default=0), default=job)


def checkpoint_of(job: Job, step: int | None) -> Checkpoint:
    """Return the checkpoint of that step, or else the chosen one."""
    if not by_step(run := job.dataset.run_folder(job.name), saved := job.checkpoints()):
        command = shown(["vcprep", "train", job.dataset.root, "--trainer", job.name])
        raise VcprepError(
            f"{job.dataset.root} has no model from {job.name} in {job.work_folder}. Train one with: {command}\n"
            "If it was trained in another copy of the trainer, give that with --trainer-path."
        )
    return chosen_checkpoint(run, saved, step)


def builtin_file(dataset: Dataset, step: int | None) -> Path:
    """Return the built-in model or else checkpoint of that step; or the dataset, whose model file is the chosen one."""
    if step is None:
        return dataset.root
    run = dataset.run_folder(trainers.BUILTIN)
    kept = {each.step for each in kept_models(run)}
    others = [Checkpoint(path, step_of(path)) for path in checkpoint_paths(run) if step_of(path) not in kept]
    return chosen_checkpoint(run, others, step).path


def describe_speaker(dataset: Dataset, clips: Sequence[Clip], number: int) -> Speaker:
    store, tracks = latest_pitch_set(dataset), [np.zeros(0)]
    for clip in sorted(clips, key=lambda clip: clip.digest)[:_SAMPLED_CLIPS]:
        with suppress(VcprepError):  # a clip that was added after training
            tracks.append(store.load(clip.digest))
    minutes, track_hz = round(sum(clip.duration for clip in clips) / 60, 1), np.concatenate(tracks)
    if not len(voiced_hz := track_hz[track_hz > 0]):
        return Speaker(number, minutes)
    low_hz, median_hz, high_hz = (round(float(hz), 1) for hz in np.percentile(voiced_hz, [5, 50, 95]))
    return Speaker(number, minutes, median_hz, round(float(12 * np.log2(voiced_hz).std()), 3), low_hz, high_hz)


def model_of(job: Job, checkpoint: Path, device: str | None) -> ExternalModel:
    """Open one of the job's checkpoints, or a copy of one."""
    kind, generator = read_model(checkpoint, job.program.model_config(job))
    numbers = Inventory(job.data_folder).header.speakers or generator.speakers or {job.model_name: 0}
    clips = {name: [clip for clip in job.clips if clip.speaker == name] for name in numbers}
    present = [name for name in numbers if clips[name]] or list(numbers)
    speakers = {name: describe_speaker(job.dataset, clips[name], numbers[name]) for name in present}
    indexes = [path for path in job.data_folder.glob("*.index") if not path.name.startswith("trained_")]

    def find_encoder(context: Context, name: str | None) -> EncoderSource:
        options = replace(job.options, encoder=name or job.options.encoder)
        return job.program.encoder(Job(job.program, context, job.dataset, options))

    return ExternalModel(
        file=checkpoint,
        kind=kind,
        generator=generator,
        card=Card(trainer=job.name, speakers=speakers, fills_gaps=job.program.fills_gaps(job)),
        index=min(indexes, key=lambda path: len(path.name), default=None),  # one that was set aside has a longer name
        install=job.install,
        find_encoder=find_encoder,
        device=device,
    )
