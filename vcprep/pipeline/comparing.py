"""The `compare` command."""

import threading

from vcprep import trainers
from vcprep.dataset import locks
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.errors import UsageError
from vcprep.pipeline.session import begin, require_audio, working_on
from vcprep.runtime import StrPath
from vcprep.runtime.events import Listener
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.builtin import Builtin
from vcprep.trainers.external_evaluator import ExternalEvaluator
from vcprep.trainers.inference.runs import last_trainer, trained_job
from vcprep.trainers.scores import Comparison, read_comparison


def compare(
    dataset: StrPath | None = None,
    *,
    trainer: str | None = None,
    choose: int | str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> Comparison:
    """Score the checkpoints of the last run, or of `trainer`'s, and use the best.

    `choose` is the step of another to use, or "best" to go by the scores again.
    """
    context, root, choice = begin(on_event, cancel), find_dataset(dataset), _step_or_best(choose)
    trainers.check_options(trainer or trainers.BUILTIN, TrainOptions())
    name = trainer or last_trainer(Dataset(root))
    if choice is None and (locks.is_in_use(root) or not locks.can_be_locked(root)):
        context.say(f"{root} is in use or read-only, so these are the scores so far.")
        return read_comparison(root.resolve() / "runs" / name)
    with working_on(context, root) as opened:
        require_audio(opened)
        if name == trainers.BUILTIN:
            return Builtin(context, opened, TrainOptions()).evaluator().compare(choice)
        return ExternalEvaluator(trained_job(context, opened, name, TrainOptions())).compare(choice)


def _step_or_best(choose: int | str | None) -> int | str | None:
    if choose in (None, "best"):
        return choose
    if not (digits := str(choose).replace(",", "")).isdecimal():
        raise UsageError(f"--choose takes a checkpoint's step, or best, not {choose!r}.")
    return int(digits)
