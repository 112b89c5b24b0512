"""Small releases, and ways to look at slots, for the tests of bindings, promotion and revocation."""

import contextlib
import datetime
import fcntl
import subprocess
from pathlib import Path

from bundle_fixtures import canonical
from s3_fixtures import wait_for
from support import PROVGATE, Gate, digest, make_adapter, write

WEIGHTS = "adapter_model.safetensors"
OVERRIDE = ("--allow-mismatch", "--reason", "hotfix")


class Release:
    """A pinned adapter, signed by each of `keys`."""

    def __init__(self, gate, seed, *keys, name=None, files=()):
        self.path = make_adapter(gate.tmp / (name or f"release-{seed}"), seed)
        for path, content in dict(files).items():
            write(self.path / path, content)
        self.id = gate.json("pin", self.path)["fingerprint"]
        self.weights = (self.path / WEIGHTS).read_bytes()
        for key in keys:
            gate.run("sign", self.path, "--key", key.private)

    def __str__(self):
        return str(self.path)


def signers(gate, name, *keys, more=""):
    """Writes a policy that wants one of these signers."""
    listed = ", ".join(str(key.public) for key in keys)
    rule = f"version: 1\nverifiers:\n  signature.signer: {{level: required, keys: [{listed}]}}\n"
    return write(gate.tmp / name, rule + more)


def machine(gate, name):
    """Another home and cache, with the same configuration."""
    other = Gate(gate.tmp / name)
    other.tmp.mkdir()
    other.env = {**gate.env, **other.env, "AWS_MAX_ATTEMPTS": "1"}
    return other


def served(gate, slot="prod"):
    path = gate.home / "slots" / slot
    return (path / WEIGHTS).read_bytes() if path.exists() else None


def events(gate, slot="prod"):
    return gate.json("audit", "log", slot)["events"]


def write_log(gate, slot, rows):
    """Writes a slot's log from rows of (minutes ago, subject, outcome)."""
    previous = active = None
    for sequence, (minutes, subject, outcome) in enumerate(rows, 1):
        active = active if outcome == "refused" else subject
        time = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=minutes)
        text = canonical({
            "type": "provgate.event.v1", "slot": slot, "sequence": sequence, "previous": previous,
            "action": "activate" if subject else "deactivate", "outcome": outcome, "subject": subject, "active": active,
            "allow_mismatch": outcome == "overridden", "actor": "test", "time": time.isoformat(),
        })
        previous = digest(write(gate.home / f"store/slots/{slot}/{sequence:012}", text).read_bytes())


@contextlib.contextmanager
def held_before_its_event(gate, *command, slot="prod"):
    """Runs the body while the command has passed the gate and waits for its home's lock on the slot."""
    path = gate.home / f"state/{slot}.lock"
    with open(path, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen([PROVGATE, *map(str, command)], env=gate.env, cwd=gate.tmp, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

        def is_waiting():
            with contextlib.suppress(OSError):
                return any(fd.resolve() == path.resolve() for fd in Path(f"/proc/{process.pid}/fd").iterdir())

        try:
            wait_for(lambda: process.poll() is not None or is_waiting())
            yield process
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)
            process.said = process.communicate(timeout=120)[0]
