"""`provgate digest`, and what users see of the digest engine."""

import hashlib
import os
import random
import resource
import shutil
import subprocess
import time
import threading

import pytest
from support import BUILD, HAS_X86, PROVGATE, digest, flip, write

MIB = 1 << 20


def make_files(gate, sizes):
    rng = random.Random(len(sizes))
    return [write(gate.tmp / f"file-{i}", rng.randbytes(size)).name for i, size in enumerate(sizes)]


def coreutils(gate, program, *names):
    return subprocess.run([program, *names], cwd=gate.tmp, capture_output=True).stdout


def cached(gate):
    return sorted(gate.tmp.glob("cache/provgate/hints/*"))


@pytest.mark.parametrize("hasher", [[], ["--hasher", "gcrypt"], ["--hasher", "openssl"]], ids=str)
@pytest.mark.parametrize("algorithm, program", [("sha256", "sha256sum"), ("sha512", "sha512sum"), ("blake2b", "b2sum")])
def test_digest__prints_what_coreutils_prints(gate, hasher, algorithm, program):
    names = make_files(gate, [0, 1, 55, 56, 64, 70_000, 2 * MIB + 3])
    for name in "back\\slash", "new\nline", "car\rriage", " spaced *", "é\x1b[0m", os.fsdecode(b"\xff"):
        names.append(write(gate.tmp / name, b"odd").name)
    names += [names[6], "/proc/version", "/dev/null"]
    assert gate.run("digest", *hasher, "--algorithm", algorithm, *names).stdout == coreutils(gate, program, *names)


def test_digest__reads_standard_input_and_pipes(gate):
    content = random.randbytes(300_000)
    line, empty = (hashlib.sha256(text).hexdigest() + "  -\n" for text in (content, b""))
    assert gate.run("digest", input=content).out == line
    assert gate.run("digest", "-", "-", input=content).out == line + empty
    os.mkfifo(gate.tmp / "fifo")
    threading.Thread(target=(gate.tmp / "fifo").write_bytes, args=[content], daemon=True).start()
    assert gate.run("digest", "fifo").out == line.replace("-", "fifo")


def test_digest__goes_on_after_a_bad_file_and_names_it(gate):
    first, last = make_files(gate, [10, 20])
    (gate.tmp / "folder").mkdir()
    done = gate.run("digest", first, "absent", "folder", last, status=2)
    assert done.stdout == coreutils(gate, "sha256sum", first, last)
    assert "absent: No such file" in done.text and "folder: Is a directory" in done.text


def test_digest__json_has_a_digest_or_an_error_for_each_file(gate):
    write(gate.tmp / "a", b"abc")
    assert gate.json("digest", "a", "b", status=2) == {
        "algorithm": "sha256",
        "files": [{"path": "a", "digest": digest(b"abc")}, {"path": "b", "error": "No such file or directory"}],
    }


def test_digest__an_unknown_algorithm_or_hasher_is_a_usage_error(gate):
    assert "no algorithm `md5`" in gate.run("digest", "--algorithm", "md5", "/dev/null", status=2).text
    assert "nosuch" in gate.run("digest", "--hasher", "nosuch", "/dev/null", status=2).text


@pytest.mark.skipif(not HAS_X86, reason="needs the x86 hasher")
def test_hashers__only_the_one_in_use_is_loaded(gate):
    def loaded(*options):
        trace = gate.run("digest", *options, "/dev/null", env={"LD_DEBUG": "files"}).text
        return {name for name in ("libgcrypt", "libcrypto", "hasher-x86") if name in trace}

    assert loaded() == {"hasher-x86"}
    assert loaded("--hasher", "openssl", "--algorithm", "sha512") == {"libcrypto"}
    assert "no algorithm" in gate.run("digest", "--hasher", "x86", "--algorithm", "sha512", "/dev/null", status=2).text


def test_hashers__an_installation_without_x86_gives_the_same_answers(gate):
    shutil.copytree(BUILD / "stage", gate.tmp / "stage", symlinks=True, ignore=shutil.ignore_patterns("hasher-x86.so"))
    bare = gate.tmp / PROVGATE.relative_to(BUILD)
    names = make_files(gate, [5, 3 * MIB])
    expected = gate.run("digest", *names).stdout
    done = subprocess.run([bare, "digest", *names], cwd=gate.tmp, env={**gate.env, "LD_DEBUG": "files"},
                          capture_output=True)
    assert done.stdout == expected == coreutils(gate, "sha256sum", *names)
    assert b"hasher-x86" not in done.stderr and b"libgcrypt" not in done.stderr


def test_hashers__the_portable_one_makes_the_same_hints(gate):
    write(gate.tmp / "model/weights.dat", random.Random(1).randbytes(3 * MIB + 7))
    lock = gate.tmp / "model/provgate.lock"
    gate.run("pin", "--no-cache", "model")
    usual = lock.read_bytes()
    lock.unlink()
    gate.run("pin", "--no-cache", "--hasher", "portable", "model")
    assert lock.read_bytes() == usual and b"states" in usual
    gate.run("verify", "--no-cache", "--hasher", "portable", "model")


def test_cache__a_change_that_keeps_size_and_time_is_still_seen(gate):
    [name] = make_files(gate, [4 * MIB])
    before, status = gate.run("digest", name).stdout, (gate.tmp / name).stat()
    assert cached(gate)
    flip(gate.tmp / name, MIB)
    os.utime(gate.tmp / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert gate.run("digest", name).stdout == coreutils(gate, "sha256sum", name) != before


def test_cache__a_damaged_or_unwritable_one_changes_nothing_and_says_nothing(gate):
    [name] = make_files(gate, [2 * MIB])
    expected = gate.run("digest", name).text
    good = {path: path.read_bytes() for path in cached(gate)}
    for path, text in good.items():
        path.write_bytes(text[:100])
    assert gate.run("digest", name).text == expected
    assert {path: path.read_bytes() for path in cached(gate)} == good
    assert gate.run("digest", name, env={"XDG_CACHE_HOME": str(gate.tmp / name)}).text == expected


def test_cache__entries_that_nobody_reads_are_deleted(gate):
    hints, now = gate.tmp / "cache/provgate/hints", time.time()
    stale, read, foreign = (write(hints / name, "{}") for name in ("a" * 64, "b" * 64, "notes"))
    for path, days_since_read in (stale, 91), (read, 89), (foreign, 91):
        os.utime(path, (now - days_since_read * 86400, now - 400 * 86400))
    gate.run("digest", *make_files(gate, [2 * MIB]))
    assert [path.exists() for path in (stale, read, foreign)] == [False, True, True]


def test_cache__no_cache_writes_nothing(gate):
    gate.run("digest", "--no-cache", *make_files(gate, [2 * MIB]))
    assert not (gate.tmp / "cache").exists()


def test_engine__many_threads_need_few_descriptors(gate):
    names = make_files(gate, [200_000] * 200 + [100] * 500)
    done = gate.run("digest", "--jobs", 64, *names,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert done.stdout == coreutils(gate, "sha256sum", *names)


def test_digest__a_file_that_cannot_be_mapped_is_read(gate):
    names = make_files(gate, [5, 3 * MIB])
    gate.prefix = ["strace", "-f", "-o", gate.tmp / "trace", "-P", names[1], "-e", "inject=mmap:error=ENODEV"]
    for _ in "without hints", "with them":
        done = gate.run("digest", *names, env={"ASAN_OPTIONS": "detect_leaks=0"})
        assert done.stdout == coreutils(gate, "sha256sum", *names)
        assert "ENODEV" in (gate.tmp / "trace").read_text()
