"""Promotion and rollback of a large release, and what a long record costs an activation and a listing."""

import json
import subprocess

from bench.harness import GIB, MIB, duration
from bench.scale_slots import log, start
from support import digest, make_adapter, write


def room_used(path):
    """Counts a hard-linked file once."""
    return int(subprocess.run(["du", "-sB1", path], capture_output=True, check=True).stdout.split()[0])


def switches(bench):
    gate, size = bench.gate, bench.scaled(4 * GIB)
    weights = bench.random_file("model/weights.dat", size)
    gate.run("pin", "model")
    first = gate.json("activate", "staging", "model", timeout=600)["event"]["active"]
    gate.run("activate", "prod", first)
    before, peer = room_used(gate.home), ["openssl", "dgst", "-sha256", weights]
    away = bench.provgate("activate", "prod", "a")
    commands = ("promote staging prod", "slot rollback prod --to 1")
    *ours, theirs = bench.times(*(bench.provgate(*each.split()) for each in commands), peer, prepare=away, runs=3)
    for command, taken in zip(commands, ours):
        bench.ratio(f"{command}, {size / GIB:g} GiB", taken, theirs, goal=4, peer_name="openssl")
    grown = room_used(gate.home) - before
    bench.row("  room that all those runs took", f"{grown / MIB:.1f} MiB", "< 16 MiB", grown < 16 * MIB)
    bench.remove("model", "home")


def revocations(count):
    previous = None
    for sequence in range(1, count + 1):
        event = {"type": "provgate.revocation.v1", "sequence": sequence, "previous": previous, "action": "revoke",
                 "kind": "release", "subject": digest(b"release %d" % sequence), "reason": "withdrawn",
                 "weights": [digest(b"weights %d" % sequence)], "actor": "bench", "time": "2020-01-01T00:00:00Z"}
        text = json.dumps(event, sort_keys=True, separators=(",", ":")).encode()
        previous = digest(text)
        yield f"revocations/{sequence:012}", text


def long_record(bench):
    revoked, events = bench.scaled(10_000), bench.scaled(100_000)
    for key, text in (*log(start(bench), "prod", events), *revocations(revoked)):
        write(bench.gate.home / "store" / key, text)
    subprocess.run(["sync", "--file-system", bench.tmp], check=True)
    activate = bench.provgate("activate", "prod", "a")
    bench.row(f"first activation after {revoked:,} revocations", duration(bench.once(activate)))
    long, short = bench.times(activate, [*activate, "--home", "new"], runs=21)
    bench.row(f"activation, {revoked:,} revocations, {events:,} events", duration(long), "+10 ms",
              long - short <= 0.010, peer=duration(short), peer_name="with none")


def run(bench):
    for seed, name in enumerate("ab"):
        bench.gate.run("pin", make_adapter(bench.tmp / name, seed))
    make_adapter(bench.tmp / "unpinned")
    switches(bench)
    long_record(bench)
