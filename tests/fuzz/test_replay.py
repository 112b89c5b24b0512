"""Runs each fuzz target, without libFuzzer, on its seeds and on seeded mutants of them."""

import random
import subprocess

import pytest
from support import BUILD, write

from fuzz.seeds import TARGETS, prepare

MUTANTS = 100
PIECES = [b"", b"null", b"[]", b"{}", b'"', b"\\u0000", b"-1", b"1e400", b"18446744073709551615", b"\xff", b"\n"]


def mutant(rng, seed):
    start = rng.randrange(len(seed))
    other = rng.randrange(len(seed))
    piece = rng.choice([rng.choice(PIECES), seed[other:other + 16], bytes([seed[start] ^ 1])])
    return seed[:start] + piece + seed[start + rng.choice([0, 1, 1, 8, len(seed)]):]


@pytest.mark.parametrize("name", TARGETS)
def test_properties_of_the_fuzz_target_hold(gate, name):
    seeds, env = prepare(name, gate)
    rng = random.Random(name)
    inputs = seeds + [mutant(rng, rng.choice(seeds)) for _ in range(MUTANTS)]
    files = [write(gate.tmp / f"inputs/{number}", content) for number, content in enumerate(inputs)]
    done = subprocess.run([BUILD / "tests/fuzz/replay", *files], env=env, cwd=gate.tmp, capture_output=True,
                          text=True, errors="replace", timeout=300)
    assert done.returncode == 0 and done.stderr.count("Running: ") == len(files), done.stderr[-3000:]
