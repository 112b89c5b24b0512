"""An upgrade that works a fact out otherwise takes no live model down.

format-1-facts.json is a home that 0.1.0 wrote, in the form of format-1-home.json. In it, `churn` serves a bundle
under bounds that its checkpoint alone meets, `forced` serves it by an override of a lower one, and `lora` serves a
PiSSA adapter that counted as plain."""

import json
from pathlib import Path

import pytest
from support import findings, write


@pytest.fixture(autouse=True)
def earlier_home(gate):
    for name, content in json.loads(Path(__file__).with_name("format-1-facts.json").read_text()).items():
        write(gate.home / name, content.encode("latin-1"))


def bind(gate, slot, text):
    write(gate.tmp / "p.yaml", f"version: 1\n{text}\n")
    gate.configure(f"[slot {slot}]\npolicy = p.yaml\n")


@pytest.mark.parametrize("slot", ["churn", "forced", "lora"])
def test_the_assertion_only_warns_about_what_is_live(gate, slot):
    gate.run("slot", "sync", slot)
    found = [each for each in findings(gate.json("slot", "check", slot)) if each["verifier"] == "gate.assert"]
    assert found and all(each["tolerated"] for each in found)


def test_a_rollback_hands_that_on_but_a_new_activation_is_refused(gate):
    bind(gate, "churn", "assert: [{fact: files.count, max: 2.0}]")
    bundle = gate.json("audit", "log", "churn")["events"][0]["active"]
    gate.run("slot", "deactivate", "churn")
    gate.run("slot", "rollback", "churn")
    gate.run("slot", "check", "churn")
    assert "files.count" in gate.run("activate", "churn", bundle, status=1).out


def test_an_assertion_that_was_written_since_refuses(gate):
    gate.run("slot", "sync", "churn")
    bind(gate, "churn", "assert: [{fact: files.count, max: 3}]")
    gate.run("slot", "check", "churn", status=1)


def test_an_override_is_still_needed_where_it_was(gate):
    gate.run("slot", "sync", "forced")
    bind(gate, "forced", "assert: [{fact: files.count, max: 1}]\noverride: forbidden")
    gate.run("slot", "check", "forced", status=1)
    bind(gate, "forced", "assert: [{fact: files.count, max: 1}]")
    gate.run("slot", "deactivate", "forced")
    gate.run("slot", "rollback", "forced", status=1)
