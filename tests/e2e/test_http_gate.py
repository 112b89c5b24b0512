"""The routes under /v1/gate/."""

import threading

from http_fixtures import pack, serve, server  # noqa: F401
from support import flip, make_adapter, write

GATE = "/v1/gate"
PROD = GATE + "/slots/prod"


def stored(server, name, **options):
    server.install(name, **options)
    return server.post(GATE + "/store", {"adapter": name}).expect(200)["fingerprint"]


def test_a_slot_is_switched_rolled_back_checked_and_audited(server):
    first = stored(server, "a", seed=1)
    server.install("b", seed=2)
    server.get(PROD).expect(404, "slot_not_found")
    server.post(PROD + "/activate", {"target": first}).expect(200)
    second = server.post(PROD + "/activate", {"adapter": "b", "if_active": first}).expect(200)["event"]["active"]
    server.post(PROD + "/activate", {"adapter": "a", "if_active": first}).expect(409, "refused")
    assert server.get(PROD).expect(200)["active"] == second
    assert server.post(PROD + "/rollback", {"reason": "worse"}).expect(200)["event"]["active"] == first
    assert server.request("POST", PROD + "/check").expect(200)["verdict"] == "pass"
    server.request("POST", PROD + "/sync").expect(200)
    assert [each["slot"] for each in server.get(GATE + "/slots").expect(200)["slots"]] == ["prod"]
    server.post(PROD + "/deactivate", {}).expect(200)
    events = server.get(GATE + "/audit?slot=prod&since=2020-01-01T00:00:00%2B01:00").expect(200)["events"]
    assert [event["outcome"] for event in events] == ["activated", "activated", "refused", "activated", "deactivated"]
    assert server.get(GATE + "/audit?until=2020-01-01").expect(200)["events"] == []
    server.get(GATE + "/audit?sinse=2020-01-01").expect(400, "invalid_request", "sinse")
    server.get(GATE + "/audit/verify").expect(200)
    flip(server.gate.home / "store/slots/prod/000000000002", 30)
    assert server.get(GATE + "/audit/verify").status == 409


def test_a_rollback_and_a_deactivation_need_no_body(server):
    first, second = stored(server, "a", seed=1), stored(server, "b", seed=2)
    for target in (first, second):
        server.post(PROD + "/activate", {"target": target}).expect(200)
    server.request("POST", PROD + "/rollback", '{"to": 1}').expect(415)
    assert server.request("POST", PROD + "/rollback").expect(200)["event"]["active"] == first
    assert server.request("POST", PROD + "/deactivate").expect(200)["event"]["active"] is None


def test_a_condition_in_the_query_of_a_post_is_refused_and_not_ignored(server):
    first = stored(server, "a")
    server.post(PROD + "/activate?trace=1", {"target": first}).expect(200)
    server.request("POST", PROD + "/deactivate?if_active=none").expect(422, "invalid_request",
                                                                       "`if_active` in the query")
    assert server.get(PROD).expect(200)["active"] == first


def test_an_altered_adapter_is_refused_with_its_report_whatever_is_expected(server):
    server.install("a")
    assert server.post(GATE + "/verify", {"adapter": "a"}).expect(200)["verdict"] == "pass"
    flip(server.dir / "a/adapter_model.safetensors")
    assert server.post(GATE + "/verify", {"adapter": "a"}).expect(409, "refused")["verdict"] == "refuse"
    server.post(GATE + "/store", {"adapter": "a"}).expect(409, "refused")
    assert server.post(PROD + "/activate", {"adapter": "a"}).expect(409, "refused")["event"]["active"] is None
    altered = server.gate.run("fingerprint", server.dir / "a").out.strip()
    server.post(PROD + "/activate", {"adapter": "a", "expect": altered}).expect(409, "fingerprint_mismatch")


def test_only_the_bytes_that_passed_are_stored(server):
    adapter = make_adapter(server.dir / "by-hand")
    server.gate.run("pin", adapter)
    pinned = server.gate.run("fingerprint", adapter).out.strip()
    over = threading.Event()

    def rewrite():
        while not over.wait(0.004):
            flip(adapter / "adapter_model.safetensors", -4)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        replies = [server.post(GATE + "/store", {"adapter": "by-hand"}) for _ in range(60)]
    finally:
        over.set()
        writer.join()
    assert {reply.json["fingerprint"] for reply in replies if reply.status == 200} <= {pinned}
    assert {reply.status for reply in replies} <= {200, 409}


