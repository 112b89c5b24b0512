"""Policies and the configuration."""

import pytest
from support import findings, flip, make_adapter, write


@pytest.fixture
def adapter(gate):
    path = make_adapter(gate.tmp / "adapter", rank=2)
    gate.run("pin", path)
    return path


def policy(gate, text, name="policy.yaml"):
    return write(gate.tmp / name, "version: 1\n" + text)


def levels(gate, name):
    return {entry["id"]: entry["level"] for entry in gate.json("policy", "show", name)["verifiers"]}


@pytest.mark.parametrize("level, present, absent", [("required", 1, 1), ("enforce", 1, 0), ("advisory", 0, 0), ("off", 0, 0)])
def test_levels_decide_on_failure_and_on_absence(gate, adapter, level, present, absent):
    path = policy(gate, f"verifiers:\n  adapter.manifest: {level}\n")
    gate.run("verify", adapter, "--policy", path, status=absent)
    write(adapter / "adapter_manifest.json", "{")
    gate.run("pin", adapter)
    report = gate.json("verify", adapter, "--policy", path, status=present)
    assert any(finding["verifier"] == "adapter.manifest" for finding in findings(report)) == (level != "off")


def test_no_policy_passes_a_target_in_which_nothing_was_checked(gate, adapter):
    assert "nothing is verified" in gate.run("verify", adapter, "--policy", policy(gate, 'verifiers: {"*": off}'), status=1).text
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        flip(adapter / name)
    assert "nothing is verified" in gate.run("verify", adapter, "--policy", policy(gate, 'verifiers: {"*": advisory}'), status=1).text


@pytest.mark.parametrize("name, status", [("default", 0), ("production", 1), ("ci", 1)])
def test_shipped_policies_differ_on_a_pickle(gate, adapter, name, status):
    write(adapter / "training_args.bin", "pickle")
    gate.run("pin", adapter)
    assert "files.no-pickle" in [finding["verifier"] for finding in findings(gate.json("verify", adapter, "--policy", name, status=status))]


def test_the_most_specific_pattern_wins(gate):
    found = levels(gate, policy(gate, 'verifiers:\n  adapter.canary: off\n  adapter.*: required\n  "*": advisory\n'))
    assert (found["adapter.canary"], found["adapter.manifest"], found["files.lock"]) == ("off", "required", "advisory")


def test_a_broad_pattern_tightens_but_never_loosens_what_it_extends(gate):
    assert levels(gate, policy(gate, "verifiers: {files.*: enforce}"))["files.coverage"] == "enforce"
    found = levels(gate, policy(gate, "extends: production\nverifiers: {files.*: advisory}"))
    assert (found["files.coverage"], found["files.lock"]) == ("enforce", "advisory")


def test_extends_is_relative_to_the_file_and_keeps_assertions(gate, adapter):
    policy(gate, "assert: [{fact: adapter.rank, min: 4}]", "site/base.yaml")
    path = policy(gate, "extends: base.yaml\nassert: [{fact: adapter.rank, max: 64}]", "site/team.yaml")
    assert "at least 4" in gate.run("verify", adapter, "--policy", path, status=1).text


@pytest.mark.parametrize("assertion, status", [
    ("fact: adapter.rank, equals: 2.0", 0), ("fact: adapter.rank, equals: '2'", 1),
    ("fact: adapter.rank, min: 2, max: 2", 0), ("fact: adapter.rank, max: 1.5", 1),
    ("fact: adapter.base_model, one_of: [x, example/tiny]", 0), ("fact: adapter.base_model, one_of: [x]", 1),
    ("fact: adapter.base_model, matches: 'ex|example/.*'", 0), ("fact: adapter.base_model, matches: tiny", 1),
    ("fact: adapter.base_model, min: 0", 1), ("fact: adapter.rank, equals_fact: files.count", 0),
    ("fact: adapter.rank, equals_fact: files.none", 1), ("fact: adapter.none, max: 1", 1),
    ("fact: adapter.rank/x, max: 9", 1), ("fact: adapter.none, max: 1, level: advisory", 0),
])
def test_assertions_hold_or_refuse(gate, adapter, assertion, status):
    gate.run("verify", adapter, "--policy", policy(gate, f"assert:\n  - {{{assertion}}}\n"), status=status)


@pytest.mark.parametrize("text, line, words", [
    ("verifers: {}", 2, "verifiers"),
    ("verifiers:\n  adapter.manifst: required", 3, "did you mean `adapter.manifest`"),
    ("verifiers:\n  nothing.*: off", 3, "unknown verifier"),
    ("verifiers:\n  files.lock: requierd", 3, "did you mean `required`"),
    ("verifiers:\n  files.lock:", 3, "needs a level"),
    ("verifiers:\n  files.lock: {level: required, keys: [a]}", 3, "keys"),
    ("verifiers:\n  files.lock: off\n  files.lock: required", 4, "files.lock"),
    ("assert:\n  - {fact: adapter.rank}", 3, "needs equals"),
    ("assert:\n  - {fact: adapter.rank, max: }", 3, "has no value"),
    ("assert:\n  - {fact: adapter.rank, matches: '('}", 3, "POSIX"),
    ("override: forbiden", 2, "forbidden"),
    ("with:\n  base_model: x", 3, "did you mean `base-model`"),
    ("override:", 2, "no value"),
    ("extends: policy.yaml", 2, "cycle"),
    ("extends: prodution", 2, "production"),
])
def test_a_faulty_policy_is_exit_2_with_its_line(gate, adapter, text, line, words):
    done = gate.run("verify", adapter, "--policy", policy(gate, text + "\n"), status=2)
    assert f"policy.yaml:{line}:" in done.text and words in done.text


