"""`provgate sign`, `signature.digests` and `signature.signer`."""

import base64
import json
import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from signature_fixtures import (
    CA, HASHES, SIGNER, Certificate, Key, encode, openssl, read, resource, resources, sign, statement,
)
from support import BUILD, SHARED, digest, findings, flip, make_adapter, safetensors, write

WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    place = tmp_path_factory.mktemp("keys")
    keys = {name: Key(place, name) for name in ("alice", "bob", "stranger", "ca", "middle")}
    root = Certificate(place / "root.crt", keys["ca"], "/CN=root", CA)
    middle = Certificate(place / "middle.crt", keys["middle"], "/CN=middle", CA, root)
    leaves = {
        f"{name}_leaf": Certificate(place / f"{name}.crt", keys[name], f"/O=Example/CN={name}", SIGNER, middle)
        for name in ("alice", "bob")
    }
    return SimpleNamespace(**{**keys, **leaves, "root": root, "middle": middle})


@pytest.fixture
def model(tmp_path):
    return make_adapter(tmp_path / "model")


def policy(gate, digests="enforce", **options):
    verifiers = {"signature.digests": digests, "signature.signer": {"level": "required", **options}}
    return write(gate.tmp / "policy.json", json.dumps({"version": 1, "verifiers": verifiers}, default=str))


def refusal(gate, target, *args, verifier="signature."):
    """What the signature's verifiers say of a target that is refused."""
    report = gate.json("verify", target, *args, status=1)
    return "\n".join(
        f"{item.get('path')}: {item['message']}" for item in findings(report) if item["verifier"].startswith(verifier)
    )


def signers(gate, target, *args):
    facts = gate.json("verify", target, *args)["targets"][0]["facts"]
    return [signer["key"] for signer in facts["signature.signers"]]


@pytest.mark.parametrize("curve", HASHES)
def test_openssl_and_provgate_verify_each_others_signatures(gate, model, curve):
    key = Key(gate.tmp, "key", curve)
    gate.run("sign", model, "--key", key.private)
    bundle, payload = read(model)
    key.check(bundle["dsseEnvelope"]["signatures"][0], payload, gate.tmp)
    assert bundle["verificationMaterial"] == {"publicKey": {"hint": key.hint}, "tlogEntries": []}
    assert json.loads(payload)["predicate"]["resources"] == resources(model)
    assert signers(gate, model, "--key", key.public) == [key.hint]
    sign(model, [key])
    assert signers(gate, model, "--key", key.public) == [key.hint]


def test_resources_are_sorted_part_by_part(gate, pki):
    write(gate.tmp / "m/a/b", "1")
    write(gate.tmp / "m/a.txt", "2")
    gate.run("sign", "m/", "--key", pki.alice.private)
    root = "4295f72eeb1e3507b8461e240e3b8d18c1e7bd2f1122b11fc9ec40a65894031a"
    assert json.loads(read(gate.tmp / "m")[1])["subject"] == [{"name": "m", "digest": {"sha256": root}}]


@pytest.mark.parametrize("digests", ["enforce", "off"])
@pytest.mark.parametrize("change, path", [
    (lambda model: flip(model / WEIGHTS), WEIGHTS),
    (lambda model: (model / "notes.txt").unlink(), "notes.txt"),
    (lambda model: write(model / "sub/extra.py", "import os"), "sub/extra.py"),
], ids=["changed", "missing", "extra"])
def test_files_must_be_those_that_were_signed(gate, model, pki, change, path, digests):
    write(model / "notes.txt", "hello")
    sign(model, [pki.alice])
    change(model)
    assert f"{path}: " in refusal(gate, model, verifier="signature.digests")
    assert f"{path}: " in refusal(gate, model, "--policy", policy(gate, digests, keys=[pki.alice.public]))


def test_without_trust_the_report_says_that_the_signer_was_not_checked(gate, model, pki):
    sign(model, [pki.stranger])
    assert "signer was not checked" in gate.run("verify", model).text
    assert "signer was not checked" in refusal(gate, model, "--policy", policy(gate))
    gate.run("verify", model, "--policy", policy(gate), "--key", pki.stranger.public)


