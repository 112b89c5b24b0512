"""Exports, datasets, imports, teachers and signatures, and the limits of each."""

import hashlib
import json
import random
import shutil

from bench.bench_hf_trl import grpo_row, prose
from bench.harness import GIB, KIB, MIB
from e2e import signature_fixtures as signatures
from e2e import teacher_fixtures as teachers
from e2e.hf_trl_fixtures import (EXPORT, RESULT, Site, chat, compact, complete, envelope_of, group, jsonl, lora,
                                 reseal)
from support import write

RNG = random.Random(0)
EXPORTS = "adapters/.hf_trl_exports"


def export(scale, *args):
    return scale.provgate("export", *args)


def sparse(scale, path, size):
    with open(write(scale.tmp / path, b""), "wb") as file:
        file.truncate(size)


def repeated(rows, count):
    return b"".join(rows[index % len(rows)] for index in range(count))


def create(scale, work, task, *options, cold):
    scale.measure(work, export(scale, "create", task, "big", *options), cold=[cold],
                  prepare=lambda: scale.remove(f"{EXPORTS}/big.kiln-hf"))


def corpora(scale, site):
    short = [jsonl([chat(prose(RNG, 2), str(index))]) for index in range(997)]
    model, text = site.identity(), prose(RNG, 200)
    groups = [jsonl([grpo_row(RNG, model)]) for _ in range(7)]
    for what, task, usual, make in [
        ("short SFT rows", "sft", 100_000, lambda count: repeated(short, count)),
        ("8 SFT rows, KiB each", "sft", 1000, lambda size: (json.dumps(chat(text * size)).encode() + b"\n") * 8),
        ("GRPO groups", "grpo", 100, lambda count: repeated(groups, count)),
    ]:
        for size in scale.sizes(usual):
            write(scale.tmp / "rows", make(size))
            create(scale, f"create: {what}", task, "--dataset-path", "rows", cold="rows")
            for work, command in [("verify", scale.provgate("verify", f"{EXPORTS}/big.kiln-hf")),
                                  ("show", export(scale, "show", "big")),
                                  ("download", export(scale, "download", "big"))]:
                scale.measure(f"  {work}", command, cold=[EXPORTS])
            scale.measure("  delete", export(scale, "delete", "big"))
    for count in scale.sizes(50_000):
        array = b"[" + repeated(short, count).replace(b"\n", b",\r\n") + b"{}]"
        write(scale.tmp / "rows", array.decode().encode("utf-16"))
        create(scale, "create: rows of a UTF-16 array", "sft", "--dataset-path", "rows", "--invalid-row-policy", "skip",
               cold="rows")
        scale.measure("  dataset upload", export(scale, "dataset", "upload", "big", "rows"), cold=["rows"],
                      prepare=lambda: scale.remove("adapters/.eval"))
        scale.measure("  dataset show", export(scale, "dataset", "show", "big"))
        scale.measure("  dataset delete", export(scale, "dataset", "delete", "big"))
        write(scale.tmp / "rows", '{"rows":[' + ",".join(f'{{"split":"train","id":{n}}}' for n in range(count)) + "]}")
        create(scale, "create: entries of a split manifest", "sft", "--examples", json.dumps([chat()]),
               "--split-manifest-file", "rows", cold="rows")
    scale.remove("rows", "adapters")


