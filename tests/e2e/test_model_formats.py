"""GGUF, ONNX and pickles."""

import bz2
import collections
import gzip
import lzma
import pickle
import random
import struct
import zipfile
import zlib

import pytest
from model_fixtures import (CALLS, F32, FINITE, Q4_0, STATE, facts, faults, field, gguf, gguf_part, in_subgraph, npy,
                            onnx, onnx_tensor, overlapping, tarred, verify, zipped)
from support import findings, write

MATRIX = ((8, 4), F32, FINITE * 128)
PARTS = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]


def lay_out(gate, files):
    for name, content in files.items():
        write(gate.tmp / "m" / name, content)
    return gate.tmp / "m"


def short(value):
    return value if isinstance(value, str) else ""


def nested(depth):
    return 9, struct.pack("<IQ", 9, 1) * depth + struct.pack("<IQ", 0, 0)


def test_every_cut_of_a_gguf_or_onnx_file_is_refused(gate):
    files = {f"{length}.{kind}": whole[:length] for kind, whole in (("gguf", gguf()), ("onnx", onnx()))
             for length in range(len(whole))}
    refused = {each["path"] for each in gate.json("inspect", lay_out(gate, files), status=1)["findings"]
               if not each["warning"]}
    assert refused == set(files)


@pytest.mark.parametrize("content, cause", [
    (b"<html>", "magic"),
    (gguf(pairs=[("k", 1), ("k", 2)]), "key k is repeated"),
    (gguf([("a", MATRIX), ("a", MATRIX)]), "name a is repeated"),
    (gguf({"a": MATRIX, "b": MATRIX}, offsets=[0, 96]), "overlaps"),
    (gguf(offsets=[4]), "not aligned"),
    (gguf(offsets=[2**64 - 32]), "cut short"),
    (gguf({"a": ((2**62, 8), F32, b"")}), "overflows"),
    (gguf({"a": ((1,) * 5, F32, b"1234")}), "5 dimensions"),
    (gguf({"a": ((31,), Q4_0, bytes(18))}), "whole number of Q4_0 blocks"),
    (gguf(pairs={"general.alignment": 24}), "power of two"),
    (gguf(pairs={"k": (13, b"")}), "unknown value type"),
    (gguf(pairs={"k": (9, struct.pack("<IQ", 8, 2**63))}), "cut short"),
    (gguf(pairs={"k": nested(20)}), "limit of 16"),
    (gguf(pairs={"k" * 5000: 1}), "limit of 4096"),
    (b"GGUF" + struct.pack("<IQQ", 3, 2**40, 0), "the limits are")], ids=short)
def test_broken_gguf_is_refused_with_its_cause(gate, content, cause):
    [finding] = findings(verify(gate, lay_out(gate, {"m.gguf": content}), status=1))
    assert (finding["code"], finding["path"]) == ("invalid_gguf", "m.gguf") and cause in finding["message"]


@pytest.mark.parametrize("content, code", [
    (gguf(version=2), None), (gguf(order=">"), None), (gguf({}), None), (gguf(pairs={"split.count": 0}), None),
    (gguf({"fork": ((256,), 200, FINITE * 70)}), None), (gguf({"a": ((3,), F32, FINITE * 12)})[:-20], None),
    (gguf(version=1), "gguf_version"), (gguf(pairs={"k": nested(1)}), "gguf_nested_arrays"),
    (gguf() + b"x", "gguf_trailing_bytes")], ids=short)
def test_unusual_gguf_passes_or_warns(gate, content, code):
    assert faults(gate, lay_out(gate, {"m.gguf": content})) == ({code: "warn"} if code else {})


@pytest.mark.parametrize("files, code", [
    ({PARTS[0]: gguf_part(0), PARTS[1]: gguf_part(1)}, None),
    ({PARTS[0]: gguf_part(0)}, "gguf_part_missing"),
    ({PARTS[1]: gguf_part(1)}, "gguf_part_missing"),
    ({"m.gguf": gguf_part(0)}, "gguf_part_misnamed"),
    ({PARTS[0]: gguf_part(0), PARTS[1]: gguf_part(0)}, "gguf_part_misnamed"),
    ({PARTS[0]: gguf_part(0, total=3), PARTS[1]: gguf_part(1, total=3)}, "gguf_parts_differ"),
    ({PARTS[0]: gguf_part(0, name="a"), PARTS[1]: gguf_part(1, name="a")}, "gguf_parts_differ"),
    ({PARTS[0]: gguf_part(0), PARTS[1]: gguf()}, "gguf_parts_differ")], ids=short)
