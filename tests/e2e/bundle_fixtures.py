"""A small project to pack, and canonical JSON written again in Python to check fingerprints by."""

import json
import unicodedata

import yaml
from model_fixtures import field, onnx
from support import digest, write


def normal(text):
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def canonical(value):
    if isinstance(value, dict):
        members = sorted(value.items(), key=lambda member: normal(member[0]).encode())
        return "{" + ",".join(f"{canonical(key)}:{canonical(item)}" for key, item in members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, float):
        return "%.17g" % value if value else "0"
    return json.dumps(normal(value) if isinstance(value, str) else value, ensure_ascii=False)


def fingerprint(value):
    return digest(canonical(value).encode())


def tree_fingerprint(directory):
    files = {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    entries = [{"path": path, "sha256": digest(files[path]), "size": len(files[path])} for path in sorted(files)]
    return fingerprint({"type": "provgate.tree.v1", "files": entries})


def gate_result(name, severity, passed):
    return {"name": name, "severity": severity, "passed": passed}


class Project:
    """Every kind of pin, on disk under `root`. Tests change `recipe` or the files, then pack."""

    def __init__(self, gate, name="project"):
        self.gate, self.root = gate, gate.tmp / name
        for path, content in {
            "model/model.onnx": onnx(field(10, bytes(range(256)) * 9)),
            "model/config.json": {"width": 8},
            "encoders/country.txt": "de\nfr\n",
            "data/part-0.bin": b"rows" * 50,
            "run.json": {"seed": 7, "learning_rate": 0.0003},
            "contract.yaml": "version: 3\n",
            "leakage.json": {"embargo_days": 14},
            "churn.json": {"window_days": 30},
        }.items():
            self.write(path, content)
        self.report()
        self.recipe = {
            "checkpoint": "model",
            "encoders": "encoders",
            "tokenizer_version": "v3",
            "run_config": "run.json",
            "eval_report": "eval.json",
            "dataset": {
                "cursors": {"events": 184467, "orders": "0/16B3748"},
                "schema_contract": "contract.yaml",
                "leakage_policy": "leakage.json",
                "label_sets": {"churn": "churn.json"},
                "data": "data",
            },
        }

    def write(self, path, content):
        return write(self.root / path, content)

    def report(self, **members):
        """Writes the report of the model as it is now."""
        model = tree_fingerprint(self.root / "model")
        passed = [gate_result("auc", "blocking", True)]
        self.write("eval.json", {"metrics": {"auc": 0.87}, "checkpoint_fingerprint": model, "gates": passed, **members})

    def recipe_file(self, recipe=None):
        return self.write("recipe.yaml", yaml.safe_dump(self.recipe if recipe is None else recipe, sort_keys=False))

    def pack(self, *options):
        return self.gate.run("bundle", "pack", self.recipe_file(), *options).out.strip()

    def refusal(self, *options):
        """Packs, expects a refusal that leaves the store as it was, and returns the message."""
        before = stored_keys(self.gate)
        done = self.gate.run("bundle", "pack", self.recipe_file(), *options, status=1)
        assert done.out == "" and stored_keys(self.gate) == before
        return done.text

    def dataset(self, verb, **options):
        return self.gate.run("dataset", verb, self.recipe_file(self.recipe["dataset"]), **options)


def stored_keys(gate):
    return sorted(path for kind in ("objects", "requests") for path in (gate.home / "store" / kind).rglob("*"))


def object_path(gate, fingerprint):
    return gate.home / "store/objects" / fingerprint[7:9] / fingerprint[9:]


def pins(gate, bundle):
    """Every place of a bundle with its fingerprint; the bundle's own is at ""."""

    def walk(node):
        if "fingerprint" in node:
            yield node["place"], node["fingerprint"]
        for below in node.get("pins", []):
            yield from walk(below)

    return dict(walk(gate.json("bundle", "show", bundle)))


def store_document(gate, value):
    """Puts a document in the store behind the packer's back."""
    write(object_path(gate, fingerprint(value)), canonical(value))
    return fingerprint(value)
