"""A .tar.gz as a target, an upload and a download, of few large files and of many small; then its limits."""

import gzip
import random
import tarfile
import tempfile
import zlib
from pathlib import Path

from bench.bench_archive import write_weights
from bench.harness import GIB, KIB, MIB
from e2e.archive_fixtures import END, directory, entries_of, entry, header, pack
from support import make_adapter, write


def many_files(count):
    """An adapter with `count` more files, of uneven sizes and in no order."""
    with tempfile.TemporaryDirectory() as root:
        adapter = entries_of(make_adapter(Path(root)), "top/")
    text = random.Random(0).randbytes(2 * KIB).hex().encode()
    return pack(*adapter, *(entry(f"top/{i % 211}/{i * 7919 % 1000003}.txt", text[i * 7919 % len(text):],
                                  form=tarfile.USTAR_FORMAT)
                            for i in range(count)))


def bomb(size):
    """One file of zeros. Past 1 GiB it is cut, since a reader must stop at its header."""
    packer, zeros = zlib.compressobj(1, wbits=31), bytes(MIB)
    blocks = [header("a", size), *[zeros] * (size // MIB if size <= GIB else 1), END]
    return b"".join(map(packer.compress, blocks)) + packer.flush()


def deep(count, *, repeated=False):
    """Directories whose paths have nearly 2,048 bytes in 64 parts, and differ only at the end."""
    stem = ("d" * 31 + "/") * 63
    blocks = directory(stem + "0" * 8)
    return [blocks if repeated else blocks.replace(b"0" * 8 + b"/\n", b"%08d/\n" % index) for index in range(count)]


def with_long_paths():
    return pack(*deep(17_000))


def commands(scale, kind):
    scale.measure(f"fingerprint, {kind}", scale.provgate("fingerprint", "a.tar.gz"), cold=["a.tar.gz"])
    tree = scale.gate.run("fingerprint", "a.tar.gz").out.strip()
    scale.measure(f"verify, {kind}", scale.provgate("verify", "a.tar.gz", "--expect", tree), cold=["a.tar.gz"])
    scale.measure(f"adapter upload, {kind}",
                  scale.provgate("adapter", "upload", "a", "a.tar.gz", "--adapter-dir", "adapters"),
                  cold=["a.tar.gz"], prepare=lambda: scale.remove("adapters"))
    scale.measure(f"adapter download, {kind}", cold=["adapters"],
                  command=scale.provgate("adapter", "download", "a", "--adapter-dir", "adapters", "--output",
                                         "/dev/null"))
    scale.remove("adapters", "a.tar.gz")


def limits(scale):
    def empty(count, name="{}"):
        """Quicker than `entry`: the digits of a name are changed in step with those of the link's."""
        first = header(name.format("000000"), link="999999", form=tarfile.USTAR_FORMAT)
        return [first.replace(name.format("000000").encode(), name.format(f"{i:06}").encode(), 1)
                .replace(b"999999", b"%06d" % (999999 - i), 1) for i in range(count)]

    def comments(count, size):
        return [entry(str(index), pax={"comment": "x" * size}) for index in range(count)]

    cases = [
        ("100,000 files", pack(*empty(100_000)), 0, "sha256:"),
        ("past 100,000 files", pack(*empty(100_001)), 1, "100000 files"),
        ("100,000 deep directory entries", pack(*deep(99_000, repeated=True), entry("a")), 0, "sha256:"),
        ("past 100,000 directories", pack(*empty(50_001, "{}/a/b")), 1, "100000 directories"),
        ("32 MiB of paths", pack(*deep(16_000), entry("a")), 0, "sha256:"),
        ("past 32 MiB of paths", with_long_paths(), 1, "32 MiB"),
        ("a path past 2,048 bytes", pack(entry("a/" * 1024 + "a")), 1, "2048 bytes"),
        ("a path past 64 parts", pack(entry("a/" * 64 + "a")), 1, "64 levels"),
        ("a part past 255 bytes", pack(entry("a" * 256)), 1, "255 bytes"),
        ("8 KiB of headers for each entry", pack(*comments(10_000, 7000)), 0, "sha256:"),
        ("past 8 KiB of headers for each entry", pack(*comments(2_000, 8 * KIB)), 1, "8 KiB"),
        ("past 1 MiB of headers", pack(*comments(1, MIB - 100)), 1, "1 MiB"),
        ("16 MiB of zeros after the end", pack(entry("a"), end=bytes(16 * MIB)), 0, "sha256:"),
        ("past 16 MiB of zeros", pack(entry("a"), end=bytes(17 * MIB)), 1, "16777216"),
        ("a bomb of 1 GiB", bomb(GIB), 0, "sha256:"),
        ("a bomb past 4 GiB", bomb(4 * GIB + 1), 1, "4294967296"),
        ("a bomb past 100 times its 50 MB", gzip.compress(header("a", 5 * GIB) + bytes(50_000_000), 0), 1,
         "limit of 5000"),
    ]
    for work, archive, status, says in cases:
        write(scale.tmp / "a.tar.gz", archive)
        scale.limit(work, scale.provgate("fingerprint", "a.tar.gz"), status, says, memory=128 * MIB, seconds=10)


def run(scale):
    for size in scale.sizes(50 * MIB):
        write_weights(make_adapter(scale.tmp / "a"), size)
        scale.once("tar -c a | gzip -1 > a.tar.gz && rm -r a")
        commands(scale, "weights")
    for count in scale.sizes(9_000):
        write(scale.tmp / "a.tar.gz", many_files(count))
        commands(scale, "small files")
    limits(scale)
