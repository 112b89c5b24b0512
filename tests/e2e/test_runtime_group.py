"""Several runtimes for one slot, a command as the runtime, restarts, and adapters that a runtime would get wrong."""

import json
import shutil
import subprocess

import pytest
from bundle_fixtures import Project
from runtime_fixtures import Kiln, Vllm, kiln, vllm  # noqa: F401
from s3_fixtures import wait_for
from support import PROVGATE, make_adapter, write


def pinned(gate, seed, **options):
    path = make_adapter(gate.tmp / f"adapter-{seed}", seed)
    write(path / "adapter_config.json", {**json.loads((path / "adapter_config.json").read_text()), **options})
    return path, "prod-" + gate.json("pin", path)["fingerprint"][7:19]


def serving(runtime):
    return list(runtime.adapters) if isinstance(runtime, Vllm) else [runtime.active] * bool(runtime.active)


@pytest.fixture(params=[Vllm, Kiln])
def group(gate, request):
    runtimes = [request.param() for _ in range(3)]
    gate.configure(runtimes[0].section("prod", f"runtime_url = {runtimes[1].url}, {runtimes[2].url}/v1"))
    yield runtimes
    for runtime in runtimes:
        runtime.close()


def refuse_loads(runtime):
    runtime.faults.update(load=500, load_lora_adapter=500)


def test_all_take_the_new_release_or_none_keeps_it(gate, group):
    (first, first_name), (second, second_name) = pinned(gate, 1), pinned(gate, 2)
    refuse_loads(group[2])
    gate.run("activate", "prod", first, status=3)
    assert [serving(runtime) for runtime in group] == [[]] * 3
    group[2].faults.clear()
    gate.run("activate", "prod", first)
    refuse_loads(group[2])
    assert group[2].url in gate.run("activate", "prod", second, status=3).text
    assert [serving(runtime) for runtime in group] == [[first_name]] * 3
    group[2].faults.clear()
    gate.run("activate", "prod", second)
    assert [serving(runtime) for runtime in group] == [[second_name]] * 3
    gate.run("slot", "deactivate", "prod")
    assert [serving(runtime) for runtime in group] == [[]] * 3


def restart(runtime):
    runtime.active = None
    runtime.adapters.clear()


def test_one_that_is_down_does_not_keep_the_live_release_from_the_others(gate, group):
    path, name = pinned(gate, 1)
    gate.run("activate", "prod", path)
    for runtime in group:
        restart(runtime)
    refuse_loads(group[1])
    gate.run("slot", "sync", "prod", status=3)
    assert [serving(runtime) for runtime in group] == [[name], [], [name]]


def test_a_watcher_notices_a_runtime_that_restarted(gate, group):
    path, name = pinned(gate, 1)
    gate.run("activate", "prod", path)
    command = [PROVGATE, "slot", "sync", "--watch", "--interval", "1"]
    with subprocess.Popen(command, env=gate.env, stdout=subprocess.PIPE) as watcher:
        try:
            assert b"already serves" in watcher.stdout.readline()
            restart(group[1])
            wait_for(lambda: serving(group[1]) == [name])
        finally:
            watcher.kill()


@pytest.mark.parametrize("options", [
    {"alpha_pattern": {"q_proj": 32}},
    {"rank_pattern": {"q_proj": 2}, "r": 4},
    {"init_lora_weights": "pissa"},
    {"alora_invocation_tokens": [1]},
], ids=lambda options: next(iter(options)))
def test_what_vllm_would_compute_wrongly_is_not_handed_over(gate, vllm, options):
    gate.configure(vllm.section("prod"))
    path, name = pinned(gate, 1, **options)
    assert next(iter(options)) in gate.run("verify", "--slot", "prod", path, status=1).text
    assert next(iter(options)) in gate.run("activate", "prod", path, status=1).text
    gate.run("activate", "staging", path)
    assert next(iter(options)) in gate.run("promote", "staging", "prod", status=1).text
    assert vllm.calls == []
    gate.run("activate", "prod", path, "--allow-mismatch", "--reason", "our vLLM is patched")
    gate.run("slot", "sync")
    assert serving(vllm) == [name]
    gate.run("activate", "prod", pinned(gate, 2)[0])
    assert next(iter(options)) in gate.run("slot", "rollback", "prod", status=3).text


