"""The plugin kit as its users meet it: pkg-config, the headers, the examples and the loader."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from support import BUILD, OFFLINE, findings, flip, make_adapter, write

ENV = {
    **OFFLINE,
    "PATH": os.environ["PATH"],
    "PKG_CONFIG_PATH": os.environ.get("PROVGATE_PKGCONFIGDIR", str(BUILD / "stage/lib/pkgconfig")),
}


def shell(command, env=None, **options):
    done = subprocess.run(command, shell=True, env={**ENV, **(env or {})}, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@functools.cache
def installed(variable):
    return Path(shell(f"pkg-config --variable={variable} provgate").strip())


def exports(library):
    names = shell(f"nm -D --defined-only --just-symbols '{library}'").split()
    return {name for name in names if not name.startswith("__odr_asan")}


def build_example(name, directory):
    """Builds a copy. A library built with a sanitizer needs the same of a program that links it."""
    shutil.copytree(installed("docdir") / "examples" / name, directory,
                    copy_function=shutil.copyfile, dirs_exist_ok=True)
    directory.chmod(0o755)
    needed = shell(f"readelf -d '{installed('libdir')}/libprovgate.so'")
    flags = [f"-fsanitize={kind}" for library, kind in (("libasan", "address"), ("libtsan", "thread"))
             if library in needed]
    shell(f"make clean && make CFLAGS='-Wall -Werror {' '.join(flags)}'", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def sums_plugin(tmp_path_factory):
    return build_example("verifier-plugin", tmp_path_factory.mktemp("sums"))


@pytest.fixture
def summed(gate, sums_plugin):
    gate.env["PROVGATE_PLUGIN_PATH"] = str(sums_plugin)
    model = make_adapter(gate.tmp / "model")
    shell("sha256sum adapter_* >SHA256SUMS", cwd=model)
    return model


@pytest.fixture
def database(gate):
    gate.env["PROVGATE_PLUGIN_PATH"] = str(build_example("storage-plugin", gate.tmp / "plugin"))
    return f"sqlite://{gate.tmp}/store.db"


def test_the_library_is_versioned_and_exports_what_the_headers_declare():
    library = installed("libdir") / "libprovgate.so"
    assert "[libprovgate.so.0]" in shell(f"readelf -d '{library}'")
    text = "".join(header.read_text() for header in installed("includedir").glob("provgate/*.h"))
    declared = set(re.findall(r"^PVG_API [^;]*?\b(pvg_\w+)\(", text, re.MULTILINE))
    assert exports(library) == declared and "pvg_verify" in declared


def test_each_plugin_exports_one_symbol():
    plugins = list(installed("plugindir").iterdir())
    assert len(plugins) > 10
    assert {plugin.name: exports(plugin) for plugin in plugins} == {
        plugin.name: {"pvg_plugin_entry"} for plugin in plugins}


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++17"])
def test_every_header_compiles_alone_and_is_in_the_umbrella(compiler, tmp_path):
    names = [f"provgate/{header.name}" for header in installed("includedir").glob("provgate/*.h")]
    umbrella = (installed("includedir") / "provgate.h").read_text()
    assert sorted(re.findall(r"#include <(.*)>", umbrella)) == sorted(names)
    for index, name in enumerate([*names, "provgate.h"]):
        write(tmp_path / f"{index}.c", f"#include <{name}>\n")
    shell(f"{compiler} -Wall -Wextra -pedantic -Werror -fsyntax-only $(pkg-config --cflags provgate) *.c", cwd=tmp_path)


def test_the_verifier_example_covers_what_is_listed_and_refuses_a_change(gate, summed):
    (target,) = gate.json("verify", summed, "--policy", "production")["targets"]
    assert target["facts"]["sums.files"] == 2 and target["uncovered"] == []
    flip(summed / "adapter_model.safetensors")
    (finding,) = findings(gate.json("verify", summed, status=1))
    assert (finding["verifier"], finding["path"]) == ("sums.digests", "adapter_model.safetensors")


def test_the_verifier_example_reads_lists_as_people_save_them(gate, summed):
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest().upper()} *./{file.name}"
             for file in summed.glob("adapter_*")]
    write(summed / "SHA256SUMS", "\ufeff# release 3\r\n\r\n" + "\r\n".join(lines))
    assert gate.json("verify", summed)["targets"][0]["facts"]["sums.files"] == 2


@pytest.mark.parametrize(
    "text, message",
    [("", "lists no file"), ("\nabc  file\n", "SHA256SUMS:2: is not a digest"), (64 * "0" + "  ../gone", "is missing")],
)
def test_the_verifier_example_refuses_a_bad_list(gate, summed, text, message):
    write(summed / "SHA256SUMS", text)
    assert message in gate.run("verify", summed, status=1).out


def test_the_formats_example_reads_tensors_as_the_built_in_plugins_do(gate):
    gate.env["PROVGATE_PLUGIN_PATH"] = str(build_example("formats-plugin", gate.tmp / "plugin"))
    model = make_adapter(gate.tmp / "model")
    gate.run("pin", model)
    assert gate.json("verify", model)["targets"][0]["facts"]["precision.tensors"] == 2
    policy = write(gate.tmp / "p.yaml", "version: 1\nverifiers: {precision.dtypes: {level: required, refuse: [F32]}}")
    (finding,) = findings(gate.json("verify", model, "--policy", policy, status=1))
    assert (finding["verifier"], finding["code"], finding["actual"]) == ("precision.dtypes", "refused_dtype", "F32")


def test_the_formats_library_exports_what_its_headers_declare_and_they_compile_alone(tmp_path):
    include = Path(shell("pkg-config --variable=includedir provgate-formats").strip())
    headers = list(include.glob("provgate/formats/*.h"))
    text = "".join(header.read_text() for header in headers)
    declared = set(re.findall(r"^PVG_API [^;]*?\b(pvg_\w+)\(", text, re.MULTILINE))
    assert exports(installed("libdir") / "libprovgate-formats.so") == declared | {"pvg_execution_shape"}
    names = sorted(str(header.relative_to(include)) for header in headers)
    assert sorted(re.findall(r"#include <(.*)>", (include / "provgate-formats.h").read_text())) == names
    for index, name in enumerate(names):
        write(tmp_path / f"{index}.c", f"#include <{name}>\n")
    for compiler in ("cc -xc -std=c11", "c++ -xc++ -std=c++17"):
        shell(f"{compiler} -Wall -Wextra -pedantic -Werror -fsyntax-only $(pkg-config --cflags provgate-formats) *.c",
              cwd=tmp_path)


def test_the_storage_example_conforms(gate, database):
    assert gate.json("storage", "check", database, "--large", 2)["conforms"]


def test_the_storage_example_serves_as_the_store_of_two_machines(gate, database):
    gate.configure(f"[store]\nurl = {database}\n")
    model = make_adapter(gate.tmp / "model")
    gate.run("pin", model)
    gate.run("activate", "prod", model)
    gate.run("slot", "sync", "prod", "--home", "other")
    for command in ("audit verify prod", "store check", "store gc"):
        gate.run(*command.split())
    weights = "adapter_model.safetensors"
    assert (gate.tmp / "other/slots/prod" / weights).read_bytes() == (model / weights).read_bytes()
    assert weights.encode() in (gate.tmp / "store.db").read_bytes()


def test_the_embedding_example_exits_as_the_program_does(gate):
    program = build_example("gate-from-c", gate.tmp / "example") / "gate"
    model = make_adapter(gate.tmp / "model")

    def run(*args):
        done = subprocess.run([program, *args], env=gate.env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    gate.run("pin", model)
    assert run(model) == (0, gate.run("verify", model).out)
    flip(model / "adapter_model.safetensors")
    assert run(model, "production") == (1, gate.run("verify", model, "--policy", "production", status=1).out)
    status, text = run(model, "prodution")
    assert status == 2 and "production" in text


def test_the_manuals_commands_and_verifier_work(gate):
    page = (installed("docdir") / "plugins.md").read_text()
    first, _ = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    write(gate.tmp / "card.c", re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    shell(re.search(r"^    (cc .*)", page, re.MULTILINE)[1], cwd=gate.tmp)
    writable = first.replace("&& cd", "&& chmod -R u+w examples && cd")  # distcheck's sources are not
    assert "sums.digests" in shell(f"set -e\n{writable}", cwd=gate.tmp, env=gate.env)
    write(gate.tmp / "examples/adapter/README.md", "")
    gate.env["PROVGATE_PLUGIN_PATH"] = str(gate.tmp)
    assert "option allow: the licences" in gate.run("plugin", "list").out
    policy = write(gate.tmp / "card.yaml",
                   textwrap.dedent(re.search(r"^    version: 1\n(    .*\n)+", page, re.MULTILINE)[0]))
    assert "README.md: names no licence" in gate.run("verify", "examples/adapter", status=1).out
    for licence, status in (("mit", 0), ("other", 1)):
        write(gate.tmp / "examples/adapter/README.md", f"---\r\nlicense: {licence}\r\n---\r\n")
        gate.run("pin", "examples/adapter")
        (target,) = gate.json("verify", "examples/adapter", "--policy", policy, status=status)["targets"]
        assert target["facts"]["card.licence"] == licence


def gate_with_plugin(gate, source, status, compiler="cc -xc"):
    """What `verify` says of a good adapter once `source` is installed as verifier-own.so."""
    model = make_adapter(gate.tmp / "model")
    gate.run("pin", model)
    plugins = write(gate.tmp / "plugins/own.c", source).parent
    shell(f"{compiler} -shared -fPIC -o verifier-own.so own.c $(pkg-config --cflags --libs provgate)", cwd=plugins)
    return gate.run("verify", model, status=status, env={"PROVGATE_PLUGIN_PATH": str(plugins)}).text


# The start of ABI 1's layout, written out: it stands for a plugin built with older headers. What
# follows each struct's stated size would crash a loader that looked at it.
OLDER = """
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
struct finding { const char *path; uint64_t line; const char *expected, *actual, *hint;
    bool warning; uint64_t room[2]; };
