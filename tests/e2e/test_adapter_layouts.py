"""Adapters as PEFT, MLX, kohya and diffusers save them, against renamed, quantised and MoE bases."""

import gzip
import json
import math
import struct
import subprocess
import sys

import pytest
from adapter_fixtures import CONFIG, MODULE, WEIGHTS, assert_refused, pair, said, statuses
from support import SHARED, findings, flip, safetensors, write

STRUCTURE, BASE = "adapter.structure", "adapter.base-model"
SIZES = {"F32": 4, "I32": 4, "U32": 4, "U8": 1, "I8": 1, "I64": 8}


def typed(tensors):
    """A safetensors file of {name: (dtype, shape)} or {name: (dtype, shape, bytes)}."""
    header, data = {}, b""
    for name, (dtype, shape, *given) in tensors.items():
        values = given[0] if given else b"\1" * (SIZES[dtype] * math.prod(shape))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def save(path, shapes, **config):
    write(path / CONFIG, {"peft_type": "LORA", "r": 2, "lora_alpha": 4, **config})
    write(path / WEIGHTS, safetensors(shapes))
    return path


def expecting(gate, path):
    """Arguments that give a directory evidence, even one that `pin` would refuse."""
    return path, "--expect", gate.run("fingerprint", path).out.strip()


def base(gate, weights, name="base", **config):
    write(gate.tmp / name / "model.safetensors", weights if isinstance(weights, bytes) else safetensors(weights))
    write(gate.tmp / name / "config.json", config)
    return "--with", f"base-model={gate.tmp / name}"


def codes(report):
    return {finding["code"] for finding in findings(report) if finding["verifier"].startswith("adapter.")}


@pytest.mark.parametrize("old, new", [
    ("base_model.", "_orig_mod.base_model."), ("model.layers", "model._fsdp_wrapped_module.layers"),
    ("0.self_attn", "0._checkpoint_wrapped_module.self_attn"), ("base_model.", "module.base_model."),
    ("base_model.model.", "base_model.model.base_model.model."), (".weight", ".default.weight"),
])
def test_a_name_that_peft_skips_is_refused(gate, old, new):
    path = save(gate.tmp / "a", {name.replace(old, new, 1): shape for name, shape in pair().items()})
    assert "skipped_name" in codes(assert_refused(gate, STRUCTURE, "PEFT skips", *expecting(gate, path)))


def test_surplus_tensors_of_the_default_adapter_are_no_fault(gate):
    surplus = {name.replace(".weight", ".default.weight"): shape for name, shape in pair().items()}
    gate.run("pin", save(gate.tmp / "a/lora", pair() | surplus).parent)


def new_key(gate, name):
    subprocess.run(["openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", name],
                   cwd=gate.tmp, check=True)
    return "--key", name


@pytest.mark.parametrize("place", ["", "named"])
@pytest.mark.parametrize("shapes, config, words", [
    ({name: (0,) for name in pair()}, {}, "has no elements"),
    (pair(rank=3), {}, "the config's r is 2"),
    (dict(list(pair().items())[:1]), {}, "has no partner"),
    (pair(), {"target_modules": ["v_proj"]}, "not in target_modules"),
    ({"head.weight": (6, 8)}, {}, "no LoRA pair"),
    (pair(), {"lora_alpha": None}, "lora_alpha"),
    (None, {}, "is missing"),
])
def test_an_adapter_that_cannot_load_is_neither_pinned_nor_signed(gate, place, shapes, config, words):
    path = save(gate.tmp / "a" / place, shapes or {}, **config)
    if not shapes:
        (path / WEIGHTS).unlink()
    assert words in gate.run("pin", "a", status=1).text
    assert words in gate.run("sign", "a", *new_key(gate, "key.pem"), status=1).text
    assert not {"provgate.lock", "model.sig"} & {each.name for each in (gate.tmp / "a").iterdir()}
    policy = write(gate.tmp / "p.yaml", "version: 1\nextends: default\nverifiers: {adapter.structure: advisory}\n")
    assert words in gate.run("pin", "a", "--policy", policy).out


