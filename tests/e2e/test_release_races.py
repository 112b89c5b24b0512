"""Promotions and revocations that race on several machines, and that are killed at each write."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from fault_fixtures import WRITES, Traced, needs_strace, sample
from release_fixtures import Release, events, machine, served
from support import digest, write
from test_faults import FAULTS, save


@pytest.fixture(params=["directory", "bucket"])
def shared(request, gate):
    """The configuration's lines for a store that several homes use."""
    url = request.getfixturevalue("bucket").url + "/store" if request.param == "bucket" else gate.tmp / "shared"
    gate.configure(f"[store]\nurl = {url}\n")
    return f"[store]\nurl = {url}\n"


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [done.result() for done in [pool.submit(job) for job in jobs]]


def test_every_slot_that_gets_a_release_as_it_is_revoked_is_named_or_never_serves_it(gate, shared):
    good, nodes = Release(gate, 0), {f"s{number}": machine(gate, f"node-{number}") for number in range(4)}

    def revoke_after(commands, release):
        """Lets the others get a little further each time."""
        for _ in range(commands):
            gate.run("slot", "list")
        return gate.json("revoke", release.id, "--reason", "bad")

    for turn in range(1, 4):
        bad = Release(gate, turn)
        gate.run("activate", "staging", bad)
        for slot, node in nodes.items():
            node.run("activate", slot, good)
        commands = [("promote", "staging", slot) if number % 2 else ("activate", slot, bad)
                    for number, slot in enumerate(nodes)]
        *changes, revoked = together(
            *(lambda node=node, command=command: node.run(*command, status=None)
              for node, command in zip(nodes.values(), commands)),
            lambda: revoke_after(turn - 1, bad))
        for (slot, node), change in zip(nodes.items(), changes):
            expected = {0: bad, 1: good}[change.returncode]
            assert served(node, slot) == expected.weights and events(gate, slot)[-1]["active"] == expected.id
            assert expected is good or slot in revoked["live"]
    gate.run("audit", "verify")


def test_racing_revocations_all_land_in_one_chain(gate, shared):
    subjects = [digest(bytes([number])) for number in range(6)]
    nodes = [machine(gate, f"node-{number}") for number in range(len(subjects))]
    together(*(lambda node=node, subject=subject: node.run("revoke", subject, "--reason", "bad")
               for node, subject in zip(nodes, subjects)))
    assert {each["subject"] for each in gate.json("revoke", "--list")["revocations"]} == set(subjects)
    assert gate.json("audit", "verify")["revocations"]["events"] == len(subjects)


def test_racing_promotions_never_put_a_worse_model_over_a_better_one(gate, shared):
    write(gate.tmp / "prod.yaml", "version: 1\nassert: [{file: eval.json, fact: /loss, max_rise: 0}]\n")
    gate.configure(shared + "[slot prod]\npolicy = prod.yaml\n")
    losses = {}
    for loss in range(6):
        release = Release(gate, loss, files={"eval.json": {"loss": loss}})
        gate.run("activate", f"from-{loss}", release)
        losses[release.id] = loss
    gate.run("promote", "from-5", "prod")
    nodes = [machine(gate, f"node-{loss}") for loss in range(5)]
    done = together(*(lambda node=node, loss=loss: node.run("promote", f"from-{loss}", "prod", status=None)
                      for loss, node in enumerate(nodes)))
    live = [losses[event["active"]] for event in events(gate)]
    assert live == sorted(live, reverse=True) and len(live) == 6
    assert {each.returncode for each in done} <= {0, 1} and live[-1] < 5
    gate.run("audit", "verify")


def promoting(gate):
    gate.run("activate", "prod", Release(gate, 1))
    gate.run("activate", "staging", Release(gate, 2))

    def state():
        gate.run("slot", "check", "prod")
        return served(gate), gate.json("slot", "show", "prod")["label"]

    return ("promote", "staging", "prod", "--label", "v2"), state


def revoking(gate, *more):
    release = Release(gate, 1)
    gate.run("activate", "prod", release)
    gate.run("revoke", digest(b"earlier"), "--reason", "bad")
    if more:
        gate.run("revoke", release.id, "--reason", "bad")
    return ("revoke", release.id, "--reason", "bad", *more), lambda: gate.run("slot", "check", status=None).returncode


def undoing(gate):
    return revoking(gate, "--undo")


def unbinding(gate):
    gate.configure("[slot prod]\npolicy = default\n")
    gate.run("activate", "prod", Release(gate, 1))
    gate.configure("")
    return ("slot", "unbind", "prod", "--reason", "over"), lambda: gate.json("slot", "show", "prod")["bound"]


@needs_strace
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("prepare", [promoting, revoking, undoing, unbinding])
def test_a_fault_at_any_write_changes_all_or_nothing_and_a_second_run_ends_it(gate, prepare, fault):
    command, state = prepare(gate)
    restore, traced, before = save(gate, ["home"]), Traced(gate, *command), state()
    points = traced.points(WRITES, lambda text: str(gate.tmp) in text and "O_RDONLY" not in text)
    after = state()
    assert before != after
    for point in sample(points, 2, prepare.__name__ + fault):
        print(point)
        restore()
        status = traced.run(point, FAULTS[fault])
        assert status in (0, -signal.SIGKILL if fault == "kill" else 3), traced.said
        gate.run("audit", "verify")
        assert state() in ((before, after) if status else (after,)), traced.said
        if state() == before:
            gate.run(*command)
        assert state() == after
