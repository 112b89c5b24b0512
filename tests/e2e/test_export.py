"""`provgate export`: creating exports, the registry, envelopes, imports and datasets."""

import copy
import json
import random
import shutil
import stat
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hf_trl_fixtures import (ENVELOPE, EXPORT, MODEL_ID, RECEIPT, TRAINING_TEMPLATE, Site, chat, compact, complete,
                             content_revision, envelope_of, group, grpo_corpus_digest, jsonl, load, lora,
                             payload_digest, row_hash, sft_corpus_digest)
from http_fixtures import HF, serve  # noqa: F401
from support import SHARED, digest, flip, make_adapter, write

shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the shared files")
ROWS = [chat(), chat("é\n\"😀\"/\x1f\u2028", "")]


@pytest.fixture
def site(gate):
    return Site(gate)


def fits(value, name):
    """Checks a reply against the API's schema, where that is at hand."""
    if SHARED.exists():
        import jsonschema
        jsonschema.validate(value, {"$defs": load(SHARED / "spec/artifacts.schema.json")["$defs"],
                                    "$ref": f"#/$defs/{name}"})
    return value


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(member, rng) for key, member in rng.sample(list(value.items()), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def test_sft_export_has_the_rows_digests_and_model_files_of_the_format(site):
    run = site.create("sft", ROWS, "--split-manifest", '{"z":1.50,"a":[]}')
    site.gate.run("verify", run, "--with", f"base-model={site.model}")
    hashes = [row_hash(row) for row in ROWS]
    assert (run / "train.jsonl").read_bytes() == jsonl(ROWS)
    assert (run / "sft_ingestion.json").read_text() == json.dumps({
        "schema": "kiln.sft-ingestion.v1", "source": "dataset_path", "source_locator": str(site.tmp / "rows.jsonl"),
        "invalid_row_policy": "fail", "rows_read": 2, "rows_kept": 2, "rows_rejected": 0, "kept_row_hashes": hashes,
        "rejected_rows": [], "kept_corpus_sha256": sft_corpus_digest(hashes)}, indent=2)
    assert (run / "split_manifest.json").read_text() == '{\n  "a": [],\n  "z": 1.5\n}'
    assert (run / "tokenizer.json").read_text().endswith('"vocab":{"b":0,"é":1,"bé":2},"merges":[["b","é"]]}}')
    assert (run / "kiln_training_chat_template.jinja").read_text() == "{%- for m in messages %}\n{{ m }}\n{%- endfor %}"
    assert (run / "kiln_model_config.json").read_text().endswith('"num_layers":2,"rms_norm_eps":1e-6}')
    manifest = load(run / EXPORT)
    assert manifest.pop("export_sha256") == digest(compact(manifest, sort_keys=True))
    assert stat.S_IMODE(site.registry.stat().st_mode) == 0o700


@pytest.mark.parametrize("saved", [
    b"\xef\xbb\xbf" + jsonl(ROWS), jsonl(ROWS).replace(b"\n", b"\r\n"), jsonl(ROWS)[:-1],
    b"\n \t\n" + jsonl(ROWS).replace(b"\n", b" \f\n\r\n"), b"".join(b"\xef\xbb\xbf" + jsonl([row]) for row in ROWS),
    "\n".join(json.dumps(row | {"id": [1]}, sort_keys=True).replace("/", "\\/") for row in ROWS).encode(),
    jsonl(ROWS).decode().replace("\n", "\r\n").encode("utf-16"), b"\xfe\xff" + jsonl(ROWS).decode().encode("utf-16-be"),
    json.dumps(ROWS, indent=2).encode(), json.dumps(ROWS, indent=2).replace("\n", "\r\n").encode("utf-16"),
], ids=["bom", "crlf", "no-final-lf", "blank-lines", "joined-files", "respelled", "powershell", "big-endian", "array",
        "powershell-array"])
def test_sft_corpus_as_people_save_it_exports_the_same_rows(site, saved):
    assert (site.create("sft", saved) / "train.jsonl").read_bytes() == jsonl(ROWS)


@pytest.mark.parametrize("saved, words", [
    (jsonl(ROWS).decode().encode("utf-16-le"), "UTF-16"), (json.dumps(ROWS, indent=2).encode()[:-1], "one JSON array"),
    (jsonl(ROWS).decode().encode("utf-16")[:-1], "rows.jsonl: is not valid UTF-16LE"), (b"PAR1\x15\x04", "Parquet"),
    (json.dumps([chat(), {}], indent=2).encode(), "rows.jsonl: [1]: rejected as empty_messages"), (b"[]", "no rows"),
    (json.dumps(chat(), indent=2).encode(), "span lines"), (jsonl(ROWS).replace(b"\n", b"\r"), "CR alone"),
    (b"\n\n", "there are no rows"), (b"", "there are no rows"),
    (b"\n" + jsonl([chat(), {"prompt": "x"}]), "rows.jsonl:3: rejected as empty_messages"),
])
def test_sft_corpus_that_cannot_be_read_is_refused_with_its_cause_and_leaves_nothing(site, saved, words):
    assert words in site.create("sft", saved, status=1)
    assert list(site.registry.iterdir()) == []


def test_utf16_corpus_keeps_characters_that_straddle_a_step_of_the_conversion(site):
    for name, pad in ("even", ""), ("odd", "x"):
        rows = [chat(pad + "😀" * 300_000)]
        assert (site.create("sft", jsonl(rows).decode().encode("utf-16"),
                            name=name) / "train.jsonl").read_bytes() == jsonl(rows)


def test_array_with_a_row_on_each_line_loses_no_row_under_the_skip_policy(site):
    run = site.create("sft", b"[\n" + b",\n".join(map(compact, ROWS)) + b"\n]", "--invalid-row-policy", "skip")
    assert (run / "train.jsonl").read_bytes() == jsonl(ROWS)


def test_row_past_the_limit_is_refused_even_under_the_skip_policy(site):
    with open(site.tmp / "huge.jsonl", "wb") as file:
        file.write(jsonl(ROWS))
        file.truncate(2**29)
    done = site.gate.run("export", "create", "sft", "a", "--dataset-path", "huge.jsonl", "--invalid-row-policy", "skip",
                         status=1)
    assert "huge.jsonl:3: the row is larger than the limit of 256 MiB" in done.text


def test_training_template_with_crlf_loses_its_tags_for_kiln(site):
    write(site.model / "training_chat_template.jinja", TRAINING_TEMPLATE.replace("\n", "\r\n"))
    native = site.create("sft", ROWS) / "kiln_training_chat_template.jinja"
    assert native.read_bytes() == b"{%- for m in messages %}\r\n{{ m }}\r\n{%- endfor %}"


@pytest.mark.parametrize("encoding, mark", [("utf-8-sig", b"\xef\xbb\xbf"), ("utf-16", b"")])
def test_configured_files_are_exported_byte_for_byte_unless_they_are_utf16(site, encoding, mark):
    clean = site.create("sft", ROWS, name="clean")
    config, *verbatim = ["kiln_model_config.json", "training_chat_template.jinja", "train.py", "requirements.lock"]
    for name in config, *verbatim:
        write(site.model / name, (site.model / name).read_text().encode(encoding))
    run = site.create("sft", ROWS)
    assert (run / config).read_bytes() == (clean / config).read_bytes()
    for name in verbatim:
        assert (run / name).read_bytes() == mark + (clean / name).read_bytes()


SPLIT = {"z": [[], {}, [1, [2.5, None]], {"é\n": {"b": True, "a": "\"]"}}], "": {}, "a": []}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_split_manifest_is_printed_alike_however_it_was_saved(site, encoding):
    saved = write(site.tmp / "split.json",
                  (json.dumps(SPLIT, indent=4) + "\n\n").replace("\n", "\r\n").encode(encoding))
    run = site.create("sft", ROWS, "--split-manifest-file", saved)
    assert (run / "split_manifest.json").read_text() == json.dumps(SPLIT, indent=2, sort_keys=True, ensure_ascii=False)


@pytest.mark.parametrize("saved, words", [('{"a":1,\n"a":2}', "repeated"), ('{"id":18446744073709551616}', "integer"),
                                          ("[]", "must be an object"), ("{} {}", "split.json:1")])
def test_split_manifest_that_would_lose_something_is_refused(site, saved, words):
    assert words in site.create("sft", ROWS, "--split-manifest-file", write(site.tmp / "split.json", saved), status=2)


def test_messages_take_their_wire_form(site):
    parts = ["a", {"text": "b\n", "type": "input_text"}, {"type": "image", "text": "x"}, 1, [["y"]], {"type": "text"}]
    run = site.create("sft", [{"messages": [
        {"content": parts, "role": "user", "name": None, "weight": 0},
        {"tool_calls": [{"z": 1e2, "a": {"y": 1, "x": None}}], "role": "assistant"},
        {"tool_call_id": "c", "name": "f", "content": None, "role": "tool", "tool_calls": []}]}])
    wire = {"messages": [
        {"role": "user", "content": "ab\n"},
        {"role": "assistant", "content": "", "tool_calls": [{"a": {"x": None, "y": 1}, "z": 100.0}]},
        {"role": "tool", "content": "", "tool_calls": [], "name": "f", "tool_call_id": "c"}]}
    assert (run / "train.jsonl").read_bytes() == jsonl([wire])
    assert load(run / "sft_ingestion.json")["kept_row_hashes"] == [row_hash(wire)]


def test_skip_policy_records_each_rejected_row_with_its_reason_and_hash(site):
    def talk(*roles):
        return {"messages": [{"role": role, "content": "x"} for role in roles]}

    raw = [b"{", b'{"messages":[],"messages":[]}', b'{"messages":[{"role":1}]}', b'{"messages":null}', b"\xff"]
    parsed = [({"messages": []}, "empty_messages"), (talk("user", "Assistant"), "invalid_role"),
              (talk("user"), "tokenization_error"), (talk("user", "system", "assistant"), "tokenization_error"),
              (chat("\n<tool_response>x</tool_response>\u00a0"), "tokenization_error")]
    source = b"\n".join([compact(chat()), b"", *(b" " + line + b"\r" for line in raw),
                         *(compact(row) for row, _ in parsed), compact(chat())])
    assert "rejected as invalid_json" in site.create("sft", source, status=1)
    run = site.create("sft", source, "--invalid-row-policy", "skip")
    expected = [(digest(b"kiln.sft-raw-row.v1\0" + line), "invalid_json") for line in raw]
    expected += [(row_hash(row), reason) for row, reason in parsed]
    text = (run / "sft_ingestion.json").read_text()
    assert json.loads(text)["rejected_rows"] == [{"row_index": index, "row_sha256": hash, "reason": reason}
                                                 for index, (hash, reason) in enumerate(expected, 2)]
    assert text == json.dumps(json.loads(text), indent=2)
    assert (run / "train.jsonl").read_bytes() == jsonl([chat(), chat()])
    site.gate.run("verify", run)
    assert "rejected  10 rows" in site.gate.run("export", "show", "run").out
    assert "all 1 rows were rejected" in site.create("sft", b"{", "--invalid-row-policy", "skip", name="b", status=1)


def test_rows_of_many_batches_keep_their_order_on_any_number_of_threads(site):
    rng = random.Random(1)
    rows = [chat("q\n" * rng.choice([1, 40, 900]), str(index)) if index % 7 else {"messages": []}
            for index in range(3000)]
    rows[1500] = chat("x" * 700_000)
    kept = [row for row in rows if row["messages"]]
    run = site.create("sft", rows, "--invalid-row-policy", "skip", "--jobs", 5)
    receipt = load(run / "sft_ingestion.json")
    assert (run / "train.jsonl").read_bytes() == jsonl(kept)
    assert receipt["kept_row_hashes"] == [row_hash(row) for row in kept]
    assert [row["row_index"] for row in receipt["rejected_rows"]] == list(range(1, 3001, 7))
    site.gate.run("verify", run)


def test_every_source_gives_the_same_corpus(site):
    from_file = load(site.create("sft", ROWS) / EXPORT)["data"]
    site.gate.run("export", "dataset", "upload", "chats", input=json.dumps(ROWS, indent=1).encode())
    for name, option, value in [("inline", "--examples", json.dumps(ROWS)), ("named_dataset", "--dataset", " chats ")]:
        summary = fits(site.gate.json("export", "create", "sft", name, option, value), "ExportSummary")
        assert (summary["source_name"], summary["ordered_corpus_sha256"]) == (name, from_file["ordered_corpus_sha256"])
        site.gate.run("verify", site.registry / f"{name}.kiln-hf")


@pytest.mark.parametrize("args, status, words", [
    (["a.b", "--examples", "[{}]"], 2, "an export's name"),
    (["a"], 2, "exactly one source"),
    (["a", "--examples", "[]", "--dataset-path", " "], 2, "exactly one source"),
    (["a", "--examples", "[{}]", "--dataset", "x"], 2, "exactly one source"),
    (["a", "--dataset", " "], 2, "a dataset's name"),
    (["a", "--dataset", "corrections:active"], 2, "no store of corrections"),
    (["a", "--dataset", "x"], 1, 'no dataset "x"'),
    (["a", "--dataset-path", "nowhere"], 2, "nowhere"),
    (["a", "--examples", "[{}]", "--split-manifest", "[]"], 2, "split_manifest"),
    (["a", "--examples", "[{}]", "--input-adapter", "../x"], 2, "adapter name"),
    (["a", "--examples", json.dumps([chat()]), "--input-adapter", "x"], 1, 'no adapter "x"'),
    (["a", "--examples", json.dumps([chat(), {"messages": 1}]), "--invalid-row-policy", "skip"], 1,
     "examples[1]: messages: must be an array"),
])
def test_bad_request_is_refused_with_its_cause(site, args, status, words):
    assert words in site.gate.run("export", "create", "sft", *args, status=status).text
    assert list(site.registry.glob("*")) == []


def test_model_must_be_configured_and_whole(site, gate):
    write(site.model / "training_chat_template.jinja", "{{ messages }}")
    assert "marks nothing to train on" in site.create("sft", ROWS, status=2)
    (site.model / "train.py").unlink()
    assert "set train_script in [server]" in site.create("sft", ROWS, status=2)
    gate.configure("")
    assert "no base model is configured" in site.create("sft", ROWS, status=2)


def test_grpo_file_is_exported_as_it_stands_and_inline_groups_are_printed_to_match(site):
    model, rng = site.identity(), random.Random(2)
    trajectory = [{"role": "Assistant", "content": "a", "kind": "action"},
                  {"role": "x", "content": "", "kind": "context"}]
    rows = [group(model, f"q{index}", trajectory=trajectory if index % 2 else None) for index in range(300)]
    rich = rows[1]["completions"][0]
    rich["openenv"] = {"z": 1.5, "a": ["é"]}
    rich["provenance"]["scored_payload_sha256"] = payload_digest(rich)
    rich["provenance"]["sampling"]["thinking_budget"] = {"max_time_ms": 5, "close_token_ids": [9, 3, 1]}
    rich["provenance"]["action_tokens"][1] |= {"source": "forced", "behavior_logprob": None}
    run = site.create("grpo", rows, "--jobs", 3)
    data = load(run / EXPORT)["data"]
    assert data["ordered_corpus_sha256"] == grpo_corpus_digest(jsonl(rows).splitlines())
    assert data["source_name"] == str(site.tmp / "rows.jsonl")
    site.gate.run("verify", run)

    loose = shuffled(rows[:8], rng)
    loose[0]["rollouts"] = loose[0].pop("completions")
    loose[0]["rollouts"][0] |= {"reward": 1, "trajectory": [], "unknown": {}}
    loose[0]["rollouts"][1]["provenance"]["template_invocation"] = {"tools": [], "tool_choice": None}
    loose[1]["completions"][0]["openenv"] = rich["openenv"]
    del loose[1]["completions"][0]["trajectory"][1]["kind"]
    del loose[1]["completions"][0]["provenance"]["action_tokens"][1]["behavior_logprob"]
    site.gate.run("export", "create", "grpo", "inline", "--groups", json.dumps(loose))
    assert (site.registry / "inline.kiln-hf/train.jsonl").read_bytes() == jsonl(rows[:8])


def test_grpo_file_that_was_saved_again_is_refused_with_line_and_cause(site):
    line = jsonl([group(site.identity())])
    for saved, words in [(b"\xef\xbb\xbf" + line, ":1: the line starts with a byte-order mark"),
                         (line + line[:-1] + b"\r\n", ":2: the line ends in CRLF"),
                         (line + b"\n" + line, ":2: the line is blank"),
                         (line + line[:-1], ":2: the last row has no final LF"), (b"", "there are no rows")]:
        assert words in site.create("grpo", saved, status=1)


def test_token_lists_that_are_not_spelled_as_kiln_spells_them_are_refused(site):
    line = jsonl([group(site.identity(), prompt=range(10, 60))])
    for old, new in [(b",20,", b",020,"), (b",20,", b", 20,"), (b",20,", b",,"), (b",20,", b",4294967296,"),
                     (b",20,", b",20.0,"), (b",3]", b",3,]"), (b"-1.25", b"-1.250"), (b"-1.25", b"-125e-2"),
                     (b"-1.25", b"-1"), (b"-1.25", b"-01.25"), (b"-1.25", b"-0.10000000000000001"),
                     (b"-1.25", b"-1e+39"),
                     (b"-1.25", b"-1.5e+39"), (b"-1.25", b"-1.5e+300"), (b"-1.25", b"-1."),
                     (b"-1.25", b"-0.000001"), (b"-1.25", b"null"), (b"-1.25}]", b"-1.25},]"), (b':51,', b':051,')]:
        assert old in line
        assert "rows.jsonl:1: " in site.create("grpo", line.replace(old, new, 1), status=1), new
    for index, logprob in enumerate([b"-1e-7", b"0.0", b"-0.0", b"1e-6", b"-0.00001", b"-0.10000000149011612"]):
        site.create("grpo", line.replace(b"-1.25", logprob), name=f"ok{index}")


def test_rollout_outside_the_bounds_of_the_format_is_refused(site):
    row = group(site.identity())
    sampling = row["completions"][1]["provenance"]["sampling"]
    for changes, words in [
        ({"extra": 1}, 'unknown member "extra"'),
        ({"seed": -1}, "seed: must be an integer"),
        ({"prompt_token_count": 5}, "more than the 4 input_token_ids"),
        ({"prompt_token_count": 3}, "sequence_index 2 is out of order"),
        ({"prompt_token_count": 4, "action_tokens": []}, "no sampled token"),
        ({"generation_backend": "x" * 65}, "1 to 64 bytes"),
        ({"template_invocation": {"tools": [0] * 257}}, "more than 256"),
        ({"template_invocation": {"template_kwargs": {"": 1}}}, "keys of 1 to 256 bytes"),
        ({"sampling": sampling | {"repetition_penalty": 0}}, "repetition_penalty"),
        ({"sampling": sampling | {"temperature": 1e39}}, "finite"),
        ({"sampling": sampling | {"stop": [""]}}, "stop[0]: must not be empty"),
        ({"sampling": sampling | {"stop": ["x" * 9000] * 2}}, "past 16384 bytes"),
        ({"sampling": sampling | {"thinking_budget": {"close_token_ids": [1]}}}, "needs max_tokens or"),
    ]:
        bad = copy.deepcopy(row)
        bad["completions"][1]["provenance"] |= changes
        text = site.gate.run("export", "create", "grpo", "a", "--groups", json.dumps([row, bad]), status=1).text
        assert "groups[1]: completions[1].provenance" in text and words in text


def test_rollouts_must_name_the_revision_of_the_input_adapter(site):
    model, adapter = site.identity(), make_adapter(site.adapters / "start")
    rows = [group(model, adapter={"name": "start", "content_sha256": "sha256:" + content_revision(adapter)})]
    site.gate.run("verify", site.create("grpo", rows, "--input-adapter", "start"))
    assert "the export's is absent" in site.create("grpo", rows, name="b", status=1)
    flip(adapter / "adapter_model.safetensors")
    assert "behavior_policy: adapter is" in site.create("grpo", rows, "--input-adapter", "start", name="b", status=1)


def test_input_adapter_is_copied_with_its_own_manifest_and_no_link(site):
    adapter = make_adapter(site.adapters / "start")
    write(adapter / "adapter_manifest.json", {"adapter_name": "other"})
    assert "its adapter_name is not" in site.create("sft", ROWS, "--input-adapter", "start", status=1)
    write(adapter / "adapter_manifest.json", {"adapter_name": "start"})
    run = site.create("sft", ROWS, "--input-adapter", "start")
    assert list(load(run / EXPORT)["input_adapter"]) == ["name", "config", "model", "kiln_manifest"]
    site.gate.run("verify", run)
    (adapter / "adapter_config.json").unlink()
    (adapter / "adapter_config.json").symlink_to(site.model / "config.json")
    assert "is a symbolic link" in site.create("sft", ROWS, "--input-adapter", "start", name="b", status=1)


def test_registry_lists_shows_downloads_and_deletes(site):
    gate = site.gate
    assert gate.json("export", "list") == {"data": []}
    runs = [site.create("sft", ROWS, name=name) for name in ("a", "a-b")]
    listed = fits(gate.json("export", "list"), "ExportList")["data"]
    assert [summary["name"] for summary in listed] == ["a-b", "a"]
    detail = fits(gate.json("export", "show", "a"), "ExportDetail")
    assert detail == {"summary": listed[1], "manifest": load(runs[0] / EXPORT)}

    gate.run("export", "download", "a", "--output", "a.tar.gz")
    gate.run("verify", "a.tar.gz")
    with tarfile.open(site.tmp / "a.tar.gz") as archive:
        assert archive.getnames() == sorted(f"a.kiln-hf/{path.name}" for path in runs[0].iterdir())

    assert "not sha256:" in gate.run("export", "delete", "a", "--if-match", digest(b""), status=1).text
    gate.run("export", "delete", "a", "--if-match", "*", status=2)
    fits(gate.json("export", "delete", "a", "--if-match", listed[1]["export_sha256"]), "DeleteExportResponse")
    assert list(site.registry.iterdir()) == [runs[1]]
    assert 'no export "a"' in gate.run("export", "show", "a", status=1).text


def test_damaged_export_is_never_served_but_can_be_deleted(site):
    run = site.create("sft", ROWS)
    flip(run / "train.py")
    site.gate.run("export", "list")
    for command in ("show", "download"):
        done = site.gate.run("export", command, "run", status=1)
        assert "train.py: has the digest" in done.text and done.stdout == b""
    write(run / EXPORT, "{")
    assert 'the export "run" does not verify' in site.gate.run("export", "list", status=1).text
    site.gate.run("export", "delete", "run")


def test_one_of_several_creators_of_a_name_wins_and_litter_is_cleared(site):
    write(site.registry / ".old.kiln-hf.incomplete-1/train.jsonl", "x")
    write(site.registry / ".deleting-old-1/train.jsonl", "x")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda index: site.gate.run("export", "create", "sft", "run", "--examples",
                                                         json.dumps([chat(str(index))]), status=None), range(4)))
    assert sorted(run.returncode for run in runs) == [0, 1, 1, 1]
    assert sum("already exists" in run.text for run in runs) == 3
    assert [path.name for path in site.registry.iterdir()] == ["run.kiln-hf"]
    site.gate.run("export", "show", "run")