def test_pickled_weights_load_so_they_can_be_pinned(gate):
    (save(gate.tmp / "a", pair()) / WEIGHTS).rename(gate.tmp / "a/adapter_model.bin")
    gate.run("pin", "a")
    assert_refused(gate, STRUCTURE, "safe_serialization", "a")


@pytest.mark.parametrize("config, fact", [
    ({"target_modules": ["v_proj", "q_proj", "to_out.0"]}, ["v_proj", "q_proj", "to_out.0"]),
    ({"target_modules": ".*[qt].*"}, ["q_proj", "to_out.0"]),
    ({"target_modules": [MODULE, "to_out.0"]}, [MODULE, "to_out.0", "q_proj"]),
    ({"target_modules": ["self_attn.q_proj"], "peft_type": "IA3"}, ["self_attn.q_proj", "q_proj"]),
    ({"target_modules": ".*q_proj", "peft_type": "IA3"}, None),
])
def test_a_ban_on_a_module_holds_however_the_config_selects_it(gate, config, fact):
    args = expecting(gate, save(gate.tmp / "a", {**pair(), **pair("unet.attn.to_out.0")}, **config))
    assert gate.json("verify", *args)["targets"][0]["facts"].get("adapter.target_modules") == fact
    for name, status in (("q_proj", 1), ("k_proj", 0 if fact else 1)):
        policy = {"version": 1, "extends": "default", "assert": [{"fact": "adapter.target_modules", "none_of": [name]}]}
        gate.run("verify", *args, "--policy", write(gate.tmp / "p.json", policy), status=status)


@pytest.mark.parametrize("shapes, config, code", [
    ({name.removeprefix("base_model.model."): shape for name, shape in pair().items()}, {}, "no_peft_prefix"),
    (pair(), {"future_scaling": True}, "unknown_option"),
    (pair(), {"modules_to_save": ["lm_head"]}, "saved_module_absent"),
    (pair(), {"modules_to_save": ["classifier", "score"], "future_scaling": False}, None),
])
def test_what_may_not_load_as_trained_warns(gate, shapes, config, code):
    args = expecting(gate, save(gate.tmp / "a", shapes, **config))
    assert codes(gate.json("verify", *args)) == ({code} if code else set())
    gate.run("verify", *args, "--policy", "ci", status=1 if code else 0)


def test_an_adapter_in_a_subdirectory_is_checked_and_other_tools_configs_are_not(gate):
    save(gate.tmp / "a/support", pair())
    write(gate.tmp / "a/hub" / CONFIG, {"config": {"reduction_factor": 16}})
    assert statuses(gate.json("verify", *expecting(gate, gate.tmp / "a")))[STRUCTURE] == "pass"
    save(gate.tmp / "a/sales", pair(rank=3))
    assert_refused(gate, STRUCTURE, f"sales/{WEIGHTS}", *expecting(gate, gate.tmp / "a"))


@pytest.mark.parametrize("a, b, words", [
    ((8, 2), (2, 6), None), ((4, 2, 8), (4, 6, 2), None), ((8, 2), (3, 6), "ranks 2 and 3"),
    ((8, 4), (4, 6), "the config's is 2"), ((8, 2), None, "no partner"), ((8, 2), (0,), "no elements"),
])
def test_an_mlx_adapter(gate, a, b, words):
    write(gate.tmp / "a" / CONFIG, {"fine_tune_type": "lora", "lora_parameters": {"rank": 2}})
    shapes = {f"{MODULE}.lora_a": a, **({f"{MODULE}.lora_b": b} if b else {})}
    write(gate.tmp / "a/adapters.safetensors", safetensors(shapes))
    args = expecting(gate, gate.tmp / "a")
    if words:
        assert_refused(gate, STRUCTURE, words, *args)
        assert words in gate.run("pin", "a", status=1).text
        return
    assert gate.json("verify", *args, "--policy", "ci")["targets"][0]["facts"]["adapter.rank"] == 2
    gate.run("verify", *args, *base(gate, {f"{MODULE}.weight": (6, 8)}))


