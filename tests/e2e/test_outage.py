"""A machine restarts its server while the bucket is down, and an idle watcher asks the bucket little."""

import subprocess
import time

import pytest
from bundle_fixtures import Project
from release_fixtures import WEIGHTS, Release, machine, served, signers
from s3_fixtures import error, wait_for
from signature_fixtures import Key
from support import PROVGATE, findings, flip, write

FAULTS = {"reset": "reset", "unavailable": error(503, "ServiceUnavailable")}


def take_down(gate, proxy, fault="reset"):
    gate.env["AWS_MAX_ATTEMPTS"] = "1"
    proxy.rule = lambda request: FAULTS[fault]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("how", ["activated", "synced", "bundle"])
def test_check_goes_by_what_the_home_holds_and_warns(gate, bucket, proxy, how, fault):
    key = Key(gate.tmp, "ci")
    if how == "bundle":
        gate.run("activate", "prod", Project(gate).pack())
    else:
        gate.run("activate", "prod", Release(gate, 1, key), "--policy", signers(gate, "signed.yaml", key))
    node = machine(gate, "node") if how == "synced" else gate
    if how == "synced":
        node.run("slot", "sync", "prod")
    stamp = node.run("slot", "stamp", "prod").out
    take_down(node, proxy, fault)
    for command in (("slot", "check", "prod"), ("slot", "check")):
        assert "store_unreachable" in [finding["code"] for finding in findings(node.json(*command))]
    node.run("slot", "path", "prod")
    assert node.run("slot", "stamp", "prod").out == stamp
    node.run("slot", "check", "other", status=3)
    flip(node.home / "slots/prod" / ("checkpoint/model.onnx" if how == "bundle" else WEIGHTS))
    node.run("slot", "check", "prod", status=1)


def test_a_revocation_that_the_home_has_seen_holds_in_an_outage(gate, bucket, proxy):
    release = Release(gate, 1)
    gate.run("activate", "prod", release)
    machine(gate, "security").run("revoke", release.id, "--reason", "bad")
    gate.run("slot", "check", "prod", status=1)
    take_down(gate, proxy)
    for command in (("slot", "check", "prod"), ("verify", release)):
        assert "revoked" in gate.run(*command, status=1).out
    assert "revocations could not be read" in gate.run("verify", Release(gate, 2)).out
    gate.run("activate", "prod", Release(gate, 3), status=3)


@pytest.mark.parametrize("home", ["absent", "present", "unwritable"])
def test_verify_honours_the_revocations_of_a_bucket_whatever_its_home(gate, bucket, proxy, home):
    bad, good, node = Release(gate, 1), Release(gate, 2), machine(gate, "node")
    gate.run("revoke", bad.id, "--reason", "bad")
    if home == "present":
        node.home.mkdir()
    if home == "unwritable":
        write(node.home / "state", "a file, since root may write to any directory")
    node.run("verify", bad, status=1)
    assert "revocations" not in node.run("verify", good).out
    assert node.home.exists() == (home != "absent")
    take_down(node, proxy)
    assert "could not be read" in node.run("verify", bad, status=1 if home == "present" else 0).out


def test_gc_deletes_the_notices_that_no_watcher_reads_any_more(gate, bucket, proxy):
    gate.run("activate", "prod", Release(gate, 1))
    recent = bucket.keys("store/notices/")
    for age in (7200, 10**6):
        bucket.put(f"store/notices/{int(time.time()) - age:012}.1.old", b"")
    proxy.rule = lambda request: error(403, "AccessDenied") if request.method == "DELETE" else None
    gate.run("store", "gc")
    proxy.rule = lambda request: None
    gate.run("store", "gc")
    assert len(recent) == 1 and bucket.keys("store/notices/") == recent


def test_an_idle_watcher_of_many_slots_asks_little_and_still_sees_a_change(gate, bucket, proxy):
    first, second, node = Release(gate, 1), Release(gate, 2), machine(gate, "node")
    gate.env.update(bucket.env)
    names = [f"s{number:02}" for number in range(12)]
    for name in names:
        gate.run("activate", name, first)

    def polls():
        return [at for at, request in enumerate(proxy.requests) if "notices" in request.target]

    watcher = subprocess.Popen([PROVGATE, "slot", "sync", "--watch", "--interval", "1"], env=node.env,
                               stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: len(polls()) >= 3)
        assert polls()[2] - polls()[1] <= 6 and all(served(node, name) == first.weights for name in names)
        for name in ("s00", "new"):
            gate.run("activate", name, second)
        changed = len(polls())
        wait_for(lambda: len(polls()) >= changed + 2)
        assert served(node, "s00") == served(node, "new") == second.weights
    finally:
        watcher.kill()
        watcher.wait()


def test_a_check_waits_only_once_for_a_bucket_that_hangs(gate, bucket, proxy):
    key = Key(gate.tmp, "ci")
    for slot in ("a", "b"):
        gate.run("activate", slot, Release(gate, 1, key), "--key", key.public)
    gate.configure(f"[store]\nurl = {bucket.url}/store\n[s3]\ntimeout = 2\n")
    gate.env["AWS_MAX_ATTEMPTS"] = "1"
    proxy.requests.clear()
    proxy.rule = lambda request: "stall"
    assert len(gate.json("slot", "check")["targets"]) == 2
    assert len(proxy.requests) == 1
