"""Verifying and creating SFT and GRPO exports, beside a Python script that parses and hashes each
row. The script makes none of the other checks on a row."""

import os
import random
import struct
import sys

from bench.harness import GIB, MIB
from e2e.hf_trl_fixtures import Site, compact, completion

PEER = r"""
import hashlib, json, os, struct, sys

task, source, *output = sys.argv[1:]
out = open(output[0], "wb") if output else None
whole, corpus = hashlib.sha256(), hashlib.sha256()
wire = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
ordered = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
for index, line in enumerate(open(source, "rb")):
    row = json.loads(line)
    if task == "sft":
        corpus.update(hashlib.sha256(b"kiln.sft-parsed-row.v1\0" + ordered(row).encode()).hexdigest().encode())
        line = wire(row).encode() + b"\n" if out else line
    else:
        corpus.update(struct.pack("<QQ", index, len(line) - 1) + line[:-1])
    whole.update(line)
    if out:
        out.write(line)
if out:
    out.flush()
    os.fsync(out.fileno())
"""
WORDS = ("the of a to model adapter function returns value when each request is checked against its digest, "
         "and then. café naïve 模型 x=1; \"quoted\" 42").split()


def prose(rng, words):
    return "".join(word + ("\n" if rng.random() < 0.04 else " ") for word in rng.choices(WORDS, k=words))


def sft_row(rng):
    turns = [("system", 20)] + [("user", rng.randint(10, 120)), ("assistant", rng.randint(20, 350))] * rng.randint(1, 2)
    return {"messages": [{"role": role, "content": prose(rng, words)} for role, words in turns]}


def grpo_row(rng, model):
    """Four rollouts of some hundred tokens, whose log-probabilities are f32 values, as a sampler's are."""
    messages, prompt = [{"role": "user", "content": prose(rng, 90)}], rng.choices(range(150_000), k=120)
    return {"messages": messages, "completions": [
        completion(model, messages, prose(rng, count * 3 // 4), prompt, rng.choices(range(150_000), k=count),
                   [struct.unpack("f", struct.pack("f", -0.001 - rng.expovariate(1.5)))[0] for _ in range(count)])
        for count in (rng.randint(50, 400) for _ in range(4))]}


def write_corpus(path, size, make_row):
    rng, lines, total = random.Random(0), [], 0
    while total < min(size, 16 * MIB):
        lines.append(compact(make_row(rng)) + b"\n")
        total += len(lines[-1])
    with open(path, "wb") as file:
        while file.tell() < size:
            file.write(rng.choice(lines))
        file.flush()
        os.fsync(file.fileno())
    return path


def run(bench):
    site = Site(bench.gate)
    model, export, copy = site.identity(), site.registry / "big.kiln-hf", bench.tmp / "copy.jsonl"
    for task, make_row in {"sft": sft_row, "grpo": lambda rng: grpo_row(rng, model)}.items():
        source = write_corpus(bench.tmp / "rows.jsonl", bench.scaled(GIB), make_row)
        label = f"{source.stat().st_size / GIB:.2g} GiB {task.upper()} export"
        create = bench.provgate("export", "create", task, "big", "--dataset-path", source)
        peer = [sys.executable, "-c", PEER, task, source]
        bench.compare(f"create a {label}", create, [*peer, copy], goal=5, peer_name="Python", runs=3,
                      prepare=lambda: bench.remove(export, copy), heap_limit=64 * MIB)
        verify = bench.provgate("verify", export)
        peer_time, first, again = bench.times(peer, [*verify, "--no-cache"], verify, runs=3)
        bench.ratio(f"verify a {label}", first, peer_time, 5, "Python")
        bench.ratio("  again, with hints", again, peer_time, 5, "Python")
        bench.heap("  peak heap", bench.peak_heap(verify), 64 * MIB)
        bench.remove(export, source)
