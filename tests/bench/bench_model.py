"""Models: values checked while hashing, large headers, and start-up."""

import os
import random
import struct
import sys

from bench.bench_adapter import weights
from bench.harness import GIB, MIB, duration
from support import SOURCE, make_adapter, write

sys.path.append(str(SOURCE / "tests/e2e"))
import model_fixtures as fixtures  # noqa: E402

NUMPY_PYTHON = os.environ.get("NUMPY_PYTHON", sys.executable)
# NumPy has no BF16, so the script widens each piece to F32, as its users do.
NUMPY_SCRIPT = """import hashlib, numpy
with open("big/model.safetensors", "rb") as file:
    start = file.read(8)
    digest = hashlib.sha256(start + file.read(int.from_bytes(start, "little")))
    while piece := file.read(1 << 24):
        digest.update(piece)
        assert numpy.isfinite((numpy.frombuffer(piece, "<u2").astype("<u4") << 16).view("<f4")).all()"""


def values(bench):
    shapes = {f"model.layers.{n}.mlp.weight": (bench.scaled(2 * GIB) // (128 * 8192), 4096) for n in range(128)}
    file = weights(bench, "big/model.safetensors", shapes)
    bench.gate.run("pin", "big")
    ours = bench.provgate("verify", "big")
    bench.compare("2 GiB of BF16 with its values, with hints", ours, bench.provgate("digest", file), goal=1 / 1.15,
                  peer_name="provgate digest", heap_limit=64 * MIB, runs=9)
    bench.compare("  the same", ours, [NUMPY_PYTHON, "-c", NUMPY_SCRIPT], goal=10, peer_name="NumPy", runs=3)
    bench.remove("big")


def headers(bench):
    rng = random.Random(0)
    tokens = b"".join(fixtures.gguf_string("x" * rng.randint(1, 16)) for _ in range(250_000))
    words = (9, struct.pack("<IQ", 8, 250_000) + tokens)
    write(bench.tmp / "tokens/m.gguf", fixtures.gguf(pairs=dict.fromkeys(("tokens", "merges"), words)))
    vector = ((8,), fixtures.F32, fixtures.FINITE * 32)
    write(bench.tmp / "tensors/m.gguf", fixtures.gguf(
        {f"blk.{n // 100}.ffn_down.{n % 100}.weight": vector for n in range(100_000)}))
    write(bench.tmp / "many/m.safetensors", fixtures.tensors(
        {f"model.layers.{n // 100}.experts.{n % 100}.weight": (8,) for n in range(100_000)}))
    for name, work in (("tokens", "a GGUF header of 250,000 tokens"), ("tensors", "a GGUF header of 100,000 tensors"),
                       ("many", "a safetensors header of 100,000 tensors")):
        bench.gate.run("pin", name)
        for command in ("inspect", "verify"):
            [taken] = bench.times(bench.provgate(command, name))
            bench.row(f"{command} {work}", duration(taken), "< 50 ms", taken < 0.05)
        bench.heap("  peak heap", bench.peak_heap(bench.provgate("verify", name)), 64 * MIB)


def start(bench):
    bench.gate.run("pin", make_adapter(bench.tmp / "tiny"))
    bench.compare("a tiny adapter", bench.provgate("verify", "tiny"),
                  ["openssl", "dgst", "-sha256", "tiny/adapter_model.safetensors"], goal=1, runs=100)


def run(bench):
    for part in (values, headers, start):
        part(bench)
