"""The gate on a directory of many small files."""

import os

from bench.harness import GIB, KIB, MIB
from support import write

MOST_ENTRIES = 2_000_000


def make_files(scale, count):
    """Half in one directory and half spread three deep, with names that need normalising."""
    names = [f"many/{i}.md" if i % 2 else f"many/{i % 7}/{i % 211}/e\u0301-{i}.txt" for i in range(count)]
    for i, name in enumerate(names):
        scale.random_file(name, 1 + i * 7919 % (4 * KIB))
    return names


def many_files(scale):
    for count in scale.sizes(20_000):
        names = make_files(scale, count)
        for work, words in (("fingerprint", ["fingerprint", "many"]),
                            ("digest, a quarter of them", ["digest", *names[1::4]]),
                            ("pin", ["pin", "many", "--output", "many.lock"]),
                            ("verify", ["verify", "many", "--lock", "many.lock"])):
            scale.measure(work, scale.provgate(*words), cold=["many"])
        scale.remove("many", "many.lock")


def too_many_files(scale):
    originals = [write(scale.tmp / f"originals/{i}", b"x") for i in range(50)]
    for i in range(MOST_ENTRIES // 1000):
        directory = scale.tmp / f"crowd/{i}"
        directory.mkdir(parents=True)
        for name in range(999):
            os.link(originals[i % 50], f"{directory}/{name}")
    scale.limit("pin 2,000,000 entries", scale.provgate("pin", "crowd", "--output", "crowd.lock"), 0,
                memory=2 * GIB, seconds=60)
    scale.limit("verify them", scale.provgate("verify", "crowd", "--lock", "crowd.lock"), 0,
                memory=2 * GIB, seconds=60)
    write(scale.tmp / "crowd/one-more", b"")
    scale.limit("one entry more", scale.provgate("verify", "crowd"), 1, "limit", memory=768 * MIB, seconds=10)


def run(scale):
    many_files(scale)
    too_many_files(scale)
