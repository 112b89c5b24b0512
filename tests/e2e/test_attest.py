"""`provgate attest`: a slot's decisions as signed verification summaries."""

import base64
import hashlib
import json
import os
import shutil
import subprocess

import pytest
from bundle_fixtures import Project
from keyless_fixtures import window
from signature_fixtures import CA, HASHES, SIGNER, Certificate, Key
from support import flip, make_adapter, write

SUMMARY = "https://slsa.dev/verification_summary/v1"
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture
def key(gate):
    return Key(gate.tmp, "gate")


@pytest.fixture
def model(gate):
    path = make_adapter(gate.tmp / "model")
    gate.run("pin", path)
    return path


def attest(gate, key, *args):
    """The statement, once `openssl` has checked its signature."""
    envelope = json.loads(gate.run("attest", "prod", *args, "--key", key.private).out)["dsseEnvelope"]
    payload = base64.b64decode(envelope["payload"])
    key.check(envelope["signatures"][0], payload, gate.tmp)
    return json.loads(payload)


def subjects(statement):
    return {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}


def test_a_summary_names_the_release_its_files_and_the_policy(gate, key, model):
    gate.run("activate", "prod", model)
    event = gate.json("audit", "show", "prod")["event"]
    statement = attest(gate, key, "--verifier-id", "https://example.com/gate", "--resource", "pkg:generic/m")
    files = {name: hashlib.sha256((model / name).read_bytes()).hexdigest() for name in (WEIGHTS, "adapter_config.json")}
    assert subjects(statement) == {event["subject"]: event["subject"][7:], **files}
    summary = statement["predicate"]
    assert (statement["predicateType"], summary["verificationResult"], summary["verifiedLevels"]) == (
        SUMMARY, "PASSED", ["SLSA_BUILD_LEVEL_UNEVALUATED"])
    assert (summary["verifier"]["id"], summary["resourceUri"]) == ("https://example.com/gate", "pkg:generic/m")
    assert (summary["policy"]["digest"]["sha256"], summary["timeVerified"]) == (event["policy"][7:], event["time"])


def test_a_refusal_and_an_override_are_attested_as_failed_and_approve_nothing(gate, key, model):
    gate.run("activate", "prod", model)
    gate.run("attest", "prod", "--key", key.private, "--output", "passed.json")
    gate.run("verify", model, "--key", key.public, "--signature", "passed.json")
    flip(model / WEIGHTS)
    gate.run("activate", "prod", model, status=1)
    assert attest(gate, key)["predicate"]["verificationResult"] == "PASSED"
    gate.run("activate", "prod", model, "--allow-mismatch", "--reason", "a test")
    for sequence, outcome in (2, "refused"), (3, "overridden"):
        summary = attest(gate, key, sequence)["predicate"]
        assert (summary["verificationResult"], summary["verifiedLevels"]) == ("FAILED", ["FAILED"])
        assert summary["urn:provgate:event"]["outcome"] == outcome
    gate.run("attest", "prod", "--key", key.private, "--output", "failed.json")
    (model / "provgate.lock").unlink()
    assert "did not pass" in gate.run("verify", model, "--key", key.public, "--signature", "failed.json", status=1).text


def test_a_bundles_summary_names_what_is_served(gate, key):
    bundle = Project(gate).pack()
    gate.run("activate", "prod", bundle)
    named = subjects(attest(gate, key))
    assert named.pop(bundle) == bundle[7:] and "checkpoint/config.json" in named
    assert named == {name: hashlib.sha256((gate.home / "slots/prod" / name).read_bytes()).hexdigest() for name in named}


def test_only_a_decision_can_be_attested(gate, key, model):
    gate.run("attest", "prod", "--key", key.private, status=1)
    gate.run("activate", "prod", model)
    gate.run("slot", "deactivate", "prod", "--reason", "a test")
    for args, status, reason in (
        ([2, "--key", key.private], 2, "no decision"),
        ([9, "--key", key.private], 1, "9"),
        ([1], 2, "--key is required"),
        ([1, "--key", key.private, "--verifier-id", "gate"], 2, "not a URI"),
    ):
        assert reason in gate.run("attest", "prod", *args, "--output", "out.json", status=status).text
    assert not (gate.tmp / "out.json").exists()


@pytest.mark.skipif(not shutil.which("cosign"), reason="cosign is not installed")
@pytest.mark.parametrize("curve", HASHES)
def test_cosign_accepts_a_summary_for_the_weights_and_for_the_fingerprint(gate, model, curve):
    key, stranger = Key(gate.tmp, "gate", curve), Key(gate.tmp, "stranger", curve)
    for index in range(1100 if curve == "P-256" else 0):
        write(model / f"notes/{index}.txt", str(index))
    release = gate.json("pin", model)["fingerprint"]
    gate.run("activate", "prod", model)
    gate.run("attest", "prod", "--key", key.private, "--output", "summary.json")
    write(gate.tmp / "root.json", {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"})

    def cosign(public, *subject):
        return subprocess.run(
            ["cosign", "verify-blob-attestation", "--key", public, "--bundle", "summary.json", "--type", SUMMARY,
             "--trusted-root", "root.json", "--insecure-ignore-tlog", "--signature-digest-algorithm", HASHES[curve],
             *subject],
            cwd=gate.tmp, env={"PATH": os.environ["PATH"], "HOME": str(gate.tmp)}, capture_output=True, text=True)

    for subject in [model / WEIGHTS], ["--digest", release[7:], "--digestAlg", "sha256"]:
        done = cosign(key.public, *subject)
        assert done.returncode == 0, done.stderr
    assert cosign(key.public, model / "provgate.lock").returncode != 0
    assert cosign(stranger.public, model / WEIGHTS).returncode != 0


@pytest.mark.skipif(not shutil.which("cosign"), reason="cosign is not installed")
def test_cosign_accepts_a_summary_under_a_certificate(gate, key, model):
    root = Certificate(gate.tmp / "root.crt", Key(gate.tmp, "root"), "/CN=root", CA)
    usage = f"{SIGNER}\nextendedKeyUsage=codeSigning\nsubjectAltName=email:gate@example.com"
    leaf = Certificate(gate.tmp / "gate.crt", key, "/CN=gate", usage, root)
    gate.run("activate", "prod", model)
    gate.run("attest", "prod", "--key", key.private, "--certificate", leaf.path, "--output", "summary.json")
    gate.run("verify", model, "--root", root.path, "--signature", "summary.json")
    authority = {"certChain": {"certificates": [root.entry()]}, "validFor": window()}
    write(gate.tmp / "root.json", {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
                                   "certificateAuthorities": [authority]})
    subprocess.run(["cosign", "verify-blob-attestation", "--bundle", "summary.json", "--type", SUMMARY,
                    "--trusted-root", "root.json", "--insecure-ignore-tlog", "--insecure-ignore-sct",
                    "--certificate-identity", "gate@example.com", "--certificate-oidc-issuer-regexp", ".*",
                    model / WEIGHTS],
                   cwd=gate.tmp, env={"PATH": os.environ["PATH"], "HOME": str(gate.tmp)}, check=True)
