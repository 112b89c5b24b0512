"""Fingerprints of JSON and YAML documents of many shapes."""

import json
import random
import unicodedata

from bench.harness import MIB
from support import write

MB = 1000 * 1000
RANDOM = random.Random(9)
SYLLABLES = "tiế ng Việ t đượ c été où ça 한 국 어 문 장 が ぎ ぱ ά ϊ й ё".split()


def prose(count, space=" "):
    return space.join("".join(RANDOM.choices(SYLLABLES, k=3)) for _ in range(count))


def repeated(unit, size):
    unit = unit.encode()
    return unit * max(1, size // len(unit))


def rows(make, size):
    return b"[" + repeated("".join(make() + "," for _ in range(2000)), size) + b"0]"


def keyed(row, size):
    """Rows with the keys in no order."""
    return "".join(row % (index * 2654435761 % 2**32) for index in range(size // len(row % 2**31)))


def yaml_record():
    return (f"- id: {RANDOM.randrange(10**9)}\n  prompt: {prose(6)}\n  correct: true\n"
            f"  scores:\n  - {RANDOM.random()}\n  - {RANDOM.gauss(0, 3)}\n")


DOCUMENTS = {
    "keys out of order.json": lambda size: "{" + keyed('"sample-%x": [1, 0.5],', size) + '"": 0}',
    "keys with one prefix.json": lambda size: rows(
        lambda: json.dumps({"model.layers." * 8 + str(RANDOM.random()): 1 for _ in range(30)}), size),
    "126 levels, each unsorted.json": lambda size: rows(lambda: '{"b":' * 126 + "1" + ',"a":1}' * 126, size),
    "one escaped string.json": lambda size: b'"' + repeated(json.dumps(prose(9000, ""))[1:-1], size) + b'"',
    "NFD text.json": lambda size: rows(lambda: unicodedata.normalize("NFD", f'"{prose(20)}"'), size),
    "records.yaml": lambda size: repeated("".join(yaml_record() for _ in range(2000)), size),
    "keys out of order.yaml": lambda size: keyed("sample-%x: a value\n", size),
    "UTF-16.json": lambda size: rows(lambda: f'{{"b": "{prose(9)}", "a": 1}}', size // 2).decode().encode("utf-16"),
}


def run(scale):
    for size in scale.sizes(5 * MB):
        for name, make in DOCUMENTS.items():
            write(scale.tmp / name, make(size))
            scale.measure(f"fingerprint {name}", scale.provgate("fingerprint", name), cold=[name])
            scale.remove(name)

    def limit(work, name, content, status, says=""):
        scale.limit(work, scale.provgate("fingerprint", write(scale.tmp / name, content).name), status, says)

    for name in "deep.json", "deep.yaml":
        limit(f"{name}: 127 levels, 1 MB of them", name, rows(lambda: "[" * 126 + "]" * 126, MB), 0)
        limit(f"{name}: a million levels", name, "[" * MB, 1, f"{name}:1: nesting")
    doubling = "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    limit("aliases that double 60 times", "a.yaml", doubling, 1, "the limit: 1 MiB")
    limit("aliases that copy 1 MiB", "a.yaml", "- &a {b: 1, a: 22}\n" + "- <<: *a\n" * (MIB // 32), 0)
    with open(scale.tmp / "key.json", "wb") as file:
        file.writelines([b'{"', *[b"k" * MIB] * 2048, b'":1}'])
    scale.limit("a key of 2 GiB", scale.provgate("fingerprint", "key.json"), 1, "key.json:1: a key or string of 2 GiB",
                seconds=10)
