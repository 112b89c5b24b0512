"""The hand-off from a slot to vLLM and to Kiln."""

import subprocess
from pathlib import Path

import pytest
from adapter_fixtures import CANARY, canary_status
from http_fixtures import files, serve  # noqa: F401
from runtime_fixtures import HANG, LATE, content_revision, kiln, vllm  # noqa: F401
from s3_fixtures import error as s3_error
from s3_fixtures import wait_for
from support import PROVGATE, Gate, age_checkouts, make_adapter, write


def pinned(gate, seed):
    """A pinned adapter, and the name that the slot `prod` gives it in a runtime."""
    path = make_adapter(gate.tmp / f"adapter{seed}", seed)
    gate.run("pin", path)
    return path, "prod-" + gate.run("fingerprint", path).out[7:19]


def served(gate):
    return files(gate.home / "slots/prod")


def without_lock(path):
    return {name: data for name, data in files(path).items() if name != "provgate.lock"}


def test_vllm_gets_the_new_checkout_before_it_loses_the_old(gate, vllm):
    gate.configure(vllm.section("prod"))
    (first, first_name), (second, second_name) = pinned(gate, 1), pinned(gate, 2)
    gate.run("activate", "prod", first)
    gate.run("activate", "prod", second)
    assert vllm.calls == ["load_lora_adapter", "load_lora_adapter", "unload_lora_adapter"]
    assert vllm.adapters == {second_name: str((gate.home / "slots/prod").resolve())}
    assert second_name in gate.run("slot", "show", "prod").out
    gate.run("slot", "rollback", "prod")
    assert list(vllm.adapters) == [first_name]
    assert files(Path(vllm.adapters[first_name])) == without_lock(first)
    gate.run("slot", "deactivate", "prod")
    assert vllm.adapters == {}


def test_sync_can_be_repeated_and_refills_a_restarted_vllm(gate, vllm):
    gate.configure(vllm.section("prod"))
    path, name = pinned(gate, 1)
    gate.run("activate", "prod", path)
    gate.run("activate", "prod", path)
    gate.run("slot", "sync", "prod")
    assert list(vllm.adapters) == [name]
    vllm.adapters.clear()
    gate.run("slot", "sync", "prod")
    assert list(vllm.adapters) == [name]
    vllm.adapters.clear()
    gate.run("slot", "deactivate", "prod")


def test_a_vllm_that_answers_404_to_everything_has_not_unloaded(gate, vllm):
    gate.configure(vllm.section("prod"))
    gate.run("activate", "prod", pinned(gate, 1)[0])
    vllm.faults.update(unload_lora_adapter=404, models=404)
    assert "still holds" in gate.run("slot", "deactivate", "prod", status=3).text
    vllm.faults.clear()
    gate.run("slot", "deactivate", "prod")
    assert vllm.adapters == {}


def test_other_bytes_under_our_name_in_vllm_are_not_taken_for_ours(gate, vllm):
    gate.configure(vllm.section("prod"))
    path, name = pinned(gate, 1)
    vllm.adapters[name] = "/somewhere/else"
    assert "from a path other than" in gate.run("activate", "prod", path, status=3).text


@pytest.mark.parametrize("kind, call, fault, says", [
    ("vllm", "load_lora_adapter", 400, "HTTP 400"),
    ("vllm", "load_lora_adapter", 404, "VLLM_ALLOW_RUNTIME_LORA_UPDATING"),
    ("vllm", "load_lora_adapter", 500, "no room"),
    ("vllm", "load_lora_adapter", HANG, "timed out"),
    ("kiln", "upload", 507, "no room"),
    ("kiln", "load", 500, "no room"),
    ("kiln", "load", HANG, "timed out"),
])
def test_a_runtime_that_refuses_or_hangs_changes_nothing(gate, request, kind, call, fault, says):
    runtime = request.getfixturevalue(kind)
    gate.configure(runtime.section("prod"))
    (first, name), (second, _) = pinned(gate, 1), pinned(gate, 2)
    gate.run("activate", "prod", first)
    gate.configure(runtime.section("prod", "runtime_timeout = 1" if fault == HANG else ""))
    runtime.faults[call] = fault
    error = gate.json("activate", "prod", second, status=3)["error"]
    assert error["code"] == "runtime_refused" and says in str(error)
    assert served(gate) == without_lock(first)
    assert name == runtime.active if kind == "kiln" else [name] == list(runtime.adapters)


def test_a_refused_adapter_never_reaches_the_runtime(gate, vllm):
    gate.configure(vllm.section("prod"))
    gate.run("activate", "prod", make_adapter(gate.tmp / "unpinned"), status=1)
    assert vllm.calls == []