@pytest.mark.parametrize("level", ["required", "enforce"])
def test_a_stripped_signature_is_refused_though_a_lock_matches(gate, model, pki, level):
    gate.run("pin", model)
    rules = policy(gate, level=level, keys=[pki.alice.public])
    assert "model.sig: is missing" in refusal(gate, model, "--policy", rules)
    assert "model.sig: is missing" in refusal(gate, model, "--root", pki.root.path)


def test_a_strangers_signature_is_refused_whatever_key_it_names(gate, model, pki):
    bundle = sign(model, [pki.stranger])
    assert f"{pki.stranger.hint}, which is not trusted" in refusal(gate, model, "--key", pki.alice.public)
    bundle["verificationMaterial"]["publicKey"]["hint"] = pki.alice.hint
    write(model / "model.sig", bundle)
    assert "the signature is bad" in refusal(gate, model, "--key", pki.alice.public)
    assert "is not trusted" in refusal(gate, model, "--key", pki.stranger.public)


def test_a_statement_rewritten_to_fit_other_files_is_refused(gate, model, pki):
    bundle = sign(model, [pki.alice])
    flip(model / WEIGHTS)
    bundle["dsseEnvelope"]["payload"] = encode(json.dumps(statement(resources(model))).encode())
    write(model / "model.sig", bundle)
    assert "the signature is bad" in refusal(gate, model, "--key", pki.alice.public)


def test_a_key_on_the_command_line_adds_to_the_policys(gate, model, pki):
    rules = policy(gate, keys=[pki.alice.public])
    for signed_by, status in (([pki.alice], 1), ([pki.bob], 1), ([pki.alice, pki.bob], 0)):
        sign(model, signed_by)
        gate.run("verify", model, "--policy", rules, "--key", pki.bob.public, status=status)


def test_a_second_signer_joins_the_first_and_meets_the_threshold(gate, model, pki):
    rules = policy(gate, keys=[pki.alice.public, pki.bob.public], threshold=2)
    for _ in range(2):
        assert gate.json("sign", model, "--key", pki.alice.private)["kept"] == 0
    assert "1 of the 2 distinct" in refusal(gate, model, "--policy", rules)
    assert gate.json("sign", model, "--key", pki.bob.private)["kept"] == 1
    assert signers(gate, model, "--policy", rules) == [pki.bob.hint, pki.alice.hint]
    assert gate.json("sign", model, "--key", pki.bob.private, "--replace")["dropped"] == 1
    assert "1 of the 2 distinct" in refusal(gate, model, "--policy", rules)


def test_those_who_sign_at_once_all_keep_their_signatures(gate, model, pki):
    keys = [pki.alice, pki.bob, pki.stranger, pki.ca]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: gate.run("sign", model, "--key", key.private), keys))
    gate.run("verify", model, "--policy", policy(gate, keys=[key.public for key in keys], threshold=4))


def test_signing_changed_files_drops_the_signatures_of_the_old_ones(gate, model, pki):
    sign(model, [pki.alice])
    flip(model / WEIGHTS)
    assert "dropped 1 signature" in gate.run("sign", model, "--key", pki.bob.private).text
    assert signers(gate, model, "--key", pki.alice.public, "--key", pki.bob.public) == [pki.bob.hint]


def test_a_second_signer_must_agree_to_what_the_first_ignores(gate, model, pki):
    sign(model, [pki.alice], statement(resources(model), ignore_paths=["checkpoint-7"]))
    assert "checkpoint-7" in gate.run("sign", model, "--key", pki.bob.private, status=1).text
    assert gate.json("sign", model, "--key", pki.bob.private, "--exclude", "checkpoint-*")["kept"] == 1