void pvg_check_report(void *check, const struct finding *finding, const char *format, ...);
static bool claim(void *check, void **err)
{
    pvg_check_report(check, &(struct finding){ "some-file", 7 }, "says an older plugin");
    return true;
}
static const struct verifier {
    uint32_t size; const char *id, *description; const void *caveat, *files, *type; bool last;
    const void *options, *check_options; bool (*claim)(void *, void **); uintptr_t beyond[8];
} verifier = { offsetof(struct verifier, beyond), "own.check", "old", .claim = claim,
    .beyond = { 1, 1, 1, 1, 1, 1, 1, 1 } };
const struct plugin { uint32_t size, abi; const char *description; const void *verifiers; uintptr_t beyond[8]; }
pvg_plugin_entry = { offsetof(struct plugin, beyond), ABI, "old", (const void *[]){ &verifier, NULL },
    { 1, 1, 1, 1, 1, 1, 1, 1 } };
"""


def test_a_plugin_with_shorter_structs_runs(gate):
    assert "some-file:7: says an older plugin" in gate_with_plugin(gate, OLDER.replace("ABI", "1"), status=1)


def test_a_plugin_in_cxx_runs(gate):
    source = """#include <provgate.h>
        static bool check(pvg_check *check, pvg_error **) { pvg_check_report(check, nullptr, "says C++"); return true; }
        static const pvg_verifier own = { .size = sizeof own, .id = "own.check", .description = "own", .check = check };
        static const pvg_verifier *const verifiers[] = { &own, nullptr };
        PVG_PLUGIN(.verifiers = verifiers);"""
    assert "says C++" in gate_with_plugin(gate, source, status=1, compiler="c++ -xc++ -std=c++20")


def verifier(members):
    return f"""#include <provgate.h>
        static bool check(pvg_check *check, pvg_error **err) {{ return true; }}
        static const struct pvg_verifier own = {{ .description = "own", .check = check, {members} }};
        PVG_PLUGIN(.verifiers = PVG_VERIFIERS(&own));"""


BROKEN = {
    "the plugin has ABI 2, and this provgate has ABI 1": OLDER.replace("ABI", "2"),
    "it does not define PVG_PLUGIN": "int something;",
    "undefined symbol: pvg_of_a_later_release":
        OLDER.replace("ABI", "1").replace("pvg_check_report", "pvg_of_a_later_release"),
    "a struct lacks its `size`": verifier('.id = "own.check"'),
    "the verifier id `files.lock` is taken": verifier('.size = sizeof own, .id = "files.lock"'),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_plugin_stops_the_gate_and_is_named(gate, message):
    text = gate_with_plugin(gate, BROKEN[message], status=2)
    assert message in text and "plugins/verifier-own.so" in text


def test_a_file_that_is_no_library_stops_the_gate_and_is_named(gate):
    plugin = write(gate.tmp / "plugins/verifier-own.so", "cut short")
    text = gate.run("verify", make_adapter(gate.tmp / "model"), status=2,
                    env={"PROVGATE_PLUGIN_PATH": str(plugin.parent)}).text
    assert f"{plugin}: the plugin cannot be loaded" in text
