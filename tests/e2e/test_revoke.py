"""Revoking releases and keys."""

import shutil

import pytest
from adapter_fixtures import make_kiln_adapter
from bundle_fixtures import Project, tree_fingerprint
from fault_fixtures import Traced, needs_strace
from http_fixtures import serve  # noqa: F401
from release_fixtures import OVERRIDE, Release, events, held_before_its_event, machine, served, signers
from signature_fixtures import Key
from support import digest, flip, make_adapter, write

WHY = ("--reason", "leaked labels")


def staged(gate, seed, *keys, slot="prod", **options):
    release = Release(gate, seed, *keys, **options)
    gate.run("activate", slot, release)
    return release


def revoke_one(gate, kind, release, key):
    return gate.json("revoke", *(("--key", key.public) if kind == "key" else (release.id,)), *WHY)


def test_a_revoked_release_is_refused_everywhere_and_no_override_helps(gate):
    good, bad = staged(gate, 1), staged(gate, 2)
    gate.run("promote", "prod", "canary")
    assert "reason" in gate.run("revoke", bad.id, status=2).text
    assert gate.json("revoke", bad.id[:19], *WHY)["live"] == ["canary", "prod"]
    assert served(gate) == bad.weights and "(revoked)" in gate.run("slot", "list").out
    lax = write(gate.tmp / "lax.yaml", "version: 1\nverifiers: {'*': advisory}\n")
    for command in (
        ("verify", bad), ("verify", bad.id), ("verify", bad, "--slot", "dev"), ("slot", "check", "prod"),
        ("slot", "sync", "prod"), ("activate", "dev", bad, "--policy", lax), ("activate", "dev", bad.id, *OVERRIDE),
        ("promote", "prod", "dev", *OVERRIDE),
    ):
        assert "leaked labels" in gate.run(*command, status=1).out
    gate.run("slot", "rollback", "prod")
    assert "revoked" in gate.run("slot", "rollback", "prod", "--to", 2, *OVERRIDE, status=1).out
    assert served(gate) == good.weights and served(gate, "dev") is None

    assert "already" in gate.run("revoke", bad.id, *WHY).out
    assert [each["subject"] for each in gate.json("revoke", "--list")["revocations"]] == [bad.id]
    gate.run("revoke", bad.id, "--undo", "--reason", "a false alarm")
    gate.run("revoke", bad.id, "--undo", status=1)
    assert gate.json("revoke", "--list")["revocations"] == []
    gate.run("activate", "prod", bad)


@pytest.mark.parametrize("exact", [False, True])
def test_the_same_weights_under_another_fingerprint_are_refused_unless_it_was_exact(gate, exact):
    bad = staged(gate, 1, files={"training_args.bin": "settings", "README.md": "first"})
    gate.run("revoke", bad.id, *WHY, *(["--exact"] if exact else []))
    repacked = Release(gate, 1, name="repacked", files={"README.md": "second"})
    gate.run("activate", "prod", repacked, status=0 if exact else 1)
    gate.run("activate", "prod", Release(gate, 2, files={"README.md": "first"}))


def test_a_release_that_shares_only_some_weights_is_spared(gate):
    def shards(name, *contents):
        for number, content in enumerate(contents):
            write(gate.tmp / name / f"part-{number}.npy", content)
        return gate.run("store", "add", name).out.strip()

    gate.run("revoke", shards("bad", "a", "b"), *WHY)
    gate.run("verify", shards("partly", "a", "c"))
    assert "holds the weights" in gate.run("verify", shards("renamed", "c", "b", "a"), status=1).out


@pytest.mark.parametrize("pin", ["model", "data"])
def test_a_bundle_that_pins_what_is_revoked_is_refused(gate, pin):
    project = Project(gate)
    gate.run("revoke", tree_fingerprint(project.root / pin), "--exact", *WHY)
    assert "this pins" in gate.run("activate", "prod", project.pack(), status=1).out


def test_revoking_a_bundle_refuses_its_weights_in_another(gate):
    project = Project(gate)
    gate.run("revoke", project.pack(), *WHY)
    project.recipe["tokenizer_version"] = "v4"
    assert "holds the weights" in gate.run("activate", "prod", project.pack(), status=1).out


