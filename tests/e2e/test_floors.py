"""The architecture's floors: code uses only what lies below it, and the core names no plugin."""

import re
import subprocess

import pytest
from support import BUILD, SOURCE

# The directories of core/, from the lowest up. The program, in core/cli, is no part of the library.
FLOORS = ["base", "digest", "host", "policy", "target", "store", "gate", "report", "commands"]
OUTSIDE = ["plugins", "hashers", "storage", "core/cli"]
INCLUDE = re.compile(r'^#include "(.*)"', re.M)
TOKEN = re.compile(r'''/\*.*?\*/|'(?:\\.|[^'\\])'|"((?:\\.|[^"\\\n])*)"''', re.S)


def sources(directory):
    return sorted((SOURCE / directory).rglob("*.[ch]"))


def floor_of(path):
    """None for what is on no floor. internal.h is what the host offers to the floors above it."""
    if path == SOURCE / "core/internal.h":
        return FLOORS.index("host")
    parts = path.resolve().relative_to(SOURCE).parts
    return FLOORS.index(parts[1]) if parts[0] == "core" and parts[1] in FLOORS else None


def included(path):
    for name in INCLUDE.findall(path.read_text()):
        places = [path.parent, SOURCE / "plugins", SOURCE / "storage"]
        yield next((place / name).resolve() for place in places if (place / name).exists())


def test_every_directory_of_the_core_is_on_a_floor():
    found = {path.relative_to(SOURCE / "core").parts[0] for path in sources("core")}
    assert found == {*FLOORS, "cli", "include", "internal.h"}


@pytest.mark.parametrize("floor", FLOORS)
def test_a_floor_includes_nothing_above_it(floor):
    assert [(path.name, str(header)) for path in sources(f"core/{floor}") for header in included(path)
            if floor_of(header) not in range(FLOORS.index(floor) + 1)] == []


def test_no_floor_calls_one_above_it():
    """The installed headers declare every floor's functions, so includes alone would not tell."""
    defined, used = {}, []
    for path in (path for floor in FLOORS for path in sources(f"core/{floor}") if path.suffix == ".c"):
        compiled = BUILD / path.parent.relative_to(SOURCE) / ".libs" / f"{path.stem}.o"
        for line in subprocess.check_output(["nm", "-g", "-P", compiled], text=True).splitlines():
            name, kind = line.split()[:2]
            if kind == "U":
                used.append((path, name))
            elif name.startswith("pvg_"):
                defined[name] = floor_of(path)
    assert "pvg_gate_check" in defined
    assert [(path.name, name) for path, name in used if defined.get(name, 0) > floor_of(path)] == []


@pytest.mark.parametrize("directory", OUTSIDE)
def test_plugins_and_the_program_use_only_the_installed_headers_of_the_core(directory):
    assert [(path.name, str(header)) for path in sources(directory) for header in included(path)
            if floor_of(header) is not None] == []


def test_the_core_names_no_plugin_and_no_artifacts_file():
    """The tree format says which names no tree holds: a fingerprint must not depend on the plugins that are
    installed."""
    names = {path.parent.name for directory in ("hashers", "storage") for path in sources(directory)}
    foreign = re.compile(r"model\.sig|stamp\.json|bundle\.json|adapter_\w+\.|\.safetensors"
                         r"|^runtime|^slot\.|^store\.note")
    found = []
    for path in (path for floor in FLOORS for path in sources(f"core/{floor}")):
        text = re.sub(r"\.example = .*", "", path.read_text())
        found += [(path.name, word) for word in TOKEN.findall(text) if word in names or foreign.search(word)]
        if "PVG_SIGNATURE_FILE" in text and path.name != "path.c":
            found.append((path.name, "PVG_SIGNATURE_FILE"))
    assert "x86" in names and found == []
