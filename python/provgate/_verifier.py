"""Makes a function into a program that speaks the protocol of provgate's program verifiers."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn, TypeVar, Union

from ._report import Finding

REFUSED, COULD_NOT_TELL = 1, 3


@dataclass(frozen=True)
class File:
    """A file of the release. `path` is relative to the target's directory."""

    path: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Target:
    """What a verifier is given: the release, the facts known so far, and the policy's options for it."""

    directory: Path
    files: list[File] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fact:
    """A value for the policy's assertions. Its name starts as the verifier's id does, such as `team.`."""

    name: str
    value: Any


Item = Union[str, Finding, Fact]
Outcome = Union[None, bool, Item, Iterable[Item]]
Check = TypeVar("Check", bound=Callable[[Target], Outcome])

has_run = False


def items_of(outcome: Outcome, name: str) -> Iterable[Item]:
    if outcome is None or outcome is True:
        return []
    if outcome is False:
        return [f"{name}() returned False"]
    if isinstance(outcome, (str, Finding, Fact)):
        return [outcome]
    if isinstance(outcome, Mapping):
        raise TypeError("a verifier gives facts as provgate.Fact(name, value), not as a dict")
    return outcome


def answer_of(items: Iterable[Item]) -> dict[str, Any]:
    findings: list[dict[str, Any]] = []
    facts: dict[str, Any] = {}
    for item in items:
        if isinstance(item, Fact):
            facts[item.name] = item.value
        elif isinstance(item, str):
            findings.append({"message": item})
        elif isinstance(item, Finding):
            message = str(Finding(item.message, expected=item.expected, actual=item.actual))
            details = {"code": item.code, "path": item.path, "hint": item.hint, "warning": item.warning}
            findings.append({"message": message, **{key: value for key, value in details.items() if value}})
        else:
            raise TypeError(f"a verifier gives text, provgate.Finding or provgate.Fact, not {item!r}")
    return {"findings": findings, "facts": facts}


def read_target() -> Target:
    given = json.load(sys.stdin.buffer)
    files = [File(each["path"], each["size"], each["sha256"]) for each in given["files"]]
    return Target(Path(given["directory"]), files, given["facts"], given["options"])


def give_up(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> NoReturn:
    """Python's own status for an exception is 1, which would mean a refusal."""
    traceback.print_exception(kind, error, trace)
    sys.exit(COULD_NOT_TELL)


def run(check: Callable[[Target], Outcome]) -> None:
    global has_run
    sys.excepthook = give_up
    if has_run:
        raise RuntimeError("a program has one verifier; give this one a file of its own")
    has_run = True
    # From here on, whatever the function or its children print goes to standard error.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        try:
            answer = answer_of(items_of(check(read_target()), check.__name__))
            text = json.dumps(answer, allow_nan=False, default=os.fspath)
        except BaseException as error:  # also sys.exit(0), which must not count as a pass
            give_up(type(error), error, error.__traceback__)
        output.write(text)
    if any(not finding.get("warning") for finding in answer["findings"]):
        sys.exit(REFUSED)


def verifier(check: Check) -> Check:
    """Runs `check` as a verifier at once, if its file is the program. Imported, it stays a plain function.

    It takes a `Target`, and returns or yields findings (a `Finding`, or text) and `Fact`s. No finding is a pass,
    and an exception is "could not tell". There is no `main()` to forget, since a program that does nothing passes."""
    if sys._getframe(1).f_globals.get("__name__") == "__main__":
        run(check)
    return check
