"""The report's formats: each agrees with the JSON form, and an artifact's text stays text."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest
from support import findings, flip, make_adapter, write

HOSTILE = [
    '"><x y="1">&amp;]]><!--', "<script>alert(1)<", "[link](http:x) ![i](y) \\[a\\](b)", "{0} {{1}} %s %n",
    "`a` ``b`` ``` | c |", "**b** _i_ ~~s~~ $x$ :smile: #1 @team", "www.example.com me@example.com",
    "100% ?q#f é 模型", "\ufffe\uffff", "evil\u202etxt",
]


@pytest.fixture
def targets(gate):
    """One that passes, one that warns, one that is refused, and one that does not exist."""
    for name in ("good", "warned", "damaged"):
        make_adapter(gate.tmp / name)
    write(gate.tmp / "warned/extra.pkl", "x")
    for name in ("good", "warned", "damaged"):
        gate.run("pin", name)
    flip(gate.tmp / "damaged/adapter_model.safetensors")
    return ["good", "warned", "damaged", "missing"]


@pytest.fixture
def hostile(gate):
    """A refused target whose own name, and whose added files' names, look like markup."""
    name = "<b>`x`|\n# \x1b[31m"
    gate.run("pin", make_adapter(gate.tmp / name))
    for file in [*HOSTILE, "line\n## Passed\x1b[2J", os.fsdecode(b"bad\xff")]:
        write(gate.tmp / name / file, "x")
    return name


def report(gate, form, *targets, status=None):
    return gate.run("verify", *targets, "--format", form, status=status).stdout.decode()


def rendered(markdown):
    if not shutil.which("cmark-gfm"):
        pytest.skip("cmark-gfm is not installed")
    extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough"]
    html = subprocess.check_output(["cmark-gfm", "--unsafe", *extensions], input=markdown, text=True)
    return ElementTree.fromstring(f"<body>{html}</body>".translate({0xFFFE: None, 0xFFFF: None}))


def test_text_gives_the_reason_for_a_refusal_first(gate, targets):
    write(gate.tmp / "damaged/added.pkl", "x")
    lines = report(gate, "text", "damaged", status=1).splitlines()
    assert lines[0] == "REFUSED damaged (policy default)"
    assert lines[1].startswith("  FAIL  files.lock")
    marks = [line.split()[0] for line in lines[1:] if line[2] != " "]
    assert marks == sorted(marks, key=["FAIL", "also", "warn", "ok"].index) and len(set(marks)) == 4


def test_text_drops_a_warning_only_if_a_refusal_has_said_it_all(gate):
    make_adapter(gate.tmp / "a")
    assert "files.coverage" not in report(gate, "text", "a", status=1)
    write(gate.tmp / "a/notes.pkl", "x")
    assert "warn  files.no-pickle" in report(gate, "text", "a", status=1)


def test_text_lists_no_file_if_there_is_no_evidence_at_all(gate):
    make_adapter(gate.tmp / "a")
    text = gate.run("verify", "a", "--policy", "production", status=1).out
    assert "adapter_model.safetensors" not in text
    assert "also  failing for a reason above: files.coverage, files.weights\n" in text


def test_text_says_once_what_two_verifiers_find_alike(gate, targets):
    os.truncate(gate.tmp / "good/adapter_model.safetensors", 100)
    assert report(gate, "text", "good", status=1).count("cut short") == 1


def test_text_shows_different_faults_of_one_file(gate):
    write(gate.tmp / "a/e.json", '{"loss": 3, "top1": 1, "top5": 1}')
    gate.run("pin", make_adapter(gate.tmp / "a"))
    write(gate.tmp / "p.yaml", "version: 1\nassert:\n- {file: e.json, fact: /loss, max: 1}\n"
                               "- {file: e.json, fact: /top1, min: 9, level: enforce}\n"
                               "- {file: e.json, fact: /top5, min: 9, level: advisory}\n")
    text = report(gate, "text", "a", "--policy", "p.yaml", status=1)
    assert all(fact in text for fact in ("/loss", "/top1", "/top5")) and "also" not in text


def test_text_lets_no_directory_crowd_out_the_other_files(gate, targets):
    for number in range(30):
        write(gate.tmp / f"good/checkpoint-1/{number:02}.txt", "x")
    for name in ("few/a.txt", "few/b.txt", "last.txt"):
        write(gate.tmp / "good" / name, "x")
    text = report(gate, "text", "good", status=1)
    assert "00.txt: was added: the lock does not list it\n          the same for 29 more in checkpoint-1/\n" in text
    assert all(f"{name}: was added" in text for name in ("few/a.txt", "few/b.txt", "last.txt"))
    assert text.count("to do") == 1 and "lists them all" not in text


