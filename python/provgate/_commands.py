"""The commands, as functions."""

from __future__ import annotations

from typing import Any

from ._errors import CouldNotTell, Refused, UsageError
from ._program import Argument, Option, report_in, run
from ._report import Change, Report


def call(operation: str, /, *arguments: Argument, stdin: bytes = b"", **options: Option) -> Any:
    """Runs any command, as in `call("slot.rollback", "prod", reason="worse")`, and gives what it prints as JSON.

    Every exit status but 0 is an exception, a refusal too."""
    return run(operation, arguments, options, stdin)


def run_gate(operation: str, arguments: list[Argument], options: dict[str, Option]) -> tuple[bool, Any, dict[str, Any]]:
    """Gives whether it passed, the output, and the report in that."""
    if "output" in options:
        raise UsageError(f"{operation}() takes no `output`", hint="write the report's `json` to the file")
    try:
        passed, output = True, run(operation, arguments, options)
    except Refused as refusal:
        if not report_in(refusal.output):
            raise
        passed, output = False, refusal.output
    report = report_in(output)
    if not report:
        raise CouldNotTell(f"provgate {operation} printed no report", output=output)
    return passed, output, report


def verify(target: Argument, *, policy: Argument | None = None, **options: Option) -> Report:
    """Checks a target against its evidence and a policy. A refusal is a report that is false."""
    passed, _, report = run_gate("verify", [target], {"policy": policy, **options})
    return Report(passed, report)


def activate(slot: str, target: Argument, **options: Option) -> Change:
    """Verifies a target, logs the decision, and switches the slot if it passed."""
    passed, output, report = run_gate("activate", [slot, target], options)
    return Change(passed, report, output["slot"], output["event"])


def promote(source: str, destination: str, **options: Option) -> Change:
    """Activates in the slot `destination`, under its policy, what is live in the slot `source`."""
    passed, output, report = run_gate("promote", [source, destination], options)
    return Change(passed, report, output["slot"], output["event"])


def pin(directory: Argument, **options: Option) -> str:
    """Records a directory's digests in its provgate.lock, and gives its fingerprint."""
    return str(run("pin", [directory], options)["fingerprint"])


def sign(target: Argument, key: Argument, **options: Option) -> str:
    """Signs a directory, a file or a stored release with a private key, and gives its fingerprint."""
    return str(run("sign", [target], {"key": key, **options})["fingerprint"])
