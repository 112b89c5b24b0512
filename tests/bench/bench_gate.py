"""The gate on large, many and tiny files, beside the tools that people use today."""

import json
import struct

from bench.harness import CORES, GIB, KIB, MIB, evict
from support import make_adapter

HEAP_LIMIT = 64 * MIB


def weights(bench, path, size):
    """A safetensors file of one tensor."""
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return bench.random_file(path, size, head=struct.pack("<Q", len(header)) + header)


def drop_hints(bench, directory):
    lock = bench.tmp / directory / "provgate.lock"
    document = json.loads(lock.read_text())
    document.pop("hints", None)
    lock.write_text(json.dumps(document))


def pin(bench, directory, hints=True):
    bench.once(bench.provgate("pin", "--no-cache", directory))
    if not hints:
        drop_hints(bench, directory)


def verify(bench, directory):
    """Without the cache, the only hints are those of the lock."""
    return bench.provgate("verify", "--no-cache", directory)


def compare_cold(bench, directory, peer, peer_name=None):
    bench.compare("  from the disk", verify(bench, directory), peer, peer_name=peer_name, runs=1,
                  prepare=lambda: evict(bench.tmp / directory))


def activate(bench, directory):
    return bench.provgate("activate", "--no-cache", "prod", directory)


def one_file(bench):
    file = weights(bench, "one/model.safetensors", bench.scaled(2 * GIB))
    openssl, = bench.times(["openssl", "dgst", "-sha256", file], runs=3)

    def compare(work, command, goal):
        bench.ratio(f"one 2 GiB file, {work}", *bench.times(command, runs=3), openssl, goal, "openssl")
        bench.heap("  peak heap", bench.peak_heap(command), HEAP_LIMIT)

    pin(bench, "one")
    compare("hints from the lock", verify(bench, "one"), 4)
    drop_hints(bench, "one")
    compare("first sight", verify(bench, "one"), 1.1)
    compare("hints from the cache", bench.provgate("verify", "one"), 4)
    bench.remove("one")


def one_file_on_the_disk(bench):
    """These rows wait for the disk, so their file is smaller."""
    file = weights(bench, "one/model.safetensors", bench.scaled(GIB))

    def start_afresh():
        bench.remove(bench.gate.home, "copy")
        bench.once(["sync", "--file-system", "."])

    def seconds_when_cold(command):
        return bench.times(command, prepare=lambda: evict(file), runs=3)[0]

    def compare_with_cat(work):
        """Neither reading nor hashing can be spared: the goal is to hide the faster."""
        ours = seconds_when_cold(verify(bench, "one"))
        warm, = bench.times(verify(bench, "one"), runs=1)
        bench.ratio(f"one 1 GiB file from the disk, {work}", ours, max(cat, warm), 1 / 1.15,
                    "cat" if cat > warm else "the same, warm")

    pin(bench, "one")
    bench.compare("activate a new 1 GiB file with hints", activate(bench, "one"),
                  f"cp one/{file.name} copy && sync copy && openssl dgst -sha256 copy", 2,
                  peer_name="cp, sync, openssl", prepare=start_afresh, runs=3, heap_limit=HEAP_LIMIT)
    cat = seconds_when_cold(["cat", file])
    compare_with_cat("with hints")
    drop_hints(bench, "one")
    compare_with_cat("first sight")
    bench.remove("one", "copy", bench.gate.home)


def new_version(bench):
    size = bench.scaled(128 * MIB)
    for i in range(8):
        weights(bench, f"v1/model-{i}.safetensors", size)
    bench.once("cp -r v1 v2")
    weights(bench, "v2/model-3.safetensors", size)
    pin(bench, "v1")
    pin(bench, "v2")
    bench.once(activate(bench, "v1"))
    bench.gate.home.rename(bench.tmp / "home-with-v1")

    def start_from_v1():
        bench.remove(bench.gate.home, "copy")
        bench.once(f"cp -al home-with-v1 {bench.gate.home.name} && sync --file-system .")

    bench.compare("activate 1 GiB in which 1 shard of 8 changed", activate(bench, "v2"),
                  "cp -r v2 copy && sync copy/* && openssl dgst -sha256 copy/*", 3.5,
                  peer_name="cp, sync, openssl", prepare=start_from_v1, runs=3)
    bench.remove("v1", "v2", "copy", "home-with-v1", bench.gate.home)


def shards(bench):
    for i in range(32):
        weights(bench, f"shards/model-{i:02}.safetensors", bench.scaled(32 * MIB))
    pin(bench, "shards", hints=False)
    batch = max(1, 32 // CORES)
    openssl = f"ls shards/*.safetensors | xargs -P {CORES} -n {batch} openssl dgst -sha256"
    bench.compare("32 shards of 32 MiB, first sight", verify(bench, "shards"), openssl, 2, peer_name="xargs -P openssl",
                  heap_limit=HEAP_LIMIT)
    compare_cold(bench, "shards", openssl, "xargs -P openssl")
    bench.remove("shards")


def small_files(bench):
    for i in range(bench.scaled(20_000)):
        bench.random_file(f"small/{i % 100:02}/{i}.txt", KIB + i * 7919 % (15 * KIB))
    bench.once("find small -type f | xargs sha256sum > small.sha256")
    pin(bench, "small")
    rhash = ["rhash", "-c", "--sha256", "small.sha256"]
    bench.compare("20,000 small files", verify(bench, "small"), rhash, 2, heap_limit=HEAP_LIMIT)
    compare_cold(bench, "small", rhash)
    bench.remove("small")


def start_up(bench):
    adapter = make_adapter(bench.tmp / "tiny")
    pin(bench, "tiny")
    bench.compare("a tiny adapter", bench.provgate("verify", adapter),
                  ["openssl", "dgst", "-sha256", adapter / "adapter_config.json"], 1.1, runs=200)


def run(bench):
    for measure in one_file, one_file_on_the_disk, new_version, shards, small_files, start_up:
        measure(bench)
