"""Promotion, revocation and pruning, over many releases, revocations, events, slots and files."""

from bench.bench_releases import revocations
from bench.bench_store import fill
from bench.scale_slots import log, make_slots, make_tree, measure, start
from support import digest, make_adapter, write

PRUNE = "store prune --keep 1 --older-than 0s"


def many_releases(scale):
    for count in scale.sizes(2_000):
        fill(scale, count)
        for command in ["store list", "store check", "audit verify", PRUNE, f"{PRUNE} --yes", "store list --pruned",
                        "activate prod a", "slot show old", "audit verify --quiet", "store check --quiet"]:
            scale.measure(f"releases: {command.replace(' --older-than 0s', '')}", scale.provgate(*command.split()))


def many_revocations(scale):
    for count in scale.sizes(5_000):
        release = start(scale)["b"]["active"]
        for key, text in revocations(count):
            write(scale.gate.home / "store" / key, text)
        for command in ["verify a", "verify b", "revoke --list", "audit log", "audit verify", "promote first prod",
                        "slot check", "store list"]:
            measure(scale, "revocations", command)
        for more in ["--reason", "withdrawn"], ["--undo"]:
            scale.measure(f"revocations: revoke {more[0]}", scale.provgate("revoke", release, *more))


def long_logs(scale):
    write(scale.tmp / "after.yaml", "version: 1\nextends: default\nafter: {slot: staging, live_for: 1h}\n")
    for count in scale.sizes(5_000):
        kinds = start(scale)
        for key, text in log(kinds, "staging", count):
            write(scale.gate.home / "store" / key, text)
        scale.gate.run("slot", "sync")
        for command in ["promote staging prod", "activate next b --policy after.yaml", "audit show staging",
                        "audit log --since 2020-01-02 --until 2020-01-03", "slot run staging -- true", "store list",
                        PRUNE]:
            measure(scale, "events", command)
        scale.measure("events: revoke", scale.provgate("revoke", kinds["b"]["active"], "--reason", "withdrawn"))
        measure(scale, "events", "slot rollback staging")


def many_slots(scale):
    for count in scale.sizes(300):
        make_slots(scale, count)
        for command in ["slot list --limit 100", "store list", "store check", PRUNE, "slot sync", "slot check"]:
            measure(scale, "slots", command)
        scale.measure("slots: revoke a key", scale.provgate("revoke", "--key-id", digest(b"")[7:], "--reason", "lost"))
        release = scale.gate.json("slot", "show", "first")["active"]
        scale.measure("slots: revoke", scale.provgate("revoke", release, "--reason", "withdrawn"))


def many_files(scale):
    for count in scale.sizes(5_000):
        start(scale)
        tree = make_tree(scale, count)
        scale.gate.run("activate", "staging", "tree")
        for command in ["verify tree --slot prod", "promote staging prod", "slot run prod -- true", "store list"]:
            measure(scale, "files", command)
        scale.measure("files: revoke", scale.provgate("revoke", tree, "--reason", "withdrawn"))
        for slot in "staging", "prod":
            scale.gate.run("activate", slot, "a")
        measure(scale, "files", f"{PRUNE} --yes")


def run(scale):
    for seed, name in enumerate(["a", "b", "adapter"]):
        scale.gate.run("pin", make_adapter(scale.tmp / name, seed))
    make_adapter(scale.tmp / "unpinned")
    for study in many_releases, many_revocations, long_logs, many_slots, many_files:
        study(scale)
    scale.limit("a label of 255 bytes", scale.provgate("activate", "prod", "a", "--label", "x" * 255), 0)
    scale.limit("one byte more", scale.provgate("activate", "prod", "a", "--label", "x" * 256), 2, "255")