@pytest.mark.parametrize("down, up", [("lora_down", "lora_up"), ("lora.down", "lora.up"), ("lora_A", "lora_B")])
def test_a_diffusion_lora_must_pair_up(gate, down, up):
    def saved(**shapes):
        names = {"a": f"unet.conv.{down}.weight", "b": f"unet.conv.{up}.weight", "alpha": "unet.conv.alpha"}
        write(gate.tmp / "a/style.safetensors", safetensors({names[key]: shape for key, shape in shapes.items()}))
        return expecting(gate, gate.tmp / "a")

    assert codes(gate.json("verify", *saved(a=(2, 8, 3, 3), b=(6, 2, 1, 1), alpha=()), "--policy", "ci")) == set()
    assert_refused(gate, "adapter.diffusion", "ranks 2 and 4", *saved(a=(2, 8), b=(6, 4)))
    assert_refused(gate, "adapter.diffusion", "no partner", *saved(a=(2, 8)))
    assert "no partner" in gate.run("pin", "a", status=1).text


@pytest.mark.parametrize("model_type, stored, shape, status", [
    ("vit", "encoder.layer.0.attention.query", (6, 8), 0),
    ("vit", "encoder.layer.0.attention.fused", (18, 8), 0),
    ("vit", "encoder.layer.0.attention.query", (6, 12), 1),
    ("llama", "encoder.layer.0.attention.query", (6, 8), 1),
])
def test_a_module_with_no_namesake_is_paired_by_shape_where_names_may_change(gate, model_type, stored, shape, status):
    args = expecting(gate, save(gate.tmp / "a", pair()))
    gate.run("verify", *args, *base(gate, {f"{stored}.weight": shape}, model_type=model_type), status=status)


def made_with(family):
    return {"auto_mapping": {"parent_library": f"transformers.models.{family}.modeling_{family}"}}


@pytest.mark.parametrize("module, config, model, status", [
    (MODULE, made_with("vit_mae"), {"model_type": "vit_mae"}, 0),
    (MODULE, made_with("gpt2"), {"model_type": "sw3", "architectures": ["GPT2LMHeadModel"]}, 0),
    (MODULE, made_with("llama"), {"model_type": "vit"}, 1),
    (MODULE, {"task_type": "CAUSAL_LM"}, {"model_type": "new", "text_config": {"vocab_size": 9}}, 0),
    (MODULE, {"task_type": "CAUSAL_LM"}, {"model_type": "vit"}, 1),
    (MODULE, {}, {"model_type": "qwen3_moe"}, 1),
    ("model.layers.0.mlp.gate", {}, {"model_type": "mixtral"}, 0),
    ("bert.encoder.layer.0.attention.self.query", {}, {"model_type": "vit"}, 1),
])
def test_a_shape_does_not_pair_modules_that_no_renaming_connects(gate, module, config, model, status):
    args = expecting(gate, save(gate.tmp / "a", pair(module), **config))
    gate.run("verify", *args, *base(gate, {"net.blocks.0.experts.0.w.weight": (6, 8)}, **model), status=status)


@pytest.mark.parametrize("module, task, stored, status", [
    ("encoder.layer.0.query", None, ["bert.encoder.layer.0.query"], 0),
    ("transformer.encoder.block.0.q", "SEQ_CLS", ["encoder.block.0.q", "lm_head"], 0),
    ("transformer.encoder.block.0.q", "SEQ_2_SEQ_LM", ["encoder.block.0.q", "lm_head"], 1),
    ("roberta.encoder.layer.0.query", None, ["bert.encoder.layer.0.query"], 1),
])
def test_a_model_may_be_loaded_with_another_head_or_none(gate, module, task, stored, status):
    args = expecting(gate, save(gate.tmp / "a", pair(module), task_type=task))
    gate.run("verify", *args, *base(gate, {f"{name}.weight": (6, 8) for name in stored}), status=status)


def test_an_adapter_of_a_deeper_model_is_refused_though_the_shapes_fit(gate):
    args = expecting(gate, save(gate.tmp / "a", pair("vit.layers.5.attention.q_proj")))
    assert_refused(gate, BASE, "layers.5", *args, *base(gate, {"layer.0.query.weight": (6, 8)}, model_type="vit"))


