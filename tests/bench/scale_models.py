"""Models of many tensors, shards, parts and directories; then the limits of each format."""

import gzip
import json
import os
import struct

import model_fixtures as made
from bench.harness import GIB, MIB
from model_fixtures import CONFIG, F32, FINITE, INDEX, field, gguf, onnx, onnx_tensor, tensors
from support import make_adapter, write

VECTOR = ((8,), F32, FINITE * 32)


def expert(number):
    return f"model.layers.{number // 100}.experts.{number % 100}.weight"


def tokenizer(count):
    vocabulary = ",".join(f'"t{number}":{number}' for number in range(count))
    return '{"added_tokens":[],"model":{"type":"BPE","vocab":{%s},"merges":[]}}' % vocabulary


def one_file(path, count):
    made.make_model(path, made.SHAPES | {expert(number): (8,) for number in range(count)})


def shards(path, count):
    names = [f"model-{number + 1:05}-of-{count:05}.safetensors" for number in range(count)]
    for number, name in enumerate(names):
        write(path / name, tensors({expert(number * 20 + each): (8,) for each in range(20)}))
    # Each tensor is in another shard than the index says, which loaders accept.
    write(path / INDEX, {"metadata": {}, "weight_map": {expert(n): names[n % count] for n in range(count * 20)}})
    write(path / "config.json", CONFIG)


def variants(path, count):
    for number in range(count):
        made.make_sharded(path, [name.replace("model", f"model.v{number}") for name in made.SHARDS],
                          f"model.safetensors.index.v{number}.json")


def checkpoints(path, count):
    for number in range(count):
        write(made.make_sharded(path / f"step-{number}") / "README.md", "---\nlicense: mit\n---\n")


def adapters(path, count):
    for number in range(count):
        make_adapter(path / f"step-{number}")


def components(path, count):
    for number in range(count):
        made.make_model(path / f"part_{number}")
    write(path / "model_index.json", {"_class_name": "Pipeline"} | {
        f"part_{number}": ["transformers", "LlamaModel"] for number in range(count)})


def tokens(path, count):
    write(made.make_model(path) / "tokenizer.json", tokenizer(count))


def gguf_tensors(path, count):
    write(path / "m.gguf", gguf({expert(number): VECTOR for number in range(count)}))


def gguf_parts(path, count):
    for number in range(count):
        write(path / f"m-{number + 1:05}-of-{count:05}.gguf", made.gguf_part(number, count, count))


def gguf_files(path, count):
    for number in range(count):
        write(path / f"m-Q{number}.gguf", gguf())


def onnx_tensors(path, count):
    write(path / "m.onnx", onnx(b"".join(field(5, onnx_tensor(expert(number))) for number in range(count))))


def onnx_files(path, count):
    for number in range(count):
        write(path / f"data-{number}", FINITE * 16)
    write(path / "m.onnx", onnx(b"".join(field(5, onnx_tensor(expert(number), location=f"data-{number}"))
                                         for number in range(count))))


def pickles(path, count):
    for number in range(count):
        write(path / f"state-{number}.pt", made.zipped({"a/data.pkl": b"\x80\x02cm%d\nf\n)R." % number}))


def code(path, count):
    made.make_model(path, auto_map={f"Auto{number}": f"m{number}.Model" for number in range(count)})
    for number in range(count):
        write(path / f"m{number}.py", "")


def metrics(path, count):
    write(made.make_model(path) / "eval_results.json", {f"score_{number}": number / 7 for number in range(count)})
    write(path / "README.md", "---\ndatasets:\n" + "".join(f"- a/d{number}\n" for number in range(count)) + "---\n")


SHAPES = {one_file: 50_000, shards: 400, variants: 200, checkpoints: 300, adapters: 300, components: 300,
          tokens: 250_000, gguf_tensors: 50_000, gguf_parts: 500, gguf_files: 500, onnx_tensors: 50_000,
          onnx_files: 2_000, pickles: 1_000, code: 2_000, metrics: 3_000}


def growth(scale):
    for make, usual in SHAPES.items():
        for count in scale.sizes(usual):
            make(scale.tmp / "model", count)
            for command in "inspect", "pin", "verify", "bom":
                scale.measure(f"{make.__name__.replace('_', ' ')}: {command}",
                              scale.provgate(command, "model", *(["--policy", "any.yaml"] * (command != "inspect"))))
            scale.remove("model")


def limit(scale, work, files, status, says="", **caps):
    """Verifies a directory of `files`. A pair stands for a file's first bytes and its size; the rest is a hole."""
    for name, content in files.items():
        start, size = content if isinstance(content, tuple) else (content, None)
        path = write(scale.tmp / "model" / name, start)
        if size:
            os.truncate(path, size)
    fingerprint = scale.gate.run("fingerprint", "model").out.strip()
    scale.limit(work, scale.provgate("verify", "model", "--expect", fingerprint), status, says, **caps)
    scale.remove("model")


