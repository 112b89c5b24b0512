"""Decides whether a model or adapter may go live, by running the provgate program.

    report = provgate.verify("out/lora", policy="production")
    with provgate.serving("prod") as release:
        model = PeftModel.from_pretrained(base, release.path)

Keyword arguments are the command's options: `if_active="none"` is `--if-active none`.
"""

from ._commands import activate, call, pin, promote, sign, verify
from ._errors import CouldNotTell, Error, Refused, UsageError
from ._report import Change, Finding, Report
from ._serving import Release, serving
from ._verifier import Fact, File, Target, verifier

__all__ = [
    "Change", "CouldNotTell", "Error", "Fact", "File", "Finding", "Refused", "Release", "Report", "Target",
    "UsageError", "activate", "call", "pin", "promote", "serving", "sign", "verifier", "verify",
]
