"""A project's models, and the conversions and packs that were made with them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vcprep import trainers
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.trainers.scores import Comparison, read_comparison
from vcprep.voice.model.archive import MODEL_FILE, read_metadata
from vcprep.web.names import safe_name, title_of

CONVERTED, ORIGINALS, EXPORTS = "converted", "converted/originals", "exports"
_EARLIER = "builtin-old-"


@dataclass(frozen=True, kw_only=True)
class Model:
    """Its paths are relative to the project."""

    run: str  # its folder in runs/
    trainer: str
    title: str
    step: int
    saved_at: float
    speakers: list[str] | None = None  # None where they are the project's
    file: str | None = None  # where the model is one file in the project
    comparison: Comparison | None

    @property
    def label(self) -> str:
        return f"{self.title}, step {self.step}"

    def pack_in(self, root: Path) -> str:
        return f"{EXPORTS}/{safe_name(f'{root.name} - {self.label}.zip')}"


def list_models(root: Path) -> list[Model]:
    """List the models that can convert, the newest first."""
    runs = [*(root / "runs" / name for name in trainers.NAMES), *root.glob(f"runs/{_EARLIER}*")]
    found: list[Model] = []
    for run in filter(Path.is_dir, runs):
        with suppress(VcprepError, OSError, KeyError, TypeError, ValueError):  # `status` tells of a damaged one
            found += _external(root, run) if run.name in trainers.PROGRAMS else _builtin(root, run)
    return sorted(found, key=lambda model: (model.run.startswith(_EARLIER), -model.saved_at))


def _builtin(root: Path, run: Path) -> Iterator[Model]:
    about = read_metadata(path := run / MODEL_FILE)
    # The current one has the number that it will be set aside under, so its conversions keep a true label.
    free = (number for number in itertools.count(1) if not run.with_name(f"{_EARLIER}{number}").exists())
    number = next(free) if run.name == trainers.BUILTIN else run.name.removeprefix(_EARLIER)
    yield Model(
        run=run.name,
        trainer=trainers.BUILTIN,
        title=f"{title_of(trainers.BUILTIN)} {number}",
        step=about.step,
        saved_at=path.stat().st_mtime,
        speakers=about.speakers,
        file=path.relative_to(root).as_posix(),
        comparison=_comparison(root, run),
    )


def _external(root: Path, run: Path) -> Iterator[Model]:
    comparison, summary = _comparison(root, run), run / "summary.json"
    step = next((each.step for each in comparison.checkpoints if each.chosen), None) if comparison else None
    if step is None and (stored := files.read_json(summary)).get("model"):
        step = int(stored["steps"])
    if step is not None:
        saved_at = (summary if summary.exists() else run).stat().st_mtime
        title = title_of(run.name)
        yield Model(run=run.name, trainer=run.name, title=title, step=step, saved_at=saved_at, comparison=comparison)


def _comparison(root: Path, run: Path) -> Comparison | None:
    def relative(path: str | None) -> str | None:
        return path and Path(path).relative_to(root).as_posix()

    with suppress(VcprepError):  # the model works without its scores
        if (found := read_comparison(run)).checkpoints:
            checkpoints = [replace(each, sample=relative(each.sample)) for each in found.checkpoints]
            return replace(found, checkpoints=checkpoints, original=relative(found.original))
    return None


def find_model(root: Path, run: str | None) -> Model:
    if model := next((each for each in list_models(root) if run in (None, each.run)), None):
        return model
    raise VcprepError("There is no such model in this project. Train one, and try again.")


def list_conversions(root: Path) -> list[files.JsonObject]:
    """List each dropped recording, the newest first, with its conversions. A conversion's folder says what made it."""

    def newest_first(folder: str) -> list[str]:
        found = sorted(files.list_files(root / folder), key=lambda pair: -pair[1].stat().st_mtime)
        return [f"{folder}/{name}" for name, entry in found if not entry.name.startswith(".")]

    results = defaultdict(list)
    for path in map(Path, newest_first(CONVERTED)):
        if path.suffix == ".wav" and not path.is_relative_to(ORIGINALS):
            label = "/".join(path.parts[1:-1]) or "An earlier conversion"
            results[path.stem].append({"label": label, "path": path.as_posix()})
    return [{"original": path, "results": results[Path(path).stem]} for path in newest_first(ORIGINALS)]