def test_registry_holds_at_most_256_exports(site):
    for index in range(255):
        (site.registry / f"e{index}.kiln-hf").mkdir(parents=True)
    site.create("sft", ROWS)
    assert "256 exports, which is the limit" in site.create("sft", ROWS, name="b", status=1)


def test_completed_run_returns_through_an_envelope_as_a_six_file_adapter(site):
    run = complete(site.create("sft", ROWS))
    site.gate.run("export", "envelope", run, "v1.2", "--output", "envelope.tar.gz")
    with tarfile.open(site.tmp / "envelope.tar.gz") as archive:
        assert archive.getnames() == sorted(f"v1.2.kiln-hf-import/{path}" for path in ENVELOPE)
    reply = fits(site.gate.json("export", "import", "v1.2", "envelope.tar.gz"), "ImportPeftResponse")
    adapter = site.adapters / "v1.2"
    assert (reply["files"], reply["size_bytes"]) == (6, sum(path.stat().st_size for path in adapter.iterdir()))
    assert (reply["content_revision"], reply["used_exported_reference_script"]) == (content_revision(run), True)
    receipt = load(adapter / RECEIPT)
    assert (adapter / RECEIPT).read_text() == json.dumps(receipt, indent=2) + "\n"
    assert receipt.pop("import_sha256") == reply["import_sha256"] == digest(compact(receipt, sort_keys=True))
    site.gate.run("verify", adapter)
    assert "already exists" in site.gate.run("export", "import", "v1.2", "envelope.tar.gz", status=1).text


