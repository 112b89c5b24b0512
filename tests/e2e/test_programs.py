"""Verifiers that are programs: what they are told, what their answers mean, and that none outlives its run."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from release_fixtures import OVERRIDE, WEIGHTS, Release, served
from support import PROVGATE, SOURCE, digest, findings, write

EXAMPLES = SOURCE / "docs/examples/program-verifiers"


def install(gate, command, name="check", **members):
    """`command` is a list, or a script for sh, in which $1 is the directory."""
    arguments = ["sh", "-c", command, "sh", "{}"] if isinstance(command, str) else command
    gate.env["PROVGATE_PLUGIN_PATH"] = str(gate.tmp / "plugins")
    gate.env["TMPDIR"] = str(gate.tmp)
    return write(gate.tmp / f"plugins/verifier-{name}.yaml", {"id": f"team.{name}", "command": arguments, **members})


def answer(text, status=0):
    return f"printf %s '{text}'; exit {status}"


def ours(report):
    return [finding for finding in findings(report) if finding["verifier"].startswith("team.")]


def running(gate):
    """Every process that has this test's home in its environment."""
    mark = f"PROVGATE_HOME={gate.home}\0".encode()

    def has_mark(process):
        try:
            return mark in (process / "environ").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has_mark(process)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def release(gate):
    return Release(gate, 1, files={"README.md": "---\nowner: search\n---\n", "docs/notes.txt": "x"})


@pytest.mark.parametrize("script, status, said", [
    ("true", 0, None),
    ("echo scanned 3 files", 0, None),
    (answer("{ }"), 0, None),
    (answer('{"findings": [{"message": "old", "warning": true}]}'), 0, "old"),
    (answer('{"findings": [{"message": "bad"}]}'), 1, "bad"),
    (answer('{"findings": [{"message": "bad"}]}', 1), 1, "bad"),
    (answer('{"findings": []}', 1), 1, "findings"),
    (answer('{"infected": 1}', 1), 1, "infected"),
    ("seq 100000; echo $1/docs/notes.txt is bad >&2; exit 1", 1, "100000\ndocs/notes.txt is bad"),
    ("exit 1", 1, "printed nothing"),
    ("echo no database >&2; exit 2", 3, "status 2; its output ends: no database"),
    (answer('{"findings": [{"message": "bad"}]}', 2), 3, "status 2"),
    ("kill -9 $$", 3, "signal 9"),
    (answer('{"findings": ['), 3, "malformed"),
    (answer('{"findings": [{"path": "x"}]}', 1), 3, "malformed"),
    (answer('{"finding": [{"message": "bad"}]}'), 3, "malformed"),
    (answer('{"findings": []} {"findings": [{"message": "bad"}]}'), 3, "malformed"),
    (answer('loading {"findings": [{"message": "bad"}]}'), 3, "standard error"),
    (answer('{"facts": {"adapter.rank": 1}}'), 3, "does not start with `team.`"),
    (["./no-such-program"], 3, "cannot start"),
])
def test_a_programs_end_decides(gate, release, script, status, said):
    install(gate, script)
    found = ours(gate.json("verify", release, status=status))
    assert [said in finding["message"] for finding in found] == ([True] if said else [])


@pytest.mark.parametrize("kind", ["directory", "archive", "stored"])
def test_a_program_gets_exactly_the_releases_files_with_facts_and_options(gate, release, kind):
    write(release.path / ".git/config", "x")
    target = release.path
    if kind == "archive":
        shutil.rmtree(release.path / ".git")
        with tarfile.open(target := gate.tmp / "release.tar.gz", "w:gz") as archive:
            archive.add(release.path, "release")
    elif kind == "stored":
        target = gate.json("store", "add", release)["fingerprint"]
    install(gate, "cat >input.json; cp -R $1 seen", options=["allow"])
    policy = write(gate.tmp / "p.yaml", "version: 1\nverifiers: {team.check: {level: required, allow: [a]}}\n")
    gate.run("verify", target, "--policy", policy, "--exclude", "README.md")

    given, seen = json.loads((gate.tmp / "plugins/input.json").read_text()), gate.tmp / "plugins/seen"
    names = ["adapter_config.json", WEIGHTS, "docs/notes.txt"]
    contents = {name: (release.path / name).read_bytes() for name in names}
    assert {str(path.relative_to(seen)): path.read_bytes() for path in seen.rglob("*") if path.is_file()} == contents
    assert given["files"] == [{"path": name, "size": len(contents[name]), "sha256": digest(contents[name])}
                              for name in names]
    assert (given["facts"]["adapter.rank"], given["facts"]["files.count"]) == (2, 3)
    assert given["options"] == {"allow": ["a"]} and not Path(given["directory"]).exists()


