"""`slot run`, and which checkouts `store gc` spares."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from bundle_fixtures import Project
from s3_fixtures import wait_for
from support import PROVGATE, age_checkouts, flip, make_adapter

WEIGHTS = "adapter_model.safetensors"


def activate(gate, seed, *options):
    path = make_adapter(gate.tmp / f"adapter-{seed}", seed)
    fingerprint = gate.json("pin", path)["fingerprint"]
    gate.run("activate", "prod", path, *options)
    return fingerprint


def start(gate, *command):
    return subprocess.Popen([PROVGATE, "slot", "run", "prod", "--", *command], env=gate.env, text=True,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def removed(gate):
    return gate.json("store", "gc")["removed_checkouts"]


def test_the_command_gets_the_model_its_fingerprint_and_its_label(gate):
    fingerprint = activate(gate, 0, "--label", "v1")
    script = 'printf "%s\\n" "$1" "$2" "$PROVGATE_MODEL" "$PROVGATE_FINGERPRINT" "$PROVGATE_LABEL"'
    done = gate.run("slot", "run", "prod", "--", "sh", "-c", script, "sh", "--format", "--model={}/x")
    model = (gate.home / "slots/prod").resolve()
    assert done.text.splitlines() == ["--format", f"--model={model}/x", str(model), fingerprint, "v1"]


def test_the_model_of_a_bundle_is_its_checkpoint(gate):
    gate.run("activate", "prod", Project(gate).pack())
    checkpoint = (gate.home / "slots/prod/checkpoint").resolve()
    assert gate.run("slot", "run", "prod", "--", "echo", "{}").out == f"{checkpoint}\n"


def test_the_exit_status_and_signals_pass_through(gate):
    activate(gate, 0)
    gate.run("slot", "run", "prod", "--", "sh", "-c", "exit 42", status=42)
    assert "no-such-program" in gate.run("slot", "run", "prod", "--", "no-such-program", status=2).text
    with start(gate, "sh", "-c", "echo ready; exec cat") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_nothing_runs_on_a_slot_that_fails_its_check(gate):
    activate(gate, 0)
    flip(gate.home / "slots/prod" / WEIGHTS)
    done = gate.run("--format", "json", "slot", "run", "prod", "--", "touch", "ran", status=1)
    assert json.loads(done.out)["verdict"] == "refuse" and not (gate.tmp / "ran").exists()


@pytest.mark.parametrize("first", ["pass", "os.closerange(3, 1000)"], ids=["plain", "closes descriptors"])
def test_the_directory_stays_whole_until_the_command_ends(gate, first):
    activate(gate, 0)
    script = f"import os; {first}; print(flush=True); input(); print(os.listdir(os.environ['PROVGATE_MODEL']))"
    with start(gate, sys.executable, "-c", script) as process:
        process.stdout.readline()
        activate(gate, 1)
        age_checkouts(gate.home)
        gate.run("store", "prune", "--keep", 0, "--older-than", "0s", "--yes")
        assert removed(gate) == 0
        assert WEIGHTS in process.communicate("\n")[0]
    wait_for(lambda: removed(gate) == 1)


def test_gc_spares_what_was_live_in_the_last_hour(gate):
    activate(gate, 0)
    first = (gate.home / "slots/prod").resolve()
    age_checkouts(gate.home)
    activate(gate, 1)
    assert removed(gate) == 0
    os.utime(first, (time.time() - 3500,) * 2)
    assert removed(gate) == 0
    os.utime(first, (time.time() - 3700,) * 2)
    assert removed(gate) == 1 and not first.exists()


def test_a_watcher_clears_its_old_checkouts(gate):
    gate.configure(f"[store]\nurl = {gate.tmp}/shared\n")
    other = gate.tmp / "other"
    for seed in (0, 1):
        activate(gate, seed)
        gate.run("slot", "sync", "--home", other)
    age_checkouts(other)
    command = [PROVGATE, "slot", "sync", "--watch", "--interval", "1", "--home", other]
    with subprocess.Popen(command, env=gate.env, stdout=subprocess.DEVNULL) as watcher:
        try:
            wait_for(lambda: len(list(other.glob("checkouts/[0-9a-f]*"))) == 1)
        finally:
            watcher.kill()
    gate.run("slot", "check", "prod", "--home", other)
