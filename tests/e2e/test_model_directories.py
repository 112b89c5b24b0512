"""Hugging Face directories: indexes, configs, sub-models, code and facts."""

import json
import shutil

import pytest
from model_fixtures import (CONFIG, EMBEDDING, INDEX, SHAPES, SHARDS, edit, facts, faults, gguf, make_model,
                            make_sharded, pointer, tensors, verify, zipped)
from support import digest, findings, make_adapter, write


@pytest.fixture
def sharded(gate):
    return make_sharded(gate.tmp / "m")


def relist(path, old, new):
    write(path / INDEX, (path / INDEX).read_text().replace(json.dumps(old), json.dumps(new)))


def test_sound_layouts_have_no_finding(gate):
    top = make_sharded(gate.tmp / "m")
    make_sharded(top, [shard.replace("model", "model.fp16") for shard in SHARDS], "model.safetensors.index.fp16.json")
    write(top / "consolidated.safetensors", tensors({"tok_embeddings.weight": (2, 2)}))
    make_model(top / "original", {EMBEDDING: (2, 2)})
    make_sharded(top / "qwen", [shard.replace("model", "model.safetensors") for shard in SHARDS])
    write(make_model(top / "mlx") / INDEX, {"metadata": {}, "weight_map": dict.fromkeys(SHAPES, "model.safetensors")})
    write(top / "notes/config.json", "not JSON, and no loader reads it")
    write(top / "web/config.json", CONFIG)
    write(top / "web/gguf/model.gguf", gguf())
    assert faults(gate, top) == {}


def test_missing_shard_is_refused_by_verify_pin_and_inspect(gate, sharded):
    (sharded / SHARDS[1]).unlink()
    assert faults(gate, sharded) == {"shard_missing": "refuse"}
    for command in ("pin", "inspect"):
        assert SHARDS[1] in gate.run(command, sharded, status=1).text
    assert not (sharded / "provgate.lock").exists()


def test_policy_that_turns_the_verifier_down_lets_pin_through(gate, sharded):
    (sharded / SHARDS[1]).unlink()
    write(gate.tmp / "lax.yaml", "version: 1\nextends: default\nverifiers: {model.structure: advisory}\n")
    assert f"warning: {SHARDS[1]}" in gate.run("pin", sharded, "--policy", "lax.yaml").out


def test_excluded_shard_is_missing(gate, sharded):
    assert faults(gate, sharded, "--exclude", SHARDS[0]) == {"shard_missing": "refuse"}


@pytest.mark.parametrize("name, code", [
    (".git/shard.safetensors", "shard_missing"), ("._shard.safetensors", "shard_missing"),
    ("../shard.safetensors", "shard_outside"), ("{tmp}/shard.safetensors", "shard_outside")])
def test_shard_that_is_no_part_of_the_tree_is_missing(gate, sharded, name, code):
    name = name.format(tmp=gate.tmp)
    write(sharded / name, (sharded / SHARDS[1]).read_bytes())
    (sharded / SHARDS[1]).unlink()
    relist(sharded, SHARDS[1], name)
    assert faults(gate, sharded) == {code: "refuse"}


@pytest.mark.parametrize("change, expected", [
    (lambda index: index["weight_map"].update({"gone.weight": SHARDS[0]}), {"tensor_missing": "refuse"}),
    (lambda index: index["weight_map"].update({"x.lm_head.weight": SHARDS[0]}), {"head_missing": "warn"}),
    (lambda index: index["weight_map"].update({EMBEDDING: "./" + SHARDS[1]}), {}),
    (lambda index: index["weight_map"].pop(EMBEDDING), {}),
    (lambda index: index["weight_map"].update({EMBEDDING: 7}), {"invalid_index": "refuse"}),
    (lambda index: index["weight_map"].clear(), {"tensor_missing": "refuse"}),
    (lambda index: index.pop("weight_map"), {"invalid_index": "refuse"}),
    (lambda index: index.pop("metadata"), {"index_without_metadata": "warn"})])
def test_index_against_its_shards(gate, sharded, change, expected):
    edit(sharded / INDEX, change)
    assert faults(gate, sharded) == expected


def test_leftovers_of_other_saves_warn(gate, sharded):
    write(sharded / "model-00001-of-00003.safetensors", tensors(SHAPES))
    assert faults(gate, sharded) == {"shard_unlisted": "warn"}
    (sharded / "model-00001-of-00003.safetensors").rename(sharded / "model.safetensors")
    assert faults(gate, sharded) == {"single_beside_shards": "warn"}
    (sharded / SHARDS[0]).unlink()
    assert faults(gate, sharded) == {"stale_index": "warn"}
    (sharded / INDEX).unlink()
    assert faults(gate, sharded) == {"index_missing": "warn"}
    (sharded / SHARDS[1]).unlink()
    assert faults(gate, make_adapter(sharded)) == {"adapter_beside_model": "warn"}


