"""What Prometheus learns of the slots, from the server and from a watcher; and the example alerts."""

import re
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest
from http_fixtures import bearer, serve, server, token_section, until  # noqa: F401
from support import PROVGATE, SOURCE, flip, make_adapter, write

EXAMPLES = SOURCE / "docs/examples/prometheus"
WEIGHTS = "adapter_model.safetensors"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def fetch(url, headers=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers or {}), timeout=60) as reply:
        return reply.read().decode()


def scrape(url, headers=None):
    """The samples, by their names without `provgate_`."""
    lines = [line.removeprefix("provgate_").rpartition(" ") for line in fetch(url + "/metrics", headers).splitlines()]
    return {name: float(value) for name, _, value in lines if not name.startswith("#")}


def pinned(gate, name, seed=0):
    return gate.json("pin", make_adapter(gate.tmp / name, seed))["fingerprint"]


@contextmanager
def watcher(gate, *arguments):
    command = [PROVGATE, "slot", "sync", *arguments, "--watch", "--interval=1", "--metrics=127.0.0.1:0", "--home=node"]
    with subprocess.Popen(command, env=gate.env, cwd=gate.tmp, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stdout.readline()
            assert greeting.startswith("listening on ")
            yield greeting.split()[-1]
        finally:
            process.terminate()


def test_a_slot_is_followed_from_activation_to_revocation(gate, server):
    first = pinned(gate, "a")
    gate.run("activate", "prod", "a", "--label", 'v"1\\')
    seen = scrape(server.url)
    assert seen[f'slot_live_info{{slot="prod",fingerprint="{first}",label="v\\"1\\\\"}}'] == 1
    assert 0 <= time.time() - seen['slot_live_since_timestamp_seconds{slot="prod"}'] < 120
    assert [seen[f'slot_{name}{{slot="prod"}}'] for name in ("in_sync", "overridden", "revoked")] == [1, 0, 0]
    assert 'slot_last_check_success{slot="prod"}' not in seen

    gate.run("slot", "check", "prod")
    seen = scrape(server.url)
    assert seen['slot_last_check_success{slot="prod"}'] == 1
    assert 0 <= time.time() - seen['slot_last_check_timestamp_seconds{slot="prod"}'] < 120
    write(gate.tmp / "other.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 1}]\n")
    gate.run("slot", "check", "prod", "--policy", "./other.yaml", status=1)
    assert scrape(server.url)['slot_last_check_success{slot="prod"}'] == 1
    flip(gate.home / "slots/prod" / WEIGHTS, -4)
    server.post("/v1/gate/slots/prod/check", {}).expect(409)
    assert scrape(server.url)['slot_last_check_success{slot="prod"}'] == 0

    second = pinned(gate, "b", seed=1)
    gate.run("activate", "prod", "b", "--policy", "./other.yaml", "--allow-mismatch", "--reason", "r")
    gate.run("revoke", second, "--reason", "r")
    seen = scrape(server.url)
    assert [seen[f'slot_{name}{{slot="prod"}}'] for name in ("overridden", "revoked")] == [1, 1]
    assert 'slot_last_check_success{slot="prod"}' not in seen
    gate.run("slot", "deactivate", "prod")
    assert [name for name in scrape(server.url) if "live" in name] == []


def test_refusals_are_counted_by_verifier_across_restarts(gate, serve):
    def refusals(server):
        return {name.split('"')[3]: value for name, value in scrape(server.url).items() if "refusals" in name}

    pinned(gate, "a")
    flip(gate.tmp / "a" / WEIGHTS, -4)
    gate.run("activate", "prod", "a", status=1)
    server = serve()
    assert refusals(server)["files.lock"] == 1 and "files.no-pickle" not in refusals(server)
    gate.run("activate", "prod", "a", status=1)
    assert refusals(server)["files.lock"] == 2
    assert refusals(serve()) == refusals(server)


def test_a_broken_log_hides_no_other_slot(gate, server):
    pinned(gate, "a")
    for slot in ("broken", "sound"):
        gate.run("activate", slot, "a")
    flip(gate.home / "store/slots/broken/000000000001")
    seen = scrape(server.url)
    assert [seen[f'slot_readable{{slot="{slot}"}}'] for slot in ("broken", "sound")] == [0, 1]


def test_a_watcher_tells_of_its_own_machine(gate):
    gate.configure("[store]\nurl = store\n")
    pinned(gate, "a")
    for slot in ("prod", "other"):
        gate.run("activate", slot, "a")
    with watcher(gate, "prod") as url:
        until(lambda: scrape(url)['slot_in_sync{slot="prod"}'] == 1, pause=0.05)
        until(lambda: scrape(url).get('slot_last_check_success{slot="prod"}') == 1, pause=0.05)
        assert [name for name in scrape(url) if "other" in name] == []
        for path in ["/", "/v1/gate/slots", "/v1/adapters"]:
            with pytest.raises(urllib.error.HTTPError, match="404"):
                fetch(url + path)
        second = pinned(gate, "b", seed=1)
        gate.run("activate", "prod", "b")
        until(lambda: any(second in name for name in scrape(url)), pause=0.05)


def test_a_watcher_that_refuses_the_head_says_so(gate):
    gate.configure("[store]\nurl = store\n")
    pinned(gate, "a")
    gate.run("activate", "prod", "a")
    write(gate.tmp / "strict.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 1}]\n")
    gate.configure("[store]\nurl = store\n[slot prod]\npolicy = strict.yaml\n" + token_section(gate, "p", "read"))
    with watcher(gate) as url:
        until(lambda: scrape(url, bearer("p")).get('slot_last_check_success{slot="prod"}') == 0, pause=0.05)
        assert scrape(url, bearer("p"))['slot_in_sync{slot="prod"}'] == 0
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape(url)


@pytest.mark.parametrize("arguments, says", [
    (["--metrics", "127.0.0.1:0"], "--watch"),
    (["--watch", "--metrics", "9420"], "HOST:PORT"),
    (["--watch", "--metrics", "0.0.0.0:0"], "no token"),
])
def test_a_wrong_call_of_the_watcher_is_exit_2(gate, arguments, says):
    assert says in gate.run("slot", "sync", *arguments, status=2, timeout=20).text


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_alerts_use_only_those(gate, server):
    pinned(gate, "a")
    gate.run("activate", "prod", "a", "--label", 'v"1\\')
    gate.run("activate", "prod", "a", "--if-active", "none", status=1)
    server.post("/v1/gate/slots/prod/check", {}).expect(200)
    text = fetch(server.url + "/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    used = set(re.findall(r"provgate_\w+", (EXAMPLES / "alerts.yaml").read_text()))
    assert used - set(re.findall(r"^\w+", text, re.M)) == {"provgate_tls_certificate_expiry_timestamp_seconds"}


@needs_promtool
def test_promtool_accepts_the_example_alerts():
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", "alerts.yaml"], cwd=EXAMPLES, check=True)
    subprocess.run(["promtool", "test", "rules", "alerts-test.yaml"], cwd=EXAMPLES, check=True)
