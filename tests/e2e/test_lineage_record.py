"""`provgate lineage record`."""

import json
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from lineage_fixtures import edit, hashed_form, kiln_replay, log_line, make_chain, make_link, read_seal
from support import write


def record(gate, adapter, *options, body="{}", seed=7, **how):
    return gate.run("lineage", "record", adapter, "--request", "-", "--kind", "sft", "--seed", seed,
                    *options, input=body.encode(), **how)


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def test_a_recorded_chain_has_the_bytes_that_kiln_would_write(gate):
    parents = [make_chain(gate.tmp / side, "root") for side in ("ours", "kilns")]
    record(gate, "ours/child", "--base-model", "m", "--revision", "main", "--parent", "root", "--request-id", "r1",
           "--commit", "0.5.1", "--submitted-at", "t", body='\ufeff{\r\n "lr": 1E-5, "a": "\\u00e9"}\r\n')
    expected = make_link(gate.tmp / "kilns/child", [hashed_form('{"a":"é","lr":0.00001}')], parent=parents[1],
                         base={"id": "m", "revision": "main"})
    assert contents(gate.tmp / "ours/child") == contents(expected)


def test_every_request_is_sealed_and_an_outcome_follows_the_last(gate):
    adapter = make_chain(gate.tmp, "a")
    edit(adapter / "replay.jsonl", "}\n", "}")
    edit(adapter / "lineage.json", "{", '{"team": "search",')
    name = record(gate, adapter, seed=2**64 - 1).out.strip()
    gate.run("lineage", "record", adapter, "--outcome", "completed", "--final-loss", "nan", "--elapsed-secs", "12")
    assert (adapter / "replay.jsonl").read_text().splitlines()[2] == (
        f'{{"type":"outcome","request_id":"{name}","status":"completed","final_loss":null,"elapsed_secs":12.0}}')
    assert gate.json("verify", adapter)["targets"][0]["facts"]["lineage.seeds"] == [0, 2**64 - 1]
    assert read_seal(adapter)["team"] == "search"


def test_racing_writers_lose_nothing(gate):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: record(gate, "a", "--base-model", "m", seed=seed), range(8)))
    assert sorted(gate.json("verify", "a")["targets"][0]["facts"]["lineage.seeds"]) == list(range(8))


def test_an_edited_log_is_sealed_again_only_on_request(gate):
    adapter = make_chain(gate.tmp, "a")
    edit(adapter / "replay.jsonl", '"seed":0', '"seed":1')
    before = contents(adapter)
    assert "does not match the replay_hash" in record(gate, adapter, status=1).text
    assert contents(adapter) == before
    record(gate, adapter, "--reseal")
    kiln_replay(gate, "verify", adapter)


@pytest.mark.parametrize("options, body, status, words", [
    ([], '{"loss": NaN}', 1, "NaN is not a JSON number at /loss"),
    ([], "[" * 127 + "]" * 127, 1, "nesting"),
    (["--base-model", "other"], "{}", 2, "--base-model differs"),
    (["--final-loss", "1"], "{}", 2, "--final-loss goes with --outcome"),
    (["--outcome", "failed"], "{}", 2, "either"),
])
def test_a_bad_record_changes_nothing(gate, options, body, status, words):
    adapter = make_chain(gate.tmp, "a")
    before = contents(adapter)
    assert words in record(gate, adapter, *options, body=body, status=status).text
    assert contents(adapter) == before


def test_a_parent_must_be_a_sibling_whose_chain_verifies(gate):
    edit(make_chain(gate.tmp, "root", "middle").parent / "root/replay.jsonl", '"seed":0', '"seed":1')
    for parent, status, words in [("../x", 2, "beside"), ("a", 2, "another"), ("gone", 1, "missing"),
                                  ("middle", 1, "mismatch")]:
        assert words in record(gate, "a", "--base-model", "m", "--parent", parent, status=status).text
    assert not list(gate.tmp.glob("a/*"))


def test_an_outcome_makes_no_directory(gate):
    assert "no directory typo" in gate.run("lineage", "record", "typo", "--outcome", "failed", status=2).text
    assert not (gate.tmp / "typo").exists()


def test_a_linked_log_is_not_written_through(gate):
    adapter = make_chain(gate.tmp, "a")
    blob = (adapter / "replay.jsonl").rename(gate.tmp / "blob")
    (adapter / "replay.jsonl").symlink_to(blob)
    assert "symbolic link" in record(gate, adapter, status=1).text
    kiln_replay(gate, "verify", adapter)


def test_an_append_that_fails_is_taken_back(gate):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    adapter = make_chain(gate.tmp, "a")
    before = contents(adapter)
    assert "too large" in record(gate, adapter, body=json.dumps("x" * 5000), preexec_fn=small_disk, status=3).text
    assert contents(adapter) == before


@pytest.mark.parametrize("written, sealed, seeds",
                         [(20, False, [1, 7]), (None, False, [1, 7]), (None, True, [1, 2, 7])])
def test_the_next_writer_mends_what_a_killed_one_left(gate, written, sealed, seeds):
    requests = [hashed_form(seed=1), hashed_form(seed=2)]
    first, second = map(log_line, requests)
    adapter = make_link(gate.tmp / "a", requests[: 1 + sealed], log=first + second[:written])
    write(adapter / ".lineage-pending", {"from": len(first), "to": len(first + second)})
    record(gate, adapter)
    assert gate.json("verify", adapter)["targets"][0]["facts"]["lineage.seeds"] == seeds