def gguf_limits(scale):
    def check(work, content, *expected, **caps):
        limit(scale, f"GGUF: {work}", {"m.gguf": content}, *expected, **caps)

    def empty_strings(size):
        start = gguf({}, {"tokens": (9, struct.pack("<IQ", 8, size // 8))})
        return start, len(start) + size

    def nested(depth):
        return gguf(pairs={"a": (9, struct.pack("<IQ", 9, 1) * (depth - 1) + struct.pack("<IQ", 0, 0))})

    check("a header just under 256 MiB", empty_strings(255 * MIB), 0)
    check("a header past 256 MiB", empty_strings(256 * MIB), 1, str(256 * MIB))
    check("250 MiB of text that is not UTF-8", gguf(pairs={
        str(number): (8, struct.pack("<Q", MIB) + b"\xff" * MIB) for number in range(250)}), 0, memory=GIB,
        seconds=10)
    check("65,536 keys of 4,000 bytes", gguf(pairs={f"{n:04000}": 1 for n in range(65_536)}), 0, memory=GIB)
    check("one key more", gguf(pairs={str(number): 1 for number in range(65_537)}), 1, "65536")
    check("1,000,000 tensors", gguf({expert(number): VECTOR for number in range(1_000_000)}), 0, memory=512 * MIB)
    check("one tensor more", b"GGUF" + struct.pack("<IQQ", 3, 1_000_001, 0), 1, "1000000")
    check("a name past 4,096 bytes", gguf({"x" * 4097: VECTOR}), 1, "4096")
    check("arrays 16 deep", nested(16), 0)
    check("arrays 17 deep", nested(17), 1, "limit of 16")


def onnx_limits(scale):
    def check(work, content, *expected, **caps):
        limit(scale, f"ONNX: {work}", {"m.onnx": content}, *expected, **caps)

    graph = field(5, onnx_tensor())
    deep = graph
    for _ in range(40):
        deep = made.in_subgraph(deep)
    check("a file past 2 GiB", (onnx(), 2 * GIB), 1, "2 GiB")
    check("256 MiB of empty nodes", onnx(field(1, b"") * (128 * MIB) + graph), 0, seconds=10)
    check("messages past 100 deep", onnx(deep), 1, "100")
    check("1,000,000 tensors", onnx(graph * 1_000_000), 0, memory=512 * MIB)
    check("one tensor more", onnx(graph * 1_000_001), 1, "1000000")
    check("65 dimensions", onnx(field(5, field(1, 1) * 63 + onnx_tensor())), 1, "64")


def directory_limits(scale):
    def check(work, name, content, *expected, **caps):
        limit(scale, work, {"config.json": CONFIG, "model.safetensors": tensors(made.SHAPES), name: content},
              *expected, **caps)

    def index(names):
        return json.dumps({"metadata": {}, "weight_map": {expert(n): name for n, name in enumerate(names)}})

    check("a config of 64 MiB of empty objects", "config.json", '{"a":[' + "{}," * (21 * MIB) + "{}]}", 1, "250000",
          memory=512 * MIB)
    check("a config past 64 MiB", "config.json", ("{", 64 * MIB + 1), 1, str(64 * MIB))
    check("an index of 3,500,000 absent tensors", INDEX, index(["model.safetensors"] * 3_500_000), 1, "3500000")
    check("an index past 256 MiB", INDEX, ("{", 256 * MIB + 1), 1, str(256 * MIB))
    check("an index of 100,000 absent shards", INDEX, index(map(str, range(100_000))), 0, "stale")
    check("one shard more", INDEX, index(map(str, range(100_001))), 1, "100000")
    limit(scale, "3,000 indexes of one large shard", {
        "config.json": CONFIG, "shard.safetensors": tensors({expert(number): (1,) for number in range(100_000)}),
        **{f"model.safetensors.index.v{number}.json": index(["shard.safetensors"]) for number in range(3000)},
    }, 1, "which is the limit")
    check("a tokenizer of 20,000,000 tokens", "tokenizer.json", tokenizer(20_000_000), 0, seconds=10)
    check("a tokenizer past 512 MiB", "tokenizer.json", ("{", 512 * MIB + 1), 1, str(512 * MIB))
    check("a card of 1 MiB of front matter", "README.md", "---\ntags: [" + "a, " * 349_000 + "a]\n---\n", 0)
    check("a card whose front matter does not end", "README.md", "---\n" + "a: b\n" * (20 * MIB), 0)
    check("a card that is a bomb of aliases", "README.md", "---\na0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)) + "---\n", 0)


def pickle_limits(scale):
    def check(work, content, says="holds a Python pickle"):
        limit(scale, work, {"state": content}, 0, says)

    check("a pickle past 32 MiB of opcodes", b"\x80\x02" + b"N0" * (64 * MIB) + b"N.")
    check("a pickle past 1,000,000 marks", b"\x80\x02" + b"(" * (8 * MIB))
    check("a pickle past 1,000 imports", b"\x80\x02" + b"".join(b"cm\nf%d\n0" % n for n in range(500_000)) + b"N.")
    check("a zip past 1,000,000 members", made.zipped({f"{n}.pkl": b"" for n in range(1_000_001)}))
    check("a zip whose 50,000 members are one", made.overlapping(50_000, 2 * MIB))
    bomb = gzip.compress(b"\x80\x02" + b"N0" * (128 * MIB), 1)
    check("a compressed pickle past 16 MiB", bomb)
    check("a zip of 200 of those", made.zipped({f"{n}.pt": bomb for n in range(200)}))
    for _ in range(100):
        bomb = gzip.compress(bomb, 1)
    check("one within 100 more containers", bomb, "PASS")


def run(scale):
    write(scale.tmp / "any.yaml", "version: 1\nextends: default\nverifiers:\n  files.no-pickle: advisory\n")
    for study in growth, gguf_limits, onnx_limits, directory_limits, pickle_limits:
        study(scale)
