"""Flipping any covered byte of any valid artifact refuses it.

An artifact that is files is copied once for each flip, and all the copies are verified in one run."""

import contextlib
import gzip
import os
import random
import re
import shutil
import zlib

import adapter_fixtures as adapters
import archive_fixtures as archives
import hf_trl_fixtures as hf_trl
import lineage_fixtures as lineage
import pytest
import signature_fixtures as signatures
import teacher_fixtures as teachers
from bundle_fixtures import Project, object_path, pins
from support import make_adapter, write

FLIPS_A_FILE = 12
# Of evidence that is not covered as a whole, the group of the pattern is what a digest does cover.
DIGESTS = rb'"sha256:([0-9a-f]{64})"'


def flips(content, spans, rng, count=FLIPS_A_FILE):
    """Yields a name and `content` with one bit changed: at both ends of `spans`, and at random."""
    for offset in sorted({spans[0][0], spans[-1][-1], *(rng.choice(rng.choice(spans)) for _ in range(count))}):
        bit = rng.randrange(8)
        yield f"{offset}-{bit}", content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1:]


def assert_all_refused(gate, copies, *options):
    targets = gate.json("verify", *copies, *options, status=1)["targets"]
    assert len(targets) == len(copies)
    assert [target["target"] for target in targets if target["verdict"] != "refuse"] == []


def whole(directory, **partly):
    """Maps each file to what is covered of it: all, unless `partly` has a pattern for its stem."""
    files = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {path: partly.get(path.stem, rb"(?s)(.+)") for path in files}


def pinned(gate):
    subject = make_adapter(gate.tmp / "valid/subject")
    write(subject / "notes/README.md", "A note.\n")
    gate.run("pin", subject)
    return whole(subject, provgate=DIGESTS), []


def pinned_with_hints(gate):
    subject = write(gate.tmp / "valid/subject/model.bin", random.Random(0).randbytes(2**20 + 77)).parent
    gate.run("pin", subject)
    return whole(subject, provgate=rb'"size": ?(\d+)'), []


def signed(gate):
    subject, key = make_adapter(gate.tmp / "valid/subject"), signatures.Key(gate.tmp, "key")
    signatures.sign(subject, [key])
    # The last digits of base64 have bits that stand for nothing.
    return whole(subject, model=rb'"(?:payload|sig|hint)": "([^"]+)[^"]{3}"'), ["--key", key.public]


def kiln_adapter(gate):
    subject = adapters.make_kiln_adapter(gate.tmp / "valid/subject")
    return whole(subject, adapter_manifest=DIGESTS), []


def chain(gate):
    root = lineage.make_chain(gate.tmp / "valid", "parent", "subject").parent
    return whole(root, lineage=rb'"(?:id|replay_hash)": "([^"]+)"'), []


def teacher(gate):
    path = write(gate.tmp / "valid/subject/teacher_fingerprint.txt", teachers.fingerprint(teachers.identity()))
    return whole(path.parent), []


def handoff(gate, directory):
    subject = shutil.copytree(directory, gate.tmp / "valid/subject")
    strings = rb'"([^"\s,:{}\[\]]+)"'
    return whole(subject, kiln_hf_export=strings, kiln_hf_result=strings, kiln_hf_import=strings), []


def completed_sft_run(gate):
    return handoff(gate, hf_trl.complete(hf_trl.Site(gate).create("sft", [hf_trl.chat()])))


def grpo_export(gate):
    site = hf_trl.Site(gate)
    return handoff(gate, site.create("grpo", [hf_trl.group(site.identity())]))


def imported_adapter(gate):
    site = hf_trl.Site(gate)
    run = hf_trl.complete(site.create("sft", [hf_trl.chat()]))
    gate.run("export", "import", "tuned", input=hf_trl.envelope_of(run, "tuned"))
    return handoff(gate, site.adapters / "tuned")


@pytest.mark.parametrize("make", [pinned, pinned_with_hints, signed, kiln_adapter, chain, teacher,
                                  completed_sft_run, grpo_export, imported_adapter])
def test_flipping_a_covered_byte_refuses_the_artifact(gate, make):
    covered, options = make(gate)
    valid, rng, copies = gate.tmp / "valid", random.Random(make.__name__), []
    gate.run("verify", valid / "subject", *options)

    for path, pattern in covered.items():
        content = path.read_bytes()
        spans = [range(*match.span(1)) for match in re.finditer(pattern, content)]
        for name, flipped in flips(content, spans, rng):
            copy = gate.tmp / f"{path.parent.name}-{path.name}-{name}"
            shutil.copytree(valid, copy, copy_function=os.link)
            changed = copy / path.relative_to(valid)
            changed.unlink()
            write(changed, flipped)
            copies.append(copy / "subject")
    assert_all_refused(gate, copies, *options)


@pytest.mark.parametrize("kind", ["bundle", "dataset"])
def test_flipping_a_byte_of_any_pinned_object_refuses_what_pins_it(gate, kind):
    project, rng = Project(gate), random.Random(kind)
    gate.run("pin", project.root / "model")
    project.recipe["dataset"]["label_sets"]["fraud"] = project.write("fraud.sql", "select 1").name
    subject = project.pack() if kind == "bundle" else project.dataset("add").out.strip()
    objects = sorted(object_path(gate, pin) for pin in set(pins(gate, subject).values()))
    assert objects == sorted(gate.home.glob("store/objects/*/*"))

    for path in objects:
        content = path.read_bytes()
        path.chmod(0o644)
        for name, flipped in flips(content, [range(len(content))], rng, 3):
            write(path, flipped)
            assert gate.run("verify", subject, status=None).returncode == 1, (path, name)
        write(path, content)
    gate.run("verify", subject)


def test_flipping_a_byte_of_an_archive_refuses_it_unless_it_unpacks_alike(gate):
    pinned(gate)
    valid = archives.pack(*archives.entries_of(gate.tmp / "valid/subject", "subject/"))
    gate.run("verify", write(gate.tmp / "valid.tar.gz", valid))

    def unpacks_alike(packed):
        """As after a flip in gzip's time stamp, or in bits that deflate does not use."""
        with contextlib.suppress(OSError, EOFError, zlib.error):
            return gzip.decompress(packed) == gzip.decompress(valid)

    spans = [range(10), range(10, len(valid) - 8), range(len(valid) - 8, len(valid))]
    assert_all_refused(gate, [write(gate.tmp / f"{name}.tar.gz", flipped)
                              for name, flipped in flips(valid, spans, random.Random(0), 400)
                              if not unpacks_alike(flipped)])


def test_flipping_a_byte_of_a_name_a_header_or_a_file_in_a_tar_refuses_it_under_a_true_checksum(gate):
    covered, _ = pinned(gate)
    tar, spans = b"", []
    for path, pattern in covered.items():
        content = path.read_bytes()
        header = archives.header(str(path.relative_to(gate.tmp / "valid")), len(content))
        start = len(tar) + len(header)
        # The checksum's last two bytes, at 154, only end its digits.
        spans += [range(len(tar), len(tar) + 154), range(len(tar) + 156, start)]
        spans += [range(start + match.start(1), start + match.end(1)) for match in re.finditer(pattern, content)]
        tar += header + content + bytes(-len(content) % 512)
    gate.run("verify", write(gate.tmp / "valid.tar.gz", archives.pack(tar)))
    assert_all_refused(gate, [write(gate.tmp / f"{name}.tar.gz", archives.pack(flipped))
                              for name, flipped in flips(tar, spans, random.Random(0), 200)])
