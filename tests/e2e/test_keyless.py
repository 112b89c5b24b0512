"""Keyless Sigstore signers, signatures that are kept elsewhere, and the facts that they give."""

import base64
import copy
import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import signature_fixtures as oms
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import ExtendedKeyUsageOID
from keyless_fixtures import (
    FULCIO, IDENTITY, ISSUER, MINUTE, NOW, REPOSITORY, SLSA, YEAR, Log, Sigstore, authority, b64, der, key_usage,
    listed, new_key, statement, timestamper,
)
from support import SHARED, findings, flip, make_adapter, write

CONTENT = b"the weights"
WEIGHTS = "adapter_model.safetensors"
SECOND = MINUTE / 60
CODE_SIGNING = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CODE_SIGNING])
SIGNING = key_usage(digital_signature=True)
CI = {"identity": IDENTITY, "issuer": ISSUER}
OTHER = "https://github.com/example/other"


@pytest.fixture(scope="module")
def sigstore():
    return Sigstore()


@pytest.fixture
def model(tmp_path):
    return make_adapter(tmp_path / "model")


def lines(gate, *bundles):
    return write(gate.tmp / "attestations.jsonl", "".join(json.dumps(bundle) + "\n" for bundle in bundles))


def policy(gate, root, assertions=(), **options):
    rule = {"level": "required", "trusted_root": str(write(gate.tmp / "root.json", root)), **options}
    if "all_of" not in options:
        rule.setdefault("identities", [CI])
    rules = {"version": 1, "verifiers": {"signature.signer": rule}, "assert": list(assertions)}
    return write(gate.tmp / "policy.json", json.dumps(rules, default=str))


def codes(report):
    found = {item["code"] for item in findings(report) if item["verifier"] == "signature.signer"}
    return found - {"too_few_signers", "unsigned"}


def verify_file(gate, bundle, root, status=0, identity=IDENTITY):
    return gate.json("verify", write(gate.tmp / "file.dat", CONTENT), "--identity", identity, "--issuer", ISSUER,
                     "--signature", write(gate.tmp / "bundle.json", bundle),
                     "--trusted-root", write(gate.tmp / "root.json", root), status=status)


def facts(report):
    return report["targets"][0]["facts"]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("content", [CONTENT, statement([CONTENT])], ids=["file", "statement"])
@pytest.mark.parametrize("curve", [ec.SECP256R1, ec.SECP384R1, ec.SECP521R1])
def test_a_keyless_signature_passes_and_its_certificate_gives_facts(gate, sigstore, version, content, curve):
    bundle = sigstore.bundle(content, version, sigstore.leaf(key=new_key(curve)))
    found = facts(verify_file(gate, bundle, sigstore.root()))
    assert [(signer["identity"], signer["issuer"]) for signer in found["signature.signers"]] == [(IDENTITY, ISSUER)]
    assert (found["signature.repository"], found["signature.workflow"], found["signature.ref"]) == (
        REPOSITORY, IDENTITY, "refs/heads/main")


@pytest.mark.parametrize("curve", [ec.SECP256R1, ec.SECP384R1, ec.SECP521R1])
def test_the_signature_of_a_file_need_not_state_its_digest(gate, sigstore, curve):
    bundle = sigstore.bundle(CONTENT, 1, sigstore.leaf(key=new_key(curve)))
    del bundle["messageSignature"]["messageDigest"]
    assert facts(verify_file(gate, bundle, sigstore.root()))["signature.repository"] == REPOSITORY


@pytest.mark.parametrize("size", [1, 2, 3, 6, 9])
def test_an_entry_is_proved_at_every_place_of_its_tree(gate, sigstore, size):
    for index in range(size):
        verify_file(gate, sigstore.bundle(CONTENT, index=index, size=size), sigstore.root())


def edited(bundle, path, change):
    """The bundle with the value at a path below its first log entry changed, or with None removed."""
    *parents, last = path.split("/")
    place = bundle["verificationMaterial"]["tlogEntries"][0]
    for name in parents:
        place = place[name]
    if change:
        place[last] = change(place[last])
    else:
        del place[last]
    return bundle


def as_version_0_1(bundle):
    material = bundle["verificationMaterial"]
    material["x509CertificateChain"] = {"certificates": [material.pop("certificate")]}
    return bundle | {"mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1"}


def with_two_signatures(bundle):
    bundle["dsseEnvelope"]["signatures"] *= 2
    return bundle


