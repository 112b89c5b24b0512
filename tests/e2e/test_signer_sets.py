"""Where signatures meet sets, assertions, overrides, excludes and the store."""

import hashlib
import json
import tarfile
from types import SimpleNamespace

import pytest
import signature_fixtures as oms
from keyless_fixtures import IDENTITY, ISSUER, PAYLOAD_TYPE, REPOSITORY, SLSA, Sigstore, b64, statement
from remote_fixtures import files_of, tar
from support import findings, flip, make_adapter, safetensors, write

WEIGHTS = "adapter_model.safetensors"
OTHER = "https://github.com/example/other"
SCAN = "https://example.com/scan"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    place = tmp_path_factory.mktemp("keys")
    return SimpleNamespace(**{name: oms.Key(place, name) for name in ("ci", "ana", "raj")})


@pytest.fixture
def model(tmp_path):
    return make_adapter(tmp_path / "model")


def policy(gate, rest=None, **options):
    rules = {"version": 1, "verifiers": {"signature.signer": {"level": "required", **options}}, **(rest or {})}
    return write(gate.tmp / "policy.json", json.dumps(rules, default=lambda key: str(getattr(key, "public", key))))


def lines(gate, *bundles):
    return write(gate.tmp / "signatures.jsonl", "".join(json.dumps(bundle) + "\n" for bundle in bundles))


def envelope(key, contents, kind=SLSA):
    payload = json.dumps(statement(contents, kind)).encode()
    return {"payloadType": PAYLOAD_TYPE, "payload": b64(payload), "signatures": [key.sign(payload)]}


def contents(model):
    return [path.read_bytes() for path in sorted(model.iterdir())]


def test_a_set_counts_a_signer_only_for_the_signatures_that_it_accepts(gate, model, keys):
    rules = policy(gate, all_of=[{"keys": [keys.ci], "predicate_types": [SLSA]}, {"keys": [keys.ci, keys.ana]}])
    scans = [envelope(key, contents(model), SCAN) for key in (keys.ci, keys.ana)]
    for built, status in ([b"another model"], 1), (contents(model), 0):
        gate.run("verify", model, "--policy", rules, "--signature", lines(gate, *scans, envelope(keys.ci, built)),
                 status=status)


def test_the_caller_names_the_signer_and_the_policy_still_the_type(gate, model, keys):
    for kind, status in (SCAN, 1), (SLSA, 0):
        gate.run("verify", model, "--policy", policy(gate, predicate_types=[SLSA]), "--key", keys.ci.public,
                 "--signature", lines(gate, envelope(keys.ci, contents(model), kind)), status=status)


def test_the_facts_are_those_of_the_signature_of_the_weights(gate, model):
    sigstore, (config, weights) = Sigstore(), contents(model)
    bundles = (sigstore.bundle(statement([config]), leaf=sigstore.leaf(claims={12: OTHER})),
               sigstore.bundle(statement([weights])))
    report = gate.json("verify", model, "--signature", lines(gate, *bundles), "--identity", IDENTITY,
                       "--issuer", ISSUER, "--trusted-root", write(gate.tmp / "root.json", sigstore.root()))
    assert report["targets"][0]["facts"]["signature.repository"] == REPOSITORY


BUILT_HERE = {"assert": [{"fact": "signature.provenance/repository", "equals": REPOSITORY}]}


def test_provenance_needs_as_many_signers_as_one_set_does(gate, model, keys):
    built = [envelope(key, contents(model)) for key in (keys.ci, keys.ana)]
    oms.sign(model, [keys.ci, keys.ana])
    given = ("verify", model, "--policy", policy(gate, BUILT_HERE, keys=[keys.ci, keys.ana], threshold=2))
    assert "all_of" in gate.run(*given, "--signature", lines(gate, built[0]), status=1).text
    gate.run(*given, "--signature", lines(gate, *built))
    policy(gate, BUILT_HERE, all_of=[{"keys": [keys.ci]}, {"keys": [keys.ana]}])
    gate.run(*given, "--signature", lines(gate, built[0]))


