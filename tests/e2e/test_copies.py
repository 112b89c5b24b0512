"""Activation writes only what the home lacks, and still hashes the source and all that it serves."""

import random
import shutil

import pytest
from support import digest, findings, flip, write

MIB = 1 << 20
SIZE = 16 * MIB + 5  # a checkout has its own copy of a smaller file
NAMES = ["a.dat", "b.dat", "c.dat", "small.txt"]


def object_of(gate, path):
    name = digest(path.read_bytes()).removeprefix("sha256:")
    return gate.home / "store/objects" / name[:2] / name[2:]


@pytest.fixture
def v2(gate):
    """A version that differs in b.dat from the one that is live."""
    rng = random.Random(3)
    for name in NAMES:
        write(gate.tmp / "v1" / name, rng.randbytes(100 if name == "small.txt" else SIZE))
    shutil.copytree(gate.tmp / "v1", gate.tmp / "v2")
    write(gate.tmp / "v2/b.dat", rng.randbytes(SIZE))
    gate.run("pin", "v1")
    gate.run("pin", "v2")
    gate.run("activate", "prod", "v1")
    return gate.tmp / "v2"


def assert_serves(gate, version):
    for name in NAMES:
        assert (gate.home / "slots/prod" / name).read_bytes() == (version / name).read_bytes()
    gate.run("slot", "check", "prod")
    assert not list((gate.home / "tmp").rglob("*"))


def test_activate__writes_only_the_file_that_changed(gate, v2):
    gate.prefix = ["strace", "-f", "-o", gate.tmp / "trace", "-e", "trace=write,pwrite64,sendfile,copy_file_range"]
    gate.run("activate", "prod", v2, env={"ASAN_OPTIONS": "detect_leaks=0"})
    gate.prefix = []
    results = [line.rpartition("= ")[2] for line in (gate.tmp / "trace").read_text().splitlines()]
    assert SIZE < sum(int(result) for result in results if result.isdigit()) < SIZE + MIB
    assert_serves(gate, v2)


@pytest.mark.parametrize("name", ["a.dat", "small.txt"])
def test_activate__refuses_a_changed_source_although_the_store_has_the_right_bytes(gate, v2, name):
    flip(v2 / name)
    report = gate.json("activate", "prod", v2, status=1)["report"]
    assert [(finding["path"], finding["actual"]) for finding in findings(report)] == [
        (name, digest((v2 / name).read_bytes()))]
    assert_serves(gate, gate.tmp / "v1")


@pytest.mark.parametrize("name", ["a.dat", "small.txt"])
def test_activate__replaces_a_damaged_object_and_does_not_serve_it(gate, v2, name):
    flip(object_of(gate, v2 / name))
    gate.run("activate", "prod", v2)
    assert_serves(gate, v2)
    gate.run("store", "check")
