"""Holds a slot's release by running a waiting shell under `provgate slot run`."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from ._program import Option, cannot_start, command_line, error_of, parse, pass_on, text_of

# It ends at a line on its input, or at the input's end, which is when this process dies.
HOLDER = r"""printf '\0%s\0%s\0%s\0' "$PROVGATE_MODEL" "$PROVGATE_FINGERPRINT" "$PROVGATE_LABEL"; read -r _"""
HOLDER_MARKS = 4


@dataclass(frozen=True)
class Release:
    """`path` is the model's directory. It is text, which is what every loader takes."""

    path: str
    fingerprint: str
    label: str | None


def read_holder(pipe: IO[bytes]) -> bytes:
    """All that the holder prints; or, if it is never started, all that provgate does."""
    printed, marks = bytearray(), 0
    while marks < HOLDER_MARKS and (piece := os.read(pipe.fileno(), 1 << 16)):
        printed += piece
        marks += piece.count(0)
    return bytes(printed)


@contextmanager
def serving(slot: str, **options: Option) -> Iterator[Release]:
    """Checks what is live in a slot, and keeps its directory whole until the block ends.

    That holds even if another release is activated, and this one is pruned, meanwhile. A refusal is `Refused`."""
    name = text_of(slot)
    command = [*command_line("slot.run", options), "--", name, "/bin/sh", "-c", HOLDER]
    with tempfile.TemporaryFile() as errors:
        try:
            # In a session of its own, it outlasts a Ctrl-C that this process catches.
            holder = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=errors, start_new_session=True)
        except OSError as error:
            raise cannot_start(command[0], error) from error
        assert holder.stdin and holder.stdout
        owner = os.getpid()
        with holder:
            try:
                printed = read_holder(holder.stdout)
            except BaseException:
                holder.terminate()
                raise
            errors.seek(0)
            if printed.count(0) < HOLDER_MARKS:
                status = holder.wait()
                raise error_of(status, parse(printed), errors.read())
            pass_on(errors.read())
            path, fingerprint, label = map(os.fsdecode, printed.split(b"\0")[1:HOLDER_MARKS])
            try:
                yield Release(path, fingerprint, label or None)
            finally:
                # Forked workers have the pipe open too, so closing it would not be enough.
                if os.getpid() == owner:
                    with suppress(BrokenPipeError):
                        holder.stdin.write(b"\n")
