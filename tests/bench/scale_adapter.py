"""The adapter directory, merging, and the files that the adapter verifiers parse."""

import json
import os
import sys

from bench.harness import GIB, KIB, MIB
from support import SOURCE, digest, safetensors, write

sys.path.append(str(SOURCE / "tests/e2e"))
import adapter_fixtures as fixtures  # noqa: E402
from adapter_fixtures import CANARY, CONFIG, MANIFEST, RECEIPT, WEIGHTS, make_kiln_adapter, u64  # noqa: E402

LEGACY_RECEIPT = {"schema_version": 1, "adapter": "a", "produced_at": "2026-07-16T12:00:00Z", "kiln_version": "0.5.8",
                  "kernel_versions": {}, "seed": 1, "source_kind": "sft", "diagnostic_summary": {}, "post_eval": {}}
INDEX = "model.safetensors.index.json"


def adapter(scale, *args):
    return scale.provgate("adapter", *args, "--adapter-dir", "adapters")


def uninstall(scale):
    return lambda: scale.remove("adapters/new", "adapters/.provgate-installed")


def with_header(text, data=0):
    return u64(len(text)) + text.encode() + bytes(data)


def experts(pairs, width=1):
    return safetensors({name: shape for i in range(pairs) for name, shape in
                        fixtures.pair(f"model.layers.{i % 61}.experts.{i}.q_proj", 2, width, width).items()})


def directory(scale):
    """Commands on one adapter, among many others."""
    files = {file.name: file.read_bytes() for file in make_kiln_adapter(scale.tmp / "one").iterdir()}
    write(scale.tmp / "one.tar.gz", fixtures.archive(scale.tmp / "one"))
    for count in scale.sizes(1000):
        for i in range(count):
            for name, content in files.items():
                write(scale.tmp / f"adapters/a{i}" / name, content)
        write(scale.tmp / "adapters/a0/receipt.json", LEGACY_RECEIPT)
        scale.measure("list, first sight", adapter(scale, "list", "--no-cache"), cold=["adapters"])
        scale.once(adapter(scale, "list"))
        scale.measure("list as JSON", adapter(scale, "list", "--format", "json"))
        for words in ["detail", "a0"], ["receipt", "a0"], ["download", "a0"], ["load", "a0", "--reload"], ["unload"]:
            scale.measure(words[0], adapter(scale, *words), cold=["adapters/a0"])
        scale.measure("upload", adapter(scale, "upload", "new", "one.tar.gz"), cold=["one.tar.gz"],
                      prepare=uninstall(scale))
        scale.measure("merge", adapter(scale, "merge", "new", "a0=1", "a1=1"), cold=["adapters/a0"],
                      prepare=uninstall(scale))
        scale.measure("delete", adapter(scale, "delete", "new"))
    scale.remove("adapters")


def merges(scale):
    for count in scale.sizes(25):
        for i in range(count):
            make_kiln_adapter(scale.tmp / f"adapters/a{i}", weights=experts(20, 2 * KIB))
        for mode in "weighted_average", "ties", "concat":
            scale.measure(f"merge sources, {mode}",
                          adapter(scale, "merge", "new", "--mode", mode, *(f"a{i}=1" for i in range(count))),
                          cold=["adapters"], prepare=uninstall(scale))
    scale.limit("257 sources", adapter(scale, "merge", "x", *(f"a{i}=1" for i in range(257))), 2, "256")
    scale.limit("a name past 255 bytes", adapter(scale, "load", "x" * 256), 2, "255 bytes")
    scale.remove("adapters")
    sparse(scale.tmp / "adapters/large/file", 100 * GIB)
    scale.limit("an upload past max_disk_bytes", adapter(scale, "upload", "x", "one.tar.gz"), 3, "max_disk_bytes")
    scale.remove("adapters")


