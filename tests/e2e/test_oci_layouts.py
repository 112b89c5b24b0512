"""`oci-layout://` targets: a repository as a directory, read with no server."""

import json
import os

import pytest
from remote_fixtures import WEIGHTS, files_of, tool, toy_files
from support import SHARED, digest, flip

URL = "oci-layout://layout"


@pytest.fixture
def files(gate):
    """What the real `oras` has pushed to the directory `layout`, as the tag v1."""
    made = toy_files(gate)
    tool(gate, "oras", "push", "--oci-layout", "../layout:v1", WEIGHTS, "adapter_config.json", "empty.txt", "notes",
         cwd=gate.tmp / "toy-0")
    return made


def blob(gate, data):
    return gate.tmp / "layout/blobs/sha256" / digest(data)[7:]


def test_a_layout_is_named_by_its_tag_its_digest_or_its_only_entry(gate, files):
    gate.run("activate", "prod", f"{URL}:v1", "--policy", "production")
    assert files_of(gate.home / "slots/prod").items() >= files.items()
    manifest = json.loads((gate.tmp / "layout/index.json").read_text())["manifests"][0]["digest"]
    pinned = f"oci-layout://{(gate.tmp / 'layout').resolve()}@{manifest}"
    for name in (URL, pinned):
        assert gate.json("verify", name)["targets"][0]["facts"]["source.url"] == pinned
    absent = gate.run("verify", f"{URL}:v2", status=2).text
    assert "no tag `v2`" in absent and "@sha256:HEX" in absent
    assert "oci-layout" in gate.run("verify", "oci-layout://toy-0", status=2).text


@pytest.mark.parametrize("damage", [flip, os.unlink, lambda path: os.unlink(path) or os.mkfifo(path)])
def test_a_damaged_layout_is_refused_though_the_home_has_its_files(gate, files, damage):
    gate.run("store", "add", URL)
    damage(blob(gate, files[WEIGHTS]))
    for command in (["verify"], ["store", "add"], ["activate", "prod"]):
        assert WEIGHTS in gate.run(*command, URL, status=1).text


def test_a_manifest_with_other_bytes_is_refused(gate, files):
    manifest = json.loads((gate.tmp / "layout/index.json").read_text())["manifests"][0]["digest"]
    flip(gate.tmp / "layout/blobs/sha256" / manifest[7:])
    assert "other bytes" in gate.run("verify", URL, status=1).text


@pytest.mark.parametrize("key", sorted((SHARED / "public/oci").glob("made/cosign.pub")))
def test_the_public_layout_has_its_signature(gate, key):
    subject = json.loads((key.parent / "cosign-referrer.json").read_text())["subject"]["digest"]
    report = gate.json("verify", f"oci-layout://{key.parent}/layout@{subject}", "--key", key, status=None)
    checks = report["targets"][0]["checks"]
    assert [check["status"] for check in checks if check["verifier"] == "signature.signer"] == ["pass"]