def test_config_without_weights_warns(gate):
    assert faults(gate, write(gate.tmp / "m/config.json", CONFIG).parent) == {"weights_missing": "warn"}


def test_weights_that_the_config_names_count(gate):
    model = make_model(gate.tmp / "m", transformers_weights="other.safetensors")
    assert faults(gate, model) == {"named_weights_missing": "warn"}
    write(model / "other.safetensors", tensors(SHAPES | {EMBEDDING: (4, 8)}))
    assert faults(gate, model) == {"vocabulary": "warn"}


@pytest.mark.parametrize("name", ["config.json", INDEX, "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("content, cause", [("", "line"), ('{"a": [1', "line"), ("\ufeff{}", "byte-order mark")])
def test_json_that_no_loader_reads_is_refused(gate, sharded, name, content, cause):
    write(sharded / name, content)
    [finding] = findings(verify(gate, sharded, status=1))
    assert finding["path"] == name and cause in json.dumps(finding)


def test_config_is_read_as_python_reads_it(gate, sharded):
    odd = ',\r\n"limit": [0, Infinity, -Infinity, NaN], "s": "\\ud800 NaN \\"", "model_type": "mamba"}'
    write(sharded / "config.json", json.dumps(CONFIG)[:-1] + odd)
    assert faults(gate, sharded) == {} and facts(gate, sharded)["architecture"] == "mamba"


QUANTISED = {"model.layers.0.q.weight": ("F8_E4M3", (8, 8)), "model.layers.0.q.weight_scale_inv": (1,)}


@pytest.mark.parametrize("shapes, config, code", [
    ({}, {"num_hidden_layers": 3}, "layers"),
    ({}, {"num_hidden_layers": 1}, None),
    ({}, {"num_hidden_layers": 12, "num_hidden_groups": 2}, None),
    ({f"vision.{n}.w": (1,) for n in range(3)}, {"text_config": CONFIG | {"num_hidden_layers": 3}}, "layers"),
    ({}, {"hidden_size": 16}, "width"),
    ({EMBEDDING: (16, 4)}, {}, None),
    ({}, {"vocab_size": 17}, "vocabulary"),
    ({}, {"vocab_size": 15}, None),
    (QUANTISED, {}, "quantization"),
    ({"model.layers.0.q.qweight": ("I32", (1, 8))}, {}, "quantization"),
    (QUANTISED, {"quantization_config": {"quant_method": "fp8"}}, None),
    ({}, {"model_type": None, "hidden_size": 16}, None)])
def test_config_against_tensors(gate, shapes, config, code):
    assert faults(gate, make_model(gate.tmp / "m", SHAPES | shapes, **config)) == ({code: "warn"} if code else {})


@pytest.mark.parametrize("tokenizer, fits", [
    ({"model": {"vocab": {"a": 15}}, "added_tokens": [{"id": 16, "special": True}]}, True),
    ({"model": {"vocab": {"a": 16}}}, False),
    ({"model": {"vocab": [["a", 0.5]] * 17}}, False),
    ({"added_tokens": [{"special": False, "id": 16}]}, False),
    ({"model": 3, "added_tokens": [None]}, True)])
def test_tokenizer_against_the_embedding(gate, sharded, tokenizer, fits):
    write(sharded / "tokenizer.json", tokenizer)
    assert faults(gate, sharded) == ({} if fits else {"tokenizer": "warn"})


def test_pipeline_needs_its_components(gate):
    top = gate.tmp / "m"
    write(top / "model_index.json", {"_class_name": "FluxPipeline", "_x": ["a", "b"], "none": [None, None], "flag": 1,
                                     "scheduler": ["diffusers", "DDIMScheduler"],
                                     "text_encoder": ["transformers", "CLIPTextModel"],
                                     "vae": ["diffusers", "AutoencoderKL"]})
    write(top / "scheduler/scheduler_config.json", '{"clip": -Infinity}')
    make_sharded(top / "text_encoder")
    write(top / "vae/config.json", {"_class_name": "AutoencoderKL"})
    write(top / "vae/diffusion_pytorch_model.safetensors", tensors({"w": (2, 2)}))
    assert faults(gate, top) == {}
    assert facts(gate, top) == {"architecture": "FluxPipeline", "class": "FluxPipeline", "parameters": 396,
                                "dtypes": ["F32"], "remote_code": False}
    for gone, code in [(f"text_encoder/{SHARDS[0]}", "shard_missing"), ("scheduler", "component_missing"),
                       ("vae/*.safetensors", "component_without_weights"),
                       ("vae/config.json", "component_without_config")]:
        assert faults(gate, top, "--exclude", gone) == {code: "refuse"}
    write(top / "scheduler/scheduler_config.json", '{"clip": ')
    assert faults(gate, top) == {"invalid_settings": "refuse"}


def test_sentence_transformer_needs_its_modules(gate):
    top = make_model(gate.tmp / "m")
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense", "3_Normalize": "Normalize", "4": "Dropout"}
    write(top / "modules.json", [{"name": path, "path": path, "type": f"sentence_transformers.models.{kind}"}
                                 for path, kind in kinds.items()])
    write(top / "1_Pooling/config.json", {})
    write(write(top / "2_Dense/config.json", {}).parent / "model.safetensors", tensors({"linear.weight": (2, 2)}))
    assert faults(gate, top) == {}
    assert faults(gate, top, "--exclude", "/model.safetensors") == {"weights_missing": "warn"}
    assert faults(gate, top, "--exclude", "1_Pooling") == {"component_missing": "refuse"}
    assert faults(gate, top, "--exclude", "2_Dense/*.safetensors") == {"component_without_weights": "refuse"}
    assert faults(gate, top, "--exclude", "2_Dense/config.json") == {"module_without_config": "refuse"}
    write(top / "tokenizer_config.json", {})
    for name in ("sentence_bert_config.json", "config_sentence_transformers.json", "vocab.json"):
        write(top / name, '{"a": 1')
        assert faults(gate, top) == {"invalid_settings": "refuse"}
        write(top / name, {"a": 1})


def test_empty_pickled_weights_are_refused(gate):
    top = write(gate.tmp / "m/config.json", CONFIG).parent
    write(top / "pytorch_model.bin", b"")
    assert faults(gate, top)["empty_weights"] == "refuse"
    (top / "pytorch_model.bin").rename(top / "part.bin")
    write(top / "pytorch_model.bin.index.json", {"metadata": {}, "weight_map": {"a": "part.bin"}})
    assert faults(gate, top) == {"empty_weights": "refuse"}


def test_mlflow_model_needs_the_parts_that_it_names(gate):
    top = write(gate.tmp / "m/MLmodel", "flavors:\n  transformers:\n    components:\n    - tokenizer\n"
                                        "    model_binary: model\n    peft_adaptor: peft\n").parent
    make_model(top / "model")
    make_adapter(top / "peft")
    write(top / "components/tokenizer/tokenizer.json", {})
    assert faults(gate, top) == {}
    assert facts(gate, top)["parameters"] == facts(gate, top / "model")["parameters"]
    for gone in ("/model", "/model/config.json", "/peft", "/components"):
        assert faults(gate, top, "--exclude", gone) == {"mlflow_part_missing": "refuse"}
    write(top / "MLmodel", "flavors:\n  python_function: {data: model.xgb}\n")
    assert faults(gate, top) == {"mlflow_part_missing": "refuse"}
    assert faults(gate, write(top / "model.xgb", "trees").parent) == {}


def test_mlflow_model_is_checked_and_described(gate):
    top = write(gate.tmp / "m/MLmodel", "flavors: {}\n").parent
    make_sharded(top / "model")
    assert facts(gate, top)["architecture"] == "llama"
    assert faults(gate, top, "--exclude", SHARDS[0]) == {"shard_missing": "refuse"}


@pytest.mark.parametrize("name", ["tokenizer.model", "config.json", INDEX, SHARDS[0], "logo.png"])
def test_pointer_under_any_name_is_refused(gate, sharded, name):
    content = (sharded / name).read_bytes() if (sharded / name).exists() else b"bytes"
    write(sharded / name, content)
    gate.run("pin", sharded)
    write(sharded / name, pointer(content))
    report = gate.json("verify", sharded, status=1)
    [finding] = [each for each in findings(report) if each["verifier"] != "files.lock"]
    assert finding["path"] == name and "its oid is the recorded digest" in finding["message"]
    write(sharded / name, pointer(b"other"))
    assert "oid" not in gate.run("verify", sharded, status=1).text
    assert "git lfs pull" in gate.run("pin", sharded, status=1).text


def test_facts_of_a_directory(gate, sharded):
    write(sharded / "README.md", "\ufeff---\r\nlicense: [mit]\r\nbase_model: [a/b, c/d]\r\n---\r\nlicense: no\r\n")
    write(sharded / "tokenizer_config.json", {"chat_template": "{{ x }}"})
    write(sharded / "model.fp16.safetensors", tensors({name: ("F16", shape) for name, shape in SHAPES.items()}))
    expected = {"license": "mit", "base_model": ["a/b", "c/d"], "architecture": "llama", "class": "LlamaForCausalLM",
                "context_length": 64, "chat_template": True, "chat_template_digest": digest(b"{{ x }}"),
                "parameters": 392, "dtypes": ["F32"], "remote_code": False}
    assert facts(gate, sharded) == expected
    assert "model.architecture: llama" in gate.run("inspect", sharded).out

    rules = "version: 1\nextends: default\nassert:\n  - {fact: model.license, one_of: [%s]}\n"
    verify(gate, sharded, "--policy", write(gate.tmp / "p.yaml", rules % "mit"), status=0)
    verify(gate, sharded, "--policy", write(gate.tmp / "p.yaml", rules % "apache-2.0"), status=1)


def test_odd_yaml_in_a_card_does_not_hide_its_licence(gate, sharded):
    write(sharded / "README.md", "---\r\nlicense: gpl\r\nbase_model:\r\n- a/b\r\n\r\n- c/d\r\n"
                                 "model-index:\r\n- value: .nan\r\n  license: other\r\nlicense: mit\r\n---\r\n")
    known = facts(gate, sharded)
    assert (known["license"], known["base_model"]) == ("mit", ["a/b", "c/d"])


def test_packed_weights_have_no_parameter_count(gate):
    known = facts(gate, make_model(gate.tmp / "m", SHAPES | {"x.qweight": ("I32", (1, 8))},
                                   quantization_config={"quant_method": "gptq", "bits": 4}))
    assert (known["quantization"], known["quantization_bits"], "parameters" in known) == ("gptq", 4, False)


@pytest.mark.parametrize("name, content, references", [
    ("config.json", CONFIG | {"auto_map": {"AutoModel": "o/r--modeling.M"}}, ["o/r"]),
    ("config.json", CONFIG | {"attn_implementation": "o/kernel"}, ["o/kernel"]),
    ("config.json", CONFIG | {"custom_pipelines": {"t": {"impl": "o/r--p.P"}}}, ["o/r"]),
    ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["o/t--t.T", None]}}, ["o/t"]),
    ("custom_generate/generate.py", "", None),
    ("modules.json", [{"name": "0", "path": "", "type": "custom_st.Transformer"}], None),
    ("config.json", {"class_name": "Functional", "layers": [{"function": {"class_name": "__lambda__"}}]}, None),
    ("m.keras", zipped({"config.json": '{"class_name": "__lambda__"}'}, 8), None)], ids=lambda value: str(value)[:20])