def test_a_replicated_layer_must_be_a_copy_of_one_of_the_base(gate):
    args = expecting(gate, save(gate.tmp / "a", pair("model.layers.12.q_proj"), layer_replication=[[0, 1]] * 13))
    gate.run("verify", *args, *base(gate, {"model.layers.0.q_proj.weight": (6, 8)}, model_type="llama"))
    assert_refused(gate, BASE, "0 of 1", *args, *base(gate, {"bert.layer.0.query.weight": (6, 8)}, model_type="bert"))


def test_a_convolution_in_groups_shares_the_rank_among_them(gate):
    def saved(rank_of_b):
        shapes = {"base_model.model.conv.lora_A.weight": (8, 4, 7, 7),
                  "base_model.model.conv.lora_B.weight": (4, rank_of_b, 1, 1)}
        return expecting(gate, save(gate.tmp / "a", shapes, r=8))

    gate.run("verify", *saved(2), *base(gate, {"conv.weight": (4, 1, 7, 7)}))
    assert_refused(gate, STRUCTURE, "its B half has rank 3", *saved(3))


def test_the_config_of_a_base_may_hold_infinity(gate):
    model = base(gate, {f"{MODULE}.weight": (6, 8)})
    write(gate.tmp / "base/config.json", '{"model_type": "mamba2", "time_step_limit": [0.0, Infinity]}')
    gate.run("pin", save(gate.tmp / "a", pair()), *model)


def test_an_adapter_in_a_subdirectory_warns_until_its_tree_is_bound(gate):
    save(gate.tmp / "a/named", {f"base_model.model.{MODULE}.ia3_l": (6, 1)}, peft_type="IA3")
    model = base(gate, {f"{MODULE}.weight": (6, 8)})
    write(gate.tmp / "base/training_args.bin", "Trainer left this")
    gate.run("pin", "a")
    assert codes(gate.json("verify", "a", *model)) == {"no_base_weights", "shapes_not_compared"}
    gate.run("pin", "a", *model)
    gate.run("verify", "a", *model, "--policy", "ci")


def test_pinning_again_keeps_the_base_while_the_weights_stay(gate):
    own, other = (base(gate, {f"{MODULE}.weight": (6, 8)}, name) for name in ("own", "other"))
    flip(gate.tmp / "other/model.safetensors", -4)
    gate.run("pin", save(gate.tmp / "a", pair()), *own)
    write(gate.tmp / "a/README.md", "new")
    assert "warning" not in gate.run("pin", "a").out
    assert_refused(gate, BASE, "other weights", "a", *other)
    flip(gate.tmp / "a" / WEIGHTS, -4)
    assert "--with base-model" in gate.run("pin", "a").out
    assert codes(gate.json("verify", "a", *other)) == {"no_base_weights"}


def test_a_new_head_is_no_fault(gate):
    args = expecting(gate, save(gate.tmp / "a", {**pair(), **pair("classifier.dense", outputs=3)}))
    gate.run("verify", *args, *base(gate, {f"{MODULE}.weight": (6, 8)}, model_type="roberta"))


def test_pairs_on_experts_need_experts_of_that_shape(gate):
    shapes = pair("model.layers.0.mlp.experts.base_layer", rank=8, inputs=12, outputs=8)
    args = expecting(gate, save(gate.tmp / "a", shapes, target_parameters=["mlp.experts.gate_up_proj"]))
    experts = {f"model.layers.0.mlp.experts.{n}.up_proj.weight": (6, 8) for n in range(4)}
    gate.run("verify", *args, *base(gate, experts, model_type="qwen3_moe"))
    dense = {"roberta.encoder.layer.0.output.dense.weight": (12, 8)}
    assert_refused(gate, BASE, "0 of 1 LoRA modules", *args, *base(gate, dense, model_type="roberta"))