def test_nothing_starts_unless_it_applies(gate, release):
    install(gate, "touch ran", files=["*.gguf", "notes.txt"])
    gate.run("verify", release)
    assert "team.check" in gate.run("plugin", "list").out
    install(gate, "touch ran", files=["*.txt"])
    gate.run("verify", release, "--policy", write(gate.tmp / "p.yaml", "version: 1\nverifiers: {team.check: off}"))
    assert not (gate.tmp / "plugins/ran").exists()
    gate.run("verify", release)
    assert (gate.tmp / "plugins/ran").exists()


@pytest.mark.parametrize("script, said", [
    ("trap '' TERM; sleep 1000", "ran out of time"),
    ("exec >&- 2>&-; setsid sleep 1000 & sleep 1000", "ran out of time"),
    ("yes", "more than 16 MiB"),
    ("yes >&2", "more than 16 MiB"),
    ("sleep 1000 &", "left a process running"),
    ("(setsid sh -c 'sleep 1000 & sleep 1000' >/dev/null 2>&1 &)", "left a process running"),
])
def test_a_program_that_hangs_floods_or_forks_gives_no_pass_and_leaves_no_process(gate, release, script, said):
    install(gate, script, timeout=0.5 if "time" in said else 100)
    assert said in gate.run("activate", "prod", release, *OVERRIDE, status=3).text
    assert running(gate) == [] and served(gate) is None