def test_code_is_a_fact_and_no_fault(gate, sharded, name, content, references):
    write(sharded / name, content)
    known = facts(gate, sharded)
    assert (known["remote_code"], known["code"], known.get("references")) == (True, [name], references)
    assert faults(gate, sharded) == {}


def test_missing_module_of_auto_map_warns(gate):
    model = make_model(gate.tmp / "m", auto_map={"AutoModel": "modeling.M"})
    assert faults(gate, model) == {"code_missing": "warn"}
    assert faults(gate, write(model / "modeling.py", "").parent) == {}


def test_trainers_output_goes_live_in_two_commands(gate):
    out = make_model(gate.tmp / "out")
    for name in ("training_args.bin", "checkpoint-5/optimizer.pt", "checkpoint-5/rng_state.pth", "trainer_state.json",
                 "runs/today/events.out.tfevents.1"):
        write(out / name, "x")
    shutil.copy(out / "model.safetensors", out / "checkpoint-5")
    gate.run("pin", out)
    assert "--policy trainer" in gate.run("activate", "prod", out, "--policy", "production", status=1).text
    gate.run("activate", "prod", out, "--policy", "trainer")
    assert {path.name for path in (gate.home / "slots/prod").iterdir()} == {"config.json", "model.safetensors"}
    write(out / "extra.pkl", "x")
    gate.run("pin", out, "--policy", "trainer")
    gate.run("verify", out, "--policy", "trainer", status=1)


