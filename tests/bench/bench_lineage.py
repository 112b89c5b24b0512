"""Request lineage, through both programs, beside `openssl dgst` over the same logs."""

import functools
import json
import random
import struct

from bench.harness import MIB
from e2e.lineage_fixtures import KILN_REPLAY, compact, hashed_form, log_line, make_link

MB = 1000 * 1000
WORDS = ("the of and to in is that for it as with on be by this from model answer question function value".split() * 4
         + ["naïve", "—", "“so”", "中文字符", "日本語のテキスト", "привет", "😀", '"x"', "\n", "\n\n", "\t", "C:\\dir"])


def chat(rng):
    def turn(role, most):
        return {"role": role, "content": " ".join(rng.choices(WORDS, k=rng.randint(5, most)))}

    return {"messages": [turn("user", 60), turn("assistant", 300)]}


def rollout(rng):
    count = rng.randint(50, 500)
    widened = struct.unpack(f"{count}f", struct.pack(f"{count}f", *(-rng.expovariate(1) for _ in range(count))))
    return {"token_ids": [rng.randrange(150000) for _ in range(count)], "logprobs": list(widened),
            "reward": rng.random()}


@functools.cache
def examples(kind, spell):
    """A pool that is too large for a branch predictor to learn."""
    rng = random.Random(kind)
    return [spell(chat(rng)) for _ in range(2000)] if kind == "sft" else [spell(rollout(rng)) for _ in range(400)]


def training_set(kind, size, spell=compact):
    """Examples that come to about `size` bytes as Kiln spells them."""
    own = examples(kind, compact)
    count = max(1, size * len(own) // len("".join(own).encode()))
    return '{"examples":[' + ",".join(random.Random(size).choices(examples(kind, spell), k=count)) + "]}"


def chain_of(root, logs):
    """`logs` gives each link's requests, and its text if that is not Kiln's. Returns the leaf."""
    link = None
    for index, (requests, text) in enumerate(logs):
        link = make_link(root / f"a{index}", requests, parent=link, log=text)
    return link


def training_log(kind, size, spell=None):
    text = spell and log_line(hashed_form(training_set(kind, size, spell), kind=kind))
    return [hashed_form(training_set(kind, size), kind=kind)], text


def nested_log(size):
    """Every level has its keys out of order, around one large value."""
    inner = training_set("sft", size)
    return [hashed_form('{"a":1,"b":' * 120 + inner + "}" * 120)], log_line(
        hashed_form('{"b":' * 120 + inner + ',"a":1}' * 120))


def keyed_log(count):
    body = {f"key-{index * 7919 % count}": index for index in range(count)}
    return [hashed_form(compact(body))], log_line(hashed_form(json.dumps(body)))


def run(bench):
    def measure(work, logs, goal=None, heap_limit=None):
        leaf = chain_of(bench.tmp / "adapters", logs)
        peer = ["openssl", "dgst", "-sha256",
                *(log.relative_to(bench.tmp) for log in leaf.parent.glob("*/replay.jsonl"))]
        for name, command in ("kiln-replay", [KILN_REPLAY, "verify", leaf]), ("verify", bench.provgate("verify", leaf)):
            bench.compare(f"{name}: {work}", command, peer, goal, heap_limit=heap_limit)
        bench.remove(leaf.parent)

    kinds, size, limit = ["sft", "grpo"] * 4, bench.scaled(25 * MB), 64 * MIB
    measure("200 MB in 8 adapters", (training_log(kind, size) for kind in kinds), 1 / 1.25, limit)
    measure("one 500 MB line", [training_log("grpo", 20 * size)], heap_limit=limit)
    short = [hashed_form(seed=index, name=f"r{index}") for index in range(bench.scaled(1000000))]
    measure("a million short lines", [(short, None)], heap_limit=limit)
    measure("a chain of 10,000 links", (([line], None) for line in short[: bench.scaled(10000)]), heap_limit=limit)
    measure("one small adapter", [(short[:1], None)])
    # Two sizes of each, to show that time grows linearly.
    for times in 1, 4:
        measure(f"{50 * times} MB unsorted and spaced",
                (training_log(kind, size * times // 4, json.dumps) for kind in kinds))
        measure(f"{25 * times} MB unsorted, 120 deep", [nested_log(size * times)])
        measure(f"{250000 * times:,} unsorted keys", [keyed_log(bench.scaled(250000 * times))])
