"""The user's decisions and corrections, as JSON Lines that a person may edit. Only `undo` drops a line."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path
from typing import Generic, TypeVar

from vcprep.dataset.journal import parse
from vcprep.runtime import files
from vcprep.runtime.context import Context

R = TypeVar("R")
_NAMED_LINES = 10


@dataclass(frozen=True)
class EditableLines(Generic[R]):
    path: Path
    kind: type[R]
    noun: str  # for one of its lines

    def lines(self) -> list[tuple[str, R | ValueError | None]]:
        """Return each line with its record, or with the error in it, or with None if it is blank."""

        def read(line: str) -> R | ValueError:
            try:
                return parse(line, self.kind, strict=False)  # a person may have typed "false"
            except ValueError as error:
                return error

        text = files.read_text(self.path).rstrip() if self.path.exists() else ""
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n") if text else []
        return [(line, read(line) if line else None) for line in (line.strip("\ufeff \t") for line in lines)]

    def read(self) -> list[R]:
        return [each for _, each in self.lines() if isinstance(each, self.kind)]

    def add(self, new: Iterable[R]) -> None:
        self.rewrite([*(line for line, _ in self.lines()), *new])

    def rewrite(self, lines: Iterable[str | R]) -> None:
        """Write the whole file, so that a kill cannot tear a line and an editor's encoding is not mixed with ours."""
        with files.atomic_write(self.path, durable=True) as file:
            file.writelines(
                files.encode(f"{each}\n") if isinstance(each, str) else files.json_line(each) for each in lines
            )

    def warn_of_damage(self, context: Context, names_nothing: Callable[[R], bool]) -> None:
        problems = []
        for number, (line, said) in enumerate(self.lines(), 1):
            if isinstance(said, ValueError):
                why = f"{said.msg}, at column {said.colno}" if isinstance(said, JSONDecodeError) else said
                problems.append((number, f"is not a {self.noun} ({why})", line))
            elif said is not None and names_nothing(said):
                problems.append((number, "names no clip or recording of this dataset", line))
        for number, problem, line in problems[:_NAMED_LINES]:
            context.warn(
                f"Line {number} of {self.path} {problem}. It has no effect, and is kept for you to correct or delete: "
                f"{line[:100]}"
            )
        if more := problems[_NAMED_LINES:]:
            context.warn(f"The same goes for {len(more):,} more of its lines, from line {more[0][0]} on.")
