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
