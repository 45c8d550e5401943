"""The stored scores of a run's checkpoints, which checkpoint is chosen, and whether the run still improves."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vcprep.dataset.journal import read_record
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import files, wording
from vcprep.trainers.base import Checkpoint

FORMAT = 1
RECORD, MODELS, PAGE, ORIGINAL = "scores.json", "models", "compare.html", "compare/original.wav"
_WEIGHTS = {"likeness": 0.4, "words": 0.35, "pitch": 0.05, "quality": 0.2}
_LEAST_GAIN = 0.003  # a smaller rise does not count as improving
_PATIENCE_CHECKPOINTS, _PATIENCE_STEPS = 3, 1500  # or half the run so far, if that is more


@dataclass(frozen=True)
class Scores:
    """Each from 0 to 1."""

    likeness: float
    words: float
    pitch: float
    quality: float

    @property
    def total(self) -> float:
        """A geometric mean, so that no strength makes up for a failure."""
        return round(math.prod(max(getattr(self, name), 0.01) ** weight for name, weight in _WEIGHTS.items()), 4)


@dataclass
class Entry:
    step: int
    loss: float | None = None  # on the held-out clips, where the trainer tells it
    scores: Scores | None = None
    checksum: int | None = None  # of the file that was scored
    problem: str | None = None  # why it could not be scored
    available: bool = True  # False once the trainer has pruned it

    @property
    def total(self) -> float:
        return self.scores.total if self.scores else 0.0


@dataclass
class Record:
    format: int = FORMAT
    entries: list[Entry] = field(default_factory=list)  # oldest first
    basis: str = ""  # a key for all that the scores depend on, apart from the checkpoint
    has_speaker_model: bool = True
    picked: int | None = None  # the step that the user chose
    data_key: str = ""  # of the clips last trained on
    data_since_step: int = 0
    model_name: str = ""  # in another trainer, which may hold several models of one dataset

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.scores]

    @property
    def favourite(self) -> Entry | None:
        """The best guess without scores: the lowest held-out loss, or else the newest."""
        available = [entry for entry in reversed(self.entries) if entry.available]
        return min(available, key=lambda e: (bool(e.problem), math.inf if e.loss is None else e.loss), default=None)

    @property
    def top(self) -> Entry | None:
        return max((entry for entry in reversed(self.scored) if entry.available), key=lambda e: e.total, default=None)

    @property
    def best(self) -> Entry | None:
        """The highest score, unless the scores were still rising and the favourite has none yet."""
        favourite, top = self.favourite, self.top
        return top if favourite and top and (favourite.scores or top is not self.scored[-1]) else favourite

    @property
    def chosen(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.step == self.picked and entry.available), self.best)

    @property
    def last_gain(self) -> Entry | None:
        """The last checkpoint that scored clearly above those before it."""
        found = None
        for entry in self.scored:
            found = entry if not found or entry.total > found.total + _LEAST_GAIN else found
        return found

    @property
    def has_stopped_improving(self) -> bool:
        since = max(self.last_gain.step if self.last_gain else 0, self.data_since_step)
        later = [entry.step for entry in self.scored if entry.step > since]
        return len(later) >= _PATIENCE_CHECKPOINTS and later[-1] - since >= max(_PATIENCE_STEPS, later[-1] // 2)

    def has_gained_after(self, step: int) -> bool:
        return bool((gain := self.last_gain) and gain is not self.scored[0] and gain.step > step)

    def note(self, steps: Sequence[int]) -> None:
        """Bring the entries into line with the checkpoints that exist, given oldest first. Scores outlive a file."""
        known = {entry.step: entry for entry in self.entries}
        self.entries = [known.pop(step, Entry(step)) for step in steps]
        for entry in self.entries:
            entry.available = True
        for gone in (entry for entry in known.values() if entry.scores):
            gone.available = False
            self.entries.insert(sum(entry.step < gone.step for entry in self.entries), gone)


def read_scores(run: Path) -> Record:
    record = read_record(run / RECORD, Record)
    files.check_format(run / RECORD, record.format, FORMAT)
    return record


def sample_path(run: Path, step: int) -> Path:
    return run / f"compare/step-{step}.wav"


def kept_models(run: Path) -> list[Checkpoint]:
    """List the checkpoints in the run's own `models` folder, which no trainer prunes, oldest first."""
    paths = (path for path in run.glob(f"{MODELS}/step-*") if re.fullmatch(r"step-\d+\.\w+", path.name))
    return sorted((Checkpoint(path, int(path.stem[5:])) for path in paths), key=lambda each: each.step)


