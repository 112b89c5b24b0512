"""What an adapter gets no credit for: another's smoke test, options not known to be harmless, a late rewrite."""

import os

import pytest
from adapter_fixtures import CANARY, MODULE, RECEIPT, assert_refused, canary_status, make_kiln_adapter, pair, statuses
from fault_fixtures import Traced, needs_strace
from support import flip, safetensors, write
from test_merge import Adapters

UNTESTED = {"adapter_smoke_test": None}


@pytest.fixture
def requiring(tmp_path):
    return "--policy", write(tmp_path / "p.yaml", "version: 1\nverifiers: {adapter.canary: required}\n")


def test_a_status_file_under_no_digest_satisfies_nothing(gate, tmp_path, requiring):
    path = make_kiln_adapter(tmp_path / "a", receipt=UNTESTED)
    write(path / CANARY, canary_status("passed"))
    report = gate.json("verify", path)
    assert "adapter.canary" not in report["targets"][0]["facts"]
    assert_refused(gate, "adapter.canary", "no digest covers it", path, *requiring)
    gate.run("pin", path)
    assert statuses(gate.json("verify", path, *requiring))["adapter.canary"] == "pass"


def test_another_adapters_status_file_does_not_count_even_pinned(gate, tmp_path, requiring):
    path = make_kiln_adapter(tmp_path / "a", receipt=UNTESTED)
    write(path / CANARY, {**canary_status("passed"), "adapter_name": "another"})
    gate.run("pin", path)
    assert_refused(gate, "adapter.canary", "names another adapter", path, *requiring)


def test_a_damaged_receipt_quarantines_for_the_listing_a_load_and_a_merge(gate, tmp_path):
    adapters = Adapters(gate)
    path = make_kiln_adapter(adapters.path / "a", receipt={"adapter_smoke_test/passed": False})
    write(path / RECEIPT, (path / RECEIPT).read_text()[:-1])
    where = ("--adapter-dir", adapters.path)
    assert gate.json("adapter", "list", *where)["available"][0]["status"] == "quarantined"
    forced = ("adapter", "load", "a", "--allow-mismatch", "--reason", "hotfix", *where)
    assert gate.json(*forced, status=1)["error"]["code"] == "adapter_quarantined"
    adapters.refuses("adapter_quarantined", "quarantined", "out", "a=1")
    gate.run(*forced, "--allow-quarantined")


def is_plain(gate, path, config=None, shapes=None):
    write(path / "adapter_config.json",
          {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["q_proj"], **(config or {})})
    write(path / "adapter_model.safetensors", safetensors(shapes or pair()))
    gate.run("pin", path)
    return gate.json("verify", path)["targets"][0]["facts"]["adapter.plain_lora"]


@pytest.mark.parametrize("option, value", [
    ("init_lora_weights", "pissa"), ("init_lora_weights", "pissa_niter_4"), ("init_lora_weights", "OLoRA"),
    ("init_lora_weights", "corda"), ("init_lora_weights", "loftq"), ("alora_invocation_tokens", [0]),
    ("layer_replication", [[0, 2], [1, 3]]), ("use_qalora", True), ("bias", "all"), ("future_scaling", True),
])
def test_an_option_that_is_not_known_to_be_harmless_is_not_plain_and_is_not_merged(gate, tmp_path, option, value):
    assert not is_plain(gate, tmp_path / "a", {option: value})
    adapters = Adapters(gate)
    adapters.add("plain")
    adapters.add("other", **{option: value})
    adapters.refuses("adapter_merge_invalid", option, "out", "plain=1", "other=1", "--mode", "concat")


@pytest.mark.parametrize("config", [
    {"init_lora_weights": False}, {"init_lora_weights": "gaussian"}, {"bias": "none", "lora_dropout": 0.1},
    {"megatron_core": "megatron.core", "qalora_group_size": 16, "loftq_config": {}, "future_scaling": None},
])
def test_harmless_options_stay_plain(gate, tmp_path, config):
    assert is_plain(gate, tmp_path / "a", config)


@pytest.mark.parametrize("targets, modules", [
    (["self_attn.q_proj"], [MODULE]),
    (["q_proj", "in_proj_a"], [MODULE, "model.layers.1.linear_attn.in_proj_a"]),
    (["q_proj"], [MODULE, "model.vision_tower.encoder.layers.3.self_attn.q_proj"]),
    (["up_proj"], ["model.layers.0.mlp.experts.0.up_proj"]),
    (["q_proj"], [MODULE, "model.layers.0.cross_attn.q_proj"]),
])
def test_a_pair_that_kiln_would_skip_or_misplace_is_not_plain(gate, tmp_path, targets, modules):
    shapes = {name: shape for module in modules for name, shape in pair(module).items()}
    assert not is_plain(gate, tmp_path / "a", {"target_modules": targets}, shapes)


def rewrite_keeping_size_and_time(path):
    before = path.stat()
    flip(path, -4)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rewrite_and_delete(path):
    rewrite_keeping_size_and_time(path)
    path.unlink()


@needs_strace
@pytest.mark.parametrize("change, status", [
    (rewrite_keeping_size_and_time, 1), (rewrite_and_delete, 1), (os.unlink, 0)])
def test_a_source_that_is_rewritten_after_the_gate_is_not_merged(gate, change, status):
    adapters = Adapters(gate)
    adapters.add("a")
    traced = Traced(gate, "adapter", "merge", "--adapter-dir", adapters.path, "out", "a=1")
    point = traced.points(["fsync", "write"], lambda text: ".merge-tmp-" in text)[0]
    gate.run("adapter", "delete", "out", "--adapter-dir", adapters.path)
    assert traced.interrupt(point, lambda: change(adapters.weights("a"))) == status and traced.acted, traced.said
    assert (adapters.path / "out").exists() == (status == 0)
