"""Typed views of the program's reports. They decide nothing: the verdict is the program's exit status."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ._errors import Refused


@dataclass(frozen=True)
class Finding:
    """One thing that a verifier found. A warning does not refuse."""

    message: str
    code: str | None = None
    path: str | None = None
    hint: str | None = None
    warning: bool = False
    verifier: str | None = None
    expected: str | None = None
    actual: str | None = None

    def __str__(self) -> str:
        text = ": ".join(part for part in (self.verifier, self.path, self.message) if part)
        return f"{text} (expected {self.expected}, found {self.actual})" if self.expected and self.actual else text


def findings_of(report: dict[str, Any]) -> list[Finding]:
    """Those that refuse come first. At the level `advisory`, every finding is a warning."""
    found = [
        Finding(finding["message"], finding.get("code"), finding.get("path"), finding.get("hint"),
                bool(finding.get("warning")) or check["level"] == "advisory", check["verifier"],
                finding.get("expected"), finding.get("actual"))
        for target in report["targets"]
        for check in target.get("checks", [])
        for finding in check["findings"]
    ]
    return sorted(found, key=lambda finding: finding.warning)


def summary_of(findings: list[Finding]) -> str:
    causes = [str(finding) for finding in findings if not finding.warning]
    more = [f"and {len(causes) - 3} more"] if len(causes) > 3 else []
    return "; ".join(causes[:3] + more)


@dataclass(frozen=True)
class Report:
    """The gate's answer for one target. It is true if it passed. `json` is the whole report."""

    passed: bool
    json: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return f"PASS {self.fingerprint}" if self.passed else f"REFUSED: {summary_of(self.findings)}"

    @property
    def findings(self) -> list[Finding]:
        return findings_of(self.json)

    @property
    def facts(self) -> dict[str, Any]:
        return dict(self.json["targets"][0].get("facts") or {})

    @property
    def fingerprint(self) -> str | None:
        """None if the target was refused before all of its files were read."""
        fingerprint: str | None = self.json["targets"][0].get("fingerprint")
        return fingerprint

    def raise_if_refused(self) -> None:
        if not self.passed:
            raise Refused(summary_of(self.findings), output=self.json)


@dataclass(frozen=True)
class Change(Report):
    """The report of an activation or promotion, which passed if the release went live, and its audit event."""

    slot: str
    event: dict[str, Any] | None = field(repr=False)

    @property
    def overridden(self) -> bool:
        return self.event is not None and self.event["outcome"] == "overridden"