def test_envelope_is_made_only_of_a_completed_run_that_verifies(site):
    run = site.create("sft", ROWS)
    command = ["export", "envelope", run, "v1", "--output", "envelope.tar.gz"]
    assert "those of an export, not a completed run" in site.gate.run(*command, status=1).text
    complete(run, lora(rank=3))
    assert "the model and rank 2" in site.gate.run(*command, status=1).text
    flip(complete(run) / "train.jsonl", 20)
    assert "train.jsonl" in site.gate.run(*command, status=1).text
    assert not (site.tmp / "envelope.tar.gz").exists()


def test_envelope_passes_over_excluded_files_and_clears_what_a_killed_one_left(site):
    run = complete(site.create("sft", ROWS))
    write(run / "checkpoint-1/state.json", "{}")
    litter = write(site.tmp / "tmp/provgate-envelope-killed/tokenizer.json", "{}").parent
    command = ["export", "envelope", run, "v1", "--output", "envelope.tar.gz"]
    site.gate.env["TMPDIR"] = str(litter.parent)
    assert "checkpoint-1" in site.gate.run(*command, status=1).text
    site.gate.run(*command, "--exclude", "checkpoint-*")
    assert list(litter.parent.iterdir()) == []


def test_refused_import_leaves_nothing(site):
    run = complete(site.create("sft", ROWS))
    good = envelope_of(run, "v1")
    for archive, options, words in [
        (envelope_of(run, "other"), [], "v1.kiln-hf-import"),
        (good[:-9], [], "gzip|cut|ends"),
        (envelope_of(run, "v1", {"notes.txt": b"x"}), [], "has no place in an envelope"),
        (envelope_of(run, "v1", {"provgate.lock": b"x", "train.jsonl": b"x"}), [], "not an envelope"),
        (envelope_of(run, "v1", {"adapter_config.json": b" " * (2**20 + 1)}), [], "adapter_config.json"),
        (envelope_of(run, "v1", {"executed_train.py": b"print('other')\n"}), [], "executed_train.py: has the digest"),
        (good, ["--served-model-id", "other"], "trained for another model"),
        (envelope_of(complete(run, lora(size=(6, 4))), "v1"), [], "its shape is"),
    ]:
        text = site.gate.run("export", "import", "v1", *options, input=archive, status=1).text
        assert any(word in text for word in words.split("|")), text
        assert [path.name for path in site.adapters.iterdir()] == [".hf_trl_exports"]
    for name, code in [("a..b", "invalid_adapter_name"), ("a b", "hf_trl_import_invalid")]:
        assert site.gate.json("export", "import", name, input=good, status=2)["error"]["code"] == code
    flip(site.model / "model-1.safetensors")
    assert "base_weight_shard_manifest" in site.gate.run("export", "import", "v1", input=good, status=1).text


