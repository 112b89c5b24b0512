"""Locks, trees, coverage, and directories as users really have them."""

import json
import os
import random
import re
import resource
import shutil
import unicodedata

import pytest
from support import VECTORS, digest, findings, flip, make_adapter, safetensors, vectors, write

ODD_NAME = "Tribeč 模型+a%20b.json"
REASONS = {
    "changed": "model.onnx: its bytes are not the recorded ones",
    "missing": "is missing",
    "added": "modeling.py: was added",
    "unpinned": "nothing is verified",
}


@pytest.fixture
def model(gate):
    path = gate.tmp / "model"
    write(path / "config.json", '{\n"a": 1\n}\n')
    write(path / "model.safetensors", safetensors({"w": (4, 4)}))
    write(path / "tokenizer/vocab.txt", "a\nb\n")
    return path


@pytest.fixture
def pinned(gate, model):
    gate.run("pin", model)
    return model


@pytest.mark.parametrize("row", vectors("files/"))
def test_vectors_get_their_verdict_for_their_reason(gate, row):
    done = gate.run("verify", *row["args"], status=row["exit"], cwd=VECTORS)
    assert REASONS.get(row["args"][0].split("/")[1], "PASS") in done.text


def test_the_lock_holds_the_tree_and_its_fingerprint(gate, pinned):
    files = [
        {"path": name, "sha256": digest((pinned / name).read_bytes()), "size": (pinned / name).stat().st_size}
        for name in ("config.json", "model.safetensors", "tokenizer/vocab.txt")
    ]
    tree = {"files": files, "type": "provgate.tree.v1"}
    canonical = json.dumps(tree, separators=(",", ":")).encode()
    lock = json.loads((pinned / "provgate.lock").read_text())
    assert lock == {"type": "provgate.lock.v1", "fingerprint": digest(canonical), "tree": tree}
    assert gate.run("fingerprint", pinned).out == digest(canonical) + "\n"
    assert gate.run("fingerprint", "--canonical", pinned).stdout == canonical


@pytest.mark.parametrize("damage, words", [
    (lambda path: flip(path / "model.safetensors"), "model.safetensors: its bytes are not"),
    (lambda path: (path / "config.json").unlink(), "config.json: is missing"),
    (lambda path: write(path / "tokenizer/more.txt", "x"), "tokenizer/more.txt: was added"),
    (lambda path: write(path / "config.json", "{}"), "has 2 bytes where 11 are recorded"),
    (lambda path: (path / "provgate.lock").unlink(), "provgate pin"),
    (lambda path: write(path / "provgate.lock", ""), "provgate.lock"),
    (lambda path: ((path / "config.json").unlink(), (path / "config.json").mkdir()), "is a directory"),
    (lambda path: os.mkfifo(path / "pipe"), "pipe: is a FIFO"),
    (lambda path: (path / "out").symlink_to("../user"), "out: is a symbolic link that leads nowhere"),
    (lambda path: (path / "up").symlink_to(".."), "up: is a symbolic link to a directory"),
    (lambda path: (path / "x").symlink_to(write(path.parent / "secret", "s")), "leaves the directory"),
    (lambda path: write(path / "bad\x1b[2Jname", "x"), "bad\\x1b[2Jname: has a control character"),
    (lambda path: write(path / os.fsdecode(b"\xff"), "x"), "not UTF-8"),
    (lambda path: (write(path / "é", "1"), write(path / "e\u0301", "2")), "NFC"),
])
def test_damage_is_refused_by_name(gate, pinned, damage, words):
    damage(pinned)
    done = gate.run("verify", pinned, status=1)
    assert words in done.text and "\x1b" not in done.text
    assert gate.json("verify", pinned, status=1)["verdict"] == "refuse"


@pytest.mark.parametrize("path", ["/etc/passwd", "../x", "a//b", "./a", "config.json", "config.json/x"])
def test_a_lock_with_a_bad_path_is_refused(gate, pinned, path):
    lock = json.loads((pinned / "provgate.lock").read_text())
    lock["tree"]["files"].append({"path": path, "sha256": digest(b""), "size": 0})
    write(pinned / "provgate.lock", lock)
    assert f"the tree's path `{path}`" in gate.run("verify", pinned, status=1).text


def test_an_edited_lock_is_refused(gate, pinned):
    lock = json.loads((pinned / "provgate.lock").read_text())
    lock["tree"]["files"][0]["sha256"] = digest(write(pinned / "config.json", "x" * 11).read_bytes())
    write(pinned / "provgate.lock", lock)
    assert "the lock was edited" in gate.run("verify", pinned, status=1).text


