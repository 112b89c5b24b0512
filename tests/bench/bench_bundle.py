"""Packing and activating a bundle, and fingerprinting a large document."""

import json
import random
import sys

from bench.harness import GIB, MIB
from bench.scale_documents import DOCUMENTS
from support import write

SHARDS = 16
# The fastest way in Python. It does not print 17 digits, and normalises only on request, so it does less.
PYTHON = """import hashlib, json, sys, unicodedata
with open(sys.argv[1], "rb") as file:
    if file.name.endswith(".yaml"):
        import yaml
        value = yaml.load(file, yaml.CSafeLoader)
    else:
        value = json.load(file)
text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
print(hashlib.sha256((unicodedata.normalize("NFC", text) if "NFD" in sys.argv[1] else text).encode()).hexdigest())
"""


def make_recipe(bench, size):
    for index in range(SHARDS):
        bench.random_file(f"model/shard-{index:02}.bin", bench.scaled(size) // SHARDS)
    return write(bench.tmp / "recipe.json", {"checkpoint": "model", "eval_report": {"metrics": {"auc": 0.9}}})


def packing(bench):
    def start_afresh():
        bench.remove(bench.gate.home, bench.cache, "copy")
        bench.once(["sync", "-f", "."])

    bench.compare(f"pack 2 GiB in {SHARDS} shards", bench.provgate("bundle", "pack", make_recipe(bench, 2 * GIB)),
                  "cp -r model copy && sync copy/* && openssl dgst -sha256 copy/*", goal=2,
                  peer_name="cp, sync, openssl", prepare=start_afresh, runs=3, heap_limit=64 * MIB)
    start_afresh()


def activation(bench):
    bundle = bench.gate.run("bundle", "pack", make_recipe(bench, 4 * GIB), timeout=None).out.strip()
    bench.remove("model")
    objects = [path for path in (bench.gate.home / "store/objects").rglob("*") if path.is_file()]
    slots = (f"slot-{index}" for index in range(1000))
    bench.compare("activate a stored 4 GiB bundle", lambda: bench.once(bench.provgate("activate", next(slots), bundle)),
                  ["openssl", "dgst", "-sha256", *objects], goal=4, runs=3)
    bench.remove(bench.gate.home)


def sample(rng, words):
    """One row of an evaluation's per-sample output."""
    return {"id": rng.randrange(10**9), "prompt": " ".join(rng.choices(words, k=40)), "correct": rng.random() < 0.5,
            "scores": [rng.gauss(0, 3) for _ in range(4)], "tokens": [rng.randrange(150_000) for _ in range(12)]}


def fingerprinting(bench):
    rng = random.Random(4)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randrange(2, 9))) for _ in range(500)] + ["café", "模型", "\n"]
    for label, make, indent in (
        ("records", lambda: sample(rng, words), 2),
        ("floats", lambda: [rng.random() for _ in range(30)], None),
    ):
        block = json.dumps([make() for _ in range(2000)], indent=indent, ensure_ascii=False)[1:-1].encode()
        rows = b",".join([block] * max(1, bench.scaled(100_000_000) // len(block)))
        document = write(bench.tmp / "document.json", b'{"samples":[' + rows + b'],"model":"example"}')
        bench.compare(f"fingerprint 100 MB of {label}", bench.provgate("fingerprint", document),
                      [sys.executable, "-c", PYTHON, document], goal=3, peer_name="json, hashlib", runs=3)
        # The mapped document takes its own size; the heap must stay under as much again.
        size = document.stat().st_size
        heap = bench.peak_heap(bench.provgate("fingerprint", document))
        bench.heap("  peak heap and mapped document", heap + size, 2 * size)
    # PyYAML, even on libyaml, needs minutes and gigabytes for 100 MB.
    for name, size in ("NFD text.json", 100_000_000), ("records.yaml", 10_000_000):
        document = write(bench.tmp / name, DOCUMENTS[name](bench.scaled(size)))
        bench.compare(f"fingerprint {size // 10**6} MB of {name}", bench.provgate("fingerprint", document),
                      [sys.executable, "-c", PYTHON, document], goal=3, peer_name="Python", runs=3)


def run(bench):
    fingerprinting(bench)
    packing(bench)
    activation(bench)
