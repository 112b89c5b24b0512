"""`provgate adapter merge`: Kiln's bytes, against a NumPy reference, and every refusal."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from adapter_fixtures import MANIFEST, SHARDS, canary_status, make_kiln_adapter
from http_fixtures import Server
from merge_reference import encode, merge_tensor, read_tensors, write_tensors
from support import SHARED, digest, flip, write
from test_adapter_peft import PYTHON

STEM = "base_model.model.model.layers.{}.self_attn.q_proj.lora_{}.weight"
VECTORS = SHARED / "vectors/merge.jsonl"


class Adapters:
    policy = "default"

    def __init__(self, gate):
        self.gate, self.path = gate, gate.tmp / "adapters"

    def add(self, name, tensors=None, *, dtype="F32", rank=2, width=8, layers=(2, 10), pin=True, **config):
        rng = np.random.default_rng(list(name.encode()))
        tensors = tensors or {
            STEM.format(layer, half): rng.normal(0, 0.02, shape)
            for layer in layers
            for half, shape in (("A", (rank, width)), ("B", (width, rank)))
        }
        config = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "target_modules": ["q_proj"], **config}
        write(self.path / name / "adapter_config.json", config)
        write_tensors(self.weights(name), {key: encode(value, dtype) for key, value in tensors.items()})
        if pin:
            self.gate.run("pin", self.path / name, "--policy", self.policy)

    def ignore_values(self):
        """Lets a NaN get as far as the merge."""
        self.policy = write(self.gate.tmp / "lax.yaml", "version: 1\nverifiers: {model.values: off}\n")
        self.gate.configure(f"policy = {self.policy}\n")

    def weights(self, name):
        return self.path / name / "adapter_model.safetensors"

    def config(self, name):
        return json.loads((self.path / name / "adapter_config.json").read_text())

    def merge(self, *args, **options):
        return self.gate.json("adapter", "merge", "--adapter-dir", self.path, *args, **options)

    def refuses(self, code, words, *args, status=1):
        before = sorted(self.path.rglob("*"))
        error = self.merge(*args, status=status)["error"]
        assert (error["code"], words in error["message"]) == (code, True), error
        assert sorted(self.path.rglob("*")) == before


@pytest.fixture
def adapters(gate):
    return Adapters(gate)


def pair(values):
    return {STEM.format(0, half): np.reshape(values, (2, 2)) for half in "AB"}


@pytest.mark.parametrize("row", map(json.loads, VECTORS.read_text().splitlines()) if VECTORS.exists() else [])
def test_merge__equals_the_vector_byte_for_byte(adapters, row):
    for source in row["sources"]:
        for file in (VECTORS.parent / "merge" / source["name"]).iterdir():
            write(adapters.path / source["name"] / file.name, file.read_bytes())
    adapters.merge("out", "--sources", json.dumps(row["sources"]), "--mode", row["mode"],
                   "--density", json.dumps(row["density"]))
    ours, expected = ({file.name: file.read_bytes() for file in path.iterdir()}
                      for path in (adapters.path / "out", VECTORS.parent / row["expected"]))
    assert ours == expected


@pytest.mark.parametrize("options, expected", [
    ([], [-0.25, -1.75, 2.75, -2.125]),
    (["--mode", "ties", "--density", "1"], [-4, -1.75, 2.75, -3]),
    (["--mode", "ties", "--density", "0.5"], [-4, 0, 2.75, -3]),
    (["--mode", "ties"], [-4, 0, 3, -3]),
    (["--mode", "ties", "--density", "0.1"], [0, 0, 0, 0]),
    (["--mode", "concat"], [0.75, -1.5, -1, -0.25, 2.25, -2.25, 0.5, 0.125]),
], ids=str)
def test_merge__gives_the_worked_examples(adapters, options, expected):
    adapters.add("x", pair([1, -2, 3, -3]))
    adapters.add("y", pair([-4, -1, 2, 0.5]))
    adapters.merge("out", "x=0.75", "y=0.25", *options)
    assert read_tensors(adapters.weights("out"))[STEM.format(0, "B")].ravel().tolist() == expected


@pytest.mark.parametrize("mode, density, weights", [
    ("weighted_average", None, [0.7, -0.2, 1.1]), ("concat", None, [0.7, -0.2, 0]),
    ("ties", 0.2, [0.7, 0.2, 1.1]), ("ties", 0.77, [0.3, 0, 0.3]), ("ties", 1e-4, [1, 1, 1]),
])
def test_merge__equals_numpy_bit_for_bit_on_mixed_types(adapters, mode, density, weights):
    dtypes = ["F32", "F16", "BF16"]
    for dtype in dtypes:
        adapters.add(dtype, dtype=dtype, rank=7, width=3001)
    adapters.merge("out", *(f"{dtype}={weight}" for dtype, weight in zip(dtypes, weights)),
                   "--mode", mode, "--density", json.dumps(density))
    sources = [read_tensors(adapters.weights(dtype)) for dtype in dtypes]
    merged = read_tensors(adapters.weights("out"))
    assert list(merged) == sorted(sources[0])
    for name, tensor in merged.items():
        expected = merge_tensor(name, [source[name] for source in sources], weights, mode, density)
        assert (tensor.shape, tensor.tobytes()) == (expected.shape, expected.tobytes())


def test_merge__widens_every_finite_f16_exactly(adapters):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    adapters.add("all", {STEM.format(0, "A"): values.reshape(2, -1), STEM.format(0, "B"): np.ones((4, 2))}, dtype="F16")
    adapters.merge("out", "all=1", "--mode", "concat")
    assert read_tensors(adapters.weights("out"))[STEM.format(0, "A")].tobytes() == values.astype(np.float32).tobytes()


def test_merge__concat_of_unequal_scales_is_the_weighted_sum_of_the_changes(adapters):
    def change(name):
        tensors, config = read_tensors(adapters.weights(name)), adapters.config(name)
        return config["lora_alpha"] / config["r"] * tensors[STEM.format(2, "B")] @ tensors[STEM.format(2, "A")]

    adapters.add("a", rank=2, lora_alpha=4)
    adapters.add("b", rank=4, lora_alpha=2)
    adapters.merge("out", "a=0.7", "b=-0.3", "--mode", "concat")
    assert np.allclose(change("out"), 0.7 * change("a") - 0.3 * change("b"), rtol=0, atol=1e-8)


@pytest.mark.parametrize("alpha, text", [(4, "10"), (4.0, "10.0"), (5, "12.5")])
def test_merge__concat_keeps_the_scale_and_an_integer_alpha(adapters, alpha, text):
    adapters.add("a", rank=2, lora_alpha=alpha)
    adapters.add("b", rank=3, target_modules=["q_proj", "q_proj"])
    adapters.merge("out", "a=1", "b=1", "--mode", "concat")
    assert (adapters.config("out")["r"], repr(adapters.config("out")["lora_alpha"])) == (5, text)


def test_merge__replies_as_kiln_does_and_records_its_sources(adapters, gate):
    adapters.add("a")
    adapters.add("b")
    sources = [{"name": "a", "weight": 0.7}, {"name": "b", "weight": 0.3}]
    assert adapters.merge(" out ", "a=0.7", "b=0.3", "--mode", "ties") == {
        "status": "merged", "output_name": "out", "mode": "ties", "sources": sources, "num_tensors": 4}
    for source in sources:
        facts = gate.json("verify", adapters.path / source["name"])["targets"][0]["facts"]
        source["content_revision"] = facts["adapter.content_revision"]
    record = json.loads((adapters.path / ".provgate-installed/out").read_text())
    assert record["origin"] == {"kind": "merge", "mode": "ties", "sources": sources, "density": 0.2}
    gate.run("adapter", "load", "out", "--adapter-dir", adapters.path)


@pytest.mark.parametrize("code, words, args, status", [
    ("adapter_merge_invalid", "the mode must be", ["out", "a=1", "--mode", "linear"], 2),
    ("adapter_merge_invalid", "only the mode ties", ["out", "a=1", "--density", "0.5"], 2),
    ("adapter_merge_invalid", "above 0", ["out", "a=1", "--mode", "ties", "--density", "1e-60"], 2),
    ("adapter_merge_invalid", "at most 1", ["out", "a=1", "--mode", "ties", "--density", "1.01"], 2),
    ("adapter_merge_invalid", "from 1 to", ["out", "--sources", "[]"], 2),
    ("adapter_merge_invalid", "twice", ["out", "a=1", "a=1"], 2),
    ("adapter_merge_invalid", "not finite", ["out", "a=1e39"], 2),
    ("adapter_merge_invalid", "negative weight", ["out", "a=-1", "--mode", "ties"], 1),
    ("adapter_merge_invalid", "sum to 0", ["out", "a=0"], 1),
    ("invalid_request", "SOURCE=WEIGHT", ["out", "a"], 2),
    ("invalid_request", "weight", ["out", "--sources", '[{"name": "a", "weight": "1"}]'], 2),
    ("adapter_merge_bad_name", "starts with a dot", ["../out", "a=1"], 2),
    ("invalid_adapter_name", "starts with a dot", ["out", "../a=1"], 2),
    ("adapter_merge_output_exists", "already exists", ["a", "absent=1"], 1),
    ("adapter_not_found", "absent", ["out", "a=1", "absent=1"], 1),
])
def test_merge__a_bad_request_is_refused(adapters, code, words, args, status):
    adapters.add("a")
    adapters.refuses(code, words, *args, status=status)


@pytest.mark.parametrize("words, mode, other", [
    ("concat", "weighted_average", {"lora_alpha": 1}),
    ("has rank 4", "ties", {"rank": 4}),
    ("use_rslora", "concat", {"use_rslora": True}),
    ("use_dora", "ties", {"use_dora": True}),
    ("alpha_pattern", "concat", {"alpha_pattern": {"q_proj": 1}}),
    ("target_modules differ", "concat", {"target_modules": ["q_proj", "v_proj"]}),
    ("target_modules differ", "concat", {"target_modules": ".*q_proj"}),
    ("base models differ", "concat", {"base_model_name_or_path": "example/other"}),
    ("layers.10", "ties", {"layers": [2]}),
    ("layers.11", "ties", {"layers": [2, 10, 11]}),
    ("[2, 9]", "concat", {"width": 9}),
    ("lm_head.weight", "ties", {"tensors": {**pair([1, 2, 3, 4]), "lm_head.weight": np.ones((2, 2))}}),
])
def test_merge__sources_that_do_not_fit_are_refused(adapters, words, mode, other):
    adapters.add("a", base_model_name_or_path="example/tiny")
    adapters.add("b", **other)
    adapters.refuses("adapter_merge_invalid", words, "out", "a=1", "b=1", "--mode", mode)


@pytest.mark.parametrize("mode, dtype, value", [
    ("weighted_average", "F16", np.inf), ("ties", "BF16", np.nan), ("concat", "F32", -np.inf)])
def test_merge__what_is_not_finite_is_refused(adapters, mode, dtype, value):
    adapters.ignore_values()
    adapters.add("big", pair([3e38] * 4))
    adapters.add("bad", pair([1, 2, value, 4]), dtype=dtype)
    trim_all = ["--density", "0.01"] if mode == "ties" else []
    adapters.refuses("adapter_merge_invalid", '"bad" holds a NaN', "out", "big=1", "bad=0", "--mode", mode, *trim_all)
    adapters.refuses("adapter_merge_invalid", "would not be finite", "out", "big=2", "--mode", mode)


@pytest.mark.parametrize("layer", [0, 3, 7])
def test_merge__a_failure_in_any_batch_ends_every_thread(adapters, layer):
    tensors = {STEM.format(each, half): np.ones(shape, np.float32)
               for each in range(8) for half, shape in (("A", (2, 150_000)), ("B", (3, 2)))}
    tensors[STEM.format(layer, "A")][1, -1] = np.nan
    adapters.ignore_values()
    adapters.add("a", tensors)
    adapters.refuses("adapter_merge_invalid", STEM.format(layer, "A"), "out", "a=1", "--jobs", "4")


def test_merge__a_source_that_would_not_load_is_refused(adapters):
    adapters.add("unpinned", pin=False)
    adapters.refuses("adapter_policy_refused", "unpinned", "out", "unpinned=1")
    adapters.add("a")
    adapters.merge("merged", "a=1")
    for name in "a", "merged":
        flip(adapters.weights(name))
        adapters.refuses("adapter_policy_refused", name, "out", f"{name}=1")
    write(adapters.path / "a/adapter_canary_status.json", canary_status("quarantined"))
    adapters.refuses("adapter_quarantined", "quarantined", "out", "a=1")
    adapters.weights("a").unlink()
    adapters.refuses("adapter_layout_invalid", "adapter_model.safetensors", "out", "a=1")


def test_merge__a_rewrite_that_keeps_size_and_time_is_noticed(adapters, gate):
    """A verifier of the second source does the rewriting, so it comes after the first has passed."""
    adapters.add("a")
    adapters.add("b", pin=False)
    write(adapters.path / "b/rewrite", "")
    gate.run("pin", adapters.path / "b")
    script = 'touch -r "$0" time && cat "$1" >"$0" && touch -r time "$0"'
    command = ["sh", "-c", script, str(adapters.weights("a")), str(adapters.weights("b"))]
    write(gate.tmp / "plugins/verifier-rewrite.yaml", {"id": "team.rewrite", "files": ["rewrite"], "command": command})
    gate.env["PROVGATE_PLUGIN_PATH"] = str(gate.tmp / "plugins")
    adapters.refuses("adapter_merge_failed", "changed during the merge", "out", "a=1", "b=1", "--jobs", "1")


def test_merge__the_policy_of_the_servers_slot_applies(adapters, gate):
    adapters.add("a")
    write(gate.tmp / "strict.yaml", "version: 1\nassert:\n  - {fact: adapter.rank, max: 1}\n")
    gate.configure("[slot default]\npolicy = strict.yaml\n")
    adapters.refuses("adapter_policy_refused", "adapter.rank", "out", "a=1")


def test_merge__of_adapters_for_different_base_weights_does_not_go_live(adapters, gate):
    for name in "a", "b":
        make_kiln_adapter(adapters.path / name)
    make_kiln_adapter(adapters.path / "other", shards=dict([*SHARDS.items()][:1]))
    load = ("adapter", "load", "--adapter-dir", adapters.path)
    assert "base weights differ" in adapters.merge("mixed", "a=1", "other=1")["conflict"]
    assert "base weights differ" in gate.run(*load, "mixed", status=1).text
    adapters.refuses("adapter_policy_refused", "base weights differ", "again", "mixed=1")
    gate.run(*load, "mixed", "--allow-mismatch", "--reason", "resharded")
    assert gate.json("slot", "show", "default")["event"]["outcome"] == "overridden"
    assert "conflict" not in adapters.merge("out", "a=1", "b=1")
    gate.run(*load, "out")


def test_merge__an_earlier_merge_or_a_lost_manifest_hides_no_conflict(adapters):
    make_kiln_adapter(adapters.path / "a")
    (make_kiln_adapter(adapters.path / "other", shards=dict([*SHARDS.items()][:1])) / MANIFEST).unlink()
    adapters.gate.run("pin", adapters.path / "other")
    adapters.merge("copy", "a=1")
    assert "base weights differ" in adapters.merge("mixed", "copy=1", "other=1")["conflict"]


def test_merge__a_policy_that_turns_a_verifier_off_hides_no_conflict(adapters, gate):
    make_kiln_adapter(adapters.path / "a")
    (make_kiln_adapter(adapters.path / "other", shards=dict([*SHARDS.items()][:1])) / MANIFEST).unlink()
    gate.run("pin", adapters.path / "other")
    write(gate.tmp / "lax.yaml", "version: 1\nextends: default\nverifiers:\n  adapter.provenance: off\n")
    gate.configure("[slot default]\npolicy = lax.yaml\n")
    assert "base weights differ" in adapters.merge("mixed", "a=1", "other=1")["conflict"]


def test_merge__the_route_names_a_conflict_in_a_header(gate):
    make_kiln_adapter(gate.tmp / "adapters/a")
    make_kiln_adapter(gate.tmp / "adapters/other", shards=dict([*SHARDS.items()][:1]))
    server = Server(gate)
    try:
        mixed, plain = (server.post("/v1/adapters/merge", {"output_name": "+".join(names) + "+", "sources": [
            {"name": name, "weight": 1} for name in names]}) for names in (["a", "other"], ["a"]))
    finally:
        server.stop()
    assert (mixed.status, plain.status, plain.headers["Provgate-Conflict"]) == (200, 200, None)
    assert "base weights differ" in mixed.headers["Provgate-Conflict"]


@pytest.mark.parametrize("jobs, hasher", [(1, []), (2, []), (8, []), (2, ["--hasher", "gcrypt"])], ids=str)
def test_merge__records_the_digest_and_caches_the_hints_of_what_it_wrote(adapters, gate, jobs, hasher):
    widths = [3, 400_000, 5, 7, 90_000, 90_001, 300_000, 11, 200_000, 1]
    for name in "ab":
        rng = np.random.default_rng(ord(name))
        adapters.add(name, {STEM.format(layer, half): rng.standard_normal(shape, np.float32)
                            for layer, width in enumerate(widths)
                            for half, shape in (("A", (2, width)), ("B", (9, 2)))})
    adapters.merge("out", "a=0.5", "b=2", "--jobs", jobs, *hasher)
    sources = [read_tensors(adapters.weights(name)) for name in "ab"]
    for name, tensor in read_tensors(adapters.weights("out")).items():
        assert np.array_equal(tensor,
                              merge_tensor(name, [each[name] for each in sources], [0.5, 2], "weighted_average", None))
    record = json.loads((adapters.path / ".provgate-installed/out").read_text())
    assert gate.run("pin", adapters.path / "out", "--no-cache", *hasher).out.split()[-1] == record["fingerprint"]
    hints = json.loads((adapters.path / "out/provgate.lock").read_text()).get("hints", {})
    name = digest(adapters.weights("out").read_bytes())
    cached = gate.tmp / "cache/provgate/hints" / name[7:]
    assert (json.loads(cached.read_text()) if cached.exists() else None) == hints.get(name)


@pytest.mark.skipif(not PYTHON, reason="PEFT is not installed, and PEFT_PYTHON is not set")
def test_merge__peft_loads_the_results_and_concat_acts_as_the_weighted_sum(gate):
    subprocess.run([PYTHON, Path(__file__).with_name("merge_peft.py")], cwd=gate.tmp, check=True,
                   env={**os.environ, **gate.env, "HF_HUB_OFFLINE": "1"})
