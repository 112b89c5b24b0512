"""For each fuzz target: a function that lays out the directory it works in and gives its seeds."""

import io
import json
import pickle
import random
import shutil
import tarfile
import zlib

import adapter_fixtures as adapters
import hf_trl_fixtures as hf_trl
import keyless_fixtures as keyless
import lineage_fixtures as lineage
import model_fixtures as models
import remote_fixtures as remote
import signature_fixtures as signatures
import teacher_fixtures as teachers
from support import BUILD, SOURCE, make_adapter, safetensors, write


def json_seeds(gate):
    return [
        r'{"z":1,"é":[true,false,null],"\u0061":{"x":"a\r\nb\/"},"a":{},"e\u0301":"\ud83d\ude00\u0000"}',
        "[0,-0,1.50,1E2,1e-7,0.30000000000000004,5e-324,1.7976931348623157e+308,18446744073709551616]",
        '{"ids":[1,22,333,4444,55555,666666,7777777,88888888],"p":[-0.12345678901234567,-1.25,-9.5e-6]}',
        '"' + "plain text, then Tribeč 模型 한 e\u0323\u0301 \\n" * 4 + '"',
        json.dumps(adapters.execution_record(), indent=2),
        "[" * 126 + '{"b":1,"a":2}' + "]" * 126,
    ]


def policy_seeds(gate):
    write(gate.tmp / "base.yaml", "version: 1\nextends: production\n")
    return [path.read_text() for path in sorted((SOURCE / "policies").glob("*.yaml"))] + [
        "version: 1\nextends: base.yaml\nverifiers:\n  adapter.manifest: required\n  lineage.*: advisory\n"
        "  signature.signer: {level: enforce}\nexclude: ['checkpoint-*']\noverride: forbidden\n",
        "\ufeffversion: 1\r\nassert:\r\n  - {fact: adapter.rank, min: 0x1, max: 6.4e1, level: advisory}\r\n"
        "  - {fact: adapter.name, matches: '[a-z]+(-v[0-9]{1,3})?'}\r\n  - {fact: adapter.alpha, one_of: [8, ~]}\r\n"
        "  - {fact: bundle.eval_report/a~1b, equals_fact: adapter.rank}\r\nwith: {base-model: base}\r\n",
    ]


def config_seeds(gate):
    return [
        "\ufeffjobs = 2 ; ours\r\n\r\n[ slot  prod ] # live\r\n  policy: 'a ; b'\r\nruntime = vllm\r\n"
        "runtime_url = http://a\r\nruntime_url = \u201chttp://b\u201d\r\n",
        f"[store]\n\u00a0url = {'é' * 150} # long\n; {'x' * 200}\n[server]\nlisten=[::1]:0\n",
        "[store]\nurl = é\n".encode("utf-16"),
    ]


def form_seeds(gate):
    quoted = b'--B\r\nContent-Disposition: form-data; filename="a\\"; name=x"; name="name"\r\n\r\n\xc3\xa9\r\n'
    file = b"--B \r\ncontent-disposition: form-data; name=archive\r\nContent-Type: a/b\r\n\r\n\0\r\n--\r\n-B\r\n"
    return [quoted + file + b"--B--\r\n", b"preamble\r\n" + file + b"--B\r\n\r\nx\r\n" + quoted + b"--B--epilogue"]


def recipe_seeds(gate):
    return [
        "checkpoint: out/model\ntokenizer_version: !!str 3\nrun_config: &run {seed: 7, lr: 3e-4, on: no}\n"
        "eval_report: *run\ndataset:\n  cursors: {events: 0o17, lsn: \"0/16\\u00e9\"}\n"
        "  label_sets: {churn: [1, .5, null]}\n  data: build\nacknowledge:\n  auc: |\n    for the pilot\n",
        "checkpoint: m\nrun_config: &a {x: 1}\neval_report: {<<: [*a, {y: 2}], x: 3}\ndataset: {cursors: *a}\n",
        "checkpoint: é\r\n".encode("utf-16"),
        '%YAML 1.2\n---\n{"checkpoint": "m", "exclude": ["a*"], "dataset": "sha256:ab"}\n...\n',
    ]


def safetensors_seeds(gate):
    make_adapter(gate.tmp / "subject")
    files = [safetensors(adapters.pair(inputs=2, outputs=1)),
             safetensors({"e.lora_embedding_A": (2, 1), "e.lora_embedding_B": (1, 2), "scalar": ()})]
    ends = [8 + int.from_bytes(file[:8], "little") for file in files]
    return files + [file[8:end] + b"\0" + file[end:] for file, end in zip(files, ends)] + [
        b'{"__metadata__":{"format":"pt"},"\\u0061":{"dtype":"F4","shape":[2],"data_offsets":[0,1],"x":[]}}\0.']


