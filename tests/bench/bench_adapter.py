"""Adapters: the check against a base model, and the listing."""

import json
import random
import sys

from bench.harness import CORES, MIB
from support import SOURCE, digest, write

sys.path.append(str(SOURCE / "tests/e2e"))
import adapter_fixtures as fixtures  # noqa: E402

VOCABULARY_SCRIPT = """import hashlib, json, struct
tokens = json.load(open("wordy/tokenizer.json"))["model"]["vocab"]
pairs = sorted((number, token.encode()) for token, number in tokens.items())
hashlib.sha256(b"".join(struct.pack("<IQ", number, len(token)) + token for number, token in pairs))"""
RECEIPT_SCRIPT = """import hashlib, json
text = open("long/train_receipt.json", "rb").read()
hashlib.sha256(text)
rows = json.loads(text)["data"]["sft_ingestion"]["kept_row_hashes"]
length = (71).to_bytes(8, "big")
hashlib.sha256(b"".join(length + row.encode() for row in rows))"""


def weights(bench, path, shapes):
    header, end = {}, 0
    for name, (rows, columns) in shapes.items():
        header[name] = {"dtype": "BF16", "shape": [rows, columns], "data_offsets": [end, end + 2 * rows * columns]}
        end += 2 * rows * columns
    text = json.dumps(header).encode()
    return bench.random_file(path, end, fixtures.u64(len(text)) + text)


def base_model(bench):
    files = [weights(bench, f"base/model-{i:02}.safetensors",
                     {f"{fixtures.MODULE}.weight": (6, 8)} if i == 0 else {f"w{i}": (bench.scaled(8192) + i, 8192)})
             for i in range(17)]
    fixtures.make_base_model(bench.tmp / "base", {})
    fixtures.make_kiln_adapter(bench.tmp / "tuned", shards={file.name: file.read_bytes() for file in files})
    ours = bench.provgate("verify", "tuned", "--with", "base-model=base")
    peer = f"ls base/*.safetensors | xargs -P {CORES} -n 1 openssl dgst -sha256"
    bench.compare("16-shard base model, first sight", [*ours, "--no-cache"], peer, goal=2,
                  peer_name="openssl, every core")
    bench.compare("16-shard base model, with hints", ours, peer, peer_name="openssl, every core", heap_limit=64 * MIB)
    bench.remove("base")


def vocabulary(bench):
    rng = random.Random(0)
    words = list({"".join(rng.choices('abcdefghijklmnopqrstuvwxyzĠæ"', k=rng.randint(3, 12))): 0
                  for _ in range(260_000)})
    tokens = {word: number for number, word in enumerate(words)}
    model = {"vocab": tokens, "merges": [[word[:2], word[2:]] for word in words]}
    write(fixtures.make_base_model(bench.tmp / "wordy") / "tokenizer.json",
          json.dumps({"model": model}, indent=2, ensure_ascii=False))
    fixtures.make_kiln_adapter(bench.tmp / "tuned",
                               receipt={"runtime/execution_provenance": fixtures.execution_record(tokens)})
    bench.compare("a vocabulary of 250,000 tokens", bench.provgate("verify", "tuned", "--with", "base-model=wordy"),
                  [sys.executable, "-c", VOCABULARY_SCRIPT])


def receipt(bench):
    rows = [digest(str(row).encode()) for row in range(bench.scaled(1_000_000))]
    corpus = fixtures.corpus_digest(rows)
    record = {"kept_row_hashes": rows, "kept_corpus_sha256": corpus, "rows_kept": len(rows), "rows_read": len(rows) + 1}
    edits = {f"data/sft_ingestion/{member}": value for member, value in record.items()}
    fixtures.make_kiln_adapter(bench.tmp / "long", receipt={**edits, "data/examples_read": len(rows) + 1,
                                                            "training_data/sha256": corpus})
    bench.compare(f"a receipt of {len(rows):,} rows", bench.provgate("verify", "long"),
                  [sys.executable, "-c", RECEIPT_SCRIPT], heap_limit=64 * MIB)


def listing(bench):
    for i in range(1000):
        path = fixtures.make_kiln_adapter(bench.tmp / f"many/adapter-{i}")
        write(path / fixtures.WEIGHTS, random.Random(i).randbytes(bench.scaled(MIB // 2)))
    ours = bench.provgate("adapter", "list", "--adapter-dir", "many", "--format", "json")
    peer = f"openssl dgst -sha256 many/*/{fixtures.WEIGHTS}"
    bench.compare("list 1,000 adapters, first sight", [*ours, "--no-cache"], peer)
    bench.compare("list 1,000 adapters again", ours, peer)
    bench.remove("many")


def run(bench):
    for part in (base_model, vocabulary, receipt, listing):
        part(bench)
