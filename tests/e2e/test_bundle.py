"""Verifying, activating, showing, comparing and tracing bundles."""

import json
import shutil
import subprocess

import pytest
from bundle_fixtures import Project, gate_result, object_path, pins, store_document, tree_fingerprint
from signature_fixtures import Key
from support import SOURCE, findings, flip, make_adapter, write


@pytest.fixture
def project(gate):
    return Project(gate)


def failures(report):
    return {(finding["verifier"], finding.get("path")) for finding in findings(report)}


def events(gate, slot):
    return gate.json("audit", "log", slot)["events"]


def score_file(gate, slot="prod", **members):
    stamp = json.loads(gate.run("slot", "stamp", slot).out)
    return write(gate.tmp / "score.json", {"score": 0.4, "event_cursor": 184502, **stamp, **members})


def test_a_slot_serves_the_model_and_its_stamp_but_not_the_data(gate, project):
    bundle, model = project.pack(), tree_fingerprint(project.root / "model")
    shutil.rmtree(project.root)
    gate.run("activate", "prod", bundle, "--policy", "production")
    served = gate.home / "slots/prod"
    assert sorted(path.name for path in served.iterdir()) == ["bundle.json", "checkpoint", "encoders", "stamp.json"]
    assert tree_fingerprint(served / "checkpoint") == model
    assert (served / "bundle.json").read_bytes() == object_path(gate, bundle).read_bytes()
    stamp = {"bundle_id": bundle, "model_fingerprint": model}
    assert json.loads((served / "stamp.json").read_text()) == json.loads(gate.run("slot", "stamp", "prod").out) == stamp
    gate.run("slot", "check", "prod")


def test_one_flipped_bit_in_any_object_refuses_by_its_place_and_packing_again_repairs_it(gate, project):
    gate.run("pin", project.root / "model")
    project.write("fraud.sql", "select 1")
    project.recipe["dataset"]["label_sets"]["fraud"] = "fraud.sql"
    bundle = project.pack()
    pinned = pins(gate, bundle)
    assert {"evidence/self/provgate.lock", "dataset/label_sets/fraud/fraud.sql"} < set(pinned)
    for place, fingerprint in pinned.items():
        flip(object_path(gate, fingerprint), -2)
        assert ("gate.objects", place or bundle) in failures(gate.json("activate", "prod", bundle, status=1)["report"])
        assert not (gate.home / "slots/prod").exists()
        assert project.pack() == bundle
    gate.run("activate", "prod", bundle)


def test_a_live_bundle_that_was_damaged_and_packed_again_serves_the_pinned_bytes(gate, project):
    bundle = project.pack()
    gate.run("activate", "prod", bundle)
    flip(object_path(gate, pins(gate, bundle)["checkpoint/model.onnx"]))
    flip(gate.home / "slots/prod/checkpoint/model.onnx")
    assert "checkpoint/model.onnx" in gate.run("slot", "check", "prod", status=1).text
    project.pack()
    gate.run("activate", "prod", bundle)
    assert tree_fingerprint(gate.home / "slots/prod/checkpoint") == tree_fingerprint(project.root / "model")


def test_the_deepest_report_that_packs_can_be_activated(gate, project):
    project.write("eval.json", '{"a":' * 101 + "1" + "}" * 101)
    assert "100 levels" in project.refusal()
    project.write("eval.json", '{"a":' * 100 + "1" + "}" * 100)
    gate.run("activate", "prod", project.pack())


def test_every_mismatch_is_reported_with_both_digests(gate, project):
    bundle = project.pack()
    pinned = pins(gate, bundle)
    places = {"checkpoint/model.onnx", "dataset/label_sets/churn", "dataset/data/part-0.bin", "encoders/country.txt"}
    for place in places:
        flip(object_path(gate, pinned[place]))
    found = [each for each in findings(gate.json("verify", bundle, status=1)) if each["verifier"] == "gate.objects"]
    assert {each["path"] for each in found} == places
    assert all(each["expected"] == pinned[each["path"]] != each["actual"] for each in found)


