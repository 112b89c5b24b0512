"""`provgate adapter …`: the life of an adapter in the adapter directory."""

import io
import json
import os
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from adapter_fixtures import (CANARY, CONFIG, MANIFEST, OTHER, RECEIPT, WEIGHTS, archive, canary_status,
                              content_revision, make_kiln_adapter)
from support import PROVGATE, SHARED, digest, flip, make_adapter, write

SCHEMA = SHARED / "spec/artifacts.schema.json"
REPLIES = {"list": "AdaptersResponse", "detail": "AdapterDetail", "receipt": "kiln_train_AdapterReceipt",
           **{word: f"{word.title()}AdapterResponse" for word in ("upload", "load", "unload", "delete")}}


class Adapters:
    """Runs the commands on one adapter directory, and holds each reply against the API's schema."""

    def __init__(self, gate):
        self.gate, self.path = gate, gate.tmp / "adapters"
        self.configure("")

    def configure(self, text):
        self.gate.configure(f"[server]\nadapter_dir = {self.path}\n{text}")

    def __call__(self, word, *args, **options):
        reply = self.gate.json("adapter", word, *args, **options)
        if SCHEMA.exists() and "error" not in reply:
            import jsonschema
            definitions = json.loads(SCHEMA.read_text())["$defs"]
            jsonschema.Draft202012Validator({"$ref": f"#/$defs/{REPLIES[word]}", "$defs": definitions}).validate(reply)
        return reply

    def error(self, *args, status=1, **options):
        return self(*args, status=status, **options)["error"]

    def install(self, name, source=None):
        source = source or make_adapter(self.gate.tmp / "sources" / name, seed=name)
        return self("upload", name, input=archive(source))

    def entries(self):
        return {entry["name"]: entry for entry in self("list")["available"]}

    def left(self):
        return sorted(os.listdir(self.path)) if self.path.exists() else []

    def events(self):
        files = sorted((self.gate.home / "store/slots/default").iterdir())
        return [json.loads(file.read_text()) for file in files]


@pytest.fixture
def adapters(gate):
    return Adapters(gate)


def test_an_upload_loads_unloads_and_is_deleted_without_a_trace(gate, adapters):
    assert adapters("list")["available"] == [] and adapters("unload") == {"status": "unloaded"}
    uploaded = adapters.install("a")
    path, revision = adapters.path / "a", content_revision(adapters.path / "a")
    assert uploaded == {"name": "a", "files": 2, "size_bytes": sum(file.stat().st_size for file in path.iterdir())}
    assert adapters("load", "a") == {"status": "loaded", "name": "a", "content_revision": revision}
    assert (gate.home / "slots/default" / WEIGHTS).read_bytes() == (path / WEIGHTS).read_bytes()
    listing = adapters("list")
    assert listing["loaded_adapter_identity"] == {"name": "a", "content_revision": revision}
    assert listing["available"][0]["status"] == "loaded" and adapters("detail", "a")["is_active"]
    assert adapters.error("delete", "a")["code"] == "adapter_active"
    adapters("unload")
    assert adapters("list")["active"] is None
    assert adapters("delete", "a") == {"status": "deleted", "name": "a"}
    assert adapters.left() == [] and adapters.error("load", "a")["code"] == "adapter_not_found"