def tensors(scale):
    """The larger header has about 95 MB."""
    for count in scale.sizes(70_000):
        make_kiln_adapter(scale.tmp / "adapters/a", weights=experts(count // 2))
        scale.measure("verify tensors", scale.provgate("verify", "adapters/a"), cold=["adapters"])
        scale.measure("merge tensors", adapter(scale, "merge", "new", "a=1"), prepare=uninstall(scale))
    scale.remove("adapters")
    # As F32, these tensors have offsets with more digits.
    text = ('{"%s.lora_A.weight":{"dtype":"F16","shape":[1,4],"data_offsets":[0,8]},'
            '"%s.lora_B.weight":{"dtype":"F16","shape":[4,1],"data_offsets":[8,16]}}')
    module = "x" * ((100_000_000 - len(text % ("", ""))) // 2)
    write(scale.tmp / "adapters/a" / WEIGHTS, with_header(text % (module, module), 16))
    write(scale.tmp / "adapters/a" / CONFIG, {"r": 1, "lora_alpha": 1})
    scale.once(scale.provgate("pin", "adapters/a"))
    scale.limit("a merged header past 100 MB", adapter(scale, "merge", "new", "a=1"), 1, "merged header", memory=GIB)
    scale.remove("adapters")


def rows(scale):
    """The larger receipt has about 1 GB."""
    block = [digest(b"%d" % row) for row in range(10_000)]
    for count in scale.sizes(1_300_000):
        repeats = count // len(block) + 1
        kept, corpus = repeats * len(block), fixtures.corpus_digest(block, repeats)
        record = {"kept_row_hashes": ["ROWS"], "kept_corpus_sha256": corpus, "rows_kept": kept, "rows_read": kept + 1}
        path = make_kiln_adapter(scale.tmp / "adapters/a", receipt={
            **{f"data/sft_ingestion/{member}": value for member, value in record.items()},
            "data/examples_read": kept + 1, "training_data/sha256": corpus})
        before, after = (path / RECEIPT).read_bytes().split(b'"ROWS"')
        text = json.dumps(block)[1:-1].encode()
        with open(path / RECEIPT, "wb") as file:
            file.writelines([before, text, *[b"," + text] * (repeats - 1), after])
        scale.remove(path / MANIFEST, path / "provgate.lock")
        scale.once(scale.provgate("pin", path))
        scale.measure("verify a receipt's rows", scale.provgate("verify", path), cold=[path])
        scale.measure("list a receipt's rows", adapter(scale, "list"))
    scale.remove("adapters")


def base_model(scale):
    verify = scale.provgate("verify", "a", "--with", "base-model=base")
    for count in scale.sizes(400):
        shards = {f"model-{i:05}.safetensors": safetensors({f"model.layers.{i}.{name}.weight": (6, 8) for name in
                                                            ["self_attn.q_proj", *range(20)]}, i) for i in range(count)}
        fixtures.make_base_model(scale.tmp / "base", shards)
        write(scale.tmp / "base" / INDEX, {"weight_map": {f"{name}.{i}": name for name in shards for i in range(21)}})
        make_kiln_adapter(scale.tmp / "a", shards=shards)
        scale.measure("verify against shards", verify, cold=["base"])
    scale.remove("base")
    for count in scale.sizes(250_000):
        tokens = {f'Ġ"{i * 7919 % count:x}/{i:o}': i * 7919 % count for i in range(count)}
        write(fixtures.make_base_model(scale.tmp / "base") / "tokenizer.json", json.dumps({"model": {"vocab": tokens}}))
        make_kiln_adapter(scale.tmp / "a", receipt={"runtime/execution_provenance": fixtures.execution_record(tokens)})
        scale.measure("verify against tokens", verify, cold=["base"])


def sparse(path, size, head=b""):
    os.truncate(write(path, head), size)


def limits(scale):
    def many(item, count):
        return ",".join([item] * count)

    def fullest():
        """As much as JSON may hold, in the form that takes the most memory."""
        return '{"x":[%s,%s]}' % (many("{}", 249_000), many("[]", 1_750_000))

    def dotted():
        write(scale.tmp / "a" / CONFIG, {"r": 2, "lora_alpha": 1, "target_modules": ["." * 8 * MIB + "x"]})
        return safetensors(fixtures.pair("." * 8 * MIB))

    def shards():
        for i in range(4097):
            write(scale.tmp / f"base/{i}.safetensors", "x")

    for work, path, content, says in [
        ("a header past 100 MB", f"a/{WEIGHTS}", lambda: u64(100_000_001), "100000000"),
        ("a header of empty objects", f"a/{WEIGHTS}",
         lambda: with_header('{"__metadata__":[%s]}' % many("{}", 30_000_000)), "objects"),
        ("a shape of 45,000,000 extents", f"a/{WEIGHTS}",
         lambda: with_header('{"t":{"dtype":"U8","shape":[%s],"data_offsets":[0,0]}}' % many("0", 45_000_000)),
         "limit of 64"),
        ("a module and a target of 8 MiB", f"a/{WEIGHTS}", dotted, "not in target_modules"),
        *((f"{name} past 16 MiB", f"a/{name}", 16 * MIB + 1, "16777216") for name in (CONFIG, MANIFEST, CANARY)),
        ("a config of empty objects", f"a/{CONFIG}", lambda: '{"x":[%s]}' % many("{}", 5_000_000), "objects"),
        ("the fullest config", f"a/{CONFIG}", fullest, CONFIG),
        ("a receipt past 1 GiB", f"a/{RECEIPT}", GIB + 1, "1073741824"),
        ("a receipt past 64 MiB besides its rows", f"a/{RECEIPT}", lambda: '{"x":"%s"}' % ("x" * 64 * MIB), "67108864"),
        ("4,097 shards", "base/unused", shards, "4096 shards"),
        ("a shard index past 128 MiB", f"base/{INDEX}", 128 * MIB + 1, "134217728"),
        ("a chat template past 16 MiB", "base/chat_template.jinja", 16 * MIB + 1, "16777216"),
        ("a tokenizer past 512 MiB", "base/tokenizer.json", 512 * MIB + 1, "536870912"),
        ("4,000,001 tokens", "base/tokenizer.json", lambda: '{"model":{"vocab":{%s}}}' % many('"\\n":0', 4_000_001),
         "4000000"),
    ]:
        scale.remove("a", "base")
        make_kiln_adapter(scale.tmp / "a")
        fixtures.make_base_model(scale.tmp / "base")
        if callable(content):
            write(scale.tmp / path, content() or "")
        else:
            sparse(scale.tmp / path, content)
        scale.limit(work, scale.provgate("verify", "a", "--with", "base-model=base"), 1, says, memory=GIB, seconds=10)


def run(scale):
    for part in directory, merges, tensors, rows, base_model, limits:
        part(scale)
