"""`provgate bom`. With the directory of CycloneDX's schemas in $CYCLONEDX_SCHEMAS, each bill is also validated."""

import hashlib
import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from adapter_fixtures import make_kiln_adapter
from bundle_fixtures import Project, pins
from keyless_fixtures import PAYLOAD_TYPE, b64, statement
from lineage_fixtures import make_chain, read_seal
from signature_fixtures import Key
from support import SOURCE, flip, make_adapter, safetensors, write

SCHEMAS = os.environ.get("CYCLONEDX_SCHEMAS")


def schema(name):
    return json.loads((Path(SCHEMAS) / name).read_text())


def bill(gate, *args):
    """The document, and its model."""
    bom = json.loads(gate.run("bom", *args).out)
    if SCHEMAS:
        known = {each["$id"]: each for each in map(schema, ("spdx.schema.json", "jsf-0.82.schema.json"))}
        whole = schema("bom-1.6.schema.json")
        jsonschema.Draft7Validator(whole, resolver=jsonschema.RefResolver.from_schema(whole, store=known),
                                   format_checker=jsonschema.FormatChecker()).validate(bom)
    assert (bom["bomFormat"], bom["specVersion"]) == ("CycloneDX", "1.6")
    assert bom["dependencies"] == [{"ref": "model", "dependsOn": [file["bom-ref"] for file in bom["components"]]}]
    return bom, bom["metadata"]["component"]


def files(bom):
    return {file["name"]: file["hashes"][0]["content"] for file in bom["components"]}


def properties(component):
    return {(each["name"].removeprefix("provgate:"), each["value"]) for each in component["properties"]}


def metrics(model):
    found = model["modelCard"]["quantitativeAnalysis"]["performanceMetrics"]
    return {(each.get("slice"), each["type"]): each["value"] for each in found}


def test_a_directory_without_evidence_gets_a_bill_that_is_always_the_same(gate):
    path = make_adapter(gate.tmp / "my-lora")
    write(path / 'notes/"é" \u202e.txt', "")
    write(path / "eval_results.json", {"eval_loss": 1.25, "epoch": 3, "note": "text"})
    bom, model = bill(gate, path)
    assert files(bom) == {str(file.relative_to(path)): hashlib.sha256(file.read_bytes()).hexdigest()
                          for file in path.rglob("*") if file.is_file()}
    assert (model["type"], model["name"], model["version"]) == (
        "machine-learning-model", "my-lora", gate.run("fingerprint", path).out.strip())
    assert [each["name"] for each in model["pedigree"]["ancestors"]] == ["example/tiny"]
    assert metrics(model) == {(None, "eval_loss"): "1.25", (None, "epoch"): "3"}
    assert {("adapter.rank", "2"), ("adapter.target_modules", "q_proj")} <= properties(model)
    assert "licenses" not in model

    assert gate.run("bom", path, "--output", "bom.json").out == ""
    assert json.loads((gate.tmp / "bom.json").read_text()) == bom
    assert files(bill(gate, gate.json("store", "add", path)["fingerprint"])[0]) == files(bom)
    assert bill(gate, path, "--exclude", "notes")[0]["serialNumber"] != bom["serialNumber"]


@pytest.mark.parametrize("card, licenses", [
    ("license: apache-2.0", [{"id": "Apache-2.0"}]),
    ("license: [mit, llama3]", [{"id": "MIT"}, {"name": "llama3"}]),
    ("license: other\nlicense_name: ours\nlicense_link: https://example.com/our terms",
     [{"name": "ours", "url": "https://example.com/our%20terms"}]),
])
def test_a_models_card_and_config_describe_it(gate, card, licenses):
    path = write(gate.tmp / "m/model.safetensors", safetensors({"w": (2, 3)})).parent
    write(path / "config.json", {"model_type": "tiny", "architectures": ["TinyForCausalLM"]})
    write(path / "README.md", f"---\n{card}\nbase_model: example/base\ndatasets: [example/a, example/b]\n"
                              "pipeline_tag: text-generation\n---\n")
    _, model = bill(gate, path)
    assert model["licenses"] == [{"license": each | {"acknowledgement": "declared"}} for each in licenses]
    assert model["modelCard"]["modelParameters"] == {
        "task": "text-generation", "architectureFamily": "tiny", "modelArchitecture": "TinyForCausalLM",
        "datasets": [{"type": "dataset", "name": name} for name in ("example/a", "example/b")]}
    assert [each["name"] for each in model["pedigree"]["ancestors"]] == ["example/base"]
    assert ("model.parameters", "6") in properties(model)


