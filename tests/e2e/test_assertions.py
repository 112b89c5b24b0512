"""Assertions on a release's files, on lists, against what is live, and on where a release has been."""

import json

import pytest
from bundle_fixtures import Project
from release_fixtures import OVERRIDE, Release, signers
from signature_fixtures import Key
from support import findings, write

LOSS = "{file: eval.json, fact: /loss, max: 5.2, max_rise: 0.1}"


def policy(gate, *assertions, more=""):
    return write(gate.tmp / "policy.yaml", f"version: 1\nassert: [{', '.join(assertions)}]\n{more}")


def codes(report):
    return [finding["code"] for finding in findings(report.get("report", report))
            if finding["verifier"] == "gate.assert"]


def scored(gate, seed, **scores):
    return Release(gate, seed, files={"eval.json": scores})


@pytest.mark.parametrize("value, demand, holds", [
    ("mit", "none_of: [gpl]", True), ("gpl", "none_of: [gpl]", False), (["mit", "gpl"], "none_of: [gpl]", False),
    ([], "none_of: [gpl]", True), (None, "none_of: [gpl]", False), ({"a": "gpl"}, "none_of: [gpl]", False),
    ("GPL", "none_of: [gpl]", False), ("Q", "subset_of: [q]", False),
    (["q"], "subset_of: [q, v]", True), ("q", "subset_of: [q, v]", True), (["q", "k"], "subset_of: [q, v]", False),
    (None, "subset_of: [q]", False), ([], "subset_of: []", True), ([1.0], "subset_of: [1]", True),
    (5.2, "max: 5.2", True), (5.3, "max: 5.2", False), ("5", "max: 5.2", False),
])
def test_a_value_in_a_file_is_held_to_the_assertion(gate, value, demand, holds):
    path = policy(gate, f"{{file: eval.json, fact: /x, {demand}}}")
    report = gate.json("verify", scored(gate, 1, x=value), "--policy", path, status=0 if holds else 1)
    assert codes(report) == ([] if holds else ["assertion_failed"])


@pytest.mark.parametrize("name, content", [
    ("a/eval.yaml", b"m:\r\n  loss: 1\r\n"), ("eval.json", b'\xef\xbb\xbf{"m": {"loss": 1}}'),
    ("eval.json", '{"m": {"loss": 1}}'.encode("utf-16")),
    ("trainer_state.json", '{"log_history": [{"grad_norm": NaN}, {"grad_norm": Infinity}], "m": {"loss": 1}}'),
])
def test_a_file_is_read_as_people_save_it(gate, name, content):
    gate.run("verify", Release(gate, 1, files={name: content}),
             "--policy", policy(gate, f"{{file: {name}, fact: /m/loss, equals: 1}}"))


@pytest.mark.parametrize("files, code", [
    ({}, "missing_fact"), ({"eval.json": {}}, "missing_fact"),
    ({"eval.json": '{"loss": NaN}'}, "assertion_failed"),
    ({"eval.json": '{"loss": -Infinity}'}, "assertion_failed"),
    pytest.param({"eval.json": '{"loss": 1, "log": [' + "{}," * 250000 + "{}]}"}, "invalid", id="too many objects"),
    ({"eval.json": ""}, "invalid"), ({"eval.json/x": "1"}, "missing_fact"),
])
def test_a_file_that_gives_no_value_refuses(gate, files, code):
    assert codes(gate.json("verify", Release(gate, 1, files=files), "--policy", policy(gate, LOSS), status=1)) == [code]


def test_a_file_that_no_digest_covers_is_not_believed(gate):
    path = policy(gate, LOSS, more="verifiers: {files.lock: advisory}")
    release = scored(gate, 1, loss=9)
    write(release.path / "eval.json", {"loss": 1})
    assert codes(gate.json("verify", release, "--policy", path, status=1)) == ["uncovered_fact"]


def test_a_file_is_found_in_a_bundles_checkpoint(gate):
    bundle = Project(gate).pack()
    gate.run("verify", bundle, "--policy", policy(gate, "{file: config.json, fact: /width, equals: 8}",
                                                  "{file: checkpoint/config.json, fact: /width, equals: 8}"))
    gate.run("verify", bundle, "--policy", policy(gate, "{file: config.json, fact: /width, max: 7}"), status=1)


def test_a_worse_release_does_not_replace_a_better_one(gate):
    gate.configure(f"[slot prod]\npolicy = {policy(gate, LOSS)}\n")
    assert "nothing is live" in gate.run("activate", "prod", scored(gate, 1, loss=0.7)).text
    worse = scored(gate, 2, loss=0.81)
    assert codes(gate.json("verify", worse, "--slot", "prod", status=1)) == ["worse_than_live"]
    assert "0.81, where the live release has 0.7" in gate.run("activate", "prod", worse, status=1).text
    assert "skipped" in gate.run("verify", worse, "--policy", "policy.yaml").text
    gate.run("activate", "prod", scored(gate, 3, loss=0.8))

    gate.run("activate", "prod", scored(gate, 4, loss=0.1))
    gate.run("slot", "rollback", "prod")
    gate.run("slot", "check", "prod")


