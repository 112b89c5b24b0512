"""The README, docs/ and the man pages, held against the program."""

import re
import shutil
import subprocess

import pytest
from cli_fixtures import arguments_of, assert_parses, commands, offered
from support import SOURCE, write

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
MAN = sorted((SOURCE / "docs/man").iterdir())
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def each(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda path: path.name)


def blocks(page, language):
    return [body for found, body in FENCED.findall(page.read_text()) if found == language]


def man(name):
    return re.sub(r"\\f[BIPR]", "", (SOURCE / "docs/man" / name).read_text()).replace("\\-", "-")


def verifier_ids(gate):
    return {verifier["id"] for verifier in gate.json("policy", "show")["verifiers"]}


@each([page for page in PAGES if blocks(page, "console")])
def test_a_console_session_prints_what_the_page_shows(gate, page):
    """The page's sessions run in one shell, beside the example adapter and trainer. `...` stands for any text."""
    steps = re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)
    shutil.copytree(SOURCE / "docs/examples/adapter", gate.tmp / "my-lora", copy_function=shutil.copyfile)
    shutil.copy(SOURCE / "docs/examples/toy-trainer.py", gate.tmp)
    (gate.tmp / "my-lora").chmod(0o755)
    script = "".join(command.replace("\n> ", "\n") + "printf '%s\\0' $?\n" for command, _ in steps)
    done = subprocess.run(["sh", "-c", "exec 2>&1\n" + script], cwd=gate.tmp, env=gate.env,
                          stdout=subprocess.PIPE, text=True, timeout=120)
    for (command, shown), printed in zip(steps, done.stdout.split("\0")[:-1], strict=True):
        expected = re.escape(shown).replace(re.escape("...\n"), ".*").replace(re.escape("..."), ".*")
        status = 1 if shown.startswith(("REFUSED", "provgate: ")) else 0
        assert re.fullmatch(f"{expected}(?<![0-9]){status}", printed, re.S), f"{command}{printed}"


def test_the_demo_shows_a_pass_and_a_refusal(gate):
    shown = subprocess.check_output(["sh", SOURCE / "docs/examples/demo.sh"], env=gate.env, text=True)
    assert "PASS my-lora" in shown and "REFUSED damaged" in shown


@each(PAGES + MAN)
def test_every_command_line_in_an_example_parses(gate, page):
    if page in MAN:
        examples = re.findall(r"^\.EX\n(.*?)^\.EE", man(page.name), re.M | re.S)
    else:
        examples = blocks(page, "sh") + re.findall(r"(?:^    .*\n)+", FENCED.sub("", page.read_text()), re.M)
    for line in "".join(examples).replace("\\\n", " ").splitlines():
        for arguments in arguments_of(line) if "provgate " in line else []:
            assert_parses(gate, arguments)


@each([page for page in PAGES if any(body.startswith("version: 1") for body in blocks(page, "yaml"))])
def test_every_example_policy_is_valid(gate, page):
    key = gate.tmp / "key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=root", "-keyout", key, "-out", gate.tmp / "company-ca.pem"],
                   check=True, capture_output=True)
    for name in ("release.pub", "security.pub"):
        subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", gate.tmp / name], check=True)
    for body in blocks(page, "yaml"):
        if body.startswith("version: 1"):
            gate.run("policy", "check", write(gate.tmp / "policy.yaml", body))


@each(PAGES)
def test_every_link_resolves(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], link


def test_the_readme_lists_every_page():
    table = PAGES[0].read_text().partition("## The manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []


def test_the_pages_describe_every_verifier(gate):
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in verifier_ids(gate) if f"`{name}`" not in text] == []


def test_the_man_page_has_exactly_the_programs_commands(gate):
    section = man("provgate.1").partition(".SH COMMANDS")[2].partition(".SH ")[0]
    listed = set()
    for tag in re.findall(r"^\.TP\n(.*)", section, re.M):
        group = re.fullmatch(r'\.BR "?([a-z ]+?)"? " ([a-z|]+)"', tag)
        listed |= {f"{group[1]} {word}" for word in group[2].split("|")} if group else {tag.split()[1]}
    assert listed == {" ".join(words) for words in commands(gate)}


def test_the_man_page_has_exactly_the_options_of_verify_and_activate(gate):
    section = man("provgate.1").partition(".SH OPTIONS")[2].partition(".SH ")[0]
    assert set(OPTION.findall(section)) == {*offered(gate, "verify", "--"), *offered(gate, "activate", "--")}


def test_the_man_page_has_exactly_the_verifiers_and_the_cores_checks(gate):
    own = re.findall(r'"(gate\.[a-z]+)"', (SOURCE / "core/gate/result.h").read_text())
    own += ["gate.slot", "gate.revoked"]
    listed = re.findall(r"^\.TP\n\.B (\S+)", man("provgate-verifiers.7"), re.M)
    assert set(listed) == verifier_ids(gate) | set(own)


@each(MAN)
def test_a_man_page_is_installed_and_its_references_exist(page):
    assert f"/man/{page.name}" in (SOURCE / "docs/local.mk").read_text()
    for name, section in re.findall(r"^\.BR ((?:provgate|kiln)\S*) \((\d)\)", man(page.name), re.M):
        assert (page.parent / f"{name}.{section}").exists()
    for name in re.findall(r"[\w-]+\.md", man(page.name)):
        assert name in [known.name for known in PAGES]


@pytest.mark.skipif(not shutil.which("mandoc"), reason="mandoc is not installed")
def test_the_man_pages_are_well_formed():
    done = subprocess.run(["mandoc", "-Tlint", "-Wwarning", *MAN], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
