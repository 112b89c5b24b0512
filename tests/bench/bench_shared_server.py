"""A server that a team shares: the page's views over a long history, a scrape, and an upload over TLS."""

import json
import subprocess
from datetime import datetime, timedelta

from bench.bench_http import large_adapter, upload_command
from bench.harness import MIB, duration
from e2e.http_fixtures import Server, make_certificate
from support import digest, make_adapter, write

GATE = "/v1/gate"
EVENTS_A_SLOT = 100
RELEASES = 40


def write_history(bench, slots):
    """Every slot goes through the same releases, and every tenth event is a refusal. Gives their fingerprints."""
    def event(name, status=0):
        made = bench.gate.json("activate", "first", name, "--label", name, status=status)["event"]
        return {key: made[key] for key in made.keys() - {"fingerprint", "since"}}

    for number in range(RELEASES):
        write(make_adapter(bench.tmp / f"v{number}", seed=number) / "eval_results.json", {"eval_loss": number})
        bench.gate.run("pin", f"v{number}")
    releases = [event(f"v{number}") for number in range(RELEASES)]
    refusal = event(make_adapter(bench.tmp / "unpinned").name, status=1)
    for slot in slots:
        previous = active = None
        for sequence in range(1, EVENTS_A_SLOT + 1):
            kind = {**refusal, "active": active} if sequence % 10 == 5 else releases[sequence % RELEASES]
            time = datetime(2020, 1, 1) + timedelta(hours=sequence)
            text = json.dumps({**kind, "slot": slot, "sequence": sequence, "previous": previous,
                               "time": f"{time.isoformat()}.000000Z"}, sort_keys=True, separators=(",", ":")).encode()
            write(bench.gate.home / f"store/slots/{slot}/{sequence:012}", text)
            previous, active = digest(text), kind["active"]
    return [release["active"] for release in releases]


def views(bench):
    slots = [f"slot-{number:04}" for number in range(bench.scaled(1000))]
    releases = write_history(bench, slots)
    slot, new, old = slots[-1], releases[EVENTS_A_SLOT % RELEASES], releases[EVENTS_A_SLOT % RELEASES - 1]

    def history(release, reports, more=""):
        return [f"/releases/{release}/history?limit=50{more}", *[f"/slots/{slot}/events/{EVENTS_A_SLOT}"] * reports]

    def difference(a, b):
        return [f"/releases/{a}/diff/{b}", *history(a, 1, "&one_slot=true"), *history(b, 1, "&one_slot=true")]

    # No slot has had these, so the search for them goes through every slot.
    unused = [bench.gate.json("store", "add", make_adapter(bench.tmp / f"unused{number}", seed=RELEASES + number))
              ["fingerprint"] for number in range(2)]

    asked = {
        "all slots": ["/slots?limit=100"],
        "a slot": [f"/slots/{slot}", f"/slots/{slot}/events?limit=50"],
        "an event": [f"/slots/{slot}/events/5"],
        "a release that is live everywhere": [f"/releases/{new}", *history(new, 3)],
        "a difference": difference(old, new),
        "a difference of two that no slot has had": difference(*unused),
    }
    server = Server(bench.gate)
    connection = server.connect()

    def get(*paths):
        for path in paths:
            connection.request("GET", path)
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200, path

    try:
        bench.row(f"{len(slots)} slots, {len(slots) * EVENTS_A_SLOT} events: the first scrape",
                  duration(bench.once(lambda: get("/metrics"))))
        bench.row("  a later scrape", duration(bench.times(lambda: get("/metrics"))[0]))
        bench.row("  the first release's history", duration(bench.once(lambda: get(GATE + history(new, 0)[0]))))
        for view, paths in asked.items():
            [seconds] = bench.times(lambda: get(*(GATE + path for path in paths)))
            bench.row(f"  view of {view}", duration(seconds), "< 100 ms", seconds < 0.1)
    finally:
        connection.close()
        server.stop()


def uploads(bench):
    size = bench.scaled(512 * MIB)
    large_adapter(bench.tmp / "large", size)
    bench.once("tar -c large | gzip -1 > large.tar.gz")
    plain = Server(bench.gate)
    trusted = make_certificate(bench.tmp)
    bench.gate.configure("[server]\ntls_certificate = server.pem\ntls_key = server.key\n")
    secure = Server(bench.gate, trusts=trusted)

    def clear():
        plain.exchange("DELETE", "/v1/adapters/large")
        subprocess.run(["sync", "-f", bench.tmp], check=True)

    try:
        bench.compare(f"upload {size // MIB} MiB over TLS", [*upload_command(secure, "large"), "--cacert", trusted],
                      upload_command(plain, "large"), goal=0.8, peer_name="plain HTTP", prepare=clear, runs=3)
    finally:
        plain.stop()
        secure.stop()
    bench.gate.configure("")


def run(bench):
    uploads(bench)
    views(bench)
