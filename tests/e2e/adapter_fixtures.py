"""Adapters as Kiln writes them, and base models. The digests are worked out here independently."""

import copy
import hashlib
import io
import json
import struct
import tarfile

from support import digest, findings, safetensors, write

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
MANIFEST, RECEIPT, CANARY = "adapter_manifest.json", "train_receipt.json", "adapter_canary_status.json"
MODULE = "model.layers.0.self_attn.q_proj"
VOCABULARY = {"a": 0, "b": 1, "Ġc": 2}
TEMPLATE = "{{ messages }}"
OTHER = digest(b"something else")
GONE = object()


def u64(number):
    return struct.pack("<Q", number)


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def edit(document, changes):
    """Sets each `a/b/0` path of `changes` in a copy; GONE removes it."""
    document = copy.deepcopy(document)
    for path, value in (changes or {}).items():
        *parents, last = path.split("/")
        holder = document
        for part in parents:
            holder = holder[int(part)] if isinstance(holder, list) else holder.setdefault(part, {})
        last = int(last) if isinstance(holder, list) else last
        if value is GONE:
            del holder[last]
        else:
            holder[last] = copy.deepcopy(value)
    return document


def pair(module=MODULE, rank=2, inputs=8, outputs=6):
    stem = f"base_model.model.{module}"
    return {f"{stem}.lora_A.weight": (rank, inputs), f"{stem}.lora_B.weight": (outputs, rank)}


def content_revision(path):
    weights, config = (path / WEIGHTS).read_bytes(), (path / CONFIG).read_bytes()
    identity = hashlib.sha256(b"kiln.adapter-weights.v1\0" + u64(1) + u64(len(WEIGHTS)) + WEIGHTS.encode()
                              + u64(len(weights)) + hashlib.sha256(weights).digest())
    parts = (u64(64) + each.hexdigest().encode() for each in (identity, hashlib.sha256(config)))
    return hashlib.sha256(b"kiln.adapter-content-revision.v1\0" + b"".join(parts)).hexdigest()


def shard_manifest(shards):
    contents = sorted((hashlib.sha256(data).digest(), len(data)) for data in shards.values())
    preimage = b"kiln.base-model-content.v1\0" + u64(len(shards)) + b"".join(u64(n) + d for d, n in contents)
    return {"schema_version": 1, "manifest_type": "kiln.base-weight-shards.v1",
            "aggregate_algorithm": "kiln.base-model-content.v1", "aggregate_sha256": digest(preimage),
            "total_size_bytes": sum(map(len, shards.values())),
            "shards": [{"filename": name, "size_bytes": len(data), "sha256": digest(data)}
                       for name, data in sorted(shards.items())]}


def vocabulary_digest(tokens):
    pairs = sorted((number, token.encode()) for token, number in tokens.items())
    body = b"".join(struct.pack("<IQ", number, len(token)) + token for number, token in pairs)
    return digest(b"kiln.tokenizer-vocab.v1\0" + u64(len(pairs)) + body)


def execution_record(tokens=VOCABULARY):
    contract = ["kiln.kernel-contract.v1", {"kiln-model": "0.5.8", "kiln-tensor": "0.5.8"}, ["cuda", "flash"]]
    template = digest(TEMPLATE.encode())
    record = {
        "schema_version": 1, "provenance_type": "kiln.execution-provenance.v1",
        "backend": {"name": "cpu", "device": "cpu/é", "numerical_runtime_sha256": digest(b"runtime")},
        "build": {"package_version": "0.5.8", "target": "linux-x86_64", "executable_sha256": digest(b"kiln"),
                  "source_dirty": False},
        "model": {"model_config_sha256": digest(b"config"), "tokenizer_vocab_sha256": vocabulary_digest(tokens),
                  "tokenizer_config_sha256": digest(b"tokenizer"), "chat_template_sha256": template,
                  "training_chat_template_sha256": template},
        "precision": {"inference_dtype": "bf16", "training_policy": "bf16"},
        "kernels": {**dict(zip(("contract_type", "versions", "compiled_features"), contract)),
                    "contract_sha256": digest(compact(contract))},
        "configuration": {"effective_server_config_sha256": OTHER, "effective_environment_sha256": OTHER},
    }
    return {**record, "provenance_sha256": digest(compact(record))}


def openenv_summary():
    def counts(groups):
        return {"groups": groups, "rollouts": 3 * groups, "total_steps": 5 * groups, "terminations": {
            "done": 2 * groups, "max_steps": groups, "invalid_model_action": 0, "protocol_error": 0}}

    environments = [{"environment_name": name, "environment_base_url": f"https://{name}.invalid",
                     "environment_schema_sha256": OTHER, "action_schema_sha256": OTHER, **counts(2)}
                    for name in ("code", "math")]
    return {"schema": "kiln.openenv-training-data.v1", **counts(4), "unique_seeds": 4, "seed_min": "9",
            "seed_max": str(2**64 - 1), "group_plan_sha256": OTHER, "environments": environments}


SHARDS = {"model-00001-of-00002.safetensors": safetensors({f"{MODULE}.weight": (6, 8)}, 1),
          "model-00002-of-00002.safetensors": safetensors({"model.embed_tokens.weight": (3, 8)}, 2)}


