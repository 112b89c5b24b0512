"""Signatures that are attached to a manifest count as signers, at activation and ever after."""

import json
import re

import pytest
from remote_fixtures import INDEX, WEIGHTS, tar, tool, toy_files
from signature_fixtures import Key
from support import SHARED, Gate, digest, safetensors, write

SIGN = "-y --use-signing-config=false --tlog-upload=false --allow-http-registry".split()


@pytest.fixture
def cosign(gate):
    """Signs a reference with the key `NAME.key`, whose public half is `NAME.pub`."""
    def sign(reference, name="cosign", *options):
        env = {"COSIGN_PASSWORD": ""}
        if not (gate.tmp / f"{name}.key").exists():
            tool(gate, "cosign", "generate-key-pair", "--output-key-prefix", name, env=env)
        pinned = tool(gate, "crane", "digest", "--insecure", "--full-ref", reference).strip()
        tool(gate, "cosign", "sign", "--key", f"{name}.key", *SIGN, *options, pinned, env=env)

    return sign


def push_raw(gate, reference, seed=0):
    toy_files(gate, seed)
    tool(gate, "oras", "push", "--plain-http", reference, WEIGHTS, "adapter_config.json", cwd=gate.tmp / f"toy-{seed}")
    return f"oci://{reference}"


def follower(gate):
    """Another machine on the same store, which trusts only the key."""
    write(gate.tmp / "signed.yaml", "version: 1\nextends: default\nverifiers:\n"
                                    "  signature.signer: {level: required, keys: [cosign.pub]}\n")
    gate.configure("[store]\nurl = shared\n[slot prod]\npolicy = signed.yaml\n")
    other = Gate(gate.tmp)
    other.env = {**gate.env, "PROVGATE_HOME": str(gate.tmp / "follower")}
    return other


@pytest.mark.parametrize("options", [[], ["--new-bundle-format=false"]], ids=["bundle", "legacy"])
def test_cosign_by_a_trusted_key_is_a_signer_of_that_manifest_only(gate, repository, cosign, options):
    other = follower(gate)
    url = push_raw(gate, f"{repository}:v1")
    cosign(f"{repository}:v1", "cosign", *options)
    gate.run("verify", url, "--key", "cosign.pub")
    gate.run("verify", url, "--key", Key(gate.tmp, "stranger").public, status=1)
    gate.run("activate", "prod", url)
    gate.run("slot", "check", "prod")
    other.run("slot", "sync", "prod")
    if not options:
        tool(gate, "oras", "cp", "-r", "--from-plain-http", "--to-oci-layout", f"{repository}:v1", "layout:v1")
        gate.run("verify", "oci-layout://layout", "--key", "cosign.pub")

    # Another model, with the first one's signatures copied to its tags.
    signed = tool(gate, "crane", "digest", "--insecure", f"{repository}:v1").strip().replace(":", "-")
    url = push_raw(gate, f"{repository}:v1", seed=1)
    unsigned = tool(gate, "crane", "digest", "--insecure", f"{repository}:v1").strip().replace(":", "-")
    suffix = ".sig" if options else ""
    tool(gate, "crane", "tag", "--insecure", f"{repository}:{signed}{suffix}", unsigned + suffix)
    gate.run("activate", "prod", url, status=1)


@pytest.mark.parametrize("kind", ["slsaprovenance", "slsaprovenance1"])
def test_what_cosign_attests_of_an_image_gives_facts(gate, repository, kind):
    url, env, builder = push_raw(gate, f"{repository}:v1"), {"COSIGN_PASSWORD": ""}, {"id": "https://example.com/ci"}
    write(gate.tmp / "built.json", {"builder": builder, "buildType": "urn:a", "runDetails": {"builder": builder},
                                    "buildDefinition": {"buildType": "urn:a", "externalParameters": {}}})
    tool(gate, "cosign", "generate-key-pair", env=env)
    tool(gate, "cosign", "attest", "--key", "cosign.key", *SIGN, "--type", kind, "--predicate", "built.json",
         f"{repository}:v1", env=env)
    facts = gate.json("verify", url, "--key", "cosign.pub")["targets"][0]["facts"]
    assert facts["signature.provenance"]["builder"] == builder["id"]