def quantised(kind, outputs, inputs):
    state = json.dumps({"shape": [outputs, inputs]}).encode()
    return {
        "gptq": ({"qweight": ("I32", [inputs // 8, outputs])}, {"quant_method": "gptq", "bits": 4}),
        "awq": ({"qweight": ("I32", [inputs, outputs // 8])}, {"quant_method": "awq", "bits": 4, "version": "GEMM"}),
        "bnb4": ({"weight": ("U8", [inputs * outputs // 2, 1]),
                  "weight.quant_state.bitsandbytes__nf4": ("U8", [len(state)], state)}, {}),
        "bnb8": ({"weight": ("I8", [outputs, inputs]), "SCB": ("F32", [outputs])}, {}),
        "compressed": ({"weight_packed": ("I32", [outputs, inputs // 8]),
                        "weight_shape": ("I64", [2], struct.pack("<2q", outputs, inputs))}, {}),
        "nvfp4": ({"weight_packed": ("U8", [outputs, inputs // 2])}, {}),
        "mlx": ({"weight": ("U32", [outputs, inputs // 8]), "scales": ("F32", [outputs, 1])}, {"bits": 4}),
    }[kind]


@pytest.mark.parametrize("kind", ["gptq", "awq", "bnb4", "bnb8", "compressed", "nvfp4", "mlx"])
def test_a_quantised_base_is_compared_by_its_unpacked_shape(gate, kind):
    def against(outputs, inputs):
        tensors, settings = quantised(kind, outputs, inputs)
        weights = typed({f"{MODULE}.{name}": tensor for name, tensor in tensors.items()})
        return base(gate, weights, model_type="llama", quantization_config=settings)

    args = expecting(gate, save(gate.tmp / "a", pair(inputs=32, outputs=16)))
    assert codes(gate.json("verify", *args, *against(16, 32))) == {"no_base_weights"}
    assert_refused(gate, BASE, "its weight is [32, 16]", *args, *against(32, 16))


def test_saved_modules_are_held_to_the_base(gate):
    model = base(gate, {f"{MODULE}.weight": (6, 8), "model.embed_tokens.weight": (10, 8), "model.norm.weight": (8,)})
    args = expecting(gate, save(gate.tmp / "a", pair(), modules_to_save=["norm", "score"]))
    assert "score" not in said(assert_refused(gate, BASE, "lists norm", *args, *model), BASE)
    args = expecting(gate, save(gate.tmp / "a", {**pair(), "base_model.model.model.embed_tokens.weight": (12, 8)}))
    assert "vocabulary_resized" in codes(gate.json("verify", *args, *model))


def test_an_adapter_of_the_text_model_warns_against_the_multimodal_one(gate):
    model = base(gate, {f"language_model.{MODULE}.weight": (6, 8)}, model_type="gemma3")
    assert "text_model_only" in codes(gate.json("verify", *expecting(gate, save(gate.tmp / "a", pair())), *model))


@pytest.mark.parametrize("place", ["", "support"])
def test_pin_binds_an_adapter_to_its_base(gate, place):
    save(gate.tmp / "a" / place, pair())
    own, other = (base(gate, {f"{MODULE}.weight": (6, 8)}, name) for name in ("own", "other"))
    flip(gate.tmp / "other/model.safetensors", -4)
    fingerprint = gate.json("pin", "a", *own)["fingerprint"]
    assert fingerprint == gate.run("fingerprint", "a").out.strip()
    assert "adapter.base_weights" in gate.json("verify", "a", "--policy", "ci")["targets"][0]["facts"]
    assert findings(gate.json("verify", "a", *own, "--policy", "ci")) == []
    assert_refused(gate, BASE, "other weights", "a", *other)
    gate.run("activate", "prod", "a", *own)
    assert_refused(gate, BASE, "other weights", fingerprint, *other)
    gate.run("pin", "a", *other)
    gate.run("verify", "a", *other, "--policy", "ci")


def test_the_base_is_compared_again_at_a_promotion_a_check_and_a_rollback(gate):
    own = base(gate, {f"{MODULE}.weight": (6, 8)})
    policy = "--policy", write(gate.tmp / "p.yaml", "version: 1\nextends: ci\nwith: {base-model: base}\n")
    for rank in (2, 3):
        gate.run("pin", save(gate.tmp / "a", pair(rank=rank), r=rank), *own)
        gate.run("activate", "staging", "a", *own)
        gate.run("promote", "staging", "prod", *policy)
    flip(gate.tmp / "base/model.safetensors", -4)
    for command in (("promote", "staging", "canary", *own), ("slot", "check", "prod"), ("slot", "rollback", "prod"),
                    ("slot", "rollback", "staging", *own)):
        assert "other weights" in gate.run(*command, status=1).text
    flip(gate.tmp / "base/model.safetensors", -4)
    gate.run("slot", "rollback", "prod")


def test_pin_refuses_a_base_that_does_not_fit_and_any_other_name(gate):
    save(gate.tmp / "a", pair())
    text = gate.run("pin", "a", *base(gate, {f"{MODULE}.weight": (8, 8)}), status=1).text
    assert "do not fit" in text and "records no base weights" not in text
    gate.run("pin", "a", "--with", "teacher=a", status=2)
    assert not (gate.tmp / "a/provgate.lock").exists()


def test_sign_binds_an_adapter_to_its_base_and_a_second_signer_cannot_change_it(gate):
    save(gate.tmp / "a", pair())
    own, other = (base(gate, {f"{MODULE}.weight": (6, 8)}, name) for name in ("own", "other"))
    flip(gate.tmp / "other/model.safetensors", -4)
    for key in ("one.pem", "two.pem"):
        new_key(gate, key)
    gate.run("pin", "a")
    gate.run("sign", "a", "--key", "one.pem", *own)
    assert "without this base model" in gate.run("sign", "a", "--key", "two.pem", *other, status=1).text
    assert gate.json("sign", "a", "--key", "two.pem", *own)["kept"] == 1
    assert codes(gate.json("verify", "a", *own)) == set()
    assert_refused(gate, BASE, "model.sig", "a", *other)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared models")
def test_every_sound_adapter_of_the_corpus_fits_its_base(gate):
    corpus = SHARED / "models/corpus.jsonl.gz"
    subprocess.run([sys.executable, SHARED / "models/unpack.py", corpus, gate.tmp], check=True)
    for row in map(json.loads, gzip.open(corpus)):
        if "base" in row and (gate.tmp / row["name"] / WEIGHTS).exists():
            report = gate.json("verify", row["name"], "--with", f"base-model={row['base']}", status=None)
            allowed = {"no_base_weights", "shapes_not_compared", *(["vocabulary_resized"] if "remark" in row else [])}
            assert codes(report) <= allowed, (row["name"], findings(report))


IA3 = "base_model.model.model.layers.0.self_attn.k_proj.ia3_l"


@pytest.mark.parametrize("method, shapes, expected", [
    ("IA3", {IA3: (4, 1)}, set()),
    ("IA3", {IA3: (4, 1), "base_model.model.heads.default.weight": (2, 2)}, set()),
    ("IA3", {}, {"not_gathered"}),
    ("IA3", {IA3: (0,)}, {"not_gathered"}),
    ("IA3", {IA3 + ".default": (4, 1)}, {"skipped_name"}),
    ("IA3", {IA3.removeprefix("base_model.model."): (4, 1)}, {"no_peft_prefix"}),
    ("PREFIX_TUNING", {"prompt_encoder.default.embedding.weight": (2, 2)}, {"skipped_name"}),
    ("LORA", pair() | {"base_model.model.lm_head.weight": (0,)}, {"not_gathered"}),
    ("LORA", pair() | {"base_model.model.q_proj.lora_magnitude_vector": (4,)}, {"dora_is_off"}),
])
def test_every_method_is_held_to_what_peft_loads(gate, method, shapes, expected):
    path = save(gate.tmp / "a", shapes, peft_type=method)
    assert codes(gate.json("verify", *expecting(gate, path), status=None)) == expected


@pytest.mark.parametrize("half", ["unet.attn1.processor.to_q_lora.down.weight",
                                  "text_encoder.q_proj.lora_linear_layer.up.weight"])
def test_older_spellings_of_diffusers_need_both_halves(gate, half):
    path = write(gate.tmp / "a/lora.safetensors", safetensors({half: (2, 4)})).parent
    assert "has no partner" in gate.run("pin", path, status=1).text


def test_speech_model_of_the_same_width_is_no_base_for_a_language_models_adapter(gate):
    path = save(gate.tmp / "a", pair(), task_type="CAUSAL_LM")
    a, b = pair().values()
    given = base(gate, {"encoder.layers.0.attention.q_proj.weight": (b[0], a[1])}, model_type="hubert", vocab_size=32)
    assert "other_names" in codes(gate.json("verify", *expecting(gate, path), *given, status=1))
