"""Several people approve a release: signatures that add up, `sign FINGERPRINT`, `all_of` and `--signer`."""

import base64
import itertools
import json
import os
import random
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from bundle_fixtures import Project, object_path, pins
from keyless_fixtures import Sigstore
from signature_fixtures import HASHES, Key, read, resource, resources, sign, statement
from support import findings, flip, make_adapter, write

WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    place = tmp_path_factory.mktemp("keys")
    return SimpleNamespace(**{name: Key(place, name) for name in ("ci", "ana", "raj", "kim")})


@pytest.fixture
def model(tmp_path):
    return make_adapter(tmp_path / "model")


def policy(gate, rest=None, **options):
    rules = {"version": 1, "verifiers": {"signature.signer": {"level": "required", **options}}, **(rest or {})}
    return write(gate.tmp / "policy.json", json.dumps(rules, default=lambda key: str(key.public)))


def add(gate, model):
    return gate.json("store", "add", model)["fingerprint"]


def test_a_pass_says_that_a_lock_names_no_author_only_until_a_signer_is_checked(gate, model, keys):
    gate.run("pin", model)
    sign(model, [keys.ana])
    assert "not who pinned it" in gate.run("verify", model).out
    text = gate.run("verify", model, "--key", keys.ana.public).out
    assert [line.split()[1] for line in text.splitlines() if line.startswith("  note")] == ["signature.signer:"]


def test_sign_keeps_a_signature_that_it_cannot_join(gate, model, keys):
    logged = sign(model, [keys.ana])
    logged["verificationMaterial"]["tlogEntries"] = [{"logIndex": "1"}]
    blob = Sigstore().bundle(b"one file")
    for other in Sigstore().bundle(statement(resources(model))), logged, blob, "-----BEGIN PGP SIGNATURE-----":
        before = write(model / "model.sig", other).read_bytes()
        assert "--replace" in gate.run("sign", model, "--key", keys.raj.private, status=1).text
        gate.run("sign", model, "--key", keys.raj.private, "--output", "raj.sig")
        assert (model / "model.sig").read_bytes() == before
        gate.run("sign", model, "--key", keys.raj.private, "--replace")
        gate.run("verify", model, "--key", keys.raj.public)


@pytest.mark.parametrize("first, second", [(["--exclude", "notes.txt"], []), ([], ["--exclude", "notes.txt"])])
def test_a_second_signer_who_excludes_otherwise_drops_nothing(gate, model, keys, first, second):
    write(model / "notes.txt", "hello")
    gate.run("sign", model, "--key", keys.ana.private, *first)
    before = read(model)
    assert "notes.txt" in gate.run("sign", model, "--key", keys.raj.private, *second, status=1).text
    assert read(model) == before
    assert gate.json("sign", model, "--key", keys.raj.private, *first)["kept"] == 1


def test_an_added_file_drops_no_other_signature(gate, model, keys):
    sign(model, [keys.ana])
    write(model / "README.md", "new")
    gate.run("sign", model, "--key", keys.raj.private, status=1)
    assert gate.json("sign", model, "--key", keys.ana.private)["files"] == 3


def test_a_signature_by_another_hash_is_joined_while_its_files_are_unchanged(gate, model, keys):
    sign(model, [keys.ana], statement(resources(model, "blake2b"), hash_type="blake2b"))
    assert gate.json("sign", model, "--key", keys.raj.private)["kept"] == 1
    gate.run("verify", model, "--policy", policy(gate, keys=[keys.ana, keys.raj], threshold=2))
    flip(model / WEIGHTS)
    assert gate.json("sign", model, "--key", keys.kim.private)["dropped"] == 2


def test_the_other_base64_and_the_other_media_type_are_read(gate, model, keys):
    bundle = sign(model, [keys.ana], statement(resources(model)) | {"note": "???>>>~~~ ???>>>~~~ ???>>>~~~"})
    envelope = bundle["dsseEnvelope"]
    for padding in "=", "":
        for holder, member in (envelope, "payload"), (envelope["signatures"][0], "sig"):
            text = base64.urlsafe_b64encode(base64.urlsafe_b64decode(holder[member])).decode()
            holder[member] = text.replace("=", padding)
        assert set("-_") & set(envelope["payload"])
        write(model / "model.sig", bundle | {"mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.3"})
        gate.run("verify", model, "--key", keys.ana.public)