def test_a_mismatch_goes_live_only_with_a_recorded_reason(gate, project):
    bundle = project.pack()
    flip(object_path(gate, pins(gate, bundle)["encoders/country.txt"]))
    gate.run("activate", "prod", bundle, status=1)
    gate.run("activate", "prod", bundle, "--allow-mismatch", status=2)
    gate.run("activate", "prod", bundle, "--allow-mismatch", "--reason", "hand fix", "--policy", "production", status=1)
    gate.run("activate", "prod", bundle, "--allow-mismatch", "--reason", "hand fix")
    last = events(gate, "prod")[-1]
    assert (last["outcome"], last["reason"], last["active"]) == ("overridden", "hand fix", bundle)
    text = gate.run("trace", score_file(gate), status=1).out
    assert "overridden: hand fix" in text and "encoders/country.txt" in text


def test_a_missing_object_cannot_be_overridden(gate, project):
    bundle = project.pack()
    object_path(gate, pins(gate, bundle)["dataset/leakage_policy"]).unlink()
    done = gate.run("activate", "prod", bundle, "--allow-mismatch", "--reason", "urgent", status=1)
    assert "dataset/leakage_policy" in done.text


def test_a_swapped_report_gives_no_facts(gate, project):
    bundle = project.pack()
    stored = object_path(gate, pins(gate, bundle)["eval_report"])
    stored.chmod(0o644)
    stored.write_text('{"metrics":{"auc":0.99}}')
    report = gate.json("verify", bundle, status=1)
    assert ("gate.objects", "eval_report") in failures(report)
    assert "bundle.eval_report" not in report["targets"][0]["facts"]


@pytest.mark.parametrize("member, document, verifier", [
    ("eval_report", {"gates": [gate_result("auc", "blocking", False)]}, "bundle.gates"),
    ("eval_report", {"gates": [gate_result("drift", "advisory", False)]}, "bundle.gates"),
    ("eval_report", {"checkpoint_fingerprint": "sha256:" + "2" * 64}, "bundle.report"),
    ("eval_report", None, "bundle.report"),
    ("run_config", {"epochs": 3}, "bundle.seed"),
])
def test_the_rules_hold_for_a_bundle_that_was_not_packed(gate, project, member, document, verifier):
    honest = gate.json("bundle", "show", project.pack())["document"]
    forged = store_document(gate, {**honest, f"{member}_fingerprint": store_document(gate, document)})
    assert (verifier, member) in failures(gate.json("verify", forged, status=1))


@pytest.mark.parametrize("members", [{"eval_report_fingerprint": None}, {"extra_fingerprint": "sha256:" + "3" * 64}])
def test_a_malformed_bundle_is_refused(gate, project, members):
    forged = store_document(gate, {**gate.json("bundle", "show", project.pack())["document"], **members})
    assert "malformed bundle" in gate.run("verify", forged, status=1).text
    assert "malformed bundle" in gate.run("bundle", "show", forged, status=1).text


@pytest.mark.parametrize("assertion, status", [
    ("{fact: bundle.eval_report/metrics/auc, min: 0.8}", 0),
    ("{fact: bundle.eval_report/metrics/auc, min: 0.87}", 0),
    ("{fact: bundle.eval_report/metrics/auc, min: 0.9}", 1),
    ("{fact: bundle.eval_report/metrics/f1, min: 0.1}", 1),
    ("{fact: bundle.run_config/seed, equals: 7}", 0),
    ("{fact: bundle.dataset/cursors/events, min: 200000}", 1),
    ("{fact: bundle.tokenizer_version, one_of: [v3]}", 0),
])
def test_a_policy_can_assert_on_what_a_bundle_pins(gate, project, assertion, status):
    policy = project.write("policy.yaml", f"version: 1\nassert:\n  - {assertion}\n")
    gate.run("verify", project.pack(), "--policy", policy, status=status)


def test_an_incomplete_bundle_warns_by_default_and_is_refused_by_the_strict_policies(gate, project):
    project.recipe = {"checkpoint": "model", "eval_report": {"metrics": {}}}
    bundle = project.pack()
    assert [each["verifier"] for each in findings(gate.json("verify", bundle))] == ["bundle.complete"] * 3
    for policy in "production", "ci":
        assert "pins no dataset" in gate.run("verify", bundle, "--policy", policy, status=1).text