def test_one_signer_never_counts_twice(gate, model, pki):
    compressed = gate.tmp / "compressed.pub"
    openssl("ec", "-pubin", "-in", pki.alice.public, "-conv_form", "compressed", "-out", compressed)
    explicit = gate.tmp / "explicit.pub"
    openssl("ec", "-pubin", "-in", pki.alice.public, "-param_enc", "explicit", "-out", explicit)
    sign(model, [pki.alice])
    assert signers(gate, model, "--key", compressed) == signers(gate, model, "--key", explicit) == [pki.alice.hint]
    renewed = Certificate(gate.tmp / "new.crt", pki.stranger, "/O=Example/CN=alice", SIGNER, pki.middle)
    rules = policy(gate, keys=[pki.alice.public, compressed], roots=[pki.root.path], threshold=2)
    sign(model, [pki.alice, pki.alice, pki.stranger], chain=[pki.alice_leaf, renewed, pki.middle])
    assert "1 of the 2 distinct" in refusal(gate, model, "--policy", rules)


def test_certificates_and_keys_sign_together(gate, model, pki):
    for leaf in (pki.alice_leaf, pki.bob_leaf):
        gate.run("sign", model, "--key", leaf.key.private, "--certificate", leaf.path, "--chain", pki.middle.path)
    gate.run("sign", model, "--key", pki.stranger.private)
    rules = policy(gate, keys=[pki.stranger.public], roots=[pki.root.path], threshold=3)
    assert signers(gate, model, "--policy", rules) == [pki.bob.hint, pki.alice.hint, pki.stranger.hint]


@pytest.mark.parametrize("extensions, days, reason", [
    (SIGNER, -1, "has expired"),
    ("basicConstraints=CA:FALSE", 1, "neither the key usage"),
    ("keyUsage=keyAgreement\nextendedKeyUsage=serverAuth", 1, "neither the key usage"),
])
def test_an_unfit_certificate_neither_signs_nor_passes(gate, model, pki, extensions, days, reason):
    leaf = Certificate(gate.tmp / "leaf.crt", pki.alice, "/CN=alice", extensions, pki.root, days)
    assert reason in gate.run("sign", model, "--key", pki.alice.private, "--certificate", leaf.path, status=2).text
    sign(model, [pki.alice], chain=[leaf])
    assert reason in refusal(gate, model, "--root", pki.root.path)


def test_a_certificate_needs_a_valid_path_to_a_trusted_root(gate, model, pki):
    lapsed = Certificate(gate.tmp / "old.crt", pki.middle.key, "/CN=middle", CA, pki.root, days=-1)
    impostor = Certificate(gate.tmp / "other.crt", pki.stranger, "/CN=root", CA)
    minted = Certificate(gate.tmp / "minted.crt", pki.bob, "/CN=bob", SIGNER, pki.alice_leaf)
    for chain, root in (
        ([pki.alice_leaf], pki.root),
        ([pki.alice_leaf, lapsed], pki.root),
        ([pki.alice_leaf, pki.middle], pki.middle),
        ([pki.alice_leaf, pki.middle, pki.root], impostor),
        ([minted, pki.alice_leaf, pki.middle], pki.root),
    ):
        sign(model, [chain[0].key], chain=chain)
        assert "no valid path to a trusted root" in refusal(gate, model, "--root", root.path)
    sign(model, [pki.stranger], chain=[pki.alice_leaf, pki.middle])
    assert "is bad, or its key is not trusted" in refusal(gate, model, "--root", pki.root.path)


def test_a_policy_can_name_the_subjects(gate, model, pki):
    leaf = Certificate(gate.tmp / "leaf.crt", pki.alice, "/O=Example/CN=ci", "extendedKeyUsage=codeSigning", pki.root)
    sign(model, [pki.alice], chain=[leaf])
    gate.run("verify", model, "--policy", policy(gate, roots=[pki.root.path], subjects=["CN=ci,O=Example"]))
    rules = policy(gate, roots=[pki.root.path], subjects=["CN=release,O=Example"])
    assert '"CN=ci,O=Example" is not one of' in refusal(gate, model, "--policy", rules)


