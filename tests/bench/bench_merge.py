"""Each merge mode on two 500 MB adapters, beside the same arithmetic in NumPy. Both end with the
result on the disk. provgate also verifies the sources and hashes the result, so the peer runs
twice: with only the arithmetic, and with that hashing too.

Two floors stand beside each mode. No arithmetic may start before the sources are verified, and the
result's SHA-256 is serial, so the first floor is those two steps and nothing else. The second is
writing the result's bytes to the disk."""

import filecmp
import sys

import merge_reference
import numpy as np
from bench.harness import MIB, duration
from support import write

RANK, WIDTH = 128, 4096
WEIGHTS = "adapter_model.safetensors"


def make_adapter(bench, name, dtype):
    path, rng = bench.tmp / "adapters" / name, np.random.default_rng(ord(name))
    pair_size = 2 * RANK * WIDTH * merge_reference.STORED[dtype].itemsize
    write(path / "adapter_config.json",
          {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["q_proj"]})
    merge_reference.write_tensors(path / WEIGHTS, {
        f"base_model.model.model.layers.{layer}.self_attn.q_proj.lora_{half}.weight":
            merge_reference.encode(0.02 * rng.standard_normal(shape, np.float32), dtype)
        for layer in range(bench.scaled(500e6 / pair_size))
        for half, shape in (("A", (RANK, WIDTH)), ("B", (WIDTH, RANK)))
    })
    bench.once(bench.provgate("pin", path))


def run(bench):
    def start_afresh():
        bench.remove("adapters/out", "adapters/.provgate-installed", "peer", "zeros")
        bench.once(["sync", "--file-system", "."])

    for name in "ab":
        make_adapter(bench, name, "F32")
    for mode in "weighted_average", "ties", "concat":
        ours = bench.provgate("adapter", "merge", "out", "a=0.7", "b=0.3", "--mode", mode, "--adapter-dir", "adapters")
        peer = [sys.executable, merge_reference.__file__, mode, "peer",
                f"adapters/a/{WEIGHTS}=0.7", f"adapters/b/{WEIGHTS}=0.3"]
        bench.once(peer)
        expected = (bench.tmp / "peer").rename(bench.tmp / "expected")
        verify = bench.provgate("verify", "adapters/a", "adapters/b")
        digest = bench.provgate("digest", "--no-cache", expected)
        disk = ["dd", "if=/dev/zero", "of=zeros", "bs=64K", f"count={expected.stat().st_size >> 16}", "conv=fsync"]
        our_time, peer_time, whole_job, verifying, hashing, writing = bench.times(
            ours, peer, [*peer, "--hash"], verify, digest, disk, prepare=start_afresh, runs=3)
        bench.ratio(f"{mode} of two 500 MB adapters", our_time, peer_time, 3, "NumPy")
        bench.ratio("  beside the same job, with its hashing", our_time, whole_job, 3, "NumPy, hashlib")
        bench.ratio(f"  floor: verify ({duration(verifying)}), hash the result", verifying + hashing, peer_time,
                    peer_name="NumPy")
        bench.ratio("  floor: write the result", writing, peer_time, peer_name="NumPy")
        bench.heap("  peak heap", bench.peak_heap(ours, start_afresh), 64 * MIB)
        assert filecmp.cmp(bench.tmp / "adapters/out" / WEIGHTS, expected, shallow=False)
