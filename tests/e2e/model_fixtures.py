"""Small models in each format, written by hand so that a test can break any part of them."""

import io
import json
import math
import struct
import tarfile
import zipfile

from support import digest, findings, write

WIDTHS = {"F64": 8, "C64": 8, "F32": 4, "I32": 4, "U32": 4, "F16": 2, "BF16": 2}
CONFIG = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 8, "num_hidden_layers": 2,
          "vocab_size": 16, "max_position_embeddings": 64}
EMBEDDING = "model.embed_tokens.weight"
SHAPES = {EMBEDDING: (16, 8), "model.layers.0.mlp.weight": (8, 8), "model.layers.1.mlp.weight": (8, 8),
          "model.norm.weight": (8,), "lm_head.weight": (16, 8)}
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"
FINITE = b"\x32"  # repeated, it is a small number in every type


def tensors(entries, odd=False):
    """A safetensors file. An entry is a shape, (dtype, shape) or (dtype, shape, bytes)."""
    header, data = {}, bytearray()
    for name, entry in entries.items():
        dtype, shape, *given = entry if entry and isinstance(entry[0], str) else ("F32", entry)
        content = given[0] if given else FINITE * (WIDTHS.get(dtype, 1) * math.prod(shape))
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [len(data), len(data) + len(content)]}
        data += content
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + odd)
    return struct.pack("<Q", len(text)) + text + data


def make_model(path, shapes=SHAPES, **config):
    write(path / "config.json", CONFIG | config)
    write(path / "model.safetensors", tensors(shapes))
    return path


def make_sharded(path, shards=SHARDS, index=INDEX):
    write(path / "config.json", CONFIG)
    halves = dict(zip(shards, (list(SHAPES)[:3], list(SHAPES)[3:])))
    for shard, names in halves.items():
        write(path / shard, tensors({name: SHAPES[name] for name in names}))
    write(path / index, {"metadata": {}, "weight_map": {name: shard for shard in halves for name in halves[shard]}})
    return path


def edit(path, change):
    value = json.loads(path.read_text())
    change(value)
    write(path, value)


def pointer(content):
    return f"version https://git-lfs.github.com/spec/v1\noid {digest(content)}\nsize {len(content)}\n"


def verify(gate, path, *options, status=None):
    """The report on a directory that has no evidence of its own."""
    excludes = [word for pair in zip(options, options[1:]) if pair[0] == "--exclude" for word in pair]
    fingerprint = gate.run("fingerprint", path, *excludes).out.strip()
    return gate.json("verify", path, "--expect", fingerprint, *options, status=status)


def faults(gate, path, *options):
    """{code: "refuse" or "warn"} under the default policy. Checks that the verdict agrees."""
    report = verify(gate, path, *options)
    found = {each["code"]: "warn" if each.get("warning") or each["level"] == "advisory" else "refuse"
             for each in findings(report)}
    assert (report["verdict"] == "pass") == ("refuse" not in found.values()), report
    return found


def facts(gate, path, status=0):
    return {name.removeprefix("model."): value
            for name, value in gate.json("inspect", path, status=status)["facts"].items() if value != []}


# GGUF. A tensor is (shape, type id, bytes); a value is text, a u32, or (type id, bytes).

F32, F16, Q4_0, Q4_K, Q6_K = 0, 1, 2, 12, 14


def gguf_string(text, order="<"):
    return struct.pack(order + "Q", len(text.encode())) + text.encode()


def gguf(entries=None, pairs=None, version=3, order="<", offsets=None):
    entries = {"a.weight": ((8, 4), F32, FINITE * 128)} if entries is None else entries
    entries = list(entries.items() if isinstance(entries, dict) else entries)
    pairs = list(pairs.items() if isinstance(pairs, dict) else pairs or [("general.architecture", "llama")])
    head = [b"GGUF", struct.pack(order + "IQQ", version, len(entries), len(pairs))]
    for key, value in pairs:
        if not isinstance(value, tuple):
            value = (8, gguf_string(value, order)) if isinstance(value, str) else (4, struct.pack(order + "I", value))
        head += [gguf_string(key, order), struct.pack(order + "I", value[0]), value[1]]
    data = bytearray()
    for number, (name, (shape, kind, content)) in enumerate(entries):
        offset = offsets[number] if offsets else len(data)
        head += [gguf_string(name, order), struct.pack(f"{order}I{len(shape)}QIQ", len(shape), *shape, kind, offset)]
        data += content + bytes(-len(content) % 32)
    header = b"".join(head)
    return header + (bytes(-len(header) % 32) + data if entries else b"")


def gguf_part(number, count=2, total=2, name=None):
    return gguf({name or f"t{number}.weight": ((8, 4), F32, FINITE * 128)},
                {"split.no": (2, struct.pack("<H", number)), "split.count": (2, struct.pack("<H", count)),
                 "split.tensors.count": (5, struct.pack("<i", total))})


# ONNX


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number * 8 + 2) + varint(len(value)) + value


def onnx_tensor(name="fc.weight", data=FINITE * 16, **external):
    tensor = field(1, 2) + field(1, 2) + field(2, 1) + field(8, name)
    entries = b"".join(field(13, field(1, key) + field(2, str(value))) for key, value in external.items())
    return tensor + (entries + field(14, 1) if external else field(9, data))


def onnx(graph=None):
    return field(1, 8) + field(7, field(5, onnx_tensor()) if graph is None else graph) + field(8, field(2, 17))


def in_subgraph(graph):
    return field(1, field(5, field(6, graph)))


# Pickles. They name harmless things, and no test loads them.

CALLS = b"\x80\x02cos\ngetcwd\n)R."
STATE = b"\x80\x02ccollections\nOrderedDict\n)Rctorch._utils\n_rebuild_tensor_v2\nctorch\nFloatStorage\n00."


def zipped(members, method=zipfile.ZIP_STORED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def overlapping(count, blocks):
    """A zip whose directory lists one member `count` times. That member is deflate's empty blocks, and no content."""
    stream = b"\0\0\0\xff\xff" * blocks + b"\3\0"
    packed = bytearray(zipped({"a.npy": stream}))
    start, end = packed.rindex(b"PK\1\2"), packed.rindex(b"PK\5\6")
    packed[8] = packed[start + 10] = zipfile.ZIP_DEFLATED
    return bytes(packed[:start] + packed[start:end] * count + packed[end:])


def npy(descr, data=b""):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': (1,), }}".ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def tarred(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), 1.5
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
