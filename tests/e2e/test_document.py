"""Fingerprints of JSON and YAML documents."""

import json
import random
import struct
import unicodedata

import pytest
import yaml
from bundle_fixtures import canonical, fingerprint
from support import SHARED, write

ALPHABET = "ab z/\"\\\n\t\x01\x7f:#-éÅñ한글ậ模😀"


def canonical_of(gate, name, content):
    return gate.run("fingerprint", "--canonical", write(gate.tmp / name, content)).stdout.decode()


def random_text(rng):
    return "".join(rng.choices(ALPHABET, k=rng.randrange(8)))


def random_value(rng, depth=0):
    kind = rng.randrange(7 if depth < 4 else 5)
    if kind == 5:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]
    if kind == 6:
        return {random_text(rng): random_value(rng, depth + 1) for _ in range(rng.randrange(6))}
    any_double = struct.unpack("<d", struct.pack("<Q", rng.randrange(0x7FF << 52)))[0]
    return [rng.choice([None, True, False]), rng.randrange(-(2**63), 2**64) >> rng.randrange(64),
            rng.uniform(-9, 9), any_double, random_text(rng)][kind]


def disguise(value, rng):
    """The same data with other key order, line endings and Unicode form."""
    if isinstance(value, dict):
        return {disguise(key, rng): disguise(value[key], rng) for key in rng.sample(list(value), len(value))}
    if isinstance(value, list):
        return [disguise(item, rng) for item in value]
    if isinstance(value, str):
        return unicodedata.normalize(rng.choice(["NFC", "NFD"]), value).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    return value


@pytest.mark.parametrize("seed", range(5))
def test_canonical_form_is_idempotent_and_ignores_order_spacing_line_endings_and_unicode_form(gate, seed):
    rng = random.Random(seed)
    value = [random_value(rng) for _ in range(300)]
    expected = canonical(value)
    assert canonical_of(gate, "canonical.json", expected) == expected
    for indent, newline in (None, "\n"), (2, "\r\n"), ("\t", "\r"):
        text = json.dumps(disguise(value, rng), indent=indent, ensure_ascii=indent == 2).replace("\n", newline)
        assert canonical_of(gate, "disguised.json", text) == expected


@pytest.mark.parametrize("seed", range(3))
def test_yaml_has_the_fingerprint_of_the_same_data_in_json(gate, seed):
    rng = random.Random(seed)
    value = [random_value(rng) for _ in range(200)]
    for flow in False, True:
        text = yaml.safe_dump(disguise(value, rng), default_flow_style=flow, allow_unicode=flow, sort_keys=False)
        assert gate.run("fingerprint", write(gate.tmp / "a.yaml", text)).out.strip() == fingerprint(value)


def test_yaml_scalars_follow_the_core_schema(gate):
    scalars = {
        "no": "no", "off": "off", "2027-01-02": "2027-01-02", "1_000": "1_000", "1:30": "1:30", "0b1": "0b1",
        "NaN": "NaN", ".": ".", "1e": "1e", "1.2.3": "1.2.3", "0x": "0x", "-0x1": "-0x1", "'7'": "7",
        "~": None, "Null": None, "TRUE": True, "False": False,
        "010": 10, "+7": 7, "-0": 0, "0o17": 15, "0xfF": 255, "18446744073709551615": 2**64 - 1,
        "-9223372036854775808": -(2**63), "1.": 1, ".5": 0.5, "-.5e1": -5, "+01.50": 1.5, "3e-4": 0.0003, "00.0": 0,
    }
    text = "".join(f"{index}: {spelling}\n" for index, spelling in enumerate(scalars))
    expected = {str(index): value for index, value in enumerate(scalars.values())}
    assert canonical_of(gate, "a.yml", text + "empty:\nblock: |\n  12\n") == canonical(
        {**expected, "empty": None, "block": "12\n"})


@pytest.mark.parametrize("name, content", [
    ("bom.yaml", b"\xef\xbb\xbf# note\r\n\r\nseed: 7\r\n"),
    ("utf16.yaml", "seed: 7\r\n".encode("utf-16")),
    ("hangul.yaml", "# \uc285 \u85c2\nseed: 7\n".encode("utf-16")),
    ("powershell.json", '{\r\n    "seed":  7\r\n}\r\n'.encode("utf-16")),
    ("big-endian.json", '\ufeff{"seed": 7}'.encode("utf-16-be")),
    ("marked.YML", "%YAML 1.2\n---\nseed: 7\n...\n"),
    ("bom.JSON", b'\xef\xbb\xbf{\r\n "seed": 7\r\n}\r\n\r\n'),
])
def test_a_file_as_an_editor_saves_it_has_the_same_canonical_form(gate, name, content):
    assert canonical_of(gate, name, content) == '{"seed":7}'


