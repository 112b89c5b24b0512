"""Named tokens: their roles and slots, the actor of their events, and reading them again."""

import re
import subprocess

import pytest
from http_fixtures import FORM, HF, JSON, bearer, form, pack, serve, sized, token_section  # noqa: F401
from support import flip, make_adapter, write

GATE = "/v1/gate"
ROLES = ["read", "deploy", "admin"]
# Written out here, so that a new route cannot go without a decision. Every GET needs `read`.
NEEDS = {
    "read": [f"POST {GATE}/{path}" for path in ("verify", "check", "slots/{slot}/check", "trace", "datasets/find",
                                                "store/check")],
    "deploy": [
        "POST /v1/adapters/upload", "POST /v1/adapters/merge", "POST /v1/adapters/load",
        f"POST {HF}/sft/exports", f"POST {HF}/grpo/exports", f"POST {HF}/peft/imports/{{name}}",
        "POST /v1/eval/datasets/upload", f"POST {GATE}/store", f"POST {GATE}/bundles", f"POST {GATE}/datasets",
        *(f"POST {GATE}/slots/{{slot}}/{action}" for action in ("activate", "promote", "rollback", "sync")),
    ],
    "admin": [
        "POST /v1/adapters/unload", "DELETE /v1/adapters/{name}", f"DELETE {HF}/exports/{{name}}",
        "POST /v1/teachers", "DELETE /v1/teachers/{alias}", "DELETE /v1/eval/datasets/{name}",
        f"POST {GATE}/slots/{{slot}}/deactivate", f"POST {GATE}/slots/{{slot}}/unbind", f"POST {GATE}/revocations",
        f"POST {GATE}/store/prune", f"POST {GATE}/store/gc",
    ],
}


@pytest.fixture
def shared(gate, serve):
    """A server with a token named for each role, and `ci`, which may deploy to some slots. It calls as `admin`."""
    gate.settings = "".join(token_section(gate, role, role) for role in ROLES)
    gate.configure(gate.settings + token_section(gate, "ci", "deploy", "staging, cust-*"))
    server = serve()
    server.headers = bearer("admin")
    return server


def routes(server):
    paths = server.get("/openapi.json").expect(200)["paths"]
    return {(method.upper(), path): entry for path, methods in paths.items() for method, entry in methods.items()}


def test_every_route_is_open_to_its_role_and_above_and_says_so(shared):
    declared = {route: role for role, listed in NEEDS.items() for route in listed}
    table = routes(shared)
    assert {f"{method} {path}" for method, path in table if method != "GET"} == set(declared)
    assert table.pop(("GET", "/healthz"))["x-role"] == "none"
    for (method, path), entry in table.items():
        needed = "read" if method == "GET" else declared[f"{method} {path}"]
        assert entry["x-role"] == needed and {"token": [needed]} in entry["security"], path
        target = re.sub(r"\{\w+\}", "x", path)
        shared.request(method, target, None, {"Authorization": ""}).expect(401, "unauthorized")
        for role in ROLES:
            reply = shared.request(method, target, None, bearer(role))
            if ROLES.index(role) < ROLES.index(needed):
                reply.expect(403, "forbidden", f"needs the role {needed}")
            else:
                assert reply.status not in (401, 403), (role, method, path)


def test_every_route_that_changes_a_slot_is_held_to_the_tokens_slots(gate, shared):
    gate.configure(gate.settings + token_section(gate, "ci", "admin", "staging, cust-*"))
    shared.reload()
    changing = [path for (method, path), entry in routes(shared).items() if entry.get("x-changes-slot")]
    assert set(changing) == {"/v1/adapters/load", "/v1/adapters/unload"} | {
        path for method, path in routes(shared) if method == "POST" and "{slot}" in path and "check" not in path}
    for path in changing:
        for slot in ["prod", "staging2", "cust", "pro%64"]:
            shared.request("POST", path.format(slot=slot), None, bearer("ci")).expect(403, "forbidden", "only staging")
        for slot in ["staging", "cust-a"] if "{slot}" in path else []:
            assert shared.request("POST", path.format(slot=slot), None, bearer("ci")).status != 403


