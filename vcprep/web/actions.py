"""What each button calls, and the command that does the same."""

from dataclasses import dataclass, field
from typing import Literal

from vcprep.dataset.records import AUTO
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime.shell import shown
from vcprep.web.names import safe_name, typed_path
from vcprep.web.projects import Project
from vcprep.web.recordings import whereabouts

CONVERTED, ORIGINALS, EXPORTS = "converted", "converted/originals", "exports"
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
    to: str | None = None

    def options(self, *names: str) -> dict[str, Value]:
        return {name: value for name in names if (value := getattr(self, name)) not in (None, "")}


def calls_for(project: Project, request: Request) -> list[Call]:
    root = project.path
    match request.action:
        case "slice":
            found = whereabouts(project.root)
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
            options = request.options("trainer", "device", "preset", "max_minutes", "max_steps", "from_scratch")
            place: dict[str, Value] = (
                {"trainer_path": str(typed_path(request.trainer_path))} if request.trainer_path else {}
            )
            return [Call("train", [root], options | place)]
        case "convert":
            original = project.root / ORIGINALS / safe_name(request.original or "RECORDING")
            options = request.options("speaker", "transpose") | {
                "output": str(project.root / CONVERTED),
                "format": "wav",
            }
            return [Call("convert", [root, str(original)], options)]
        case "export" if request.to:
            return [Call("export", [root, str(project.root / EXPORTS / safe_name(request.to))], request.options("to"))]
    raise UsageError(f"The page cannot do {request.action!r}. Reload it.")