SHARED_PART = {"layers": [1, {"width": 8}]}


@pytest.mark.parametrize("text", [
    yaml.safe_dump({"first": SHARED_PART, "second": SHARED_PART, "third": SHARED_PART["layers"]}),
    "seed: &seed 7\ndata: {seed: *seed}\n",
    "base: &base\n  lr: 0.5\n  steps: 1\ntune:\n  steps: 2\n  <<: *base\n  more: 3\nsame: {<<: *base}\n",
    "a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: [*b, {x: 3, z: 3}]}\nd: {<<: []}\n",
    "a:\n  <<: &inline\n    x: &deep [1]\n  y: *deep\nb: *inline\n'<<': text\n",
])
def test_aliases_and_merge_keys_give_the_data_that_pyyaml_reads(gate, text):
    assert canonical_of(gate, "a.yaml", text) == canonical(yaml.safe_load(text))


@pytest.mark.parametrize("content, line, cause", [
    ("a: 1\nb: 2\na: 3\n", 3, "repeated key at /a\n"),
    ("x: 1\n\u00e9: 1\ne\u0301: 2\n", 3, "repeated key"),
    ("a: 1\n---\nb: 2\n", 2, "second YAML document"),
    ("a: &x 1\nb: &x [*x]\n", 2, "no earlier value"),
    ("a: &x 1\n*x : 2\n", 2, "alias"),
    ("a: 1\nb: {<<: 7}\n", 2, "mapping to merge"),
    ("a: 1\nb: {<<: {c: 1, c: 2}}\n", 2, "repeated key at /b/c"),
    ("<<: {a: 1}\n<<: {b: 1}\n", 2, "repeated key"),
    ("<<: {a: 1,\n  b: 2}\nc: 3\nd: 1e999\n", 4, "overflows"),
    pytest.param("a: 1\nb: [&a0 x" + "".join(f", &a{n + 1} [*a{n}, *a{n}]" for n in range(60)) + "]", 2, "limit",
                 id="bomb"),
    ('a: 1\nb: "x\u2028y"\n'.encode("utf-16"), 2, "U+2028"),
    ("a: 1\nb: !!str 2\n", 2, "tag"),
    ("a: 1\nb: *.json\n", 2, "in quotes"),
    ("a:\n\tb: 1\n", 2, "tabs"),
    ("a:\u00a01\nb: 2\n", 2, "no-break space"),
    ("```yaml\na: 1\n```\n", 1, "remove the lines"),
    ("a: 1\nb: 'open\n\n", 2, "quoted scalar"),
    ("a: 1\n[b]: 2\n", 2, "key is a list"),
    ('a: 1\n"b\\0c": 2\n', 2, "U+0000"),
    ("a: 1\nloss: .nan\n", 2, "NaN"),
    ("a: 1e999\n", 1, "overflows"),
    ("a: 18446744073709551616\n", 1, "out of range"),
    ("a: -9223372036854775809\n", 1, "out of range"),
    (b"a: 1\nb: caf\xe9 noir\n", 2, "UTF-8"),
    ('a: 1\nb: "x\x85y"\n', 2, "U+0085"),
    pytest.param("[" * 100_000, 1, "deeper than 127", id="deep"),
])
def test_yaml_that_is_not_plain_data_is_refused_with_its_line(gate, content, line, cause):
    text = gate.run("fingerprint", write(gate.tmp / "bad.yaml", content), status=1).text
    assert f"bad.yaml:{line}:" in text and cause in text


def test_an_empty_yaml_file_is_refused(gate):
    assert "empty" in gate.run("fingerprint", write(gate.tmp / "a.yaml", "# nothing\n"), status=1).text


def test_yaml_may_nest_as_deep_as_json(gate):
    text = "[" * 127 + "]" * 127
    assert canonical_of(gate, "deep.yaml", text) == text


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared vectors")
def test_the_canonical_vectors(gate):
    for row in map(json.loads, (SHARED / "vectors/canonical.jsonl").read_text().splitlines()):
        path = SHARED / "vectors" / row["file"]
        if row["canonical"] is None:
            assert f"{path.name}:1:" in gate.run("fingerprint", path, status=1).text
        else:
            assert gate.run("fingerprint", "--canonical", path).out == row["canonical"]
            assert gate.run("fingerprint", path).out == row["fingerprint"] + "\n"
