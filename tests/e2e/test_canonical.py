"""Both dialects of the canonicaliser, against references in Python."""

import json
import random
import unicodedata

import pytest
from lineage_fixtures import compact, hashed_form, kiln_replay, log_line, make_link
from support import SHARED, digest, write

CHANGING = [c for c in map(chr, range(0x30000))
            if unicodedata.combining(c) or unicodedata.normalize("NFD", c) != c and not "\uac02" < c < "\ud7a4"]
ALPHABETS = [
    "abc n", '\\"\n\t/\x1f\x7fnu', "é中😀\U0001d800\U0010ffff\ud7ff", "e\u0301\u0323\u0308",
    "\u1100\u1161\u11a7\u11a8\uac00\uac01", CHANGING,
    sorted({part for c in CHANGING for part in unicodedata.normalize("NFD", c)}),
]


def draw_text(rng):
    alphabets = rng.sample(ALPHABETS, 2)
    text = "".join(rng.choice(rng.choice(alphabets)) for _ in range(rng.choice([0, 1, 3, 8, 100])))
    return unicodedata.normalize("NFC", text)


def draw(rng, depth):
    """A value whose text is in NFC. Some of its objects are large, and most are small."""
    kind = rng.randrange(7 if depth else 4)
    if kind < 4:
        return [draw_text(rng), rng.random() * 10 ** rng.randrange(-9, 25),
                rng.getrandbits(64) - 2**63 >> rng.randrange(64),
                rng.choice([None, True, False, 0, 1.0])][kind]
    if kind == 4:
        return [draw(rng, depth - 1) for _ in range(rng.randrange(6))]
    count = rng.choice([0, 2, 3, 5, 60])
    return {rng.choice(["", "key "]) + draw_text(rng): draw(rng, depth - 1 if count < 9 else 0) for _ in range(count)}


def respell(value, rng, change_text=lambda text: text):
    """The same data with another order of keys, other spaces and other escapes."""
    space = rng.choice(["", "", " ", "\t  "])
    if isinstance(value, dict):
        members = (f"{respell(key, rng, change_text)}{space}:{respell(value[key], rng, change_text)}"
                   for key in rng.sample(list(value), len(value)))
        return "{" + f",{space}".join(members) + space + "}"
    if isinstance(value, list):
        return "[" + space + f",{space}".join(respell(item, rng, change_text) for item in value) + "]"
    if isinstance(value, str):
        return json.dumps(change_text(value), ensure_ascii=rng.random() < 0.3)
    return rng.choice([repr(value), f"{value:.20E}"]) if isinstance(value, float) else json.dumps(value)


def canonical(gate, text):
    return gate.run("fingerprint", "--canonical", write(gate.tmp / "document.json", text)).stdout.decode()


@pytest.mark.parametrize("seed", range(3))
def test_canonical_form_ignores_order_spacing_line_endings_and_unicode_form(gate, seed):
    rng = random.Random(seed)
    value = {str(index): draw(rng, 3) for index in range(120)}
    expected = compact(value, lambda number: f"{number:.17g}")

    def change_text(text):
        return unicodedata.normalize(rng.choice(["NFC", "NFD"]), text).replace("\n", rng.choice(["\n", "\r\n", "\r"]))

    assert canonical(gate, respell(value, rng, change_text).replace("\t  ", "\r\n  ")) == expected
    assert canonical(gate, expected) == expected


@pytest.mark.parametrize("seed", range(3))
def test_kiln_hashes_any_spelling_of_a_body_as_its_own(gate, seed):
    rng = random.Random(seed)
    bodies = [draw(rng, 3) for _ in range(120)]
    bodies.append(list(bodies))
    requests = [hashed_form(compact(body)) for body in bodies]
    log = "".join(log_line(hashed_form(respell(body, rng))) for body in bodies)
    kiln_replay(gate, "verify", make_link(gate.tmp / "own", requests))
    kiln_replay(gate, "verify", make_link(gate.tmp / "respelt", requests, log=log))


def test_every_character_that_nfc_touches_is_normalised(gate):
    texts = [text for c in CHANGING for text in (c, unicodedata.normalize("NFD", c), "a" + c + "\u0323")]
    texts += ["\uac00\u11a7", "a" + "\u0301\u0323" * 3000, "e\u0301 \u4e2d" * 30000]
    expected = compact([unicodedata.normalize("NFC", text) for text in texts])
    assert canonical(gate, compact(texts)) == expected


@pytest.mark.parametrize("escaped", [False, True])
def test_a_long_string_is_the_same_wherever_it_is_cut_into_parts(gate, escaped):
    rng = random.Random(escaped)
    pieces = [*"".join(ALPHABETS[:5]), "\r\n", "\r", "\\u0301", "\U0001d165", "\u0bc6\u0bbe"]
    text = "".join(rng.choices(pieces, k=70_000))
    texts = [text[start:] for start in range(60)]
    expected = [unicodedata.normalize("NFC", each.replace("\r\n", "\n").replace("\r", "\n")) for each in texts]
    assert json.loads(canonical(gate, json.dumps(texts, ensure_ascii=escaped))) == expected


def test_a_fault_below_a_huge_key_names_only_its_start(gate):
    error = gate.run("fingerprint", write(gate.tmp / "d.json", '{"' + "k" * 10**6 + '":NaN}'), "--format", "json",
                     status=1)
    assert "NaN is not" in error.text and len(error.text) < 10_000


@pytest.mark.parametrize("others", [0, 2000])
def test_a_repeated_key_is_refused_in_a_fingerprint_and_the_last_wins_in_kiln(gate, others):
    filler = "".join(f'"k{index:04}":0,' for index in range(others))
    document = write(gate.tmp / "d.json", '{"x":{"\u00e9":1,' + filler + '\n"e\u0301":2}}')
    assert "d.json:2: repeated key at /x/" in gate.run("fingerprint", document, status=1).text
    log = log_line(hashed_form('{"z":{"a":1},' + filler + '"\\u007a":{"b":2}}'))
    kiln_replay(gate, "verify", make_link(gate.tmp / "a", [hashed_form("{" + filler + '"z":{"b":2}}')], log=log))


def test_large_unsorted_objects_nest_to_the_limit(gate):
    value = "x" * 70000
    for _ in range(127):
        value = {"b": value, "a": 1}
    assert canonical(gate, json.dumps(value)) == compact(value)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared vectors")
def test_shared_canonical_vectors(gate):
    for row in map(json.loads, (SHARED / "vectors/canonical.jsonl").read_text().splitlines()):
        done = gate.run("fingerprint", "--canonical", SHARED / "vectors" / row["file"],
                        status=int(not row["canonical"]))
        if row["canonical"]:
            assert (done.out, digest(done.stdout)) == (row["canonical"], row["fingerprint"])
        else:
            assert "(column " in done.text


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared vectors")
def test_shared_kiln_numbers(gate):
    rows = [line.split("\t") for line in (SHARED / "vectors/kiln-numbers.tsv").read_text().splitlines()]
    given, printed = ("[" + ",".join(column) + "]" for column in zip(*rows))
    request = write(gate.tmp / "numbers.json", given)
    gate.run("lineage", "record", "a", "--request", request, "--kind", "sft", "--seed", 1, "--base-model", "m")
    assert f'"request_body":{printed},' in (gate.tmp / "a/replay.jsonl").read_text()
    kiln_replay(gate, "verify", make_link(gate.tmp / "b", [hashed_form(printed)]))