def test_a_plain_rollback_goes_to_the_nearest_release_that_is_not_revoked(gate):
    first, second, third, _ = (staged(gate, seed) for seed in range(4))
    for release in (second, third):
        gate.run("revoke", release.id, *WHY)
    gate.run("slot", "rollback", "prod")
    assert served(gate) == first.weights
    staged(gate, 5)
    gate.run("revoke", first.id, *WHY)
    assert "every earlier release is revoked" in gate.run("slot", "rollback", "prod", status=1).text


def test_a_revoked_key_counts_as_no_signer(gate):
    stolen, safe = Key(gate.tmp, "stolen"), Key(gate.tmp, "safe")
    signers(gate, "prod.yaml", stolen, safe)
    gate.configure("[slot prod]\npolicy = prod.yaml\n[slot both]\npolicy = prod.yaml\n")
    release = staged(gate, 1, stolen)
    staged(gate, 2, stolen, safe, slot="both")
    staged(gate, 3, slot="dev")
    assert gate.json("revoke", "--key", stolen.public, "--reason", "lost laptop")["live"] == ["both", "prod"]
    gate.run("slot", "check", "both")
    for command in (("slot", "check", "prod"), ("verify", release, "--key", stolen.public),
                    ("activate", "prod", release, *OVERRIDE)):
        assert "revoked" in gate.run(*command, status=1).out
    gate.run("revoke", "--key-id", stolen.hint, "--undo")
    gate.run("slot", "check", "prod")


@pytest.mark.parametrize("arguments", [
    (), ("--list", "--undo"), ("sha256:zz", *WHY), (digest(b""), "--list"), ("--key-id", "12", *WHY),
    ("--key-id", digest(b""), "--exact", *WHY), (digest(b""), "--reason", " "),
])
def test_a_wrong_call_revokes_nothing(gate, arguments):
    gate.run("revoke", *arguments, status=2)
    assert not (gate.home / "store/revocations").exists()


def test_audit_shows_and_verifies_the_revocations(gate):
    bad = staged(gate, 1)
    for subject in (digest(b"elsewhere"), bad.id, digest(b"another")):
        gate.run("revoke", subject, *WHY, env={"PROVGATE_ACTOR": "security"})
    assert f"{bad.id} by security: leaked labels" in gate.run("audit", "log").out
    listed = gate.json("audit", "log")["revocations"]
    assert listed[1]["previous"] == listed[0]["fingerprint"]
    assert gate.json("audit", "verify")["revocations"] == {"events": 3, "head": listed[2]["fingerprint"]}
    gate.run("audit", "verify", "--head", listed[1]["fingerprint"])


@pytest.mark.parametrize("removed, remembers", [((2, 3), True), ((2,), False)])
def test_removing_a_revocation_from_the_log_does_not_lift_it(gate, removed, remembers):
    bad = staged(gate, 1)
    for subject in (digest(b"elsewhere"), bad.id, digest(b"another")):
        gate.run("revoke", subject, *WHY)
    for sequence in removed:
        (gate.home / f"store/revocations/{sequence:012}").unlink()
    if not remembers:
        shutil.rmtree(gate.home / "state")
    for command in (("activate", "dev", bad), ("verify", bad), ("audit", "verify")):
        assert "was altered" in gate.run(*command, status=1).text


def test_a_damaged_index_is_made_again(gate):
    bad = staged(gate, 1)
    gate.run("revoke", bad.id, "--exact", *WHY)
    flip(gate.home / "state/own/_revocations", 60)
    gate.run("activate", "dev", bad, status=1)


@pytest.mark.parametrize("command", ["activate", "sync"])
def test_a_revocation_that_comes_after_the_gate_still_stops_the_switch(gate, command):
    gate.configure("[store]\nurl = shared\n")
    good, bad, other = staged(gate, 1), Release(gate, 2), machine(gate, "other")
    other.run("activate", "prod" if command == "sync" else "dev", bad)
    gate.run("slot", "show", "prod")
    arguments = ("slot", "sync", "prod") if command == "sync" else ("activate", "prod", bad)
    with held_before_its_event(gate, *arguments) as late:
        other.run("revoke", bad.id, *WHY)
    assert late.returncode == 1 and "leaked labels" in late.said and served(gate) == good.weights