def test_a_target_is_never_a_path(server):
    source = server.install("a")
    server.gate.run("pin", source)
    (server.gate.tmp / "sha256:abcd").symlink_to(source)
    for route in [GATE + "/verify", PROD + "/activate"]:
        for target in [str(source), "made/a", "fs://" + str(source)]:
            server.post(route, {"target": target}).expect(422, "invalid_request", "stored fingerprint")
        for target in ["sha256:abcd", "sha256:abcd/."]:
            assert server.post(route, {"target": target}).status in (400, 404), target
        server.post(route, {"target": "sha256:" + "0" * 64}).expect(404)
        server.post(route, {"adapter": "../made/a"}).expect(400, "invalid_adapter_name")
        server.post(route, {"adapter": "none"}).expect(404, "adapter_not_found")
        server.post(route, {}).expect(422, "invalid_request")
    recipe = {"checkpoint": str(source), "eval_report": {}}
    server.post(GATE + "/bundles", recipe).expect(422, "recipe_invalid", "not a path")
    server.post(GATE + "/slots/a%2Fb/activate", {"adapter": "a"}).expect(400, "invalid_slot_name")


def test_a_caller_cannot_weaken_the_policy(gate, serve):
    write(gate.tmp / "strict.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 1}]\noverride: forbidden\n")
    gate.configure("[slot prod]\npolicy = strict.yaml\n[server]\nslot = prod\n")
    server = serve()
    server.install("a")
    for member in [{"policy": "default"}, {"exclude": ["*"]}, {"lock": "x"}, {"with": ["a=b"]}, {"key": ["k"]},
                   {"override_only": ["files.weights"]}, {"installed_as": "x"}, {"slot": "other"}]:
        server.post(PROD + "/activate", {"adapter": "a", **member}).expect(422, "invalid_request")
        server.post(PROD + "/rollback", member).expect(422, "invalid_request")
        server.load("a", **member).expect(409, "adapter_policy_refused")
    server.post(PROD + "/activate", {"adapter": "a", "allow_mismatch": True, "reason": "x"}).expect(409, "refused")


def test_verify_gives_the_verdict_of_the_servers_load_or_of_the_slot_it_names(gate, serve):
    write(gate.tmp / "strict.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 1}]\n")
    gate.configure("[slot prod]\npolicy = strict.yaml\n[server]\nslot = prod\n")
    server = serve()
    for subject in [{"target": stored(server, "a")}, {"adapter": "a"}]:
        assert "strict" in server.post(GATE + "/verify", subject).expect(409, "refused")["policy"]["name"]
        server.post(GATE + "/verify", {**subject, "slot": "dev"}).expect(200)
        server.post(GATE + "/verify", {**subject, "slot": "a/b"}).expect(400, "invalid_slot_name")
    assert gate.json("audit", "log")["events"] == []
    server.load("a").expect(409, "adapter_policy_refused")


def test_what_the_policy_excludes_is_neither_stored_nor_activated(gate, serve):
    write(gate.tmp / "lean.yaml", "version: 1\nexclude: [checkpoint-*]\n")
    gate.configure("policy = lean.yaml\n[slot whole]\npolicy = default\n")
    server = serve()
    lean = gate.run("fingerprint", make_adapter(server.dir / "by-hand")).out.strip()
    gate.run("pin", server.dir / "by-hand")
    make_adapter(server.dir / "by-hand/checkpoint-1")
    server.upload("uploaded", pack(server.dir / "by-hand")).expect(200)
    for name in ["by-hand", "uploaded"]:
        assert server.post(GATE + "/store", {"adapter": name}).expect(200)["fingerprint"] == lean
    make_adapter(gate.tmp / "made/a/checkpoint-1")
    server.install("a")
    active = [server.post(f"{GATE}/slots/{slot}/activate", {"adapter": "a"}).expect(200)["event"]["active"]
              for slot in ["prod", "whole"]]
    assert active == [lean, gate.run("fingerprint", server.dir / "a", "--policy", "default").out.strip()]


