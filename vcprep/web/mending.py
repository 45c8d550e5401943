"""The requests of the waveform editor. Unlike decisions they are not queued, since the page needs the new clips."""

from dataclasses import asdict, dataclass

import vcprep
from vcprep.runtime.shell import shown


@dataclass(frozen=True)
class Mend:
    """The arguments of `vcprep.mend`."""

    clip: str
    start: float | None = None
    end: float | None = None
    cut: tuple[float, float] | None = None
    split: float | None = None
    join: bool = False


@dataclass(frozen=True)
class Step:
    step: int


def mend(root: str, asked: Mend) -> object:
    result = vcprep.mend(root, **asdict(asked), on_event=lambda event: None)
    times = {"--start": [asked.start], "--end": [asked.end], "--cut": asked.cut or [None], "--split": [asked.split]}
    words = [word for flag, own in times.items() if None not in own for word in (flag, *map(str, own))]
    return asdict(result) | {"command": shown(["vcprep", "mend", root, asked.clip, *words, *["--join"] * asked.join])}


def undo(root: str, asked: Step) -> object:
    events: list[object] = []
    vcprep.undo(root, step=asked.step, on_event=events.append)
    notes = [each.text for each in events if isinstance(each, vcprep.Message) and each.level == "warning"]
    return {"notes": notes, "command": shown(["vcprep", "undo", root])}
