"""Promotion, labels, comparisons with what is live, and reading the record."""

from release_fixtures import (OVERRIDE, WEIGHTS, Release, events, held_before_its_event, machine, served, signers,
                              write_log)
from signature_fixtures import Key
from support import findings, flip, write

NO_WORSE = "version: 1\nassert: [{file: eval.json, fact: /loss, max_rise: 0.05}]\n"


def scored(gate, seed, loss):
    return Release(gate, seed, files={"eval.json": {"loss": loss}})


def bind(gate, policy):
    write(gate.tmp / "prod.yaml", policy)
    gate.configure("[slot prod]\npolicy = prod.yaml\n")


def test_promotion_activates_what_is_live_under_the_policy_of_its_destination(gate):
    key = Key(gate.tmp, "ci")
    bind(gate, signers(gate, "prod.yaml", key).read_text())
    signed, unsigned = Release(gate, 1, key), Release(gate, 2)
    assert "no slot staging" in gate.run("promote", "staging", "prod", status=1).text
    gate.run("activate", "staging", signed, "--label", "v12")
    event = gate.json("promote", "staging", "prod", "--reason", "soaked")["event"]
    assert [event[name] for name in ("active", "label", "promoted_from")] == [signed.id, "v12", "staging"]
    assert event["evidence"] == events(gate, "staging")[0]["evidence"]

    gate.run("activate", "staging", unsigned)
    gate.run("promote", "staging", "prod", status=1)
    gate.run("promote", "staging", "staging", status=2)
    gate.run("slot", "deactivate", "staging")
    assert "nothing is live" in gate.run("promote", "staging", "prod", status=1).text
    assert served(gate) == signed.weights
    gate.run("slot", "check", "prod")


def test_an_override_is_not_promoted(gate):
    damaged = Release(gate, 1)
    flip(damaged.path / WEIGHTS)
    gate.run("activate", "staging", damaged, *OVERRIDE)
    gate.run("promote", "staging", "prod", status=1)
    assert gate.json("promote", "staging", "prod", *OVERRIDE)["event"]["outcome"] == "overridden"


def test_labels_are_listed_and_come_back_with_a_rollback(gate):
    gate.run("activate", "staging", Release(gate, 1), "--label", "v1 \x1b[31m")
    gate.run("promote", "staging", "prod")
    gate.run("activate", "staging", Release(gate, 2), "--label", "rc")
    gate.run("promote", "staging", "prod", "--label", "v2")
    assert [slot["label"] for slot in gate.json("slot", "list")["slots"]] == ["v2", "rc"]
    gate.run("slot", "rollback", "prod")
    for command in (("slot", "list"), ("slot", "show", "prod"), ("audit", "log", "prod")):
        said = gate.run(*command).out
        assert "v1 " in said and "\x1b" not in said
    for label in ("", "x" * 256):
        assert "label" in gate.run("promote", "staging", "prod", "--label", label, status=2).text


def test_the_log_says_why_and_audit_show_gives_the_report(gate):
    release = Release(gate, 1)
    gate.run("activate", "prod", release)
    flip(release.path / WEIGHTS)
    refusal = gate.run("activate", "prod", release, status=1).out
    gate.run("slot", "deactivate", "prod")
    line = gate.run("audit", "log", "prod").out.splitlines()[1]
    assert "refused" in line and f"{WEIGHTS}: its bytes are not the recorded ones" in line
    assert gate.run("audit", "show", "prod", 2).out == line + "\n" + refusal[:refusal.index("slot prod:")]
    assert gate.json("audit", "show", "prod", 3)["report"] is None
    for sequence in (0, 4):
        assert "no event" in gate.run("audit", "show", "prod", sequence, status=1).text
    path = gate.home / "store/slots/prod/000000000002"
    path.chmod(0o644)
    path.write_text(path.read_text().replace('"reason":null', '"reason":"x"'))
    assert "was altered" in gate.run("audit", "show", "prod", 2, status=1).text