def test_a_lock_may_be_saved_by_windows(gate, pinned):
    lock = pinned / "provgate.lock"
    write(lock, b"\xef\xbb\xbf" + lock.read_bytes().replace(b"\n", b"\r\n"))
    gate.run("verify", pinned)


@pytest.mark.parametrize("hints", [None, 7, [], {"x": 1}, "stride"])
def test_hints_of_any_shape_change_no_verdict(gate, model, hints):
    big = write(model / "big.bin", random.Random(1).randbytes(5 << 20))
    gate.run("pin", model)
    lock = json.loads((model / "provgate.lock").read_text())
    key = digest(big.read_bytes())
    write(model / "provgate.lock",
          {**lock, "hints": {key: {"stride": hints, "states": hints}} if hints == "stride" else hints})
    gate.run("verify", model, "--no-cache")
    flip(big, 3 << 20)
    gate.run("verify", model, "--no-cache", status=1)


def test_litter_and_git_are_no_part_of_a_tree(gate, pinned):
    before = gate.run("fingerprint", pinned).out
    for name in (".git/objects/x", ".gitattributes", ".cache/huggingface/download/x.lock", ".DS_Store",
                 "tokenizer/Thumbs.db", "._model.safetensors"):
        write(pinned / name, "litter")
    gate.run("verify", pinned, "--policy", "ci")
    assert gate.run("fingerprint", pinned).out == before
    write(pinned / "tokenizer/.git/x", "not at the top")
    gate.run("verify", pinned, status=1)


def test_a_hugging_face_snapshot_is_followed_and_never_written_through(gate, model):
    entry = gate.tmp / "hub/models--o--m"
    snapshot = entry / "snapshots/r"
    write(model / "provgate.lock", "an old lock")
    for index, file in enumerate(path for path in model.rglob("*") if path.is_file()):
        link = snapshot / file.relative_to(model)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(write(entry / f"blobs/{index}", file.read_bytes()), link.parent))
    old_lock = (snapshot / "provgate.lock").resolve()
    gate.run("pin", snapshot)
    assert old_lock.read_text() == "an old lock"
    assert gate.run("fingerprint", snapshot).out == gate.run("fingerprint", model).out
    gate.run("activate", "prod", snapshot)
    assert not (gate.home / "slots/prod/config.json").is_symlink()
    (snapshot / "config.json").resolve().unlink()
    assert "config.json: is a symbolic link that leads nowhere" in gate.run("verify", snapshot, status=1).text


@pytest.mark.parametrize("content, words", [
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n", "git lfs pull"),
    (safetensors({"w": (4, 4)})[:-3], "bytes"),
    (safetensors({"w": (4, 4)}) + b"x", "bytes"),
    (b"", "bytes"),
    ((1 << 40).to_bytes(8, "little") + b"{}", "100000000"),
], ids=["pointer", "cut", "trailing", "empty", "huge header"])
def test_broken_weights_are_neither_pinned_nor_passed(gate, pinned, content, words):
    write(pinned / "model.safetensors", content)
    lock = (pinned / "provgate.lock").read_bytes()
    for command in ("pin", "verify"):
        text = gate.run(command, pinned, status=1).text
        assert "model.safetensors" in text and words in text.replace(",", "")
    assert (pinned / "provgate.lock").read_bytes() == lock


def test_crlf_from_git_is_refused_and_explained(gate, pinned):
    write(pinned / "tokenizer/vocab.txt", "a\r\nb\r\n")
    text = gate.run("verify", pinned, status=1).text
    assert "CRLF" in text and "* -text" in text


def test_odd_names_survive_the_store_in_normal_form(gate, model):
    write(model / unicodedata.normalize("NFD", ODD_NAME), "{}")
    write(model / '-q "x" {"path":', "1")
    gate.run("pin", model)
    gate.run("activate", "prod", model)
    gate.run("slot", "check", "prod")
    assert (gate.home / "slots/prod" / ODD_NAME).read_text() == "{}"


def test_many_files_need_few_descriptors_and_give_a_short_report(gate):
    for index in range(3000):
        write(gate.tmp / f"many/{index % 3}/{index}.txt", str(index))
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    assert len(gate.run("verify", "many", status=1, **few).out.splitlines()) < 30
    for command in (["pin"], ["verify", "--jobs", "64"], ["activate", "prod", "--jobs", "64"]):
        gate.run(*command, "many", **few)
    gate.run("slot", "check", "prod", **few)