def test_a_policy_saved_by_windows_is_the_same_policy(gate):
    text = "version: 1\nverifiers:\n  files.coverage: off\nassert:\n  - {fact: adapter.rank, max: 64}\n"
    clean = gate.json("policy", "check", write(gate.tmp / "a.yaml", text))
    saved = gate.json("policy", "check", write(gate.tmp / "b.yaml", "\ufeff" + text.replace("\n", "\r\n\r\n")))
    assert clean["fingerprint"] == saved["fingerprint"] != gate.json("policy", "check", "default")["fingerprint"]


def test_nothing_is_picked_up_from_the_working_directory(gate, adapter):
    flip(adapter / "adapter_model.safetensors")
    for name in ("default", "default.yaml"):
        policy(gate, 'verifiers: {"*": off}', name)
    write(gate.tmp / "provgate/provgate.ini", "broken")
    write(gate.tmp / "verifier-x.so", "broken")
    done = gate.run("verify", adapter, "--policy", "default", status=1, env={"XDG_CONFIG_HOME": ".", "PROVGATE_PLUGIN_PATH": ":"})
    assert "files.lock" in done.text


def test_a_mistyped_with_name_is_exit_2(gate, adapter):
    assert "base-model" in gate.run("verify", adapter, "--with", f"base_model={adapter}", status=2).text


def test_a_with_target_that_nothing_uses_is_reported(gate, adapter):
    option = ("--with", f"adapter={adapter}")
    assert [finding["verifier"] for finding in findings(gate.json("verify", adapter, *option))] == ["gate.with"]
    gate.run("verify", adapter, *option, "--policy", "ci", status=1)


def test_a_bound_slot_keeps_its_policy(gate, adapter):
    policy(gate, "assert: [{fact: adapter.rank, min: 4}]", "strict.yaml")
    gate.configure("\ufeff; gate\r\n\r\n[ slot  prod ]\r\n   policy = strict.yaml ; binds\r\n")
    assert "at least 4" in gate.run("activate", "prod", adapter, status=1, cwd="/").text
    assert "bound" in gate.run("activate", "prod", adapter, "--policy", "default", status=2).text
    gate.run("activate", "test", adapter)


def test_the_longest_slot_name_can_be_bound(gate, adapter):
    policy(gate, "assert: [{fact: adapter.rank, min: 4}]", "strict.yaml")
    gate.configure(f"[slot {'s' * 63}]\npolicy = strict.yaml\n")
    gate.run("activate", "s" * 63, adapter, status=1)


@pytest.mark.parametrize("text, line, words", [
    ("[slot prod]\npolcy = ci", 2, "did you mean `policy`"),
    ("[slots prod]", 1, "unknown section"),
    ("[slot Prod]", 1, "not a valid slot name"),
    ("[slot prod]\npolicy = ci\n[store]\n[slot prod]\npolicy = default", 5, "twice"),
    ("[slot prod]\npolicy =", 2, "no value"),
    ('[slot prod]\npolicy = "ci"', 2, "without quotes"),
    ("[slot prod] policy = ci", 1, "heading"),
    ("[store]\nurl = " + "x" * 300, 2, "longer than"),
    ("[store]\nurl = ~/store", 2, "not expanded"),
    ("[store]\nurl = $HOME/store", 2, "not expanded"),
    ("[store]\nurl =\u00a0/srv/store", 2, "no-break"),
    ("[store]\nurl = store\t# ours", 2, "comment"),
    ("[store]\nurl = S3://models", 2, "neither a directory nor a URL"),
    ("[slot prod]\nruntime_url = http://127.0.0.1:1", 1, "no `runtime`"),
    ("[server]\npolicy = production", 2, "before the first section"),
    ("[store]\nurl", 2, "key = value"),
])
def test_a_faulty_configuration_is_exit_2_with_its_line(gate, text, line, words):
    gate.configure(text + "\n")
    done = gate.run("slot", "list", status=2)
    assert f"provgate.ini:{line}:" in done.text and words in done.text


def test_a_plugin_that_will_not_load_is_exit_2(gate, adapter):
    write(gate.tmp / "plugins/verifier-team.so", "not a library")
    assert "verifier-team.so" in gate.run("verify", adapter, status=2, env={"PROVGATE_PLUGIN_PATH": "plugins"}).text
    assert "absent" in gate.run("verify", adapter, status=2, env={"PROVGATE_PLUGIN_PATH": "absent"}).text


@pytest.mark.parametrize("option", ["--config", "--home"])
def test_an_empty_path_does_not_fall_back_to_another(gate, adapter, option):
    assert option in gate.run("activate", "prod", adapter, option, "", status=2).text
