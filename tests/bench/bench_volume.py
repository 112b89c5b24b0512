"""The gate on a network volume: tests/slow-volume.c, with 2 ms for each request."""

import statistics

from bench.bench_gate import pin, verify, weights
from bench.harness import KIB, MIB
from volumes import SlowVolume, Unavailable

BUFFERS_LIMIT = 256 * MIB


def run(bench):
    size, count = bench.scaled(512 * MIB), bench.scaled(800)
    weights(bench, "source/hinted/model.safetensors", size)
    (bench.tmp / "source/new").mkdir()
    (bench.tmp / "source/new/model.safetensors").hardlink_to(bench.tmp / "source/hinted/model.safetensors")
    for i in range(count):
        bench.random_file(f"source/small/{i % 8}/{i}.txt", KIB + i * 7919 % (15 * KIB))
    pin(bench, "source/hinted")
    pin(bench, "source/new", hints=False)
    pin(bench, "source/small")
    try:
        with SlowVolume(bench.tmp / "source", bench.tmp / "volume") as volume:
            measure(bench, volume)
    except Unavailable as reason:
        bench.row(f"not measured: {reason}", "")


def measure(bench, volume):
    def start_afresh():
        bench.remove(bench.gate.home)
        bench.once(["sync", "--file-system", "."])
        volume.remount()

    def seconds(command, runs=3):
        taken = []
        for _ in range(runs):
            start_afresh()
            taken.append(bench.once(command))
        return statistics.median(taken)

    # The peer's time is that of its requests, which hardly varies, so it runs once.
    openssl = seconds(["openssl", "dgst", "-sha256", "volume/hinted/model.safetensors"], runs=1)
    activate = bench.provgate("activate", "--no-cache", "prod", "volume/hinted")
    bench.ratio("one 512 MiB file with hints", seconds(verify(bench, "volume/hinted")), openssl, 8, "openssl")
    bench.ratio("the same at first sight", seconds(verify(bench, "volume/new")), openssl, 6, "openssl")
    bench.ratio("activate it from there", seconds(activate), openssl, 5, "openssl")
    bench.heap("  peak heap", bench.peak_heap(activate, start_afresh), BUFFERS_LIMIT)
    openssl = seconds("openssl dgst -sha256 volume/small/*/*.txt", runs=1)
    bench.ratio("800 small files", seconds(verify(bench, "volume/small")), openssl, 15, "openssl")