def test_slots_are_listed_in_pages(gate):
    release = Release(gate, 1)
    for name in "abc":
        gate.run("activate", name, release)
    first = gate.json("slot", "list", "--limit", 2)
    rest = gate.json("slot", "list", "--limit", 2, "--after", first["next"])
    assert [[slot["slot"] for slot in page["slots"]] for page in (first, rest)] == [["a", "b"], ["c"]]
    assert (rest["next"], rest["total"]) == (None, 3)


def test_a_worse_model_does_not_replace_a_better_one_but_a_rollback_may(gate):
    bind(gate, NO_WORSE)
    first, better, worse = scored(gate, 1, 2.0), scored(gate, 2, 1.0), scored(gate, 3, 1.06)
    gate.run("activate", "prod", first)
    gate.run("activate", "prod", better)
    gate.run("activate", "staging", worse)
    for command in (("verify", worse, "--slot", "prod"), ("activate", "prod", worse), ("promote", "staging", "prod")):
        assert "/loss" in gate.run(*command, status=1).out
    gate.run("slot", "rollback", "prod")
    gate.run("slot", "check", "prod")
    gate.run("promote", "staging", "prod")


def test_an_event_lands_only_if_the_release_that_it_was_compared_with_is_still_live(gate):
    write(gate.tmp / "prod.yaml", NO_WORSE)
    gate.configure("[store]\nurl = shared\n[slot prod]\npolicy = prod.yaml\n")
    best, fair, other = scored(gate, 2, 1.0), scored(gate, 3, 1.9), machine(gate, "other")
    gate.run("activate", "prod", scored(gate, 1, 2.0))
    with held_before_its_event(gate, "activate", "prod", fair) as late:
        other.run("activate", "prod", best)
    assert late.returncode == 1 and "no longer live" in late.said
    assert events(gate)[-1]["active"] == best.id


def test_after_wants_an_unbroken_stretch_without_an_override(gate):
    bind(gate, "version: 1\nafter: {slot: staging, live_for: 1h}\n")
    soaked, brief, overridden, fresh = releases = [Release(gate, seed) for seed in range(4)]
    assert "staging" in gate.run("activate", "prod", soaked, status=1).out
    for release in releases:
        gate.run("store", "add", release)
    write_log(gate, "staging", [
        (400, overridden.id, "overridden"), (300, brief.id, "activated"), (260, soaked.id, "activated"),
        (230, brief.id, "refused"), (220, soaked.id, "activated"), (190, brief.id, "activated"),
        (150, None, "deactivated"), (59, fresh.id, "activated"),
    ])
    for release in releases:
        report = gate.json("verify", release.id, "--slot", "prod", status=0 if release is soaked else 1)
        assert release is soaked or any("staging" in finding["message"] for finding in findings(report))
    for index in gate.home.glob("state/*/staging.periods"):
        flip(index)
    gate.run("activate", "prod", soaked.id)
    gate.run("activate", "prod", brief.id, status=1)


def test_the_stamp_of_a_plain_tree_is_traced(gate):
    release = Release(gate, 1)
    gate.run("activate", "staging", release, "--label", "v1")
    gate.run("promote", "staging", "prod")
    gate.run("activate", "staging", Release(gate, 2))
    stamp = gate.run("slot", "stamp", "prod").stdout
    traced = gate.json("trace", "-", input=stamp)
    assert [(each["slot"], each["label"], each["until"] is None) for each in traced["live"]] == [
        ("prod", "v1", True), ("staging", "v1", False)]
    assert release.id in gate.run("trace", "-", input=stamp).out and traced["bundle"] is None
    gate.run("revoke", release.id, "--reason", "bad")
    assert "revoked" in gate.run("trace", "-", input=stamp, status=1).out
    unknown = write(gate.tmp / "score.json", {"bundle_id": None, "model_fingerprint": "sha256:" + "4" * 64})
    assert "score.json:1:" in gate.run("trace", unknown, status=1).text
