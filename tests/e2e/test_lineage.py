"""The verifier `lineage.chain`, `kiln-replay` and `provgate lineage show`."""

import os
import shutil

import pytest
from lineage_fixtures import edit, hashed_form, kiln_replay, log_line, make_chain, make_link, read_seal
from support import VECTORS, findings, make_adapter, vectors, write

USAGE = "usage:\n  kiln-replay verify <adapter-dir>\n  kiln-replay show   <adapter-dir>\n"
OUTCOME = '{"type":"outcome","request_id":"r1","status":"completed","final_loss":null}\n'


@pytest.fixture
def leaf(gate):
    return make_chain(gate.tmp / "ad", "root", "middle", "leaf")


def faults(gate, target, *options):
    report = gate.json("verify", target, *options, status=1)
    return [finding for finding in findings(report) if finding["verifier"] == "lineage.chain"]


def test_a_chain_passes_with_its_facts_and_what_it_does_not_prove(gate, leaf):
    facts = gate.json("verify", leaf)["targets"][0]["facts"]
    expected = {"base_model": "example/tiny", "depth": 3, "parent": "middle", "requests": 1,
                "total_requests": 3, "seeds": [2], "replay_hash": read_seal(leaf)["replay_hash"]}
    assert {name: facts[f"lineage.{name}"] for name in expected} == expected
    assert "binds no weights" in gate.run("verify", ".", cwd=leaf).out


def test_lineage_vouches_for_no_weights(gate, leaf):
    report = gate.json("verify", make_adapter(leaf), status=1)
    assert "adapter_model.safetensors" in report["targets"][0]["uncovered"]


def test_the_hash_is_the_one_that_kiln_computes(gate):
    request = hashed_form('{"a":"é/","lr":0.00001}')
    root = make_link(gate.tmp / "ex/base-tune", [request], base={"id": "m"},
                     log=log_line(hashed_form('{"lr":1E-5, "a":"\\u00e9\\/"}')))
    make_link(gate.tmp / "ex/my-lora", [], parent=root, base={"id": "m", "revision": "main"})
    (gate.tmp / "ex/my-lora/replay.jsonl").unlink()
    assert kiln_replay(gate, "verify", "ex/my-lora") == (
        "OK: request-lineage integrity at ex/my-lora verifies; no training or output replay was performed\n")
    assert kiln_replay(gate, "show", "ex/my-lora") == (
        "chain length: 2\n"
        "  0 d231d8b7c72dff165b7835e08a3c692e9ee434dd35c05e0e849ffb2a1d313170"
        "  parent=<root>  base=m  dir=ex/base-tune\n"
        "  1 056bee1ca86af5bec8e28197996c13f4687cea00354b3ca2cef8cc62177ca6e9"
        "  parent=base-tune  base=m  dir=ex/my-lora\n")