def test_an_admin_with_slots_changes_nothing_that_all_slots_share(gate, shared):
    gate.configure(gate.settings + token_section(gate, "ci", "admin", "staging"))
    shared.reload()
    shared.install("a")
    shared.load("a").expect(200)
    live = shared.get(GATE + "/slots/default").expect(200)["active"]
    shared.headers = bearer("ci")
    shared.post(GATE + "/revocations", {"fingerprint": live, "reason": "no"}).expect(403, "forbidden", "only staging")
    for method, path in map(str.split, NEEDS["admin"]):
        shared.request(method, re.sub(r"\{\w+\}", "x", path)).expect(403, "forbidden", "only staging")
    assert shared.get(GATE + "/revocations").expect(200)["revocations"] == []
    shared.post(GATE + "/slots/staging/promote", {"from": "default"}).expect(200)
    shared.post(GATE + "/slots/staging/deactivate", {}).expect(200)


def test_a_promotion_and_a_revocation_name_their_tokens(shared):
    shared.install("a")
    shared.load("a").expect(200)
    shared.headers = bearer("ci")
    shared.post(GATE + "/slots/cust-a/promote", {"from": "default", "allow_mismatch": True, "reason": "why not"}
                ).expect(403, "forbidden", "an override")
    event = shared.post(GATE + "/slots/cust-a/promote", {"from": "default"}).expect(200)["event"]
    shared.headers = bearer("admin")
    revoked = shared.post(GATE + "/revocations", {"fingerprint": event["active"], "reason": "bad"}).expect(200)
    assert (event["actor"], revoked["events"][0]["actor"]) == ("ci", "admin")


def test_events_name_the_token_that_asked(gate, serve):
    gate.configure("[server]\nslot = staging\n" + token_section(gate, "ci", "deploy", "staging") +
                   token_section(gate, "ana", "admin"))
    server = serve(env={"PROVGATE_TOKEN": "own", "PROVGATE_ACTOR": "the server"})
    server.headers = bearer("ci")
    server.install("a", seed=1)
    server.install("b", seed=2)
    server.load("a").expect(200)
    server.post(GATE + "/slots/staging/activate", {"adapter": "b"}).expect(200)
    server.headers = bearer("ana")
    server.post(GATE + "/slots/staging/rollback", {}).expect(200)
    server.post("/v1/adapters/unload", {}).expect(200)
    server.headers = {"Authorization": "Bearer own"}
    server.load("a").expect(200)
    events = gate.json("audit", "log", "staging")["events"]
    assert [event["actor"] for event in events] == ["ci", "ci", "ana", "ana", "the server"]


def test_only_an_admin_may_override(gate, shared):
    shared.install("a")
    flip(shared.dir / "a/adapter_model.safetensors", -4)
    shared.headers = bearer("deploy")
    override = {"allow_mismatch": True, "reason": "why not"}
    for reply in [shared.load("a", **override), shared.load("a", allow_quarantined=True),
                  shared.post(GATE + "/slots/prod/activate", {"adapter": "a", **override}),
                  shared.post(GATE + "/slots/prod/rollback", override)]:
        reply.expect(403, "forbidden", "an override needs the role admin")
    assert gate.json("audit", "log")["events"] == []
    shared.install("b")
    shared.load("b", allow_quarantined=False, allow_mismatch=None).expect(200)
    shared.headers = bearer("admin")
    assert shared.post(GATE + "/slots/prod/activate", {"adapter": "a", **override}).status != 403


def test_an_upload_is_forbidden_before_its_body_is_sent(shared):
    headers = {**FORM, **bearer("read"), "Content-Length": 1 << 30}
    shared.begin("POST", "/v1/adapters/upload", headers).reply().expect(403, "forbidden")