@pytest.mark.parametrize("options", [
    {"use_rslora": True},
    {"alpha_pattern": {}, "rank_pattern": {}},
    {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"q_proj": 2}, "r": 4},
])
def test_what_vllm_computes_rightly_is_handed_over(gate, vllm, options):
    gate.configure(vllm.section("prod"))
    gate.run("activate", "prod", pinned(gate, 1, **options)[0])


def test_a_bundle_is_judged_by_its_checkpoints_config(gate, vllm):
    gate.configure(vllm.section("prod"))
    project = Project(gate)
    shutil.copytree(pinned(gate, 1, use_dora=True)[0], project.root / "model", dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns("provgate.lock"))
    project.report()
    assert "vllm does not apply" in gate.run("verify", "--slot", "prod", project.pack(), status=1).text


def test_kiln_gets_only_plain_lora(gate, kiln):
    gate.configure(kiln.section("prod"))
    assert "use_rslora" in gate.run("activate", "prod", pinned(gate, 1, use_rslora=True)[0], status=1).text


def command(gate, script, arguments="", more=""):
    """Each run appends its action and its arguments to `calls`."""
    text = f'#!/bin/sh\necho "$PROVGATE_ACTION $*" >>{gate.tmp}/calls\n{script}\n'
    write(gate.tmp / "my tools/serve", text).chmod(0o755)
    gate.configure(f'[slot prod]\nruntime = command\nruntime_command = ./"my tools"/serve {arguments}\n{more}\n')


def calls(gate):
    return (gate.tmp / "calls").read_text().splitlines()


@pytest.mark.parametrize("arguments, before", [("", ""), ("--model={}", "--model=")])
def test_a_command_is_run_with_each_new_directory(gate, arguments, before):
    command(gate, f'sleep 3 & echo "$PROVGATE_SLOT $PROVGATE_FINGERPRINT $PROVGATE_MODEL" >{gate.tmp}/variables',
            arguments)
    served = []
    for seed in (1, 2):
        assert gate.json("activate", "prod", pinned(gate, seed)[0], cwd="/")["event"]["outcome"] == "activated"
        served.append((gate.home / "slots/prod").resolve())
    assert (gate.tmp / "variables").read_text() == f"prod sha256:{served[1].name[:64]} {served[1]}\n"
    gate.run("slot", "deactivate", "prod")
    assert calls(gate) == [f"load {before}{served[0]}", f"load {before}{served[1]}", f"unload {before}"]


@pytest.mark.parametrize("fault, says", [("echo out of memory >&2; exit 7", "exited with 7: out of memory"),
                                         ("sleep 60", "did not end within 1 seconds")])
def test_a_command_that_fails_is_run_again_with_what_was_live(gate, fault, says):
    command(gate, f'if [ -e "$1/bad" ]; then {fault}; fi', more="runtime_timeout = 1")
    gate.run("activate", "prod", pinned(gate, 1)[0])
    live = (gate.home / "slots/prod").resolve()
    write(gate.tmp / "adapter-2/bad", "x")
    assert says in gate.run("activate", "prod", pinned(gate, 2)[0], status=3).text
    assert calls(gate)[2:] == [f"load {live}"] and (gate.home / "slots/prod").resolve() == live


@pytest.mark.parametrize("settings", [
    "runtime = command",
    "runtime = command\nruntime_command = serve 'unclosed",
    "runtime = command\nruntime_command = true\nruntime_url = http://127.0.0.1:9",
    "runtime = vllm\nruntime_command = true\nruntime_url = http://127.0.0.1:9",
    "runtime = vllm\nruntime_url = http://127.0.0.1:9, ftp://127.0.0.1:9",
    "runtime_command = true",
])
def test_wrong_settings_are_exit_2(gate, settings):
    path = pinned(gate, 1)[0]
    gate.configure(f"[slot prod]\n{settings}\n")
    assert "runtime" in gate.run("activate", "prod", path, status=2).text