def make_base_model(path, shards=SHARDS):
    for name, data in shards.items():
        write(path / name, data)
    write(path / "tokenizer.json", {"model": {"type": "BPE", "vocab": VOCABULARY}})
    write(path / "chat_template.jinja", TEMPLATE)
    return path


def corpus_digest(rows, repeats=1):
    corpus = hashlib.sha256(b"kiln.sft-kept-corpus.v1\0")
    framed = b"".join(struct.pack(">Q", 71) + row.encode() for row in rows)
    for _ in range(repeats):
        corpus.update(framed)
    return f"sha256:{corpus.hexdigest()}"


def train_receipt(weights, shards):
    rows = [digest(b"row 1"), digest(b"row 3")]
    corpus = corpus_digest(rows)
    ingestion = {"schema": "kiln.sft-ingestion.v1", "source": "dataset_path", "source_locator": "/data/a.jsonl",
                 "invalid_row_policy": "skip", "rows_read": 3, "rows_kept": 2, "rows_rejected": 1,
                 "kept_row_hashes": rows, "kept_corpus_sha256": corpus,
                 "rejected_rows": [{"row_index": 2, "row_sha256": OTHER, "reason": "invalid_json"}]}
    prompt = {"prompt": "Reply in JSON.", "finite_logits": True, "logit_delta_l2": 0.25, "adapter_output": "{}",
              "adapter_output_tokens": 1, "adapter_output_chars": 2, "base_generation_ms": 40,
              "adapter_generation_ms": 660}
    precision = dict.fromkeys(("parameter_dtype", "optimizer_state_dtype", "activation_dtype", "gradient_dtype"), "f32")
    return {
        "schema_version": 1, "receipt_type": "kiln_train_receipt", "adapter_name": "tuned",
        "produced_at": "2026-07-16T12:00:00.567999341+00:00", "status": "success", "failure_reason": None,
        "kiln": {"git_commit": "a4db1aa"},
        "model": {"config_hash": digest(b"config"), "base_weight_shard_manifest": shard_manifest(shards)},
        "tokenizer": {"training_chat_template_hash": digest(TEMPLATE.encode())},
        "adapters": {"base": {"path": None},
                     "output": {"adapter_model_sha256": digest(weights), "adapter_model_bytes": len(weights)}},
        "training_data": {"source": "dataset_path", "path": "/data/a.jsonl", "sha256": corpus,
                          "openenv": openenv_summary()},
        "hyperparameters": {"mode": "sft", "rank": 2, "alpha": 3.3},
        "data": {"examples_read": 3, "examples_filtered": 1, "sft_ingestion": ingestion},
        "runtime": {"execution_provenance": execution_record(),
                    "training_precision": {**precision, "stochastic_rounding": {}}},
        "adapter_smoke_test": {"passed": True, "warnings": [], "prompts": [prompt]},
        "config": {"base_adapter": None, "invalid_row_policy": "skip"},
    }


def make_kiln_adapter(path, config=None, receipt=None, manifest=None, weights=None, shards=SHARDS):
    """Applies each mapping of edits before the later files are derived, so all digests are honest."""
    weights = safetensors(pair()) if weights is None else weights
    settings = {"lora_alpha": 3.299999952316284, "peft_type": "LORA", "r": 2, "target_modules": ["q_proj"]}
    run = edit(train_receipt(weights, shards), receipt)
    hashes = [digest(write(path / name, content).read_bytes())
              for name, content in ((WEIGHTS, weights), (CONFIG, edit(settings, config)), (RECEIPT, run))]
    write(path / MANIFEST, edit({
        "schema_version": 1, "manifest_type": "kiln_adapter_manifest", "adapter_name": "tuned",
        **dict(zip(("safetensors_hash", "config_hash", "receipt_hash"), hashes)), "parent_adapter": None,
        "model_config_hash": digest(b"config"),
        "training_chat_template_hash": run["tokenizer"]["training_chat_template_hash"],
        "base_weight_shard_manifest": run["model"].get("base_weight_shard_manifest"),
        "execution_provenance": run["runtime"].get("execution_provenance"),
        "training_precision": run["runtime"]["training_precision"], "kiln_commit": "a4db1aa",
        **{f"training_data_{ours}": run["training_data"][theirs]
           for ours, theirs in (("hash", "sha256"), ("source", "source"), ("path", "path"))},
        "openenv_training_data": run["training_data"].get("openenv"),
        "files": {"adapter_model": WEIGHTS, "adapter_config": CONFIG, "train_receipt": RECEIPT},
    }, manifest))
    return path


def canary_status(status):
    reason = {} if status == "passed" else {"failure_reason": "the logits did not move"}
    return {"schema_version": 1, "receipt_type": "kiln_adapter_canary_status", "adapter_name": "tuned",
            "produced_at": "2026-07-16T12:00:00Z", "source": "adapter_smoke_test", "status": status,
            "passed": status == "passed", **reason}


def archive(directory, top="any-name"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        tar.add(directory, top)
    return buffer.getvalue()


def said(report, verifier):
    """All that one verifier found, as text."""
    return "\n".join(" ".join(map(str, each.values())) for each in findings(report) if each["verifier"] == verifier)


def statuses(report):
    return {check["verifier"]: check["status"] for check in report["targets"][0]["checks"]}


def assert_refused(gate, verifier, words, *args, **options):
    report = gate.json("verify", *args, status=1, **options)
    assert statuses(report).get(verifier) == "fail", findings(report)
    assert words in said(report, verifier)
    return report
