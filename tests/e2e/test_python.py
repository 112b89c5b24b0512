"""The Python package, against the real program."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from http_fixtures import until
from support import PROVGATE, SOURCE, age_checkouts, findings, flip, make_adapter, write

sys.path.insert(0, str(SOURCE / "python"))
import provgate  # noqa: E402

WEIGHTS = "adapter_model.safetensors"
PEFT_PYTHON = os.environ.get("PEFT_PYTHON") or (importlib.util.find_spec("peft") and sys.executable)


@pytest.fixture(autouse=True)
def environment(gate, monkeypatch):
    gate.env |= {"PYTHONPATH": str(SOURCE / "python"), "PYTHONDONTWRITEBYTECODE": "1",
                 "PROVGATE_PLUGIN_PATH": str(gate.tmp / "plugins")}
    (gate.tmp / "plugins").mkdir()
    monkeypatch.delenv("PROVGATE_CONFIG", raising=False)
    for name, value in gate.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(gate.tmp)


def pinned(name, seed=0):
    return provgate.pin(make_adapter(Path(name), seed))


def test_a_report_is_true_or_false_and_has_the_commands_findings_and_facts(gate):
    fingerprint = pinned("-a")
    report = provgate.verify("-a", expect=fingerprint, exclude=["x", "y"])
    assert report and report.passed and report.fingerprint == fingerprint and report.facts["adapter.rank"] == 2
    report.raise_if_refused()
    flip(Path("-a", WEIGHTS), -4)
    report = provgate.verify(Path("-a"), policy="ci")
    assert not report and not report.passed
    assert report.json == json.loads(gate.run("verify", "--policy=ci", "--format=json", "--", "-a", status=1).out)
    assert ("files.lock", WEIGHTS) in [(each.verifier, each.path) for each in report.findings if not each.warning]
    with pytest.raises(provgate.Refused, match=WEIGHTS):
        report.raise_if_refused()


def test_advisory_findings_are_warnings():
    pinned("a")
    write(Path("p.yaml"), "version: 1\nassert: [{fact: adapter.rank, min: 4, level: advisory}]\n")
    report = provgate.verify("a", policy="./p.yaml")
    assert report and [finding.warning for finding in report.findings if "at least 4" in str(finding)] == [True]


@pytest.mark.parametrize("target, options, says", [
    ("absent", {}, "absent"),
    ("a", {"policy": "prodution"}, "production"),
    ("a", {"polcy": "ci"}, "--policy"),
    ("a", {"expect": ""}, "fingerprint"),
    ("a", {"key": []}, "empty list"),
    ("a", {"output": "report.json"}, "output"),
    (None, {}, "None"),
    ("a\0", {}, "U\\+0000"),
])
def test_a_wrong_call_is_an_exception(target, options, says):
    pinned("a")
    with pytest.raises(provgate.UsageError, match=says):
        provgate.verify(target, **options)


@pytest.mark.parametrize("script, says", [
    (None, "cannot run"), ("exit 0", "no report"), ("echo broken >&2; exit 1", "broken"), ("kill -9 $$", "signal 9"),
])
def test_no_answer_is_could_not_tell(monkeypatch, script, says):
    if script:
        write(Path("program"), f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PROVGATE_PROGRAM", "./program")
    with pytest.raises(provgate.CouldNotTell, match=says):
        provgate.verify("a")


def test_a_home_that_cannot_be_written_is_could_not_tell():
    pinned("a")
    with pytest.raises(provgate.CouldNotTell):
        provgate.activate("prod", "a", home="/proc/absent")


def test_releases_are_signed_activated_promoted_and_rolled_back():
    subprocess.run("openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out k.pem && "
                   "openssl pkey -in k.pem -pubout -out k.pub", shell=True, check=True)
    first, second = pinned("a", 1), pinned("b", 2)
    assert provgate.sign("a", key="k.pem") == first
    refused = provgate.activate("staging", "b", key=["k.pub"])
    assert not refused and refused.event["outcome"] == "refused"
    change = provgate.activate("staging", "a", key=["k.pub"], label="v1", reason="--quiet", if_active="none")
    assert change and not change.overridden and (change.slot, change.event["reason"]) == ("staging", "--quiet")
    assert provgate.promote("staging", "prod").fingerprint == first
    assert provgate.activate("prod", "b").event["active"] == second
    assert provgate.call("slot.rollback", "prod", to=1)["event"]["active"] == first
    assert provgate.call("slot show", "prod")["label"] == "v1"
    with pytest.raises(provgate.Refused) as raised:
        provgate.call("slot.show", "none")
    assert raised.value.code == "slot_not_found" and raised.value.hint
    with pytest.raises(provgate.UsageError, match="unknown command"):
        provgate.call("slot.explode")


def test_a_mapping_is_given_to_with():
    pinned("a")
    with pytest.raises(provgate.UsageError, match="no-such-base"):
        provgate.verify("a", with_={"base-model": Path("no-such-base")})


def is_cleared(gate, path):
    age_checkouts(gate.home)
    provgate.call("store.prune", keep=0, older_than="0s", yes=True)
    return not Path(path).exists()


def test_a_served_release_stays_whole_while_another_is_activated(gate):
    first = pinned("a", 1)
    pinned("b", 2)
    pinned("c", 3)
    provgate.activate("prod", "a", label="v1").raise_if_refused()
    with provgate.serving("prod") as release:
        assert (release.fingerprint, release.label) == (first, "v1")
        assert provgate.activate("prod", "b") and provgate.activate("prod", "c")
        assert not is_cleared(gate, release.path)
        assert Path(release.path, WEIGHTS).read_bytes() == Path("a", WEIGHTS).read_bytes()
    until(lambda: is_cleared(gate, release.path), pause=0.05)
    with provgate.serving("prod") as release:
        assert release.label is None


def test_serving_refuses_what_is_damaged_or_absent(gate):
    with pytest.raises(provgate.Refused, match="no slot prod"), provgate.serving("prod"):
        pass
    pinned("a")
    provgate.activate("prod", "a")
    flip(gate.home / "slots/prod" / WEIGHTS, -4)
    with pytest.raises(provgate.Refused, match=WEIGHTS), provgate.serving("prod"):
        pass


def test_a_forked_worker_does_not_hold_the_end_of_the_block_up(gate):
    pinned("a")
    provgate.activate("prod", "a")
    script = ("import multiprocessing, time, provgate\n"
              "with provgate.serving('prod'):\n"
              "    multiprocessing.get_context('fork').Process(target=time.sleep, args=[600], daemon=True).start()\n")
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_a_killed_process_lets_its_release_go(gate):
    for seed, name in enumerate("abc"):
        pinned(name, seed)
    provgate.activate("prod", "a")
    script = ("import os, provgate\nwith provgate.serving('prod') as release:\n"
              "    print(release.path, flush=True)\n    os.kill(os.getpid(), 9)\n")
    path = Path(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip())
    assert (path / WEIGHTS).exists() and provgate.activate("prod", "b") and provgate.activate("prod", "c")
    until(lambda: is_cleared(gate, path), pause=0.05)


def install_verifier(body, after=""):
    head = "import json, os, sys, provgate\n\n@provgate.verifier\ndef check(target):"
    write(Path("plugins/check.py"), f"{head}\n    {body}\n{after}\n")
    write(Path("plugins/verifier-team.yaml"),
          {"id": "team.check", "description": "a test", "command": [sys.executable, "check.py"], "options": ["most"]})


def test_a_function_sees_the_release_and_gives_facts_and_warnings(gate):
    pinned("a")
    install_verifier("print('noise'); os.system('echo more noise')\n"
                     "    sizes = {f.path: f.size == os.path.getsize(target.directory / f.path)\n"
                     "             for f in target.files}\n"
                     "    yield provgate.Fact('team.seen', [sizes, target.facts['adapter.rank'], target.options])\n"
                     "    yield provgate.Finding('hm', code='doubt', warning=True)")
    write(Path("p.yaml"), "version: 1\nverifiers:\n  team.check: {level: required, most: 3}\n")
    report = provgate.verify("a", policy="./p.yaml")
    assert report and report.facts["team.seen"] == [{"adapter_config.json": True, WEIGHTS: True}, 2, {"most": 3}]
    assert provgate.Finding("hm", "doubt", warning=True, verifier="team.check") in report.findings


@pytest.mark.parametrize("body, says", [
    ("return 'no owner'", "no owner"),
    ("return False", "returned False"),
    ("return [provgate.Finding('too big', path=target.files[0].path, hint='shrink it')]", "too big"),
])
def test_a_finding_of_a_function_refuses(gate, body, says):
    pinned("a")
    install_verifier(body)
    [finding] = [each for each in findings(gate.json("verify", "a", status=1)) if each["verifier"] == "team.check"]
    assert says in finding["message"]


@pytest.mark.parametrize("body, after", [
    ("raise KeyError('oops')", ""),
    ("yield 'a finding'; 1 / 0", ""),
    ("sys.exit(0)", ""),
    ("return {'findings': []}", ""),
    ("return 0", ""),
    ("yield provgate.Fact('team.x', float('nan'))", ""),
    ("pass", "1 / 0"),
    ("pass", "@provgate.verifier\ndef second(target):\n    return 'never run'"),
])
def test_a_fault_in_a_function_is_could_not_tell(body, after):
    pinned("a")
    install_verifier(body, after)
    with pytest.raises(provgate.CouldNotTell):
        provgate.verify("a")


def test_the_manuals_verifier_works(gate):
    page = (SOURCE / "docs/python.md").read_text()
    for name, body in re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", page, re.M | re.S):
        write(Path("plugins", name), body)
    write(Path("a/README.md"), "# A model\n")
    pinned("a")
    assert provgate.verify("a").findings[0].code == "no_owner"
    write(Path("a/README.md"), "owner: search\n")
    pinned("a")
    assert provgate.verify("a").facts["team.owner"] == "search"


def test_an_imported_verifier_is_a_plain_function():
    @provgate.verifier
    def check(target):
        return target.options["says"]

    assert check(provgate.Target(Path("."), options={"says": "no"})) == "no"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_it(gate, way):
    if not all(map(importlib.util.find_spec, ["pip", "setuptools", "wheel"])) or not shutil.which("git"):
        pytest.skip("needs pip, setuptools, wheel and git")
    shutil.copytree(SOURCE / "python", "clone/python")
    env = {**gate.env, "PYTHONPATH": "site"}

    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *arguments, "-q", "--no-index", "--no-build-isolation",
                        "--disable-pip-version-check"], env=env, check=True)

    if way == "wheel":
        pip("wheel", "clone/python", "--wheel-dir", "dist")
        [source] = Path("dist").glob("provgate-*-py3-none-any.whl")
    else:
        subprocess.run("git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a",
                       shell=True, cwd="clone", check=True)
        source = f"git+file://{gate.tmp}/clone#subdirectory=python"
    pip("install", "--target", "site", source)
    shutil.rmtree("clone")
    script = ("import importlib.metadata as m, provgate\n"
              "print(provgate.__file__, m.version('provgate'), m.requires('provgate'), provgate.verify('a').passed)")
    pinned("a")
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
    version = gate.run("--version").out.split()[-1]
    assert printed == [str(gate.tmp / "site/provgate/__init__.py"), version, "None", "True"]
    assert Path("site/provgate/py.typed").exists()


@pytest.mark.skipif(not PEFT_PYTHON, reason="PEFT is not installed, and PEFT_PYTHON is not set")
def test_a_trained_adapter_is_gated_activated_and_loaded_by_peft(gate):
    install_verifier("state = json.loads((target.directory / 'train_results.json').read_text())\n"
                     "    yield provgate.Fact('team.loss', state['train_loss'])\n"
                     "    if state['train_loss'] > target.options['most']:\n"
                     "        yield provgate.Finding('the loss is too high', code='loss')")
    for name, most in [("loose", 100), ("tight", 0.001)]:
        write(Path(f"{name}.yaml"), f"version: 1\nverifiers:\n  team.check: {{level: required, most: {most}}}\n")
    subprocess.run([PEFT_PYTHON, Path(__file__).with_name("python_trainer.py")], check=True,
                   env={**os.environ, "HF_HUB_OFFLINE": "1", "PROVGATE_PROGRAM": str(PROVGATE)})
    outcomes = [event["outcome"] for event in gate.json("audit", "log", "prod")["events"]]
    assert outcomes == ["refused", "activated", "activated", "activated"]
