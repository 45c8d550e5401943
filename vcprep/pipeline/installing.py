"""`install`, and the offer of it when a trainer is missing."""

import threading
from dataclasses import asdict, dataclass, field, replace
from importlib import resources
from pathlib import Path

from filelock import FileLock, Timeout

from vcprep import trainers
from vcprep.dataset.folder import Dataset
from vcprep.diagnosis.machine_rules import examine_machine
from vcprep.errors import VcprepError
from vcprep.pipeline import clips
from vcprep.pipeline.session import begin, on_device
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.devices import CPU, choose_device
from vcprep.runtime.machine.power import awake
from vcprep.runtime.machine.probe import probe_machine
from vcprep.runtime.parallel.workers import Workers
from vcprep.runtime.questions import InstallQuestion
from vcprep.sizing.cost import Settings
from vcprep.stages.features.pitch import ensure_pitch
from vcprep.trainers import installing, places
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.external import External
from vcprep.trainers.launch import launch
from vcprep.trainers.model_files import read_model
from vcprep.trainers.supervisor import configure

_TRIAL, _TRIAL_CLIPS = "vcprep-trial", 4  # one is held out, and Applio needs three batches


@dataclass(frozen=True, kw_only=True)
class InstallResult:
    trainer: str
    folder: str
    installed: bool
    steps: int = 0  # trained as a trial, by this call
    device: str | None = None
    kept: list[str] = field(default_factory=list)  # files that were not removed

    def __str__(self) -> str:
        if not self.installed:
            kept = f" {wording.count(len(self.kept), 'file')} of yours, such as models, stay in {self.folder}."
            return f"vcprep's copy of {self.trainer} is not installed now.{kept if self.kept else ''}"
        trial = f", and trained {wording.count(self.steps, 'step')} on {self.device} as a trial" if self.steps else ""
        return f"{self.trainer} is in {self.folder}{trial}.\nUse it: vcprep run RAW OUT --trainer {self.trainer}"


def install(
    trainer: str,
    *,
    yes: bool = False,
    remove: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> InstallResult:
    """Install a trainer for vcprep's own use. Without `yes`, the error says what that would take.

    `remove` deletes it again, and keeps the models that it trained.
    """
    return _install(begin(on_event, cancel), trainer, yes=yes, remove=remove)


def provide(context: Context, trainer: str, options: TrainOptions, dataset: Path, *, yes: bool) -> None:
    """If the trainer is nowhere to be found, install it; or, without `yes`, raise the question."""
    if trainer in trainers.INSTALLABLE and not (options.trainer_path or options.trainer_python):
        earlier = places.used_for(trainer, dataset)
        try:
            places.find(trainers.program_called(trainer).locate, trainer, options, earlier)
        except VcprepError:
            if places.is_installed(trainer):
                raise
            context.say(str(_install(context, trainer, yes=yes)).partition("\n")[0])


def _install(context: Context, trainer: str, *, yes: bool, remove: bool = False) -> InstallResult:
    offer, home = installing.offer(trainer), places.home_of(trainer)
    result = InstallResult(trainer=trainer, folder=str(home), installed=not remove)
    if not remove and places.is_installed(trainer):
        return result
    if not (yes or remove):
        raise InstallQuestion(offer)
    home.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(home.with_name(f"{trainer}.lock"), timeout=0), awake():
            if remove:
                return replace(result, kept=list(map(str, installing.remove(context, trainer))))
            context.say(f"Installing {offer}")
            installing.fetch(context, trainer)
            steps, device = _trial(context, trainer, home)
            temporary.remove(home / installing.DOWNLOADS)
            files.write_json(home / places.INSTALLED, asdict(offer))
    except Timeout:
        raise VcprepError(f"Another vcprep is installing or removing {trainer}. Wait for it to end.") from None
    return replace(result, steps=steps, device=device)


def _trial(context: Context, trainer: str, home: Path) -> tuple[int, str]:
    """Train one short epoch on the demo's speech, from the pretrained weights. Return its steps and its device."""
    context.say(f"Training a few steps, to see that {trainer} works.")
    context = replace(context, workers=Workers(1))
    with temporary.scratch_folder(home / installing.DOWNLOADS) as scratch:
        files.write_bytes(raw := scratch / "demo.opus", (resources.files("vcprep") / "demo.opus").read_bytes())
        clips.slice(raw, scratch / "out", max_seconds=3, jobs=1, cancel=context.cancel)
        program, options = trainers.program_called(trainer), TrainOptions(trainer_path=home, name=_TRIAL, epochs=1)
        job = External(program, on_device(context, "cpu"), Dataset(scratch / "out"), options)
        job.clips = [clip for clip in job.clips if clip.duration > 1][:_TRIAL_CLIPS]
        machine = probe_machine(home, job.install.python)
        if not machine.torch:
            raise VcprepError(f"{trainer}'s torch does not start ({machine.torch_error}). {_again(trainer)}")
        for finding in examine_machine(machine):
            if finding.severity == "error":
                context.warn(str(finding))
        device = choose_device(machine, None)
        device = device if device.kind in job.cost("").gpu_kinds else CPU
        try:
            _remove_trial(job)
            job.check()
            ensure_pitch(context, job.dataset, job.clips)
            job.prepare(settings := Settings(1, 1, "fp32", device.name))
            return _train(job, settings, home / installing.LOG), device.name
        finally:
            _remove_trial(job)


def _train(job: External, settings: Settings, log: Path) -> int:
    schedule, command = configure(job, settings)
    with job.program.launching(job, settings):
        outcome = launch(
            job.context,
            command,
            job.work_folder,
            log,
            environment=job.program.environment(job, settings),
            steps=(0, schedule.steps),
            parse_step=lambda line: job.program.parse_step(line, schedule),
        )
    if outcome.interrupted:
        job.context.check()
        raise KeyboardInterrupt
    if not (saved := job.checkpoints()):
        remedy = "Close other programs, and run the same command again." if outcome.short_of else _again(job.name)
        raise VcprepError(
            f"{job.name} was fetched, but did not train. {remedy} Its last words, from {log}:\n  "
            + "\n  ".join(outcome.last_lines)
        )
    read_model(saved[-1].path, job.program.model_config(job))
    return schedule.steps


def _remove_trial(job: External) -> None:
    for path in (*(each.path for each in job.program.checkpoints(job)), job.data_folder):
        temporary.remove(path)


def _again(trainer: str) -> str:
    return f"To begin afresh, run `vcprep install {trainer} --remove`, and install it again."
