"""`--with base-model=DIR`: was this adapter trained on these weights?"""

import hashlib
import random

import pytest
from adapter_fixtures import (CONFIG, MODULE, SHARDS, WEIGHTS, assert_refused, execution_record,
                              make_base_model, make_kiln_adapter, pair, said, statuses)
from support import flip, safetensors, write

VERIFIER, INDEX = "adapter.base-model", "model.safetensors.index.json"
FIRST, SECOND = SHARDS


@pytest.fixture
def base(tmp_path):
    return make_base_model(tmp_path / "base")


@pytest.fixture
def args(tmp_path, base):
    return make_kiln_adapter(tmp_path / "adapter"), "--with", f"base-model={base}"


def warnings(gate, *args):
    report = gate.json("verify", *args)
    assert statuses(report)[VERIFIER] == "pass"
    return said(report, VERIFIER)


def test_the_same_weights_pass_under_any_shard_names(gate, base, args):
    assert warnings(gate, *args) == ""
    (base / FIRST).rename(base / "z.safetensors")
    write(base / "._z.safetensors", b"Finder")
    assert warnings(gate, *args) == ""


def test_a_changed_or_missing_shard_is_named(gate, base, args):
    flip(base / SECOND)
    assert_refused(gate, VERIFIER, str(base / SECOND), *args)
    (base / SECOND).unlink()
    assert_refused(gate, VERIFIER, str(base / SECOND), *args)


def test_an_index_decides_the_shards_and_other_weights_are_warned_of(gate, base, args):
    write(base / INDEX, {"weight_map": {"a": FIRST, "b": SECOND, "c": FIRST}})
    write(base / "model.safetensors", safetensors({"x": (1,)}))
    assert "model.safetensors" in warnings(gate, *args)