def test_the_listing_tells_what_each_directory_holds(gate, adapters):
    kiln = make_kiln_adapter(adapters.path / "kiln", manifest={"newer": 1, "training_precision": None},
                             receipt={"runtime/execution_provenance/build/git_commit": None})
    write(kiln / "lineage.json", "{")
    write(kiln / "adapter_receipt.json", {"rank": 2})
    write(kiln / "checkpoint/big.txt", "not counted")
    write(make_adapter(adapters.path / "held") / CANARY, canary_status("quarantined"))
    write(make_adapter(adapters.path / "murky") / CANARY, "{")
    make_kiln_adapter(adapters.path / "forged", manifest={"base_weight_shard_manifest/aggregate_sha256": OTHER})
    write(adapters.path / "bare" / CONFIG,
          {"r": 0, "lora_alpha": 1, "target_modules": "x", "base_model_name_or_path": ""})
    write(adapters.path / ".hidden/x", "")
    write(adapters.path / "teachers.json", "{}")
    entries = adapters.entries()
    assert [(name, entry["status"], entry["canary_status"]) for name, entry in entries.items()] == [
        ("bare", "invalid", "unknown"), ("forged", "available", "passed"), ("held", "quarantined", "quarantined"),
        ("kiln", "available", "passed"), ("murky", "quarantined", "unknown")]
    entry = entries["kiln"]
    assert entry["adapter_model_sha256"] == digest((kiln / WEIGHTS).read_bytes())[7:]
    assert entry["files"] == sorted(file.name for file in kiln.iterdir() if file.is_file())
    assert (entry["rank"], entry["parent_adapter_metadata"], len(entry["canary_checks"])) == (2, {"rank": 2}, 6)
    assert not {"newer", "training_precision"} & set(entry["adapter_manifest"])
    assert "aggregate_sha256" in entries["forged"]["adapter_manifest_error"]
    assert entries["forged"]["adapter_manifest_path"].endswith(MANIFEST)
    assert WEIGHTS in entries["bare"]["error"] and entries["bare"]["alpha_over_rank"] is None
    assert "the logits did not move" in gate.run("adapter", "list").out
    assert gate.run("adapter", "list", "--quiet").out.split() == list(entries)
    text = gate.run("adapter", "list", "--format", "json").out
    assert text == json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n"


def test_a_listing_remembers_digests_only_while_the_files_are_unchanged(gate, adapters):
    weights = make_adapter(adapters.path / "a") / WEIGHTS
    real = adapters.entries()["a"]["adapter_model_sha256"]
    memo, = (gate.tmp / "cache/provgate").glob("listing-*")
    write(memo, memo.read_text().replace(real, OTHER[7:]))
    assert adapters.entries()["a"]["adapter_model_sha256"] == OTHER[7:]
    times = weights.stat()
    flip(weights)
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert adapters.entries()["a"]["adapter_model_sha256"] == digest(weights.read_bytes())[7:]


def test_the_receipt_is_the_legacy_one_printed_again(adapters):
    path = make_kiln_adapter(adapters.path / "a")
    assert adapters.error("receipt", "a")["code"] == "adapter_not_found"
    receipt = {"schema_version": 1, "adapter": "a", "produced_at": "2026-07-16T12:00:00Z", "kiln_version": "0.5.8",
               "kernel_versions": {}, "seed": 2**64 - 1, "source_kind": "sft", "hyperparameters": {"x": None},
               "diagnostic_summary": {"final_loss": 0.12}, "post_eval": {}}
    write(path / "receipt.json", {**receipt, "newer": 1, "teacher": None})
    assert adapters("receipt", "a") == receipt
    write(path / "receipt.json", {})
    assert adapters.error("receipt", "a")["code"] == "internal_error"


@pytest.mark.parametrize("name", ["", ".a", "a/b", "a\\b", "a..b", "a\x1b", "x" * 256, "teachers.json"])
def test_a_bad_name_is_refused_everywhere(adapters, name):
    for word in ("detail", "receipt", "download", "load", "delete", "upload"):
        assert adapters.error(word, name, status=2, input=b"")["code"] == "invalid_adapter_name"
    assert adapters.left() == []


@pytest.mark.parametrize("name", ['Tribeč 模型+a%20b "q"', "x" * 255])
def test_a_download_uploads_again_under_any_name(gate, adapters, tmp_path, name):
    source = make_kiln_adapter(tmp_path / "source")
    write(source / "notes/Tribeč 模型+a%20b.json", "{}")
    adapters("upload", f" {name}\u2003", write(tmp_path / "a.tar.gz", archive(source, ".")))
    packed = gate.run("adapter", "download", name).stdout
    assert f"{name}/notes/Tribeč 模型+a%20b.json" in tarfile.open(fileobj=io.BytesIO(packed)).getnames()
    gate.run("adapter", "download", name, "--output", "b.tar.gz")
    assert adapters("upload", "copy", "b.tar.gz")["files"] == 5
    assert adapters("load", "copy")["content_revision"] == adapters("load", name)["content_revision"]


