"""The teacher verifiers."""

import json
import shutil

import pytest
from support import SHARED, VECTORS, digest, findings, flip, make_adapter, vectors, write
from teacher_fixtures import (
    TOKENS, adapter_identity, canonical, fingerprint, identity, make_model, vocabulary_digest,
)

IDENTITY, FINGERPRINT = "teacher_identity.json", "teacher_fingerprint.txt"


def refusal(gate, *args, **options):
    """What the teacher verifiers say against a target that is refused."""
    report = gate.json("verify", *args, status=1, **options)
    return "\n".join(
        f"{each.get('path')}: {each['message']}"
        for each in findings(report)
        if each["verifier"].startswith("teacher.")
    )


def facts(gate, *args):
    return gate.json("verify", *args)["targets"][0]["facts"]


REASONS = {
    "identity-schema": "schema", "identity-logprobs-mode": "raw_logprobs",
    "identity-name-empty": "served_model_id", "identity-name-long": "256",
    "identity-name-space": "white space", "identity-name-nul": "U+0000",
    "identity-digest-prefixed": "hex", "identity-digest-upper": "hex", "identity-digest-not-hex": "hex",
    "identity-adapter-name": "name", "identity-adapter-config": "config_sha256",
    "identity-vocab-large": "16777216", "identity-vocab-string": "integer",
    "identity-top-k-zero": "max_top_k", "identity-top-k-over-vocab": "exceeds vocab_size",
    "identity-model-len-negative": "max_model_len", "identity-candidates-large": "1000000",
    "identity-candidates-small": "one row", "identity-unknown-member": "unknown",
    "identity-missing-member": "missing", "identity-duplicate-member": "repeated",
    "fingerprint-stock": "carries no identity", "fingerprint-prefix": "does not start with",
    "fingerprint-no-digest": "three parts", "fingerprint-edited": "digest does not match",
    "fingerprint-padded": "padding", "fingerprint-spare-bits": "unused bits",
    "fingerprint-oversize": "6144", "fingerprint-sorted": "canonical", "fingerprint-spaced": "canonical",
    "fingerprint-escaped-slash": "canonical", "fingerprint-invalid-identity": "exceeds vocab_size",
    "bound-weights-changed": "other weights", "bound-shard-missing": "model-00002-of-00002",
    "bound-token-changed": "tokenizer_vocab_sha256", "bound-width": "vocab_size does not match",
    "bound-adapter-changed": "weights_sha256",
}


@pytest.mark.parametrize("row", vectors("teacher/"))
def test_vector_gets_its_verdict_for_its_reason(gate, row):
    if row["exit"] == 0:
        gate.run("verify", *row["args"], cwd=VECTORS)
    else:
        assert REASONS[row["args"][0].split("/")[1]] in refusal(gate, *row["args"], cwd=VECTORS)


@pytest.mark.parametrize("path", sorted(SHARED.glob("public/teacher/*.json")))
def test_a_real_identity_has_one_revision_in_all_its_forms(gate, path):
    real = json.loads(path.read_text())
    write(gate.tmp / "t" / IDENTITY, json.dumps(real["identity"], indent=2, sort_keys=True))
    write(gate.tmp / "t" / FINGERPRINT, real["system_fingerprint"])
    assert facts(gate, "t")["teacher.revision"] == digest(real["canonical_json"].encode())


