"""Which policy decides about a slot, and that no slip of a script changes one."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from bundle_fixtures import Project
from release_fixtures import OVERRIDE, Release, events, served, signers
from signature_fixtures import Key
from support import PROVGATE, write


@pytest.fixture
def key(gate):
    return Key(gate.tmp, "ci")


def test_a_slot_that_was_bound_takes_no_change_without_its_binding(gate, key):
    first, second, unsigned = Release(gate, 1, key), Release(gate, 2, key), Release(gate, 3)
    signers(gate, "prod.yaml", key)
    gate.configure("[slot prod]\npolicy = prod.yaml\n")
    for release in (first, second):
        gate.run("activate", "prod", release)
    gate.env["PROVGATE_CONFIG"] = ""
    for command in (("activate", "prod", unsigned), ("slot", "rollback", "prod"), ("slot", "deactivate", "prod")):
        assert "slot unbind prod" in gate.run(*command, status=2).text
    gate.run("slot", "check", "prod")
    gate.run("slot", "sync", "prod")
    assert served(gate) == second.weights and [event["bound"] for event in events(gate)] == [True, True]

    assert "reason" in gate.run("slot", "unbind", "prod", status=2).text
    assert "unbound" in gate.run("slot", "unbind", "prod", "--reason", "a sandbox now").out
    assert "unchanged" in gate.run("slot", "unbind", "prod", "--reason", "again").out
    assert [events(gate)[-1][name] for name in ("action", "active", "reason")] == ["unbind", second.id, "a sandbox now"]
    gate.run("slot", "check", "prod")
    gate.run("slot", "rollback", "prod")
    assert served(gate) == first.weights
    gate.run("activate", "prod", unsigned)
    gate.run("audit", "verify")


@pytest.mark.parametrize("slot, policy", [
    ("cust-a", "ci"), ("cust-eu-1", "production"), ("cust-eu-2", "default"), ("cust-bare", "ci"), ("other", "any.yaml"),
])
def test_the_exact_name_binds_before_the_longest_glob(gate, slot, policy):
    write(gate.tmp / "any.yaml", "version: 1\n")
    gate.configure("[slot cust-eu-*]\npolicy = production\n[slot *]\npolicy = any.yaml\n[slot cust-*]\npolicy = ci\n"
                   "[slot cust-eu-2]\npolicy = default\n[slot cust-bare]\n")
    assert gate.json("activate", slot, Release(gate, 1), status=None)["report"]["policy"]["name"].endswith(policy)


def test_the_output_says_when_a_slot_is_created(gate):
    release = Release(gate, 1)
    assert "created the slot prdo, which is bound to no policy" in gate.run("activate", "prdo", release).out
    assert "created" not in gate.run("activate", "prdo", release).out


@pytest.mark.parametrize("options", [("--policy", "production"), OVERRIDE])
def test_a_dataset_cannot_empty_a_slot(gate, options):
    release, dataset = Release(gate, 1), Project(gate).dataset("add").out.strip()
    gate.run("activate", "prod", release)
    assert "leave the slot empty" in gate.run("activate", "prod", dataset, *options, status=1).text
    assert served(gate) == release.weights


@pytest.mark.parametrize("sink", ["full", "closed pipe", "full report"])
def test_a_rollback_whose_output_is_lost_still_exits_0(gate, sink):
    releases = [Release(gate, seed) for seed in range(3)]
    for release in releases:
        gate.run("activate", "prod", release)
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [PROVGATE, "slot", "rollback", "prod", *(["--output", "/dev/full"] if sink == "full report" else [])],
            stdout={"full": full, "closed pipe": writer}.get(sink, subprocess.DEVNULL), stderr=subprocess.PIPE,
            env=gate.env)
    os.close(writer)
    assert done.returncode == 0 and b"took effect" in done.stderr
    assert served(gate) == releases[1].weights


def test_the_retry_of_a_rollback_that_died_after_its_event_goes_no_further(gate):
    releases = [Release(gate, seed) for seed in range(3)]
    for release in releases:
        gate.run("activate", "prod", release)
    link = gate.home / "slots/prod"
    before = os.readlink(link)
    gate.run("slot", "rollback", "prod")
    link.unlink()
    link.symlink_to(before)
    assert "cut short" in gate.run("slot", "rollback", "prod").out
    assert served(gate) == releases[1].weights and len(events(gate)) == 4


def test_a_check_passes_while_the_slot_is_being_switched(gate):
    ids = [gate.json("activate", "prod", Release(gate, seed))["event"]["active"] for seed in range(2)]

    def switch(offset):
        for turn in range(25):
            gate.run("activate", "prod", ids[(turn + offset) % 2])

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(switch, offset) for offset in range(3)]
        while not all(writer.done() for writer in writers):
            gate.run("slot", "check", "prod")
    for writer in writers:
        writer.result()