def test_a_download_never_leaves_the_weights_out(gate, adapters):
    adapters.install("a")
    path = adapters.path / "a"
    (path / WEIGHTS).rename(path / "real")
    (path / WEIGHTS).symlink_to("real")
    done = gate.run("adapter", "download", "a", status=1)
    assert WEIGHTS in done.text and not done.stdout


def test_a_refused_upload_leaves_nothing(adapters, tmp_path):
    whole = archive(make_adapter(tmp_path / "good"))
    (make_adapter(tmp_path / "bare") / WEIGHTS).unlink()
    (make_adapter(tmp_path / "linked") / "link").symlink_to(CONFIG)
    for body in (b"", b"not gzip", whole[:-5], archive(tmp_path / "bare"), archive(tmp_path / "linked")):
        assert adapters.error("upload", "a", input=body)["code"] == "adapter_import_invalid"
    adapters.configure("max_disk_bytes = 100")
    assert adapters.error("upload", "a", input=whole, status=3)["code"] == "adapter_disk_quota_exceeded"
    assert adapters.left() == []


def test_the_cap_counts_nested_files_but_no_dot_named_entry(adapters, tmp_path):
    size = adapters.install("a")["size_bytes"]
    write(adapters.path / ".eval/big", bytes(9999))
    write(adapters.path / "a/deep/.x", bytes(10))
    body = archive(adapters.path.parent / "sources/a")
    adapters.configure(f"max_disk_bytes = {2 * size + 9}")
    assert adapters.error("upload", "b", input=body, status=3)["code"] == "adapter_disk_quota_exceeded"
    adapters.configure(f"max_disk_bytes = {2 * size + 10}")
    adapters("upload", "b", input=body)


@pytest.mark.parametrize("setting", ["max_disk_bytes = 5 GB", "max_disk_byte = 5"])
def test_a_faulty_setting_is_a_usage_error(adapters, tmp_path, setting):
    adapters.configure(setting)
    error = adapters.error("upload", "a", input=archive(make_adapter(tmp_path / "a")), status=2)
    assert setting.split()[0] in error["message"]


def test_an_upload_replaces_nothing(adapters, tmp_path):
    adapters.install("a")
    revision, other = adapters("load", "a")["content_revision"], archive(make_adapter(tmp_path / "other"))
    assert adapters.error("upload", "a", input=other)["code"] == "adapter_already_exists"
    assert adapters("load", "a", "--reload")["content_revision"] == revision
    shutil.rmtree(adapters.path / "a")
    assert adapters.error("upload", "a", input=other)["code"] == "adapter_loaded"


def test_an_adapter_altered_since_its_upload_loads_only_by_a_recorded_override(gate, adapters):
    adapters.install("a")
    adapters.install("b")
    live = adapters("load", "a")
    flip(adapters.path / "a" / WEIGHTS)
    flip(adapters.path / "b" / WEIGHTS)
    gate.run("pin", adapters.path / "b")
    assert adapters("load", "a") == live
    for args in (["a", "--reload"], ["b"], ["b", "--allow-quarantined"]):
        assert adapters.error("load", *args)["code"] == "adapter_policy_refused"
    adapters.error("load", "b", "--allow-mismatch", status=2)
    assert adapters("list")["loaded_adapter_identity"]["content_revision"] == live["content_revision"]
    forced = adapters("load", "b", "--allow-mismatch", "--reason", "hotfix")
    assert forced["content_revision"] == content_revision(adapters.path / "b")
    assert (adapters.events()[-1]["outcome"], adapters.events()[-1]["reason"]) == ("overridden", "hotfix")


def test_an_upload_loads_and_merges_under_a_policy_that_excludes_some_of_it(gate, adapters, tmp_path):
    write(tmp_path / "lean.yaml", "version: 1\nexclude: [checkpoint-*]\n")
    adapters.configure("[slot default]\npolicy = lean.yaml\n")
    make_adapter(make_adapter(tmp_path / "run") / "checkpoint-1")
    adapters.install("a", tmp_path / "run")
    adapters("load", "a")
    assert sorted(os.listdir(gate.home / "slots/default")) == [CONFIG, WEIGHTS]
    gate.run("adapter", "merge", "b", "a=1")
    flip(adapters.path / "a" / WEIGHTS)
    assert adapters.error("load", "a", "--reload")["code"] == "adapter_policy_refused"