def test_the_other_verifiers_judge_the_checkpoint_with_its_stored_evidence(gate, project):
    gate.run("pin", make_adapter(project.root / "adapter", rank=4))
    project.recipe = {"checkpoint": "adapter", "encoders": "encoders", "eval_report": {}}
    bundle = project.pack()
    shutil.rmtree(project.root)
    policy = "version: 1\nverifiers: {files.lock: required}\nassert: [{fact: adapter.rank, max: %d}]\n"
    gate.run("verify", bundle, "--policy", write(gate.tmp / "p.yaml", policy % 4))
    gate.run("verify", bundle, "--policy", write(gate.tmp / "p.yaml", policy % 2), status=1)


def test_the_files_verifiers_judge_the_encoders(gate, project):
    project.write("encoders/scaler.pkl", b"\x80\x04K\x01.")
    report = gate.json("verify", project.pack(), "--policy", "production", status=1)
    assert failures(report) == {("files.no-pickle", "encoders/scaler.pkl")}


def test_a_dataset_verifies_on_its_own(gate, project):
    dataset = project.dataset("add").out.strip()
    gate.run("verify", dataset)
    flip(object_path(gate, pins(gate, dataset)["data/part-0.bin"]))
    assert ("gate.objects", "data/part-0.bin") in failures(gate.json("verify", dataset, status=1))


def test_show_draws_the_pins_and_marks_a_damaged_one(gate, project):
    bundle = project.pack()
    pinned = pins(gate, bundle)
    lines = gate.run("bundle", "show", bundle[:15]).out.splitlines()
    assert lines[0] == f"bundle  {bundle}"
    assert f"│   │   └── churn  {pinned['dataset/label_sets/churn']}" in lines
    assert "├── tokenizer_version  v3" in lines and "│   │   ├── events  184467" in lines
    flip(object_path(gate, pinned["dataset"]))
    assert "damaged" in gate.run("bundle", "show", bundle, status=1).out
    assert "not a bundle" in gate.run("bundle", "show", pinned["run_config"], status=1).text


def test_diff_names_only_the_seed_when_only_the_seed_changed(gate, project):
    before = project.pack()
    assert gate.json("bundle", "diff", before, before)["changes"] == []
    project.write("run.json", {"learning_rate": 3e-4, "seed": 8})
    assert gate.run("bundle", "diff", before, project.pack()).out == "run_config/seed: 7 -> 8\n"


def test_diff_follows_every_kind_of_pin_to_the_member_or_file(gate, project):
    project.write("run.json", {"seed": 7, "layers": [1, 2, 3], "dropout": None, "lr": 0.1})
    before = project.pack()
    project.write("run.json", {"seed": 7, "layers": [1, 9, 2, 3], "lr": 0.2})
    project.write("contract.yaml", "version: 4\n")
    project.write("data/part-1.bin", b"more")
    project.write("encoders/country.txt", "de\n")
    project.recipe["tokenizer_version"] = "v4"
    project.recipe["dataset"]["label_sets"]["fraud"] = {"window_days": 7}
    del project.recipe["dataset"]["cursors"]["orders"]
    after = project.pack()
    old, new = (pins(gate, bundle)["encoders/country.txt"] for bundle in (before, after))
    assert gate.run("bundle", "diff", before, after).out.splitlines() == [
        "dataset/cursors/orders: removed",
        "dataset/schema_contract/version: 3 -> 4",
        "dataset/label_sets/fraud: added",
        "dataset/data/part-1.bin: added",
        f"encoders/country.txt: {old} -> {new}",
        "tokenizer_version: v3 -> v4",
        "run_config/dropout: removed",
        "run_config/layers/1: added",
        "run_config/lr: 0.1 -> 0.2",
    ]


def test_many_changes_in_one_pin_do_not_hide_another(gate, project):
    before = project.pack()
    project.write("run.json",
                  {"seed": 7, "learning_rate": 0.0003, **{f"\x1b[2J{index}": index for index in range(500)}})
    project.report(note="x")
    after = project.pack()
    text = gate.run("bundle", "diff", before, after).out
    assert text.endswith("run_config: and 450 more, which --format json lists\neval_report/note: added\n")
    assert "\x1b" not in text
    assert len(gate.json("bundle", "diff", before, after)["changes"]) == 501


