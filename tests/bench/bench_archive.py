"""Verifying, unpacking and creating a .tar.gz, beside tar, on weights, text and small files."""

import json
import os
import struct

import numpy
from bench.harness import GIB, KIB, MIB
from support import make_adapter, write

PIECE = 32 * MIB


def write_weights(root, size):
    """LoRA weights in BF16 with a normal distribution, which gzip shrinks by a fifth."""
    stem, width = "base_model.model.model.layers.0.self_attn.q_proj", size // 8
    header = json.dumps({
        f"{stem}.lora_A.weight": {"dtype": "BF16", "shape": [2, width], "data_offsets": [0, 4 * width]},
        f"{stem}.lora_B.weight": {"dtype": "BF16", "shape": [width, 2], "data_offsets": [4 * width, 8 * width]},
    }).encode()
    values = numpy.random.default_rng(0).standard_normal(PIECE // 2, dtype=numpy.float32) / 50
    piece = (values.view(numpy.uint32) >> 16).astype("<u2").tobytes()
    repeat(root / "adapter_model.safetensors", struct.pack("<Q", len(header)) + header, piece, 8 * width)


def chat_rows():
    """Rows of words with a natural spread of frequencies, which gzip shrinks to a quarter."""
    rng = numpy.random.default_rng(0)
    words = numpy.array(["".join(rng.choice(list("etaoinshrdlucmfw"), rng.integers(2, 10))) for _ in range(20000)])
    rows = words[(rng.zipf(1.2, (8000, 100)) - 1) % len(words)]
    return "".join(json.dumps({"role": "user", "content": " ".join(row)}) + "\n" for row in rows).encode()


def write_text(root, size):
    repeat(root / "rows.jsonl", b"", chat_rows(), size)


def write_small_files(root, size):
    text = chat_rows()
    for number in range(size // (2 * KIB)):
        start = number * 2 * KIB % (len(text) - 2 * KIB)
        write(root / f"notes/{number // 500}/{number}.txt", text[start : start + 2 * KIB])


def repeat(path, head, piece, size):
    with open(path, "wb") as file:
        file.write(head)
        for offset in range(0, size, len(piece)):
            file.write(piece[: size - offset])


def measure(bench, what, fill, size):
    root = make_adapter(bench.tmp / "source/a")
    fill(root, size)
    bench.gate.run("pin", root)

    def clear():
        bench.remove("out", "installed", bench.cache)
        (bench.tmp / "out").mkdir()
        os.sync()

    ours = bench.provgate("adapter", "download", "a", "--adapter-dir", "source", "--output", "ours.tar.gz")
    # tar takes a minute for a gigabyte of weights, so it runs once.
    bench.ratio(f"create, {what}", *bench.times(ours, runs=3), bench.once("tar czf a.tar.gz -C source a"), 2, "tar")
    bench.heap("  peak heap", bench.peak_heap(ours), 64 * MIB)
    sizes = [(bench.tmp / name).stat().st_size / MIB for name in ("ours.tar.gz", "a.tar.gz")]
    bench.row("  archive", f"{sizes[0]:.1f} MiB", peer=f"{sizes[1]:.1f} MiB", peer_name="tar")

    untar = "tar xzf a.tar.gz -C out"
    bench.compare(f"verify, {what}", bench.provgate("verify", "a.tar.gz"), untar, goal=1, prepare=clear, runs=3)
    upload = bench.provgate("adapter", "upload", "a", "a.tar.gz", "--adapter-dir", "installed")
    bench.compare(f"upload with fsync, {what}", upload, untar, goal=1 / 1.2, prepare=clear, runs=3,
                  heap_limit=64 * MIB)
    bench.compare("  beside a tar that flushes too", upload, f"{untar} && sync -f out", peer_name="tar, sync",
                  prepare=clear,
                  runs=3)
    bench.remove("source", "out", "installed", "ours.tar.gz", "a.tar.gz")


def run(bench):
    measure(bench, "weights", write_weights, bench.scaled(GIB))
    measure(bench, "text", write_text, bench.scaled(256 * MIB))
    measure(bench, "files of 2 KiB", write_small_files, bench.scaled(20 * MIB))