@pytest.mark.parametrize("text, line, says", [
    ("[token a]\nfile = absent\nrole = read", 2, "absent"),
    ("[token a]\nrole = read\nfile = empty", 3, "empty"),
    ("[token a]\nfile = good\nrole = deplyo", 3, "did you mean `deploy`"),
    ("\n[token a]\nfile = good", 2, "no `role`"),
    ("[token a]\nrole = read", 1, "no `file`"),
    ("[token a]\nfile = good\nrole = deploy\nslot = prod", 4, "did you mean `slots`"),
    ("[token a]\nfile = good\nrole = deploy\nslots = Prod", 4, "`Prod`"),
    ("[token a]\nfile = good\nrole = deploy\nslots = ,", 4, "names no slot"),
    ("[token a]\nfile = good\nrole = read\nslots = prod", 4, "sees every slot"),
    ("[token a]\nfile = good\nrole = read\n[token b]\nfile = good\nrole = admin", 5, "same as that of a"),
    ("[token]\nfile = good\nrole = read", 1, "token NAME"),
    ("[server]\ntoken_file = absent", 2, "absent"),
])
def test_a_faulty_token_stops_the_start_with_its_line(gate, text, line, says):
    write(gate.tmp / "good", "hunter2")
    write(gate.tmp / "empty", "\n")
    gate.configure(text)
    said = gate.run("serve", "--listen", "127.0.0.1:0", status=2, timeout=20).text
    assert f"provgate.ini:{line}: " in said and says in said and "hunter2" not in said


def test_sighup_changes_tokens_and_bindings_but_not_a_request_under_way(gate, shared):
    body = form(name="a", archive=pack(make_adapter(gate.tmp / "a")))
    upload = shared.begin("POST", "/v1/adapters/upload",
                          sized({**FORM, **bearer("ci"), "Expect": "100-continue"}, body))
    assert b" 100 " in upload.socket.recv(100)
    write(gate.tmp / "strict.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 1}]\n")
    gate.configure(gate.settings + token_section(gate, "new", "read") + "[slot default]\npolicy = strict.yaml\n")
    write(gate.tmp / "read.token", "rotated-secret")
    assert shared.reload().startswith("reloaded")
    upload.socket.sendall(body)
    upload.reply().expect(200)
    for name, status in [("ci", 401), ("read", 401), ("rotated", 200), ("new", 200)]:
        shared.get("/v1/adapters", bearer(name)).expect(status)
    shared.load("a").expect(409, "adapter_policy_refused", "adapter.rank")


@pytest.mark.parametrize("fault, says", [
    ("[token x]\nfile = absent\nrole = read", "absent"),
    ("nonsense", "key = value"),
    ("[slot prod]\npolicy = absent.yaml", "absent.yaml"),
    ("[server]\nmax_disk_bytes = plenty", "plenty"),
    (None, "provgate.ini"),
])
def test_a_faulty_reload_keeps_the_old_configuration(gate, shared, fault, says):
    gate.configure(gate.settings + (fault or ""))
    if not fault:
        (gate.tmp / "provgate.ini").unlink()
    assert re.match(f"kept the old configuration: .*{says}", shared.reload())
    assert b"\nprovgate_config_last_reload_successful 0\n" in shared.get("/metrics", bearer("ci")).body
    shared.request("POST", GATE + "/verify", "{}", {**JSON, "Authorization": ""}).expect(401)
    gate.configure(gate.settings)
    assert shared.reload().startswith("reloaded")
    assert b"\nprovgate_config_last_reload_successful 1\n" in shared.get("/metrics").body


def test_a_reload_cannot_leave_a_server_on_the_network_without_a_token(gate, serve):
    """The server has a network of its own, in which nothing can reach it."""
    gate.prefix = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*gate.prefix, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    gate.configure(token_section(gate, "ana", "admin"))
    server = serve(listen="0.0.0.0:0")
    gate.configure("")
    assert re.match("kept the old configuration: no token is left", server.reload())