def test_a_keyless_bundle_never_satisfies_a_key_or_a_root(gate, model, pki):
    bundle = sign(model, [pki.alice])
    write(model / "model.sig", {**bundle, "verificationMaterial": {"certificate": pki.alice_leaf.entry()}})
    for trust in (("--key", pki.alice.public), ("--root", pki.root.path)):
        assert "keyless Sigstore signature, and no identity is expected" in refusal(gate, model, *trust)


def test_only_the_signature_covers_where_a_signer_is_required(gate, model, pki):
    sign(model, [pki.alice], statement(resources(model), ignore_paths=["extras"]))
    write(model / "extras/run.py", "import os")
    gate.run("pin", model)
    assert gate.json("verify", model, "--key", pki.alice.public)["targets"][0]["uncovered"] == ["extras/run.py"]
    assert "extras/run.py" in gate.run("activate", "prod", model, "--key", pki.alice.public, status=1).text
    write(model / "extras/more.safetensors", safetensors({"w": (2,)}))
    gate.run("pin", model)
    assert "extras/more.safetensors" in refusal(gate, model, "--key", pki.alice.public, verifier="files.weights")


def test_what_trees_leave_out_is_skipped_by_both_sides(gate, model, pki):
    litter = [".DS_Store", "sub/._x", ".cache/huggingface/x.lock", ".git/HEAD"]
    for name in [*litter, "checkpoint-1/state"]:
        write(model / name, "litter")
    gate.run("sign", model, "--key", pki.alice.private, "--exclude", "checkpoint-*")
    ignored = json.loads(read(model)[1])["predicate"]["serialization"]["ignore_paths"]
    assert {".DS_Store", "sub/._x", ".cache/huggingface", ".git", "checkpoint-1", "provgate.lock"} <= set(ignored)
    sign(model, [pki.alice])
    for name in litter:
        (model / name).unlink()
    gate.run("verify", model, "--key", pki.alice.public)


def test_a_decomposed_name_is_signed_as_spelt_and_checked_from_the_store(gate, model, pki):
    name = "Tribec\u030c 模型+a%20b.json"
    write(model / name, "{}")
    gate.run("sign", model, "--key", pki.alice.private)
    assert name in [item["name"] for item in json.loads(read(model)[1])["predicate"]["resources"]]
    gate.run("activate", "prod", model, "--key", pki.alice.public)
    shutil.rmtree(model)
    gate.run("slot", "check", "prod")


def test_a_single_file_is_signed_beside_itself(gate, pki):
    file, other = (write(gate.tmp / f"m/{name}.bin", name) for name in "ab")
    gate.run("sign", file, "--key", pki.alice.private)
    assert json.loads(read(file.parent)[1])["predicate"]["resources"] == [resource(".", b"a")]
    gate.run("activate", "prod", file, "--key", pki.alice.public)
    gate.run("slot", "check", "prod")
    assert "b.bin: " in refusal(gate, other, "--key", pki.alice.public)
    assert "signature of a single file" in refusal(gate, file.parent, "--key", pki.alice.public)
    assert "something else" in gate.run("sign", other, "--key", pki.alice.private, status=1).text
    sign(file.parent, [pki.alice], statement([resource("a.bin", b"a")]))
    gate.run("verify", file, "--key", pki.alice.public)
    sign(file.parent, [pki.alice])
    assert "not the signature of this file alone" in refusal(gate, file, "--key", pki.alice.public)


def shards(name, content, size, algorithm):
    return [
        {**resource(f"{name}:{at}:{min(at + size, len(content))}", content[at : at + size], algorithm),
         "algorithm": f"{algorithm}-sharded-{size}"}
        for at in range(0, len(content), size)
    ]