def test_verify_needs_no_home_and_writes_nothing(gate, model):
    write(model / "big.bin", bytes(3 << 20))
    gate.run("pin", model, "--no-cache")
    for name in ("HOME", "PROVGATE_HOME", "XDG_CACHE_HOME"):
        del gate.env[name]
    before = sorted(gate.tmp.rglob("*"))
    gate.run("verify", model)
    gate.run("verify", model, env={"XDG_CACHE_HOME": "/proc/none", "PROVGATE_HOME": "/proc/none"})
    assert sorted(gate.tmp.rglob("*")) == before
    assert "--home" in gate.run("activate", "prod", model, status=2).text


def test_a_lock_kept_elsewhere_replaces_the_targets_own(gate, model):
    gate.run("pin", model, "--output", "kept.lock")
    assert not (model / "provgate.lock").exists()
    gate.run("verify", model, "--lock", "kept.lock")
    write(model / "config.json", "{}")
    gate.run("pin", model)
    gate.run("verify", model, "--lock", "kept.lock", status=1)
    gate.run("verify", model, "--lock", "absent.lock", status=2)
    assert "part of what it pins" in gate.run("pin", model, "--output", model / "my.lock", status=2).text


def test_an_expected_fingerprint_is_evidence(gate, model):
    fingerprint = gate.run("fingerprint", model).out.strip()
    assert gate.json("verify", model, "--expect", fingerprint)["targets"][0]["uncovered"] == []
    write(model / "config.json", {"changed": True})
    (finding,) = findings(gate.json("verify", model, "--expect", fingerprint, status=1))
    assert (finding["verifier"], finding["expected"]) == ("gate.expect", fingerprint)
    gate.run("verify", model, "--expect", fingerprint[:20], status=2)


def test_one_file_is_a_tree_of_that_file(gate, model):
    alone = gate.tmp / "alone"
    alone.mkdir()
    shutil.copy(model / "model.safetensors", alone)
    fingerprint = gate.run("fingerprint", alone).out.strip()
    gate.run("activate", "prod", model / "model.safetensors", "--expect", fingerprint)
    assert os.listdir(gate.home / "slots/prod") == ["model.safetensors"]


def test_excluded_files_are_named_and_never_served(gate):
    adapter = make_adapter(gate.tmp / "adapter")
    write(adapter / "checkpoint-5/optimizer.pt", "pickle")
    gate.run("pin", adapter, "--exclude", "checkpoint-*")
    gate.run("verify", adapter, status=1)
    assert "excluded: checkpoint-5" in gate.run("activate", "prod", adapter, "--exclude", "checkpoint-*").text
    assert not (gate.home / "slots/prod/checkpoint-5").exists()


def test_of_several_targets_the_highest_status_counts(gate, pinned):
    write(gate.tmp / "bare/a.txt", "a")
    (gate.tmp / "empty").mkdir()
    assert "has no files" in gate.run("verify", pinned, "bare", "empty", status=1).text
    report = gate.json("verify", "bare", "absent", pinned, status=2)
    assert [target["verdict"] for target in report["targets"]] == ["refuse", "error", "pass"]
    assert report["verdict"] == "error"


def test_a_slots_link_is_sent_to_slot_check(gate, pinned):
    gate.run("activate", "prod", pinned)
    for home in (gate.home, "another"):
        text = gate.run("verify", gate.home / "slots/prod", "--home", home, status=1).text
        assert "provgate slot check" in text and "provgate pin" not in text


def test_a_lock_that_cannot_be_read_is_to_be_mended(gate, pinned):
    (pinned / "provgate.lock").unlink()
    (pinned / "provgate.lock").mkdir()
    text = gate.run("verify", pinned, status=1).text
    assert "mend the evidence" in text and "provgate pin" not in text


def test_findings_past_the_limit_are_counted_and_cannot_be_overridden(gate):
    write(gate.tmp / "model/a", "")
    files = [{"path": f"{index:06}", "sha256": digest(b""), "size": 0} for index in range(250_009)]
    tree = {"files": files, "type": "provgate.tree.v1"}
    fingerprint = digest(json.dumps(tree, separators=(",", ":")).encode())
    write(gate.tmp / "model/provgate.lock",
          json.dumps({"type": "provgate.lock.v1", "fingerprint": fingerprint, "tree": tree}))
    text = gate.run("verify", "model", "--format", "json", status=1).out
    assert text.count("is missing") == 249_999
    assert re.search(r'"10 more findings are left out.*\s+"final": true', text)
