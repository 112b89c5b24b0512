"""A teacher's identity against a 16-shard base model, beside the digest engine alone."""

import hashlib
import json
import struct

from bench.harness import MIB
from e2e.teacher_fixtures import aggregate, identity, write_tokenizer
from support import write


def make_shard(bench, number, size):
    header = json.dumps({f"layer{number}": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    path = f"model/model-{number:05}.safetensors"
    return bench.random_file(path, size, head=struct.pack("<Q", len(header)) + header)


def describe(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest(), path.stat().st_size


def run(bench):
    shards = [make_shard(bench, number, bench.scaled(128 * MIB)) for number in range(16)]
    write_tokenizer(bench.tmp / "model")
    teacher = identity(base_model_sha256=aggregate([describe(shard) for shard in shards]))
    verify = bench.provgate("verify", write(bench.tmp / "teacher_identity.json", teacher), "--with", "base-model=model")
    digest = bench.provgate("digest", *shards)
    for work, options in ("16 shards, first time", ["--no-cache"]), ("16 shards, again", []):
        bench.compare(work, verify + options, digest + options, goal=0.95, peer_name="provgate digest")
    bench.compare("16 shards, again", verify, ["openssl", "dgst", "-sha256", *shards], runs=2)
