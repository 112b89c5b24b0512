"""Activation, rollback, overrides, the audit trail and the store."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import age_checkouts, digest, flip, make_adapter, write

WEIGHTS = "adapter_model.safetensors"
OVERRIDE = ("--allow-mismatch", "--reason", "hotfix")


class Adapter:
    def __init__(self, gate, seed):
        self.path = make_adapter(gate.tmp / f"adapter-{seed}", seed)
        self.id = gate.json("pin", self.path)["fingerprint"]
        self.weights = (self.path / WEIGHTS).read_bytes()

    def __str__(self):
        return str(self.path)


@pytest.fixture
def abc(gate):
    return [Adapter(gate, seed) for seed in range(3)]


def served(gate, home=None):
    return ((home or gate.home) / "slots/prod" / WEIGHTS).read_bytes()


def events(gate, *options):
    return gate.json("audit", "log", "prod", *options)["events"]


def event_file(gate, sequence):
    return gate.home / f"store/slots/prod/{sequence:012}"


def stored(gate, fingerprint):
    return gate.home / "store/objects" / fingerprint[7:9] / fingerprint[9:]


def test_activation_serves_a_read_only_copy_and_logs_it(gate, abc):
    gate.run("activate", "prod", abc[0], env={"PROVGATE_ACTOR": "deploy"})
    flip(abc[0].path / WEIGHTS)
    link = gate.home / "slots/prod"
    assert served(gate) == abc[0].weights and gate.run("slot", "path", "prod").out == f"{link}\n"
    assert sorted(os.listdir(link)) == ["adapter_config.json", WEIGHTS]
    assert not any(path.stat().st_mode & 0o222 for path in (link, link / WEIGHTS))

    text = event_file(gate, 1).read_bytes()
    event = json.loads(text)
    assert text == json.dumps(event, sort_keys=True, separators=(",", ":")).encode()
    assert {key: value for key, value in event.items() if key not in ("time", "policy", "report", "evidence")} == {
        "type": "provgate.event.v1", "slot": "prod", "sequence": 1, "previous": None, "action": "activate",
        "outcome": "activated", "subject": abc[0].id, "active": abc[0].id, "allow_mismatch": False,
        "reason": None, "actor": "deploy",
    }
    assert json.loads(gate.run("store", "get", event["report"]).out)["policy"]["fingerprint"] == event["policy"]
    assert [file["path"]
            for file in json.loads(stored(gate, event["evidence"]).read_text())["files"]] == ["self/provgate.lock"]
    assert (gate.home / "store/format").read_text() == "1"
    assert digest(text) in gate.run("audit", "verify").out


def test_a_refusal_is_logged_stores_nothing_and_leaves_the_slot(gate, abc):
    gate.run("activate", "prod", abc[0])
    flip(abc[1].path / WEIGHTS)
    gate.run("activate", "prod", abc[1], status=1)
    assert served(gate) == abc[0].weights
    assert (events(gate)[1]["outcome"], events(gate)[1]["active"]) == ("refused", abc[0].id)
    assert not stored(gate, digest((abc[1].path / WEIGHTS).read_bytes())).exists()
    assert not os.listdir(gate.home / "tmp")


def test_the_copy_that_activation_makes_is_no_evidence(gate):
    assert "nothing is verified" in gate.run("activate", "prod", make_adapter(gate.tmp / "bare"), status=1).text


def test_an_override_needs_a_reason_and_is_recorded(gate, abc):
    flip(abc[0].path / WEIGHTS)
    damaged = (abc[0].path / WEIGHTS).read_bytes()
    for reason in ((), ("--reason", " \u00a0")):
        assert "reason" in gate.run("activate", "prod", abc[0], "--allow-mismatch", *reason, status=2).text
    assert "forbids" in gate.run("activate", "prod", abc[0], *OVERRIDE, "--policy", "production", status=1).text
    gate.run("activate", "prod", abc[0], *OVERRIDE)
    event = events(gate)[-1]
    assert (event["outcome"], event["allow_mismatch"], event["reason"]) == ("overridden", True, "hotfix")
    report = gate.run("store", "get", event["report"]).out
    assert served(gate) == damaged and digest(damaged) in report and digest(abc[0].weights) in report


def test_missing_bytes_cannot_be_overridden(gate, abc):
    (abc[0].path / WEIGHTS).unlink()
    assert "cannot be overridden" in gate.run("activate", "prod", abc[0], *OVERRIDE, status=1).text


def test_an_override_lasts_for_check_and_sync_but_covers_no_new_damage(gate, abc):
    flip(abc[0].path / WEIGHTS)
    gate.run("activate", "prod", abc[0], *OVERRIDE)
    assert "hotfix" in gate.run("slot", "check", "prod").text
    gate.run("slot", "sync", "prod")
    gate.run("activate", "prod", abc[1])
    gate.run("slot", "rollback", "prod", status=1)
    gate.run("slot", "rollback", "prod", *OVERRIDE)
    flip(gate.home / "slots/prod" / WEIGHTS, -2)
    gate.run("slot", "check", "prod", status=1)


def test_rollbacks_go_ever_further_back(gate, abc):
    a, b, c = abc
    for adapter in (a, b, a, a, c):
        gate.run("activate", "prod", adapter)
    for adapter in abc:
        shutil.rmtree(adapter.path)
    for adapter in (a, b, a):
        gate.run("slot", "rollback", "prod")
        assert served(gate) == adapter.weights
    assert "nothing to roll back" in gate.run("slot", "rollback", "prod", status=1).text
    gate.run("slot", "rollback", "prod", "--to", 5)
    assert served(gate) == c.weights
    gate.run("slot", "rollback", "prod")
    assert served(gate) == a.weights
    assert gate.json("slot", "show", "prod")["source"] == str(a)
    gate.run("slot", "rollback", "prod", "--to", 99, status=1)
    gate.run("audit", "verify")


def test_a_rollback_goes_through_the_gate_of_its_event(gate, abc):
    bare = make_adapter(gate.tmp / "bare", 9)
    policy = write(gate.tmp / "p.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 2}]\n")
    gate.run("activate", "prod", bare, "--expect", gate.run("fingerprint", bare).out.strip(), "--policy", policy)
    gate.run("activate", "prod", abc[0])
    policy.unlink()
    assert "gate.assert" in gate.run("slot", "rollback", "prod").text
    flip(stored(gate, digest(abc[0].weights)))
    assert WEIGHTS in gate.run("slot", "rollback", "prod", "--to", 2, status=1).text
    assert served(gate) == (bare / WEIGHTS).read_bytes()


def test_deactivation_removes_the_link_and_can_be_rolled_back(gate, abc):
    gate.run("activate", "prod", abc[0])
    for _ in range(2):
        gate.run("slot", "deactivate", "prod")
    assert len(events(gate)) == 2 and not (gate.home / "slots/prod").is_symlink()
    for command in ("path", "check", "stamp"):
        gate.run("slot", command, "prod", status=1)
    gate.run("slot", "rollback", "prod")
    assert served(gate) == abc[0].weights


def test_if_active_refuses_unless_that_is_live(gate, abc):
    gate.run("activate", "prod", abc[0], "--if-active", "none")
    gate.run("activate", "prod", abc[1], "--if-active", abc[2].id, *OVERRIDE, status=1)
    assert served(gate) == abc[0].weights
    gate.run("activate", "prod", abc[1], "--if-active", abc[0].id)


def test_racers_all_land_and_the_link_follows_the_last(gate, abc):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda adapter: gate.run("activate", "prod", adapter), abc * 2))
    log = events(gate)
    assert [event["sequence"] for event in log] == [1, 2, 3, 4, 5, 6]
    assert served(gate) == next(adapter.weights for adapter in abc if adapter.id == log[-1]["active"])
    with ThreadPoolExecutor(2) as pool:
        others = [adapter for adapter in abc if adapter.id != log[-1]["active"]]
        done = pool.map(lambda adapter: gate.run("activate", "prod", adapter, "--if-active", log[-1]["active"],
                                                 status=None), others)
    assert sorted(each.returncode for each in done) == [0, 1]


def test_the_next_command_mends_a_link_that_a_kill_left_behind(gate, abc):
    gate.run("activate", "prod", abc[0])
    link = gate.home / "slots/prod"
    earlier = os.readlink(link)
    gate.run("activate", "prod", abc[1])
    link.unlink()
    link.symlink_to(earlier)
    gate.run("store", "gc")
    gate.run("slot", "show", "prod")
    assert served(gate) == abc[1].weights


def test_check_sees_what_is_served_and_activation_repairs_it(gate, abc):
    gate.run("activate", "prod", abc[0])
    checkout = (gate.home / "slots/prod").resolve()
    checkout.chmod(0o755)
    write(checkout / "stray.py", "x")
    assert "stray.py" in gate.run("slot", "check", "prod", status=1).text
    gate.run("slot", "sync", "prod")
    gate.run("slot", "check", "prod")
    flip(checkout / WEIGHTS)
    assert WEIGHTS in gate.run("slot", "check", "prod", status=1).text
    flip(stored(gate, digest(abc[0].weights)))
    assert digest(abc[0].weights) in gate.run("store", "check", status=1).text
    gate.run("activate", "prod", abc[0])
    gate.run("slot", "check", "prod")
    gate.run("store", "check")


def swap(gate):
    first, second = event_file(gate, 1).read_bytes(), event_file(gate, 2).read_bytes()
    edit(gate, 1, lambda _: second)
    edit(gate, 2, lambda _: first)


def edit(gate, sequence, change):
    text = change(event_file(gate, sequence).read_bytes())
    event_file(gate, sequence).unlink()
    write(event_file(gate, sequence), text)


@pytest.mark.parametrize("tamper, words", [
    (lambda gate: edit(gate, 2, lambda text: text.replace(b'"actor":"', b'"actor":"x')), "event 2 is not the one"),
    (lambda gate: edit(gate, 3, lambda text: text.replace(b'"actor":"', b'"actor":"x')), "this home saw"),
    (lambda gate: edit(gate, 2, lambda text: text[:-1]), "event 2 is malformed"),
    (lambda gate: event_file(gate, 2).unlink(), "event 2 is missing"),
    (lambda gate: event_file(gate, 3).unlink(), "this home saw event 3"),
    (lambda gate: shutil.rmtree(gate.home / "store/slots/prod"), "this home saw event 3"),
    (swap, "in the place of"),
    (lambda gate: flip(stored(gate, json.loads(event_file(gate, 1).read_text())["report"])), "report of event 1"),
])
def test_audit_verify_finds_tampering(gate, abc, tamper, words):
    for adapter in abc:
        gate.run("activate", "prod", adapter)
    tamper(gate)
    assert words in gate.run("audit", "verify", status=1).text


def test_a_head_from_elsewhere_shows_a_cut_log_and_nothing_is_written_on_one(gate, abc):
    for adapter in abc:
        gate.run("activate", "prod", adapter)
    heads = [event["fingerprint"] for event in events(gate)]
    event_file(gate, 3).unlink()
    gate.run("activate", "prod", abc[0], status=1)
    assert not event_file(gate, 3).exists()
    shutil.rmtree(gate.home / "state")
    gate.run("audit", "verify", "prod", "--head", heads[0])
    assert "cut short" in gate.run("audit", "verify", "prod", "--head", heads[2], status=1).text


def test_the_log_answers_for_a_time(gate, abc):
    for adapter in abc:
        gate.run("activate", "prod", adapter)
    times = [event["time"] for event in events(gate)]
    assert gate.json("slot", "show", "prod", "--at", times[1])["active"] == abc[1].id
    assert gate.json("slot", "show", "prod", "--at", "2001-01-01")["active"] is None
    assert [event["sequence"] for event in events(gate, "--since", times[1], "--until", times[1])] == [2]
    assert len(events(gate, "--until", times[2][:10])) == 3
    gate.run("audit", "log", "--since", "yesterday", status=2)


def test_a_stored_tree_keeps_its_evidence_and_is_a_target(gate, abc):
    assert gate.run("store", "add", abc[0]).out == abc[0].id + "\n"
    gate.run("store", "get", abc[0].id, "--output", "restored")
    assert (gate.tmp / "restored" / WEIGHTS).read_bytes() == abc[0].weights
    assert "files.lock" in gate.run("activate", "prod", abc[0].id[:20]).text
    stored(gate, digest(abc[0].weights)).unlink()
    assert "missing from the store" in gate.run("activate", "other", abc[0].id, *OVERRIDE, status=1).text
    gate.run("verify", abc[1].id, status=2)
    gate.run("store", "get", abc[1].id, status=1)


def test_gc_keeps_what_is_served_and_every_object(gate, abc):
    for adapter in abc:
        gate.run("activate", "prod", adapter)
    write(gate.home / "tmp/.provgate-copies-killed/0", "left behind")
    objects = sorted((gate.home / "store/objects").rglob("*"))
    age_checkouts(gate.home)
    assert gate.json("store", "gc") == {"removed_leftovers": 1, "removed_checkouts": 2}
    assert sorted((gate.home / "store/objects").rglob("*")) == objects and served(gate) == abc[2].weights
    gate.run("slot", "rollback", "prod")
    assert served(gate) == abc[1].weights


def test_homes_share_a_store_and_each_verifies_for_itself(gate, abc):
    gate.configure("[store]\nurl = shared-store\n")
    other = gate.tmp / "other"
    gate.run("activate", "prod", abc[0])
    assert "slot sync" in gate.run("slot", "path", "prod", "--home", other, status=1).text
    gate.run("slot", "sync", "--home", other)
    assert served(gate, other) == abc[0].weights
    flip(other / "slots/prod" / WEIGHTS)
    gate.run("slot", "sync", "prod", "--home", other)
    assert served(gate, other) == abc[0].weights

    gate.run("activate", "prod", abc[1])
    name = digest(abc[1].weights)
    flip(gate.tmp / "shared-store/objects" / name[7:9] / name[9:])
    gate.run("slot", "sync", "--home", other, status=1)
    assert served(gate, other) == abc[0].weights
    gate.run("slot", "deactivate", "prod")
    gate.run("slot", "sync", "--home", other)
    assert not (other / "slots/prod").is_symlink()


def test_slots_whose_names_start_alike_are_all_listed(gate, abc):
    names = ["a", "a-b", "a.b", "a0", "ab"]
    for name in names:
        gate.run("activate", name, abc[0])
    shutil.rmtree(gate.home / "state")
    assert [slot["slot"] for slot in gate.json("slot", "list")["slots"]] == names


def test_a_store_of_another_format_is_not_touched(gate, abc):
    write(gate.home / "store/format", "2")
    assert "format `2`" in gate.run("activate", "prod", abc[0], status=2).text


@pytest.mark.parametrize("name", ["", "../x", "Prod", ".x", "a/b", "x" * 64])
def test_a_bad_slot_name_is_exit_2(gate, abc, name):
    assert "slot name" in gate.run("activate", name, abc[0], status=2).text


def test_a_target_that_stands_before_its_slot_is_pointed_out(gate, abc):
    advice = "the slot comes first: provgate activate prod TARGET"
    for target in abc[0], abc[0].path.name, abc[0].id:
        assert advice in gate.run("activate", target, "prod", status=2).text
    assert "comes first" not in gate.run("activate", "staging", "prod", status=2).text


def test_gc_in_a_home_that_holds_other_things_leaves_them(gate):
    theirs = [write(gate.home / name / "file", "x") for name in ("tmp/thesis", "tmp/provgate-source", "checkouts/repo")]
    assert gate.json("store", "gc") == {"removed_leftovers": 0, "removed_checkouts": 0}
    assert all(path.exists() for path in theirs)


@pytest.mark.parametrize("name", ["prod", "prod/file"])
def test_something_in_the_links_place_is_kept_and_nothing_is_logged(gate, abc, name):
    path = write(gate.home / "slots" / name, "theirs")
    assert "in the way" in gate.run("activate", "prod", abc[0], status=3).text
    assert path.read_text() == "theirs" and gate.json("audit", "log")["events"] == []


def test_a_link_to_a_removed_checkout_is_no_path_until_a_sync(gate, abc):
    gate.run("activate", "prod", abc[0])
    (gate.home / "checkouts").rename(gate.tmp / "gone")
    assert "slot sync" in gate.run("slot", "path", "prod", status=1).text
    gate.run("slot", "sync")
    assert served(gate) == abc[0].weights


def test_a_broken_slot_does_not_keep_the_others_from_syncing(gate, abc):
    gate.configure("[store]\nurl = shared-store\n")
    for slot in ("a", "prod"):
        gate.run("activate", slot, abc[0], "--home", "elsewhere")
    flip(gate.tmp / "shared-store/slots/a/000000000001")
    assert "slot a was altered" in gate.run("slot", "sync", status=1).text
    assert served(gate) == abc[0].weights


def test_a_plain_tree_is_stamped_as_its_own_model(gate, abc):
    gate.run("activate", "prod", abc[0])
    assert gate.json("slot", "stamp", "prod") == {"bundle_id": None, "model_fingerprint": abc[0].id}
    flip(stored(gate, abc[0].id))
    assert "damaged" in gate.run("slot", "stamp", "prod", status=1).text


def test_exclude_is_not_passed_over_for_a_stored_target(gate, abc):
    gate.run("store", "add", abc[0])
    smaller = gate.json("activate", "prod", abc[0].id, "--exclude", "*.json", status=1)
    assert smaller["report"]["targets"][0]["excluded"] == ["adapter_config.json"]
    assert smaller["event"]["subject"] != abc[0].id


def test_an_activation_clears_the_copies_of_a_killed_one(gate, abc):
    write(gate.home / "tmp/.provgate-copies-killed/0", "left behind")
    gate.run("activate", "prod", abc[0])
    assert not os.listdir(gate.home / "tmp")


def rewrite(gate, change):
    """Rewrites the log as `change` gives it, with a valid chain, and makes the home forget its head."""
    log = change([json.loads(path.read_text()) for path in sorted(event_file(gate, 1).parent.iterdir())])
    for path in event_file(gate, 1).parent, gate.home / "state":
        shutil.rmtree(path)
    previous = None
    for sequence, event in enumerate(log, 1):
        text = json.dumps({**event, "sequence": sequence, "previous": previous}, sort_keys=True, separators=(",", ":"))
        previous = digest(write(event_file(gate, sequence), text).read_bytes())


def a_busy_history(gate, abc):
    """A, B and repeats of B up to event 20; two releases that were rolled back; refusals from event 25."""
    a, b, c = abc
    for adapter in a, b, b:
        gate.run("activate", "prod", adapter)
    rewrite(gate, lambda log: log + log[-1:] * 16)
    gate.run("activate", "prod", b)
    for _ in range(2):
        gate.run("activate", "prod", c)
        gate.run("slot", "rollback", "prod")
    gate.run("activate", "prod", c, "--if-active", "none", status=1)
    rewrite(gate, lambda log: log + log[-1:] * 15)
    gate.run("activate", "prod", c, "--if-active", "none", status=1)


def test_showing_and_rolling_back_step_over_events_that_changed_nothing(gate, abc):
    a_busy_history(gate, abc)
    since = {event["sequence"]: event["since"] for event in events(gate) if "since" in event}
    assert since == {20: 2, 22: 2, 24: 2, 41: 24}
    gate.run("audit", "verify")
    for sequence in {*range(3, 41)} - {24}:
        edit(gate, sequence, lambda _: "unread")
    assert gate.json("slot", "show", "prod")["event"]["sequence"] == 24
    gate.run("slot", "rollback", "prod")
    assert served(gate) == abc[0].weights


def test_a_log_whose_events_have_no_since_gives_the_same_answers(gate, abc):
    a_busy_history(gate, abc)
    rewrite(gate, lambda log: [{key: event[key] for key in event.keys() - {"since"}} for event in log])
    assert gate.json("slot", "show", "prod")["event"]["sequence"] == 24
    gate.run("activate", "prod", abc[1])
    gate.run("slot", "rollback", "prod")
    assert served(gate) == abc[0].weights
    gate.run("audit", "verify")


@pytest.mark.parametrize("since", [0, 1, 3, 9])
def test_a_since_that_leads_elsewhere_is_an_altered_log(gate, abc, since):
    for adapter in abc[:2]:
        gate.run("activate", "prod", adapter)
    gate.run("activate", "prod", abc[2], "--if-active", "none", status=1)
    rewrite(gate, lambda log: [*log[:2], {**log[2], "since": since}])
    for command in ("slot", "show"), ("slot", "sync"), ("audit", "verify"):
        assert "what event 3 has live" in gate.run(*command, "prod", status=1).text


def test_a_clock_that_ran_ahead_does_not_hide_the_events_after_it(gate, abc):
    gate.run("activate", "prod", abc[0])
    years = [2001, 2002, 2003, 2099, 2005, 2006, 2007, 2008]
    rewrite(gate, lambda log: [{**log[0], "time": f"{year}-01-01T00:00:00.000000Z"} for year in years])
    found = [gate.json("slot", "show", "prod", "--at", f"{year}-06-01")["event"]["sequence"]
             for year in range(2001, 2009)]
    assert found == [1, 2, 3, 3, 5, 6, 7, 8]


def test_what_was_live_is_not_told_from_an_edited_log(gate, abc):
    for adapter in abc:
        gate.run("activate", "prod", adapter)
    edit(gate, 1, lambda text: text.replace(abc[0].id.encode(), abc[2].id.encode()))
    assert "was altered" in gate.run("slot", "show", "prod", "--at",
                                     json.loads(event_file(gate, 1).read_text())["time"], status=1).text


@pytest.mark.parametrize("length, gap", [(3, 1), (400, 1), (400, 100)])
def test_nothing_is_written_into_a_gap_after_the_head_that_the_home_saw(gate, abc, length, gap):
    gate.run("activate", "prod", abc[0])
    rewrite(gate, lambda log: log * (length + gap + 2))
    later = {path: path.read_bytes() for path in (event_file(gate, length + n + 1) for n in range(gap + 2))}
    for path in later:
        path.unlink()
    gate.run("slot", "show", "prod")
    for path in list(later)[gap:]:
        write(path, later[path])
    assert gate.json("activate", "prod", abc[1])["event"]["sequence"] == length + gap + 3
    assert f"event {length + 1} is missing" in gate.run("audit", "verify", status=1).text


def test_a_long_log_is_printed_whole_and_a_broken_one_is_never_a_document(gate, abc):
    gate.run("activate", "prod", abc[0])
    rewrite(gate, lambda log: [{**log[0], "reason": "x" * 20_000}] * 600)
    assert [event["sequence"] for event in events(gate)] == list(range(1, 601))
    event_file(gate, 590).unlink()
    text = gate.run("audit", "log", status=1)
    assert len(text.out.splitlines()) == 589 and "event 590 is missing" in text.text
    with pytest.raises(json.JSONDecodeError):
        gate.json("audit", "log", status=1)


def test_gc_prunes_the_mirror_to_what_the_slots_are_verified_from(gate, abc):
    gate.configure("[store]\nurl = shared-store\n")
    node = ("--home", gate.tmp / "node")
    for adapter in abc:
        gate.run("activate", "prod", adapter)
        gate.run("slot", "sync", *node)

    def mirrored():
        return {f"sha256:{path.parent.name}{path.name}" for path in gate.tmp.glob("node/mirror/objects/*/*")}

    before = mirrored()
    age_checkouts(node[1])
    assert gate.json("store", "gc", *node)["removed_from_mirror"] == len(before - mirrored())
    assert [digest(adapter.weights) in mirrored() for adapter in abc] == [False, False, True]
    kept = mirrored()
    gate.run("slot", "sync", *node)
    assert mirrored() == kept
    gate.run("slot", "rollback", "prod", *node)
    assert served(gate, node[1]) == abc[1].weights
    gate.run("slot", "deactivate", "prod", *node)
    age_checkouts(node[1])
    gate.run("store", "gc", *node)
    assert not mirrored()


@pytest.mark.parametrize("url", ["node/mirror", "shared-store"])
def test_gc_deletes_nothing_from_a_store_that_lies_in_the_place_of_the_mirror(gate, abc, url):
    gate.configure(f"[store]\nurl = {gate.tmp / url}\n")
    node = ("--home", gate.tmp / "node")
    gate.run("activate", "prod", abc[0])
    if url == "shared-store":
        node[1].mkdir()
        (node[1] / "mirror").symlink_to(gate.tmp / url)
    gate.run("activate", "prod", abc[1], *node)
    age_checkouts(node[1])
    gate.run("store", "gc", *node)
    gate.run("audit", "verify", *node)
    gate.run("slot", "rollback", "prod", *node)
    assert served(gate, node[1]) == abc[0].weights


def test_gc_keeps_a_mirrored_object_that_the_store_has_lost(gate, abc):
    gate.configure(f"[store]\nurl = {gate.tmp / 'shared-store'}\n")
    node = ("--home", gate.tmp / "node")
    for adapter in abc:
        gate.run("activate", "prod", adapter, *node)
    lost, safe = (f"objects/{digest(each.weights)[7:9]}/{digest(each.weights)[9:]}" for each in abc[:2])
    (gate.tmp / "shared-store" / lost).unlink()
    age_checkouts(node[1])
    gate.run("store", "gc", *node)
    assert (node[1] / "mirror" / lost).read_bytes() == abc[0].weights
    assert not (node[1] / "mirror" / safe).exists()


def test_a_directory_whose_path_is_not_utf8_is_activated_without_a_source(gate):
    model = gate.tmp / os.fsdecode(b"jos\xe9") / "model"
    write(model / "a.txt", b"a")
    gate.run("pin", model, "--quiet")
    gate.run("activate", "prod", model, "--quiet")
    shown = gate.json("slot", "show", "prod")
    assert shown["active"] and shown["source"] is None


def test_a_tree_of_many_files_is_checked_and_given_back_whole_or_not_at_all(gate):
    contents = {f"{i % 7}/{i}.txt": b"%d" % i for i in range(4200)}
    for name, content in contents.items():
        write(gate.tmp / "many" / name, content)
    tree = gate.run("store", "add", "many").out.strip()
    gate.run("store", "get", tree, "--output", "whole")
    assert {name: (gate.tmp / "whole" / name).read_bytes() for name in contents} == contents
    ends = [end(map(digest, contents.values())) for end in (min, max)]
    for fingerprint in ends:
        flip(stored(gate, fingerprint))
    checked = gate.json("store", "check", status=1)
    assert checked["objects"] == 4201 and [each["expected"] for each in checked["damaged"]] == ends
    assert "is damaged" in gate.run("store", "get", tree, "--output", "part", status=1).text
    assert not (gate.tmp / "part").exists()
