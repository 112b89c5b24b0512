"""Slots, the audit trail and the store: long logs, many slots and large trees, on disk and in a bucket."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from bench.bench_fleet import long_log
from bench.harness import GIB, KIB, MIB
from e2e.runtime_fixtures import Kiln, Vllm
from e2e.s3_fixtures import MINIO, Bucket, Proxy, run_minio
from support import digest, make_adapter, write

EARLY = "2020-01-01T02:00:00Z"
# These read no more events of a longer log. In a directory, they still list its names.
STEADY = ["slot show prod", "slot list", "slot path prod", "slot stamp prod",
          "slot check prod", "slot sync prod", "slot rollback prod", "activate prod a", "slot deactivate prod",
          "store gc"]


def clear(scale, *directories):
    """Removes the files below some directories, many at once: a disk may take a millisecond to free one."""
    def remove(paths):
        for path in paths:
            os.unlink(path)

    paths = [f"{parent}/{name}" for each in directories for parent, _, names in os.walk(scale.tmp / each)
             for name in names]
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(remove, (paths[first::32] for first in range(32))))


def start(scale, url=None):
    """A new home and store. Gives an event of each kind, as provgate writes it."""
    scale.remove("home/checkouts")
    clear(scale, "home/store", "home/state")
    scale.remove("home", "node")
    scale.gate.configure(f"[store]\nurl = {url}\n" if url else "")
    runs = {"a": 0, "b": 0, "unpinned": 1}
    events = {name: scale.gate.json("activate", "first", name, status=status)["event"] for name, status in runs.items()}
    return {name: {key: event[key] for key in event.keys() - {"fingerprint", "since"}}
            for name, event in events.items()}


def log(kinds, slot, count):
    """Keys and events of a log: releases, then a job that repeats one, then a job that keeps failing."""
    previous, active, change, origin = None, None, 0, 0
    for sequence in range(1, count + 1):
        later = "b" if sequence <= count * 3 // 4 else "unpinned"
        name = "ab"[sequence % 2] if sequence <= max(2, count // 2) else later
        time = datetime(2020, 1, 1) + timedelta(minutes=sequence)
        event = {**kinds[name], "slot": slot, "sequence": sequence, "previous": previous,
                 "time": f"{time.isoformat()}.000000Z"}
        if name == "unpinned":
            event.update(active=active, since=change)
        elif event["active"] == active:
            change, event["since"] = sequence, origin
        else:
            active, change, origin = event["active"], sequence, sequence
        text = json.dumps(event, sort_keys=True, separators=(",", ":")).encode()
        previous = digest(text)
        yield f"slots/{slot}/{sequence:012}", text


def measure(scale, where, command, **options):
    return scale.measure(f"{where}: {command}"[:44], scale.provgate(*command.split()), **options)


def histories(scale):
    store = scale.gate.home / "store"
    for count in scale.sizes(10_000):
        for key, text in log(start(scale), "prod", count):
            write(store / key, text)
        measure(scale, "events", "audit verify", cold=[store])
        for command in "audit log", "audit log --format json", f"slot show prod --at {EARLY}":
            measure(scale, "events", command)
        # The store is the first home's own, and a shared one to the second.
        scale.gate.configure(f"[store]\nurl = {store}\n")
        for where, home in ("events", "home"), ("shared", "node"):
            for command in ["slot sync", *STEADY]:
                scale.measure(f"{where}: {command}"[:44], scale.provgate(*command.split(), "--home", home))
            scale.remove(*(store / f"slots/prod/{count + added:012}" for added in (1, 2, 3)))


def make_slots(scale, count):
    """Each with a log whose head the home has seen, which otherwise costs it a flush of the disk."""
    kinds = start(scale)
    for slot in (f"tenant-{index * 7919 % 1000003}" for index in range(count)):
        for key, text in log(kinds, slot, 3):
            write(scale.gate.home / "store" / key, text)
        write(scale.gate.home / f"state/own/{slot}.head", {"sequence": 3, "event": digest(text), "checkout": ""})


def slots(scale):
    for count in scale.sizes(1_000):
        make_slots(scale, count)
        measure(scale, "slots", "slot list", cold=["home/store"])
        for command in ["audit log", "audit verify", "store gc", "activate first a", "slot show first"]:
            measure(scale, "slots", command)
    for count in scale.sizes(100):  # each switch waits for the disk
        make_slots(scale, count)
        measure(scale, "slots", "slot sync")


def make_tree(scale, count):
    scale.remove("tree")
    for i in range(count):
        write(scale.tmp / f"tree/{i % 10}/{i % 23}/{i * 7919 % 1000003}.txt", b"%d " % i * (1 + i % 97))
    return scale.gate.json("pin", "tree")["fingerprint"]


def trees(scale):
    for count in scale.sizes(20_000):
        start(scale)
        tree = make_tree(scale, count)
        measure(scale, "a tenth of the files", "store add tree/0")
        measure(scale, "files", "activate prod tree")
        for command in ["slot check prod", "store check", "slot sync prod"]:
            measure(scale, "files", command, cold=["home"])
        for command in ["slot show prod", "slot stamp prod", "activate prod a", "store gc", "slot rollback prod"]:
            measure(scale, "files", command)
        scale.measure("files: store get", scale.provgate("store", "get", tree, "--output", "restored"))
        clear(scale, "restored", "tree")
        scale.remove("restored", "tree")


def runtimes(scale):
    for size in scale.sizes(2 * MIB):
        scale.gate.run("pin", make_adapter(scale.tmp / f"lora-{size}", rank=8, width=size // 64))
        for runtime in Vllm(), Kiln():
            scale.remove("home")
            scale.gate.configure(runtime.section("prod"))
            name = type(runtime).__name__.lower()
            scale.measure(f"{name}: activate", scale.provgate("activate", "prod", f"lora-{size}"))
            measure(scale, name, "slot sync prod")
            measure(scale, name, "slot deactivate prod")
            runtime.close()
    for size in scale.sizes(17):
        scale.measure("MiB: storage check", scale.provgate("storage", "check", "checked", "--large", size))


def buckets(scale, bucket, proxy):
    def counted(where, commands):
        for command in commands:
            proxy.requests.clear()
            measure(scale, where, command)
            print(f"    {len(proxy.requests):,} requests")

    for count in scale.sizes(30):
        kinds = start(scale, f"{bucket.url}/slots-{count}")
        for index in range(count):
            for key, text in log(kinds, f"tenant-{index}", 2):
                bucket.put(f"slots-{count}/{key}", text)
        counted("S3 slots", ["slot list", "audit verify"])
    for count in scale.sizes(60):
        start(scale, f"{bucket.url}/files-{count}")
        make_tree(scale, count)
        counted("S3 files", ["activate prod tree", "slot sync prod --home node", "slot check prod", "slot stamp prod",
                             "store check", "store gc"])
    for count in scale.sizes(100):
        for key, text in log(start(scale, f"{bucket.url}/events-{count}"), "prod", count):
            bucket.put(f"events-{count}/{key}", text)
        counted("S3 events",
                ["slot sync prod", "slot show prod", "audit verify", "slot rollback prod", "activate prod a"])
    first = start(scale, f"{bucket.url}/store")["a"]
    for count in scale.sizes(10_000):
        scale.remove("home")
        proxy.rule = long_log({**first, "slot": "prod"}, count)
        counted("S3 played", ["slot sync prod", "slot show prod"])
    proxy.rule = lambda request: (200, [], b" " * (16 * MIB + 1)) if "list-type" in request.target else None
    scale.limit("an S3 listing past 16 MiB", scale.provgate("slot", "list"), 3, str(16 * MIB))


def limits(scale):
    event, run = start(scale)["a"], scale.provgate
    scale.limit("a slot's name of 64 bytes", run("activate", "x" * 64, "a"), 2, "63")
    scale.limit("a reason of 4,097 bytes", run("activate", "prod", "a", "--reason", "x" * 4097), 2, "4096")
    scale.limit("both just under", run("activate", "x" * 63, "a", "--reason", "\x01" * 4096), 0)
    for key, text in log(dict.fromkeys(["a", "b", "unpinned"], {**event, "reason": "x" * (MIB - KIB)}), "full", 300):
        write(scale.gate.home / "store" / key, text)
    scale.limit("300 events just under 1 MiB", run("audit", "verify", "full"), 0, memory=128 * MIB)
    write(scale.gate.home / "store/slots/past/000000000001", " " * (MIB + 1))
    scale.limit("an event past 1 MiB", run("slot", "show", "past"), 1, "the limit is 1048576")
    report = scale.gate.home / "store/objects" / event["report"][7:9] / event["report"][9:]
    report.chmod(0o644)
    os.truncate(report, GIB + 1)
    scale.limit("a stored report past 1 GiB", run("audit", "verify", "first"), 1, f"the limit is {GIB}")
    runtime = Vllm()
    runtime.answer = lambda request, body: (200, "x" * (16 * MIB + 1))
    scale.gate.configure(runtime.section("loud"))
    scale.limit("a runtime's body past 16 MiB", run("activate", "loud", "b"), 3, str(16 * MIB))
    runtime.headers = {f"X-{i}": "x" * KIB for i in range(256)}
    scale.limit("a runtime's headers past 256 KiB", run("activate", "loud", "b"), 3, str(256 * KIB))
    runtime.close()


def run(scale):
    for seed, name in enumerate("ab"):
        scale.gate.run("pin", make_adapter(scale.tmp / name, seed))
    make_adapter(scale.tmp / "unpinned")
    for study in histories, slots, trees, runtimes, limits:
        study(scale)
    if not MINIO:
        scale.row("buckets: skipped without MinIO on PATH or in $MINIO", "")
        return
    with run_minio(scale.tmp / "minio") as server, Proxy(server) as proxy:
        bucket = Bucket(server)
        scale.gate.env.update(bucket.env, AWS_ENDPOINT_URL=proxy.url)
        buckets(scale, bucket, proxy)
