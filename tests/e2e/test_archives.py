"""A .tar.gz as a target. tests/unit/test-archive.c covers the operations on archives."""

import gzip
import random
import subprocess
import tarfile

import pytest
from archive_fixtures import END, directory, entries_of, entry, global_header, header, pack
from http_fixtures import files
from support import flip, make_adapter, write


@pytest.fixture
def pinned(gate):
    root = make_adapter(gate.tmp / "adapter", width=20000)
    write(root / "notes.txt", "sorts between a directory and its files")
    write(root / "notes" / ("long-" * 30) / "résumé.md", "nested")
    write(root / "empty", b"")
    gate.run("pin", root)
    return root


@pytest.fixture
def verify(gate):
    """Verifies bytes as an archive, and checks that no temporary file is left."""
    spool = gate.tmp / "spool"
    spool.mkdir()

    def run(archive, *args, status=0):
        path = write(gate.tmp / "a.tar.gz", archive)
        done = gate.run("verify", path, *args, status=status, env={"TMPDIR": str(spool)})
        assert not list(spool.iterdir())
        return done

    return run


def fingerprint(gate, target):
    return gate.run("fingerprint", target).out.strip()


@pytest.mark.parametrize("form", ["gnu", "posix"])
@pytest.mark.parametrize("where", [("-C", ".", "adapter"), ("-C", ".", "./adapter/"), ("-C", "adapter", ".")])
def test_what_tar_packs_is_the_same_tree_as_its_directory(gate, pinned, form, where):
    subprocess.run(["tar", "czf", "a.tgz", "--format", form, *where], cwd=gate.tmp, check=True)
    gate.run("verify", "a.tgz", "--expect", fingerprint(gate, pinned))


def to_record(archive):
    return archive + bytes(-len(archive) % 10240)


