"""Evidence that is stored for a release adds up."""

import shutil

import pytest
from signature_fixtures import Key
from support import flip, make_adapter, write


@pytest.fixture
def key(gate):
    return Key(gate.tmp, "ci")


@pytest.fixture
def release(gate, key):
    path = make_adapter(gate.tmp / "signed")
    fingerprint = gate.json("pin", path)["fingerprint"]
    gate.run("sign", path, "--key", key.private)
    shutil.copytree(path, gate.tmp / "copy")
    return fingerprint


@pytest.mark.parametrize("spoil", [
    lambda copy: (copy / "model.sig").unlink(),
    lambda copy: write(copy / "model.sig", "{}"),
    lambda copy: flip(copy / "provgate.lock", 0),
], ids=["unsigned", "broken signature", "broken lock"])
@pytest.mark.parametrize("order", [("signed", "copy"), ("copy", "signed"), ("signed", "copy", "signed", "copy")])
def test_a_copy_with_weaker_evidence_hides_nothing(gate, key, release, spoil, order):
    spoil(gate.tmp / "copy")
    for name in order:
        gate.run("store", "add", name)
    gate.run("activate", "prod", release, "--key", key.public)
    gate.run("slot", "check", "prod")
    assert len(list((gate.home / "store/evidence" / release[7:]).glob("0*"))) == 2


def test_an_unsigned_copy_in_dev_leaves_prod_its_signature(gate, key, release):
    (gate.tmp / "copy/model.sig").unlink()
    gate.run("activate", "dev", "signed")
    gate.run("activate", "dev", "copy")
    gate.run("activate", "prod", release, "--key", key.public)
    gate.run("activate", "prod", release, "--key", Key(gate.tmp, "other").public, status=1)


def test_get_gives_all_the_evidence_back(gate, key, release):
    (gate.tmp / "copy/model.sig").unlink()
    other = Key(gate.tmp, "other")
    gate.run("sign", "copy", "--key", other.private)
    for name in ("copy", "signed"):
        gate.run("store", "add", name)
    gate.run("store", "get", release, "--output", "back")
    gate.run("verify", "back", "--key", key.public)
    assert (gate.tmp / "back/provgate.lock").read_bytes() == (gate.tmp / "signed/provgate.lock").read_bytes()
    rest = [path.read_bytes() for path in (gate.tmp / "back.evidence").iterdir()]
    assert rest == [(gate.tmp / "copy/model.sig").read_bytes()]