def test_vllm_gets_a_bundles_checkpoint_under_its_own_root_with_its_key(gate, vllm):
    write(gate.tmp / "key", "secret-key\n")
    vllm.url += "/v1/"
    gate.configure(vllm.section("prod", "runtime_root = /mnt/gate\nruntime_token_file = key"))
    write(gate.tmp / "eval.json", {})
    recipe = write(gate.tmp / "recipe.json", {"checkpoint": str(pinned(gate, 1)[0]), "eval_report": "eval.json"})
    bundle = gate.run("bundle", "pack", recipe).out.strip()
    gate.run("activate", "prod", bundle)
    below_home = (gate.home / "slots/prod").resolve().relative_to(gate.home)
    assert vllm.adapters == {f"prod-{bundle[7:19]}": f"/mnt/gate/{below_home}/checkpoint"}
    assert vllm.authorization == "Bearer secret-key"


def test_kiln_is_sent_each_adapter_once_and_is_unloaded_only_by_deactivation(gate, kiln):
    gate.configure(kiln.section("prod"))
    (first, first_name), (second, second_name) = pinned(gate, 1), pinned(gate, 2)
    gate.run("activate", "prod", first)
    gate.run("activate", "prod", second)
    assert kiln.active == second_name and kiln.adapters[second_name] == without_lock(second)
    gate.run("slot", "rollback", "prod")
    gate.run("slot", "sync", "prod")
    assert kiln.active == first_name and kiln.calls.count("upload") == 2 and "unload" not in kiln.calls
    gate.run("slot", "deactivate", "prod")
    assert kiln.active is None and not list(gate.home.glob(".runtime-*"))


def test_another_revision_in_kiln_is_taken_out_of_service(gate, kiln):
    gate.configure(kiln.section("prod"))
    (first, first_name), (second, second_name) = pinned(gate, 1), pinned(gate, 2)
    kiln.adapters[second_name] = files(first)
    assert content_revision(files(second)) in gate.run("activate", "prod", second, status=3).text
    assert kiln.active is None
    gate.run("activate", "prod", first)
    gate.run("activate", "prod", second, status=3)
    assert kiln.active == first_name


def test_another_provgate_server_can_stand_in_for_kiln(gate, serve):
    other = serve(on=Gate(write(gate.tmp / "other/made", "").parent))
    gate.configure(f"[slot prod]\nruntime = kiln\nruntime_url = {other.url}\n")
    path, name = pinned(gate, 1)
    gate.run("activate", "prod", path)
    identity = other.listing()["loaded_adapter_identity"]
    assert identity == {"name": name, "content_revision": content_revision(files(path))}


def test_the_server_answers_502_when_its_runtime_refuses(gate, serve, vllm):
    gate.configure(vllm.section("default"))
    server = serve()
    server.install("a", seed=1)
    server.install("b", seed=2)
    server.load("a").expect(200)
    vllm.faults["load_lora_adapter"] = 500
    server.load("b").expect(502, "runtime_refused", "no room")
    server.post("/v1/gate/slots/default/activate", {"adapter": "b"}).expect(502, "runtime_refused")
    assert server.listing()["active"] == "a" and len(vllm.adapters) == 1


def test_an_unload_succeeds_only_once_the_runtime_has_let_go(gate, serve, kiln):
    gate.configure(kiln.section("default"))
    server = serve()
    server.install("a")
    server.load("a").expect(200)
    kiln.faults["unload"] = 500
    for _ in range(2):
        server.request("POST", "/v1/adapters/unload").expect(502, "runtime_refused")
    kiln.faults.clear()
    server.request("POST", "/v1/adapters/unload").expect(200)
    assert kiln.active is None


@pytest.mark.parametrize("settings, says", [
    ("runtime = triton\nruntime_url = URL", "`vllm` or `kiln`"),
    ("runtime = vllm", "runtime_url"),
    ("runtime = vllm\nruntime_url = file:///tmp", "runtime_url"),
    ("runtime = vllm\nruntime_url = http://me:hunter2@127.0.0.1:PORT", "no user"),
    ("runtime = vllm\nruntime_url = URL\nruntime_timout = 1", "runtime_timeout"),
    ("runtime = vllm\nruntime_url = URL\nruntime_timeout = soon", "seconds"),
    ("runtime = vllm\nruntime_url = URL\nruntime_root = relative", "absolute"),
])
def test_wrong_settings_are_a_usage_error(gate, vllm, settings, says):
    path, _ = pinned(gate, 1)
    gate.configure("[slot prod]\n" + settings.replace("URL", vllm.url).replace("PORT", str(vllm.server_port)))
    text = gate.run("activate", "prod", path, status=2).text
    assert says in text and "hunter2" not in text and vllm.calls == []


