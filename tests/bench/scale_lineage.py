"""Long logs and long chains, through every command that reads or writes them."""

import json

from bench.bench_lineage import MB, chain_of, training_log, training_set
from bench.harness import MIB
from e2e.lineage_fixtures import KILN_REPLAY, hashed_form, make_link
from support import write

OUTCOME = '{"type":"outcome","request_id":"r","status":"completed","final_loss":0.25}\r\n\r\n'


def short_requests(count):
    return [hashed_form(f'{{"epochs":{index % 7},"lr":0.0002}}', seed=index * 7919, name=f"r{index}")
            for index in range(count)]


def measure(scale, what, logs):
    leaf = chain_of(scale.tmp / "adapters", logs)
    request = ["--request", "job.json", "--kind", "sft", "--seed", 7]
    commands = {"verify": scale.provgate("verify", leaf), "kiln-replay verify": [KILN_REPLAY, "verify", leaf]}
    if leaf.name == "a0":
        commands["record a request"] = scale.provgate("lineage", "record", leaf, *request)
        commands["record an outcome"] = scale.provgate("lineage", "record", leaf, "--outcome", "failed")
    else:
        commands["kiln-replay show"] = [KILN_REPLAY, "show", leaf]
        commands["show"] = scale.provgate("lineage", "show", leaf)
        commands["show all, as mermaid"] = scale.provgate("lineage", "show", leaf.parent, "--format", "mermaid")
        commands["record a child"] = scale.provgate("lineage", "record", "adapters/child", *request,
                                                    "--base-model", "m", "--parent", leaf.name)
    for name, command in commands.items():
        scale.measure(f"{name}: {what}", command, cold=["adapters"], prepare=lambda: scale.remove("adapters/child"))
    scale.remove("adapters")


def run(scale):
    write(scale.tmp / "job.json", {"epochs": 1})
    for count in scale.sizes(1000):
        measure(scale, "links", (([request], None) for request in short_requests(count)))
    for count in scale.sizes(100_000):
        requests = short_requests(count)
        measure(scale, "lines, CRLF",
                [(requests, "".join('{"type":"request",' + each[1:-1] + "\r\n" + OUTCOME for each in requests))])
    for size in scale.sizes(10 * MB):
        measure(scale, "bytes, respelt", [training_log("grpo", size, json.dumps)])
        write(scale.tmp / "large.json", training_set("sft", size, json.dumps))
        scale.measure("record a request of so many bytes",
                      scale.provgate("lineage", "record", "new", "--request", "large.json", "--kind", "sft", "--seed",
                                     7,
                                     "--base-model", "m"), cold=["large.json"], prepare=lambda: scale.remove("new"))

    seal = make_link(scale.tmp / "sealed") / "lineage.json"
    text = seal.read_text()
    write(seal, text[:-1] + ',"x":[' + "{}," * ((16 * MIB - len(text)) // 3 - 9) + "0]}")
    scale.limit("a lineage.json of 16 MiB", scale.provgate("verify", "sealed"), 0)
    write(seal, text + " " * 16 * MIB)
    scale.limit("a lineage.json past 16 MiB", scale.provgate("verify", "sealed"), 1, "limit of 16 MiB")
