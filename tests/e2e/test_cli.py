"""The command line: help, suggestions, colour and completion."""

import contextlib
import os
import pty
import re
import subprocess

import pytest
from cli_fixtures import arguments_of, assert_parses, commands, offered
from support import PROVGATE, SOURCE, make_adapter


def on_terminal(gate, *args, **env):
    ours, theirs = pty.openpty()
    with subprocess.Popen([PROVGATE, *args], cwd=gate.tmp, env={**gate.env, **env}, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
    return shown.decode()


def test_every_command_has_help_that_fits_and_an_example_of_itself_that_parses(gate):
    found = commands(gate)
    assert {("verify",), ("slot", "rollback"), ("export", "create", "sft")} <= set(found)
    for words in found:
        text, _, example = gate.run(*words, "--help").out.partition("Example:\n")
        body = text.splitlines()[2:]
        assert body[0][0].isupper() and max(map(len, body)) <= 80, words
        (arguments,) = arguments_of(example)
        assert tuple(arguments[:len(words)]) == words
        assert_parses(gate, arguments)


def test_the_programs_help_puts_the_gate_first_and_names_every_group(gate):
    text = gate.run("--help").out
    rows = re.findall(r"^  ([a-z]+)  ", text, re.M)
    assert rows[:4] == ["pin", "sign", "verify", "activate"]
    assert sorted(rows) == sorted(offered(gate, ""))
    assert len(text.splitlines()) <= 60 and max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("words", [(), ("slot",), ("slot", "show")])
def test_help_can_be_asked_for_in_three_ways(gate, words):
    assert gate.run(*words, "--help").out == gate.run(*words, "-h").out == gate.run("help", *words).out != ""


@pytest.mark.parametrize("words", [(), ("slot",)])
def test_a_missing_command_prints_help_as_an_error(gate, words):
    done = gate.run(*words, status=2)
    assert done.out == "" and done.text == gate.run(*words, "--help").out


def test_the_version_is_the_changelogs_latest(gate):
    latest = re.search(r"^## (\d\S*)", (SOURCE / "CHANGELOG.md").read_text(), re.M)[1]
    assert gate.run("--version").text == f"provgate {latest}\n"


@pytest.mark.parametrize("line, said", [
    ("verfy x", "did you mean `verify`?"),
    ("slot rollbak prod", "did you mean `rollback`?"),
    ("rollback prod", "did you mean `slot rollback`?"),
    ("verify x --polcy ci", "did you mean `--policy`?"),
    ("verify x --jbos 2", "did you mean `--jobs`?"),
    ("activate prod x --dry-run", "unknown option `--dry-run`\n"),
    ("activate prod x --force", "unknown option `--force`\n"),
    ("pull x", "unknown command `pull`\n"),
    ("approve x", "unknown command `approve`\n"),
    ("verify http://127.0.0.1:9/x", "`http`; use one of: fs, hf, oci"),
    ("verify x --ouput f", "did you mean `--output`?"),
    ("verify x --policy prod", "did you mean `production`?"),
    ("verify x --format xml", "of: text, json, junit, sarif, markdown"),
    ("--policy ci verify x", "expected a command before `--policy`"),
    ("activate prod", "TARGET is missing"),
    ("verify x --policy", "--policy needs a value"),
])
def test_a_wrong_call_says_what_was_probably_meant(gate, line, said):
    assert said in gate.run(*line.split(), status=2).text


@pytest.mark.parametrize("args", [("verify", "a"), ("--help",), ("verfy",)])
def test_colour_appears_only_on_a_terminal_that_wants_it(gate, args):
    make_adapter(gate.tmp / "a")
    plain = gate.run(*args, status=None).text
    assert "\x1b" not in plain
    assert "\x1b[1" in on_terminal(gate, *args) and "\x1b[1" in on_terminal(gate, *args, NO_COLOR="")
    for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
        assert on_terminal(gate, *args, **env).replace("\r\n", "\n") == plain


def test_json_on_a_terminal_has_no_colour(gate):
    assert "\x1b" not in on_terminal(gate, "policy", "show", "--format", "json")


@pytest.mark.parametrize("words, expected", [
    (["ver"], ["verify"]),
    (["slot", "s"], ["show", "stamp", "sync"]),
    (["help", "export", "create", ""], ["sft", "grpo"]),
    (["--home", "h", "audit", "--quiet", ""], ["log", "show", "verify"]),
    (["verify", "x", "--e"], ["--expect", "--exclude"]),
    (["verify", "--k"], ["--key"]),
    (["verify", "--format", "j"], ["json", "junit"]),
    (["verify", "--format", "=", "s"], ["sarif"]),
    (["lineage", "show", "--format", "="], ["text", "json", "mermaid"]),
    (["activate", "--reason", "why", ""], ["prod"]),
    (["activate", "prod", ""], []),
    (["verify", "--lock", ""], []),
    (["nonsense", ""], []),
])
def test_bash_completes_commands_options_and_values_and_leaves_files_to_itself(gate, words, expected):
    gate.run("pin", make_adapter(gate.tmp / "a"))
    gate.run("activate", "prod", "a")
    script = '''. "$0"; COMP_WORDS=(provgate "$@"); COMP_CWORD=$#; _provgate provgate; echo "${COMPREPLY[@]}"'''
    shown = subprocess.check_output(["bash", "-c", script, SOURCE / "core/cli/completion/provgate", *words],
                                    env=gate.env, stderr=subprocess.STDOUT, text=True)
    assert shown.split() == expected


@pytest.mark.parametrize("arguments, shown", [
    (["slot", "run", "prod", "llama-server", "--model", "{}"], "`provgate slot run prod -- "),
    (["activate", "my-model"], "`provgate activate prod "),
])
def test_a_wrong_call_is_shown_a_right_one(gate, arguments, shown):
    assert shown in gate.run(*arguments, status=2).text
