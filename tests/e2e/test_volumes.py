"""The gate on file systems other than a local ext4: one that waits, and one that clones."""

import os
import random
import subprocess
import time

import pytest
from support import PROVGATE, digest, findings, flip, write
from volumes import SlowVolume, Unavailable, xfs

MIB = 1 << 20
SIZES = [0, 1, 5000, 65536, 65537, 300_000, MIB + 3, 5 * MIB, 21 * MIB + 70]


def make_model(path):
    rng = random.Random(1)
    files = {f"part-{size}.dat": rng.randbytes(size) for size in SIZES}
    files.update({f"small/{i % 5}/{i}.txt": rng.randbytes(i * 31) for i in range(150)})
    for name, content in files.items():
        write(path / name, content)
    return files


@pytest.fixture
def slow(gate):
    (gate.tmp / "source").mkdir()
    try:
        with SlowVolume(gate.tmp / "source", gate.tmp / "volume") as volume:
            yield volume
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize("options", [[], ["--jobs", "1"], ["--hasher", "gcrypt"]], ids=str)
def test_slow_volume__gives_the_digests_and_verdicts_of_a_local_disk(gate, slow, options):
    files = make_model(gate.tmp / "source/model")
    listed = gate.json("digest", "--no-cache", *options, *files, cwd=slow.path / "model")["files"]
    assert [file["digest"] for file in listed] == [digest(content) for content in files.values()]

    gate.run("pin", "--no-cache", "source/model")
    slow.remount()
    gate.run("activate", "--no-cache", *options, "prod", "volume/model")
    assert all((gate.home / "slots/prod" / name).read_bytes() == content for name, content in files.items())
    gate.run("verify", "--no-cache", *options, "volume/model")

    changed = f"part-{SIZES[-1]}.dat"
    flip(gate.tmp / "source/model" / changed, 9 * MIB)
    slow.remount()
    report = gate.json("verify", "--no-cache", *options, "volume/model", status=1)
    assert [finding["path"] for finding in findings(report)] == [changed]


def run_until_it_waits_on_many_threads(gate, *args):
    process = subprocess.Popen([PROVGATE, *args, "--jobs", "1", "--no-cache"], cwd=gate.tmp, env=gate.env,
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    while len(os.listdir(f"/proc/{process.pid}/task")) < 8:
        assert process.poll() is None, "it never had several requests in flight"
        time.sleep(0.001)
    return process


@pytest.mark.parametrize("command", [["verify"], ["activate", "prod"]], ids=str)
def test_slow_volume__one_that_fails_midway_is_no_verdict(gate, slow, command):
    with open(write(gate.tmp / "source/model/weights.bin", b""), "wb") as file:
        file.truncate(256 * MIB)
    gate.run("pin", "--no-cache", "source/model")
    slow.command[2] = "50000"
    slow.remount()
    process = run_until_it_waits_on_many_threads(gate, *command, "volume/model")
    slow.server.kill()
    output = process.communicate()[0]
    assert process.returncode == 3, output
    assert not (gate.home / "slots/prod").exists()


def test_xfs__activation_clones_and_a_later_change_to_the_source_is_not_served(gate):
    def free_bytes():
        subprocess.run(["sync", "--file-system", volume], check=True)
        status = os.statvfs(volume)
        return status.f_bfree * status.f_frsize

    try:
        with xfs(gate.tmp / "xfs") as volume:
            content = random.Random(2).randbytes(48 * MIB + 5)
            source = write(volume / "model/weights.bin", content)
            gate.run("pin", source.parent)
            before = free_bytes()
            gate.run("activate", "--home", volume / "home", "prod", source.parent)
            assert before - free_bytes() < 4 * MIB
            flip(source, 1000)
            assert (volume / "home/slots/prod/weights.bin").read_bytes() == content
            gate.run("slot", "check", "--home", volume / "home", "prod")
            gate.run("activate", "--home", volume / "other", "prod", source.parent, status=1)
    except Unavailable as reason:
        pytest.skip(str(reason))