AWKWARD = identity(served_model_id='a/"b"\\é😀\u2028c')
LAYOUTS = {
    "canonical": canonical(AWKWARD),
    "escaped and sorted": json.dumps(AWKWARD, sort_keys=True),
    "saved on Windows": "\ufeff" + json.dumps(AWKWARD, indent=2).replace("\n", "\r\n") + "\r\n\r\n",
    "saved by PowerShell": canonical(AWKWARD).decode().encode("utf-16"),
    "without adapter": {key: value for key, value in AWKWARD.items() if key != "adapter"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_change_the_facts(gate, layout):
    found = facts(gate, write(gate.tmp / IDENTITY, LAYOUTS[layout]))
    assert found["teacher.revision"] == digest(canonical(AWKWARD))
    assert (found["teacher.served_model_id"], found["teacher.max_top_k"]) == (AWKWARD["served_model_id"], 3)


@pytest.mark.parametrize("changes, reason", [
    ({"max_top_k": 3.0}, "max_top_k"),
    ({"max_top_k": 33}, "exceeds vocab_size"),
    ({"max_prompt_logprob_candidates": 3}, "at least 4"),
    ({"implementation": "vllm\u00a0"}, "implementation"),
    ({"base_model_sha256": "1" * 65}, "hex"),
    ({"adapter": {"name": "a", "weights_sha256": "1" * 64, "config_sha256": "1" * 64, "rank": 1}}, "rank"),
])
def test_an_invalid_identity_is_refused_in_both_forms(gate, changes, reason):
    assert reason in refusal(gate, write(gate.tmp / IDENTITY, identity(**changes)))
    assert reason in refusal(gate, write(gate.tmp / FINGERPRINT, fingerprint(identity(**changes))))


def test_the_budget_need_not_exceed_the_vocabulary(gate):
    gate.run("verify", write(gate.tmp / IDENTITY, identity(max_top_k=32, max_prompt_logprob_candidates=32)))


GOOD = fingerprint(AWKWARD)


@pytest.mark.parametrize("text, reason", [
    ("", "does not start with"),
    ("\ufeff" + GOOD, "byte-order mark"),
    (GOOD.encode("utf-16"), "not UTF-8"),
    (GOOD + "\r\n", "CRLF"),
    (GOOD + "\n\n", "blank line"),
    (GOOD + "\n" + GOOD, "three parts"),
    (GOOD[:76] + "\n" + GOOD[76:], "outside base64url"),
    (GOOD + ".", "three parts"),
    (GOOD[:-1] + "G", "third part"),
    (GOOD[:30] + "+" + GOOD[31:], "outside base64url"),
    (fingerprint(b""), "empty"),
    (fingerprint(b" " * 4097), "4096"),
    (fingerprint(canonical(AWKWARD) + b"\n"), "canonical"),
    (fingerprint(LAYOUTS["without adapter"]), "canonical"),
], ids=range(14))
def test_a_fingerprint_has_one_spelling(gate, text, reason):
    assert reason in refusal(gate, write(gate.tmp / FINGERPRINT, text))


def test_both_forms_in_one_directory_must_agree(gate):
    write(gate.tmp / "t" / IDENTITY, identity())
    write(gate.tmp / "t" / FINGERPRINT, fingerprint(identity()) + "\n")
    gate.run("verify", "t")
    write(gate.tmp / "t" / FINGERPRINT, fingerprint(identity(max_model_len=5)))
    assert "max_model_len differs" in refusal(gate, "t")


def test_an_identity_vouches_for_no_file_beside_it(gate):
    write(make_adapter(gate.tmp / "t") / IDENTITY, identity())
    assert not refusal(gate, "t")


def test_a_policy_can_demand_the_comparison_and_assert_on_facts(gate):
    path = write(gate.tmp / IDENTITY, make_model(gate.tmp / "model"))
    policy = "version: 1\nverifiers: {teacher.base-model: required}\nassert: [{fact: teacher.max_top_k, min: %d}]\n"
    args = ("verify", path, "--policy", write(gate.tmp / "policy.yaml", policy % 3))
    gate.run(*args, status=1)
    gate.run(*args, "--with", "base-model=model")
    write(gate.tmp / "policy.yaml", policy % 4)
    assert "max_top_k" in gate.run(*args, "--with", "base-model=model", status=1).text


@pytest.mark.parametrize("name, form", [(IDENTITY, canonical), (FINGERPRINT, fingerprint)])
def test_either_form_is_compared_with_the_base_model(gate, name, form):
    model = gate.tmp / "model"
    args = (write(gate.tmp / name, form(make_model(model))), "--with", "base-model=model")
    gate.run("verify", *args)
    flip(model / "model-1.safetensors")
    write(model / "tokenizer.json", {"model": {"vocab": {"z": 0}}})
    write(model / "config.json", {"vocab_size": 8})
    text = refusal(gate, *args)
    assert "other weights" in text and "tokenizer_vocab_sha256" in text and "vocab_size does" in text


def test_the_extended_vocabulary_matches_too(gate):
    teacher = {**make_model(gate.tmp / "model"), "tokenizer_vocab_sha256": vocabulary_digest({**TOKENS, "<s>": 8})}
    gate.run("verify", write(gate.tmp / IDENTITY, teacher), "--with", "base-model=model")


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json"])
def test_a_base_model_that_cannot_be_compared_is_refused(gate, name):
    path = write(gate.tmp / IDENTITY, make_model(gate.tmp / "model"))
    (gate.tmp / "model" / name).unlink()
    assert name in refusal(gate, path, "--with", "base-model=model")


@pytest.mark.parametrize("damage, reason", [
    (lambda path: flip(path / "adapter_model.safetensors"), "weights_sha256 does not match"),
    (lambda path: flip(path / "adapter_config.json"), "config_sha256 does not match"),
    (lambda path: (path / "adapter_config.json").unlink(), "has no adapter_config.json"),
    (lambda path: write(path / "adapter_model.bin", "x"), "has both"),
    (lambda path: write(path.parent / IDENTITY, identity()), "bare base model"),
])
def test_an_identity_is_compared_with_its_adapter(gate, damage, reason):
    adapter = make_adapter(gate.tmp / "math")
    args = (write(gate.tmp / IDENTITY, identity(adapter=adapter_identity(adapter))), "--with", "adapter=math")
    gate.run("verify", *args)
    damage(adapter)
    assert reason in refusal(gate, *args)


def test_pickled_weights_match_only_under_their_own_name(gate):
    adapter = make_adapter(gate.tmp / "math")
    args = (write(gate.tmp / IDENTITY, identity(adapter=adapter_identity(adapter))), "--with", "adapter=math")
    shutil.move(adapter / "adapter_model.safetensors", adapter / "adapter_model.bin")
    assert "weights_sha256" in refusal(gate, *args)
    write(gate.tmp / IDENTITY, identity(adapter=adapter_identity(adapter, "adapter_model.bin")))
    gate.run("verify", *args)
