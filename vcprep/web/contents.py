"""Gather all that the page shows of a project."""

from dataclasses import asdict
from pathlib import Path

from vcprep import exports, trainers
from vcprep.dataset import locks
from vcprep.exports.completion import is_complete
from vcprep.pipeline import viewing
from vcprep.pipeline.installing import provide
from vcprep.pipeline.packing import HOW_TO_USE
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.named import CARDS
from vcprep.runtime.questions import InstallQuestion
from vcprep.runtime.shell import shown
from vcprep.trainers.base import TrainOptions
from vcprep.web.models import EXPORTS, Model, list_conversions, list_models
from vcprep.web.names import title_of
from vcprep.web.notes import read_notes
from vcprep.web.projects import Project
from vcprep.web.recordings import recording_paths, survey

_CHOICES = {
    "trainers": [
        {"name": name, "title": title_of(name), "is_installable": name in trainers.INSTALLABLE}
        for name in trainers.NAMES
    ],
    "formats": [(name, title_of(name)) for name in (*trainers.PROGRAMS, *exports.FORMATS)],
    "cards": sorted(CARDS),
}


def project_contents(project: Project, server: str) -> files.JsonObject:
    root = project.root
    found, notes = recording_paths(root), read_notes(root)
    folders = sorted(path for path in (root / EXPORTS).glob("*") if path.is_dir())
    return asdict(found) | {
        "id": project.id,
        "name": root.name,
        "path": project.path,
        "found": survey(Path(found.raw)) if found.raw and (found.dropped or found.is_new) else None,
        "status_command": shown(["vcprep", "status", root]),
        "contents": viewing.contents(root),
        "approved": sorted(notes.approved),
        "cut_off": [] if notes.server == server or locks.is_in_use(root) else notes.unfinished,
        "models": [_described(root, model) for model in list_models(root)],
        "conversions": list_conversions(root),
        "exports": [{"to": path.name, "is_complete": is_complete(path)} for path in folders],
        "choices": _CHOICES,
    }


def _described(root: Path, model: Model) -> files.JsonObject:
    pack = model.pack_in(root)
    return asdict(model) | {"pack": pack if (root / pack).is_file() else None, "use": HOW_TO_USE[model.trainer]}


def offer_if_missing(project: Project, trainer: str) -> files.JsonObject | None:
    """Return what installing a trainer would fetch, unless training would find it."""
    try:
        provide(Context(), trainer, TrainOptions(), project.root, yes=False)
    except InstallQuestion as question:
        return asdict(question.offer)
    return None
