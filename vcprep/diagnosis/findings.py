"""What the doctor reports."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

from vcprep.runtime import wording

Severity = Literal["error", "warning", "info"]
_ORDER = ("error", "warning", "info")


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.severity.upper()} [{self.id}] {self.message}\n{textwrap.indent(f'Fix: {self.fix}', '  ')}"


@dataclass(frozen=True, kw_only=True)
class Advice:
    trainer: str
    where: str
    device: str
    assumes: list[str]  # what must happen first, in words that follow "once"
    values: dict[str, int | str | bool]
    reasons: dict[str, str]
    steps_per_epoch: int
    estimated_epoch_seconds: tuple[float, float]

    def __str__(self) -> str:
        once = f", once {' and '.join(self.assumes)}" if self.assumes else ""
        lines = [f"Settings for {self.trainer} on the {self.device}{once} ({self.where}):"]
        lines += [f"  {key:15}{value!s:7}{self.reasons[key]}" for key, value in self.values.items()]
        best_s, worst_s = self.estimated_epoch_seconds
        unit, unit_s = ("h", 3600) if best_s >= 3600 else ("min", 60) if best_s >= 60 else ("s", 1)
        best, worst = (f"{float(f'{seconds / unit_s:.2g}'):g}" for seconds in (best_s, worst_s))
        steps = wording.count(self.steps_per_epoch, "step")
        outlook = f"With these, expect {best} to {worst} {unit} an epoch ({steps}). This is an estimate."
        return "\n".join([*lines, outlook])


@dataclass(frozen=True, kw_only=True)
class DoctorResult:
    machine: str
    device: str
    project: str | None
    findings: list[Finding]
    python: str | None = None  # the interpreter whose torch was examined
    python_version: str | None = None
    python_role: str = ""  # whose it is
    advice: list[Advice] = field(default_factory=list)  # one for each project
    fixable: list[str] = field(default_factory=list)  # what `fix` would change now
    fixed: list[str] = field(default_factory=list)  # what it has changed; the findings are from after that
    note: str | None = None  # what became of `fix`, or that it would help

    def __str__(self) -> str:
        about = ", ".join(filter(None, [self.python_version, self.python_role]))
        head = [f"Machine: {self.machine}", f"Python: {self.python or 'not named'} ({about})"]
        head += [f"Training device: {self.device}"]
        head += [f"Project: {self.project}"] if self.project else []
        parts = ["Changed:\n" + textwrap.indent("\n".join(self.fixed), "  ")] if self.fixed else []
        parts += ["\n".join(head), *(["Still wrong:"] if self.fixed and self.findings else [])]
        parts += [*(map(str, self.findings) if self.findings else ["No problems found."]), *map(str, self.advice)]
        return "\n\n".join([*parts, *([self.note] if self.note else [])])


def worst_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _ORDER.index(finding.severity))