LAYOUTS = {
    "flat": lambda root: pack(*entries_of(root)),
    "in any order": lambda root: pack(*reversed(entries_of(root, "top/")), directory("top")),
    "from git archive": lambda root: pack(global_header(comment="0" * 40), *entries_of(root, "top/")),
    "from a Mac": lambda root: pack(entry("._top"), entry("top/._empty"), *entries_of(root, "top/")),
    "with a skipped directory": lambda root: pack(entry("top/.git/a/b"), *entries_of(root, "top/")),
    "with a repeated directory": lambda root: pack(directory("a"), directory("a"), *entries_of(root, "a/")),
    "with no end blocks": lambda root: pack(*entries_of(root), end=b""),
    "with a large record size": lambda root: pack(*entries_of(root), end=bytes(1 << 20)),
    "from BSD tar through a pipe": lambda root: to_record(pack(*entries_of(root))),
    "with each size in pax too": lambda root: pack(*(entry(name, data, pax={"size": str(len(data))})
                                                     for name, data in files(root).items())),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_change_the_tree(gate, pinned, verify, layout):
    verify(LAYOUTS[layout](pinned), "--expect", fingerprint(gate, pinned))


def test_a_changed_file_in_an_intact_archive_is_refused_by_name(pinned, verify):
    flip(pinned / "adapter_model.safetensors")
    assert "adapter_model.safetensors" in verify(pack(*entries_of(pinned, "top/")), status=1).text


def test_only_one_top_directory_is_stripped(pinned, verify):
    assert "pin" in verify(pack(*entries_of(pinned, "a/b/")), status=1).text


def test_an_archive_activates_with_its_files(gate, pinned):
    gate.run("activate", "prod", write(gate.tmp / "a.tar.gz", pack(*entries_of(pinned, "top/"))))
    served = gate.run("slot", "path", "prod").out.strip()
    assert fingerprint(gate, served + "/") == fingerprint(gate, pinned)


def test_tar_unpacks_a_download_without_a_warning(gate, pinned):
    write(pinned / "e\u0301", "a name that is not NFC")
    gate.run("adapter", "download", "adapter", "--adapter-dir", ".", "--output", "a.tar.gz")
    done = subprocess.run(["tar", "xzf", "a.tar.gz", "--one-top-level=out"], cwd=gate.tmp, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert entries_of(gate.tmp / "out/adapter") == entries_of(pinned)


def changed(data, offset):
    data = bytearray(data)
    data[offset] ^= 1
    return bytes(data)


def patched(block, offset, data):
    """A header block with `data` at `offset`, and the checksum made right."""
    block = bytearray(block)
    block[offset:offset + len(data)] = data
    block[148:156] = b" " * 8
    block[148:156] = b"%06o\0 " % sum(block)
    return bytes(block)


LONG_NAME = header("b" * 200, form=tarfile.GNU_FORMAT)[:-512]
GOOD = pack(entry("a", random.Random(0).randbytes(3000)))
GNU = {"form": tarfile.GNU_FORMAT}
SPARSE = {"GNU.sparse.size": "4096", "GNU.sparse.numblocks": "1", "GNU.sparse.map": "100,1"}
FAULTS = {
    "empty": (b"", "is empty"),
    "plain tar": (entry("a") + END, "not in gzip format"),
    "gzip twice": (gzip.compress(GOOD), "not an intact tar"),
    "checksum": (changed(GOOD, -8), "checksum does not match"),
    "length": (changed(GOOD, -1), "length does not match"),
    "payload bit": (changed(GOOD, 1500), "gzip"),
    "reserved flag": (GOOD[:3] + b"\x20" + GOOD[4:], "unknown header flags"),
    "cut data": (GOOD[:1500], "cut short"),
    "cut trailer": (GOOD[:-1], "cut short"),
    "trailing byte": (GOOD + b"\0", "bytes follow"),
    "a byte in the padding": (changed(to_record(GOOD), -1), "bytes follow"),
    "a member after padding": (to_record(to_record(GOOD) + GOOD), "bytes follow"),
    "second member": (GOOD + GOOD, "bytes follow"),
    "cut tar": (pack(header("a", 5000), end=b"x"), "not an intact tar"),
    "header checksum": (pack(entry("a"), changed(entry("b"), 3)), "not an intact tar"),
    "entry after the end": (pack(entry("a"), END, entry("b")), "data follows"),
    "entry after one zero block": (pack(entry("a"), bytes(512), entry("b")), "data follows"),
    "endless padding": (pack(entry("a"), end=bytes(17 << 20)), "padding"),
    "no entries": (pack(), "holds no files"),
    "only directories": (pack(directory("a")), "holds no files"),
    "symbolic link": (pack(header("a", kind=tarfile.SYMTYPE, link="b")), "`a` is a symbolic link"),
    "hard link": (pack(entry("a"), header("b", kind=tarfile.LNKTYPE, link="a")), "`b` is a hard link"),
    "FIFO": (pack(header("a", kind=tarfile.FIFOTYPE)), "device, FIFO"),
    "device": (pack(header("a", kind=tarfile.CHRTYPE)), "device, FIFO"),
    "unknown type": (pack(entry("a", kind=b"Z")), "neither a file nor a directory"),
    "sparse": (pack(entry("a", pax=SPARSE)), "sparse"),
    "sized directory": (pack(header("d", 5, tarfile.DIRTYPE), entry("a")), "directory with a size"),
    "a name hidden in a directory": (pack(header("d", kind=tarfile.DIRTYPE, pax={"size": "1024"}), LONG_NAME,
                                          entry("a")),
                                     "directory with a size"),
    "an entry hidden in a file": (pack(header("a", pax={"size": "1024x"}), entry("b")), "two different sizes"),
    "a second name in pax": (pack(entry("a", pax={"GNU.sparse.name": "b"})), "sparse"),
    "a prefix outside ustar": (pack(patched(header("a", **GNU), 345, b"d")), "path prefix"),
    "absolute": (pack(entry("/a")), "absolute path"),
    "parent": (pack(entry("a/../../b")), "`..`"),
    "parent in pax": (pack(entry("a", pax={"path": "../b"})), "`..`"),
    "parent in a long name": (pack(entry("a" * 200 + "/../../b", **GNU)), "`..`"),
    "global path": (pack(global_header(path="b"), entry("a")), "global header"),
    "two long names": (pack(header("a" * 200, **GNU)[:-512], entry("b" * 200, **GNU)), "extension headers"),
    "huge header": (pack(entry("a", pax={"comment": "x" * (1 << 20)})), "large"),
    "no name": (pack(entry(".")), "no name"),
    "not UTF-8": (pack(entry("\udcff", **GNU)), "not UTF-8"),
    "repeated": (pack(entry("a"), entry("a")), "`a` is repeated"),
    "repeated in disguise": (pack(entry("a/b"), entry("./a//b")), "`a/b` is repeated"),
    "file then directory": (pack(entry("a"), entry("a/b")), "both a file and a directory"),
    "directory then file": (pack(entry("a/b"), entry("a")), "both a file and a directory"),
    "long part": (pack(entry("a" * 256)), "more than 255 bytes"),
    "long path": (pack(entry(("a" * 200 + "/") * 11 + "b")), "more than 2048 bytes"),
    "deep": (pack(entry("a/" * 64 + "b")), "64 levels"),
    "bomb": (pack(header("a", 5 << 30)), "more than the limit of 4294967296 bytes"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_archive_is_refused_for_its_fault(verify, fault):
    archive, reason = FAULTS[fault]
    text = verify(archive, status=1).text
    assert reason in text and "a.tar.gz" in text


def test_names_that_are_one_after_normalisation_are_refused(gate):
    path = write(gate.tmp / "a.tar.gz", pack(entry("\u00e9"), entry("e\u0301")))
    gate.run("fingerprint", path, status=1)


def test_no_flipped_bit_passes_as_other_content(gate):
    original, rng = fingerprint(gate, write(gate.tmp / "a.tar.gz", GOOD)), random.Random(1)
    for offset in rng.sample(range(len(GOOD)), 12):
        done = gate.run("fingerprint", write(gate.tmp / "a.tar.gz", changed(GOOD, offset)), status=None)
        assert done.returncode == 1 or done.out.strip() == original


def test_an_archive_is_read_from_another_storage_in_ranges(gate, pinned):
    write(pinned / "large", random.Random(0).randbytes(1 << 20) * 17)
    (pinned / "provgate.lock").unlink()
    archive = gzip.compress(b"".join(entries_of(pinned, "top/")) + END, 0)
    path = write(gate.tmp / "a.tar.gz", archive)
    for url in [f"tar://file://{path}", "tar://file://a.tar.gz"]:
        gate.run("verify", url, "--expect", fingerprint(gate, pinned))
    write(path, archive[:-1])
    assert "cut short" in gate.run("verify", f"tar://file://{path}", status=1).text


def test_many_small_files_are_unpacked_whole_among_large_ones(gate):
    root, rng = make_adapter(gate.tmp / "adapter"), random.Random(2)
    for index in range(1500):
        size = rng.choice([65536, 65537]) if index % 9 == 0 else rng.choice([0, 1, 700])
        write(root / f"{index % 7}/{index}", rng.randbytes(size))
    path = write(gate.tmp / "a.tar.gz", pack(*entries_of(root)))
    gate.run("adapter", "upload", "a", path, "--adapter-dir", "installed", "--jobs", "3")
    assert files(gate.tmp / "installed/a") == files(root)


def test_a_temporary_directory_that_cannot_be_used_is_no_refusal(gate):
    path = write(gate.tmp / "a.tar.gz", GOOD)
    assert "TMPDIR" in gate.run("verify", path, status=3, env={"TMPDIR": str(gate.tmp / "gone")}).text
