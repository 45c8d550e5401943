"""What each button calls, and the command that does the same."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vcprep.dataset.records import AUTO
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime.shell import shown
from vcprep.web.models import CONVERTED, EXPORTS, ORIGINALS, find_model
from vcprep.web.names import safe_name, typed_path
from vcprep.web.projects import Project
from vcprep.web.recordings import recording_paths

Value = str | int | float | bool | None


@dataclass(frozen=True)
class Call:
    function: str
    arguments: list[str] = field(default_factory=list)
    options: dict[str, Value] = field(default_factory=dict)

    @property
    def command(self) -> str | None:
        """The command line that does the same, or None for what only the page offers."""
        if self.function == "preview_cleaning":
            return None
        words = ["vcprep", self.function, *self.arguments]
        for name, value in self.options.items():
            flag = name.replace("_", "-")
            words += (
                [f"--{flag}"] if value is True else [f"--no-{flag}"] if value is False else [f"--{flag}", str(value)]
            )
        return shown(words)


@dataclass(frozen=True)
class Request:
    """All that the page may choose."""

    action: str
    only_show: bool = False
    raw: str | None = None
    voice: str | None = None
    clean: bool | None = None
    sentences: bool | None = None
    rebuild_missing: bool | None = None
    language: str | None = None
    trainer: str | None = None
    trainer_path: str | None = None
    device: str | None = None
    preset: Literal["cpu"] | None = None
    max_minutes: int | float | None = None
    max_steps: int | None = None
    from_scratch: bool | None = None
    original: str | None = None
    speaker: str | None = None
    transpose: int | float | None = None
    separate: bool | None = None
    model: str | None = None  # its run's folder
    choose: int | Literal["best"] | None = None
    consent: str | None = None
    yes: bool | None = None  # to installing the trainer, once the page has shown what that takes
    to: str | None = None
    machine: str | None = None

    def options(self, *names: str) -> dict[str, Value]:
        return {name: value for name in names if (value := getattr(self, name)) not in (None, "")}

    @property
    def place(self) -> dict[str, Value]:
        return {"trainer_path": str(typed_path(self.trainer_path))} if self.trainer_path else {}


def calls_for(project: Project, request: Request) -> list[Call]:
    root = project.path
    match request.action:
        case "slice":
            found = recording_paths(project.root)
            raw = str(typed_path(request.raw)) if request.raw else found.raw or "RAW" * request.only_show
            if not raw:
                raise VcprepError("This project was copied or moved. Say where its recordings are, on Overview.")
            options = request.options("voice", "speaker", "clean", "sentences", "rebuild_missing")
            if found.is_new:  # as `run` does, so that the clips to review are those that will train
                options.setdefault("voice", AUTO)
            return [Call("slice", [raw, root], options), Call("report", [root])]
        case "report" | "tidy" | "preview_cleaning":
            return [Call(request.action, [root])]
        case "transcribe":
            return [Call("transcribe", [root], request.options("language"))]
        case "train":
            options = request.options("trainer", "device", "preset", "max_minutes", "max_steps", "from_scratch", "yes")
            return [Call("train", [root], options | request.place)]
        case "compare":
            return [Call("compare", [root], request.options("trainer", "choose"))]
        case "convert":
            return [_conversion(project.root, request)]
        case "pack":
            model = find_model(project.root, request.trainer)
            options = request.options("trainer", "consent") | request.place
            return [Call("pack", [root], options | {"output": str(project.root / model.pack_in(project.root))})]
        case "export" if request.to:
            folder = project.root / EXPORTS / safe_name(request.to)
            return [Call("export", [root, str(folder)], request.options("to", "machine"))]
    raise UsageError(f"The page cannot do {request.action!r}. Reload it.")


def _conversion(root: Path, request: Request) -> Call:
    """Convert into a folder that is named after all that decides the result, so that each one is kept."""
    model, shift = find_model(root, request.model), request.transpose
    pitch = "pitch matched" if shift is None else f"pitch {shift:+g} semitones" if shift else "pitch as it was"
    label = ", ".join(filter(None, [model.label, request.speaker, pitch, "with the band" * bool(request.separate)]))
    options = request.options("speaker", "transpose", "separate") | {"format": "wav"}
    options |= {} if model.file else {"trainer": model.trainer} | request.place
    original = root / ORIGINALS / safe_name(request.original or "RECORDING")
    output = root / CONVERTED / safe_name(label) / f"{original.stem}.wav"
    return Call("convert", [str(root / (model.file or "")), str(original)], options | {"output": str(output)})