@pytest.mark.parametrize("shapes, expected", [
    ({name: (0,) if len(shape) > 1 else shape for name, shape in SHAPES.items()}, {"empty_weights": "refuse"}),
    (SHAPES | {"unused.weight": (0,)} | {f"{n}.min_val": (0,) for n in range(9)}, {}),
    (SHAPES | {EMBEDDING: (128,)}, {"flattened": "warn"}),
    *[({prefix + name: shape for name, shape in SHAPES.items()}, {"wrapped_names": "warn"})
      for prefix in ("_orig_mod.", "module.", "base_model.model.")]])
def test_model_saved_from_within_its_training_wrapper(gate, shapes, expected):
    assert faults(gate, make_model(gate.tmp / "m", shapes)) == expected


@pytest.mark.parametrize("companion", ["generation_config.json", "sentence_bert_config.json"])
def test_weights_that_have_lost_their_config_get_a_warning(gate, sharded, companion):
    assert faults(gate, sharded, "--exclude", "config.json") == {}
    write(sharded / companion, {})
    assert faults(gate, sharded, "--exclude", "config.json") == {"config_missing": "warn"}


def test_error_page_in_place_of_pickled_weights_gets_a_warning(gate):
    top = write(gate.tmp / "m/config.json", CONFIG).parent
    write(top / "pytorch_model.bin", "<!DOCTYPE html><title>403</title>")
    assert faults(gate, top)["not_torch"] == "warn"