@pytest.mark.parametrize("algorithm, size", [("blake2b", None), ("sha256", 10), ("blake2b", 10), ("sha256", 1000)])
def test_shards_and_blake2b_are_checked_as_the_statement_says(gate, pki, algorithm, size):
    content = bytes(range(115))
    file = write(gate.tmp / "m/a:b.bin", content)
    signed = statement(resources(file.parent, algorithm), hash_type=algorithm)
    if size:
        listed = shards(file.name, content, size, algorithm)
        signed = statement(listed, hash_type=algorithm, method="shards", shard_size=float(size))
    sign(file.parent, [pki.alice], signed)
    gate.run("verify", file.parent, "--key", pki.alice.public)
    for other in (content[:50] + b"x" + content[51:], content + b"x", content[:110]):
        write(file, other)
        assert "a:b.bin: " in refusal(gate, file.parent, verifier="signature.digests")
    file.rename(file.with_name("c"))
    assert "a:b.bin: " in refusal(gate, file.parent, verifier="signature.digests")


A = resource("a", b"0123456789")
SHARDS = shards("a", b"0123456789", 4, "sha256")


@pytest.mark.parametrize("signed, reason", [
    (statement([]), "signs no file"),
    (statement([], ignore_paths=["."]), "signs no file"),
    (statement([resource(".git/HEAD", b"")]), "signs no file"),
    (statement([A], ignore_paths=["."]), "both signs and ignores"),
    (statement([resource("a", b"other"), A]), "twice"),
    *((statement([{**A, "name": name}]), "not a plain relative path") for name in ("./a", "/a", "../m/a", "b//a", "")),
    (statement([{**A, "name": "a\0b"}]), "U+0000"),
    (statement([{**A, "digest": "00"}]), "malformed digest"),
    (statement([{**A, "name": "a" * 4097}]), "limit of 4096"),
    (statement([{**A, "name": ["a"]}]), "resources/0: name must be a string"),
    (statement([A, {"digest": A["digest"]}]), "resources/1: name is missing"),
    (statement([{**A, "algorithm": "md5"}]), "another algorithm"),
    (statement([{**A, "algorithm": "blake3"}], hash_type="blake3"), "blake3 is unsupported"),
    (statement([SHARDS[0], SHARDS[2]], method="shards", shard_size=4), "starts at byte 4"),
    (statement([A], method="shards"), "PATH:START:END"),
    ({**statement([A]), "subject": [{"digest": {"sha256": "0" * 64}}]}, "subject's digest"),
    ({**statement([A]), "subject": statement([A])["subject"] * 2}, "subject"),
    ({**statement([A]), "predicateType": "https://slsa.dev/provenance/v1"}, "predicateType"),
    ({**statement([A]), "predicateType": "https://model_signing/Digests/v0.1"}, "sign it again"),
])
def test_a_signed_statement_that_is_empty_or_ambiguous_is_refused(gate, pki, signed, reason):
    sign(write(gate.tmp / "m/a", "0123456789").parent, [pki.alice], signed)
    assert reason in refusal(gate, "m", "--key", pki.alice.public, verifier="signature.signer")


@pytest.mark.parametrize("outer, inner, reason", [
    ({"mediaType": "text/plain"}, {}, "mediaType"),
    ({"messageSignature": {}}, {}, "cosign sign-blob"),
    ({"verificationMaterial": {}}, {}, "exactly one of"),
    ({"verificationMaterial": {"x509CertificateChain": {"certificates": [{"rawBytes": ""}]}}}, {}, "not X.509"),
    ({}, {"payloadType": "application/json"}, "payloadType"),
    ({}, {"payload": "e30\n="}, "base64"),
    ({}, {"payload": ""}, "signed statement"),
    ({}, {"signatures": []}, "signatures"),
    ({}, {"signatures": [{"sig": "AAAA"}] * 33}, "32"),
    ({}, {"signatures": [{"sig": "AAAA"}]}, "signature is bad"),
])
def test_a_malformed_bundle_is_refused(gate, model, pki, outer, inner, reason):
    bundle = sign(model, [pki.alice])
    write(model / "model.sig", {**bundle, **outer, "dsseEnvelope": {**bundle["dsseEnvelope"], **inner}})
    assert reason in refusal(gate, model, "--key", pki.alice.public)


