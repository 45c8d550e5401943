"""The stages that tune and train."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from vcprep.dataset import locks
from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.exports.inventory import RECORD, Inventory
from vcprep.pipeline.stages.features import FEATURES
from vcprep.pipeline.stages.review import REPORT
from vcprep.pipeline.stages.stage import CLIPS_CHANGED, Snapshot, Stage, StageStatus, State
from vcprep.runtime import files
from vcprep.voice.model.archive import MODEL_FILE
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint
from vcprep.voice.training.state import INTERRUPTED, UNFINISHED, data_key_of

_EXPORT_FOLDERS = ("dataset", "data")  # below runs/TRAINER, those that hold its copies of the clips


def how_it_ended(dataset: Dataset, stopped: str) -> str:
    """Return a summary's reason for stopping. For a run that never gave one, the lock tells whether it still runs."""
    if stopped != UNFINISHED:
        return stopped
    return "it is still running" if locks.is_in_use(dataset.root) else "it was cut off after this was saved"


def _tuning_status(now: Snapshot) -> Iterator[StageStatus]:
    if not (path := now.dataset.root / "config.json").exists():
        yield StageStatus("to do", "training does it")
        return
    try:
        config = files.read_json(path)
        train = config["train"]
        yield StageStatus(
            "done", f"{config['trainer']} on {train.get('device')}, {train.get('batch_size')} items a batch"
        )
    except (VcprepError, KeyError, AttributeError):
        yield StageStatus("damaged", f"{path.name} cannot be read. Correct or delete it")


def _training_status(now: Snapshot) -> list[StageStatus]:
    runs = [builtin] if (builtin := _builtin_status(now)) else []
    for path in sorted(now.dataset.root.glob("runs/*/summary.json")):
        if not (name := path.parent.name).startswith("builtin"):
            with suppress(VcprepError, KeyError, TypeError, ValueError):
                summary, stale = files.read_json(path), now.changed_since(path)
                detail = f"{name}, step {summary['steps']:,}: {CLIPS_CHANGED if stale else summary['stopped']}"
                state: State = "stale" if stale else "done" if summary["model"] else "to do"
                again = () if state == "done" else ("train", now.root, "--trainer", name)
                runs.append(StageStatus(state, detail, again))
    return runs or [StageStatus("to do", "no model yet", ("train", now.root))]


def _builtin_status(now: Snapshot) -> StageStatus | None:
    run, train = now.dataset.run_folder("builtin"), ("train", now.root)
    checkpoints, has_model = checkpoint_paths(run), (run / MODEL_FILE).exists()
    if not checkpoints:
        detail = "builtin; with no checkpoint, more training begins a new model"
        return StageStatus("done", detail) if has_model else None
    try:
        state = load_checkpoint(checkpoints[0], header_only=True)[0]
    except VcprepError:
        return StageStatus("damaged", f"builtin: {checkpoints[0].name} cannot be read", train)
    detail = f"builtin, step {state.step:,}"
    if state.data_key != data_key_of({clip.digest for clip in now.kept}):
        return StageStatus("stale", f"{detail}: {CLIPS_CHANGED}", train)
    stopped = ""
    with suppress(VcprepError):
        stopped = str(files.read_json(run / "summary.json").get("stopped", ""))
    if not has_model or stopped in (INTERRUPTED, UNFINISHED):
        why = how_it_ended(now.dataset, stopped) if has_model else "its model file is gone"
        return StageStatus("to do", f"{detail}: {why}", train)
    return StageStatus("done", f"{detail}: {stopped}" if stopped else detail)


def _spare_copies(dataset: Dataset, verify: bool) -> Iterator[tuple[Path, str]]:
    for record in () if (dataset.root / "runs").is_symlink() else (dataset.root / "runs").glob(f"*/{RECORD}"):
        inventory = Inventory(record.parent)
        for name in inventory.own_files(_EXPORT_FOLDERS):
            if files.is_inside(path := record.parent / name, dataset.root) and not (
                verify and inventory.has_changed(name)
            ):
                yield path, "copies of the clips for other trainers"


TUNE = Stage("tune", needs=[FEATURES, REPORT], status=_tuning_status)
TRAIN = Stage(
    "train",
    needs=[TUNE],
    makes={
        "runs/": "models, samples and logs",
        "runs/builtin-old-": "earlier runs, yours to delete (runs/builtin-old-*)",
        "runs/builtin/checkpoints/": "checkpoints, for training to go on from",
        "runs/builtin/models/": "the model at each compared step, yours to delete (runs/builtin/models)",
        **dict.fromkeys(("converted/", "exports/"), "conversions and exports, yours to delete (converted/, exports/)"),
    },
    status=_training_status,
    spare_files=_spare_copies,
)
STAGES = list(TRAIN.with_needs())  # every stage leads up to training
