"""`bundle pack` and the dataset commands."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from bundle_fixtures import Project, fingerprint, gate_result, object_path, pins, stored_keys, tree_fingerprint
from support import VECTORS, Gate, flip, make_adapter


@pytest.fixture
def project(gate):
    return Project(gate)


def test_the_id_is_the_fingerprint_of_the_documented_form(project):
    dataset = {
        "type": "provgate.dataset.v1",
        "cursors": {"events": 184467, "orders": "0/16B3748"},
        "schema_contract_fingerprint": fingerprint({"version": 3}),
        "leakage_policy_fingerprint": fingerprint({"embargo_days": 14}),
        "label_set_fingerprints": {"churn": fingerprint({"window_days": 30})},
        "data_fingerprint": tree_fingerprint(project.root / "data"),
    }
    project.recipe["acknowledge"] = {}
    assert project.pack() == fingerprint({
        "type": "provgate.bundle.v1",
        "checkpoint_fingerprint": tree_fingerprint(project.root / "model"),
        "dataset_fingerprint": fingerprint(dataset),
        "encoders_fingerprint": tree_fingerprint(project.root / "encoders"),
        "tokenizer_version": "v3",
        "run_config_fingerprint": fingerprint({"seed": 7, "learning_rate": 0.0003}),
        "eval_report_fingerprint": fingerprint(json.loads((project.root / "eval.json").read_text())),
    })


def test_the_vector_packs_to_its_pins(gate):
    expected = json.loads((VECTORS / "bundle/pins.json").read_text())
    assert gate.run("bundle", "pack", VECTORS / "bundle/recipe.json").out == expected[""] + "\n"
    assert pins(gate, expected[""]) == expected


def test_the_id_depends_on_neither_the_path_nor_the_store(project, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    assert project.pack() == project.pack() == Project(Gate(tmp_path / "elsewhere"), "moved").pack()


def test_stored_fingerprints_and_inline_documents_stand_in_for_paths(gate, project):
    bundle = project.pack()
    pinned = pins(gate, bundle)
    shutil.rmtree(project.root)
    recipe = {name: pinned[name] for name in ("checkpoint", "encoders", "eval_report", "dataset")}
    recipe |= {"tokenizer_version": "v3", "run_config": {"learning_rate": 3e-4, "seed": 7}}
    assert gate.json("bundle", "pack", "--inline", json.dumps(recipe))["bundle_id"] == bundle
    recipe["dataset"] = {**project.recipe["dataset"], "schema_contract": pinned["dataset/schema_contract"][:20],
                         "leakage_policy": {"embargo_days": 14}, "label_sets": {"churn": {"window_days": 30}},
                         "data": pinned["dataset/data"]}
    assert gate.run("bundle", "pack", "-", input=json.dumps(recipe).encode()).out.strip() == bundle


@pytest.mark.parametrize("member, damaged",
                         [("checkpoint", "checkpoint/model.onnx"), ("dataset", "dataset/data/part-0.bin")])
def test_a_damaged_stand_in_is_refused(gate, project, member, damaged):
    pinned = pins(gate, project.pack())
    flip(object_path(gate, pinned[damaged]))
    project.recipe |= {member: pinned[member], "tokenizer_version": "v4"}
    assert damaged.split("/")[-1] in project.refusal()


@pytest.mark.parametrize("member, other, cause", [
    ("checkpoint", "run_config", "tree"), ("dataset", "checkpoint", "not a dataset"),
    ("eval_report", "encoders", "not a document"), ("run_config", "encoders/country.txt", "not a document"),
])
def test_a_stand_in_of_the_wrong_kind_is_refused(gate, project, member, other, cause):
    project.recipe[member] = pins(gate, project.pack())[other]
    assert cause in project.refusal()


@pytest.mark.parametrize("line, cause", [
    ("encoder: encoders", 'the nearest is "encoders"'),
    ("checkpoint: model", "repeated key"),
    ("encoders: nowhere", "nowhere"),
    ("run_config: nowhere.json", "nowhere.json"),
    ("run_config: churn.json", '"seed"'),
    ("run_config: {seed: null}", '"seed"'),
    ("encoders:", "left empty"),
    ("tokenizer_version:", "left empty"),
    ("run_config: s3://bucket/run.json", "download it"),
    ("dataset: {cursors: , data: data}", "dataset/cursors: is left empty"),
    ("dataset: {label_sets: , data: data}", "dataset/label_sets: is left empty"),
    ("run_config: encoders/country.txt", "the run config is not an object"),
    ("run_config: 7", "must be a path"),
    ("run_config: sha256:" + "0" * 64, "0" * 64),
    ("tokenizer_version: 1.10", "in quotes"),
    ("dataset: data", "not a path"),
    ("dataset: {cursor: {a: 1}}", 'the nearest is "cursors"'),
    ("dataset: {cursors: {a: 1.5}}", "dataset/cursors/a: a cursor must be"),
    ("dataset: {cursors: {a: 1}, data: nowhere}", "nowhere"),
    ("dataset: {label_sets: {../a: churn.json}}", "cannot name a label set"),
    ("acknowledge: {auc: ' '}", "not blank"),
    ("acknowledge: {auc: fine}", "did not fail"),
    ("acknowledge: {absent: fine}", "did not fail"),
])
def test_a_bad_recipe_is_refused_with_its_line_and_stores_nothing(gate, project, line, cause):
    recipe = project.write("bad.yaml", f"# a comment\ncheckpoint: model\n\n{line}\neval_report: eval.json\n")
    text = gate.run("bundle", "pack", recipe, status=1).text
    assert "bad.yaml:4:" in text and cause in text
    assert stored_keys(gate) == []


def test_a_json_recipe_has_lines_too(gate, project):
    project.recipe["dataset"]["label_sets"]["fraud"] = "fraud.json"
    text = json.dumps(project.recipe, indent=1)
    line = 1 + text[: text.index('"fraud"')].count("\n")
    refusal = gate.run("bundle", "pack", project.write("r.json", text), status=1).text
    assert f"r.json:{line}: dataset/label_sets/fraud:" in refusal


@pytest.mark.parametrize("member", ["checkpoint", "eval_report"])
def test_a_recipe_needs_a_checkpoint_and_a_report(project, member):
    del project.recipe[member]
    assert f'missing member "{member}"' in project.refusal()


def test_a_missing_recipe_is_a_wrong_call(gate):
    assert "absent.yaml" in gate.run("bundle", "pack", "absent.yaml", status=2).text
    assert "give one recipe" in gate.run("bundle", "pack", status=2).text


def test_a_failed_blocking_gate_refuses_even_when_acknowledged(project):
    project.report(gates=[gate_result("auc", "blocking", False), gate_result("drift", "advisory", False)])
    project.recipe["acknowledge"] = {"auc": "ship it"}
    text = project.refusal()
    assert 'blocking gate "auc" failed' in text and 'advisory gate "drift" failed' in text


def test_a_failed_advisory_gate_needs_its_acknowledgement(gate, project):
    project.report(gates=[gate_result("e\u0301talonnage", "advisory", False) | {"threshold": 0.1}])
    assert "not acknowledged" in project.refusal()
    project.recipe["acknowledge"] = {"e\u0301talonnage": "accepted for the pilot"}
    facts = gate.json("verify", project.pack())["targets"][0]["facts"]
    assert facts["bundle.acknowledged"] == {"\u00e9talonnage": "accepted for the pilot"}


@pytest.mark.parametrize("gates", [
    None, {"auc": True}, ["auc"], [gate_result("auc", "Blocking", True)], [gate_result("auc", "blocking", "false")],
    [gate_result("", "advisory", True)], [{"name": "auc", "severity": "blocking"}],
])
def test_a_malformed_gate_refuses(project, gates):
    project.report(gates=gates)
    assert "malformed gate" in project.refusal()


@pytest.mark.parametrize("member", ["checkpoint_fingerprint", "dataset_fingerprint"])
@pytest.mark.parametrize("value", ["sha256:" + "1" * 64, None])
def test_a_report_about_something_else_is_refused(project, member, value):
    project.report(**{member: value})
    assert f"the report's {member}" in project.refusal()


def test_a_report_must_be_an_object(project):
    project.write("eval.json", [0.87])
    assert "not an object" in project.refusal()


def test_nan_in_a_report_is_refused_with_its_place_and_the_remedy(project):
    project.write("eval.json", json.dumps({"results": {"task": {"acc_stderr,none": float("nan")}}}, indent=2))
    text = project.refusal()
    assert "eval.json:4:" in text and "/results/task/acc_stderr,none" in text and "null" in text


@pytest.mark.parametrize("name", ["eval.json", "eval.jsonl", "results"])
def test_a_report_and_its_recipe_pack_as_powershell_saves_them(gate, project, name):
    expected = project.pack()
    project.write(name, ((project.root / "eval.json").read_text() + "\r\n\r\n").encode("utf-16"))
    recipe = project.recipe_file({**project.recipe, "eval_report": name}).read_text().replace("\n", "\r\n")
    assert gate.run("bundle", "pack", "-", input=recipe.encode("utf-16"), cwd=project.root).out.strip() == expected


@pytest.mark.parametrize("content, cause", [
    ('{"auc": NaN}', "NaN is not a JSON number"),
    ("{'auc': None}", "single quotes"),
    ('{"auc": 0.8}\n{"auc": 0.9}\n', "results.txt:2: several values, as in JSON Lines"),
    pytest.param('{"a":[' + "0," * 2_000_000 + "0]}", "limit of 2000000 values", id="values"),
    pytest.param('{"a":[' + "{}," * 250_000 + "0]}", "or 250000 objects", id="objects"),
])
def test_a_report_of_another_name_is_still_held_to_json(project, content, cause):
    project.recipe["eval_report"] = project.write("results.txt", content).name
    assert cause in project.refusal()


def test_packing_runs_the_other_verifiers_on_the_checkpoint(gate, project):
    gate.run("pin", project.root / "model")
    flip(project.root / "model/model.onnx")
    project.write("eval.json", {})
    assert "model.onnx" in project.refusal()


@pytest.mark.parametrize("path", ["model/model.onnx", "data/train.parquet"])
def test_a_git_lfs_pointer_is_not_pinned(project, path):
    project.write(path, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    project.report()
    text = project.refusal()
    assert path.split("/")[1] in text and "git lfs pull" in text


def test_a_policy_about_the_whole_bundle_does_not_stop_its_parts(project):
    policy = project.write("policy.yaml", "version: 1\nverifiers: {bundle.gates: required}\n"
                           "assert: [{fact: bundle.eval_report/metrics/auc, min: 0.8}]\n")
    assert project.pack("--policy", policy) == project.pack()


def test_warnings_go_to_standard_error_and_a_strict_policy_refuses_them(gate, project):
    project.write("encoders/scaler.pkl", b"\x80\x04K\x01.")
    done = gate.run("bundle", "pack", project.recipe_file())
    assert len(done.out) == 72 and b"encoders/scaler.pkl" in done.stderr
    assert "scaler.pkl" in project.refusal("--policy", "production")


def test_excluded_files_are_named_and_not_pinned(gate, project):
    clean = project.pack()
    project.write("model/checkpoint-500/optimizer.bin", b"state")
    project.write("data/build.log", "at noon")
    project.recipe["exclude"] = ["checkpoint-*"]
    project.recipe["dataset"]["exclude"] = ["*.log"]
    packed = gate.json("bundle", "pack", project.recipe_file())
    assert packed["bundle_id"] == clean
    assert packed["excluded"] == ["checkpoint/checkpoint-500", "dataset/data/build.log"]


def test_a_checkpoint_may_be_one_file_or_an_adapter(gate, project):
    make_adapter(project.root / "adapter")
    for source, file in ("model/model.onnx", "model.onnx"), ("adapter", "adapter_model.safetensors"):
        project.recipe = {"checkpoint": source, "eval_report": {}}
        assert f"checkpoint/{file}" in pins(gate, project.pack())


def test_find_answers_from_the_request_alone(project):
    assert "no dataset" in project.dataset("find", status=1).text
    added = project.dataset("add").out
    shutil.rmtree(project.root / "data")
    assert project.dataset("find").out == added
    project.recipe["dataset"]["cursors"]["events"] += 1
    assert project.dataset("find", status=1).out == ""


def test_the_same_request_returns_the_existing_dataset(gate, project):
    first, second = (gate.json("dataset", "add", project.recipe_file()) for _ in range(2))
    assert (first["existed"], second["existed"]) == (False, True)
    assert first["fingerprint"] == second["fingerprint"] == pins(gate, project.pack())["dataset"]
    del project.recipe["dataset"]["data"]
    assert project.dataset("add").out.strip() == first["fingerprint"]


def test_the_same_request_with_other_data_is_refused(gate, project):
    first = project.dataset("add").out
    before = stored_keys(gate)
    project.write("data/part-0.bin", b"other rows")
    assert "not reproducible" in project.dataset("add", status=1).text
    assert "not reproducible" in project.refusal()
    assert project.dataset("find").out == first and stored_keys(gate) == before


def test_of_racing_builds_with_different_data_exactly_one_is_kept(gate, project):
    def add(index):
        project.write(f"data-{index}/part-0.bin", f"rows {index}")
        recipe = project.write(f"{index}.json", {"cursors": {"events": 1}, "data": f"data-{index}"})
        return gate.run("dataset", "add", recipe, status=None)

    with ThreadPoolExecutor(4) as pool:
        results = sorted(pool.map(add, range(4)), key=lambda done: done.returncode)
    assert [done.returncode for done in results] == [0, 1, 1, 1]
    assert gate.run("dataset", "find", project.root / "0.json").out == results[0].out


def test_a_request_with_no_cursors_is_not_deduplicated(project):
    del project.recipe["dataset"]["cursors"]
    first = project.dataset("add").out
    project.write("data/part-0.bin", b"other rows")
    assert project.dataset("add").out != first
    assert "no cursors" in project.dataset("find", status=1).text


def test_find_does_not_vouch_for_a_dataset_that_is_gone(gate, project):
    added = project.dataset("add").out
    object_path(gate, added.strip()).unlink()
    project.dataset("find", status=1)
    assert project.dataset("add").out == project.dataset("find").out == added


@pytest.mark.parametrize("damaged", ["sha256:" + "0" * 64, "sha256;"])
def test_only_the_first_data_repairs_a_damaged_record_of_the_request(gate, project, damaged):
    added = project.dataset("add").out
    (record,) = (gate.home / "store/requests").iterdir()
    record.chmod(0o644)
    record.write_text(damaged)
    project.dataset("find", status=1)
    extra = project.write("data/part-1.bin", "other")
    project.refusal()
    extra.unlink()
    project.pack()
    assert project.dataset("find").out == added
