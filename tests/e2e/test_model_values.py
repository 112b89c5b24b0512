"""NaN, Inf and zeros in tensors."""

import random
import struct

import pytest
from model_fixtures import (F16, F32, FINITE, Q4_K, Q6_K, WIDTHS, faults, field, gguf, onnx, onnx_tensor, tensors,
                            verify)
from support import findings, write

NAN, INF, ZERO = (("F32", (2, 2), struct.pack("<4f", 0, value, -0.0, 0)) for value in (float("nan"), float("-inf"), 0))
# The least NaN, Inf, and the largest finite value.
EDGES = {"F64": (0x7FF0000000000001, 0x7FF0000000000000, 0x7FEFFFFFFFFFFFFF),
         "F32": (0x7F800001, 0x7F800000, 0x7F7FFFFF),
         "F16": (0x7C01, 0x7C00, 0x7BFF), "BF16": (0xFF81, 0xFF80, 0xFF7F), "F8_E5M2": (0x7D, 0xFC, 0x7B),
         "F8_E4M3": (0xFF, None, 0x7E), "F8_E4M3FNUZ": (0x80, None, 0xFF), "F8_E5M2FNUZ": (0x80, None, 0x7F),
         "F8_E8M0": (0xFF, None, 0xFE)}


def planted(length, at, value):
    return FINITE * at + value + FINITE * (length - at - len(value))


def codes_by_file(gate, top):
    return {each["path"]: each["code"] for each in findings(verify(gate, top))}


def test_each_type_at_its_edges(gate):
    expected = {}
    for dtype, edges in EDGES.items():
        width = WIDTHS.get(dtype, 1)
        for code, bits in zip(("nan", "inf", None), edges):
            for at in (0, 100, 202) if bits else ():
                name = f"{dtype}-{code}-{at}.safetensors"
                content = planted(203 * width, at * width, bits.to_bytes(width, "little"))
                write(gate.tmp / "m" / name, tensors({"a.weight": (dtype, (203,), content)}))
                expected |= {name: code} if code else {}
    assert codes_by_file(gate, gate.tmp / "m") == expected


