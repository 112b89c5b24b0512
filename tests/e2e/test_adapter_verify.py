"""The adapter verifiers: each rule refuses what breaks it, for that reason, and nothing else."""

import json
import random

import pytest
from adapter_fixtures import (CANARY, CONFIG, GONE, MANIFEST, MODULE, OTHER, RECEIPT, WEIGHTS, assert_refused,
                              canary_status, content_revision, corpus_digest, make_kiln_adapter, pair, said,
                              statuses, u64)
from support import SHARED, VECTORS, findings, flip, make_adapter, safetensors, vectors, write

STRUCTURE, PROVENANCE = "adapter.structure", "adapter.provenance"


def cases(table):
    return [pytest.param(*row, id=str(row[-1])[:48]) for row in table]


def test_a_complete_kiln_adapter_passes_every_check_and_publishes_its_facts(gate, tmp_path):
    path = make_kiln_adapter(tmp_path / "a")
    write(path / CANARY, canary_status("passed"))
    report = gate.json("verify", path, "--policy", "production")
    for name in ("structure", "manifest", "receipt", "provenance", "openenv", "canary"):
        assert statuses(report)[f"adapter.{name}"] == "pass"
    assert findings(report) == [] and report["targets"][0]["uncovered"] == []
    expected = {"rank": 2, "alpha": 3.299999952316284, "name": "tuned", "canary": "passed", "plain_lora": True,
                "content_revision": content_revision(path), "training_mode": "sft", "openenv_rollouts": 12}
    assert {key: report["targets"][0]["facts"][f"adapter.{key}"] for key in expected} == expected


@pytest.mark.parametrize("name", [WEIGHTS, CONFIG, RECEIPT])
def test_a_changed_or_missing_bound_file_is_refused_by_name(gate, tmp_path, name):
    path = make_kiln_adapter(tmp_path / "a")
    write(path / name, (path / name).read_bytes() + b" ")
    assert_refused(gate, "adapter.manifest", name, path)
    (path / name).unlink()
    assert_refused(gate, "adapter.manifest", name, path)


def test_the_standard_names_are_checked_whatever_files_says(gate, tmp_path):
    path = make_kiln_adapter(tmp_path / "a", manifest={"files/adapter_model": "decoy.dat"})
    write(path / "decoy.dat", (path / WEIGHTS).read_bytes())
    gate.run("verify", path)
    flip(path / WEIGHTS)
    assert_refused(gate, "adapter.manifest", WEIGHTS, path)


@pytest.mark.parametrize("edits, words", cases([
    ({"schema_version": 1.0}, "schema_version"),
    ({"manifest_type": "other"}, "manifest_type"),
    ({"adapter_name": "\u2003"}, "blank"),
    ({"config_hash": OTHER[7:]}, "config_hash"),
    ({"files/adapter_config": ".."}, "plain file name"),
    ({"files/train_receipt": None}, "both be null"),
    ({"parent_adapter": "older"}, "parent_adapter differs"),
    ({"kiln_commit": GONE}, "kiln_commit differs"),
    ({"training_precision/gradient_dtype": "bf16"}, "training_precision differs"),
]))
def test_a_faulty_manifest_is_refused(gate, tmp_path, edits, words):
    assert_refused(gate, "adapter.manifest", words, make_kiln_adapter(tmp_path / "a", manifest=edits))


SHARDS, EXECUTION, OPENENV = "model/base_weight_shard_manifest", "runtime/execution_provenance", "training_data/openenv"
INGESTION, PROMPT = "data/sft_ingestion", "adapter_smoke_test/prompts/0"