@pytest.mark.parametrize("first", [False, True])
def test_an_activation_that_a_revocation_overtakes_at_its_event_is_withdrawn(gate, bucket, proxy, first):
    good, bad, other = None if first else staged(gate, 1), Release(gate, 2), machine(gate, "other")
    other.env.update(bucket.env)
    named = []

    def revoke_first(request):
        if request.method == "PUT" and "/slots/prod/" in request.target and not named:
            named.append(other.json("revoke", bad.id, *WHY)["live"])

    proxy.rule = revoke_first
    assert "overtook" in gate.run("activate", "prod", bad, status=1).out
    assert named == [[]] and served(gate) == (good and good.weights)
    assert events(gate)[-1]["active"] == (good and good.id)
    gate.run("audit", "verify")
    if good:
        gate.run("slot", "check", "prod")
        staged(gate, 3)
        gate.run("slot", "rollback", "prod")
        assert served(gate) == good.weights


def test_another_revocation_at_its_event_does_not_have_a_release_compared_with_itself(gate, bucket, proxy):
    write(gate.tmp / "better.yaml", "version: 1\nassert: [{file: eval.json, fact: /loss, max_rise: -0.1}]\n")
    staged(gate, 1, files={"eval.json": {"loss": 5}})
    better, other = Release(gate, 2, files={"eval.json": {"loss": 4}}), machine(gate, "other")
    other.env.update(bucket.env)
    revoked = []

    def revoke_another(request):
        if request.method == "PUT" and "/slots/prod/" in request.target and not revoked:
            revoked.append(other.json("revoke", digest(b"another"), *WHY))

    proxy.rule = revoke_another
    gate.run("activate", "prod", better, "--policy", "better.yaml")
    assert revoked and served(gate) == better.weights


def cut_short(gate, release, *options):
    """Leaves the home as a kill between the event and the switch does."""
    link = gate.home / "slots/prod"
    before = link.readlink()
    gate.run("activate", "prod", release, *options)
    link.unlink()
    link.symlink_to(before)


@pytest.mark.parametrize("kind", ["release", "key"])
def test_a_switch_that_a_kill_cut_short_is_not_finished_after_a_revocation(gate, kind):
    key = Key(gate.tmp, "ci")
    good, bad = staged(gate, 1), Release(gate, 2, key)
    cut_short(gate, bad, "--key", key.public)
    assert revoke_one(gate, kind, bad, key)["live"] == ["prod"]
    assert not gate.json("slot", "show", "prod")["in_sync"]
    gate.run("slot", "sync", "prod", status=1)
    assert served(gate) == good.weights
    gate.run("slot", "rollback", "prod")
    gate.run("slot", "check", "prod")


def test_sync_finishes_such_a_switch_if_enough_signers_are_left(gate):
    stolen, safe = Key(gate.tmp, "stolen"), Key(gate.tmp, "safe")
    staged(gate, 1)
    release = Release(gate, 2, stolen, safe)
    cut_short(gate, release, "--policy", signers(gate, "either.yaml", stolen, safe))
    gate.run("revoke", "--key", stolen.public, *WHY)
    assert "slot sync prod" in gate.run("slot", "check", "prod", status=1).text
    gate.run("slot", "sync", "prod")
    assert served(gate) == release.weights


def test_revoke_names_only_the_slots_that_this_revocation_reaches(gate):
    first, second = staged(gate, 1, slot="a"), staged(gate, 2, slot="b")
    staged(gate, 2, slot="c", name="repacked", files={"README.md": "again"})
    assert gate.json("revoke", first.id, *WHY)["live"] == ["a"]
    assert gate.json("revoke", second.id, "--exact", *WHY)["live"] == ["b"]
    assert gate.json("revoke", second.id, *WHY)["live"] == ["b", "c"]