def test_the_cards_results_and_signed_provenance_are_listed(gate):
    path, key = make_adapter(gate.tmp / "m"), Key(gate.tmp, "ci")
    write(path / "README.md", "\ufeff---\r\nmodel-index:\r\n- name: m\r\n  results:\r\n  - dataset: {name: glue}\r\n"
                              "    metrics: [{type: accuracy, value: 0.91}, {type: note, value: good}]\r\n---\r\n")
    payload = json.dumps(statement([file.read_bytes() for file in path.iterdir()])).encode()
    built = {"payloadType": PAYLOAD_TYPE, "payload": b64(payload), "signatures": [key.sign(payload)]}
    _, model = bill(gate, path, "--key", key.public, "--signature", write(gate.tmp / "built.json", built))
    assert metrics(model) == {("glue", "accuracy"): "0.91"}
    assert ("signature.provenance/commit", "c0ffee") in properties(model)


@pytest.mark.skipif(not SCHEMAS, reason="needs $CYCLONEDX_SCHEMAS")
def test_every_licence_id_is_spelt_as_spdx_does():
    table = (SOURCE / "plugins/bom/licenses.c").read_text().partition("spdx_ids[] = {")[2].partition("}")[0]
    assert set(re.findall(r'"(.*?)"', table)) - set(schema("spdx.schema.json")["enum"]) == set()


def test_a_bundle_gives_its_dataset_and_its_metrics(gate):
    project = Project(gate)
    project.report(results={"hellaswag": {"acc_norm,none": 0.61, "alias": "hellaswag"}})
    bundle = project.pack()
    bom, model = bill(gate, bundle, "--name", "churn")
    assert (model["name"], model["version"]) == ("churn", bundle)
    assert {"checkpoint/config.json", "encoders/country.txt"} <= set(files(bom))
    assert metrics(model) == {(None, "auc"): "0.87", ("hellaswag", "acc_norm,none"): "0.61"}
    (dataset,) = model["modelCard"]["modelParameters"]["datasets"]
    pinned = pins(gate, bundle)
    assert {("digest", pinned["dataset"]), ("cursors/events", "184467"),
            ("data_fingerprint", pinned["dataset/data"])} <= properties(dataset["contents"])
    assert "holds no model" in gate.run("bom", pinned["dataset"], status=2).text


def test_kilns_records_give_the_lineage_and_the_training_data(gate):
    child = make_chain(gate.tmp, "parent", "child")
    _, model = bill(gate, child)
    ancestors = {each["description"]: each["name"] for each in model["pedigree"]["ancestors"]}
    assert ancestors == {"parent adapter": "parent", "base model": read_seal(child)["base_model"]["id"]}
    assert ("lineage.depth", "2") in properties(model)

    adapter = make_kiln_adapter(gate.tmp / "kiln")
    (dataset,) = bill(gate, adapter)[1]["modelCard"]["modelParameters"]["datasets"]
    manifest = json.loads((adapter / "adapter_manifest.json").read_text())
    assert properties(dataset["contents"]) == {("digest", manifest["training_data_hash"])}


def test_evidence_that_fails_gives_no_bill_and_a_checked_signer_is_named(gate):
    path, key = make_adapter(gate.tmp / "m"), Key(gate.tmp, "key")
    gate.run("sign", path, "--key", key.private)
    assert ("signature.signers", key.hint) in properties(bill(gate, path, "--key", key.public)[1])
    assert "signature.signers" not in dict(properties(bill(gate, path)[1]))
    flip(path / "adapter_model.safetensors")
    refused = gate.run("bom", path, "--output", "bom.json", status=1)
    assert "adapter_model.safetensors" in refused.text and not (gate.tmp / "bom.json").exists()
    bill(gate, path, "--policy", write(gate.tmp / "p.yaml", "version: 1\nverifiers: {signature.digests: advisory}\n"))
