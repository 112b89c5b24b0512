"""Broken models that went live before the model verifiers existed stay live. broken-models-home.json
is the store that such a build wrote, with a slot for each kind of fault; see test_format_1.py."""

import json
from pathlib import Path

import pytest
from support import findings, write


@pytest.mark.parametrize("slot, code", [
    ("shard", "shard_missing"), ("nan", "nan"), ("gguf", "invalid_gguf"), ("pickle", "pickle_by_content"),
    ("pointer", "lfs_pointer_by_content"), ("width", "width"), ("wrapped", "skipped_name"), ("nested", "empty_tensor")])
def test_it_passes_its_check_with_a_warning_but_is_not_activated_anew(gate, slot, code):
    for name, content in json.loads(Path(__file__).with_name("broken-models-home.json").read_text()).items():
        write(gate.home / name, content.encode("latin-1"))
    gate.run("slot", "sync", slot)
    assert " warn " in gate.run("slot", "check", slot).out
    active = gate.json("audit", "log", slot)["events"][0]["active"]
    assert code in {each["code"] for each in findings(gate.json("verify", active, "--policy", "ci", status=1))}
    gate.run("promote", slot, "next", "--policy", "ci", status=1)