def test_a_pool_of_workers_is_no_fault(gate, release):
    code = "import multiprocessing as m\nwith m.get_context('spawn').Pool(2) as pool: pool.map(abs, [1, 2])"
    install(gate, [sys.executable, "-c", code])
    gate.run("verify", release)
    assert running(gate) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_program_ends_when_provgate_is_killed(gate, release, number):
    install(gate, "setsid sleep 1000 & touch started; sleep 1000")
    with subprocess.Popen([PROVGATE, "verify", release.path], env=gate.env, start_new_session=True,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_until((gate.tmp / "plugins/started").exists)
        os.killpg(process.pid, number)
    wait_until(lambda: not running(gate))


@pytest.mark.parametrize("edit", [
    f"chmod u+w {WEIGHTS}; echo x >>{WEIGHTS}", "rm README.md", "touch docs/added.py", "mv docs moved",
    "cp -p README.md ../kept; chmod u+w README.md; printf X | dd of=README.md conv=notrunc; "
    "touch -r ../kept README.md; chmod u-w README.md",
])
def test_a_program_that_edits_the_files_refuses_and_spoils_nothing(gate, release, edit):
    gate.run("activate", "dev", release)
    install(gate, f"sleep 0.02; cd $1; {edit}")
    install(gate, f"cmp $1/{WEIGHTS} {release}/{WEIGHTS}", name="next")
    lenient = write(gate.tmp / "p.yaml", "version: 1\nverifiers: {team.check: advisory}")
    report = gate.json("activate", "prod", release, "--policy", lenient, *OVERRIDE, status=1)["report"]
    assert "changed_by_verifier" in [finding["code"] for finding in findings(report)] and ours(report) == []
    gate.run("verify", release, status=1)
    del gate.env["PROVGATE_PLUGIN_PATH"]
    gate.run("verify", release, release.id)
    assert served(gate) is None and served(gate, "dev") == release.weights


def test_a_programs_text_is_escaped_and_it_covers_no_file(gate, release):
    install(gate, answer('{"findings": [{"message": "\\u001b[2J\\nPASS", "warning": true}]}'))
    (release.path / "provgate.lock").unlink()
    text = gate.run("verify", release, status=1).text
    assert "\x1b" not in text and "\nPASS" not in text and "no digest" in text


def test_an_override_excuses_only_what_the_program_said_then(gate, release):
    install(gate, "echo $1/README.md: $(cat words); exit 1")
    write(gate.tmp / "plugins/words", "a typo")
    gate.run("activate", "prod", release, *OVERRIDE)
    gate.run("slot", "check", "prod")
    write(gate.tmp / "plugins/words", "a virus")
    gate.run("slot", "check", "prod", status=1)


def test_a_new_program_takes_no_live_model_down_until_a_policy_names_it(gate, release):
    gate.run("activate", "prod", release)
    gate.run("activate", "prod", Release(gate, 2))
    install(gate, "exit 1")
    assert "newer than this activation" in gate.run("slot", "check", "prod").text
    gate.run("slot", "rollback", "prod")
    gate.run("slot", "check", "prod")
    gate.run("activate", "prod", release, status=1)
    write(gate.tmp / "p.yaml", "version: 1\nverifiers: {team.*: enforce}")
    gate.configure("[slot prod]\npolicy = p.yaml\n")
    gate.run("slot", "check", "prod", status=1)


@pytest.mark.parametrize("text, said", [
    ("id: owner\ncommand: [x]", ":1: "), ("id: a.b\ncommand: x y", ":2: "), ("id: a.b\ncommand: []", ":2: "),
    ("id: a.b\ncommand: [x]\ntimeout: 0", ":3: "), ("id: a.b\ncommand: [x]\nfile: [a]", "files"),
    ("id: a.b\ncommand: [x]\nfiles: [./a]", ":3: "), ("id: a.b\ncommand: [x, {}]", "in quotes"),
    ("id: files.lock\ncommand: [x]", "is taken"), ("", "verifier-check.yaml"),
])
def test_a_faulty_description_stops_every_gate(gate, release, text, said):
    write(install(gate, "true"), text)
    assert said in gate.run("verify", release, status=2).text


def use_example(gate, *names):
    for name in names:
        write(gate.tmp / "plugins" / name, (EXAMPLES / name).read_bytes())
    gate.env["PROVGATE_PLUGIN_PATH"] = str(gate.tmp / "plugins")


def test_the_python_example_holds_the_owner_to_the_policy(gate, release):
    use_example(gate, "verifier-owner.yaml", "owner.py")
    rule = "version: 1\nverifiers: {team.owner: {level: required, allow: [%s]}}\n"
    policy = write(gate.tmp / "p.yaml", rule % "search" + "assert: [{fact: team.owner, equals: search}]")
    gate.run("policy", "check", policy)
    gate.run("verify", release, "--policy", policy)
    assert [finding["code"] for finding in ours(gate.json(
        "verify", release, Release(gate, 2, files={"README.md": "#"}), Release(gate, 3),
        "--policy", write(policy, rule % "ads"), status=1))] == ["other_owner", "no_owner", "no_evidence"]


@pytest.mark.skipif(not shutil.which("clamscan"), reason="clamscan is not installed")
def test_the_scanner_example_refuses_what_clamav_finds(gate, release):
    use_example(gate, "verifier-clamav.yaml")
    assert "status 2" in gate.run("verify", release, status=3).text
    payload = b"a harmless file that this test's own database lists"
    write(gate.tmp / "plugins/clamav-database/test.hsb", f"{hashlib.sha256(payload).hexdigest()}:{len(payload)}:Test\n")
    gate.run("verify", release)
    (finding,) = ours(gate.json("verify", Release(gate, 2, files={"docs/x.dat": payload}), status=1))
    assert finding["message"] == "docs/x.dat: Test.UNOFFICIAL FOUND"