def imports(scale, site):
    """The model has a shard of 128 KiB, and the adapter 16 KiB, for each unit of size."""
    run, examples = site.registry / "big.kiln-hf", ("--examples", json.dumps([chat()]))
    for count in scale.sizes(400):
        for index in range(count):
            scale.random_file(f"model/extra-{index}.safetensors", 128 * KIB + index)
        create(scale, "create: shards of the model", "sft", *examples, cold="model")
        complete(run, lora(rank=256 * count), r=256 * count)
        scale.measure("  envelope", export(scale, "envelope", run, "v1", "--output", "v1.tar.gz"), cold=[run])
        scale.measure("  verify the envelope", scale.provgate("verify", "v1.tar.gz"), cold=["v1.tar.gz"])
        scale.measure("  import", export(scale, "import", "v1", "v1.tar.gz"), cold=["model", "v1.tar.gz"],
                      prepare=lambda: scale.remove("adapters/v1"))
        create(scale, "  create with that input adapter", "sft", *examples, "--input-adapter", "v1", cold="adapters/v1")
        shards = [(hashlib.sha256(path.read_bytes()).digest(), path.stat().st_size)
                  for path in site.model.glob("*.safetensors")]
        write(scale.tmp / "teacher_identity.json", teachers.identity(
            base_model_sha256=teachers.aggregate(shards), vocab_size=4,
            tokenizer_vocab_sha256=teachers.vocabulary_digest({"b": 0, "é": 1, "bé": 2, "<s>": 3})))
        scale.measure("  verify a teacher against the model",
                      scale.provgate("verify", "teacher_identity.json", "--with", "base-model=model"), cold=["model"])
    scale.remove("adapters", "v1.tar.gz", *site.model.glob("extra-*"))


def shelves(scale, site):
    run = site.create("sft", [chat()])
    for count in 25, 256:
        for index in range(1, count):
            shutil.copytree(run, site.registry / f"e{index}.kiln-hf", dirs_exist_ok=True)
        scale.size = count
        scale.measure("list: exports", export(scale, "list"), cold=[EXPORTS])
    scale.limit("a 257th export", export(scale, "create", "sft", "x", "--dataset-path", "rows.jsonl"), 1, "256 exports")
    manifest = scale.gate.json("export", "dataset", "upload", "rows", "rows.jsonl")
    for count in scale.sizes(500):
        for name in map(str, range(count)):
            write(site.adapters / f".eval/datasets/{name}/manifest.json", manifest | {"name": name})
        scale.measure("dataset list: datasets", export(scale, "dataset", "list"), cold=["adapters"])
    scale.remove("adapters")


