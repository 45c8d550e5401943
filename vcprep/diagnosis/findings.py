"""What the doctor reports."""

import textwrap
from dataclasses import dataclass
from typing import Literal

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
class DoctorResult:
    machine: str
    device: str
    project: str | None
    findings: list[Finding]

    def __str__(self) -> str:
        head = [f"Machine: {self.machine}", f"Training device: {self.device}"]
        head += [f"Project: {self.project}"] if self.project else []
        return "\n\n".join(["\n".join(head), *(map(str, self.findings) if self.findings else ["No problems found."])])


def worst_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _ORDER.index(finding.severity))
