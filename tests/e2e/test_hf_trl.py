"""The hf-trl verifiers, on exports, completed runs, envelopes and imported adapters."""

import json
import re
import shutil

import pytest
from hf_trl_fixtures import (ENVELOPE, EXPORT, Q_PROJ, RECEIPT, RESULT, Site, chat, complete, envelope_of, group,
                             jsonl, load, lora, make_model, reseal)
from support import VECTORS, findings, flip, vectors, write

# The verifier that must refuse each shared vector, and words of its finding.
REASONS = {
    "manifest-stale": ("export", "export_sha256 is"),
    "manifest-unknown-member": ("export", "unknown"),
    "manifest-repeated-key": ("export", "repeated"),
    "manifest-path": ("export", "relative_path"),
    "manifest-format": ("export", "data/format must be"),
    "provenance-stale": ("export", "provenance_sha256 is"),
    "provenance-other-template": ("export", "training_chat_template_sha256 is"),
    "shard-aggregate": ("export", "aggregate_sha256 is"),
    "vocabulary": ("export", "its vocabulary has the digest"),
    "file-changed": ("export", "train.py"),
    "file-size": ("export", "size|bytes"),
    "file-missing": ("export", "missing"),
    "file-extra": ("export", "has no place in an export"),
    "sft-row-count": ("export", "row_count is"),
    "sft-receipt-policy": ("corpus", "invalid_row_policy is"),
    "sft-receipt-source": ("corpus", "source is"),
    "sft-receipt-order": ("corpus", "kept_corpus_sha256 is"),
    "sft-row-edited": ("corpus", "the row hashes to"),
    "sft-no-generation-span": ("corpus", "generation %} tag"),
    "grpo-reordered": ("corpus", "in this order"),
    "grpo-spaces": ("corpus", "not as Kiln prints it"),
    "grpo-integer-float": ("corpus", r"in place of `.*\.0"),
    "grpo-no-final-lf": ("corpus", "no final LF"),
    "grpo-one-completion": ("corpus", "completions: needs at least 2"),
    "grpo-uneven": ("corpus", "the same number"),
    "grpo-prompt": ("corpus", "prompt_messages_sha256"),
    "grpo-payload": ("corpus", "scored_payload_sha256 is"),
    "grpo-tokenizer": ("corpus", "chat_template_sha256 is"),
    "grpo-base-model": ("corpus", "base_model_sha256 is"),
    "grpo-adapter-swapped": ("corpus", "behavior_policy: adapter is"),
    "grpo-mixed-policy": ("corpus", "one policy"),
    "grpo-token-id": ("corpus", "token_id is"),
    "grpo-action-order": ("corpus", "out of order"),
    "grpo-action-gap": ("corpus", "leaves out 1"),
    "grpo-logprob": ("corpus", "not positive"),
    "grpo-forced": ("corpus", "close_token_ids"),
    "grpo-sampling": ("corpus", "top_p: must be from 0 to 1"),
    "result-stale": ("result", "result_sha256 is"),
    "result-other-export": ("result", "the export's export_sha256"),
    "result-trainer-kind": ("result", "trainer/kind must be"),
    "result-decimal": ("result", "finite decimal"),
    "result-partial": ("export", "has no place in an export"),
    "envelope-weights-changed": ("result", "adapter_model.safetensors"),
    "envelope-extra": ("export", "train.py: has no place in an envelope"),
    "peft-rank": ("peft", "the model and rank"),
    "peft-targets": ("peft", "no tensor"),
    "peft-shape": ("peft", r"q_proj.lora_B.weight: its shape"),
    "peft-unpaired": ("peft", "has no lora_B"),
    "peft-layer-kind": ("peft", "a linear attention layer has no q_proj"),
    "peft-name": ("peft", "the name is not like"),
    "peft-truncated": ("peft", "adapter_model.safetensors: .*bytes"),
}


@pytest.fixture
def site(gate):
    return Site(gate)


def refusal(gate, verifier, *args):
    """What hf-trl.`verifier` says of a target that is refused."""
    return "\n".join(f"{found.get('path')}{':' + str(found['line']) if 'line' in found else ''}: {found['message']}"
                     for found in findings(gate.json("verify", *args, status=1))
                     if found["verifier"] == f"hf-trl.{verifier}")


def as_envelope(run):
    directory = run.parent / "run.kiln-hf-import"
    for path in ENVELOPE:
        write(directory / path, (run / path).read_bytes())
    return directory


def imported(site):
    archive = envelope_of(complete(site.create("sft", [chat()])), "tuned")
    site.gate.run("export", "import", "tuned", input=archive)
    return site.adapters / "tuned"


@pytest.mark.parametrize("row", vectors("hf-trl/"))
def test_shared_vector_gets_its_verdict_for_its_reason(gate, row):
    target = VECTORS / row["args"][0]
    if row["exit"] == 0:
        assert findings(gate.json("verify", target)) == []
    else:
        verifier, words = REASONS[target.parent.name.removeprefix("hf-bad-")]
        assert re.search(words, refusal(gate, verifier, target))