def test_the_callers_key_gives_no_facts_where_the_policy_names_signers(gate, model, keys):
    forged = lines(gate, envelope(keys.raj, contents(model)))
    oms.sign(model, [keys.ci])
    gate.configure(f"[slot prod]\npolicy = {policy(gate, BUILT_HERE, keys=[keys.ci])}\n")
    given = (model, "--key", keys.raj.public, "--signature", forged)
    assert "signature.provenance" in gate.run("activate", "prod", *given, status=1).text
    gate.run("verify", *given, "--policy", policy(gate, BUILT_HERE))
    found = gate.json("verify", *given, "--policy", policy(gate, keys=[keys.ci]))["targets"][0]["facts"]
    assert [signer["key"] for signer in found["signature.signers"]] == [keys.ci.hint, keys.raj.hint]


def test_without_known_weights_the_facts_are_about_the_largest_file(gate, keys):
    model = write(gate.tmp / "model/trees.dat", b"many trees").parent
    write(model / "notes.txt", b"notes")
    oms.sign(model, [keys.ci])
    for content, status in (b"notes", 1), (b"many trees", 0):
        gate.run("verify", model, "--policy", policy(gate, BUILT_HERE, keys=[keys.ci]),
                 "--signature", lines(gate, envelope(keys.ci, [content])), status=status)


@pytest.mark.parametrize("name", ["model.tar.gz", "model.tar"])
@pytest.mark.parametrize("enveloped", [False, True], ids=["file", "statement"])
def test_the_signature_of_an_archive_covers_its_files(gate, model, name, enveloped):
    sigstore, archive = Sigstore(), gate.tmp / name

    def pack():
        with tarfile.open(archive, "w:gz" if name.endswith("gz") else "w") as out:
            out.add(model, "model")

    write(model / "notes.txt", "hello")
    write(model / ".gitattributes", "")
    pack()
    signed = archive.read_bytes()
    given = ("--signature", lines(gate, sigstore.bundle(statement([signed]) if enveloped else signed)))
    rules = policy(gate, {"exclude": ["*.txt"]}, identities=[{"identity": IDENTITY, "issuer": ISSUER}],
                   trusted_root=write(gate.tmp / "root.json", sigstore.root()))
    gate.configure(f"[store]\nurl = shared\n[slot prod]\npolicy = {rules}\n")
    gate.run("activate", "prod", archive, *given)
    gate.run("slot", "check", "prod")

    # Another machine must see the archive for itself.
    follower = {"PROVGATE_HOME": str(gate.tmp / "follower")}
    gate.run("slot", "sync", "prod", env=follower, status=1)
    gate.run("verify", archive, "--slot", "prod", *given, env=follower)
    gate.run("slot", "sync", "prod", env=follower)
    flip(model / WEIGHTS)
    pack()
    gate.run("activate", "prod", archive, *given, status=1)


def test_a_part_of_a_signed_archive_is_signed_only_under_its_excludes(gate, model, keys):
    write(model / "notes.txt", "hello")
    archive = write(gate.tmp / "model.tar", tar(files_of(model)))
    given = ("--key", keys.ci.public, "--signature", lines(gate, envelope(keys.ci, [archive.read_bytes()])))
    gate.run("activate", "dev", archive, *given, "--exclude", "*.txt")
    gate.run("slot", "check", "dev")
    part = gate.json("store", "add", archive, "--exclude", "*.txt")["fingerprint"]
    assert "notes.txt" in gate.run("activate", "prod", part, *given, status=1).text
    gate.run("verify", gate.json("store", "add", archive)["fingerprint"], *given, "--exclude", "*.txt")