def test_split_gguf_needs_all_its_parts(gate, files, code):
    found = faults(gate, lay_out(gate, files))
    assert found[code] == "refuse" if code else not found


def test_facts_of_gguf_are_those_that_its_models_agree_on(gate):
    pairs = {"general.architecture": "llama", "general.license": "mit", "llama.context_length": 64,
             "general.file_type": 2}
    top = lay_out(gate, {"q4.gguf": gguf({"a": ((32, 2), Q4_0, FINITE * 36)}, pairs),
                         "mmproj.gguf": gguf(pairs={"general.architecture": "clip"})})
    common = {"license": "mit", "architecture": "llama", "context_length": 64, "parameters": 64, "remote_code": False}
    assert facts(gate, top) == facts(gate, top / "q4.gguf") == common | {"quantization": "Q4_0", "dtypes": ["Q4_0"]}
    write(top / "f32.gguf", gguf({"a": ((32, 2), F32, FINITE * 256)}, pairs | {"general.file_type": 0}))
    assert facts(gate, top) == common | {"dtypes": ["F32", "Q4_0"]}


@pytest.mark.parametrize("place", [
    lambda tensor: field(5, tensor), lambda tensor: in_subgraph(field(5, tensor)),
    lambda tensor: field(1, field(5, field(5, tensor))), lambda tensor: field(15, field(1, tensor))])
@pytest.mark.parametrize("external, code", [
    ({"location": "./w.bin", "offset": 4, "length": 16}, None),
    ({"location": "gone.data"}, "onnx_data_missing"),
    ({"location": "w.bin", "offset": 5}, "onnx_data_short"),
    ({"location": "../w.bin"}, "onnx_data_outside"),
    ({"location": "w.bin", "length": "-1"}, "invalid_onnx")])
def test_external_data_of_onnx(gate, place, external, code):
    top = lay_out(gate, {"onnx/m.onnx": onnx(place(onnx_tensor(**external))), "onnx/w.bin": FINITE * 20,
                         "w.bin": FINITE * 20})
    assert faults(gate, top) == ({code: "refuse"} if code else {})


def test_onnx_past_its_limits_is_refused(gate):
    graph = b""
    for _ in range(40):
        graph = in_subgraph(graph)
    top = lay_out(gate, {"deep.onnx": onnx(graph), "wide.onnx": onnx(field(5, field(1, bytes(65)))),
                         "overrun.onnx": onnx(b"\x0a\x03")})
    text = gate.run("inspect", top, status=1).out
    assert "deeper than the limit of 100" in text and "limit of 64" in text and "overruns its message" in text


OLD_TORCH = b"".join(pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {})) + CALLS + b"\x80\x02]."
HIDDEN = {
    "plain": CALLS,
    "no header, then other bytes": b"cos\ngetcwd\n(tR" + b"\xff" * 5000,
    "inst": b"(ios\ngetcwd\n.",
    "after a long string": b"B" + struct.pack("<I", 100_000) + bytes(100_000) + b"0" + CALLS[2:],
    "under a deep stack": b"N" * 5000 + CALLS[2:],
    "memoised names": b"\x80\x04\x8c\x02os\x940\x8c\x06getcwd\x940h\x00h\x01\x93)R.",
    "second in a stream": pickle.dumps({}, 2) + CALLS,
    "old torch": OLD_TORCH + b"\x80\x02cnot\nreached\n.",
    "oldest torch": tarred({"sys_info": b"\x80\x02}.", "pickle": CALLS}),
    "torch": zipped({"m/data.pkl": CALLS, "m/data/0": b"1234"}),
    "deflated": zipped({"m/data.pkl": CALLS}, zipfile.ZIP_DEFLATED),
    "nemo": gzip.compress(tarred({"model_weights.ckpt": zipped({"m/data.pkl": CALLS})})),
    "npy": npy("'|O'", CALLS),
    "npy field": npy("[('a', '<f4'), ('b', '|O')]", CALLS),
    "npz": zipped({"a.npy": npy("'<f4'", b"1234"), "b.npy": npy("'|O'", CALLS)}, zipfile.ZIP_DEFLATED),
    "zlib": zlib.compress(CALLS), "gzip": gzip.compress(CALLS), "bzip2": bz2.compress(CALLS),
    "xz": lzma.compress(CALLS), "lzma": lzma.compress(CALLS, lzma.FORMAT_ALONE),
    "old joblib": b"ZF" + hex(len(CALLS)).ljust(19).encode() + zlib.compress(CALLS),
}


