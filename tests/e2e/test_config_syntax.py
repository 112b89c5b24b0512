"""The configuration where inih alone would misread it: long lines, quotes, marks and repeats."""

import pytest
from support import make_adapter

LONG = "/".join(["d" * 200] * 3)


@pytest.mark.parametrize("text, directory", [
    (f"[store]\nurl = {LONG} ; ours\n", LONG),
    (f"[store]\nurl = kept\n; {'x' * 197}url = elsewhere\n", "kept"),
    (f"[store]\nurl = kept ; {'x' * 186}url = elsewhere\n", "kept"),
    ('[store]\nurl = "a ; b" ; ours\n', "a ; b"),
    ("[store]\nurl = a;b", "a;b"),
    ("\ufeff\ufeff[store]\r\nurl = kept\r\n\ufeff[server]\r\n", "kept"),
    ("[store]\nurl = kept\n\v[server]\n", "kept"),
], ids=["long value", "long comment", "long tail", "quoted", "no comment", "joined files", "vertical tab"])
def test_a_line_is_read_whole(gate, text, directory):
    gate.configure(text)
    gate.run("store", "add", make_adapter(gate.tmp / "adapter"))
    assert (gate.tmp / directory / "objects").is_dir()


def test_an_empty_file_sets_nothing(gate):
    gate.configure("")
    assert gate.json("slot", "list")["slots"] == []


def test_only_a_list_may_be_repeated(gate):
    slot = "[slot a]\nruntime = vllm\nruntime_url = http://127.0.0.1:1\n"
    gate.configure(slot + "runtime_url = http://127.0.0.1:2\n")
    gate.run("slot", "list")
    gate.configure(slot + "runtime = kiln\n")
    assert "provgate.ini:4: `runtime` is set twice" in gate.run("slot", "list", status=2).text