def test_number_that_spans_two_pieces_is_seen(gate):
    """Pieces start at multiples of 64. Each tensor's NaN lies across one, and so do all that are a power of two."""
    count, size, nan = 40, 1 << 16, struct.pack("<I", 0x7F800001)
    entries = {f"t{n}.weight": ("F32", (size // 4,), FINITE * size) for n in range(count)}
    content = bytearray(tensors(entries, odd=True))
    for boundary in range(size, count * size + 1, size):
        content[boundary - 3:boundary + 1] = nan
    top = write(gate.tmp / "m/model.safetensors", bytes(content)).parent
    for _ in ("without hints", "with them"):
        [finding] = findings(verify(gate, top, status=1))
        assert f"and {count - 3} more" in finding["message"]


def test_one_nan_anywhere_in_a_large_file_stops_pin_and_activate(gate):
    size = 3 << 20
    at = 2 * random.Random(0).randrange(size // 2)
    top = write(gate.tmp / "m/model.safetensors", tensors(
        {"fine.weight": (4, 4), "bad.weight": ("BF16", (size // 2,), planted(size, at, b"\xc0\x7f"))})).parent
    assert "NaN in the tensor bad.weight" in gate.run("pin", top, status=1).text
    fingerprint = gate.run("fingerprint", top).out.strip()
    assert "bad.weight" in gate.run("activate", "a", top, "--expect", fingerprint, status=1).text


@pytest.mark.parametrize("entries, expected", [
    ({"a.bias": NAN}, {"nan_outside_weights": "warn"}),
    ({"mlp.experts.gate_up_proj": ("F32", (2, 2), NAN[2])}, {"nan_in_parameter": "refuse"}),
    ({"lora_unet_q.hada_w1_a": NAN}, {"nan_in_parameter": "refuse"}),
    ({"lora_unet_q.alpha": ("F32", (), NAN[2][4:8])}, {"nan_in_parameter": "refuse"}),
    ({"a.weight_scale_inv": INF}, {"scale_not_finite": "refuse"}),
    ({"mask": INF, "a.bias": ZERO, "a.weight": ZERO}, {}),
    ({"a.weight": ("F32", (4, 1), NAN[2]), "a.weight.absmax": (1,)}, {}),
    ({"a.weight": ("I32", (4,), NAN[2])}, {}),
    ({"a.weight": ZERO, "b": ("U8", (2,), bytes(2))}, {"all_zero": "warn"}),
    ({"a.weight": ZERO, "b": ("U8", (2,), b"\0\1")}, {}),
    ({"a.bias": ("F32", (4,), bytes(16))}, {}),
    ({"a.lora_A.weight": INF, "a.lora_B.weight": (2, 2)}, {"lora_not_finite": "refuse"}),
    ({"a.lora_a": (2, 2), "a.lora_b": NAN}, {"lora_not_finite": "refuse"}),
    ({"a.lora_A.weight": (2, 2), "a.lora_B.weight": ZERO}, {"lora_zero": "warn"}),
    ({"a.lora_A.weight": ZERO, "a.lora_B.weight": (2, 2)}, {"lora_zero": "warn"}),
    ({"a.lora_embedding_A": ZERO, "a.lora_embedding_B": (2, 2)}, {"lora_zero": "warn"}),
    ({"a.lora.down.weight": (2, 2), "a.lora.up.weight": ZERO}, {"lora_zero": "warn"}),
    ({"a.lora_down.weight": (2, 2), "a.lora_up.weight": ZERO, "b.lora_down.weight": (2, 2),
      "b.lora_up.weight": (2, 2)}, {})])
def test_values_are_judged_by_their_tensors_name(gate, entries, expected):
    assert faults(gate, write(gate.tmp / "m/w.safetensors", tensors(entries)).parent) == expected


def test_values_of_gguf_and_onnx(gate):
    inf, nan = b"\x00\x7c", struct.pack("<f", float("nan"))
    files = {
        "q4k-min.gguf": gguf({"a.weight": ((256, 200), Q4_K, planted(144 * 200, 144 * 199 + 2, inf))}),
        "q4k-quants.gguf": gguf({"a.weight": ((256, 2), Q4_K, planted(288, 4, b"\xff" * 140))}),
        "q6k.gguf": gguf({"a.weight": ((256, 2), Q6_K, planted(420, 418, inf))}),
        "f16.gguf": gguf({"a.weight": ((8,), F16, planted(16, 14, b"\x01\x7c"))}),
        "big.gguf": gguf({"a.weight": ((4,), F32, planted(16, 4, nan[::-1]))}, order=">"),
        "inline.onnx": onnx(field(5, onnx_tensor(data=planted(16, 12, nan)))),
        "outer.onnx": onnx(field(5, onnx_tensor(location="w.data", offset=3))),
        "w.data": planted(19, 15, nan),
    }
    for name, content in files.items():
        write(gate.tmp / "m" / name, content)
    assert codes_by_file(gate, gate.tmp / "m") == {
        "q4k-min.gguf": "scale_not_finite", "q6k.gguf": "scale_not_finite", "f16.gguf": "nan", "big.gguf": "nan",
        "inline.onnx": "nan", "w.data": "nan"}


def test_only_numbers_make_a_name_a_shards(gate):
    dead = tensors({"a.lora_down.weight": (2, 2), "a.lora_up.weight": ZERO})
    write(gate.tmp / "m/w-00001-of-00002.safetensors", dead)
    write(gate.tmp / "m/style-of-monet.safetensors", dead)
    assert codes_by_file(gate, gate.tmp / "m") == {"style-of-monet.safetensors": "lora_zero"}


def test_nan_in_an_adapter_of_any_method_is_refused(gate):
    write(gate.tmp / "m/adapter_config.json", {"peft_type": "HRA"})
    write(gate.tmp / "m/adapter_model.safetensors", tensors({"base_model.model.q_proj.hra_u": NAN}))
    assert faults(gate, gate.tmp / "m") == {"nan_in_parameter": "refuse"}


def test_onnx_list_of_floats_is_scanned(gate):
    tensor = field(1, 2) + field(1, 2) + field(2, 1) + field(4, NAN[2]) + field(8, "fc.weight")
    assert faults(gate, write(gate.tmp / "m/model.onnx", onnx(field(5, tensor))).parent) == {"nan": "refuse"}


def test_onnx_tensor_of_zeros_may_have_a_file_of_its_own(gate):
    top = write(gate.tmp / "m/state", bytes(16)).parent
    state = field(5, onnx_tensor("state", location="state"))
    write(top / "model.onnx", onnx(state))
    assert faults(gate, top) == {"all_zero": "warn"}
    write(top / "w", FINITE * 16)
    write(top / "model.onnx", onnx(state + field(5, onnx_tensor(location="w"))))
    assert faults(gate, top) == {}
