"""A home that an earlier build wrote in format 1 opens whole. format-1-home.json maps each of its
files to its bytes, as Latin-1. Never write that file again: add another beside it."""

import json
from pathlib import Path

import pytest
from support import write


@pytest.fixture(autouse=True)
def earlier_home(gate):
    for name, content in json.loads(Path(__file__).with_name("format-1-home.json").read_text()).items():
        write(gate.home / name, content.encode("latin-1"))


def outcomes(gate):
    return [event["outcome"] for event in gate.json("audit", "log", "prod")["events"]]


def test_its_objects_and_logs_verify(gate):
    gate.run("store", "check")
    gate.run("audit", "verify")
    assert outcomes(gate) == ["activated", "refused", "activated", "activated", "overridden", "deactivated",
                              "activated", "refused"]


@pytest.mark.parametrize("slot, served", [("prod", "adapter_model.safetensors"), ("churn", "checkpoint/model.txt")])
def test_its_slots_are_served_under_their_stored_policies(gate, slot, served):
    """That of prod has a pattern that a policy file may not have."""
    gate.run("slot", "sync", slot)
    gate.run("slot", "check", slot)
    assert (gate.home / "slots" / slot / served).is_file()


def test_its_log_goes_on(gate):
    third = gate.json("audit", "log", "prod")["events"][2]
    gate.run("slot", "rollback", "prod", "--to", 3)
    assert gate.json("audit", "log", "prod")["events"][-1]["active"] == third["active"]
    gate.run("audit", "verify")


def test_a_verifier_that_came_later_only_warns_about_its_events_until_a_policy_names_it(gate):
    write(gate.tmp / "plugins/verifier-new.yaml", {"id": "team.new", "command": ["false"]})
    gate.env["PROVGATE_PLUGIN_PATH"] = str(gate.tmp / "plugins")
    gate.run("slot", "sync", "prod")
    for command in (("check", "prod"), ("rollback", "prod", "--to", 3), ("check", "prod")):
        assert "warn  team.new" in gate.run("slot", *command).out
    gate.run("promote", "prod", "next", status=1)
    naming = write(gate.tmp / "naming.yaml", "version: 1\nverifiers: {team.new: enforce}\n")
    assert "FAIL  team.new" in gate.run("slot", "check", "prod", "--policy", naming, status=1).out