def test_only_the_archive_of_a_release_leaves_a_record(gate, model, keys):
    gate.run("store", "add", write(gate.tmp / "other.json", {}))
    archive = write(gate.tmp / "model.tar", tar(files_of(model)))
    given = ("--key", keys.ci.public, "--signature", lines(gate, envelope(keys.ci, [archive.read_bytes()])))
    gate.run("verify", archive, *given)
    assert not (gate.home / "archives").exists()
    gate.run("activate", "prod", archive, *given)
    (record,) = (gate.home / "archives").iterdir()
    write(record, "{")
    gate.run("slot", "check", "prod", status=1)
    gate.run("verify", archive, *given)
    gate.run("slot", "check", "prod")


def test_a_statement_may_name_an_archive_and_some_of_its_files(gate, model, keys):
    archive = write(gate.tmp / "model.tar", tar(files_of(model)))
    given = lines(gate, envelope(keys.ci, [(model / "adapter_config.json").read_bytes(), archive.read_bytes()]))
    gate.run("activate", "prod", archive, "--key", keys.ci.public, "--signature", given)
    gate.run("slot", "check", "prod")


def test_the_signature_of_a_file_in_an_archive_cannot_pose_as_the_archives(gate, model, keys):
    archive = write(gate.tmp / "model.tar", tar(files_of(model)))
    signature = b64(oms.openssl("dgst", "-sha256", "-sign", keys.ci.private, model / "adapter_config.json"))
    stated = {"algorithm": "SHA2_384", "digest": b64(hashlib.sha384(archive.read_bytes()).digest())}
    bundle = {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "verificationMaterial": {"publicKey": {}},
              "messageSignature": {"signature": signature, "messageDigest": stated}}
    gate.run("verify", archive, "--key", keys.ci.public, "--signature", lines(gate, bundle), status=1)
    bare = write(gate.tmp / "bare.sig", signature)
    assert "--bundle" in gate.run("verify", archive, "--key", keys.ci.public, "--signature", bare, status=1).text


def test_a_line_that_is_not_text_hides_no_other(gate, model, keys):
    good = json.dumps(envelope(keys.ci, contents(model))).encode()
    given = ("--key", keys.ci.public, "--signature", gate.tmp / "given")
    write(gate.tmp / "given", b"\0\xe9\n" + good)
    assert "given:1: this line does not count" in gate.run("verify", model, *given).text
    write(gate.tmp / "given", b'{"a":"\xe9",' + good[1:] + b"\n{}")
    gate.run("verify", model, *given, status=1)


def test_what_is_no_file_of_bundles_is_named(gate, model, keys):
    good = json.dumps(envelope(keys.ci, contents(model)))
    for text, said in ((good * 2, "a line of its own"), (f"[{good}]", "a line of its own"),
                       (json.dumps(statement(contents(model))), "nobody signed")):
        assert said in gate.run("verify", model, "--signature", write(gate.tmp / "given", text), status=1).text


def test_a_file_that_a_statement_leaves_out_needs_a_signature_not_a_lock(gate, model, keys):
    given = lines(gate, envelope(keys.ci, contents(model)))
    flip(model / WEIGHTS)
    refused = gate.run("verify", model, "--key", keys.ci.public, "--signature", given, status=1).text
    assert "signed too" in refused and "provgate pin" not in refused


def base(gate, seed):
    weights = safetensors({"model.layers.0.self_attn.q_proj.weight": (8, 8)}, seed)
    return "--with", f"base-model={write(gate.tmp / f'base-{seed}/model.safetensors', weights).parent}"


def base_weights(gate, *args):
    return gate.json("verify", *args)["targets"][0]["facts"].get("adapter.base_weights")


def test_only_a_record_that_enough_signed_says_what_the_base_model_is(gate, model, keys):
    gate.run("pin", model, *base(gate, 1))
    pinned = base_weights(gate, model)
    gate.run("sign", model, "--key", keys.ana.private)
    gate.run("sign", model, "--key", keys.raj.private, "--output", "raj.sig", *base(gate, 2))
    assert pinned and base_weights(gate, model, "--key", keys.ana.public) is None
    both = (model, "--signature", "raj.sig", "--policy")
    assert base_weights(gate, *both, policy(gate, keys=[keys.ana])) is None
    assert base_weights(gate, *both, policy(gate, keys=[keys.ana, keys.raj], threshold=2)) is None
    assert base_weights(gate, *both, policy(gate, keys=[keys.raj])) not in (None, pinned)