def with_entry_of(bundle, other):
    bundle["verificationMaterial"]["tlogEntries"] = other["verificationMaterial"]["tlogEntries"]
    return bundle


def under_a_short_lived_issuer(own):
    issuer = authority("issuer", own.anchor, end=NOW + MINUTE)
    bundle = own.bundle(CONTENT, leaf=own.leaf(issuer=issuer), time=NOW + 2 * MINUTE)
    return bundle, own.root(certificateAuthorities=[listed(issuer, own.anchor)])


def with_a_borrowed_window(own):
    retired = listed(own.timestamper, own.anchor, end=NOW - MINUTE)
    current = listed(timestamper(own.anchor), own.anchor)
    bundle = own.bundle(CONTENT, 2, stamps=[{"embedded": [own.timestamper]}])
    return bundle, own.root(timestampAuthorities=[retired, current])


def stamped_by_an_unfit_signer_behind_a_fit_one(own):
    unfit = timestamper(own.anchor, ExtendedKeyUsageOID.CODE_SIGNING)
    bundle = own.bundle(CONTENT, 2, stamps=[{"signer": unfit, "embedded": [own.timestamper, unfit]}])
    return bundle, own.root(timestampAuthorities=[listed(own.anchor)])


def leaf_with(**options):
    return lambda own: own.bundle(CONTENT, leaf=own.leaf(**options))