@pytest.mark.parametrize("verifier, edits, words", cases([
    ("receipt", {"produced_at": "2026-02-30T12:00:00Z"}, "produced_at"),
    ("receipt", {"produced_at": "2026-07-16T12:00:00"}, "RFC 3339"),
    ("receipt", {"failure_message": "oom"}, "successful run has no"),
    ("receipt", {"status": "failed"}, "needs a failure_reason"),
    ("manifest", {"status": "failed", "failure_reason": "oom"}, "only a successful run"),
    ("receipt", {"adapters/output/adapter_model_sha256": OTHER}, OTHER),
    ("receipt", {"adapters/output/adapter_model_sha256": "abc"}, "is not a digest"),
    ("receipt", {"adapters/output": {"adapter_model_bytes": 1}}, "size differs"),
    ("receipt", {"hyperparameters/rank": 3}, "r differs"),
    ("receipt", {"hyperparameters/alpha": 3.31}, "lora_alpha differs"),
    ("receipt", {"hyperparameters/mode": "grpo"}, "hyperparameters/mode"),
    ("receipt", {"training_data/path": None}, "source_locator"),
    ("receipt", {f"{INGESTION}/kept_row_hashes/0": OTHER}, "kept_corpus_sha256"),
    ("receipt", {f"{INGESTION}/kept_row_hashes/1": "abc"}, "kept_row_hashes/1"),
    ("receipt", {INGESTION: []}, "must be an object"),
    ("receipt", {f"{INGESTION}/rows_kept": 3}, "rows_kept"),
    ("receipt", {f"{INGESTION}/rejected_rows/0/row_index": 4}, "row_index"),
    ("provenance", {f"{SHARDS}/total_size_bytes": 1}, "total_size_bytes"),
    ("provenance", {f"{SHARDS}/shards/0/filename": "z.safetensors"}, "ascend"),
    ("provenance", {f"{SHARDS}/shards/0/filename": "a/b.safetensors"}, "shard's name"),
    ("provenance", {f"{SHARDS}/shards/0/size_bytes": 2**64 - 1}, "overflow"),
    ("provenance", {f"{SHARDS}/shards/0/sha256": OTHER}, "aggregate_sha256"),
    ("provenance", {f"{EXECUTION}/backend/name": "cuda"}, "provenance_sha256"),
    ("provenance", {f"{EXECUTION}/backend/name": "cpu\u00a0"}, "white space"),
    ("provenance", {f"{EXECUTION}/kernels/versions/x": "1"}, "contract_sha256"),
    ("provenance", {f"{EXECUTION}/kernels/compiled_features": ["b", "a"]}, "ascending"),
    ("provenance", {f"{EXECUTION}/build/surplus": 1}, "surplus"),
    ("provenance", {"runtime/training_precision/stochastic_rounding": True}, "stochastic_rounding"),
    ("provenance", {"config_hashes/training_chat_template_hash": OTHER}, "config_hashes"),
    ("openenv", {f"{OPENENV}/seed_min": "09"}, "leading zero"),
    ("openenv", {f"{OPENENV}/seed_max": str(2**64)}, "seed_max"),
    ("openenv", {f"{OPENENV}/seed_min": "10", f"{OPENENV}/seed_max": "9"}, "seed_min is above"),
    ("openenv", {f"{OPENENV}/terminations/done": 2**64 - 1, f"{OPENENV}/terminations/max_steps": 13}, "terminations"),
    ("openenv", {f"{OPENENV}/environments/0/groups": 7}, "only 6 rollouts"),
    ("openenv", {f"{OPENENV}/environments/1/total_steps": 0}, "total_steps"),
    ("openenv", {f"{OPENENV}/environments/1/environment_base_url": "https://code.invalid"}, "must ascend"),
    ("openenv", {f"{OPENENV}/behavior_policy": {}}, "served_model_id"),
    ("canary", {"adapter_smoke_test/passed": False}, "smoke test failed"),
    ("canary", {"adapter_smoke_test/prompts": []}, "quarantined"),
    ("canary", {f"{PROMPT}/adapter_output": " \n"}, "no prompt was answered"),
    ("canary", {f"{PROMPT}/prompt": "Say hello."}, "tool call"),
    ("canary", {f"{PROMPT}/adapter_output_tokens": 5}, "too long"),
    ("canary", {f"{PROMPT}/logit_delta_l2": None}, "not finite"),
    ("canary", {f"{PROMPT}/adapter_generation_ms": 661}, "slower"),
    ("canary", {f"{PROMPT}/logit_delta_l2": 1e-6}, "did not differ"),
]))
def test_a_faulty_receipt_is_refused_though_its_digest_is_honest(gate, tmp_path, verifier, edits, words):
    assert_refused(gate, f"adapter.{verifier}", words, make_kiln_adapter(tmp_path / "a", receipt=edits))