def by_step(run: Path, saved: Sequence[Checkpoint]) -> dict[int, Checkpoint]:
    """Join the trainer's checkpoints and the kept copies of those that it has pruned, oldest first."""
    own = {each.step: each for each in saved}
    return {each.step: each for each in kept_models(run) if each.step not in own} | own


def chosen_checkpoint(run: Path, saved: Sequence[Checkpoint], step: int | None = None) -> Checkpoint:
    """Return the checkpoint of this step; or else the user's choice, the best scored or the newest."""
    record, found = read_scores(run), by_step(run, saved)
    record.note(list(found))
    if not record.chosen:
        raise VcprepError(f"{run} has no checkpoint yet. Train first, with: vcprep train --trainer {run.name}")
    if step is not None and step not in found:
        raise UsageError(f"There is no checkpoint of step {step}. Choose from: {', '.join(map(str, sorted(found)))}.")
    return found[record.chosen.step if step is None else step]


@dataclass(frozen=True, kw_only=True)
class Compared:
    step: int
    path: str | None
    score: float | None
    chosen: bool
    likeness: float | None = None
    words: float | None = None
    pitch: float | None = None
    quality: float | None = None
    sample: str | None
    available: bool
    problem: str | None

    @property
    def cells(self) -> list[str]:
        values = (self.score, self.likeness, self.words, self.pitch, self.quality)
        return [f"{self.step:,}", *("-" if value is None else f"{value:.3f}" for value in values)]

    @property
    def remark(self) -> str:
        remarks = ("chosen" if self.chosen else "", "" if self.available else "deleted", self.problem)
        return "; ".join(filter(None, remarks))


@dataclass(frozen=True, kw_only=True)
class Comparison:
    trainer: str
    checkpoints: list[Compared]
    verdict: str
    original: str | None  # the speech that each sample is a conversion of
    page: str | None

    def __str__(self) -> str:
        rows = [(["step", "score", *_WEIGHTS], ""), *((each.cells, each.remark) for each in self.checkpoints)]
        lines = [f"{''.join(f'{cell:>10}' for cell in cells)}  {remark}".rstrip() for cells, remark in rows]
        return "\n".join([*lines, self.verdict, *([f"Listen: {self.page}"] if self.page else [])])


def read_comparison(run: Path, saved: Sequence[Checkpoint] = ()) -> Comparison:
    """Describe what is stored, and score nothing. `saved` gives the paths of the trainer's own checkpoints."""
    record, found = read_scores(run), by_step(run, saved)
    checkpoints = [
        Compared(
            step=entry.step,
            path=str(found[entry.step].path) if entry.step in found else None,
            score=entry.total if entry.scores or entry.problem else None,
            chosen=entry is record.chosen,
            **asdict(entry.scores) if entry.scores else {},
            sample=_if_there(sample_path(run, entry.step)) if entry.scores else None,
            available=entry.available,
            problem=entry.problem,
        )
        for entry in record.entries
    ]
    original, page = _if_there(run / ORIGINAL), _if_there(run / PAGE)
    return Comparison(trainer=run.name, checkpoints=checkpoints, verdict=verdict(record), original=original, page=page)


def _if_there(path: Path) -> str | None:
    return str(path) if path.is_file() else None


def verdict(record: Record) -> str:
    """Say in words which checkpoint is used, and whether more training is likely to help."""
    if not (chosen := record.chosen):
        return "There is no checkpoint yet."
    if chosen.step == record.picked:
        other = f"; step {top.step:,} scores highest" if (top := record.top) and top is not chosen else ""
        said = [f"Step {chosen.step:,} is used, as you chose{other}."]
    elif chosen.scores:
        said = [f"Step {chosen.step:,} scores highest, and is used."]
    else:
        said = [
            f"Step {chosen.step:,} is used: it {'is the newest' if chosen.loss is None else 'has the lowest loss'}."
        ]
    if record.has_stopped_improving:
        said.append("The voice has stopped improving: more recordings would help more than more training.")
    elif len(record.scored) > 1:
        is_rising = record.last_gain is record.scored[-1]
        said.append("The voice was still improving." if is_rising else "It is too soon to tell if it can improve.")
    if waiting := sum(not (entry.scores or entry.problem) for entry in record.entries):
        said.append(f"`vcprep compare` can score {wording.count(waiting, 'checkpoint')} more.")
    if record.scored and not record.has_speaker_model:
        said.append("The speaker model is not on this computer, so likeness is only that of the average spectrum.")
    return " ".join(said)