def test_each_form_passes_the_production_policy_and_publishes_its_facts(site):
    adapter = imported(site)
    run = site.registry / "run.kiln-hf"
    forms = {"export": site.create("sft", [chat()], name="other"), "completed": run, "envelope": as_envelope(run),
             "imported": adapter}
    for kind, directory in forms.items():
        target = site.gate.json("verify", directory, "--policy", "production")["targets"][0]
        assert target["uncovered"] == []
        assert (target["facts"]["hf-trl.kind"], target["facts"]["hf-trl.row_count"]) == (kind, 1)
    assert target["facts"]["hf-trl.effective_config"]["learning_rate"]["value"] == "2e-5"
    assert target["facts"]["hf-trl.adapter_name"] == "tuned"


@pytest.mark.parametrize("jobs", [1, 4])
def test_edited_row_is_named_by_its_line_in_a_corpus_of_many_batches(site, jobs):
    rows = [chat(f"question {index} " + "x" * 300) for index in range(4000)]
    run = site.create("sft", rows, "--jobs", jobs)
    site.gate.run("verify", run, "--jobs", jobs)
    lines = jsonl(rows).splitlines(True)
    for number, line, words in [(3210, jsonl([chat("other")]), "the row hashes to"), (2345, b"{]\n", "the row"),
                                (1777, json.dumps(rows[1776]).encode() + b"\n", "the row is not as Kiln prints")]:
        lines[number - 1] = line
        write(run / "train.jsonl", b"".join(lines))
        reseal(run, EXPORT)
        assert f"train.jsonl:{number}: {words}" in refusal(site.gate, "corpus", run, "--jobs", jobs)


def test_dropped_row_is_refused_though_every_file_digest_is_true(site):
    model = site.identity()
    for task, rows in {"sft": [chat("a"), chat("b")], "grpo": [group(model, "a"), group(model, "b")]}.items():
        run = site.create(task, rows, name=task)
        write(run / "train.jsonl", jsonl(rows[:1]))
        reseal(run, EXPORT)
        assert "has 1 rows, but row_count is 2" in refusal(site.gate, "corpus", run)


def test_null_member_reads_as_absent_and_is_not_hashed(site):
    run = site.create("sft", [chat()])
    manifest = load(run / EXPORT)
    manifest["input_adapter"] = manifest["data"]["split_manifest"] = None
    manifest["source_execution_provenance"]["build"]["git_commit"] = None
    write(run / EXPORT, manifest)
    site.gate.run("verify", run)


@pytest.mark.parametrize("path", [".DS_Store", "._train.py", ".git/HEAD", "input_adapter/adapter_config.json",
                                  "split_manifest.json", "notes/provgate.lock"])
def test_undeclared_file_is_refused_even_where_trees_leave_it_out(site, path):
    run = site.create("sft", [chat()])
    write(run / path, "x")
    assert "has no place in an export" in refusal(site.gate, "export", run)


def test_lock_empty_directory_and_excluded_file_are_allowed(site):
    run = site.create("sft", [chat()])
    (run / "empty").mkdir()
    site.gate.run("pin", run)
    write(run / "checkpoint-1/state.json", "{}")
    site.gate.run("verify", run, "--exclude", "checkpoint-*")


def test_link_is_refused_as_a_file_and_as_the_root(site):
    run = site.create("sft", [chat()])
    (site.tmp / "link").symlink_to(run)
    assert "is a symbolic link" in refusal(site.gate, "export", site.tmp / "link")
    shutil.move(run / "train.py", site.tmp)
    (run / "train.py").symlink_to(site.tmp / "train.py")
    assert "train.py: is a symbolic link" in refusal(site.gate, "export", run)


def test_imported_adapter_verifies_through_its_slot_but_through_no_other_link(site):
    site.gate.run("activate", "prod", imported(site))
    slot = site.gate.home / "slots/prod"
    site.gate.run("verify", slot)
    (site.tmp / "slots").mkdir()
    (site.tmp / "slots/prod").symlink_to(slot.resolve())
    assert "is a symbolic link" in refusal(site.gate, "export", site.tmp / "slots/prod")


@pytest.mark.parametrize("path", [EXPORT, RESULT, RECEIPT, "executed_train.py"])
def test_imported_adapter_without_one_of_its_files_is_refused_even_when_pinned(site, path):
    adapter = imported(site)
    (adapter / path).unlink()
    site.gate.run("pin", adapter)
    assert "missing" in site.gate.run("verify", adapter, status=1).text