# Each breaks one rule. It gives a bundle, or a bundle and its trusted root.
FAULTS = {
    "a bad signature of a file": ("bad_signature", lambda own: own.bundle(CONTENT, signing_key=new_key())),
    "a bad signature of a statement": ("bad_signature",
                                       lambda own: own.bundle(statement([CONTENT]), 2, None, new_key())),
    "the signature of another file": ("bad_signature", lambda own: own.bundle(b"other")),
    "another subject": ("wrong_subject", lambda own: own.bundle(statement([b"other"]))),
    "two signatures": ("malformed", lambda own: with_two_signatures(own.bundle(statement([CONTENT])))),
    "a retired authority": ("untrusted_certificate", lambda own: (
        own.bundle(CONTENT), own.root(certificateAuthorities=[listed(own.issuer, own.anchor, end=NOW - SECOND)]))),
    "an authority not yet listed": ("untrusted_certificate", lambda own: (
        own.bundle(CONTENT), own.root(certificateAuthorities=[listed(own.issuer, own.anchor, start=NOW + SECOND)]))),
    "an authority that borrows a window": ("untrusted_certificate", lambda own: (own.bundle(CONTENT), own.root(
        certificateAuthorities=[listed(own.issuer, own.anchor, end=NOW - SECOND), listed(authority("issuer"))]))),
    "an unlisted authority": ("untrusted_certificate", lambda own: own.bundle(
        CONTENT, leaf=own.leaf(issuer=authority("issuer")))),
    "a leaf that its authority did not sign": ("untrusted_certificate", lambda own: own.bundle(
        CONTENT, leaf=own.leaf(issuer=authority("issuer", own.anchor)))),
    "an issuer under another anchor": ("untrusted_certificate", lambda own: (
        own.bundle(CONTENT), own.root(certificateAuthorities=[listed(own.issuer, authority("other"))]))),
    "an anchor that expired": ("untrusted_certificate", lambda own: (own.bundle(CONTENT), own.root(
        certificateAuthorities=[listed(own.issuer, authority("root", key=own.anchor.key, end=NOW - SECOND))]))),
    "a retired log": ("no_signing_time", lambda own: (
        own.bundle(CONTENT), own.root(tlogs=[own.logs[1].listed(end=NOW - SECOND)]))),
    "a retired v2 log": ("not_logged", lambda own: (
        own.bundle(CONTENT, 2), own.root(tlogs=[own.logs[2].listed(end=NOW - SECOND)]))),
    "an unknown log": ("not_logged", lambda own: (own.bundle(CONTENT, stamps=[{}]), own.root(tlogs=[]))),
    "a retired certificate log": ("bad_sct", lambda own: (
        own.bundle(CONTENT), own.root(ctlogs=[own.certificate_log.listed(end=NOW - SECOND)]))),
    "an unknown certificate log": ("bad_sct", leaf_with(log=Log("ct.example"))),
    "no certificate timestamp": ("bad_sct", leaf_with(log=False)),
    "version 0.1 without a proof": ("not_logged", lambda own: as_version_0_1(
        edited(own.bundle(CONTENT), "inclusionProof", None))),
    "a proof with a hash too many": ("not_logged", lambda own: edited(
        own.bundle(CONTENT), "inclusionProof/hashes", lambda hashes: hashes + hashes[:1])),
    "a proof with a hash too few": ("not_logged", lambda own: edited(
        own.bundle(CONTENT), "inclusionProof/hashes", lambda hashes: hashes[:-1])),
    "an index past the tree": ("not_logged", lambda own: edited(
        own.bundle(CONTENT, index=0, size=1), "inclusionProof/logIndex", lambda _: "1")),
    "an unsigned checkpoint": ("not_logged", lambda own: edited(
        own.bundle(CONTENT), "inclusionProof/checkpoint/envelope", lambda note: note.replace(" - 1", " - 2"))),
    "a v2 checkpoint of another origin": ("not_logged", lambda own: own.bundle(CONTENT, 2, origin="other.example")),
    "a v2 entry at another index": ("not_logged",
                                    lambda own: edited(own.bundle(CONTENT, 2), "logIndex", lambda _: "4")),
    "an unrelated entry": ("wrong_log_entry", lambda own: with_entry_of(own.bundle(CONTENT), own.bundle(CONTENT))),
    "an entry of another kind": ("wrong_log_entry", lambda own: edited(
        own.bundle(CONTENT), "kindVersion/kind", lambda _: "dsse")),
    **{f"a v{version} entry for a {kind} with another {member}": (
        "wrong_log_entry", lambda own, version=version, content=content, member=member: own.bundle(
            content, version, logged={member: own.leaf() if member == "leaf" else b"other"}))
       for version in (1, 2) for kind, content in (("file", CONTENT), ("statement", statement([CONTENT])))
       for member in ("content", "signature", "leaf")},
    "a time that nothing signs": ("no_signing_time", lambda own: edited(own.bundle(CONTENT), "inclusionPromise", None)),
    "a changed time": ("no_signing_time", lambda own: edited(
        own.bundle(CONTENT, stamps=[{}]), "integratedTime", lambda time: str(int(time) + 1))),
    "a log entry after the leaf expired": ("untrusted_certificate",
                                           lambda own: own.bundle(CONTENT, time=NOW + YEAR / 2)),
    "a good time and a late one": ("untrusted_certificate", lambda own: own.bundle(
        CONTENT, 2, stamps=[{}, {"time": NOW + 10 * MINUTE}])),
    "a timestamp of another signature": ("no_signing_time", lambda own: own.bundle(
        CONTENT, 2, stamps=[{"signature": b"other"}])),
    "a timestamper that borrows a window": ("no_signing_time", with_a_borrowed_window),
    "a timestamper without the usage": ("no_signing_time", stamped_by_an_unfit_signer_behind_a_fit_one),
    "an issuer that expired before the leaf": ("untrusted_certificate", under_a_short_lived_issuer),
    "no codeSigning": ("untrusted_certificate", leaf_with(usages=[SIGNING])),
    "no digitalSignature": ("untrusted_certificate", leaf_with(usages=[CODE_SIGNING])),
    "a leaf that is an authority": ("untrusted_certificate", leaf_with(
        usages=[SIGNING, CODE_SIGNING, x509.BasicConstraints(True, None)])),
    "an Ed25519 leaf": ("unsupported_key", leaf_with(key=ed25519.Ed25519PrivateKey.generate())),
    "a longer identity": ("wrong_identity", leaf_with(names=[x509.UniformResourceIdentifier(IDENTITY + "2")])),
    "an identity cut by NUL": ("wrong_identity", leaf_with(names=[x509.UniformResourceIdentifier(IDENTITY + "\0x")])),
    "two identities": ("wrong_identity", leaf_with(
        names=[x509.UniformResourceIdentifier(IDENTITY), x509.RFC822Name("a@example.com")])),
    "no issuer": ("wrong_identity", leaf_with(claims={8: None})),
    "the issuer only in the older extension too": ("wrong_identity", leaf_with(claims={1: ISSUER, 8: "https://other"})),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_rule_refuses_by_itself(gate, sigstore, fault):
    code, make = FAULTS[fault]
    made = make(sigstore)
    bundle, root = made if isinstance(made, tuple) else (made, sigstore.root())
    assert codes(verify_file(gate, bundle, root, status=1)) == {code}


def test_what_is_unusual_and_sound_passes(gate, sigstore):
    own, exact = sigstore, {"start": NOW, "end": NOW}
    for bundle in (
        own.bundle(CONTENT, leaf=own.leaf(claims={1: ISSUER, 8: None})),
        as_version_0_1(own.bundle(CONTENT)),
        own.bundle(CONTENT, stamps=[{"signature": b"a bad token is no fault"}]),
        own.bundle(statement([CONTENT], algorithm="sha512")),
    ):
        verify_file(gate, bundle, own.root())
    verify_file(gate, own.bundle(CONTENT, stamps=[{}]), own.root(
        tlogs=[own.logs[1].listed(**exact)], ctlogs=[own.certificate_log.listed(**exact)],
        certificateAuthorities=[listed(own.issuer, own.anchor, **exact)]))
    issued = timestamper(own.issuer)
    verify_file(gate, own.bundle(CONTENT, 2, stamps=[{"signer": issued, "embedded": [issued]}]),
                own.root(timestampAuthorities=[listed(own.issuer, own.anchor)]))
    # The first root gets as far as the certificate's timestamp, and must leave the certificate as it was.
    roots = own.root(ctlogs=[]), own.root()
    verify_file(gate, own.bundle(CONTENT), "\n".join(map(json.dumps, roots)))
    username = x509.OtherName(x509.ObjectIdentifier(FULCIO + "7"), der(12, b"ana!example.com"))
    for name, identity in (x509.RFC822Name("ana@example.com"), "ana@example.com"), (username, "ana!example.com"):
        verify_file(gate, own.bundle(CONTENT, leaf=own.leaf([name])), own.root(), identity=identity)


def test_one_line_must_have_the_signer_and_the_subject(gate, sigstore):
    file = write(gate.tmp / "file.dat", CONTENT)
    stranger = sigstore.leaf([x509.RFC822Name("stranger@example.com")])
    halves = [sigstore.bundle(statement([CONTENT]), leaf=stranger), sigstore.bundle(statement([b"other"]))]
    rules = policy(gate, sigstore.root())
    report = gate.json("verify", file, "--policy", rules, "--signature", lines(gate, *halves), status=1)
    assert {(item["line"], item["code"]) for item in findings(report) if "line" in item} == {
        (1, "wrong_identity"), (2, "wrong_subject")}
    gate.run("verify", file, "--policy", rules, "--signature",
             lines(gate, *halves, sigstore.bundle(statement([CONTENT]))))


@pytest.mark.parametrize("bad", ["{}", '{"mediaType": "app', "not JSON"])
def test_a_line_that_cannot_be_read_hides_no_other(gate, sigstore, bad):
    given = ("verify", write(gate.tmp / "file.dat", CONTENT), "--policy", policy(gate, sigstore.root()), "--signature")
    for content, status in (CONTENT, 0), (b"other", 1):
        line = json.dumps(sigstore.bundle(statement([content])))
        for text, number in (f"{bad}\r\n\r\n{line}\r\n{bad}", 1), (f"{line}\n{bad}\n", 2):
            report = gate.json(*given, write(gate.tmp / "all.jsonl", text), status=status)
            assert [item["line"] for item in findings(report) if item["code"] == "malformed"] == [number]


def test_a_line_that_fails_an_assertion_hides_no_other(gate, sigstore):
    rules = policy(gate, sigstore.root(), [{"fact": "signature.repository", "equals": REPOSITORY}])
    called_by_other = sigstore.bundle(statement([CONTENT]), leaf=sigstore.leaf(claims={12: OTHER}))
    gate.run("verify", write(gate.tmp / "file.dat", CONTENT), "--policy", rules,
             "--signature", lines(gate, called_by_other, sigstore.bundle(CONTENT)))


def test_two_lines_cannot_each_meet_half_of_the_assertions(gate, sigstore):
    rules = policy(gate, sigstore.root(), [{"fact": "signature.repository", "equals": REPOSITORY},
                                           {"fact": "signature.provenance/repository", "equals": REPOSITORY}])
    halves = sigstore.bundle(CONTENT), sigstore.bundle(statement([CONTENT]), leaf=sigstore.leaf(claims={12: None}))
    assert codes(gate.json("verify", write(gate.tmp / "file.dat", CONTENT), "--policy", rules,
                           "--signature", lines(gate, *halves), status=1)) == {"split_facts"}


def test_one_line_must_also_meet_the_assertions(gate, sigstore):
    file = write(gate.tmp / "file.dat", CONTENT)
    rules = policy(gate, sigstore.root(), [{"fact": "signature.repository", "equals": REPOSITORY},
                                           {"fact": "signature.provenance/repository", "equals": REPOSITORY}])
    called_by_other = sigstore.bundle(statement([CONTENT]), leaf=sigstore.leaf(claims={12: OTHER}))
    says_other = sigstore.bundle(statement([CONTENT], repository=OTHER))
    no_provenance = sigstore.bundle(statement([CONTENT], "https://spdx.dev/Document"))
    for bundles in [called_by_other, says_other], [no_provenance, called_by_other], [no_provenance]:
        report = gate.json("verify", file, "--policy", rules, "--signature", lines(gate, *bundles), status=1)
        assert {item["verifier"] for item in findings(report)} == {"gate.assert"}
    both = lines(gate, called_by_other, no_provenance, sigstore.bundle(statement([CONTENT])))
    provenance = facts(gate.json("verify", file, "--policy", rules, "--signature", both))["signature.provenance"]
    assert (provenance["builder"], provenance["workflow"], provenance["commit"]) == (
        IDENTITY, ".github/workflows/train.yml", "c0ffee")


def test_the_provenance_of_another_file_says_nothing_of_the_weights(gate, sigstore, model):
    config, weights = ((model / name).read_bytes() for name in ("adapter_config.json", WEIGHTS))
    rules = policy(gate, sigstore.root(), [{"fact": "signature.repository", "equals": REPOSITORY}])
    mixed = lines(gate, sigstore.bundle(statement([config])),
                  sigstore.bundle(statement([config, weights]), leaf=sigstore.leaf(claims={12: OTHER})))
    assert OTHER in gate.run("verify", model, "--policy", rules, "--signature", mixed, status=1).text


def test_a_policy_can_demand_the_type_of_the_statement(gate, sigstore):
    file, rules = write(gate.tmp / "file.dat", CONTENT), policy(gate, sigstore.root(), predicate_types=[SLSA])
    inventory = statement([CONTENT], "https://spdx.dev/Document")
    for content, status in (inventory, 1), (CONTENT, 1), (statement([CONTENT]), 0):
        report = gate.json("verify", file, "--policy", rules, "--signature", lines(gate, sigstore.bundle(content)),
                           status=status)
        assert codes(report) == ({"wrong_type"} if status else set())


def test_a_statement_covers_only_the_files_that_it_names(gate, sigstore, model):
    write(model / "notes.txt", "hello")
    named = [(model / name).read_bytes() for name in ("adapter_config.json", WEIGHTS)]
    given = ("--policy", policy(gate, sigstore.root()), "--signature", lines(gate, sigstore.bundle(statement(named))))
    assert gate.json("verify", model, *given)["targets"][0]["uncovered"] == ["notes.txt"]
    assert "notes.txt" in gate.run("activate", "prod", model, *given, status=1).text
    gate.run("activate", "prod", model, *given, "--exclude", "notes.txt")
    given[-1].unlink()
    gate.run("slot", "check", "prod")
    flip(model / WEIGHTS)
    refused = gate.json("verify", model, *given[:-1], lines(gate, sigstore.bundle(statement(named))), status=1)
    assert (WEIGHTS, "files.weights") in [(item.get("path"), item["verifier"]) for item in findings(refused)]


def test_a_keyless_model_signature_passes_inside_the_directory_or_beside_it(gate, sigstore, model):
    bundle = write(gate.tmp / "elsewhere.sig", sigstore.bundle(oms.statement(oms.resources(model))))
    rules = policy(gate, sigstore.root())
    gate.run("verify", model, "--policy", rules, "--signature", bundle)
    shutil.copy(bundle, model / "model.sig")
    gate.run("activate", "prod", model, "--policy", rules)
    gate.run("slot", "check", "prod")
    write(model / "extra.py", "import os")
    assert "extra.py: is not signed" in gate.run("verify", model, "--policy", rules, status=1).text


@pytest.mark.parametrize("identity, status", [
    ({"pattern": r"https://github\.com/example/[^/]+/\.github/workflows/train\.yml@refs/heads/(main|next)"}, 0),
    ({"pattern": r"https://github\.com/example/"}, 1),
    ({"pattern": r"train\.yml@refs/heads/main"}, 1),
    ({"identity": IDENTITY, "repository": REPOSITORY, "ref": "refs/heads/main"}, 0),
    ({"identity": IDENTITY, "repository": OTHER}, 1),
    ({"identity": IDENTITY, "repository_id": "7"}, 1),
    ({"pattern": "("}, 2),
    ({"identity": IDENTITY, "pattern": ".*"}, 2),
    ({"identity": IDENTITY, "issuer": None}, 2),
    ({"identity": IDENTITY, "repository": None}, 2),
])
def test_an_identity_is_matched_whole(gate, sigstore, identity, status):
    rules = policy(gate, sigstore.root(), identities=[{"issuer": ISSUER} | identity])
    gate.run("verify", write(gate.tmp / "file.dat", CONTENT), "--policy", rules,
             "--signature", lines(gate, sigstore.bundle(CONTENT)), status=status)


def test_an_identity_counts_once_however_often_it_signs_or_is_logged(gate, sigstore):
    file = write(gate.tmp / "file.dat", CONTENT)
    rules = policy(gate, sigstore.root(), identities=[{"pattern": ".*", "issuer": ISSUER}], threshold=2)
    twice = [sigstore.bundle(CONTENT), sigstore.bundle(CONTENT, 2)]
    twice[0]["verificationMaterial"]["tlogEntries"] *= 2
    assert "1 of the 2" in gate.run("verify", file, "--policy", rules, "--signature", lines(gate, *twice),
                                    status=1).text
    other = sigstore.bundle(CONTENT, leaf=sigstore.leaf([x509.RFC822Name("ana@example.com")]))
    gate.run("verify", file, "--policy", rules, "--signature", lines(gate, *twice, other))


def test_a_keyless_build_and_an_approvers_key_fill_their_sets(gate, sigstore, model):
    ana = oms.Key(gate.tmp, "ana")
    write(model / "model.sig", sigstore.bundle(oms.statement(oms.resources(model))))
    rules = policy(gate, sigstore.root(), all_of=[{"identities": [CI]}, {"keys": [ana.public]}])
    release = gate.json("store", "add", model)["fingerprint"]
    assert "set 2 of `all_of`" in gate.run("activate", "prod", release, "--policy", rules, status=1).text
    gate.run("sign", release, "--key", ana.private)
    gate.run("activate", "prod", release, "--policy", rules)


def test_logs_are_waived_only_by_the_policy_and_for_its_root(gate, sigstore):
    bundle = sigstore.bundle(CONTENT, leaf=sigstore.leaf(log=False), stamps=[{}])
    del bundle["verificationMaterial"]["tlogEntries"]
    given = (write(gate.tmp / "file.dat", CONTENT), "--signature", lines(gate, bundle), "--policy")
    private = sigstore.root(tlogs=[], ctlogs=[])
    assert "logs: none" in gate.run("verify", *given, policy(gate, private), status=1).text
    gate.run("verify", *given, policy(gate, private, logs="none"))
    other = Sigstore()
    for roots, status in ([other.root(), private], 0), ([sigstore.root(), other.root(tlogs=[])], 1):
        gate.run("verify", *given, policy(gate, "\n".join(map(json.dumps, roots)), logs="none"), status=status)
    bundle["verificationMaterial"]["timestampVerificationData"] = None
    lines(gate, bundle)
    assert codes(gate.json("verify", *given, policy(gate, private, logs="none"), status=1)) == {"no_signing_time"}


def test_the_trusted_root_is_named_once(gate, sigstore):
    given = ("verify", write(gate.tmp / "file.dat", CONTENT), "--signature", lines(gate, sigstore.bundle(CONTENT)))
    flags = ("--identity", IDENTITY, "--issuer", ISSUER)
    assert "cosign trusted-root create" in gate.run(*given, *flags, status=2).text
    root = write(gate.tmp / "roots/root.json",
                 json.dumps(sigstore.root(), indent=2).replace("\n", "\r\n").encode("utf-16"))

    def rules(**rule):
        return write(gate.tmp / "p.json",
                     {"version": 1, "verifiers": {"signature.signer": {"level": "required", **rule}}})

    gate.run(*given, *flags, "--policy", rules(trusted_root="roots/root.json"))
    gate.configure("[signature]\ntrusted_root = roots/root.json\n")
    gate.run(*given, *flags)
    gate.run(*given, "--policy", rules(identities=[CI]))
    assert "its own `trusted_root`" in gate.run(*given, "--policy", rules(identities=[CI], logs="none"), status=2).text
    for wrong in flags[:2], flags[2:], ("--trusted-root", root):
        assert "--issuer" in gate.run(*given, *wrong, status=2).text
    assert "absent.json" in gate.run(*given[:3], "absent.json", *flags, status=2).text


def test_a_bad_root_is_a_fault_of_the_call_and_a_bad_bundle_one_of_the_target(gate, sigstore):
    bundle, root = sigstore.bundle(CONTENT), sigstore.root()
    broken = copy.deepcopy(root)
    broken["tlogs"][0]["publicKey"]["rawBytes"] = b64(b"no key")
    late = [listed(sigstore.anchor) | {"validFor": {"start": "tomorrow"}}]
    file = write(gate.tmp / "file.dat", CONTENT)
    cut = [listed(SimpleNamespace(der=sigstore.anchor.der[:-1]), end=NOW - YEAR)]
    for bad in ("", "{", "[]", bundle, broken, sigstore.root(certificateAuthorities=late),
                sigstore.root(timestampAuthorities=cut)):
        assert "root.json: is not a usable Sigstore trusted root" in gate.run(
            "verify", file, "--policy", policy(gate, bad), status=2).text
    for bad, cause in (
        ("", "bundle.json"),
        ("{}\n{}\n", "mediaType"),
        (json.dumps(bundle, indent=2)[:-9], "bundle.json"),
        ({"base64Signature": "AA=="}, "older format of cosign"),
        (edited(copy.deepcopy(bundle), "logIndex", lambda _: "-1"), "logIndex"),
        (edited(copy.deepcopy(bundle), "canonicalizedBody", lambda _: "?"), "canonicalizedBody"),
    ):
        report = verify_file(gate, bad, root, status=1)
        assert codes(report) == {"malformed"} and cause in json.dumps(findings(report))


def test_an_envelope_on_its_own_is_checked_by_key(gate):
    key, payload = oms.Key(gate.tmp, "key"), json.dumps(statement([CONTENT])).encode()
    envelope = {"payloadType": "application/vnd.in-toto+json", "payload": base64.b64encode(payload).decode(),
                "signatures": [key.sign(payload)]}
    report = gate.json("verify", write(gate.tmp / "file.dat", CONTENT), "--key", key.public,
                       "--signature", lines(gate, envelope, envelope))
    assert facts(report)["signature.provenance"]["repository"] == REPOSITORY
    for hint, status in ("kms/release-key", 0), ("0" * 64, 1):
        bundle = {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": envelope,
                  "verificationMaterial": {"publicKey": {"hint": hint}}}
        gate.run("verify", "file.dat", "--key", key.public, "--signature", lines(gate, bundle), status=status)


@pytest.fixture
def cosign(gate):
    if not shutil.which("cosign"):
        pytest.skip("cosign is not installed")

    def run(*args):
        env = {"PATH": os.environ["PATH"], "HOME": str(gate.tmp), "COSIGN_PASSWORD": ""}
        subprocess.run(["cosign", *map(str, args)], cwd=gate.tmp, env=env, check=True, capture_output=True, timeout=60)

    return run


def test_what_cosign_signs_by_key_passes(gate, cosign, sigstore):
    file = write(gate.tmp / "file.dat", CONTENT)
    cosign("generate-key-pair")
    cosign("sign-blob", "--yes", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false",
           "--bundle", "b.json", file)
    given = (file, "--key", "cosign.pub", "--signature", "b.json")
    gate.run("activate", "prod", *given)
    gate.run("slot", "check", "prod")
    root = write(gate.tmp / "root.json", sigstore.root())
    assert codes(gate.json("verify", *given, "--trusted-root", root, status=1)) == {"not_logged"}
    flip(file)
    assert codes(gate.json("verify", *given, status=1)) == {"bad_signature"}


@pytest.mark.parametrize("curve", oms.HASHES)
def test_a_bare_signature_of_a_file_is_checked_by_key(gate, curve):
    file, key = write(gate.tmp / "file.dat", CONTENT), oms.Key(gate.tmp, "key", curve)
    encoded = b64(oms.openssl("dgst", f"-{oms.HASHES[curve]}", "-sign", key.private, file))
    given = ("--key", key.public, "--signature", gate.tmp / "file.sig")
    for text, status in (({"base64Signature": encoded, "cert": b64(b"-----BEGIN CERTIFICATE-----")}, 1),
                         ({"base64Signature": encoded, "cert": b64(key.public.read_bytes())}, 0),
                         (f"{encoded[:64]}\r\n{encoded[64:]}\r\n", 0)):
        write(given[-1], text)
        gate.run("verify", file, *given, status=status)
    gate.run("verify", write(gate.tmp / "other.dat", b"other"), *given, status=1)


@pytest.mark.parametrize("curve", oms.HASHES)
def test_cosigns_files_and_statements_pass_on_every_curve(gate, cosign, curve):
    file, key = write(gate.tmp / "file.dat", CONTENT), oms.Key(gate.tmp, "key", curve)
    cosign("import-key-pair", "--key", key.private)
    offline = ("--yes", "--key", "import-cosign.key", "--use-signing-config=false", "--tlog-upload=false")
    cosign("sign-blob", *offline, "--bundle", "file.json", file)
    cosign("attest-blob", *offline, "--bundle", "statement.json", "--type", "https://example.com/checked",
           "--predicate", write(gate.tmp / "predicate.json", {"checked": True}), file)
    cosign("sign-blob", *offline, "--new-bundle-format=false", "--bundle", "older.json", "--output-signature",
           "file.sig", file)
    for bundle in "file.json", "statement.json", "older.json", "file.sig":
        gate.run("verify", file, "--key", key.public, "--signature", bundle)


def test_a_key_with_a_certificate_of_its_own_is_not_keyless(gate, cosign):
    file, key = write(gate.tmp / "file.dat", CONTENT), oms.Key(gate.tmp, "key")
    root = oms.Certificate(gate.tmp / "root.crt", oms.Key(gate.tmp, "root"), "/CN=root", oms.CA)
    leaf = oms.Certificate(gate.tmp / "leaf.crt", key, "/CN=ana", oms.SIGNER, root)
    cosign("import-key-pair", "--key", key.private)
    cosign("sign-blob", "--yes", "--key", "import-cosign.key", "--use-signing-config=false", "--tlog-upload=false",
           "--certificate", leaf.path, "--bundle", "b.json", file)
    for who, status in (("--key", key.public), 0), (("--root", root.path), 0), (("--key", root.key.public), 1):
        gate.run("verify", file, "--signature", "b.json", *who, status=status)


def test_cosign_accepts_the_bundles_of_these_tests(gate, cosign, sigstore):
    """So that the faults above are made in a true likeness of Sigstore."""
    cosign("verify-blob", "--bundle", write(gate.tmp / "b.json", sigstore.bundle(CONTENT)),
           "--trusted-root", write(gate.tmp / "root.json", sigstore.root()), "--certificate-identity", IDENTITY,
           "--certificate-oidc-issuer", ISSUER, write(gate.tmp / "file.dat", CONTENT))


PUBLIC = SHARED / "public/sigstore"
CASES = [SimpleNamespace(**json.loads(line)) for line in
         ((PUBLIC / "cases.jsonl").read_text().splitlines() if PUBLIC.exists() else [])]
BREAKS = {"malformed": "form", "no_signing_time": "time", "untrusted_certificate": "chain", "bad_sct": "sct",
          "not_logged": "log", "wrong_log_entry": "body", "bad_signature": "signature", "wrong_subject": "subject",
          "wrong_identity": "identity"}


@pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in CASES if hasattr(case, "artifact")])
def test_a_public_case_gets_its_verdict_for_its_reason(gate, case):
    """The cases that have only a digest are in tests/unit/test-signature.c."""
    if hasattr(case, "key"):
        who = ["--key", PUBLIC / case.key]
    else:
        who = ["--identity", case.identity, "--issuer", case.issuer]
    given = [] if case.shape == "model" else ["--signature", PUBLIC / case.bundle]
    given += [word for name in getattr(case, "exclude", []) for word in ("--exclude", name)]
    arguments = ("verify", PUBLIC / case.artifact, *who, *given, "--trusted-root", PUBLIC / case.trusted_root)
    if case.expected == "pass":
        assert len(facts(gate.json(*arguments))["signature.signers"]) == 1
    elif case.breaks in (["root"], ["key"]):
        gate.run(*arguments, status=2)
    else:
        found = {BREAKS[code] for code in codes(gate.json(*arguments, status=1))}
        assert found and found <= set(case.breaks)