@pytest.mark.parametrize("algorithm", ["sha256", "blake2b"])
def test_an_excluded_file_is_left_out_though_the_signature_lists_it(gate, model, keys, algorithm):
    write(model / "code/run.py", "import os")
    sign(model, [keys.ana], statement(resources(model, algorithm), hash_type=algorithm))
    rules = policy(gate, {"exclude": ["*.py"]}, keys=[keys.ana])
    for slot, target in ("a", model), ("b", add(gate, model)):
        gate.run("activate", slot, target, "--policy", rules)
        gate.run("slot", "check", slot)
        assert not (gate.home / "slots" / slot / "code/run.py").exists()
    flip(model / WEIGHTS)
    gate.run("verify", model, "--policy", rules, status=1)


def test_a_signature_of_excluded_files_alone_signs_nothing(gate, model, keys):
    write(model / "notes.txt", "hello")
    gate.run("sign", model, "--key", keys.ana.private, "--exclude", "adapter_*")
    report = gate.json("verify", add(gate, model), "--key", keys.ana.public, "--exclude", "notes.txt", status=1)
    assert ("signature.signer", "wrong_subject") in [(item["verifier"], item["code"]) for item in findings(report)]


def test_sign_takes_a_policys_excludes(gate, model, keys):
    write(model / "run.py", "import os")
    gate.run("sign", model, "--key", keys.ana.private, "--policy", policy(gate, {"exclude": ["*.py"]}, keys=[keys.ana]))
    assert "run.py" not in [item["name"] for item in json.loads(read(model)[1])["predicate"]["resources"]]


def test_an_override_of_one_signer_of_two_does_not_excuse_none(gate, model, keys):
    sign(model, [keys.ana])
    gate.configure(f"[slot prod]\npolicy = {policy(gate, keys=[keys.ana, keys.raj], threshold=2)}\n")
    gate.run("activate", "prod", model, "--allow-mismatch", "--reason", "Raj is away")
    gate.run("slot", "check", "prod")
    policy(gate, keys=[keys.kim, keys.raj], threshold=2)
    assert "0 of the 2" in gate.run("slot", "check", "prod", status=1).text


def test_a_revoked_key_counts_as_no_signer_and_no_override_gets_past_that(gate, model, keys):
    sign(model, [keys.ana, keys.raj])
    gate.configure(f"[slot prod]\npolicy = {policy(gate, keys=[keys.ana, keys.raj, keys.kim], threshold=2)}\n")
    release = add(gate, model)
    gate.run("activate", "prod", release)
    gate.run("revoke", "--key", keys.raj.public, "--reason", "a lost laptop")
    assert "a lost laptop" in gate.run("slot", "check", "prod", status=1).text
    gate.run("activate", "prod", model, "--allow-mismatch", "--reason", "a test", status=1)
    gate.run("verify", model, "--key", keys.raj.public, status=1)
    gate.run("verify", model, "--key", keys.ana.public)
    gate.run("sign", release, "--key", keys.kim.private)
    gate.run("slot", "check", "prod")


def test_a_broken_copy_does_not_hide_the_signature_of_a_fingerprint(gate, model, keys):
    release = add(gate, model)
    gate.run("sign", release, "--key", keys.ana.private)
    write(model / "model.sig", "broken")
    gate.run("verify", add(gate, model), "--key", keys.ana.public)


def test_signatures_of_a_stored_release_add_up(gate, model, keys):
    rules = policy(gate, keys=[keys.ci, keys.ana, keys.raj], threshold=3)
    gate.run("sign", model, "--key", keys.ci.private)
    release = add(gate, model)
    for _ in range(2):
        assert gate.json("sign", release[:20], "--key", keys.ana.private)["fingerprint"] == release
    refused = gate.run("activate", "prod", release, "--policy", rules, status=1).text
    assert "2 of the 3" in refused and f"provgate sign {release}" in refused

    gate.run("sign", model, "--key", keys.raj.private, "--replace")
    gate.run("activate", "prod", model, "--policy", rules)
    for later in "broken", sign(model, [keys.kim], statement([resource("other", b"")])):
        write(model / "model.sig", later)
        assert add(gate, model) == release
        gate.run("verify", release, "--policy", rules)
        gate.run("slot", "check", "prod")