def test_a_threshold_counts_cosign_and_model_sig_together(gate, repository, cosign):
    key = Key(gate.tmp, "release")
    toy_files(gate)
    gate.run("sign", "toy-0", "--key", key.private)
    gate.run("push", gate.json("store", "add", "toy-0")["fingerprint"], f"oci://{repository}:v1")
    rule = {"level": "required", "keys": [str(key.public), "cosign.pub"], "threshold": 2}
    policy = write(gate.tmp / "two.json", {"version": 1, "extends": "default", "verifiers": {"signature.signer": rule}})
    cosign(f"{repository}:v1", "stranger")
    tool(gate, "cosign", "generate-key-pair", env={"COSIGN_PASSWORD": ""})
    assert "1 of the 2" in gate.run("verify", f"oci://{repository}:v1", "--policy", policy, status=1).text
    cosign(f"{repository}:v1")
    gate.run("verify", f"oci://{repository}:v1", "--policy", policy)


def test_signed_tar_layers_count_only_where_they_were_unpacked(gate, repository, cosign):
    other = follower(gate)
    layer = write(gate.tmp / "layer.tar", tar({f"models/{path}": data for path, data in toy_files(gate).items()}))
    tool(gate, "crane", "append", "--insecure", "--oci-empty-base", "-f", layer, "-t", f"{repository}:v1")
    cosign(f"{repository}:v1")
    gate.run("activate", "prod", f"oci://{repository}:v1")
    gate.run("slot", "check", "prod")
    assert "store add" in other.run("slot", "sync", "prod", status=1).text
    other.run("store", "add", f"oci://{repository}:v1")
    other.run("slot", "sync", "prod")


def test_a_signed_file_that_was_not_stored_must_be_excluded_again(gate, repository, cosign):
    toy_files(gate)
    tool(gate, "oras", "push", "--plain-http", f"{repository}:v1", WEIGHTS, "adapter_config.json", "empty.txt",
         cwd=gate.tmp / "toy-0")
    cosign(f"{repository}:v1")
    part = gate.json("store", "add", f"oci://{repository}:v1", "--exclude", "*.txt")["fingerprint"]
    assert "empty.txt" in gate.run("verify", part, "--key", "cosign.pub", status=1).text
    gate.run("verify", part, "--key", "cosign.pub", "--exclude", "*.txt")
    gate.run("activate", "prod", f"oci://{repository}:v1", "--key", "cosign.pub", "--exclude", "*.txt")
    gate.run("slot", "check", "prod")


def test_a_writer_of_the_store_cannot_lend_a_signature_to_other_files(gate, repository, cosign):
    follower(gate)
    url = push_raw(gate, f"{repository}:v1")
    cosign(f"{repository}:v1")
    gate.run("activate", "prod", url)
    (origin,) = (json.loads(path.read_text()) for path in (gate.tmp / "shared/objects").glob("*/*")
                 if b'"manifests"' in path.read_bytes())
    files = toy_files(gate, 1)
    forged = json.dumps({**origin, "first_hand": True, "files": {path: digest(data) for path, data in files.items()}})
    name = digest(forged.encode())
    victim = gate.json("store", "add", "toy-1")["fingerprint"]
    write(gate.tmp / "shared/objects" / name[7:9] / name[9:], forged)
    write(gate.tmp / "shared/evidence" / victim[7:] / "origin.json" / name[7:], name)
    gate.run("activate", "prod", victim, status=1)


def test_push_attaches_approvals_and_keeps_its_digest(gate, repository):
    first, second = Key(gate.tmp, "first"), Key(gate.tmp, "second")
    toy_files(gate)
    gate.run("sign", "toy-0", "--key", first.private)
    release = gate.json("store", "add", "toy-0")["fingerprint"]
    before = gate.json("push", release, f"oci://{repository}:v1")
    gate.run("sign", release, "--key", second.private)
    for _ in range(2):
        after = gate.json("push", release, f"oci://{repository}:v1")
        assert (after["digest"], after["attached"]) == (before["digest"], 1)
    found = tool(gate, "oras", "discover", "--plain-http", "--format", "json", f"{repository}:v1")
    assert len(json.loads(found)["manifests"]) == 1
    gate.run("verify", after["url"], "--key", second.public, env={"PROVGATE_HOME": str(gate.tmp / "elsewhere")})


def test_a_signed_file_is_still_signed_once_it_is_pushed(gate, repository):
    key, elsewhere = Key(gate.tmp, "release"), {"PROVGATE_HOME": str(gate.tmp / "elsewhere")}
    model = write(gate.tmp / "one/model.safetensors", safetensors({"a": (4, 4)}, 1))
    gate.run("sign", model, "--key", key.private)
    release = gate.json("store", "add", model)["fingerprint"]
    url = gate.json("push", release, f"oci://{repository}:v1")["url"]
    gate.run("activate", "prod", url, "--key", key.public, env=elsewhere)
    gate.run("slot", "check", "prod", env=elsewhere)
    gate.run("verify", release, "--key", key.public, env=elsewhere)

    write(model, safetensors({"a": (4, 4)}, 2))
    tool(gate, "oras", "push", "--plain-http", f"{repository}:v2", model.name, "model.sig", cwd=model.parent)
    gate.run("verify", f"oci://{repository}:v2", "--key", key.public, status=1)


