"""The policies that judge a past event, and that `verify --slot` and `activate` are one decision."""

import pytest
from bundle_fixtures import Project
from release_fixtures import OVERRIDE, Release, events, served, signers
from signature_fixtures import Key
from support import findings, flip, write

AGAIN = [("slot", "check", "prod"), ("slot", "sync", "prod"), ("slot", "rollback", "prod")]


@pytest.fixture
def keys(gate):
    return Key(gate.tmp, "old"), Key(gate.tmp, "new")


def files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", AGAIN)
def test_a_key_that_left_the_configured_policy_no_longer_counts(gate, keys, command):
    signers(gate, "site.yaml", *keys)
    gate.configure("policy = site.yaml\n")
    for seed in range(2):
        gate.run("activate", "prod", Release(gate, seed, keys[0]))
    signers(gate, "site.yaml", keys[1])
    said = gate.run(*command, status=1).out
    assert "signature.signer" in said and "site.yaml" in said and "PASS" not in said


def test_the_stored_policy_holds_beside_a_laxer_configured_one(gate, keys):
    strict = write(gate.tmp / "strict.yaml", "version: 1\noverride: forbidden\n")
    gate.configure("policy = default\n")
    first, second = Release(gate, 1), Release(gate, 2)
    gate.run("activate", "prod", first, "--policy", strict)
    gate.run("activate", "prod", second)
    gate.run("slot", "rollback", "prod")
    report = gate.json("slot", "check", "prod")
    assert report["policy"]["stored_with_event"] == 3 and report["targets"][1]["policy"]["name"] == "default"
    assert events(gate)[2]["policy"] == events(gate)[0]["policy"]
    assert "the copy stored with event 3" in gate.run("slot", "check", "prod").out


def test_an_override_of_both_policies_lasts_for_check(gate):
    write(gate.tmp / "site.yaml", "version: 1\n")
    gate.configure("policy = site.yaml\n")
    damaged = Release(gate, 1)
    flip(damaged.path / "adapter_model.safetensors")
    gate.run("activate", "prod", damaged, *OVERRIDE)
    gate.run("activate", "prod", Release(gate, 2))
    write(gate.tmp / "site.yaml", "version: 1\nassert: [{fact: files.count, max: 1}]\n")
    gate.run("slot", "rollback", "prod", status=1)
    gate.run("slot", "rollback", "prod", *OVERRIDE)
    gate.run("slot", "check", "prod")


def test_check_tries_another_policy_on_what_is_live(gate, keys):
    gate.configure("[slot prod]\npolicy = default\n")
    gate.run("activate", "prod", Release(gate, 1, keys[0]))
    gate.run("slot", "check", "prod", "--policy", signers(gate, "old.yaml", keys[0]))
    gate.run("slot", "check", "prod", "--policy", signers(gate, "new.yaml", keys[1]), status=1)
    assert len(events(gate)) == 1


def test_verify_for_a_slot_gives_the_verdict_of_activate_and_changes_nothing(gate, keys):
    signers(gate, "prod.yaml", keys[0])
    gate.configure("[slot prod]\npolicy = prod.yaml\n")
    signed, unsigned, dataset = Release(gate, 1, keys[0]), Release(gate, 2), Project(gate).dataset("add").out.strip()
    gate.run("activate", "dev", signed)
    (signed.path / "model.sig").unlink()  # the stored signature still counts
    for target, status in ((signed, 0), (unsigned, 1), (dataset, 1)):
        before = files(gate.home)
        gate.run("verify", target, "--slot", "prod", status=status)
        assert files(gate.home) == before
        gate.run("activate", "prod", target, status=status)
    assert len(gate.json("verify", signed, unsigned, "--slot", "prod", status=1)["targets"]) == 2
    assert "is bound" in gate.run("verify", unsigned, "--slot", "prod", "--policy", "default", status=2).text
    gate.env["PROVGATE_CONFIG"] = ""
    assert "unbind" in gate.run("verify", unsigned, "--slot", "prod", status=2).text


@pytest.mark.parametrize("section", ["", "[slot prod]\n"])
def test_a_rollback_that_would_serve_an_excluded_file_is_refused(gate, section):
    write(gate.tmp / "site.yaml", "version: 1\n")
    gate.configure(f"{section}policy = site.yaml\n")
    gate.run("activate", "prod", Release(gate, 1, files={"notes.txt": "private"}))
    clean = Release(gate, 2)
    gate.run("activate", "prod", clean)
    write(gate.tmp / "site.yaml", "version: 1\nexclude: ['*.txt']\n")
    for options in ((), OVERRIDE):
        report = gate.json("slot", "rollback", "prod", *options, status=1)["report"]
        assert "notes.txt" in [finding.get("path") for finding in findings(report)]
    assert served(gate) == clean.weights


def test_what_was_left_out_at_activation_is_not_missed_later(gate):
    release = Release(gate, 1, files={"notes.txt": "private"})
    gate.run("activate", "staging", release, "--exclude", "*.txt")
    gate.run("promote", "staging", "prod")
    gate.run("activate", "prod", Release(gate, 2))
    for command in reversed(AGAIN):
        gate.run(*command)
    assert served(gate) == release.weights and not (gate.home / "slots/prod/notes.txt").exists()


def test_check_with_no_name_checks_every_slot(gate):
    assert "nothing is live" in gate.run("slot", "check", status=1).text
    for seed, slot in enumerate(("a", "b", "c", "idle")):
        gate.run("activate", slot, Release(gate, seed), "--policy", "ci" if slot == "b" else "default")
    gate.run("slot", "deactivate", "idle")
    report = gate.json("slot", "check")
    assert [target["slot"] for target in report["targets"]] == ["a", "b", "c"]
    assert " in b (policy ci)" in gate.run("slot", "check").out
    flip(gate.home / "slots/b/adapter_model.safetensors")
    (gate.home / "slots/c").unlink()
    for note in gate.home.glob("state/*/c.served"):
        note.unlink()
    report = gate.json("slot", "check", status=1)
    assert [report["verdict"], *(each["verdict"] for each in report["targets"])] == ["refuse", "pass", *["refuse"] * 2]