@pytest.mark.parametrize("command", ["deactivate", "sync"])
def test_an_unload_that_failed_is_asked_for_again(gate, vllm, command):
    gate.configure(vllm.section("prod"))
    gate.run("pin", make_adapter(gate.tmp / "adapter"))
    gate.run("activate", "prod", "adapter")
    vllm.faults["unload_lora_adapter"] = 400
    for _ in range(2):
        assert "still holds" in gate.run("slot", "deactivate", "prod", status=3).text
    vllm.faults.clear()
    gate.run("slot", command, "prod")
    assert not vllm.adapters


def test_a_quarantined_adapter_that_was_let_through_loads_in_kiln(gate, serve):
    other = serve(on=Gate(write(gate.tmp / "other/made", "").parent))
    gate.configure(f"[slot prod]\nruntime = kiln\nruntime_url = {other.url}\n")
    write(make_adapter(gate.tmp / "held") / CANARY, canary_status("quarantined"))
    name = "prod-" + gate.json("pin", "held")["fingerprint"][7:19]
    gate.run("activate", "prod", "held", "--allow-mismatch", "--reason", "the canary is wrong")
    gate.run("activate", "prod", "held", status=1)
    gate.run("slot", "sync", "prod")
    assert other.listing()["active"] == name


def test_without_an_override_kilns_own_quarantine_holds(gate, kiln):
    gate.configure(kiln.section("prod"))
    path, name = pinned(gate, 1)
    kiln.quarantined.add(name)
    kiln.active = "loaded by hand"
    assert "adapter_quarantined" in gate.run("activate", "prod", path, status=3).text
    assert kiln.active == "loaded by hand"


def test_a_load_that_kiln_finishes_late_is_countermanded(gate, kiln):
    gate.configure(kiln.section("prod"))
    (first, name), (second, _) = pinned(gate, 1), pinned(gate, 2)
    kiln.faults["load"] = LATE
    gate.run("activate", "prod", first, status=3)
    assert kiln.active is None
    gate.run("activate", "prod", first)
    kiln.faults["load"] = LATE
    gate.run("activate", "prod", second, status=3)
    assert kiln.active == name


@pytest.mark.parametrize("command", ["sync", "deactivate"])
def test_what_vllm_loaded_late_is_kept_on_disk_until_it_is_unloaded(gate, vllm, command):
    gate.configure(vllm.section("prod"))
    first, name = pinned(gate, 1)
    gate.run("activate", "prod", first)
    for seed in 2, 3:
        vllm.faults["load_lora_adapter"] = LATE
        gate.run("activate", "prod", pinned(gate, seed)[0], status=3)
    assert "hand-off to the runtime is unfinished" in gate.run("slot", "show", "prod").out
    age_checkouts(gate.home)
    assert gate.json("store", "gc")["removed_checkouts"] == 0 and len(vllm.adapters) == 3
    gate.run("slot", command, "prod")
    assert list(vllm.adapters) == ([name] if command == "sync" else [])
    assert not gate.json("slot", "show", "prod")["runtime_in_doubt"]


def test_a_watcher_finishes_a_hand_off_that_failed(gate, vllm):
    gate.configure(vllm.section("prod"))
    (first, name), (second, _) = pinned(gate, 1), pinned(gate, 2)
    gate.run("activate", "prod", first)
    command = [PROVGATE, "slot", "sync", "prod", "--watch", "--interval", "1"]
    with subprocess.Popen(command, env=gate.env, stdout=subprocess.PIPE) as watcher:
        try:
            assert b"already serves" in watcher.stdout.readline()
            vllm.faults["load_lora_adapter"] = LATE
            gate.run("activate", "prod", second, status=3)
            wait_for(lambda: list(vllm.adapters) == [name])
        finally:
            watcher.terminate()


def test_kiln_goes_back_when_the_bucket_fails_at_the_event(gate, bucket, proxy, kiln):
    gate.configure(f"[store]\nurl = {bucket.url}/store\n" + kiln.section("prod"))
    (first, name), (second, second_name) = pinned(gate, 1), pinned(gate, 2)
    gate.run("activate", "prod", first)
    proxy.rule = lambda request: s3_error(503, "SlowDown") if second_name in kiln.adapters else None
    gate.run("activate", "prod", second, status=3, env={"AWS_MAX_ATTEMPTS": "1"})
    assert kiln.active == name


def test_a_tree_cannot_pose_as_a_bundle(gate, vllm):
    gate.configure(vllm.section("prod"))
    path = make_adapter(gate.tmp / "poser")
    write(make_adapter(path / "checkpoint").parent / "stamp.json", {"bundle_id": "sha256:" + "0" * 64})
    gate.run("pin", path)
    gate.run("activate", "prod", path)
    assert list(vllm.adapters.values()) == [str((gate.home / "slots/prod").resolve())]