def test_a_directory_put_there_by_hand_needs_evidence(gate, adapters, tmp_path):
    path = make_adapter(adapters.path / "plain")
    assert "pin" in str(adapters.error("load", "plain"))
    gate.run("pin", path)
    adapters("load", "plain")
    (adapters.path / "linked").symlink_to(make_kiln_adapter(tmp_path / "kiln"))
    adapters("load", "linked")
    (path / CONFIG).unlink()
    assert adapters.error("load", "plain")["code"] == "adapter_layout_invalid"
    adapters("unload")
    adapters("delete", "linked")
    assert (tmp_path / "kiln" / WEIGHTS).exists()


def test_an_install_record_outlives_its_directory_until_a_delete(adapters):
    adapters.install("a")
    shutil.rmtree(adapters.path / "a")
    make_kiln_adapter(adapters.path / "a")
    assert adapters.error("load", "a")["code"] == "adapter_policy_refused"
    shutil.rmtree(adapters.path / "a")
    assert adapters.error("delete", "a")["code"] == "adapter_not_found"
    make_kiln_adapter(adapters.path / "a")
    adapters("load", "a")


def test_allow_quarantined_overrides_the_canary_and_nothing_else(adapters):
    path = make_kiln_adapter(adapters.path / "a")
    write(path / CANARY, canary_status("quarantined"))
    for args in ([], ["--allow-mismatch", "--reason", "no"]):
        assert adapters.error("load", "a", *args)["code"] == "adapter_quarantined"
    adapters("load", "a", "--allow-quarantined")
    assert [event["outcome"] for event in adapters.events()] == ["refused", "refused", "overridden"]
    assert adapters.entries()["a"]["status"] == "quarantined"
    flip(path / WEIGHTS)
    assert adapters.error("load", "a", "--reload", "--allow-quarantined")["code"] == "adapter_policy_refused"


@pytest.mark.parametrize("rule", ["verifiers: {adapter.canary: advisory}", "verifiers: {adapter.canary: off}",
                                  f"exclude: [{CANARY}]"])
def test_a_quarantine_holds_under_a_policy_that_lets_the_canary_pass(adapters, tmp_path, rule):
    write(tmp_path / "lenient.yaml", f"version: 1\n{rule}\n")
    adapters.configure("[slot default]\npolicy = lenient.yaml\n")
    write(make_kiln_adapter(adapters.path / "a") / CANARY, canary_status("quarantined"))
    assert adapters.error("load", "a")["code"] == "adapter_quarantined"
    assert adapters("list")["active"] is None
    adapters("load", "a", "--allow-quarantined")


def test_loading_the_name_that_another_machine_made_live_switches_this_one(gate, adapters, tmp_path):
    adapters.configure(f"[store]\nurl = {tmp_path}/shared\n")
    adapters.install("a")
    adapters("load", "a", env={"PROVGATE_HOME": str(tmp_path / "other")})
    adapters("load", "a")
    assert (gate.home / "slots/default" / WEIGHTS).read_bytes() == (adapters.path / "a" / WEIGHTS).read_bytes()


def test_the_slots_policy_binds_a_load(adapters, tmp_path):
    adapters.configure("slot = prod\n[slot prod]\npolicy = production\n")
    make_kiln_adapter(adapters.path / "good")
    write(make_kiln_adapter(adapters.path / "held") / CANARY, canary_status("quarantined"))
    adapters("load", "good", "--allow-quarantined")
    assert "error" in adapters("load", "held", "--allow-quarantined", status=None)
    assert adapters("list")["active"] == "good"


def test_a_rollback_brings_the_name_back(gate, adapters):
    for name in "ab":
        adapters.install(name)
        adapters("load", name)
    gate.run("slot", "rollback", "default")
    assert adapters("list")["active"] == "a" and adapters.error("delete", "a")["code"] == "adapter_active"