def test_a_rollback_from_a_revoked_release_goes_back_across_a_deactivation(gate):
    good = staged(gate, 1)
    gate.run("slot", "deactivate", "prod")
    bad = staged(gate, 2)
    gate.run("promote", "prod", "new")
    gate.run("revoke", bad.id, *WHY)
    gate.run("slot", "rollback", "prod")
    assert served(gate) == good.weights
    assert "slot deactivate new" in gate.run("slot", "rollback", "new", status=1).text


def test_the_weights_of_a_release_that_was_not_stored_are_revoked_as_advised(gate):
    bad, repacked = Release(gate, 1), Release(gate, 1, name="repacked", files={"README.md": "again"})
    assert "store add" in gate.run("revoke", bad.id, *WHY).out
    gate.run("store", "add", bad)
    gate.run("revoke", bad.id, *WHY)
    gate.run("verify", repacked, status=1)


def test_an_exclude_does_not_get_a_revoked_fingerprint_past_the_gate(gate):
    bad = staged(gate, 1, files={"README.md": "first"})
    gate.run("revoke", bad.id, "--exact", *WHY)
    assert "comes from" in gate.run("activate", "dev", bad.id, "--exclude", "README.md", status=1).out


@pytest.mark.parametrize("kind", ["release", "key"])
def test_the_server_does_not_say_loaded_of_what_has_been_revoked_since(gate, serve, kind):
    key = Key(gate.tmp, "ci")
    signers(gate, "signed.yaml", key)
    gate.configure("[slot default]\npolicy = signed.yaml\n")
    release, server = Release(gate, 1, key, name="adapters/one"), serve()
    server.post("/v1/adapters/load", {"name": "one"}).expect(200)
    revoke_one(gate, kind, release, key)
    assert "leaked labels" in server.post("/v1/adapters/load", {"name": "one"}).body.decode()
    assert gate.json("slot", "show", "default")["revoked" if kind == "release" else "revoked_signer"]["kind"] == kind


def test_a_merge_does_not_give_revoked_weights_a_new_fingerprint(gate):
    bad = staged(gate, 1, name="adapters/bad")
    merge = ("adapter", "merge", "--adapter-dir", gate.tmp / "adapters")
    gate.run(*merge, "before", "bad=0.99")
    gate.run("revoke", bad.id, *WHY)
    assert "leaked labels" in gate.run(*merge, "after", "bad=0.99", status=1).text


@pytest.mark.parametrize("kind", ["release", "key"])
def test_no_pass_is_attested_that_a_revocation_has_undone(gate, kind):
    stolen, safe = Key(gate.tmp, "stolen"), Key(gate.tmp, "safe")
    release, policy = Release(gate, 1, stolen, safe), signers(gate, "either.yaml", stolen, safe)
    gate.run("activate", "prod", release, "--policy", policy)
    revoke_one(gate, kind, release, stolen)
    assert "leaked labels" in gate.run("attest", "prod", "--key", safe.private, status=1).text
    gate.run("activate", "prod", release, "--policy", policy, status=0 if kind == "key" else 1)
    gate.run("attest", "prod", 2, "--key", safe.private)


def test_leaving_a_runs_checkpoints_out_does_not_get_its_weights_past_a_revocation(gate):
    make_adapter(gate.tmp / "run/checkpoint-5", 2)
    run = Release(gate, 1, name="run")
    gate.run("store", "add", run)
    gate.run("activate", "prod", run.id, "--exclude", "checkpoint-*")
    assert gate.json("revoke", run.id, *WHY)["live"] == ["prod"]
    for command in (("slot", "check", "prod"), ("activate", "dev", run, "--exclude", "checkpoint-*")):
        assert "holds the weights" in gate.run(*command, status=1).out


@needs_strace
def test_a_file_that_cannot_be_read_does_not_hide_revoked_weights(gate):
    path = make_kiln_adapter(gate.tmp / "adapter")
    gate.run("revoke", gate.run("store", "add", path).out.strip(), *WHY)
    write(path / "notes.txt", "no digest covers this")
    traced = Traced(gate, "verify", path)
    for point in traced.points(["openat"], lambda text: "notes.txt" in text, status=1):
        assert traced.run(point, "error=EACCES") in (1, 3), point
