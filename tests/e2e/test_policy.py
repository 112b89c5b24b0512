"""Policies and the configuration."""

import pytest
from adapter_fixtures import make_base_model, make_kiln_adapter
from support import findings, flip, make_adapter, safetensors, write


@pytest.fixture
def adapter(gate):
    path = make_adapter(gate.tmp / "adapter", rank=2)
    gate.run("pin", path)
    return path


def policy(gate, text, name="policy.yaml"):
    return write(gate.tmp / name, "version: 1\n" + text)


def levels(gate, name):
    return {entry["id"]: entry["level"] for entry in gate.json("policy", "show", name)["verifiers"]}


@pytest.mark.parametrize("level, present, absent",
                         [("required", 1, 1), ("enforce", 1, 0), ("advisory", 0, 0), ("off", 0, 0)])
def test_levels_decide_on_failure_and_on_absence(gate, adapter, level, present, absent):
    path = policy(gate, f"verifiers:\n  adapter.manifest: {level}\n")
    gate.run("verify", adapter, "--policy", path, status=absent)
    write(adapter / "adapter_manifest.json", "{")
    gate.run("pin", adapter)
    report = gate.json("verify", adapter, "--policy", path, status=present)
    assert any(finding["verifier"] == "adapter.manifest" for finding in findings(report)) == (level != "off")


def test_no_policy_passes_a_target_in_which_nothing_was_checked(gate, adapter):
    assert "nothing is verified" in gate.run("verify", adapter, "--policy", policy(gate, 'verifiers: {"*": off}'),
                                             status=1).text
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        flip(adapter / name)
    assert "nothing is verified" in gate.run("verify", adapter, "--policy", policy(gate, 'verifiers: {"*": advisory}'),
                                             status=1).text


@pytest.mark.parametrize("name, status", [("default", 0), ("production", 1), ("ci", 1)])
def test_shipped_policies_differ_on_a_pickle(gate, adapter, name, status):
    write(adapter / "training_args.bin", "pickle")
    gate.run("pin", adapter)
    assert "files.no-pickle" in [finding["verifier"]
                                 for finding in findings(gate.json("verify", adapter, "--policy", name, status=status))]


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


@pytest.mark.parametrize("pattern, status", [
    ("[a-z]{1,255}/[a-z]{1,255}", 0), ("[[:alpha:]]+/[]a-z]{4,}", 0), (r"\w+/(t|tiny)", 0), (r"example/tiny(\\d)?", 0),
    ("^[a-z]{7}/[^/]{4}$", 0), ("example", 1), ("x*", 1),
])
def test_a_pattern_matches_the_whole_fact(gate, adapter, pattern, status):
    path = policy(gate, f"assert: [{{fact: adapter.base_model, matches: '{pattern}'}}]")
    gate.run("verify", adapter, "--policy", path, status=status)


def test_a_missing_fact_names_the_nearest(gate, adapter):
    path = policy(gate, "assert: [{fact: adapter.rnak, max: 64}]")
    assert "the nearest is adapter.rank" in gate.run("verify", adapter, "--policy", path, status=1).text
    for rule, status in ("{fact: adapter.colour, max: 64}", 1), ("{fact: adapter.rank, lt: 3}", 2):
        done = gate.run("verify", adapter, "--policy", policy(gate, f"assert: [{rule}]"), status=status)
        assert "nearest" not in done.text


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
    *((f"assert:\n  - {{fact: a.b, matches: '{pattern}'}}", 3, words) for pattern, words in [
        (r"\d+", "[0-9]"), (r"(a)\1", "POSIX has no"), (r"[\w-]+", "no class"), ("[\u00e9a]", "one byte"),
        ("(^|$){99}", "anchor"), ("a{1,32767}", "1024 parts"), ("((a{99}[(]){99}){99}", "1024 parts"),
        ("a" + "+" * 40, "1024 parts"),
    ]),
    ("exclude:\n  - a\n  - \u201ccheckpoint-*\u201d", 4, "curly quote"),
    ("exclude: ['logs\\*.txt']", 2, "between directories"),
    pytest.param("verifiers:\n" + "".join(f"  f{'*' * n}: off\n" for n in range(1, 1000)), 2, "more than 1000",
                 id="rules"),
    ("override: forbiden", 2, "forbidden"),
    ("with:\n  base_model: x", 3, "did you mean `base-model`"),
    ("override:", 2, "no value"),
    ("extends: policy.yaml", 2, "cycle"),
    ("extends: prodution", 2, "production"),
])
def test_a_faulty_policy_is_exit_2_with_its_line(gate, adapter, text, line, words):
    done = gate.run("verify", adapter, "--policy", policy(gate, text + "\n"), status=2)
    assert f"policy.yaml:{line}:" in done.text and words in done.text


def test_a_name_that_no_file_can_have_is_exit_2(gate):
    assert "no such file" in gate.run("policy", "check", policy(gate, f"extends: {300 * 'a'}.yaml"), status=2).text