def test_text_of_a_pass_is_short_and_names_every_check_and_what_it_does_not_prove(gate, targets):
    text = report(gate, "text", "good", status=0)
    checks = gate.json("verify", "good")["targets"][0]["checks"]
    assert len(text.splitlines()) <= 5
    assert all(check["verifier"] in text for check in checks if check["status"] == "pass")
    assert "not who pinned it" in text


def test_quiet_prints_only_what_refuses(gate, targets):
    assert gate.run("verify", "good", "warned", "--quiet").text == ""
    text = gate.run("verify", "good", "damaged", "--quiet", status=1).text
    assert "not the recorded ones" in text and "good" not in text and "  ok" not in text


def test_junit_counts_add_up_and_match_the_json(gate, targets):
    root = ElementTree.fromstring(report(gate, "junit", *targets, status=2))
    for group in (root, *root):
        for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            assert int(group.get(count)) == len(group.findall(f".//{tag}"))
    assert [(suite.get("name"), suite.get("failures"), suite.get("errors")) for suite in root] == [
        ("good", "0", "0"), ("warned", "0", "0"), ("damaged", "1", "0"), ("missing", "0", "1")]
    for suite, result in zip(root, gate.json("verify", *targets, status=2)["targets"]):
        assert [case.get("name") for case in suite] == [check["verifier"] for check in result["checks"]]
    assert "extra.pkl" in root.find("*[@name='warned']/*[@name='files.no-pickle']/system-out").text
    failure = root.find("*[@name='damaged']/*[@name='files.lock']/failure")
    assert failure.get("message").startswith("adapter_model.safetensors: ") and "expected: sha256:" in failure.text


def test_junit_fails_a_required_check_that_has_no_evidence(gate, targets):
    write(gate.tmp / "p.yaml", "version: 1\nverifiers: {adapter.manifest: required}")
    root = ElementTree.fromstring(report(gate, "junit", "good", "--policy", "p.yaml", status=1))
    assert "no evidence" in root.find(".//*[@name='adapter.manifest']/failure").text


def test_junit_keeps_hostile_names_as_text(gate, hostile):
    root = ElementTree.fromstring(report(gate, "junit", hostile, status=1))
    assert {node.tag for node in root.iter()} <= {
        "testsuites", "testsuite", "testcase", "failure", "skipped", "system-out"}
    text = "".join(root.itertext())
    assert all(name in text for name in HOSTILE if name.isascii()) and "\\ufffe\\uffff" in text


def test_junit_names_no_two_cases_alike(gate, targets):
    write(gate.tmp / "p.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 9, level: advisory}, "
                               "{fact: adapter.rank, max: 1}]")
    root = ElementTree.fromstring(report(gate, "junit", "good", "--policy", "p.yaml", status=1))
    names = [case.get("name") for case in root.iter("testcase")]
    assert len(names) == len(set(names)) and "gate.assert (advisory)" in names
    assert root.find(".//*[@name='gate.assert']/failure") is not None


def uri_of(result):
    return result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]


def test_sarif_has_a_result_for_each_finding(gate, targets):
    (run,) = json.loads(report(gate, "sarif", *targets, status=2))["runs"]
    assert [(result["ruleId"], result["level"], uri_of(result)) for result in run["results"]] == [
        ("files.no-pickle", "warning", "warned/extra.pkl"),
        ("files.lock", "error", "damaged/adapter_model.safetensors"),
        ("gate.files", "error", "missing")]
    rules = [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert len(rules) == len(set(rules)) and {result["ruleId"] for result in run["results"]} <= set(rules)
    assert run["invocations"] == [{"executionSuccessful": False}]


def test_sarif_locates_a_line_and_a_target_that_is_the_working_directory(gate):
    write(make_adapter(gate.tmp / "a") / "adapter_config.json", '{\n"r": NaN}')
    done = gate.run("verify", "./", "--format", "sarif", cwd=gate.tmp / "a", status=1)
    (run,) = json.loads(done.out)["runs"]
    by_rule = {result["ruleId"]: result for result in run["results"]}
    assert by_rule["adapter.structure"]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "adapter_config.json"}, "region": {"startLine": 2}}
    assert uri_of(by_rule["gate.evidence"]) == "."
    assert run["invocations"] == [{"executionSuccessful": True}]