@pytest.mark.parametrize("receipt, manifest", [
    ({"produced_at": "2016-12-31t23:59:60z", "newer": 1}, {"newer": 1, "files/newer": []}),
    ({f"{EXECUTION}/build/git_commit": None}, {"training_precision": GONE}),
    ({f"{EXECUTION}/kernels/versions": {"kiln-tensor": "0.5.8", "kiln-model": "0.5.8"}}, {}),
    ({"config/base_adapter": " ", "adapters/base/path": "/srv/older"}, {"parent_adapter": "/srv/older"}),
    ({"config/base_adapter": "older", "adapters/base/path": "/srv/older"}, {"parent_adapter": "older"}),
    ({"model/config_hash": None, "config_hashes/model_config_hash": OTHER}, {"model_config_hash": OTHER}),
    ({}, {"receipt_hash": None, "files/train_receipt": GONE}),
])
def test_what_the_formats_leave_free_passes(gate, tmp_path, receipt, manifest):
    gate.run("verify", make_kiln_adapter(tmp_path / "a", receipt=receipt, manifest=manifest))


@pytest.mark.parametrize("status, receipt, words", [
    (canary_status("quarantined"), {}, "the logits did not move"),
    (canary_status("passed"), {"adapter_smoke_test/passed": False}, RECEIPT),
    ("{", {}, "cannot be read"),
    ({**canary_status("passed"), "passed": False}, {}, "passed is false"),
])
def test_either_source_or_an_unreadable_status_quarantines(gate, tmp_path, status, receipt, words):
    path = make_kiln_adapter(tmp_path / "a", receipt=receipt)
    write(path / CANARY, status)
    report = assert_refused(gate, "adapter.canary", words, path)
    assert list(statuses(report).values()).count("fail") == 1


def test_a_policy_can_require_provenance_and_a_canary(gate, tmp_path):
    path = make_kiln_adapter(tmp_path / "a", receipt={SHARDS: GONE, EXECUTION: GONE, "adapter_smoke_test": None})
    gate.run("verify", path)
    for verifier in (PROVENANCE, "adapter.canary"):
        policy = write(tmp_path / "p.yaml", f"version: 1\nverifiers:\n  {verifier}: required\n")
        assert statuses(gate.json("verify", path, "--policy", policy, status=1))[verifier] == "absent"


@pytest.mark.parametrize("config, shapes, words", cases([
    ({"r": 0}, pair(), "r: must be"),
    ({"lora_alpha": 1e39}, pair(), "lora_alpha"),
    ({"lora_alpha": 1e-60}, pair(), "above 0"),
    ({"target_modules": [1]}, pair(), "array of strings"),
    ({"target_modules": "all-linear"}, pair(), "must be an array"),
    ({"rank_pattern": []}, pair(), "rank_pattern"),
    ({"target_modules": ["proj"]}, pair(), "not in target_modules"),
    ({}, {**pair(rank=3), **pair("model.layers.1.q_proj", rank=3)}, "first of 2"),
    ({}, dict(zip(pair(), [(2, 8), (6, 3)])), "its B half has rank 3"),
    ({}, dict(zip(pair(), [(2,), (6, 2)])), "fewer than 2 dimensions"),
    ({}, dict.fromkeys(pair(), (0,)), "q_proj.lora_A.weight (F32 [0]) has no elements"),
    ({}, pair(outputs=0), "lora_B.weight (F32 [0, 2]) has no elements"),
    ({}, dict([pair().popitem()]), "no partner lora_A.weight"),
    ({}, {"x.lora_A.default.weight": (2, 8)}, "no LoRA pair"),
    ({}, pair("model.h.0.q_proj"), "numbered layer"),
    ({"peft_type": "IA3"}, {**pair(), "score.weight": (2,)}, "score.weight"),
]))
def test_a_config_and_tensors_that_do_not_fit_are_refused(gate, tmp_path, config, shapes, words):
    path = make_kiln_adapter(tmp_path / "a", config=config, weights=safetensors(shapes))
    assert_refused(gate, STRUCTURE, words, path)


def tensors(header, data=8):
    header = header if isinstance(header, bytes) else header.replace("'", '"').encode()
    return u64(len(header)) + header + bytes(data)


def entry(dtype="F32", shape="[2]", offsets="[0,8]", more=""):
    return f"{{'dtype':'{dtype}','shape':{shape},'data_offsets':{offsets}{more}}}"


