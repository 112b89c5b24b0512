"""Flipping any covered byte of any valid artifact refuses it.

Each artifact is copied once for each flip, and all the copies are verified in one run."""

import os
import random
import re
import shutil

import adapter_fixtures as adapters
import hf_trl_fixtures as hf_trl
import lineage_fixtures as lineage
import pytest
import signature_fixtures as signatures
import teacher_fixtures as teachers
from support import make_adapter, write

FLIPS_A_FILE = 12
# Of evidence that is not covered as a whole, the group of the pattern is what a digest does cover.
DIGESTS = rb'"sha256:([0-9a-f]{64})"'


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
    subject = write(gate.tmp / "valid/subject/model.onnx", random.Random(0).randbytes(2**20 + 77)).parent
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
        offsets = {spans[0][0], spans[-1][-1], *(rng.choice(rng.choice(spans)) for _ in range(FLIPS_A_FILE))}
        for offset in sorted(offsets):
            bit = rng.randrange(8)
            copy = gate.tmp / f"{path.parent.name}-{path.name}-{offset}-{bit}"
            shutil.copytree(valid, copy, copy_function=os.link)
            changed = copy / path.relative_to(valid)
            changed.unlink()
            write(changed, content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1:])
            copies.append(copy / "subject")

    targets = gate.json("verify", *copies, *options, status=1)["targets"]
    assert len(targets) == len(copies)
    assert [target["target"] for target in targets if target["verdict"] != "refuse"] == []
