"""Runs each case of each cmocka program as a test of its own."""

import re
import subprocess
from pathlib import Path

import pytest
from support import BUILD, SHARED

CASES = [
    (source.stem, name)
    for source in sorted(Path(__file__).parent.glob("test-*.c"))
    for name in re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", source.read_text())
]


@pytest.mark.parametrize("program, name", CASES)
def test_cmocka(program, name, gate):
    env = {**gate.env, "LD_LIBRARY_PATH": str(BUILD / "stage/lib"), "PROVGATE_SHARED": str(SHARED)}
    done = subprocess.run(
        [BUILD / "tests/unit" / program, name],
        env=env, cwd=gate.tmp, capture_output=True, text=True, errors="replace", timeout=300,
    )
    output = done.stdout + done.stderr
    if "[  SKIPPED ]" in output:
        pytest.skip(name)
    assert done.returncode == 0 and "[  PASSED  ] 1 test" in output, output