def other_adapter(path, weights):
    """Only the rules of the file format apply to a method other than LoRA."""
    write(path / CONFIG, {"peft_type": "IA3"})
    write(path / WEIGHTS, weights)
    return path


@pytest.mark.parametrize("weights, words", cases([
    (b"", "empty: it has 0 bytes"),
    (b"1234", "it has 4 bytes"),
    (u64(100_000_001) + b"{}", "limit of 100000000"),
    (u64(50) + b"{}", "has 10 bytes, but its header alone ends at 58"),
    (tensors(f"{{'t':{entry()}}}", 7), "cut short: it has 69 bytes, but its header describes 70"),
    (tensors(f"{{'t':{entry()}}}", 9), "it has 71 bytes, but its header describes 70"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
    (tensors("[]"), "not a JSON object"),
    (tensors(b"{}\0", 0), "invalid safetensors header"),
    (tensors(b'{"\xff":1}'), "UTF-8"),
    (tensors(f"{{'t':{entry()},'\\u0074':{entry(offsets='[8,16]')}}}", 16), "name t is repeated"),
    (tensors(f"{{'t':{entry(more=',' + repr('shape') + ':[2]')}}}"), "repeated"),
    (tensors("{'__metadata__':null,'__metadata__':null}", 0), "__metadata__ is repeated"),
    (tensors("{'__metadata__':{'a':null}}", 0), "__metadata__"),
    (tensors(f"{{'t':{entry(shape='[2.0]')}}}"), "shape is not an array of unsigned"),
    (tensors(f"{{'t':{entry(shape=str([2] + [1] * 64))}}}"), "shape is longer than the limit of 64"),
    (tensors(f"{{'t':{entry(offsets='[0,8,8]')}}}"), "two data_offsets"),
    (tensors(f"{{'t':{entry(offsets='[8,0]')}}}"), "ends before it begins"),
    (tensors(f"{{'t':{entry('F4', '[3]', '[0,1]')}}}", 1), "[3] of F4 does not fill"),
    (tensors(f"{{'t':{entry('U8', f'[{2**63},2,0]', '[0,0]')}}}", 0), "does not fill"),
    (tensors(f"{{'t':{entry(offsets='[1,9]')}}}", 9), "follows a gap"),
]))
def test_a_broken_safetensors_file_is_refused_and_cannot_be_pinned(gate, tmp_path, weights, words):
    path = other_adapter(tmp_path / "a", weights)
    assert_refused(gate, STRUCTURE, words, path)
    assert words in gate.run("pin", path, status=1).text


@pytest.mark.parametrize("weights", [
    tensors(" {'__metadata__':null}\n", 0),
    tensors(f"{{'t':{entry(shape=str([2] + [1] * 63))}}}"),
    tensors(r"{'__metadata__':{'note':'a\u0000b'}}", 0),
    tensors(f"{{'b':{entry('F6_E2M3', '[4]', '[8,11]')},'a':{entry('C64', '[]')},"
            f"'none':{entry(shape='[5,0]', offsets='[8,8]', more=',' + repr('x') + ':[{}]')}}}", 11),
])
def test_unusual_but_valid_safetensors_files_pass(gate, tmp_path, weights):
    gate.run("pin", other_adapter(tmp_path / "a", weights))
    gate.run("verify", tmp_path / "a")


def test_the_short_cut_through_usual_entries_changes_no_verdict(gate, tmp_path):
    """It takes only an entry that follows one of the same dtype."""
    rng, paths = random.Random(3), {"F32": [], "I32": []}
    for number in range(150):
        text = entry(shape=rng.choice(["[2]", "[1, 2]", str([2] + [1] * 63)]), offsets="[8,16]")
        at = rng.randrange(len(text))
        piece = rng.choice(["", "0", "1", " ", ",", ",1", "]", "}", "'", ".0", "-", str(2**64 + 2)])
        text = text[:at] + piece + text[at + rng.choice([0, 1]):]
        for first, made in paths.items():
            header = f"{{'z':{entry(first)},'t':{text}}}"
            made.append(other_adapter(tmp_path / f"{first}-{number}", tensors(header, 16)))
    taken, scanned = ([said({"targets": [target]}, "files.format")
                       for target in gate.json("verify", *made, status=1)["targets"]] for made in paths.values())
    assert taken == scanned and 5 < taken.count("") < 100


def test_no_damage_to_a_header_or_a_record_is_more_than_a_refusal(gate, tmp_path):
    rng, paths = random.Random(1), [make_kiln_adapter(tmp_path / str(i)) for i in range(120)]
    for path in paths:
        file = path / rng.choice([WEIGHTS, CONFIG, RECEIPT, MANIFEST])
        data = bytearray(file.read_bytes())
        at = rng.randrange(min(len(data), 220) if file.name == WEIGHTS else len(data))
        data[at:at + rng.choice([0, 1, 1, 9])] = rng.choice([b"0", b"null", b'"', b"-", b"\xff", b"[]"])
        file.write_bytes(data)
    verdicts = [target["verdict"] for target in gate.json("verify", *paths, status=1)["targets"]]
    assert "error" not in verdicts and verdicts.count("refuse") > 100


def test_a_limit_on_the_rank_holds_under_a_rank_pattern(gate, tmp_path):
    path = tmp_path / "a"
    write(path / CONFIG, {"r": 2, "lora_alpha": 4, "rank_pattern": {"q_proj": 9}})
    write(path / WEIGHTS, safetensors(pair(rank=9)))
    gate.run("pin", path)
    facts = gate.json("verify", path)["targets"][0]["facts"]
    assert (facts["adapter.rank"], facts["adapter.plain_lora"]) == (9, False)


@pytest.mark.parametrize("name, text", [
    (CONFIG, '{"x":[%s]}'), (MANIFEST, '{"x":[%s]}'), (RECEIPT, '{"x":[%s]}'),
    (RECEIPT, '{"data":{"sft_ingestion":{"rejected_rows":[[%s]]}}}'),
    (WEIGHTS, '{"__metadata__":[%s]}'), (WEIGHTS, "{'t':" + entry(more=",'x':[%s]") + "}"),
])
def test_json_that_would_fill_the_memory_is_refused(gate, tmp_path, name, text):
    text %= ",".join(["{}"] * 250_001)
    write(make_kiln_adapter(tmp_path / "a") / name, tensors(text) if name == WEIGHTS else text)
    assert any(each.get("path") == name and "250000" in each["message"].replace(",", "")
               for each in findings(gate.json("verify", tmp_path / "a", status=1)))


@pytest.mark.parametrize("member", ["kept_row_hashes", "rejected_rows", "sft_ingestion"])
def test_a_receipt_that_repeats_a_list_of_rows_is_refused(gate, tmp_path, member):
    receipt = make_kiln_adapter(tmp_path / "a") / RECEIPT
    write(receipt, receipt.read_text().replace(f'"{member}"', f'"{member}": [], "{member}"'))
    assert_refused(gate, "adapter.receipt", "repeated", tmp_path / "a")


def test_rejected_rows_must_ascend(gate, tmp_path):
    rows = [{"row_index": index, "row_sha256": OTHER, "reason": "invalid_json"} for index in (2, 2, 3)]
    edits = {f"{INGESTION}/rejected_rows": rows, f"{INGESTION}/rows_rejected": 3, f"{INGESTION}/rows_read": 5}
    assert_refused(gate, "adapter.receipt", "row_index 2 is out of order",
                   make_kiln_adapter(tmp_path / "a", receipt=edits))


def test_pickled_weights_alone_are_refused_with_the_remedy(gate, tmp_path):
    path = make_adapter(tmp_path / "a")
    (path / WEIGHTS).rename(path / "adapter_model.bin")
    assert_refused(gate, STRUCTURE, "safe_serialization", path)


@pytest.mark.parametrize("text, words", [("\ufeff{}", "byte-order mark"), ("[]", "JSON object"),
                                         ('{"r": 1,\n"r": 2}', "repeated")])
def test_a_config_that_a_runtime_could_misread_is_refused_with_the_cause(gate, tmp_path, text, words):
    write(make_adapter(tmp_path / "a") / CONFIG, text)
    assert_refused(gate, STRUCTURE, words, tmp_path / "a")


def test_a_full_model_is_no_adapter(gate, tmp_path):
    write(tmp_path / "m/model.safetensors", safetensors({f"{MODULE}.weight": (6, 8)}))
    write(tmp_path / "m/._adapter_model.safetensors", b"Finder")
    gate.run("pin", tmp_path / "m")
    report = gate.json("verify", tmp_path / "m")
    assert {status for name, status in statuses(report).items() if name.startswith("adapter.")} <= {"absent"}


@pytest.mark.parametrize("config", sorted((SHARED / "public/adapters").glob("*.json")))
def test_real_configs_pass(gate, tmp_path, config):
    settings = json.loads(config.read_text())
    targets = settings.get("target_modules")
    module = f"model.layers.0.{targets[0] if isinstance(targets, list) else 'q_proj'}"
    write(tmp_path / "a" / CONFIG, config.read_bytes())
    write(tmp_path / "a" / WEIGHTS, safetensors(pair(module, settings.get("r", 1))))
    gate.run("pin", tmp_path / "a")
    assert statuses(gate.json("verify", tmp_path / "a"))[STRUCTURE] == "pass"


REASONS = {
    "adapter.structure": {
        "peft-wrong-rank": "the config's r", "no-weights": "is missing", "config-not-json": CONFIG,
        "alpha-zero": "lora_alpha", "no-tensors": "no LoRA pair", "half-pair": "no partner",
        "rank-differs": "has rank 3", "untargeted": "not in target_modules", "stray-tensor": "Kiln manifest",
        "header-too-long": "header", "header-not-json": "invalid safetensors header",
        "metadata-number": "__metadata__", "dtype-unknown": "unknown dtype", "shape-size": "does not fill",
        "spans-overlap": "overlaps", "data-cut": "cut short", "data-trailing": "trailing bytes"},
    "adapter.manifest": {
        "weights-changed": WEIGHTS, "config-respaced": CONFIG, "receipt-missing": RECEIPT, "manifest-cut": MANIFEST,
        "manifest-version": "schema_version", "files-path": "plain file name", "files-unbound-receipt": "both be null",
        "failed-run": "only a successful run", "data-claim": "training_data_hash", "parent-dropped": "parent_adapter",
        "name-differs": "adapter_name"},
    "adapter.receipt": {"receipt-type": "receipt_type", "ingestion-count": "examples_read", "weights-rebound": WEIGHTS,
                        "receipt-size": "adapter_model_bytes", "alpha-raised": "lora_alpha"},
    PROVENANCE: {"shard-aggregate": "aggregate_sha256", "execution-edited": "provenance_sha256",
                 "precision-empty": "_dtype", "template-differs": "training_chat_template"},
    "adapter.openenv": {"openenv-totals": "total_steps", "openenv-order": "ascend",
                        "openenv-seed-count": "unique_seeds"},
    "adapter.canary": {"quarantined": "the logits did not move"},
    "files.weights": {"manifest-deleted": CONFIG, "second-weights": "", "evidence-stripped": WEIGHTS,
                      "peft-unpinned": WEIGHTS},
}


@pytest.mark.parametrize("row", vectors("adapter/"))
def test_the_shared_vectors_get_their_verdicts_for_their_reasons(gate, row):
    report = gate.json("verify", *row["args"], status=row["exit"], cwd=VECTORS)
    if row["exit"]:
        name = row["args"][0].removeprefix("adapter/adapter-")
        verifier = next(verifier for verifier, reasons in REASONS.items() if name in reasons)
        assert statuses(report)[verifier] == "fail" and REASONS[verifier][name] in said(report, verifier)


def test_null_in_the_manifest_equals_absent_in_the_receipt(gate):
    nulls = {"execution_provenance/build/git_commit": None, "openenv_training_data/behavior_policy": None}
    gate.run("verify", make_kiln_adapter(gate.tmp / "a", manifest=nulls))


def test_a_receipt_that_kept_no_row_is_refused(gate):
    nothing = corpus_digest([])
    record = {"rows_read": 0, "rows_kept": 0, "rows_rejected": 0, "kept_row_hashes": [], "rejected_rows": [],
              "kept_corpus_sha256": nothing}
    edits = {f"data/sft_ingestion/{member}": value for member, value in record.items()}
    edits |= {"training_data/sha256": nothing, "data/examples_read": 0, "data/examples_filtered": 0}
    assert_refused(gate, "adapter.receipt", "rows_kept", make_kiln_adapter(gate.tmp / "a", receipt=edits))
