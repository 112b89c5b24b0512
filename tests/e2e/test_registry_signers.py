"""Signatures attached to an image count as signers. The real cosign's are in test_oci_signatures.py."""

import base64
import json

import pytest
from keyless_fixtures import IDENTITY, ISSUER, REPOSITORY, SLSA, Sigstore, statement
from remote_fixtures import MANIFEST, toy_files
from signature_fixtures import Key, openssl
from support import findings, write

COSIGN = "https://sigstore.dev/cosign/sign/v1"
BUNDLE = "dev.sigstore.bundle.v0.3+json"


@pytest.fixture
def image(gate, registry):
    registry.referrers = {}
    registry.digest = registry.push_files(toy_files(gate))["digest"]
    return registry


def attach(image, bundle):
    manifest = {"mediaType": MANIFEST, "config": image.blob(b"{}"), "layers": [image.blob(bundle, BUNDLE)]}
    image.referrers.setdefault(image.digest, []).append(image.put(manifest, tag="attached"))


def test_a_keyless_signature_of_the_manifest_counts_and_is_stored(gate, image):
    sigstore = Sigstore()
    who = ("--identity", IDENTITY, "--issuer", ISSUER, "--trusted-root", write(gate.tmp / "root.json", sigstore.root()))
    manifest = image.manifests[image.digest]
    for useless in (b"broken", sigstore.bundle(statement([b"another manifest"], COSIGN)),
                    sigstore.bundle(statement([manifest], "https://spdx.dev/Document")),
                    Sigstore().bundle(statement([manifest], COSIGN))):
        attach(image, useless)
    gate.run("verify", image.ref())
    gate.run("verify", image.ref(), *who, status=1)

    attach(image, sigstore.bundle(statement([manifest], COSIGN)))
    assert findings(gate.json("verify", image.ref(), *who)) == []
    gate.run("activate", "prod", image.ref(), *who, "--exclude", "notes")
    image.rule = lambda request: (503, {}, b"")
    gate.run("slot", "check", "prod")


def built_here(gate, sigstore, types=(SLSA,), assertions=()):
    rule = {"level": "required", "identities": [{"identity": IDENTITY, "issuer": ISSUER}],
            "trusted_root": str(write(gate.tmp / "root.json", sigstore.root())), "predicate_types": list(types)}
    return write(gate.tmp / "built.json",
                 {"version": 1, "verifiers": {"signature.signer": rule}, "assert": list(assertions)})


@pytest.mark.parametrize("attached", [True, False], ids=["attached", "given"])
def test_the_provenance_of_the_manifest_is_that_of_its_files(gate, image, attached):
    sigstore = Sigstore()
    rules = built_here(gate, sigstore, assertions=[{"fact": "signature.provenance/repository", "equals": REPOSITORY}])
    for manifest, status in (b"another manifest", 1), (image.manifests[image.digest], 0):
        bundle = sigstore.bundle(statement([manifest]))
        if attached:
            attach(image, bundle)
        given = [] if attached else ["--signature", write(gate.tmp / "given.json", bundle)]
        gate.run("activate", "prod", image.ref(), "--policy", rules, *given, status=status)
    image.rule = lambda request: (503, {}, b"")
    gate.run("slot", "check", "prod")


def test_other_statements_of_the_manifest_count_only_by_name(gate, image):
    sigstore, scan = Sigstore(), "https://example.com/scan"
    attach(image, sigstore.bundle(statement([image.manifests[image.digest]], scan)))
    gate.run("verify", image.ref(), "--policy", built_here(gate, sigstore, [scan]))
    assert "predicate_types" in gate.run("verify", image.ref(), "--identity", IDENTITY, "--issuer", ISSUER,
                                         "--trusted-root", "root.json", status=1).text


def test_the_older_form_counts_by_key_and_only_for_its_manifest(gate, image):
    key = Key(gate.tmp, "key")
    for subject, status in ("sha256:" + "0" * 64, 1), (image.digest, 0):
        critical = {"type": "cosign container image signature", "image": {"docker-manifest-digest": subject}}
        payload = json.dumps({"critical": critical}).encode()
        signature = base64.b64encode(openssl("dgst", "-sha256", "-sign", key.private, data=payload)).decode()
        layer = image.blob(payload, annotations={"dev.cosignproject.cosign/signature": signature})
        image.push([layer], tag=image.digest.replace(":", "-") + ".sig")
        gate.run("verify", image.ref(), "--key", key.public, status=status)
    gate.run("verify", image.ref(), "--key", Key(gate.tmp, "other").public, status=1)