def test_signing_an_old_release_with_a_new_key_makes_its_rollback_work(gate, keys):
    gate.configure(f"[slot prod]\npolicy = {policy(gate, keys=[keys.ana, keys.raj])}\n")
    releases = []
    for seed, key in enumerate([keys.ana, keys.raj]):
        model = make_adapter(gate.tmp / f"v{seed}", seed)
        releases.append(gate.json("sign", model, "--key", key.private)["fingerprint"])
        gate.run("activate", "prod", model)
    policy(gate, keys=[keys.raj])
    gate.run("slot", "rollback", "prod", "--reason", "test", status=1)
    gate.run("sign", releases[0], "--key", keys.raj.private)
    gate.run("slot", "rollback", "prod", "--reason", "test")


def test_a_signed_fingerprint_covers_what_is_left_after_excludes(gate, model, keys):
    write(model / "run.py", "import os")
    release = add(gate, model)
    gate.run("sign", release, "--key", keys.ana.private)
    gate.run("activate", "prod", release, "--policy", policy(gate, {"exclude": ["*.py"]}, keys=[keys.ana]))
    gate.run("slot", "check", "prod")


def test_the_signature_of_one_fingerprint_is_none_of_another(gate, model, keys):
    gate.run("sign", add(gate, model), "--key", keys.ana.private, "--output", "ana.sig")
    gate.run("verify", model, "--key", keys.ana.public, "--signature", "ana.sig")
    write(model / "extra.txt", "more")
    for target in model, add(gate, model):
        assert "other bytes" in gate.run("verify", target, "--key", keys.ana.public, "--signature", "ana.sig",
                                         status=1).text


def test_sign_reads_the_stored_bytes_again(gate, keys):
    bundle = Project(gate).pack()
    flip(object_path(gate, pins(gate, bundle)["eval_report"]))
    assert "eval_report" in gate.run("sign", bundle, "--key", keys.ana.private, status=1).text
    assert "no object" in gate.run("sign", "sha256:" + "0" * 64, "--key", keys.ana.private, status=2).text


def test_a_bundles_report_counts_only_once_enough_have_signed_the_bundle(gate, keys):
    project = Project(gate)
    del project.recipe["encoders"]
    for key in keys.ana, keys.raj:
        gate.run("sign", project.root / "model", "--key", key.private)
    bundle = project.pack()
    gate.run("verify", bundle, "--policy", policy(gate, keys=[keys.ana, keys.raj], threshold=2))
    rules = policy(gate, {"assert": [{"fact": "bundle.eval_report/metrics/auc", "min": 0.8}]},
                   keys=[keys.ana, keys.raj], threshold=2)
    for key in keys.ana, keys.raj:
        assert f"provgate sign {bundle}" in gate.run("activate", "prod", bundle, "--policy", rules, status=1).text
        gate.run("sign", bundle, "--key", key.private)
    gate.run("activate", "prod", bundle, "--policy", rules)
    gate.run("slot", "check", "prod")

    report = json.loads((project.root / "eval.json").read_text())
    project.write("eval.json", report | {"metrics": {"auc": 0.99}})
    gate.run("activate", "prod", project.pack(), "--policy", rules, status=1)


def test_a_signed_bundle_needs_no_other_signature(gate, keys):
    bundle = Project(gate).pack()
    gate.run("activate", "prod", bundle, "--key", keys.ana.public, status=1)
    gate.run("sign", bundle, "--key", keys.ana.private)
    gate.run("activate", "prod", bundle, "--key", keys.ana.public)