def test_an_adapter_that_was_activated_by_its_path_is_the_loaded_one(gate, adapters, tmp_path):
    make_kiln_adapter(adapters.path / "a")
    gate.run("activate", "default", "adapters/a/", cwd=tmp_path)
    assert adapters.entries()["a"]["status"] == "loaded" and adapters("detail", "a")["is_active"]
    assert adapters.error("delete", "a")["code"] == "adapter_active"
    gate.run("activate", "default", make_kiln_adapter(tmp_path / "elsewhere/a", config={"bias": "none"}))
    assert adapters("list")["active"] is None
    gate.run("slot", "rollback", "default")
    assert adapters("list")["active"] == "a"


def test_a_live_directory_that_is_no_adapter_is_listed(gate, adapters):
    gate.run("pin", write(adapters.path / "notes/a.txt", "text").parent)
    gate.run("activate", "default", adapters.path / "notes")
    listing = adapters("list")
    assert (listing["active"], listing["loaded_adapter_identity"]) == ("notes", None)


@pytest.mark.parametrize("name", ["a..b", "a...", "a\\b", "a\tb", "teachers.json"])
def test_a_directory_with_a_bad_name_is_listed_as_invalid(adapters, name):
    path = make_adapter(adapters.path / name)
    entry, = adapters.entries().values()
    assert (entry["status"], entry["path"]) == ("invalid", str(path)) and "adapter name" in entry["error"]


def test_a_damaged_receipt_hides_no_quarantine(adapters):
    write(make_kiln_adapter(adapters.path / "a") / CANARY, canary_status("quarantined"))
    write(adapters.path / "a" / RECEIPT, "{")
    assert adapters.error("load", "a", "--allow-mismatch", "--reason", "no")["code"] == "adapter_quarantined"
    assert adapters.entries()["a"]["status"] == "quarantined"


def test_a_download_goes_to_redirected_output_and_clears_a_killed_one(gate, adapters, tmp_path):
    adapters.install("a")
    with open(tmp_path / "a.tar.gz", "wb") as file:
        subprocess.run([PROVGATE, "adapter", "download", "a", "--output", f"/dev/fd/{file.fileno()}"],
                       pass_fds=[file.fileno()], env=gate.env, check=True)
    write(tmp_path / "out/.download-tmp-killed/archive", "part")
    gate.run("adapter", "download", "a", "--output", tmp_path / "out/a.tar.gz")
    assert os.listdir(tmp_path / "out") == ["a.tar.gz"]
    assert (tmp_path / "a.tar.gz").read_bytes() == (tmp_path / "out/a.tar.gz").read_bytes()


def test_delete_takes_the_checkpoints_but_a_live_one(adapters):
    for name in ("a", "a-checkpoint-1", "a-checkpoint-2", "ab-checkpoint-1"):
        adapters.install(name)
    adapters("load", "a-checkpoint-2")
    adapters("delete", "a")
    assert list(adapters.entries()) == ["a-checkpoint-2", "ab-checkpoint-1"]


def test_of_racing_uploads_one_wins_and_a_racing_delete_never_takes_what_is_live(gate, adapters, tmp_path):
    bodies = [archive(make_adapter(tmp_path / str(seed), seed)) for seed in range(3)]

    def passes(word, body=None):
        return gate.run("adapter", word, "a", input=body, status=None).returncode == 0

    with ThreadPoolExecutor(3) as pool:
        for words in [("load", "delete"), ("delete", "load")] * 4:
            assert sum(pool.map(passes, ["upload"] * 3, bodies)) == 1
            won = dict(zip(words, pool.map(passes, words)))
            assert won["load"] != won["delete"] and (adapters.path / "a").exists() == won["load"]
            gate.run("adapter", "unload")
            passes("delete")


def test_a_killed_upload_publishes_nothing_and_the_next_one_clears_up(gate, adapters, tmp_path):
    write(make_adapter(tmp_path / "a") / "noise", os.urandom(4 << 20))
    body = archive(tmp_path / "a")
    with subprocess.Popen([PROVGATE, "adapter", "upload", "a"], stdin=subprocess.PIPE, env=gate.env) as process:
        process.stdin.write(body[:-100])
        process.stdin.flush()
        process.kill()
    assert adapters.left() and adapters.entries() == {}
    adapters("upload", "a", input=body)
    assert adapters.left() == [".provgate-installed", "a"]