def test_import_receipt_must_agree_with_both_manifests(site):
    adapter = imported(site)
    receipt = load(adapter / RECEIPT)
    renamed = json.loads(json.dumps(receipt["resident_model"]).replace("model-2", "model-3"))
    for changes, words in [
        ({"task": "grpo"}, "the export's task"),
        ({"result_sha256": receipt["export_sha256"]}, "the result's result_sha256"),
        ({"used_exported_reference_script": False}, "must be true"),
        ({"adapter_name": "../x"}, "adapter_name"),
        ({"resident_model": renamed}, "under other file names"),
        ({"resident_model": receipt["resident_model"] | {"served_model_id": "other"}}, "served_model_id is"),
    ]:
        write(adapter / RECEIPT, receipt)
        reseal(adapter, RECEIPT, **changes)
        assert words in refusal(site.gate, "import", adapter)
    write(adapter / RECEIPT, receipt | {"adapter_name": "other"})
    assert "import_sha256 is" in refusal(site.gate, "import", adapter)


def test_each_setting_of_a_result_must_be_of_its_kind(site):
    run = complete(site.create("sft", [chat()]))
    good = [("boolean", False), ("integer", -2**63), ("unsigned", 2**64 - 1), ("text", "é"), ("text_list", []),
            ("decimal", "-.5"), ("decimal", "1."), ("decimal", "+1E+3")]
    reseal(run, RESULT, effective_config={f"k{i}": {"kind": k, "value": v} for i, (k, v) in enumerate(good)})
    site.gate.run("verify", run)
    for kind, value in [("boolean", 0), ("integer", 2**63), ("unsigned", -1), ("integer", 1.0), ("text", " x"),
                        ("text_list", [""]), ("decimal", "0x10"), ("decimal", "1e"), ("decimal", 1), ("float", 1)]:
        reseal(run, RESULT, effective_config={"k": {"kind": kind, "value": value}})
        assert "effective_config" in refusal(site.gate, "result", run), (kind, value)


@pytest.mark.parametrize("shapes, config, words", [
    (lora("model.mtp.layers.0.self_attn.q_proj") | lora(), {}, None),
    (lora("model.mtp.layers.1.self_attn.q_proj"), {}, "the draft block has no such layer"),
    (lora("model.layers.3.self_attn.q_proj"), {}, "the model has no such layer"),
    (lora("model.layers.1.q_proj"), {}, "the name is not like"),
    (lora() | lora(f"other.{Q_PROJ}"), {}, "another tensor is this half"),
    (lora() | lora("model.layers.0.mlp.up_proj", size=(5, 4)), {}, "target_modules lacks up_proj"),
    (lora(), {"target_modules": ["q_proj", "q_proj"]}, "is repeated"),
    (lora(), {"target_modules": ["lm_head"]}, "no module that Kiln adapts"),
    (lora(), {"lora_alpha": 1e39}, "lora_alpha"),
    (lora(), {"task_type": "SEQ_CLS"}, "task_type"),
])
def test_envelope_must_hold_a_lora_that_fits_the_model(site, shapes, config, words):
    envelope = as_envelope(complete(site.create("sft", [chat()]), shapes, **config))
    if words:
        assert words in refusal(site.gate, "peft", envelope)
    else:
        site.gate.run("verify", envelope)


def test_base_model_must_have_the_exported_weights_and_vocabulary(site):
    adapter, other = imported(site), make_model(site.tmp / "other")
    (other / "model-2.safetensors").rename(other / "renamed.safetensors")
    assert findings(site.gate.json("verify", adapter, "--with", f"base-model={other}")) == []

    write(other / "chat_template.jinja", "another")
    assert "another chat template" in site.gate.run("verify", adapter, "--with", f"base-model={other}").text
    write(other / "tokenizer.json", (other / "tokenizer.json").read_text().replace("<s>", "<t>"))
    assert "another vocabulary" in refusal(site.gate, "base-model", adapter, "--with", f"base-model={other}")
    flip(site.model / "model-1.safetensors")
    assert "model-1.safetensors: this shard differs" in refusal(site.gate, "base-model", adapter, "--with",
                                                                f"base-model={site.model}")


def test_trained_tensors_must_fit_the_real_base_model(site):
    run = complete(site.create("sft", [chat()]))
    site.gate.run("verify", run, "--with", f"base-model={site.model}")
    complete(run, lora(size=(6, 4)))
    assert "do not fit the base model's shapes" in site.gate.run("verify", run, "--with", f"base-model={site.model}",
                                                                 status=1).text


def test_rejected_rows_of_a_receipt_must_be_well_formed_and_in_order(site):
    run = site.create("sft", [{}, chat(), {}], "--invalid-row-policy", "skip")
    receipt = load(run / "sft_ingestion.json")
    first, second = receipt["rejected_rows"]
    for rows, words in [([second, first], "out of order"), ([first, second | {"row_index": 4}], "past rows_read"),
                        ([first], "rows_rejected is 2"), ([first, second | {"reason": "x"}], "rejected_rows/1"),
                        ({}, "must be an array")]:
        write(run / "sft_ingestion.json", receipt | {"rejected_rows": rows})
        reseal(run, EXPORT)
        assert words in refusal(site.gate, "corpus", run)
