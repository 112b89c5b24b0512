"""One exception for each exit status of the program."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """`code` is the error's stable name, if it has one, and `output` is what the program printed, as JSON."""

    def __init__(self, message: str, code: str | None = None, hint: str | None = None, output: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.hint = hint
        self.output = output

    def __str__(self) -> str:
        return f"{self.message}\nto do: {self.hint}" if self.hint else self.message


class Refused(Error):
    """Exit 1: the gate refused, or something that was named is not there."""


class UsageError(Error):
    """Exit 2: the call, the configuration or the policy is wrong."""


class CouldNotTell(Error):
    """Exit 3, or no answer at all: a disk, the network, a plugin or the program itself failed."""