def test_dataset_is_stored_as_sent_unless_it_is_one_array(site):
    def upload(name, content, *kind):
        manifest = site.gate.json("export", "dataset", "upload", name, "-", *kind, input=content)
        stored = (site.adapters / ".eval/datasets" / name.strip() / "data.jsonl").read_bytes()
        assert fits(manifest, "DatasetManifest")["size_bytes"] == len(stored)
        return manifest["format"], manifest["num_rows"], stored

    array = b'\xef\xbb\xbf [ {"b": 1,\n"a": 2}, "x" ]\n'
    assert upload(" é a ", b"{\r\n \n[1]") == ("sft_chat", 2, b"{\r\n \n[1]")
    assert upload("array", array, "grpo") == ("grpo_groups", 2, b'{"a":2,"b":1}\n"x"\n')
    assert upload(".raw", array, "raw") == ("raw", 2, array)
    assert upload("lists", b"[1]\n[2]\n") == ("sft_chat", 2, b"[1]\n[2]\n")
    listed = fits(site.gate.json("export", "dataset", "list"), "DatasetListResponse")["datasets"]
    assert [manifest["name"] for manifest in listed] == ["lists", ".raw", "array", "é a"]
    assert site.gate.json("export", "dataset", "show", "array") == listed[2]
    site.gate.run("export", "dataset", "upload", "array", input=b"x", status=1)
    for args in (["a/b"], ["."], [".deleting-x"], ["a\nb"], ["a", "-", "csv"]):
        site.gate.run("export", "dataset", "upload", *args, input=b"x", status=2)
    fits(site.gate.json("export", "dataset", "delete", "array"), "DeleteDatasetResponse")
    site.gate.run("export", "dataset", "show", "array", status=1)