def test_a_bundle_is_not_pushed_but_the_tree_that_the_hint_names_is(gate, repository):
    key = Key(gate.tmp, "release")
    toy_files(gate), toy_files(gate, 1)
    gate.run("sign", "toy-0", "--key", key.private)
    recipe = {"checkpoint": "toy-0", "encoders": "toy-1", "eval_report": {}, "dataset": {"data": "toy-1"}}
    bundle = gate.run("bundle", "pack", write(gate.tmp / "recipe.json", recipe)).out.strip()
    hint = gate.run("push", bundle, f"oci://{repository}:v1", status=2).text
    (tree,) = re.findall(r"its checkpoint, (sha256:\w+)", hint)
    url = gate.json("push", tree, f"oci://{repository}:v1")["url"]
    gate.run("verify", url, "--key", key.public, env={"PROVGATE_HOME": str(gate.tmp / "elsewhere")})


@pytest.mark.parametrize("curve", ["P-384", "P-521"])
def test_cosign_signs_images_and_archives_on_the_larger_curves(gate, repository, cosign, curve):
    key, env = Key(gate.tmp, "release", curve), {"COSIGN_PASSWORD": ""}
    tool(gate, "cosign", "import-key-pair", "--key", key.private, "--output-key-prefix", "cosign", env=env)
    url = push_raw(gate, f"{repository}:v1")
    cosign(f"{repository}:v1", "cosign", "--new-bundle-format=false")
    gate.run("verify", url, "--key", key.public)

    archive = write(gate.tmp / "model.tar", tar(toy_files(gate, 1)))
    tool(gate, "cosign", "sign-blob", "--key", "cosign.key", *SIGN[:3], "--bundle", "blob.json", archive, env=env)
    gate.run("activate", "prod", archive, "--key", key.public, "--signature", "blob.json")
    gate.run("slot", "check", "prod")


def test_a_signed_image_may_be_named_like_an_archive(gate, repository, cosign):
    url = push_raw(gate, f"{repository}:v1.tar")
    cosign(f"{repository}:v1.tar")
    gate.run("verify", url, "--key", "cosign.pub")


def test_large_attachments_are_read_up_to_a_limit_and_crowd_out_no_signature(gate, registry):
    subject = registry.push_files({"a.txt": b"a"})
    layers = [registry.blob(bytes([number]) * size, "dev.sigstore.bundle.v0.3+json")
              for number, size in enumerate([3 << 20] * 4 + [5000])]
    registry.referrers = {subject["digest"]: [registry.push([layer], tag="attached") for layer in layers]}
    gate.run("verify", registry.ref())
    assert [len(registry.fetched(layer["digest"])) for layer in layers] == [1, 1, 0, 0, 1]


def test_a_listing_of_referrers_without_end_is_refused(gate, registry):
    registry.push_files({"a.txt": b"a"})
    page = 200, {"Link": '</v2/m/referrers/more>; rel="next"'}, {"manifests": []}
    registry.rule = lambda request: page if "referrers" in request.path else None
    assert "does not end" in gate.run("verify", registry.ref(), status=1).text


@pytest.mark.parametrize("key", sorted((SHARED / "public/oci").glob("made/cosign.pub")))
def test_the_public_signature_is_found_by_the_referrers_api(gate, registry, key):
    for blob in key.parent.glob("layout/blobs/sha256/*"):
        registry.blobs[f"sha256:{blob.name}"] = registry.manifests[f"sha256:{blob.name}"] = blob.read_bytes()
    subject = json.loads((key.parent / "cosign-referrer.json").read_text())["subject"]
    referrers = json.loads((key.parent / "referrers-tag-index.json").read_text())["manifests"]
    registry.referrers = {subject["digest"]: [{"digest": digest(b"gone"), "size": 4}, *referrers]}
    registry.put({"mediaType": INDEX, "manifests": [subject]})
    checks = gate.json("verify", registry.ref(), "--key", key, status=None)["targets"][0]["checks"]
    assert [check["status"] for check in checks if check["verifier"] == "signature.signer"] == ["pass"]