@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: text.rstrip(),
    lambda text: "\n\n" + text.replace("\n", " \n") + "\n",
    lambda text: text.replace("-----BEGIN", "Bag Attributes\n    friendlyName: é\nsubject=CN = x\n-----BEGIN"),
], ids=["notepad", "powershell", "no-final-newline", "pasted", "leading-text"])
def test_keys_certificates_and_signatures_work_however_they_were_saved(gate, model, pki, save):
    def saved(source):
        return write(gate.tmp / "saved" / source.name, save(source.read_text()))

    gate.run("sign", model, "--key", saved(pki.alice.private), "--certificate", saved(pki.alice_leaf.path),
             "--chain", saved(pki.middle.path))
    write(model / "model.sig", save(json.dumps(read(model)[0], indent=2).replace("+", "\\u002B")))
    for trust in ("--key", saved(pki.alice.public)), ("--root", saved(pki.root.path)):
        assert signers(gate, model, *trust) == [pki.alice.hint]


def test_sign_passes_over_text_in_a_code_page_around_the_blocks(gate, model, pki):
    leaf, key = pki.alice_leaf.path.read_bytes(), pki.alice.private.read_bytes()
    both = write(gate.tmp / "both.pem", "friendlyName: Zoë\n".encode("cp1252") + leaf + key)
    gate.run("sign", model, "--key", both, "--certificate", both, "--chain", pki.middle.path)
    assert signers(gate, model, "--root", pki.root.path) == [pki.alice.hint]


def test_every_key_of_joined_files_is_trusted(gate, model, pki):
    joined = write(gate.tmp / "keys.pub",
                   b"".join(b"\xef\xbb\xbf" + key.public.read_bytes() for key in (pki.alice, pki.bob)))
    sign(model, [pki.alice, pki.bob])
    gate.run("verify", model, "--policy", policy(gate, keys=[joined], threshold=2))


def test_unknown_members_are_passed_over_and_known_ones_may_not_repeat(gate, model, pki):
    extra = {"other": [{"name": []}]}
    signed = statement([item | extra for item in resources(model)], **extra) | extra
    signed["predicate"]["provgate_hints"] = {digest(b""): [], "x": 1}
    bundle = sign(model, [pki.alice], signed)
    write(model / "model.sig", bundle | extra)
    gate.run("verify", model, "--key", pki.alice.public)
    for key in "name", "resources", "predicate":
        twice = json.dumps(signed).replace(f'"{key}": ', f'"{key}": "a", "{key}": ')
        write(model / "model.sig",
              bundle | {"dsseEnvelope": bundle["dsseEnvelope"] | {"payload": encode(twice.encode())}})
        assert f'repeated key "{key}"' in refusal(gate, model)


def test_hints_travel_in_the_signature_and_change_no_verdict(gate, pki):
    content = random.Random(1).randbytes(9 << 20)
    file = write(gate.tmp / "m/model.bin", content)
    gate.run("sign", "m", "--key", pki.alice.private, "--no-cache")
    signed = json.loads(read(file.parent)[1])
    hints = signed["predicate"]["provgate_hints"][digest(content)]
    flip(file, 5 << 20)
    start = (5 << 20) // hints["stride"] * hints["stride"]
    assert str(start) in gate.run("verify", "m", "--no-cache", status=1).text.replace(",", "")
    flip(file, 5 << 20)
    hints["states"] = hints["states"][4:8] + hints["states"][4:]
    sign(file.parent, [pki.alice], signed)
    gate.run("verify", "m", "--key", pki.alice.public, "--no-cache")


