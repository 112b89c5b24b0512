"""Pruning many releases, and releases of many files."""

import json

from bench.harness import MIB
from support import digest, make_adapter, write

LONG_AGO = "2020-01-01T00:00:00.000000Z"


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def put(store, content):
    fingerprint = digest(content)
    write(store / "objects" / fingerprint[7:9] / fingerprint[9:], content)
    return fingerprint


def fill(bench, count):
    """A store whose slot `old` has had `count` releases of three files, one of which they all share."""
    bench.remove("home")
    event = bench.gate.json("activate", "first", "adapter")["event"]
    del event["fingerprint"]
    store, previous = bench.gate.home / "store", None
    for sequence in range(1, count + 1):
        files = {"config.json": b"{}", "model.bin": b"weights %d" % sequence, "notes.txt": b"notes %d" % sequence}
        entries = [{"path": path, "sha256": put(store, content), "size": len(content)}
                   for path, content in files.items()]
        release = put(store, canonical({"files": entries, "type": "provgate.tree.v1"}))
        text = canonical({**event, "slot": "old", "sequence": sequence, "previous": previous, "time": LONG_AGO,
                          "subject": release, "active": release, "evidence": None})
        write(store / f"slots/old/{sequence:012}", text)
        previous = digest(text)
    bench.once("sync")


def pruning(bench):
    bench.gate.run("pin", make_adapter(bench.tmp / "adapter"))
    count = bench.scaled(10_000)
    command = bench.provgate("store", "prune", "--keep", 5, "--yes")
    fill(bench, count // 4)
    few = bench.once(command)
    fill(bench, count)
    many = bench.once(command)
    assert len(bench.gate.json("store", "list")["releases"]) == 6
    bench.row(f"prune {count:,} releases, beside a quarter of them", f"{many:.2f} s", "< 6x", many < 6 * few,
              peer=f"{few:.2f} s", ratio=f"{many / few:.1f}x")
    fill(bench, count)
    bench.heap("  peak heap", bench.peak_heap(command), 256 * MIB)


def many_files(bench):
    count = bench.scaled(40_000)
    for index in range(count):
        write(bench.tmp / f"many/{index % 200}/{index}.txt", str(index))
    bench.gate.run("pin", "many")
    bench.compare(f"activate {count:,} small files", bench.provgate("activate", "prod", "many"),
                  "cp -r many copy && cp -r many second && sync", peer_name="cp twice, sync",
                  prepare=lambda: bench.remove("home", "copy", "second"), runs=1)


def identical_files(bench):
    """More than a file system allows links to one file."""
    seconds = []
    for count in (bench.scaled(7_000), bench.scaled(70_000)):
        bench.remove("home", "node", "shared", "same")
        bench.gate.configure(f"[store]\nurl = {bench.tmp}/shared\n")
        for index in range(count):
            write(bench.tmp / f"same/{index % 100}/{index}.txt", "same")
        bench.gate.run("pin", "same")
        bench.gate.run("activate", "prod", "same")
        seconds.append(bench.once(bench.provgate("slot", "sync", "--home", "node")))
    bench.row(f"slot sync of {count:,} identical files, beside a tenth of them", f"{seconds[1]:.2f} s", "< 15x",
              seconds[1] < 15 * seconds[0], peer=f"{seconds[0]:.2f} s", ratio=f"{seconds[1] / seconds[0]:.1f}x")


def run(bench):
    pruning(bench)
    many_files(bench)
    identical_files(bench)