def test_dataset_that_powershell_saved_is_counted_and_stored_as_utf8(site):
    manifest = site.gate.json("export", "dataset", "upload", "a", input=jsonl(ROWS).decode().encode("utf-16"))
    assert manifest["num_rows"] == 2
    assert (site.adapters / ".eval/datasets/a/data.jsonl").read_bytes() == jsonl(ROWS)


def test_datasets_together_stay_within_the_disk_cap(gate):
    site = Site(gate, "max_disk_bytes = 1MiB\n")
    gate.run("export", "dataset", "upload", "a", input=b"x" * 600_000)
    for content in b"x" * 500_000, b"[" + b"1e5," * 100_000 + b"1]":
        error = gate.json("export", "dataset", "upload", "b", input=content, status=3)["error"]
        assert error["code"] == "adapter_disk_quota_exceeded"
    assert [path.name for path in (site.adapters / ".eval/datasets").iterdir()] == ["a"]


@shared
@pytest.mark.parametrize("vector", ["sft", "sft-skip"])
def test_rows_of_a_shared_export_give_its_files_again(gate, vector):
    original = SHARED / f"vectors/hf-trl/hf-ok-{vector}/run.kiln-hf"
    wanted = load(original / EXPORT)
    gate.run("export", "create", wanted["task"], "run", "--dataset-path", original / "train.jsonl", "--adapter-dir",
             ".",
             "--base-model", SHARED / "vectors/tiny-model", "--served-model-id", "example/tiny-hybrid")
    made = load(gate.tmp / ".hf_trl_exports/run.kiln-hf" / EXPORT)
    assert made["model"]["tokenizer"]["sha256"] == digest((SHARED / "vectors/tiny-model/tokenizer.json").read_bytes())
    # The shared model has other weights and tokens than the vectors record.
    for member in ("base_weight_shard_manifest", "tokenizer_vocab_sha256", "tokenizer"):
        made["model"][member] = wanted["model"][member]
    assert list(made) == list(wanted) and json.dumps(made["model"]) == json.dumps(wanted["model"])
    assert all(made["data"][key] == wanted["data"][key] for key in ("dataset", "ordered_corpus_sha256"))


