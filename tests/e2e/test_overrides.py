"""An override goes on excusing the findings that it got past, and no others."""

import pytest
from release_fixtures import OVERRIDE, Release
from signature_fixtures import Key
from support import findings, flip, write


def require_two(gate, *keys):
    listed = ", ".join(str(key.public) for key in keys)
    write(gate.tmp / "p.yaml",
          f"version: 1\nverifiers: {{signature.signer: {{level: required, threshold: 2, keys: [{listed}]}}}}\n")
    gate.configure("[slot prod]\npolicy = p.yaml\n")


@pytest.mark.parametrize("command", [("slot", "check", "prod"), ("slot", "sync", "prod")])
def test_one_signer_of_two_does_not_excuse_none(gate, command):
    ana, raj, kim = (Key(gate.tmp, name) for name in ("ana", "raj", "kim"))
    require_two(gate, ana, raj)
    gate.run("activate", "prod", Release(gate, 1, ana), *OVERRIDE)
    gate.run(*command)
    require_two(gate, kim, raj)
    assert "0 of the 2" in gate.run(*command, status=1).text


def test_every_finding_has_a_code(gate):
    release = Release(gate, 1, files={"gone.txt": "x"})
    flip(release.path / "adapter_model.safetensors")
    (release.path / "gone.txt").unlink()
    write(release.path / "added.pkl", "x")
    found = findings(gate.json("verify", release, "--policy", "production", status=1))
    assert all(finding["code"] for finding in found)
    assert {(finding["path"], finding["code"]) for finding in found if finding["verifier"] == "files.lock"} == {
        ("adapter_model.safetensors", "digest_mismatch"), ("gone.txt", "missing_file"), ("added.pkl", "added_file")}
