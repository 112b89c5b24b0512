"""One team's releases from training to pruning, on machines that share a directory or a bucket."""

import pytest
from bundle_fixtures import Project, tree_fingerprint
from model_fixtures import field, onnx
from release_fixtures import OVERRIDE, events, machine
from signature_fixtures import Key
from support import write

PRODUCTION = """version: 1
extends: production
verifiers:
  signature.signer:
    level: required
    all_of: [{keys: [%s.pub]}, {keys: [ana.pub, raj.pub, kim.pub], threshold: 2}]
assert:
  - {fact: bundle.eval_report/metrics/auc, min: 0.8, max_drop: 0.002}
after: {slot: staging}
"""
STAGING = "version: 1\nverifiers:\n  signature.signer: {level: required, keys: [ci.pub, ci2.pub]}\n"


class Team:
    """CI packs and signs, approvers sign on a laptop, an operator changes the slots, and a server follows."""

    def __init__(self, gate, url):
        self.keys = {name: Key(gate.tmp, name) for name in ("ci", "ci2", "ana", "raj", "kim")}
        self.policy = write(gate.tmp / "prod.yaml", PRODUCTION % "ci")
        write(gate.tmp / "staging.yaml", STAGING)
        gate.configure(f"[store]\nurl = {url}\n[slot staging]\npolicy = staging.yaml\n"
                       "[slot prod]\npolicy = prod.yaml\n")
        names = "ci", "laptop", "ops", "server"
        self.ci, self.laptop, self.ops, self.server = (machine(gate, name) for name in names)
        self.projects = {}

    def train(self, name, auc):
        project = self.projects[name] = Project(self.ci, name)
        project.write("model/model.onnx", onnx(field(10, name)))
        project.report(metrics={"auc": auc})
        release = project.pack()
        self.sign(self.ci, release, "ci")
        return release

    def sign(self, where, release, *names):
        for name in names:
            where.run("sign", release, "--key", self.keys[name].private)

    def stage(self, name, auc):
        release = self.train(name, auc)
        self.ci.run("activate", "staging", release, "--label", name)
        return release

    def ship(self, name, auc):
        release = self.stage(name, auc)
        self.sign(self.laptop, release, "ana", "kim")
        self.ops.run("promote", "staging", "prod")
        return release

    def serves(self, name):
        self.server.run("slot", "sync", "prod")
        self.server.run("slot", "check", "prod")
        return (tree_fingerprint(self.server.home / "slots/prod/checkpoint")
                == tree_fingerprint(self.projects[name].root / "model"))


@pytest.mark.parametrize("store", ["directory", "bucket"])
def test_from_training_to_pruning(gate, request, store):
    team = Team(gate, request.getfixturevalue("bucket").url if store == "bucket" else gate.tmp / "shared")
    ops = team.ops

    # It needs CI's signature, a stay in staging and two approvers.
    v1 = team.train("v1", 0.85)
    team.sign(team.laptop, v1, "ana", "raj")
    assert "staging" in ops.run("activate", "prod", v1, status=1).out
    team.ci.run("activate", "staging", v1, "--label", "v1")
    ops.run("promote", "staging", "prod")
    v2 = team.stage("v2", 0.87)
    team.sign(team.laptop, v2, "ana")
    assert "signature.signer" in ops.run("promote", "staging", "prod", status=1).out
    team.sign(team.laptop, v2, "raj")
    ops.run("verify", v2, "--slot", "prod")
    ops.run("promote", "staging", "prod")
    assert team.serves("v2")

    # A worse model is refused, and so is the same one with a better number in its report.
    worse = team.stage("v3", 0.86)
    team.sign(team.laptop, worse, "ana", "raj")
    ops.run("promote", "staging", "prod", status=1)
    assert "auc" in events(ops)[-1]["cause"]
    team.projects["v3"].report(metrics={"auc": 0.99})
    forged = team.projects["v3"].pack()
    for slot in ("staging", "prod"):
        ops.run("activate", slot, forged, status=1)

    # Two later releases turn out bad. The rollback passes over both.
    v4, v5 = team.ship("v4", 0.88), team.ship("v5", 0.89)
    assert team.serves("v5")
    ops.run("revoke", v4, "--reason", "leaked labels")
    assert ops.json("revoke", v5, "--reason", "leaked labels")["live"] == ["prod", "staging"]
    team.server.run("slot", "check", "prod", status=1)
    ops.run("slot", "rollback", "prod")
    assert team.serves("v2") and ops.json("slot", "show", "prod")["label"] == "v2"
    ops.run("activate", "staging", v4, *OVERRIDE, status=1)

    # CI's key is replaced. What it signed counts again once the new key has signed it.
    ops.run("revoke", "--key", team.keys["ci"].public, "--reason", "rotated")
    write(team.policy, PRODUCTION % "ci2")
    team.server.run("slot", "check", "prod", status=1)
    ops.run("slot", "rollback", "prod", status=1)
    for release in (v1, v2):
        team.sign(team.ci, release, "ci2")
    assert team.serves("v2")
    ops.run("slot", "rollback", "prod")
    assert team.serves("v1")

    # Pruning keeps what is live, and the whole record.
    ops.run("activate", "staging", v2)
    ops.run("store", "prune", "--keep", 1, "--older-than", "0s", "--yes")
    assert "was pruned" in ops.run("slot", "rollback", "staging", "--to", 3, status=1).text
    ops.run("store", "check")
    assert team.serves("v1")
    ops.run("slot", "check", "staging")
    auditor = machine(gate, "auditor")
    auditor.run("audit", "verify")
    assert "auc" in auditor.run("audit", "show", "prod", 5).out
    assert [event["label"] for event in events(auditor) if event["outcome"] == "activated"] == [
        "v1", "v2", "v4", "v5", "v2", "v1"]
