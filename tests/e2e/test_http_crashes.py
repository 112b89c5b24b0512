"""Restarts, kill -9 and races: nothing is half published, and what is live stays."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from adapter_fixtures import content_revision
from hf_trl_fixtures import Site, envelope_of
from http_fixtures import FORM, GZIP, HF, JSON, files, form, pack, serve, server, sized, until  # noqa: F401
from runtime_fixtures import HANG, vllm  # noqa: F401
from support import flip, make_adapter
from test_http_kiln import sources, trained

LARGE = {"rank": 8, "width": 65536}


def names(server):
    return [each["name"] for each in server.listing()["available"]]


def upload_request(server):
    return "/v1/adapters/upload", FORM, form(name="new", archive=pack(make_adapter(server.gate.tmp / "new", **LARGE)))


def import_request(server):
    return HF + "/peft/imports/new", GZIP, envelope_of(trained(server, "e"), "new")


def merge_request(server):
    for seed, name in enumerate("ab"):
        server.install(name, seed=seed, **LARGE)
    body = {"output_name": "new", "mode": "ties", "sources": sources(a=0.5, b=0.5)}
    return "/v1/adapters/merge", JSON, json.dumps(body).encode()


def test_what_is_loaded_survives_a_restart_on_the_same_port_as_the_verified_bytes(server):
    source = server.install("a")
    server.load("a").expect(200)
    server.listen = f"127.0.0.1:{server.port}"
    flip(server.dir / "a/adapter_model.safetensors")
    for end in (server.stop, server.kill):
        end()
        server.start()
        identity = server.listing()["loaded_adapter_identity"]
        assert identity == {"name": "a", "content_revision": content_revision(source)}
    assert files(server.gate.home / "slots/default") == files(source)
    server.load("a", reload=True).expect(409, "adapter_policy_refused")


@pytest.mark.parametrize("make", [upload_request, import_request])
def test_a_kill_while_a_body_arrives_publishes_nothing(gate, serve, make):
    Site(gate)
    server = serve()
    path, headers, body = make(server)
    with server.begin("POST", path, sized(headers, body), body[:-1]).socket:
        until(server.staged)
        server.kill()
    server.start()
    assert names(server) == [] and not server.staged()
    assert server.request("POST", path, body, headers).status < 300


@pytest.mark.parametrize("make", [upload_request, import_request, merge_request])
def test_a_kill_at_each_step_of_publishing_leaves_all_or_nothing(gate, serve, make):
    Site(gate)
    server = serve()
    path, headers, body = make(server)
    assert server.request("POST", path, body, headers).status < 300
    weights = (server.dir / "new/adapter_model.safetensors").read_bytes()
    server.delete("/v1/adapters/new").expect(200)
    for sign in [".*-*", ".*-*/*/adapter_model.safetensors", ".*/new*", "new"]:
        def reached():
            try:
                return (server.dir / "new").exists() or any(server.dir.glob(sign))
            except FileNotFoundError:
                return False

        with server.begin("POST", path, sized(headers, body), body).socket:
            until(reached, pause=0)
            server.kill()
        server.start()
        assert not server.staged()
        if "new" not in names(server):
            assert server.request("POST", path, body, headers).status < 300
        assert (server.dir / "new/adapter_model.safetensors").read_bytes() == weights
        server.post("/v1/gate/verify", {"adapter": "new"}).expect(200)
        server.delete("/v1/adapters/new").expect(200)


@pytest.mark.parametrize("call, live", [("load_lora_adapter", "old"), ("unload_lora_adapter", "new")])
def test_a_kill_on_either_side_of_a_loads_event_leaves_one_whole_adapter_live(gate, serve, vllm, call, live):
    gate.configure(vllm.section("default"))
    server = serve()
    made = {name: server.install(name, seed=seed) for seed, name in enumerate(["old", "new"])}
    server.load("old").expect(200)
    vllm.calls.clear()
    vllm.faults[call] = HANG
    body = b'{"name":"new"}'
    with server.begin("POST", "/v1/adapters/load", sized(JSON, body), body).socket:
        until(lambda: call in vllm.calls)
        server.kill()
    vllm.faults.clear()
    server.start()
    assert server.listing()["active"] == live
    assert files(gate.home / "slots/default") == files(made[live])
    server.get("/v1/gate/audit/verify").expect(200)
    server.load("new").expect(200)


def test_of_racing_uploads_to_one_name_exactly_one_wins_whole(server):
    made = [make_adapter(server.gate.tmp / f"s{seed}", seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        statuses = [reply.status for reply in pool.map(lambda source: server.upload("a", pack(source)), made)]
    assert sorted(statuses) == [200] + [409] * 7
    assert files(server.dir / "a") == files(made[statuses.index(200)])
    server.load("a").expect(200)


def test_racing_load_delete_and_upload_never_delete_what_is_live(server):
    rng, archives = random.Random(3), [pack(make_adapter(server.gate.tmp / f"s{seed}", seed)) for seed in range(2)]
    for _ in range(12):
        server.upload("a", archives[0])
        moves = [lambda: server.load("a"), lambda: server.delete("/v1/adapters/a"),
                 lambda: server.upload("a", archives[1]), server.listing,
                 lambda: server.post("/v1/gate/slots/default/activate", {"adapter": "a"})]
        with ThreadPoolExecutor(5) as pool:
            running = {move: pool.submit(move) for move in rng.sample(moves, len(moves))}
        load, delete, upload, _, activate = (running[move].result() for move in moves)
        assert {load.status, activate.status} <= {200, 404} and {delete.status, upload.status} <= {200, 409}
        assert (server.listing()["active"] == "a") == (200 in (load.status, activate.status))
        if 200 in (load.status, activate.status):
            assert files(server.dir / "a") == files(server.gate.home / "slots/default")
        server.request("POST", "/v1/adapters/unload").expect(200)
        server.delete("/v1/adapters/a")
    server.get("/v1/gate/audit/verify").expect(200)