def test_a_comparison_fails_if_the_live_release_lacks_the_fact(gate):
    gate.run("activate", "prod", Release(gate, 1))
    done = gate.json("activate", "prod", scored(gate, 2, loss=1), "--policy", policy(gate, LOSS), status=1)
    assert codes(done) == ["live_lacks_fact"]


def test_a_bundles_report_is_compared_with_the_live_ones(gate):
    path = policy(gate, "{fact: bundle.eval_report/metrics/auc, max_drop: 0.002}")
    project = Project(gate)
    for auc, status in (0.87, 0), (0.8679, 1), (0.868, 0), (0.99, 0):
        project.report(metrics={"auc": auc})
        gate.run("activate", "prod", project.pack(), "--policy", path, status=status)


def test_after_wants_the_release_to_have_been_live_without_an_override(gate):
    path = policy(gate, more="after: {slot: staging}")
    release = Release(gate, 1)
    assert "skipped" in gate.run("verify", release, "--policy", path).text
    assert codes(gate.json("activate", "prod", release, "--policy", path, status=1)) == ["never_live"]
    gate.run("activate", "staging", release, "--expect", "sha256:" + "0" * 64, *OVERRIDE)
    assert codes(gate.json("activate", "prod", release, "--policy", path, status=1)) == ["never_live"]
    gate.run("activate", "staging", release)
    gate.run("activate", "prod", release, "--policy", path)
    gate.run("slot", "check", "prod")
    path = policy(gate, more="after: {slot: staging, live_for: 1h}")
    assert codes(gate.json("activate", "other", release, "--policy", path, status=1)) == ["live_too_briefly"]


def test_verify_believes_no_fact_from_a_file_that_the_signature_ignores(gate):
    key, release = Key(gate.tmp, "key"), Release(gate, 1, files={"README.md": "---\nlicense: mit\n---\n"})
    gate.run("sign", release, "--key", key.private, "--exclude", "README.md")
    gate.run("verify", release, "--key", key.public, "--policy", policy(gate, "{fact: adapter.rank, max: 2}"))
    check = ["verify", release, "--key", key.public, "--policy", policy(gate, "{fact: model.license, equals: mit}")]
    assert codes(gate.json(*check, status=1)) == ["unsigned_fact"]
    gate.run("sign", release, "--key", key.private, "--replace")
    gate.run(*check)


def test_a_report_that_nobody_signed_meets_no_assertion(gate):
    key, project = Key(gate.tmp, "key"), Project(gate)
    del project.recipe["encoders"]
    gate.run("sign", project.root / "model", "--key", key.private)
    bundle = project.pack()
    gate.run("verify", bundle, "--policy", signers(gate, "p.yaml", key))
    path = signers(gate, "p.yaml", key, more="assert: [{fact: bundle.eval_report/metrics/auc, min: 0.8}]")
    done = gate.json("activate", "prod", bundle, "--policy", path, status=1)
    assert codes(done) == ["unsigned_fact"] and f"provgate sign {bundle} --key" in json.dumps(done)
    gate.run("sign", bundle, "--key", key.private)
    gate.run("activate", "prod", bundle, "--policy", path)


@pytest.mark.parametrize("text, said", [
    ("after: {slot: s, live_for: 1w}", "a duration is"), ("after: {slot: s, live_for: 60}", "a duration is"),
    ("after: {slot: s, live_for: -1h}", "a duration is"), ("after: {slot: s, live_for: }", "has no value"),
    ("after: {slot: s, live: 1h}", "live_for"), ("after: {live_for: 1h}", "slot"), ("after:", "has no value"),
    ("after: {slot: Staging}", "a slot's name"), ("after: {slot: cust-*}", "a slot's name"),
    ("after: {slot: .a}", "a slot's name"), (f"after: {{slot: {'a' * 64}}}", "a slot's name"),
    ("assert: [{file: e.json, fact: loss, max: 1}]", "write /loss"),
    ("assert: [{file: ../e.json, fact: /loss, max: 1}]", "inside the release"),
    ("assert: [{fact: /loss, max: 1}]", "plugin.name"), ("assert: [{fact: adapter.rank, max_raise: 1}]", "max_rise"),
    ("assert: [{fact: adapter.rank, max_drop: }]", "has no value"),
    ("assert: [{fact: adaptor.rank, max: 1}]", "did you mean `adapter`"),
    ("assert: [{fact: adapter.rank, equals_fact: bundel.x}]", "did you mean `bundle`"),
])
def test_policy_check_names_the_line_of_a_fault(gate, text, said):
    done = gate.run("policy", "check", write(gate.tmp / "p.yaml", f"version: 1\n\n{text}\n"), status=2)
    assert "p.yaml:3:" in done.text and said in done.text
