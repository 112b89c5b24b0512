"""Turns a call into the program's arguments, and what the program printed into a value or an exception."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Union

from ._errors import CouldNotTell, Error, Refused, UsageError
from ._report import findings_of, summary_of

Argument = Union[str, int, "os.PathLike[str]"]
Option = Union[Argument, bool, None, Sequence[Argument], Mapping[str, Any]]

ERRORS: dict[int, type[Error]] = {1: Refused, 2: UsageError}


def text_of(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, os.PathLike)):
        raise UsageError(f"{value!r} is not text, a whole number or a path")
    text = str(value) if isinstance(value, int) else os.fsdecode(value)
    if "\0" in text:
        raise UsageError(f"{text!r} holds U+0000")
    return text


def words_of(name: str, value: Option) -> Iterator[str]:
    """A value is joined to its option, so that it stays a value even if it starts with `-`."""
    option = "--" + name.rstrip("_").replace("_", "-")
    if value is None or value is False:
        return
    if value is True:
        yield option
    elif isinstance(value, Mapping) and option == "--with":
        yield from (f"{option}={key}={text_of(target)}" for key, target in value.items())
    elif isinstance(value, Mapping):
        yield f"{option}={json.dumps(dict(value))}"
    elif isinstance(value, (list, tuple)):
        # `key=glob("*.pub")` in the wrong directory must not quietly ask for no signer.
        if not value and option != "--exclude":
            raise UsageError(f"`{name}` is an empty list; leave it out, or pass None")
        yield from (f"{option}={text_of(each)}" for each in value)
    else:
        yield f"{option}={text_of(value)}"


def command_line(operation: str, options: Mapping[str, Option]) -> list[str]:
    words = operation.replace(".", " ").split()
    given = [word for name, value in options.items() for word in words_of(name, value)]
    return [os.environ.get("PROVGATE_PROGRAM") or "provgate", "--format=json", *words, *given]


def cannot_start(program: str, error: OSError) -> CouldNotTell:
    return CouldNotTell(f"cannot run {program}: {error.strerror}",
                        hint="install provgate, and put it on PATH or name it in $PROVGATE_PROGRAM")


def parse(printed: bytes) -> Any:
    """Bytes that are not JSON, such as an archive, stay bytes."""
    try:
        return json.loads(printed) if printed else None
    except ValueError:
        return printed


def report_in(output: Any) -> dict[str, Any] | None:
    report = output.get("report", output) if isinstance(output, dict) else None
    return report if isinstance(report, dict) and "targets" in report else None


def error_of(status: int, output: Any, errors: bytes) -> Error:
    """The exception for a run that did not exit with 0."""
    # Only the program's own answer counts as a refusal: a wrapper or a loader may exit with 1 too.
    kind: type[Error] = ERRORS.get(status, CouldNotTell) if isinstance(output, dict) else CouldNotTell
    if isinstance(output, dict) and isinstance(output.get("error"), dict):
        error = output["error"]
        return kind(error["message"], error["code"], error["hint"], output)
    report = report_in(output)
    causes = summary_of(findings_of(report)) if report else errors.decode(errors="replace").strip()
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
    return kind(causes or f"provgate {ending}", output=output)


def pass_on(warnings: bytes) -> None:
    if warnings and sys.stderr:
        sys.stderr.write(warnings.decode(errors="replace"))


def run(operation: str, arguments: Sequence[Argument], options: Mapping[str, Option], stdin: bytes = b"") -> Any:
    command = [*command_line(operation, options), "--", *map(text_of, arguments)]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True)
    except OSError as error:
        raise cannot_start(command[0], error) from error
    output = parse(done.stdout)
    if done.returncode != 0:
        raise error_of(done.returncode, output, done.stderr)
    pass_on(done.stderr)
    return output