# The file to edit and how; what provgate says, and where; how kiln-replay's message starts.
DAMAGE = {
    "edited request": ("root/replay.jsonl", '"seed":0', '"seed":1', "replay_hash mismatch", "../root/lineage.json", 9,
                       "replay_hash mismatch at ad/root: lineage says "),
    "torn line": ("leaf/replay.jsonl", '"t"}\n', '"t"}\n\n{"type":"outc', "ends inside a string", "replay.jsonl", 3,
                  "parsing replay log line 3 of ad/leaf/replay.jsonl: "),
    "other parent": ("leaf/lineage.json", '"middle"', '"root"', "not the recorded parent", "lineage.json", 9,
                     "parent_lora.replay_hash mismatch at ad/leaf: lineage says "),
    "cycle": ("middle/lineage.json", '"root"', '"leaf"', "cycle", "../leaf/lineage.json", 8,
              "cycle detected in parent chain at ad/leaf\n"),
    "missing parent": ("middle/lineage.json", '"root"', '"gone"', "`gone` is missing", "../middle/lineage.json", 8,
                       "reading lineage for ad/gone: opening lineage: ad/gone/lineage.json: "
                       "No such file or directory (os error 2)\n"),
    "path as parent": ("leaf/lineage.json", '"middle"', '"../ad/middle"', "is a path", "lineage.json", 8,
                       "parent_lora.name is not the name of a sibling"),
    "NUL in parent": ("leaf/lineage.json", '"middle"', '"middle\\u0000"', "NUL", "lineage.json", 8,
                      "reading lineage for ad/middle\0: opening lineage: ad/middle\0/lineage.json: "
                      "file name contained an unexpected NUL byte\n"),
    "wrong type": ("leaf/lineage.json", '"example/tiny"', "7", "`id` must be a string", "lineage.json", 5,
                   "reading lineage for ad/leaf: parsing lineage: ad/leaf/lineage.json: "),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_is_refused_with_its_file_and_line(gate, leaf, case):
    file, old, new, words, path, line, kilns = DAMAGE[case]
    edit(leaf.parent / file, old, new)
    [fault] = faults(gate, leaf)
    assert words in fault["message"] and (fault["path"], fault["line"]) == (path, line)
    assert kiln_replay(gate, "verify", "ad/leaf", status=1).startswith("kiln-replay: " + kilns)


def test_kiln_replay_reports_faults_in_kilns_order(gate, leaf):
    write(leaf / "replay.jsonl", b'{"torn\n\0"\xff"\n')
    assert kiln_replay(gate, "verify", "ad/leaf", status=1) == (
        "kiln-replay: reading replay log: ad/leaf/replay.jsonl: stream did not contain valid UTF-8\n")
    (leaf / "../root/replay.jsonl").unlink()
    (leaf / "../root/replay.jsonl").mkdir()
    assert kiln_replay(gate, "verify", "ad/leaf", status=1) == (
        "kiln-replay: reading replay log: ad/root/replay.jsonl: Is a directory (os error 21)\n")
    assert kiln_replay(gate, "show", "ad/leaf").startswith("chain length: 3\n")


def test_a_fifo_is_refused_without_waiting(gate, leaf):
    (leaf / "../root/replay.jsonl").unlink()
    os.mkfifo(leaf / "../root/replay.jsonl")
    assert "not a regular file" in kiln_replay(gate, "verify", leaf, status=1)
    assert "FIFO" in faults(gate, leaf)[0]["message"]


@pytest.mark.parametrize("args, message", [
    ([], "missing command"), (["--help"], "missing adapter dir"),
    (["x", "y", "z"], "unexpected extra arguments"), (["check", "y"], "unknown command: check"),
])
def test_kiln_replay_refuses_bad_arguments_as_kiln_does(gate, args, message):
    assert kiln_replay(gate, *args, status=1) == f"{USAGE}kiln-replay: {message}\n"


def test_kiln_replay_seeks_parents_by_the_text_of_the_path(gate, leaf):
    for cwd, spellings, sought in [
        (".", ["ad/leaf/", "ad//leaf", "ad/./leaf", "ad/leaf/."], "ad/middle"), (".", ["./ad/leaf"], "./ad/middle"),
        ("ad", ["leaf", "leaf/"], "middle"), ("ad", ["./leaf", ".//leaf"], "./middle"),
        ("ad/root", ["../leaf"], "../middle"),
    ]:
        for spelling in spellings:
            rows = kiln_replay(gate, "show", spelling, cwd=gate.tmp / cwd).splitlines()
            assert [row.split("dir=")[1] for row in rows[2:]] == [sought, spelling]
    for spelling, sought in [(".", "middle"), ("./", "middle"), ("", "./middle")]:
        assert f"reading lineage for {sought}: " in kiln_replay(gate, "show", spelling, cwd=leaf, status=1)


def test_kiln_replay_needs_no_home_and_reads_no_configuration(gate, leaf):
    gate.configure("this is not INI\n")
    kiln_replay(gate, "verify", leaf, env={name: value for name, value in gate.env.items() if "HOME" not in name})


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_large_log_is_hashed_in_place_only_if_kiln_spelt_it(gate, jobs):
    def large(tail, size=1200000):
        return hashed_form('{"a":"' + "x" * size + '","b":' + tail + "}")

    # With these sizes a CR falls on each side of the edge of what is hashed at a time.
    shortest = len(large("1.5", 0)) - 2
    own = [large("1.5", 262144 - shortest + offset) for offset in range(-3, 3)]
    crlf = "".join(log_line(request) + OUTCOME + "\n" for request in own).replace("\n", "\r\n")
    gate.run("verify", make_link(gate.tmp / "crlf", own, log=crlf), "--jobs", jobs)
    gate.run("verify", make_link(gate.tmp / "respelt", [large("1.5")], log=log_line(large("1.50"))), "--jobs", jobs)
    raw = make_link(gate.tmp / "raw", [large("1.50")])
    assert "replay_hash mismatch" in faults(gate, raw, "--jobs", jobs)[0]["message"]
    torn = make_link(gate.tmp / "torn", [large("1.5")], log=log_line(large("1.5")) + OUTCOME[:30])
    assert faults(gate, torn, "--jobs", jobs)[0]["line"] == 2


@pytest.mark.parametrize("odd", [None, 0, 450, 899])
def test_a_log_of_many_lines_is_counted_in_order_and_checked_in_every_slice(gate, odd):
    requests = [hashed_form(f'{{"text":"{"x" * 5000}"}}', seed=seed) for seed in range(900)]
    lines = [log_line(request.replace('":"x', '": "x') if index == odd else request)
             for index, request in enumerate(requests)]
    link = make_link(gate.tmp / "a", requests, log="".join(lines))
    assert gate.json("verify", link, "--jobs", 3)["targets"][0]["facts"]["lineage.seeds"] == list(range(900))
    if odd is not None:
        make_link(link, ["{" + line.partition(",")[2] for line in lines], log="".join(lines))
        assert "replay_hash mismatch" in gate.run("verify", link, "--jobs", 3, status=1).text


def test_too_many_seeds_are_no_fact_rather_than_a_part_of_one(gate):
    link = make_link(gate.tmp / "a", [hashed_form(seed=seed) for seed in range(1001)])
    facts = gate.json("verify", link)["targets"][0]["facts"]
    assert facts["lineage.requests"] == 1001 and "lineage.seeds" not in facts


def test_an_adapter_with_parents_is_checked_and_rolled_back_after_its_sources_are_gone(gate, leaf):
    other = make_link(leaf.parent / "other", parent=leaf)
    for seed, adapter in enumerate([leaf, other]):
        gate.run("pin", make_adapter(adapter, seed))
        gate.run("activate", "prod", adapter)
    sealed = read_seal(leaf)
    shutil.rmtree(leaf.parent)
    gate.run("slot", "check", "prod")
    gate.run("slot", "rollback", "prod")
    gate.run("slot", "check", "prod")
    assert read_seal(gate.home / "slots/prod") == sealed

    root_log = log_line(hashed_form(seed=0)).encode()
    [stored] = [path for path in (gate.home / "store/objects").glob("*/*") if path.read_bytes() == root_log]
    stored.chmod(0o644)
    stored.write_bytes(root_log.replace(b'"seed":0', b'"seed":9'))
    assert "replay.jsonl" in gate.run("slot", "check", "prod", status=1).text


def test_show_prints_the_chain_and_says_that_it_verified_nothing(gate, leaf):
    edit(leaf / "replay.jsonl", '"seed":2', '"seed":3')
    shown = gate.json("lineage", "show", leaf)
    assert shown["verified"] is False
    assert [adapter["name"] for adapter in shown["adapters"]] == ["root", "middle", "leaf"]
    text = gate.run("lineage", "show", leaf).out
    assert "Nothing was verified" in text and read_seal(leaf)["replay_hash"] in text


def test_show_draws_a_whole_directory_and_keeps_names_as_text(gate, leaf):
    make_link(leaf.parent / 'x"] --> <b>\x1b', parent=leaf.parent / "root")
    shutil.rmtree(leaf.parent / "middle")
    write(leaf.parent / "broken/lineage.json", "{")
    make_adapter(leaf.parent / "plain")
    graph = gate.run("lineage", "show", leaf.parent, "--format", "mermaid", status=1).out
    lines = [line.strip() for line in graph.splitlines()]
    assert lines[0] == "flowchart TD" and "not verified" in graph
    assert [line for line in lines if "-->" in line] == ["n5 --> n2", "n6 --> n3", "n3 --> n4"]
    assert {'n1["broken<br/>unreadable"]', 'n5["middle<br/>missing"]', 'n6(["example/tiny"])'} < set(lines)
    assert "x#34;#93; --#62; #60;b#62;" in graph and "\x1b" not in graph


# Why each shared vector is refused, where that is not a mismatch of its replay_hash.
REASONS = {
    "parent-missing": "is missing", "parent-retrained": "not the recorded parent", "parent-name-nul": "NUL",
    "own-parent": "cycle", "cycle": "cycle", "file-missing": "file is missing", "parent-dotdot": "is a path",
    "created-at-missing": "missing field `created_at`", "schema-version-float": "`schema_version` must be",
    "link-empty": "missing field `name`", "file-cut": "ends too early", "file-bom": "byte-order mark",
    "file-duplicate-member": "duplicate field", "kind-unknown": "`kind` must be", "seed-float": "`seed` must be",
    "body-missing": "missing field `request_body`", "seed-overflow": "`seed` must be",
    "request-duplicate-member": "duplicate field `kind`", "record-two-lines": "JSON ends", "torn-append": "JSON ends",
    "type-unknown": "`type` must be", "line-not-object": "expected a JSON object",
    "outcome-status-unknown": "`status` must be", "outcome-bad-utf8": "invalid UTF-8", "body-too-deep": "nesting",
    "body-lone-surrogate": "lone surrogate", "body-overflow": "overflows", "body-nan": "NaN",
    "body-trailing-comma": "trailing comma", "body-raw-tab": "raw control", "body-overlong-utf8": "invalid UTF-8",
}


@pytest.mark.parametrize("row", vectors("lineage/"))
def test_shared_vector(gate, row):
    target = VECTORS / row["args"][0]
    kiln_replay(gate, "verify", target, status=row["exit"])
    if row["exit"]:
        reason = REASONS.get(target.parent.name.removeprefix("lineage-"), "replay_hash mismatch: the requests")
        assert reason in faults(gate, target)[0]["message"]
    else:
        gate.run("verify", target)