def test_a_backslash_in_an_exclude_escapes_a_bracket(gate, adapter):
    write(adapter / "[old] notes.txt", "x")
    path = policy(gate, r"exclude: ['\[old\]\ *']")
    assert gate.json("verify", adapter, "--policy", path)["targets"][0]["excluded"] == ["[old] notes.txt"]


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
    done = gate.run("verify", adapter, "--policy", "default", status=1,
                    env={"XDG_CONFIG_HOME": ".", "PROVGATE_PLUGIN_PATH": ":"})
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
    ('[slot prod]\npolicy = "ci', 2, "does not close"),
    ('[slot prod]\npolicy = "ci" or so', 2, "does not close"),
    ("[slot prod]\npolicy =; none", 2, "no value"),
    ("[slot prod]\npolicy = # none", 2, "no value"),
    ("[slot prod] policy = ci", 1, "heading"),
    ("[store]\nurl = " + "x" * 40_000, 2, "longer than"),
    ("[store]\nurl = ~/store", 2, "not expanded"),
    ("[store]\nurl = $HOME/store", 2, "not expanded"),
    ("[store]\nurl = $STORE", 2, "not expanded"),
    ('[store]\nurl = "/srv/$USER/store"', 2, "not expanded"),
    ("[store]\nurl = run #2", 2, "put it in quotes"),
    ("[store]\nurl = D:\\store", 2, "neither a directory nor a URL"),
    ("[server]\nplugin_path = plugins", 2, "before the first section"),
    ("\njobs = many", 2, "a number"),
    ("[store]\nurl = S3://models", 2, "neither a directory nor a URL"),
    ("[slot prod]\nruntime_url = http://127.0.0.1:1", 1, "no `runtime`"),
    ("[server]\npolicy = production", 2, "before the first section"),
    ("[store]\nurl", 2, "key = value"),
], ids=lambda value: str(value)[:40])
def test_a_faulty_configuration_is_exit_2_with_its_line(gate, text, line, words):
    gate.configure(text + "\n")
    done = gate.run("slot", "list", status=2)
    assert f"provgate.ini:{line}:" in done.text and words in done.text


LONG = "/".join(["d" * 200] * 15)


@pytest.mark.parametrize("line, directory", [
    ("url = kept\t# ours", "kept"), ("url: kept ; ours", "kept"), ("url = c#", "c#"),
    ('url = "run #2"  # ours', "run #2"), ("url='kept'", "kept"), ("url = \u201ck\u00e9pt\u201d", "k\u00e9pt"),
    ("\u00a0url\u00a0=\u00a0kept\u00a0", "kept"), pytest.param("url = " + LONG, LONG, id="long"),
])
def test_a_setting_is_read_as_people_type_it(gate, adapter, line, directory):
    gate.configure(f"[store]\n{line}\n")
    gate.run("store", "add", adapter)
    assert (gate.tmp / directory / "objects").is_dir()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_settings_saved_as_utf_16_are_read(gate, encoding):
    write(gate.tmp / "\u00e9.yaml", "\ufeffversion: 1\r\noverride: forbidden\r\n".encode(encoding))
    path = write(gate.tmp / "wide.ini", "\ufeffpolicy = \u00e9.yaml\r\n".encode(encoding))
    assert gate.json("policy", "show", "--config", path)["override"] == "forbidden"


def test_a_mistyped_configured_policy_names_its_line(gate):
    gate.configure("\npolicy = Production\n")
    said = gate.run("policy", "check", status=2).text
    assert "provgate.ini:2: unknown policy `Production`; did you mean `production`" in said


def test_a_misnamed_verifier_plugin_is_not_passed_over(gate, adapter):
    write(gate.tmp / "plugins/libhelper.so", "")
    write(gate.tmp / "plugins/._verifier-team.so", "")
    gate.run("verify", adapter, env={"PROVGATE_PLUGIN_PATH": "plugins"})
    write(gate.tmp / "plugins/libverifier-team.so", "")
    assert "verifier-NAME.so" in gate.run("verify", adapter, status=2, env={"PROVGATE_PLUGIN_PATH": "plugins"}).text


def test_a_plugin_that_will_not_load_is_exit_2(gate, adapter):
    write(gate.tmp / "plugins/verifier-team.so", "not a library")
    assert "verifier-team.so" in gate.run("verify", adapter, status=2, env={"PROVGATE_PLUGIN_PATH": "plugins"}).text
    assert "absent" in gate.run("verify", adapter, status=2, env={"PROVGATE_PLUGIN_PATH": "absent"}).text


@pytest.mark.parametrize("option", ["--config", "--home"])
def test_an_empty_path_does_not_fall_back_to_another(gate, adapter, option):
    assert option in gate.run("activate", "prod", adapter, option, "", status=2).text


def test_one_with_target_is_checked_for_each_of_several_targets(gate):
    base = make_base_model(gate.tmp / "base")
    other = make_kiln_adapter(gate.tmp / "other", shards={"model.safetensors": safetensors({"w": (1,)})})
    own = make_kiln_adapter(gate.tmp / "own")
    report = gate.json("verify", own, other, own, "--with", f"base-model={base}", status=1)
    assert [target["verdict"] for target in report["targets"]] == ["pass", "refuse", "pass"]
