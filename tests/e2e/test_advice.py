"""A newcomer's mistakes: each fault is printed once, and its advice leads to a pass."""

import re
import subprocess
import sys

import pytest
from signature_fixtures import Key
from support import SOURCE, make_adapter, write

SIGNED = "version: 1\nextends: trainer\nverifiers: {signature.signer: {level: required, keys: [%s]}}\n"


@pytest.fixture(autouse=True)
def run(gate):
    subprocess.run([sys.executable, SOURCE / "docs/examples/toy-trainer.py", gate.tmp / "run"], check=True)


def failures(done):
    return re.findall(r"^  FAIL  (\S+)", done.out, re.M)


@pytest.mark.parametrize("policy", ["default", "trainer", "loss.yaml"])
def test_no_evidence_is_one_fault(gate, policy):
    write(gate.tmp / "loss.yaml", "version: 1\nassert: [{file: eval_results.json, fact: /eval_loss, max: 3}]\n")
    done = gate.run("verify", "run", "--policy", policy, status=1)
    assert failures(done) == ["gate.evidence"] and done.out.count("provgate pin") == 1
    assert re.search(r"also .*files\.weights", done.out) and "config.json" not in done.out
    gate.run("pin", "run")
    gate.run("verify", "run", "--policy", policy)


def test_a_missing_signature_is_not_answered_with_pinning(gate):
    policy = write(gate.tmp / "signed.yaml", SIGNED % Key(gate.tmp, "key").public)
    done = gate.run("activate", "prod", "run", "--policy", policy, status=1)
    assert failures(done) == ["signature.signer"] and "provgate pin" not in done.out


def test_a_fault_of_its_own_is_still_printed(gate):
    done = gate.run("verify", "run", "--policy", "production", status=1)
    assert failures(done) == ["files.no-pickle", "gate.evidence"]


def test_files_that_the_lock_left_out_are_one_fault(gate):
    gate.run("pin", "run", "--policy", "trainer")
    done = gate.run("verify", "run", status=1)
    assert failures(done) == ["files.lock"] and "files.coverage" not in done.out
    assert "the --policy or --exclude that `pin` was given" in done.out


def test_one_file_is_told_to_keep_its_lock_elsewhere(gate):
    assert "pin --output FILE" in gate.run("verify", "run/model.safetensors", status=1).out
    gate.run("pin", "run/model.safetensors", "--output", "lock")
    gate.run("verify", "run/model.safetensors", "--lock", "lock")


def test_every_command_names_the_release_that_the_configured_policy_activates(gate):
    whole = gate.json("fingerprint", "run")["fingerprint"]
    gate.configure("policy = trainer\n")
    named = {gate.json(*command)["fingerprint"] for command in
             (["pin", "run"], ["sign", "run", "--key", Key(gate.tmp, "key").private], ["fingerprint", "run"])}
    assert named == {gate.json("activate", "prod", "run")["event"]["active"]} != {whole}
    assert gate.json("fingerprint", "run", "--policy", "default")["fingerprint"] == whole
    assert "training_args.bin" not in gate.run("inspect", "run").out
    assert "training_args.bin" in gate.run("inspect", "run", "--policy", "default").out


def test_a_pass_prints_no_note_that_does_not_matter(gate):
    policy = write(gate.tmp / "steps.yaml", "version: 1\nextends: trainer\nafter: {slot: staging}\n"
                                            "assert: [{file: eval_results.json, fact: /eval_loss, max_rise: 1}]\n")
    gate.run("sign", "run", "--key", Key(gate.tmp, "key").private, "--policy", "trainer")
    staged = gate.run("activate", "staging", "run", "--policy", "trainer").out
    assert "the signer was not checked" in staged and "  note " not in staged
    gate.run("promote", "staging", "prod", "--policy", policy)
    assert "skipped" not in gate.run("slot", "check", "prod").out


@pytest.mark.parametrize("command", [("revoke", "v1", "--reason", "bad"), ("sign", "v1", "--key", "key.pem")])
def test_a_label_in_place_of_a_fingerprint_says_where_to_find_that(gate, command):
    Key(gate.tmp, "key").private.rename(gate.tmp / "key.pem")
    assert "provgate store list" in gate.run(*command, status=2).text


@pytest.mark.parametrize("file, advice", [("trainer_state.json", "not excluded"), ("e.json", "correct the pointer")])
def test_a_missing_file_is_told_from_a_missing_member(gate, file, advice):
    write(gate.tmp / "a" / file, '{"epoch": 1}')
    gate.run("pin", make_adapter(gate.tmp / "a"))
    write(gate.tmp / "p.yaml", f"version: 1\nextends: trainer\nassert: [{{file: {file}, fact: /loss, max: 3}}]")
    assert advice in gate.run("verify", "a", "--policy", "p.yaml", status=1).out


def test_a_fingerprint_may_have_been_taken_with_other_excludes(gate):
    write(make_adapter(gate.tmp / "a") / "notes.txt", "x")
    expected = gate.run("fingerprint", "a", "--exclude", "notes.txt").out.strip()
    assert "another --policy or --exclude" in gate.run("verify", "a", "--expect", expected, status=1).out
    gate.run("verify", "a", "--expect", expected, "--exclude", "notes.txt")
