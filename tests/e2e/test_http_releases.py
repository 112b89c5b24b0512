"""The routes of promotion, revocation and history."""

from http_fixtures import serve, server  # noqa: F401
from release_fixtures import Release
from signature_fixtures import Key

GATE = "/v1/gate"


def test_a_release_is_promoted_revoked_and_looked_up(gate, server):
    release, key = Release(gate, 1), Key(gate.tmp, "ci")
    gate.run("store", "add", release)
    server.post(f"{GATE}/slots/staging/activate", {"target": release.id, "label": "v1"}).expect(200)
    server.post(f"{GATE}/slots/prod/promote", {"from": "nowhere"}).expect(404, "slot_not_found")
    server.post(f"{GATE}/slots/prod/promote", {"from": "staging", "policy": "ci"}).expect(422)
    assert server.post(f"{GATE}/slots/prod/promote", {"from": "staging"}).expect(200)["event"]["label"] == "v1"
    assert len(server.request("POST", f"{GATE}/check").expect(200)["targets"]) == 2
    server.post(f"{GATE}/slots/prod/unbind", {"reason": "none was there"}).expect(200)

    server.post(f"{GATE}/revocations", {"key": str(key.public), "reason": "a path"}).expect(422)
    server.post(f"{GATE}/revocations", {"key_id": key.hint, "reason": "lost"}).expect(200)
    revoked = server.post(f"{GATE}/revocations", {"fingerprint": release.id, "reason": "bad"}).expect(200)
    assert revoked["live"] == ["prod", "staging"]
    assert [each["kind"] for each in server.get(f"{GATE}/revocations").expect(200)["revocations"]] == ["key", "release"]
    server.post(f"{GATE}/slots/dev/promote", {"from": "prod"}).expect(409, "refused")
    server.request("POST", f"{GATE}/check").expect(409, "refused")

    server.post(f"{GATE}/slots/prod/deactivate", {}).expect(200)
    history = server.get(f"{GATE}/releases/{release.id}/history").expect(200)
    assert [(each["slot"], each["until"] is None) for each in history["live"]] == [("staging", True), ("prod", False)]
    assert history["revoked"]["reason"] == "bad"
    short = server.get(f"{GATE}/releases/{release.id[:15]}/history?limit=1").expect(200)
    assert (short["live"], short["total"]) == (history["live"][:1], 2)
    server.post(f"{GATE}/revocations", {"fingerprint": release.id, "undo": True}).expect(200)
    server.post(f"{GATE}/revocations", {"fingerprint": release.id, "undo": True}).expect(404, "revocation_not_found")


def test_events_come_in_pages_newest_first(gate, server):
    release, events = Release(gate, 1), f"{GATE}/slots/prod/events"
    for _ in range(4):
        gate.run("activate", "prod", release)
    gate.run("activate", "prod", release, "--if-active", "none", status=1)
    first = server.get(f"{events}?limit=3").expect(200)
    rest = server.get(f"{events}?limit=3&before={first['next']}").expect(200)
    assert [[event["sequence"] for event in page["events"]] for page in (first, rest)] == [[5, 4, 3], [2, 1]]
    assert rest["next"] is None and first["events"][0]["cause"].startswith("gate.slot: ")
    assert server.get(f"{events}/5").expect(200)["report"]["verdict"] == "refuse"
    server.get(f"{events}/6").expect(404, "event_not_found")
    for wrong in ("/five", "?limit=0"):
        server.get(events + wrong).expect(400, "invalid_request")