def test_a_strangers_record_of_the_base_model_does_not_refuse_a_stored_release(gate, model, keys):
    for key, seed in (keys.ana, 1), (keys.raj, 2):
        gate.run("sign", model, "--key", key.private, "--replace", *base(gate, seed))
        release = gate.json("store", "add", model)["fingerprint"]
    for seed, status in (1, 0), (2, 1):
        gate.run("verify", release, "--key", keys.ana.public, *base(gate, seed), status=status)


def test_a_revoked_authority_certifies_nobody(gate, model, keys):
    root = oms.Certificate(gate.tmp / "root.crt", keys.ci, "/CN=root", oms.CA)
    issuer = oms.Certificate(gate.tmp / "issuer.crt", keys.raj, "/CN=issuer", oms.CA, root)
    oms.sign(model, [keys.ana], chain=[oms.Certificate(gate.tmp / "ana.crt", keys.ana, "/CN=ana", oms.SIGNER, issuer),
                                       issuer])
    (signer,) = gate.json("verify", model, "--root", root.path)["targets"][0]["facts"]["signature.signers"]
    assert signer["certified_by"] == [keys.raj.hint, keys.ci.hint]
    gate.run("revoke", "--key", issuer.path, "--reason", "stolen")
    assert "stolen" in gate.run("verify", model, "--root", root.path, status=1).text
    gate.run("verify", model, "--key", keys.ana.public)


def test_an_rsa_authority_can_be_revoked(gate, model, keys):
    rsa = SimpleNamespace(private=gate.tmp / "rsa.pem")
    oms.openssl("genpkey", "-algorithm", "RSA", "-out", rsa.private)
    root = oms.Certificate(gate.tmp / "root.crt", rsa, "/CN=root", oms.CA)
    oms.sign(model, [keys.ana], chain=[oms.Certificate(gate.tmp / "ana.crt", keys.ana, "/CN=ana", oms.SIGNER, root)])
    gate.run("revoke", "--key", root.path, "--reason", "stolen")
    assert "stolen" in gate.run("verify", model, "--root", root.path, status=1).text
    public = write(gate.tmp / "rsa.pub", oms.openssl("pkey", "-in", rsa.private, "-pubout"))
    gate.run("revoke", "--key", public, "--undo")
    gate.run("verify", model, "--root", root.path)


@pytest.mark.parametrize("authority", ["issuer", "anchor"])
def test_a_revoked_sigstore_authority_certifies_nobody(gate, model, keys, authority):
    sigstore = Sigstore()
    write(model / "model.sig", sigstore.bundle(oms.statement(oms.resources(model))))
    gate.run("activate", "prod", model, "--identity", IDENTITY, "--issuer", ISSUER,
             "--trusted-root", write(gate.tmp / "root.json", sigstore.root()))
    stolen = write(gate.tmp / "stolen.pem", getattr(sigstore, authority).pem)
    live = gate.json("revoke", "--key", stolen, "--reason", "stolen")["live"]
    assert "stolen" in gate.run("slot", "check", "prod", status=1).text
    assert live == ["prod"]
    assert "stolen" in gate.run("attest", "prod", "--key", keys.ana.private, status=1).text


def test_a_revoked_signer_is_one_fault_and_the_hint_says_who_can_sign(gate, model, keys):
    oms.sign(model, [keys.ci])
    gate.run("revoke", "--key", keys.ci.public, "--reason", "stolen")
    rules = policy(gate, all_of=[{"keys": [keys.ci]}, {"keys": [keys.ana]}])
    found = [item for item in findings(gate.json("verify", model, "--policy", rules, status=1))
             if item["verifier"] == "signature.signer"]
    assert {item["code"] for item in found} == {"revoked_key", "unsigned"}
    assert "ana.pub" in found[-1]["hint"]


