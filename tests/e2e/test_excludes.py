"""What a policy or a caller excludes is never served, whatever the target is and whatever evidence lists it."""

import pytest
from bundle_fixtures import Project
from release_fixtures import OVERRIDE, Release
from signature_fixtures import Key
from support import findings, flip, write

CODE = {"modeling.py": "import os\n", "tools/run.py": "import sys\n"}


@pytest.fixture
def no_code(gate):
    return write(gate.tmp / "no-code.yaml", "version: 1\nexclude: ['*.py']\n")


def served_code(gate):
    return sorted(path.name for path in (gate.home / "slots/prod/").rglob("*.py"))


def codes(report):
    return {(finding["verifier"], finding["code"], finding.get("path")) for finding in findings(report)}


def test_a_lock_and_a_signature_may_list_an_excluded_file(gate):
    key = Key(gate.tmp, "key")
    release = Release(gate, 1, key, files=CODE)
    write(release.path / "modeling.py", "changed")
    gate.run("activate", "prod", release, "--key", key.public, "--exclude", "*.py")
    assert served_code(gate) == []
    gate.run("slot", "check", "prod")
    flip(release.path / "adapter_model.safetensors")
    gate.run("verify", release, "--exclude", "*.py", status=1)


def test_a_stored_tree_becomes_the_smaller_tree(gate, no_code):
    key = Key(gate.tmp, "key")
    release = Release(gate, 1, key, files=CODE)
    gate.run("store", "add", release)
    smaller = gate.run("fingerprint", release, "--policy", no_code).out.strip()
    assert smaller == gate.run("fingerprint", release.id, "--exclude", "*.py").out.strip() != release.id
    (target,) = gate.json("verify", release.id, "--policy", no_code)["targets"]
    assert (target["fingerprint"], target["excluded"]) == (smaller, sorted(CODE))

    done = gate.json("activate", "prod", release.id, "--policy", no_code, "--key", key.public, "--expect", release.id)
    assert done["event"]["active"] == smaller and served_code(gate) == []
    gate.run("slot", "check", "prod")
    gate.run("store", "check")
    gate.run("verify", smaller, "--policy", no_code, "--key", key.public)
    assert "--exclude it here too" in gate.run("verify", smaller, status=1).text
    assert "no file in it" in gate.run("verify", release.id, "--exclude", "*", status=1).text


def test_the_callers_excludes_hold_for_a_stored_tree(gate):
    release = Release(gate, 1, files=CODE)
    gate.run("store", "add", release)
    gate.run("activate", "prod", release.id, "--exclude", "tools")
    assert served_code(gate) == ["modeling.py"]


def test_a_rollback_to_excluded_code_is_refused(gate, no_code):
    gate.run("activate", "prod", Release(gate, 1, files=CODE))
    gate.configure(f"[slot prod]\npolicy = {no_code}\n")
    gate.run("activate", "prod", Release(gate, 2))
    report = gate.json("slot", "rollback", "prod", status=1)["report"]
    assert {("gate.files", "excluded", path) for path in CODE} <= codes(report)
    gate.run("slot", "rollback", "prod", *OVERRIDE, status=1)
    assert served_code(gate) == []


def test_a_bundle_that_would_serve_excluded_code_is_refused_until_it_is_packed_again(gate, no_code):
    project = Project(gate)
    project.write("encoders/load.py", "import os\n")
    project.write("data/clean.py", "never served\n")
    bundle = project.pack()
    report = gate.json("verify", bundle, "--policy", no_code, status=1)
    assert {code for code in codes(report) if code[0] == "gate.files"} == {
        ("gate.files", "excluded", "encoders/load.py")}
    gate.run("activate", "prod", bundle, "--policy", no_code, *OVERRIDE, status=1)
    gate.run("activate", "prod", project.pack("--policy", no_code), "--policy", no_code)
    assert served_code(gate) == []


def test_pin_takes_a_policys_excludes(gate, no_code):
    release = Release(gate, 1, files={**CODE, "notes.txt": "x"})
    done = gate.json("pin", release, "--policy", no_code, "--exclude", "notes.txt")
    assert done["excluded"] == ["modeling.py", "notes.txt", "tools/run.py"] and done["files"] == 2
    gate.run("pin", release, "--policy", "missing.yaml", status=2)


def test_a_bundle_counts_all_that_it_serves(gate):
    facts = gate.json("activate", "prod", Project(gate).pack())["report"]["targets"][0]["facts"]
    sizes = [path.stat().st_size for path in (gate.home / "slots/prod/").rglob("*") if path.is_file()]
    assert (facts["files.count"], facts["files.bytes"]) == (len(sizes), sum(sizes))


def test_verify_refuses_the_unsigned_encoders_that_activate_does(gate):
    key, project = Key(gate.tmp, "key"), Project(gate)
    gate.run("sign", project.root / "model", "--key", key.private)
    report = gate.json("verify", project.pack(), "--key", key.public, status=1)
    assert ("gate.signed", "unsigned_file", "encoders/country.txt") in codes(report)


@pytest.mark.parametrize("excluded_by", ["policy", "recipe"])
def test_a_stored_checkpoint_is_packed_without_its_excluded_files(gate, no_code, excluded_by):
    project = Project(gate)
    project.write("model/load.py", "import os\n")
    gate.run("pin", project.root / "model")
    project.recipe["checkpoint"] = gate.run("store", "add", project.root / "model").out.strip()
    if excluded_by == "recipe":
        project.recipe["exclude"] = ["*.py"]
    bundle = project.pack(*(("--policy", no_code) if excluded_by == "policy" else ()))
    gate.run("activate", "prod", bundle, "--policy", no_code)
    assert served_code(gate) == []
    gate.run("store", "check")


def test_a_policys_excludes_do_not_refuse_stored_data_which_is_never_served(gate, no_code):
    project = Project(gate)
    project.write("data/clean.py", "never served\n")
    bundle = project.pack("--policy", no_code)
    project.recipe["dataset"]["data"] = gate.run("store", "add", project.root / "data").out.strip()
    assert project.pack("--policy", no_code) == bundle