def lock_seeds(gate):
    write(make_adapter(gate.tmp / "subject") / "notes/é.txt", "")
    gate.run("pin", "subject")
    lock = json.loads((gate.tmp / "subject/provgate.lock").read_text())
    return [json.dumps(lock, ensure_ascii=False), json.dumps(lock | {"hints": {"sha256:0": {"stride": 64}}})]


def hints_seeds(gate):
    write(gate.tmp / "subject/large.bin", random.Random(0).randbytes(2**20 + 77))
    gate.run("pin", "subject")
    [hints] = json.loads((gate.tmp / "subject/provgate.lock").read_text())["hints"].values()
    return [json.dumps(hints | {"stride": stride}) for stride in (hints["stride"], 64, 2**19, 2**62)]


def lineage_seeds(gate):
    leaf = lineage.make_chain(gate.tmp, "parent", "subject")
    seal, log = ((leaf / name).read_text() for name in ("lineage.json", "replay.jsonl"))
    loose = lineage.log_line(lineage.hashed_form('{"z":[1E2, "\\u00e9"], "a":{"b":null}}')).replace("\n", "\r\n")
    outcome = '\u00a0\n{"type":"outcome","request_id":"r1","status":"failed","final_loss":null,"error":"x"}'
    return [f"{seal}\0{each}" for each in (log, loose + outcome)]


def teacher_seeds(gate):
    write(gate.tmp / "subject/teacher_identity.json", teachers.identity())
    adapter = {"name": "é", "weights_sha256": "5" * 64, "config_sha256": "6" * 64}
    identities = [teachers.identity(), teachers.identity(adapter=adapter)]
    return [form(identity) for identity in identities for form in (teachers.canonical, teachers.fingerprint)]


def signature_seeds(gate):
    subject = write(write(gate.tmp / "subject/a/é.bin", "weights").parent.parent / "empty", "").parent
    shards = [signatures.resource(f"a/é.bin:{start}:{end}", b"weights"[start:end]) for start, end in ((0, 4), (4, 7))]
    statements = [
        signatures.statement(signatures.resources(subject), ignore_paths=[".git", "./b/"]),
        signatures.statement(signatures.resources(subject, "blake2b"), hash_type="blake2b"),
        signatures.statement(shards, method="shards", shard_size=4.0),
    ]
    materials = [{"publicKey": {"hint": ""}}, {"x509CertificateChain": {"certificates": [{"rawBytes": "AA=="}]}},
                 {"certificate": {}}]
    envelope = {"payload": "PAYLOAD", "payloadType": "application/vnd.in-toto+json", "signatures": [{"sig": "AA=="}]}
    return [json.dumps({"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
                        "verificationMaterial": material, "dsseEnvelope": envelope}) + "\0" + json.dumps(statement)
            for material, statement in zip(materials, statements)]


def keyless_seeds(gate):
    sigstore, content = keyless.Sigstore(), write(gate.tmp / "signed.dat", "weights").read_bytes()
    write(gate.tmp / "root.json", sigstore.root())
    leaf = sigstore.leaf([keyless.x509.RFC822Name("ana@example.com")], {8: "https://example.com"})
    bundles = [json.dumps(sigstore.bundle(signed, version, leaf, stamps=[{"embedded": [sigstore.timestamper]}]))
               for signed in (content, keyless.statement([content])) for version in (1, 2)]
    write(gate.tmp / "bundle.json", bundles[0])
    return [*bundles, "\n".join(bundles[2:])]


def trusted_root_seeds(gate):
    keyless_seeds(gate)
    root = (gate.tmp / "root.json").read_text()
    return [root, f"{root}\n{root}"]


def receipt_seeds(gate):
    return [(adapters.make_kiln_adapter(gate.tmp / "subject") / adapters.RECEIPT).read_bytes()]


def rollouts_seeds(gate):
    site = hf_trl.Site(gate)
    steps = [{"role": "tool", "content": "ok", "kind": "observation"}]
    model = site.identity()
    rows = [hf_trl.group(model), hf_trl.group(model, trajectory=steps)]
    shutil.move(site.create("grpo", rows), gate.tmp / "subject")
    return [hf_trl.jsonl([row]) for row in rows]


def gguf_seeds(gate):
    write(gate.tmp / "subject/m-00002-of-00002.gguf", models.gguf_part(1))
    words = (9, b"\x08\0\0\0\x02" + bytes(7) + models.gguf_string("a") + models.gguf_string("bc"))
    pairs = {"general.alignment": 32, "general.file_type": 15, "tokenizer.chat_template": "x", "words": words}
    return [models.gguf_part(0), models.gguf(order=">"),
            models.gguf({"q.weight": ((256,), models.Q4_K, models.FINITE * 144)}, pairs)]


def onnx_seeds(gate):
    write(gate.tmp / "subject/w", models.FINITE * 20)
    external = models.field(5, models.onnx_tensor(location="w", offset=1, length=16))
    return [models.onnx(), models.onnx(external + models.in_subgraph(external))]