def test_an_adapter_activated_on_the_servers_slot_is_the_loaded_one(server):
    server.install("a")
    server.post(GATE + "/slots/default/activate", {"adapter": "a"}).expect(200)
    assert server.listing()["active"] == "a"
    server.delete("/v1/adapters/a").expect(409, "adapter_active")


def test_datasets_bundles_and_traces(server):
    model, data = stored(server, "a", seed=1), stored(server, "b", seed=2)
    request = {"cursors": {"events": 7}, "schema_contract": {"version": 1}}
    server.post(GATE + "/datasets/find", request).expect(404, "dataset_not_found")
    first, again = (server.post(GATE + "/datasets", request | {"data": data}).expect(200) for _ in range(2))
    assert (first["existed"], again["existed"], again["fingerprint"]) == (False, True, first["fingerprint"])
    assert server.post(GATE + "/datasets/find", request).expect(200)["fingerprint"] == first["fingerprint"]
    server.post(GATE + "/datasets", request | {"data": model}).expect(409, "dataset_not_reproducible")
    server.get(f"{GATE}/datasets/{first['fingerprint']}").expect(200)

    recipe = {"checkpoint": model, "dataset": first["fingerprint"], "eval_report": {}}
    one, two = (server.post(GATE + "/bundles", recipe | {"run_config": {"seed": seed}}).expect(200)["fingerprint"]
                for seed in (7, 8))
    failed = {"gates": [{"name": "auc", "severity": "blocking", "passed": False}]}
    server.post(GATE + "/bundles", recipe | {"eval_report": failed}).expect(409, "gate_failed", "auc")
    assert model in str(server.get(f"{GATE}/bundles/{one}").expect(200))
    assert "run_config/seed" in str(server.get(f"{GATE}/bundles/{one}/diff/{two}").expect(200))
    server.get(f"{GATE}/bundles/sha256:{'0' * 64}").expect(404)

    server.post(PROD + "/activate", {"target": one}).expect(200)
    stamp = server.get(PROD + "/stamp").expect(200)
    assert stamp == {"bundle_id": one, "model_fingerprint": model}
    trace = server.post(GATE + "/trace", stamp | {"event_cursor": 9}).expect(200)
    assert trace["dataset_cursors"] == {"events": 7} and trace["live"][0]["slot"] == "prod"
    server.post(GATE + "/trace", stamp | {"model_fingerprint": data}).expect(409, "model_mismatch")


def test_verify_refuses_what_a_load_refuses_under_any_policy(gate, serve):
    write(gate.tmp / "lenient.yaml", "version: 1\nverifiers: {adapter.canary: advisory}\n")
    gate.configure("[slot *]\npolicy = lenient.yaml\n")
    server = serve()
    write(make_adapter(server.dir / "held") / "adapter_canary_status.json", "damaged")
    write(server.dir / "other/notes.txt", "no adapter")
    for name, code in [("held", "adapter_quarantined"), ("other", "adapter_layout_invalid")]:
        gate.run("pin", server.dir / name)
        assert server.load(name).json["error"]["code"] == code
        server.post(GATE + "/verify", {"adapter": name}).expect(409, code)
        server.post(GATE + "/verify", {"adapter": name, "slot": "default"}).expect(409, code)
        server.post(GATE + "/verify", {"adapter": name, "slot": "dev"}).expect(200)


def test_a_history_can_stop_at_the_first_slot_that_has_had_the_release(server):
    server.install("a", seed=1)
    server.install("b", seed=2)
    for slot, adapter in [("s1", "b"), ("s3", "a"), ("s2", "a"), ("s4", "a")]:
        event = server.post(f"{GATE}/slots/{slot}/activate", {"adapter": adapter}).expect(200)["event"]
    history = f"{GATE}/releases/{event['active']}/history"
    assert server.get(history).expect(200)["total"] == 3
    assert [each["slot"] for each in server.get(history + "?one_slot=true").expect(200)["live"]] == ["s2"]