def export_limits(scale, site):
    row, run = group(site.identity()), complete(site.create("sft", [chat()]))
    rollout = row["completions"][0]

    def rows(task, *options):
        return export(scale, "create", task, "big", "--dataset-path", "input", *options)

    def with_record(**members):
        return jsonl([row | {"completions": [rollout | {"provenance": rollout["provenance"] | members}] * 2}])

    split = export(scale, "create", "sft", "big", "--dataset-path", "rows.jsonl", "--split-manifest-file", "input")
    nested = b'{"a":' + b"[" * 120 + b"0," * (5 * MIB) + b"0" + b"]" * 120 + b"}"
    for work, content, command, status, says, *caps in [
        ("an SFT row past 256 MiB", GIB, rows("sft"), 1, "input:1: the row is larger than the limit of 256 MiB"),
        ("  one just under", lambda: jsonl([chat("x" * (255 * MIB))]), rows("sft"), 0, "1 rows", 1200 * MIB),
        ("a GRPO corpus past 64 GiB", 64 * GIB + 1, rows("grpo"), 1, "input: is too large"),
        ("1,025 completions", lambda: jsonl([row | {"completions": [rollout] * 1025}]), rows("grpo"), 1,
         "more than 1024"),
        ("16,777,217 tokens", lambda: with_record(input_token_ids=[]).replace(b"[]", b"[" + b"0," * 2**24 + b"0]", 1),
         rows("grpo"), 1, "more than 16777216", 400 * MIB),
        ("stop strings past 16 KiB", lambda: with_record(sampling={"stop": ["x" * 16385]}), rows("grpo"), 1,
         "past 16384"),
        ("template arguments past 1 MiB", lambda: with_record(template_invocation={"tools": ["x" * MIB]}), rows("grpo"),
         1, "1 MiB"),
        ("a split manifest past 256 MiB", 256 * MIB + 1, split, 2, "input: is too large"),
        ("  64 MiB of empty objects", lambda: b'{"a":[' + b"{}," * (21 * MIB) + b"{}]}", split, 0, "1 rows"),
        ("  one that prints past 1 GiB", lambda: nested, split, 2, "limit of 1 GiB"),
    ]:
        sparse(scale, "input", content) if isinstance(content, int) else write(scale.tmp / "input", content())
        scale.limit(work, command, status, says, memory=caps[0] if caps else 256 * MIB)
        scale.remove("input", f"{EXPORTS}/big.kiln-hf")

    objects = b"[" + b"{}," * (4 * MIB // 3 - 1) + b"{}]"
    for work, path, content, says in [("a manifest past 4 MiB", EXPORT, b" " * (4 * MIB + 1), "the limit is 4194304"),
                                      ("  4 MiB of empty objects", RESULT, objects, "more than the limit")]:
        kept = (run / path).read_bytes()
        write(run / path, content)
        scale.limit(work, scale.provgate("verify", run), 1, says, memory=512 * MIB)
        write(run / path, kept)
    header = compact({"__metadata__": {"a": "x" * (16 * MIB)}})
    for work, path, content, says in [
        ("an envelope's header past 16 MiB", "adapter_model.safetensors", len(header).to_bytes(8, "little") + header,
         "16 MiB"),
        ("an envelope's config past 1 MiB", "adapter_config.json", b" " * (MIB + 1), "adapter_config.json"),
    ]:
        write(run / path, content)
        reseal(run, RESULT)
        write(scale.tmp / "v1.tar.gz", envelope_of(run, "v1"))
        scale.limit(work, export(scale, "import", "v1", "v1.tar.gz"), 1, says)
    sparse(scale, "model/train.py", 16 * MIB + 1)
    scale.limit("a script past 16 MiB", rows("sft"), 2, "train.py: is too large")
    scale.remove("adapters", "model")


def registry(scale):
    """Half the teachers are local and half remote, and the student has a real tokenizer's size."""
    tokens = {f"token{number}": number for number in range(150_000)}
    base = teachers.make_model(scale.tmp / "model") | {
        "tokenizer_vocab_sha256": teachers.vocabulary_digest(tokens), "vocab_size": len(tokens), "max_top_k": 65536}
    write(scale.tmp / "model/tokenizer.json", {"model": {"type": "BPE", "vocab": tokens, "merges": []}})
    write(scale.tmp / "base.json", base)
    scale.gate.configure(
        "[server]\nbase_model_dir = model\nadapter_dir = adapters\n[teacher]\nbase_identity = base.json\n")
    with teachers.StandIn() as vllm:
        vllm.identity = base
        kinds = [{"kind": "local"}, {"kind": "remote", "provider": "vllm", "url": vllm.url}]
        for count in scale.sizes(1000):
            write(scale.tmp / "model/config.json", {"vocab_size": len(tokens)})
            write(scale.tmp / "adapters/teachers.json", {
                f"t{n}": {"alias": f"t{n}", "model_id": "example/big", "identity": base, **kinds[n % 2]}
                for n in range(count + 1)})
            for work, *args in [("list", "list"), ("register", "register", "new", "--kind", "local"),
                                ("check, local", "check", "t0"),
                                ("check, probing the top 65,536", "check", "t1"), ("delete", "delete", "new")]:
                scale.measure(f"teacher {work}", scale.provgate("teacher", *args))
            write(scale.tmp / "model/config.json", {})
            scale.measure("teacher list, with a broken student", scale.provgate("teacher", "list"))
        write(scale.tmp / "model/config.json", {"vocab_size": len(tokens)})
        vllm.respond = lambda handler, reply: handler.send(reply | {"padding": "x" * MIB})
        scale.limit("a probe's reply past 1 MiB", scale.provgate("teacher", "check", "t1"), 3, "1048576")
    for work, path, content, command, says in [
        ("teachers.json past 16 MiB", "adapters/teachers.json", " " * (16 * MIB + 1), ["teacher", "list"],
         "is too large"),
        ("an identity past 1 MiB", "teacher_identity.json", " " * (MIB + 1), ["verify", "teacher_identity.json"],
         "the limit is 1048576"),
        ("  1 MiB of empty objects", "teacher_identity.json", "[" + "{}," * (MIB // 3 - 1) + "{}]",
         ["verify", "teacher_identity.json"], "more than the limit"),
        ("a fingerprint past 6,144 bytes", "teacher_fingerprint.txt", "x" * 6145, ["verify", "teacher_fingerprint.txt"],
         "6144"),
    ]:
        write(scale.tmp / path, content)
        scale.limit(work, scale.provgate(*command), 1, says, memory=512 * MIB)
    scale.remove("adapters", "model")


def signing(scale):
    key = signatures.Key(scale.tmp, "key")
    verify = scale.provgate("verify", "signed", "--key", key.public)
    for count in scale.sizes(20_000):
        for index in range(count):
            write(scale.tmp / f"signed/{index % 211}/é{index * 7919 % 1000003}.txt", b"%d" % index)
        scale.measure("sign: files", scale.provgate("sign", "signed", "--key", key.private), cold=["signed"],
                      prepare=lambda: scale.remove("signed/model.sig"))
        scale.measure("  verify", verify, cold=["signed"])
    scale.remove("signed")
    for count in scale.sizes(5000):
        content = scale.random_file("signed/weights.dat", count * 4 * KIB).read_bytes()
        listed = [signatures.resource(f"weights.dat:{at}:{at + 4 * KIB}", content[at : at + 4 * KIB])
                  for at in range(0, len(content), 4 * KIB)]
        signatures.sign(scale.tmp / "signed", [key], signatures.statement(listed, method="shards", shard_size=4 * KIB))
        scale.measure("verify: signed shards", verify, cold=["signed"])

    listed = [signatures.resource("weights.dat", write(scale.tmp / "signed/weights.dat", b"x").read_bytes())]
    bundle = signatures.sign(scale.tmp / "signed", [key])
    envelope = bundle["dsseEnvelope"]

    def stating(listed, **members):
        return bundle | {"dsseEnvelope": envelope
                         | {"payload": signatures.encode(compact(signatures.statement(listed, **members)))}}

    for work, content, status, says in [
        ("model.sig past 128 MiB", lambda: bytes(128 * MIB + 1), 1, "the limit is 134217728"),
        ("  128 MiB of empty objects", lambda: b'{"x":[' + b"{}," * (42 * MIB) + b"{}]," + compact(bundle)[1:], 0, ""),
        ("33 signatures", lambda: bundle | {"dsseEnvelope": envelope | {"signatures": envelope["signatures"] * 33}}, 1,
         "at most 32"),
        ("97 certificates", lambda: bundle
         | {"verificationMaterial": {"x509CertificateChain": {"certificates": [{}] * 97}}}, 1, "at most 96"),
        ("a name past 4,096 bytes", lambda: stating([listed[0] | {"name": "x" * 4097}]), 1, "limit of 4096"),
        ("2,000,001 ignored paths", lambda: stating(listed, ignore_paths=["x"] * 2_000_001), 1, "at most 2000000"),
    ]:
        write(scale.tmp / "signed/model.sig", content())
        scale.limit(work, verify, status, says)
    sparse(scale, "large.pem", MIB + 1)
    scale.limit("a private key past 1 MiB", scale.provgate("sign", "signed", "--key", "large.pem"), 2,
                "large.pem: is larger")


def run(scale):
    site = Site(scale.gate)
    for study in corpora, imports, shelves, export_limits:
        study(scale, site)
    registry(scale)
    signing(scale)
