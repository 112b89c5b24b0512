"""Adapters that PEFT itself saved. $PEFT_PYTHON names a Python that has it, unless this one does."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from adapter_fixtures import WEIGHTS, assert_refused, statuses
from support import flip

PYTHON = os.environ.get("PEFT_PYTHON") or (importlib.util.find_spec("peft") and sys.executable)


@pytest.mark.skipif(not PYTHON, reason="PEFT is not installed, and PEFT_PYTHON is not set")
def test_adapters_saved_by_peft_are_pinned_verified_against_their_base_and_activated(gate, tmp_path):
    subprocess.run([PYTHON, Path(__file__).with_name("adapter_peft.py"), tmp_path], check=True,
                   env={**os.environ, "HF_HUB_OFFLINE": "1"})
    adapters = sorted((tmp_path / "adapters").iterdir())
    assert len(adapters) > 20
    for path in adapters:
        base = f"base-model={tmp_path / 'bases' / path.name.split('+')[0]}"
        gate.run("pin", path)
        checks = statuses(gate.json("verify", path, "--with", base))
        assert checks["adapter.structure"] == checks["adapter.base-model"] == "pass", path.name
        gate.run("activate", "prod", path)
        assert (gate.home / "slots/prod" / WEIGHTS).read_bytes() == (path / WEIGHTS).read_bytes()
        flip(path / WEIGHTS)
        assert WEIGHTS in gate.run("activate", "prod", path, status=1).text
        flip(path / WEIGHTS)
    for other, words in (("gpt2", "0 of 4 LoRA modules matched"), ("tied", "2 of 4 LoRA modules do not fit")):
        assert_refused(gate, "adapter.base-model", words, tmp_path / "adapters/llama+default",
                       "--with", f"base-model={tmp_path / 'bases' / other}")