def test_pickles_are_found_by_content_with_their_imports(gate):
    top = lay_out(gate, HIDDEN)
    imports = {each["path"]: each["imports"] for each in facts(gate, top)["pickles"]}
    assert imports == dict.fromkeys(HIDDEN, ["os.getcwd"])
    gate.run("pin", top)
    gate.run("verify", top)
    report = gate.json("verify", top, "--policy", "production", status=1)
    assert {each["path"] for each in findings(report) if "os.getcwd" in each["message"]} == set(HIDDEN)


def test_imports_of_what_python_pickles(gate):
    value = [collections.OrderedDict(a=collections.Counter("x")), {1.5, 2**70}, b"\xff", ("é", None, True)] * 2
    top = lay_out(gate, {f"{protocol}": pickle.dumps(value, protocol) for protocol in range(6)}
                  | {"data alone": pickle.dumps({"a": [1]}, 0)})
    *rich, plain = facts(gate, top)["pickles"]
    assert len(rich) == 6 and plain["imports"] == []
    for each in rich:
        assert each["complete"] and {"collections.Counter", "collections.OrderedDict"} <= set(each["imports"])


def test_weights_only_is_true_just_for_what_torch_allows(gate):
    top = lay_out(gate, {"a": zipped({"m/data.pkl": STATE}), "b": zipped({"m/data.pkl": CALLS}),
                         "c": zipped({"m/data.pkl": STATE.replace(b"\x80\x02", b"\x80\x04")}),
                         "d": zipped({"m/data.pkl": b"\x80\x02\x82\x01."})})
    known = facts(gate, top)
    assert [each["weights_only"] for each in known["pickles"]] == [True, False, False, False]
    assert "unknown" in known["pickle_imports"]


def test_raw_weights_and_word_lists_are_no_pickles(gate):
    rng = random.Random(0)
    words = ["cat", "in", "(", "the", "I", "Very", "So", "it", "p1", "."]
    files = {f"raw/{n}.bin": bytes([n]) + rng.randbytes(6000) for n in range(256)}
    files |= {f"same/{n}.bin": bytes([n]) * 6000 for n in range(256)}
    files |= {f"words/{n}.txt": "\n".join(rng.choices(words, k=50)) for n in range(100)}
    files |= {"w.npy": npy("[('|O', '<f4')]", b"1234"), "w.npz": zipped({"a.npy": npy("'<f4'", b"1234")}, 8),
              "text.gz": gzip.compress(b"{}" * 9000), "header.bin": b"\x80\x02\xff" * 50}
    files |= {"long.gz": gzip.compress(b"The end. " * 2**21, 1), "unbroken.bin": b"F" + bytes(2**25)}
    verify(gate, lay_out(gate, files), "--policy", "production", status=0)


@pytest.mark.parametrize("name", ["pytorch_model.bin", "training_args.bin", "adapter_model.bin", "x.pt"])
def test_names_that_loaders_unpickle_count_whatever_they_hold(gate, name):
    report = verify(gate, lay_out(gate, {name: b"\xff"}), "--policy", "production", status=1)
    assert "pickle" in {each["code"] for each in findings(report)}


def test_opcodes_past_the_limit_count_as_a_pickle(gate):
    [found] = facts(gate, lay_out(gate, {"padded": b"(" * 1_000_001 + CALLS[2:]}))["pickles"]
    assert not found["complete"]


def test_a_zip_whose_members_share_bytes_is_not_read_to_its_end(gate):
    assert "pickles" not in facts(gate, lay_out(gate, {"arrays": overlapping(1, 1000)}))
    [found] = facts(gate, lay_out(gate, {"arrays": overlapping(3, 1000)}))["pickles"]
    assert not found["complete"]


@pytest.mark.parametrize("before", [255, 256, 600])
def test_a_pickle_is_found_behind_many_members(gate, before):
    members = {f"{number}.npy": npy("'<f4'", bytes(4)) for number in range(before)} | {"last.pkl": CALLS}
    assert facts(gate, lay_out(gate, {"arrays": zipped(members)}))["pickle_imports"] == ["os.getcwd"]


def test_cut_torch_file_is_refused(gate):
    top = lay_out(gate, {"pytorch_model.bin": zipped({"m/data.pkl": STATE, "m/data/0": bytes(999)})[:500]})
    assert faults(gate, top) == {"invalid_torch": "refuse", "pickle": "warn"}


@pytest.mark.parametrize("value, allowed", [(1, True), (b"bytes", False)])
def test_older_torch_file_of_protocol_3(gate, value, allowed):
    parts = (0x1950A86A20F9469CFC6C, 1001, {}, value, [])
    top = write(gate.tmp / "m/w.pt", b"".join(pickle.dumps(part, 3) for part in parts)).parent
    [found] = facts(gate, top)["pickles"]
    assert (found["format"], found["weights_only"]) == ("torch", allowed)