def test_trace_gives_the_pins_the_cursors_and_each_time_the_bundle_was_live(gate, project):
    first = project.pack()
    project.recipe["tokenizer_version"] = "v4"
    gate.run("activate", "prod", first)
    score = score_file(gate)
    gate.run("activate", "prod", project.root / "model", status=1)
    gate.run("activate", "prod", project.pack())
    gate.run("slot", "rollback", "prod")
    gate.run("activate", "staging", first)
    gate.run("slot", "deactivate", "staging")

    traced = gate.json("trace", score)
    prod, staging = ([event["time"] for event in events(gate, slot)] for slot in ("prod", "staging"))
    assert [(each["slot"], each["sequence"], each["from"], each["until"]) for each in traced["live"]] == [
        ("prod", 1, prod[0], prod[2]), ("prod", 4, prod[3], None), ("staging", 1, *staging)]
    assert (traced["verdict"], traced["event_cursor"]) == ("pass", 184502)
    assert traced["dataset_cursors"] == project.recipe["dataset"]["cursors"]
    text = gate.run("trace", "-", input=score.read_bytes()).out
    assert all(word in text for word in [*pins(gate, first).values(), "184502", "184467", prod[0], "until now"])


@pytest.mark.parametrize("name, encoding", [("score.json", "utf-16"), ("score.jsonl", "utf-8-sig"), ("-", "utf-8")])
def test_trace_takes_a_score_as_python_and_powershell_write_it(gate, project, name, encoding):
    gate.run("activate", "prod", project.pack())
    cursor = ['"[NaN] 😀\\', float("nan"), 7]
    score = score_file(gate, score=float("nan"), logits=[float("inf"), float("-inf")], event_cursor=cursor)
    saved = write(gate.tmp / name, (score.read_text() + "\r\n\r\n").encode(encoding))
    assert gate.json("trace", name, input=saved.read_bytes())["event_cursor"] == [cursor[0], None, 7]


def test_trace_says_when_a_bundle_was_never_live(gate, project):
    score = {"bundle_id": project.pack(), "model_fingerprint": tree_fingerprint(project.root / "model")}
    assert "never" in gate.run("trace", "--inline", json.dumps(score)).out


@pytest.mark.parametrize("members, cause", [
    ({"model_fingerprint": "sha256:" + "4" * 64}, "but its bundle pins"),
    ({"bundle_id": "sha256:" + "5" * 64}, "5" * 64),
    ({"bundle_id": None}, "bundle_id: must be"),
])
def test_trace_refuses_a_score_that_leads_nowhere(gate, project, members, cause):
    gate.run("activate", "prod", project.pack())
    text = gate.run("trace", score_file(gate, **members), status=1).text
    assert "score.json:1:" in text and cause in text


def test_the_example_runs_and_its_dataset_is_the_one_in_its_manifest(gate):
    example, work = SOURCE / "docs/examples/churn", gate.tmp / "example"
    done = subprocess.run(["sh", example / "run.sh", work], env=gate.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "until now" in done.stdout and "run_config/seed: 7 -> 8" in done.stdout

    manifest = json.loads((example / "manifest.json").read_text())
    for generation in "build", "again":
        assert tree_fingerprint(work / generation / "data") == manifest["dataset"]["data_fingerprint"]
        assert (work / generation / "manifest.json").read_bytes() == (example / "manifest.json").read_bytes()
    traced = gate.json("trace", work / "score.json", "--home", work / "home")
    assert traced["bundle"]["document"]["dataset_fingerprint"] == manifest["fingerprint"]


def test_a_required_signer_must_cover_all_that_a_bundle_serves(gate, project):
    key = Key(gate.tmp, "release")
    gate.run("sign", project.root / "model", "--key", key.private)
    done = gate.json("activate", "prod", project.pack(), "--key", key.public, status=1)
    assert failures(done["report"]) == {("gate.signed", "encoders/country.txt")}
    del project.recipe["encoders"]
    gate.run("activate", "prod", project.pack(), "--key", key.public)