def test_index_of_a_dataset_is_not_the_models(gate, sharded):
    write(sharded / "train.bin.index.json", {"offsets": [0]})
    assert faults(gate, sharded) == {}


@pytest.mark.parametrize("count", [64, 65])
def test_only_so_many_indexes_or_configs_may_name_one_file(gate, sharded, count):
    for number in range(1, count):
        write(sharded / f"model.safetensors.index.v{number}.json", (sharded / INDEX).read_text())
    assert faults(gate, sharded) == ({} if count == 64 else {"invalid_index": "refuse"})
    top = make_model(gate.tmp / "named")
    for number in range(count):
        write(top / f"{number}/config.json", CONFIG | {"transformers_weights": "../model.safetensors"})
    assert faults(gate, top).get("invalid_config") == (None if count == 64 else "refuse")


def test_null_metadata_is_none(gate, sharded):
    edit(sharded / INDEX, lambda index: index.update(metadata=None))
    assert faults(gate, sharded) == {"index_without_metadata": "warn"}


@pytest.mark.parametrize("name, code", [
    ("tokenizer.json", "invalid_tokenizer"), ("tokenizer_config.json", "invalid_config"),
    ("special_tokens_map.json", "invalid_settings"), ("added_tokens.json", "invalid_settings")])
def test_cut_file_of_a_tokenizer_is_refused_even_without_weights(gate, name, code):
    top = write(gate.tmp / "m/tokenizer.json", {}).parent
    write(top / "tokenizer_config.json", {})
    write(top / name, '{"a')
    assert faults(gate, top) == {code: "refuse"}
    if code == "invalid_settings":
        write(top / "tokenizer_config.json", {"added_tokens_decoder": {}})
        assert faults(gate, top) == {}


@pytest.mark.parametrize("library, name", [("diffusers", "T2IAdapter"), ("kolors", "ChatGLMModel"),
                                           ("stable_diffusion", "StableDiffusionSafetyChecker")])
def test_component_of_any_class_needs_both_halves(gate, library, name):
    top = write(gate.tmp / "m/model_index.json", {"part": [library, name]}).parent
    write(top / "part/config.json", {})
    write(top / "part/diffusion_pytorch_model.safetensors", tensors({"w": (2, 2)}))
    assert faults(gate, top) == {} and not facts(gate, top)["remote_code"]
    assert faults(gate, top, "--exclude", "*.safetensors") == {"component_without_weights": "refuse"}
    assert faults(gate, top, "--exclude", "config.json") == {"component_without_config": "refuse"}
    write(top / "model_index.json", {"part": ["elsewhere", name]})
    assert facts(gate, top)["remote_code"]


def test_recurrent_module_of_a_sentence_transformer_needs_weights(gate):
    top = write(gate.tmp / "m/modules.json",
                [{"name": "0", "path": "0_LSTM", "type": "sentence_transformers.models.LSTM"}]).parent
    write(top / "0_LSTM/lstm_config.json", {})
    assert faults(gate, top) == {"component_without_weights": "refuse"}


@pytest.mark.parametrize("text", [
    "flavors:\n  python_function: {model_path: model.pkl}\n",
    "flavors:\n  python_function: {python_model: python_model.pkl}\n",
    "flavors:\n  python_function: {data: data}\n  pytorch: {model_data: data}\n",
    "flavors:\n  transformers: {model_binary: model}\nmetadata:\n  loss: .nan"])
def test_mlflow_model_of_any_flavor_needs_its_weights(gate, text):
    top = write(gate.tmp / "m/MLmodel", text).parent
    write(top / "data/pickle_module_info.txt", "pickle")
    assert faults(gate, top) == {"mlflow_part_missing": "refuse"}