@shared
def test_real_templates_and_the_test_digests_give_the_known_answers(site):
    public = SHARED / "public/hf-trl"
    known = load(public / "known-answers.json")
    shutil.copy(public / "qwen35_chat_template.jinja", site.model / "chat_template.jinja")
    site.gate.configure(f"[server]\nbase_model_dir = model\nserved_model_id = {MODEL_ID}\nadapter_dir = adapters\n"
                        f"training_chat_template = {public}/qwen35_trl_training_chat_template.jinja\n")
    model = site.identity()
    assert model["chat_template"]["sha256"] == known["qwen35_chat_template"]["digest"]
    assert model["trl_training_chat_template"]["sha256"] == known["qwen35_trl_template"]["digest"]
    assert model["native_training_chat_template"]["sha256"] == known["qwen35_native_template"]["digest"]
    # The other tests compare the program with these two functions.
    assert grpo_corpus_digest([row.encode() for row in known["grpo_corpus"]["rows"]]) == known["grpo_corpus"]["digest"]
    assert digest(compact(known["sorted_json"]["value"], sort_keys=True)) == known["sorted_json"]["digest"]


def test_imported_adapter_loads_until_it_is_altered(site):
    site.gate.run("export", "import", "v1", input=envelope_of(complete(site.create("sft", ROWS)), "v1"))
    site.gate.run("adapter", "load", "v1")
    site.gate.run("slot", "check", "default")
    site.gate.run("adapter", "unload")
    flip(site.adapters / "v1/adapter_model.safetensors")
    assert "adapter_model.safetensors" in site.gate.run("adapter", "load", "v1", status=1).text


def test_export_with_an_input_adapter_verifies_from_the_store(site):
    make_adapter(site.adapters / "start")
    run = site.create("sft", ROWS, "--input-adapter", "start")
    site.gate.run("activate", "corpus", run)
    site.gate.run("slot", "check", "corpus")


def test_remote_dataset_path_must_lead_into_a_configured_directory(gate, serve):
    Site(gate, f"dataset_dirs = {gate.tmp}/none:{gate.tmp}/data\n")
    data = write(gate.tmp / "data/rows.jsonl", jsonl(ROWS)).parent
    outside = write(gate.tmp / "data-private/rows.jsonl", jsonl(ROWS))
    (data / "link").symlink_to(outside)
    server = serve()
    server.post(HF + "/sft/exports", {"name": "a", "dataset_path": str(data / "rows.jsonl")}).expect(201)
    for path in (outside, data / "link", data / "../data-private/rows.jsonl", gate.tmp / "missing"):
        reply = server.post(HF + "/sft/exports", {"name": "b", "dataset_path": str(path)})
        reply.expect(400, "hf_trl_invalid_request", "no file under a directory that this server reads")
