"""Bundles and datasets: of many files, with a large report, and among many others in the store."""

import json

from bench.harness import GIB, KIB, MIB
from e2e.bundle_fixtures import store_document
from support import write


def pack(scale, recipe):
    return scale.gate.run("bundle", "pack", "--inline", json.dumps(recipe), timeout=None).out.strip()


def make_score(scale, bundle):
    scale.gate.run("activate", "prod", bundle, timeout=None)
    return write(scale.tmp / "score.json", scale.gate.run("slot", "stamp", "prod").out)


def measure(scale, what, recipe, changed, sources, prepare=None):
    """`changed` is the recipe of a second bundle, for the diff."""
    home, path = scale.gate.home, write(scale.tmp / "recipe.json", recipe)
    for command in ("dataset", "add"), ("bundle", "pack"):
        if command[0] == "bundle" or "dataset" in recipe:
            scale.measure(f"{' '.join(command)}: {what}", scale.provgate(*command, path), cold=sources, prepare=prepare)
    bundle, other = pack(scale, recipe), pack(scale, {**recipe, **changed})
    commands = {"bundle show": [bundle[:19]], "bundle diff": [bundle, other], "verify": [bundle],
                "trace": [make_score(scale, bundle)], **({"dataset find": [path]} if "dataset" in recipe else {})}
    for name, arguments in commands.items():
        scale.measure(f"{name}: {what}", scale.provgate(*name.split(), *arguments), cold=[home])


def report(count, seed):
    return {"gates": [{"name": f"g{index}", "severity": "advisory", "passed": True} for index in range(count)],
            "results": {f"task-{index * 7919 % 1000003}": [index / seed, "text"] for index in range(count)}}


def fill_store(scale, count, recipe):
    """Other bundles, datasets and requests, written directly since packing each would take minutes."""
    bundle = scale.gate.json("bundle", "show", pack(scale, recipe))["document"]
    for index in range(count):
        dataset = store_document(scale.gate, {"type": "provgate.dataset.v1", "cursors": {"events": -index}})
        write(scale.gate.home / "store/requests" / dataset[7:], dataset)
        store_document(scale.gate, {**bundle, "dataset_fingerprint": dataset})


def limits(scale, plain):
    def limit(work, member, content, status, says="", **caps):
        with open(scale.tmp / "large.json", "wb") as file:
            file.writelines(content)
        recipe = {**plain, member: {"schema_contract": "large.json"} if member == "dataset" else "large.json"}
        scale.limit(work, scale.provgate("bundle", "pack", "--inline", json.dumps(recipe)), status, says, **caps)

    def text(mebibytes):
        return [b'{"a":"', *[b"x" * MIB] * mebibytes, b'"}']

    limit("a report of 63 MiB", "eval_report", text(63), 0, memory=512 * MIB)
    limit("a report of 512 MiB", "eval_report", text(512), 1, "large.json: is larger than the limit of 64 MiB")
    limit("a report at the limits of values", "eval_report",
          [b'{"a":[', b"{}," * 249_999, b"[]," * 1_749_998, b"0]}"], 0, memory=GIB // 2)
    limit("a report of 64 MiB of objects", "eval_report", [b'{"a":[', b"{}," * (21 * MIB), b"0]}"], 1,
          "or 250000 objects", memory=GIB // 2)
    limit("a report of 64 MiB of numbers", "eval_report", [b'{"a":[', b"0," * (31 * MIB), b"0]}"], 1,
          "limit of 2000000 values", memory=GIB // 2)
    limit("a report of 101 levels", "eval_report", [b'{"a":' * 101, b"0", b"}" * 101], 1, "limit of 100 levels")
    limit("a contract past 1 GiB", "dataset", text(1024), 1, "limit of 1024 MiB")
    for command, name in (("bundle", "pack"), "recipe.yaml"), (("trace",), "score.json"):
        write(scale.tmp / name, " " * (MIB + 1))
        scale.limit(f"{name} past 1 MiB", scale.provgate(*command, name), 1, f"{name}: is too large")
    write(scale.tmp / "score.json", '{"a":"' + '\\"' * (MIB // 2 - 9))
    scale.limit("a score of 1 MiB of quotes", scale.provgate("trace", "score.json"), 1, "inside a string")
    labels = {f"l{index}": [index % 9] for index in range(60_000)}
    write(scale.tmp / "labels.json", json.dumps({"label_sets": labels}, separators=",:"))
    scale.limit("a recipe of 1 MiB of label sets", scale.provgate("dataset", "add", "labels.json"), 0)


def run(scale):
    scale.random_file("model/model.bin", 64 * KIB)
    plain = {"checkpoint": "model", "eval_report": {}}

    def afresh():
        scale.remove(scale.gate.home)

    for count in scale.sizes(2000):
        for index in range(count):
            scale.random_file(f"data/{index % 97}/{index * 7919 % 1000003}.csv", 1 + index * 7919 % (4 * KIB))
        measure(scale, "files", {**plain, "dataset": {"cursors": {"events": 1}, "data": "data"}},
                {"dataset": {"data": "data", "exclude": ["*1.csv"]}}, ["data"], afresh)
        scale.remove("data")
    for count in scale.sizes(10_000):
        for seed in 3, 7:
            write(scale.tmp / f"eval-{seed}.json", report(count, seed))
        measure(scale, "results", {**plain, "eval_report": "eval-3.json"}, {"eval_report": "eval-7.json"},
                ["eval-3.json"], afresh)
    for count in scale.sizes(1000):
        recipe = {**plain, "dataset": {"cursors": {"events": 1}, "data": "model"}}
        fill_store(scale, count, recipe)
        measure(scale, "bundles stored", recipe, {"tokenizer_version": "v2"}, [scale.gate.home])
    limits(scale, plain)