def test_sarif_has_no_scheme_that_github_rejects(gate):
    (result,) = json.loads(report(gate, "sarif", "unknown://bucket/model", status=2))["runs"][0]["results"]
    assert uri_of(result) == "bucket/model" and "in: unknown://bucket/model" in result["message"]["text"]


def test_sarif_keeps_to_githubs_limit_and_drops_warnings_first(gate, targets):
    warning = {"fact": "files.count", "max": 0, "level": "advisory"}
    write(gate.tmp / "p.yaml", {"version": 1, "assert": [warning] * 2501})
    results = json.loads(report(gate, "sarif", *["good"] * 10, "damaged", "--policy", "p.yaml"))["runs"][0]["results"]
    assert len(results) == 25000 and uri_of(results[-1]) == "damaged/adapter_model.safetensors"
    assert "2512 more findings are left out" in results[-1]["message"]["text"]


def test_sarif_keeps_hostile_names_as_text(gate, hostile):
    results = json.loads(report(gate, "sarif", hostile, status=1))["runs"][0]["results"]
    assert len(results) == len(findings(gate.json("verify", hostile, status=1)))
    assert {f"{hostile}/{name}" for name in HOSTILE} <= {unquote(uri_of(result)) for result in results}
    for result in results:
        text = result["message"]["text"]
        assert "](" not in text and not {"{", "}"} & set(text.replace("{{", "").replace("}}", ""))


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="$SARIF_SCHEMA names no sarif-schema-2.1.0.json")
def test_sarif_is_valid_by_the_published_schema(gate, targets, hostile):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text())
    write(gate.tmp / "warned/adapter_config.json", '{\n"r": NaN}')
    for some in (["good"], targets, [hostile], [gate.tmp / "damaged"], ["damaged/adapter_config.json"]):
        log = json.loads(report(gate, "sarif", *some))
        jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())


def test_markdown_gives_each_verdict_then_its_reasons_then_a_table(gate, targets):
    body = rendered(report(gate, "markdown", *targets, status=2))
    assert ["".join(heading.itertext()) for heading in body.iter("h2")] == [
        "Passed: good", "Passed: warned", "Refused: damaged", "Error: missing"]
    assert [node.tag for node in body] == ["h2", "ul", "p", "table"] * 4
    assert "files.lock: adapter_model.safetensors: its bytes" in "".join(body[9][0].itertext())
    assert ["files.lock", "enforce", "refused"] in [
        ["".join(cell.itertext()) for cell in row][:3] for row in body[11].iter("tr")]


def test_markdown_keeps_hostile_names_as_text(gate, hostile):
    body = rendered(report(gate, "markdown", hostile, status=1))
    assert {node.tag for node in body.iter()} <= {
        "body", "h2", "ul", "li", "p", "strong", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert len(list(body.iter("h2"))) == 1
    literal = "".join(code.text for code in body.iter("code"))
    assert all(name in literal for name in HOSTILE if name.isascii())


def test_markdown_of_many_findings_stays_small(gate, targets):
    for number in range(60):
        write(gate.tmp / f"good/added-{number}", "x")
        write(gate.tmp / f"good/skipped-{number}", "x")
    text = report(gate, "markdown", "good", "--exclude", "skipped-*", status=1)
    assert "- and 10 more" in text and "- excluded: 10 more" in text


@pytest.mark.parametrize("form", ["text", "json", "junit", "sarif", "markdown"])
def test_no_format_passes_on_a_control_character(gate, hostile, form):
    text = report(gate, form, hostile, status=1)
    assert not {"\x1b", "\u202e"} & set(text) and "\n## Passed" not in text


@pytest.mark.parametrize("form", ["json", "junit", "sarif", "markdown"])
def test_output_takes_the_format_and_leaves_the_text_for_the_log(gate, targets, form):
    done = gate.run("verify", "damaged", "--format", form, "--output", "report", status=1)
    assert done.out == report(gate, "text", "damaged")
    assert (gate.tmp / "report").read_text() == report(gate, form, "damaged")


def test_a_report_that_cannot_be_written_is_no_pass(gate, targets):
    assert "cannot write the report" in gate.run("verify", "good", "--output", "no/report", status=3).text
    gate.run("activate", "prod", "good", "--output", "no/report", status=3)
    assert not (gate.home / "slots/prod").exists()