@pytest.mark.parametrize("evidence", ["model.sig", "provgate.lock"])
def test_hints_as_long_as_those_of_the_largest_file_are_used(gate, pki, evidence):
    file = write(gate.tmp / "m/model.bin", random.Random(1).randbytes(2 << 20))
    lock = file.with_name("provgate.lock")
    gate.run("pin", "m", "--no-cache")
    pinned = json.loads(lock.read_text())
    (hints,) = pinned["hints"].values()
    hints["states"] = encode(base64.b64decode(hints["states"]).ljust(8192 * 32, b"\xff"))
    write(lock, pinned)
    if evidence == "model.sig":
        lock.unlink()
        signed = statement(resources(file.parent))
        signed["predicate"]["provgate_hints"] = pinned["hints"]
        sign(file.parent, [pki.alice], signed)
    flip(file, hints["stride"])
    assert f"between offsets {hints['stride']}" in gate.run("verify", "m", "--no-cache", status=1).text


def test_only_files_that_are_a_large_share_of_the_model_get_hints(gate, pki):
    small = write(gate.tmp / "m/small.dat", bytes(1 << 20))
    with open(gate.tmp / "m/large.dat", "wb") as file:
        file.truncate(513 << 20)
    gate.run("sign", "m", "--key", pki.alice.private)
    (hinted,) = json.loads(read(small.parent)[1])["predicate"]["provgate_hints"]
    assert hinted != digest(small.read_bytes())


def test_an_encrypted_key_takes_its_password_from_the_environment(gate, model, pki):
    locked = gate.tmp / "locked.pem"
    openssl("ec", "-in", pki.alice.private, "-aes128", "-passout", "pass:sesame", "-out", locked)
    for env in ({}, {"PROVGATE_KEY_PASSWORD": "wrong"}):
        assert "$PROVGATE_KEY_PASSWORD" in gate.run("sign", model, "--key", locked, env=env, status=2).text
    gate.run("sign", model, "--key", "/dev/stdin", input=locked.read_bytes(), env={"PROVGATE_KEY_PASSWORD": "sesame"})
    gate.run("verify", model, "--key", pki.alice.public)


def test_sign_refuses_a_wrong_call_and_writes_nothing(gate, model, pki):
    edwards = write(gate.tmp / "ed.pem", openssl("genpkey", "-algorithm", "ed25519"))
    for args, reason in (
        ([model, "--key", pki.alice.public], "no private key"),
        ([model, "--key", write(gate.tmp / "k.der", openssl("pkey", "-in", pki.bob.private, "-outform", "DER"))],
         "convert DER"),
        ([model, "--key", edwards], "not an ECDSA key"),
        ([model, "--key", "absent.pem"], "absent.pem"),
        (["absent", "--key", pki.alice.private], "not a directory or a file"),
        ([model, "--key", pki.alice.private, "--certificate", pki.bob_leaf.path], "not the certificate of"),
        ([model, "--key", pki.alice.private, "--chain", pki.middle.path], "needs --certificate"),
        ([model, "--key", shutil.copy(pki.alice.private, model / "key.pem")], "would ship with the model"),
    ):
        assert reason in gate.run("sign", *args, status=2).text
    assert not (model / "model.sig").exists()