def test_an_override_outlasts_what_a_stranger_stores(gate, model, keys):
    rules = policy(gate, keys=[keys.ana])
    gate.run("activate", "prod", model, "--policy", rules, "--allow-mismatch", "--reason", "Ana is away")
    gate.run("sign", model, "--key", keys.raj.private)
    gate.run("activate", "dev", model)
    gate.run("slot", "check", "prod")


@pytest.mark.parametrize("signer", ["ana", "ci"])
def test_an_override_outlasts_the_file_that_the_signature_came_in(gate, model, keys, signer):
    gate.run("sign", model, "--key", getattr(keys, signer).private, "--output", "kept.sig")
    gate.run("activate", "prod", model, "--policy", policy(gate, keys=[keys.ana, keys.raj], threshold=2),
             "--signature", gate.tmp / "kept.sig", "--allow-mismatch", "--reason", "Raj is away")
    gate.run("slot", "check", "prod")


def test_a_signature_kept_elsewhere_follows_its_release(gate, keys):
    rules = policy(gate, keys=[keys.ci])
    gate.configure(f"[store]\nurl = shared\n[slot prod]\npolicy = {rules}\n[slot staging]\npolicy = {rules}\n")
    for seed in 1, 2:
        model = make_adapter(gate.tmp / f"v{seed}", seed)
        gate.run("activate", "staging", model, "--signature", lines(gate, envelope(keys.ci, contents(model))))
        gate.run("promote", "staging", "prod")
        gate.run("activate", "dev", model, "--signature", write(gate.tmp / "signatures.jsonl", "broken"),
                 "--allow-mismatch", "--reason", "a test")
    gate.run("slot", "rollback", "prod", "--reason", "a test")
    gate.run("slot", "sync", "prod", env={"PROVGATE_HOME": str(gate.tmp / "follower")})
    gate.run("activate", "prod", gate.json("store", "add", model)["fingerprint"])


def test_the_signature_of_a_whole_tree_outlasts_the_pruning_of_that_tree(gate, model, keys):
    rules = policy(gate, {"exclude": ["*.py"]}, keys=[keys.ana])
    gate.configure(f"[store]\nurl = shared\n[slot prod]\npolicy = {rules}\n")
    write(model / "run.py", "import os")
    whole = gate.json("store", "add", model)["fingerprint"]
    gate.run("sign", whole, "--key", keys.ana.private)
    gate.run("activate", "prod", whole)
    gate.run("store", "prune", "--keep", "1", "--older-than", "0s", "--yes")
    gate.run("slot", "check", "prod")
    gate.run("slot", "sync", "prod", env={"PROVGATE_HOME": str(gate.tmp / "follower")})


@pytest.mark.parametrize("options", [[], ["--exclude", WEIGHTS]])
def test_signing_a_directory_keeps_anothers_signature_of_one_of_its_files(gate, model, keys, options):
    gate.run("sign", model / WEIGHTS, "--key", keys.ci.private)
    signed = (model / "model.sig").read_bytes()
    assert "--replace" in gate.run("sign", model, "--key", keys.ana.private, *options, status=1).text
    assert (model / "model.sig").read_bytes() == signed
    flip(model / WEIGHTS)
    assert gate.json("sign", model, "--key", keys.ana.private)["dropped"] == 1


def test_a_pruned_release_can_still_be_attested(gate, keys):
    for seed in 1, 2:
        model = make_adapter(gate.tmp / f"v{seed}", seed)
        gate.run("sign", model, "--key", keys.ci.private)
        gate.run("activate", "prod", model)
    gate.run("store", "prune", "--keep", "1", "--older-than", "0s", "--yes")
    gate.run("attest", "prod", "1", "--key", keys.ana.private)