def pickle_seeds(gate):
    """Whatever is told by its content, under a name that also has it searched for Keras's lambdas."""
    write(gate.tmp / "subject/empty", "")
    value = [range(3), {"a": (1.5, 2**70)}, {b"x"}] * 2
    objects = models.npy("[('a', '|O')]", models.CALLS)
    return [pickle.dumps(value, protocol) for protocol in (0, 2, 5)] + [
        models.zipped({"m/data.pkl": models.STATE, "config.json": '"__lambda__"'}), objects,
        models.zipped({"a.npy": objects}, 8), zlib.compress(models.CALLS, 0),
        models.tarred({"pickle": models.CALLS})[:2048], models.pointer(b"")]


def model_config_seeds(gate):
    models.make_sharded(gate.tmp / "subject")
    more = {"auto_map": {"A": "m.M", "B": ["o/r--m.M", None]}, "transformers_weights": models.INDEX,
            "text_config": models.CONFIG, "quantization_config": {"bits": 4}, "limit": [float("-inf"), "\ud800"]}
    return [json.dumps(models.CONFIG), json.dumps(models.CONFIG | more)]


def model_index_seeds(gate):
    return [(models.make_sharded(gate.tmp / "subject") / models.INDEX).read_bytes()]


def model_tokenizer_seeds(gate):
    models.make_model(gate.tmp / "subject")
    return [json.dumps({"model": {"vocab": vocabulary}, "added_tokens": [{"id": 16, "special": False}]})
            for vocabulary in ({"a": 0, "b": 1}, [["a", -1.5]])]


def model_card_seeds(gate):
    models.make_model(gate.tmp / "subject")
    return ["---\nlicense: [mit, other]\nbase_model: a/b\n---\n# Card\n"]


def archive_seeds(gate):
    def pack(form, *names):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=form) as tar:
            for name in names:
                entry = tarfile.TarInfo(name)
                entry.type, entry.size = (tarfile.DIRTYPE, 0) if name.endswith("/") else (tarfile.REGTYPE, 2)
                tar.addfile(entry, io.BytesIO(b"{}"))
            end = tar.offset + 1024
        return packed.getvalue()[:end]

    return [pack(form, "top/", "top/é.json", f"top/{'d' * 99}/a")
            for form in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)]


def manifest_seeds(gate):
    def blob(kind, **annotations):
        return {"mediaType": f"application/vnd.{kind}", "digest": "sha256:" + "0" * 64, "size": 1,
                "annotations": annotations}

    named = {remote.TITLE: "./a/b", "io.deis.oras.content.unpack": "true"}
    layouts = {"cncf.model.config.v1+json": "cncf.model.weight.v1.raw", "oci.empty.v1+json": "oci.image.layer.v1.tar",
               "kitops.modelkit.config.v1+json": "kitops.modelkit.code.v1.tar", "x": "ollama.image.model",
               "docker.ai.model.config.v0.1+json": "docker.ai.gguf.v3"}
    kitfile = json.dumps({"model": {"path": "m"}, "code": [{"path": "a/b"}, {"path": "c", "digest": "d"}]})
    index = {"manifests": [blob("a") | {"platform": {"os": "linux", "architecture": "amd64"}}, blob("b")]}
    return [json.dumps(index)] + [json.dumps({"config": blob(config), "layers": [blob(kind, **named)] * 2})
                                  + "\0" + kitfile for config, kind in layouts.items()]


def layer_seeds(gate):
    members = {"models/": None, "./models/é": b"a", "models/d/.wh..wh..opq": b"", "models/.wh.x": b"",
               "models/link": (tarfile.SYMTYPE, "x")}
    return [remote.tar(members)[:5120], remote.tar(members, compress=True)]


def words_seeds(gate):
    return ["models/acme/toy@refs/pr/1/a/b", "a/b@x%2Fy", "[::1]:5000/a/b-c:v1@sha256:" + "0" * 64,
            'Bearer scope="a,\\"b",realm="https://x",service=y',
            "[profile ci]\r\ns3 =\n  a = b\n; c\naws_access_key_id = k\n[x]"]


def download_seeds(gate):
    records = write(gate.tmp / "subject/a", "a").parent / ".cache/huggingface"
    write(records / "download/a.metadata", f"{'c' * 40}\n{remote.git_id(b'a')}\n1\n")
    (records / "trees").mkdir()
    files = {"a": {"blob_id": remote.git_id(b"a")}, "b/c": {"lfs_sha256": "0" * 64}}
    return [json.dumps({"format_version": 1, "files": files})]


TARGETS = {name.removesuffix("_seeds"): make for name, make in globals().items() if name.endswith("_seeds")}


def prepare(name, gate):
    """Lays out `gate.tmp` for a target. Gives the seeds as bytes, and the target's environment."""
    seeds = [seed.encode() if isinstance(seed, str) else seed for seed in TARGETS[name](gate)]
    return seeds, {**gate.env, "PROVGATE_FUZZ": name, "LD_LIBRARY_PATH": str(BUILD / "stage/lib")}
