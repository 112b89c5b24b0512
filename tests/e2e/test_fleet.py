"""Machines with separate homes that share one bucket."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from s3_fixtures import error, object_key, wait_for
from signature_fixtures import Key
from support import PROVGATE, Gate, digest, make_adapter, write

WEIGHTS = "adapter_model.safetensors"
TOKENIZER = b"the same in every release\n" * 100


def machine(gate, name):
    """Another home and cache, with the same bucket and configuration."""
    other = Gate(gate.tmp / name)
    other.tmp.mkdir()
    other.env = {**gate.env, **other.env, "AWS_MAX_ATTEMPTS": "2"}
    return other


def release(gate, seed):
    model = make_adapter(gate.tmp / f"release-{seed}", seed)
    write(model / "tokenizer.txt", TOKENIZER)
    gate.run("pin", model)
    return model


def weights(directory):
    return (directory / WEIGHTS).read_bytes()


def served(node):
    slot = node.home / "slots/prod"
    return weights(slot) if slot.exists() else None


def events(bucket):
    return [json.loads(bucket.get(key)) for key in bucket.keys("store/slots/prod/")]


def fetches(proxy, content):
    key = object_key(digest(content))
    return [r for r in proxy.requests if r.target.endswith(key) and r.headers.get("range") != "bytes=0-0"]


def test_any_machine_changes_the_slot_and_the_others_follow(gate, bucket):
    first, second, node = release(gate, 1), release(gate, 2), machine(gate, "node")
    gate.run("activate", "prod", first)
    node.run("slot", "sync", "prod")
    assert served(node) == weights(first)
    node.run("activate", "prod", second)
    gate.run("slot", "sync", "prod")
    assert served(gate) == weights(second)
    gate.run("slot", "rollback", "prod")
    node.run("slot", "sync", "prod")
    assert served(node) == weights(first)
    node.run("slot", "deactivate", "prod")
    gate.run("slot", "sync", "prod")
    assert served(gate) is None and len(events(bucket)) == 4
    node.run("audit", "verify")


def test_sync_fetches_only_what_the_machine_lacks_and_only_once(gate, bucket, proxy):
    first, second, node = release(gate, 1), release(gate, 2), machine(gate, "node")
    gate.run("activate", "prod", first)
    node.run("slot", "sync", "prod")
    gate.run("activate", "prod", second)
    proxy.requests.clear()
    node.run("slot", "sync", "prod")
    assert served(node) == weights(second) and (node.home / "slots/prod/tokenizer.txt").read_bytes() == TOKENIZER
    assert len(fetches(proxy, weights(second))) == 1 and not fetches(proxy, TOKENIZER)
    node.run("slot", "sync", "prod")
    assert len(fetches(proxy, weights(second))) == 1
    assert {request.method for request in proxy.requests} <= {"GET", "HEAD"}


def test_each_machine_checks_the_signer_for_itself(gate, bucket):
    trusted, other = Key(gate.tmp, "trusted"), Key(gate.tmp, "other")
    node = machine(gate, "node")
    write(node.tmp / "prod.yaml",
          f"version: 1\nverifiers:\n  signature.signer: {{level: required, keys: [{trusted.public}]}}\n")
    node.configure(f"[store]\nurl = {bucket.url}/store\n[slot prod]\npolicy = prod.yaml\n")
    first, second = release(gate, 1), release(gate, 2)
    for model, key, status in ((first, trusted, 0), (second, other, 1)):
        gate.run("sign", model, "--key", key.private)
        gate.run("activate", "prod", model)
        node.run("slot", "sync", "prod", status=status)
        assert served(node) == weights(first)


def test_watch_follows_the_log_through_an_outage(gate, bucket, proxy):
    first, second, node = release(gate, 1), release(gate, 2), machine(gate, "node")
    gate.env.update(bucket.env)
    gate.run("activate", "prod", first)
    command = [PROVGATE, "slot", "sync", "prod", "--watch", "--interval", "1"]
    log = node.tmp / "watch.log"
    with open(log, "wb") as file, subprocess.Popen(command, env=node.env, stdout=file, stderr=file) as watcher:
        try:
            wait_for(lambda: served(node) == weights(first))
            proxy.rule = lambda request: error(503, "ServiceUnavailable")
            wait_for(lambda: "ServiceUnavailable" in log.read_text())
            gate.run("activate", "prod", second)
            assert served(node) == weights(first)
            proxy.rule = lambda request: None
            wait_for(lambda: served(node) == weights(second))
        finally:
            watcher.terminate()


def test_eight_racing_machines_each_land_one_event_and_end_on_the_same_bytes(gate, bucket):
    models = [release(gate, seed) for seed in range(8)]
    nodes = [machine(gate, f"node-{index}") for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: nodes[i].run("activate", "prod", models[i], env={"PROVGATE_ACTOR": str(i)}), range(8)))
        list(pool.map(lambda node: node.run("slot", "sync", "prod"), nodes))
    log = events(bucket)
    assert [event["sequence"] for event in log] == list(range(1, 9))
    assert sorted(int(event["actor"]) for event in log) == list(range(8))
    assert {served(node) for node in nodes} == {weights(models[int(log[-1]["actor"])])}
    gate.run("audit", "verify")


@pytest.mark.parametrize("scope, fault",
                         [("all", "reset"), ("weights", "cut"), ("weights", error(500, "InternalError"))],
                         ids=["down", "cut", "failing"])
def test_a_failing_bucket_changes_nothing(gate, bucket, proxy, scope, fault):
    first, second, node = release(gate, 1), release(gate, 2), machine(gate, "node")
    part = object_key(digest(weights(second))) if scope == "weights" else ""

    def rule(request):
        if part not in request.target:
            return None
        return "reset" if fault == "cut" and request.method == "PUT" else fault

    node.run("activate", "prod", first)
    proxy.rule = rule
    node.run("activate", "prod", second, status=3)
    assert served(node) == weights(first) and len(events(bucket)) == 1
    gate.run("activate", "prod", second, env=bucket.env)
    node.run("slot", "sync", "prod", status=3)
    assert served(node) == weights(first)
    proxy.rule = lambda request: None
    node.run("slot", "sync", "prod")
    assert served(node) == weights(second)


@pytest.mark.parametrize("damage", [
    lambda content: content[:-1] + b"?", lambda content: content[:-1], lambda content: content + b"?", None,
], ids=["changed", "short", "long", "deleted"])
def test_a_damaged_object_is_refused_until_it_is_added_again(gate, bucket, damage):
    first, second, node = release(gate, 1), release(gate, 2), machine(gate, "node")
    node.run("activate", "prod", first)
    gate.run("activate", "prod", second)
    key = object_key(digest(weights(second)))
    if damage:
        bucket.put(key, damage(weights(second)))
    else:
        bucket.delete(key)
    assert WEIGHTS in node.run("slot", "sync", "prod", status=1).text
    assert served(node) == weights(first)
    gate.run("store", "add", second)
    node.run("slot", "sync", "prod")
    assert served(node) == weights(second)


def test_slots_are_listed_without_reading_through_a_long_log(gate, bucket, proxy):
    model, names = release(gate, 1), ["a", "a-b", "a0", "b"]
    for name in names:
        gate.run("activate", name, model)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: bucket.put(f"store/slots/a/stray-{i}", b"x"), range(260)))
    proxy.requests.clear()
    assert [slot["slot"] for slot in machine(gate, "node").json("slot", "list")["slots"]] == names
    assert sum(request.target.partition("&start-after")[0].endswith("prefix=store%2Fslots%2F")
               for request in proxy.requests) == 2