@pytest.mark.parametrize("name, content, words", [
    (INDEX, {"weight_map": {"a": "../outside.safetensors"}}, "shard's name"),
    (INDEX, {"weight_map": {}}, "weight_map"),
    (INDEX, {"weight_map": {"a": "gone.safetensors"}}, "gone.safetensors"),
    (FIRST, b"", "is empty"),
    (FIRST, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
    ("tokenizer.json", {"model": {"vocab": {"a": 0, "b": 1, "Ġd": 2}}}, "another vocabulary"),
    ("tokenizer.json", {"model": {"vocab": {"a": -1}}}, "32-bit integer"),
    ("tokenizer.json", {"added_tokens": [{"id": 1}], "model": {"vocab": {}}}, "no string content"),
    ("tokenizer.json", {"added_tokens": [{"content": 1}], "model": {"vocab": {}}}, "no string content"),
    ("tokenizer.json", '{"added_tokens": [{"content": "a", "content": "b"}]}', "content is repeated"),
    ("tokenizer.json", '{"added_tokens": [{"content": "a"}', "tokenizer.json"),
])
def test_a_faulty_base_model_is_refused(gate, base, args, name, content, words):
    write(base / name, content)
    assert_refused(gate, VERIFIER, words, *args)


def test_a_recorded_vocabulary_needs_a_tokenizer_but_another_template_only_warns(gate, base, args):
    write(base / "chat_template.jinja", "{{ other }}")
    assert "another chat template" in warnings(gate, *args)
    (base / "tokenizer.json").unlink()
    assert_refused(gate, VERIFIER, "tokenizer.json", *args)


def test_a_hugging_face_cache_snapshot_is_a_base_model(gate, tmp_path, base, args):
    entry = tmp_path / "models--example--tiny"
    (entry / "snapshots/r").mkdir(parents=True)
    for file in base.iterdir():
        blob = write(entry / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest(), file.read_bytes())
        (entry / "snapshots/r" / file.name).symlink_to(f"../../blobs/{blob.name}")
    args = args[0], "--with", f"base-model={entry}/snapshots/r"
    assert warnings(gate, *args) == ""
    flip((entry / "snapshots/r" / FIRST).resolve())
    assert_refused(gate, VERIFIER, FIRST, *args)


def test_the_vocabulary_digest_follows_the_tokenizers_library(gate, tmp_path, base):
    rng = random.Random(2)
    words = list({"".join(rng.choices('ab"\\\0Ġ模\U0001d800', k=rng.randint(1, 5))): 0 for _ in range(3000)})
    scattered = {word: rng.randrange(2000) for word in words}
    added = [{"id": 7, "content": content} for content in ("<s>", "", words[0], "<s>", "</s>")]
    for vocab, tokens, size in ((scattered, scattered, len(words)),
                                ([[word, -1.5] for word in words + words[:1]],
                                 {word: i for i, word in enumerate(words + words[:1])}, len(words) + 1)):
        write(base / "tokenizer.json", {"added_tokens": added, "model": {"merges": [], "vocab": vocab}})
        record = execution_record({**tokens, "<s>": size, "</s>": size + 1})
        path = make_kiln_adapter(tmp_path / "a", receipt={"runtime/execution_provenance": record})
        assert warnings(gate, path, "--with", f"base-model={base}") == ""


def plain(gate, tmp_path, shapes, stored, **config):
    write(tmp_path / "plain" / CONFIG, {"r": 2, "lora_alpha": 4, "task_type": "CAUSAL_LM", **config})
    write(tmp_path / "plain" / WEIGHTS, safetensors(shapes))
    write(tmp_path / "model/model.safetensors", safetensors(stored))
    gate.run("pin", tmp_path / "plain")
    return tmp_path / "plain", "--with", f"base-model={tmp_path / 'model'}"


@pytest.mark.parametrize("module, stored, shape", [
    (MODULE, MODULE, (6, 8)),
    ("model.layers.0.self_attn.in_proj_z", "model.language_model.layers.0.linear_attn.in_proj_z", (6, 8)),
    ("model.mtp.layers.0.mlp.up_proj", "mtp.layers.0.mlp.up_proj", (6, 8)),
    ("model.language_model.layers.0.mlp.up_proj", "language_model.model.layers.0.mlp.up_proj", (6, 8)),
    ("transformer.h.0.attn.c_attn", "h.0.attn.c_attn", (8, 6)),
    ("lm_head", "model.embed_tokens", (6, 8)),
])
def test_an_adapter_that_records_no_base_is_compared_by_shape_with_a_warning(gate, tmp_path, module, stored, shape):
    args = plain(gate, tmp_path, pair(module), {f"{stored}.weight": shape, f"{stored}.bias": (6,)})
    assert "records no base weights" in warnings(gate, *args)


@pytest.mark.parametrize("shapes, words", [
    (pair("model.language_model.layers.0.self_attn.q_proj"), "0 of 1 LoRA modules matched"),
    (pair(f"model.{MODULE}"), "0 of 1 LoRA modules matched"),
    (pair("layers.0.self_attn.q_proj"), "0 of 1 LoRA modules matched"),
    ({**pair(), **pair("model.layers.1.self_attn.q_proj")}, "1 of 2 LoRA modules matched"),
    (pair(inputs=6, outputs=8), "its weight is [6, 8]"),
])
def test_modules_that_the_base_lacks_or_shapes_otherwise_are_refused(gate, tmp_path, shapes, words):
    assert_refused(gate, VERIFIER, words, *plain(gate, tmp_path, shapes, {f"{MODULE}.weight": (6, 8)}))


def test_a_quantised_module_matches_by_name_with_a_warning(gate, tmp_path):
    assert "quantised" in warnings(gate, *plain(gate, tmp_path, pair(), {f"{MODULE}.qweight": (1, 6)}))


def test_another_method_must_match_some_module_by_name(gate, tmp_path):
    shapes = {f"base_model.model.{MODULE}.ia3_l": (6, 1)}
    args = plain(gate, tmp_path, shapes, {f"{MODULE}.weight": (6, 8)}, peft_type="IA3")
    assert "not compared" in warnings(gate, *args)
    write(tmp_path / "model/model.safetensors", safetensors({"model.h.0.attn.weight": (6, 8)}))
    assert_refused(gate, VERIFIER, "0 of 1 tensors matched", *args)