def test_all_of_holds_exactly_when_the_signers_can_be_shared_out(gate, model, keys):
    everyone, rng = list(vars(keys).values()), random.Random(16)
    outcomes = set()
    for _ in range(25):
        sets = [rng.sample(everyone, rng.randint(1, 3)) for _ in range(rng.randint(2, 3))]
        thresholds = [rng.randint(1, min(len(each), 2)) for each in sets]
        seats = [each for each, count in zip(sets, thresholds) for _ in range(count)]

        def can_fill(signers):
            return any(all(key in seat for key, seat in zip(order, seats))
                       for order in itertools.permutations(signers, len(seats)))

        signers = rng.sample(everyone, rng.randint(2, 4))
        sign(model, signers)
        status = 0 if can_fill(signers) else 1 if can_fill(everyone) else 2
        outcomes.add(status)
        rules = policy(gate, all_of=[{"keys": each, "threshold": count} for each, count in zip(sets, thresholds)])
        gate.run("verify", model, "--policy", rules, status=status)
    assert outcomes == {0, 1, 2}


def test_all_of_says_which_set_lacks_signers(gate, model, keys):
    rules = policy(gate, all_of=[{"keys": [keys.ci]}, {"keys": [keys.ana, keys.raj, keys.kim], "threshold": 2}])
    sign(model, [keys.ci, keys.ana])
    (finding,) = findings(gate.json("verify", model, "--policy", rules, status=1))
    assert finding["code"] == "too_few_signers"
    assert "1 of the 2 distinct trusted signers that set 2" in finding["message"]
    assert "BEGIN" not in gate.run("policy", "show", rules).text


def test_a_set_that_trusts_nobody_is_a_fault_of_the_policy(gate, keys):
    nested = [{"all_of": [{"keys": [keys.ci]}]}]
    for sets in [], [{}], [{"threshold": 1}], [{"key": [keys.ci]}], nested, [{"keys": None}]:
        assert "policy.json:1" in gate.run("policy", "check", policy(gate, all_of=sets), status=2).text


@pytest.mark.parametrize("curve", HASHES)
@pytest.mark.parametrize("encoding", ["cat", "base64"])
def test_another_program_can_hold_the_key(gate, model, curve, encoding):
    key = Key(gate.tmp, "key", curve)
    command = f'test "$PROVGATE_HASH" = {HASHES[curve]} && openssl pkeyutl -sign -inkey key.pem | {encoding}'
    assert gate.json("sign", model, "--signer", command, "--key", key.public)["key"] == key.hint
    gate.run("verify", model, "--key", key.public)


def test_what_a_signer_program_gets_wrong_is_not_written(gate, model, keys):
    for command, status, reason in (
        (f"openssl pkeyutl -sign -inkey {keys.raj.private}", 2, "not the public key's signature"),
        (f"openssl dgst -sha256 -sign {keys.ana.private}", 2, "without hashing them again"),
        ("true", 2, "the 0 bytes"),
        ("echo locked >&2; exit 4 # PIN 1234", 3, "exit status 4"),
        ("yes", 3, "more than a signature"),
    ):
        said = gate.run("sign", model, "--signer", command, "--key", keys.ana.public, status=status).text
        assert reason in said and "1234" not in said
    assert "--key is required" in gate.run("sign", model, "--signer", "true", status=2).text
    assert not (model / "model.sig").exists()


SOFTHSM = Path("/usr/lib/softhsm/libsofthsm2.so")


@pytest.mark.skipif(not SOFTHSM.exists() or not shutil.which("pkcs11-tool"), reason="needs softhsm2 and opensc")
def test_a_key_that_never_leaves_its_hsm_signs(gate, model):
    (gate.tmp / "tokens").mkdir()
    env = {"SOFTHSM2_CONF": str(write(gate.tmp / "softhsm.conf", f"directories.tokendir = {gate.tmp}/tokens\n"))}
    tool = f"pkcs11-tool --module {SOFTHSM} --token-label release --pin 1234 --id 01"
    subprocess.run(f"""softhsm2-util --init-token --free --label release --pin 1234 --so-pin 5678
        {tool} --keypairgen --key-type EC:prime256v1
        {tool} --read-object --type pubkey | openssl pkey -pubin -inform DER -out hsm.pub
        """, shell=True, check=True, cwd=gate.tmp, env=os.environ | env, capture_output=True)
    for target in model, add(gate, make_adapter(gate.tmp / "stored", 1)):
        gate.run("sign", target, "--signer", f"{tool} --sign --mechanism ECDSA", "--key", "hsm.pub", env=env)
        gate.run("verify", target, "--key", "hsm.pub")