@pytest.mark.parametrize("content, reason", [
    (f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n", "git lfs pull"),
    (safetensors({"w": (4,)})[:-1], WEIGHTS),
], ids=["pointer", "cut"])
def test_sign_refuses_weights_that_are_not_whole(gate, model, pki, content, reason):
    write(model / WEIGHTS, content)
    assert reason in gate.run("sign", model, "--key", pki.alice.private, status=1).text
    assert not (model / "model.sig").exists()


def test_trust_that_nobody_could_meet_is_a_fault_of_the_policy(gate, model, pki):
    sign(model, [pki.alice])
    for options, reason in (
        ({"keys": []}, "keys"),
        ({"threshold": 1}, "needs `keys` or `roots`"),
        ({"keys": [pki.alice.public], "threshold": 0}, "threshold"),
        ({"keys": [pki.alice.public] * 2, "threshold": 2}, "distinct `keys` is 1"),
        ({"keys": [pki.alice.public], "subjects": ["CN=x"]}, "without `roots`"),
        ({"keys": [pki.root.path]}, "no public key"),
        ({"roots": [pki.alice.public]}, "no certificate"),
    ):
        assert reason in gate.run("verify", model, "--policy", policy(gate, **options), status=2).text
    assert "holds a private key" in gate.run("verify", model, "--key", pki.alice.private, status=2).text


def test_the_verifier_does_not_link_libcrypto():
    (plugin,) = (BUILD / "stage/root").rglob("verifier-signature.so")
    needed = subprocess.run(["readelf", "-d", plugin], capture_output=True, text=True, check=True).stdout
    assert "libprovgate" in needed and "libcrypto" not in needed


def test_a_gate_that_asks_for_no_signer_loads_no_cryptography(gate, model, pki):
    def loaded(*args):
        return gate.run("verify", model, *args, env={"LD_DEBUG": "files"}).text

    gate.run("pin", model)
    assert "verifier-signature.so" in loaded() and "commands-sign.so" not in loaded()
    sign(model, [pki.alice])
    assert "commands-sign.so" not in loaded() and "commands-sign.so" in loaded("--key", pki.alice.public)


OMS = SHARED / "public/oms"
KEY, ROOT = ("--key", OMS / "keys/signing-key-pub.pem"), ("--root", OMS / "keys/ca-cert.pem")


@pytest.mark.skipif(not OMS.exists(), reason="needs the public samples")
@pytest.mark.parametrize("sample, args, reason", [
    ("v1.1.0-elliptic-key", KEY, None),
    ("v1.0.1-elliptic-key", KEY, "ignore-me: is not signed"),
    ("v1.0.1-elliptic-key", (*KEY, "--exclude", "ignore-me"), None),
    ("v1.0.0-elliptic-key/signme-1", KEY, None),
    ("v0.3.1-elliptic-key/signme-1", KEY, None),
    ("v1.1.0-certificate", ROOT, None),
    ("v1.1.0-certificate", KEY, None),
    ("v1.0.1-certificate", ROOT, "ignore-me: is not signed"),
    ("v1.0.1-certificate", (*ROOT, "--exclude", "ignore-me"), None),
    ("v1.0.0-certificate", ROOT, None),
    ("v0.3.1-certificate", ROOT, None),
    ("v0.2.0-certificate", ROOT, "sign it again"),
    ("v1.1.0-sigstore", KEY, "keyless"),
    ("v1.1.0-sigstore", ROOT, "keyless"),
    ("v1.0.0-elliptic-key", KEY, "signme-1: is not signed"),
    ("v1.1.0-certificate", ("--root", OMS / "keys/int-ca-cert.pem"), "no valid path"),
])
def test_the_public_samples_get_their_verdicts(gate, sample, args, reason):
    if reason:
        assert reason in refusal(gate, OMS / sample, *args)
    else:
        assert len(signers(gate, OMS / sample, *args)) == 1


@pytest.mark.skipif(not OMS.exists(), reason="needs the public samples")
def test_the_public_samples_fail_under_other_trust(gate, pki):
    other = Key(gate.tmp, "other", "P-384")
    assert "not trusted" in refusal(gate, OMS / "v1.0.0-elliptic-key/signme-1", "--key", other.public)
    assert "no valid path" in refusal(gate, OMS / "v1.1.0-certificate", "--root", pki.root.path)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
@pytest.mark.parametrize("algorithm", ["sha256", "blake2b"])
def test_only_a_file_stands_for_a_signed_empty_file(gate, model, pki, algorithm, make):
    marker = write(model / "marker", "")
    sign(model, [pki.alice], statement(resources(model, algorithm), hash_type=algorithm))
    gate.run("verify", model)
    marker.unlink()
    make(marker)
    assert "marker: " in refusal(gate, model, verifier="signature.digests")


def test_a_name_signed_in_another_normal_form_is_the_same_file(gate, pki):
    file = write(gate.tmp / "m/Tribe\u010d \ud55c.bin", "weights")
    sign(file.parent, [pki.alice], statement([resource("Tribec\u030c \u1112\u1161\u11ab.bin", b"weights")]))
    gate.run("verify", file.parent, "--key", pki.alice.public)
