"""A tiny base model, rows, and the trainer's half of an HF/TRL handoff. Digests are computed here
from the format's rules, apart from the program."""

import hashlib
import io
import json
import struct
import tarfile

from support import digest, safetensors, write

MODEL_ID = "example/tiny"
MODEL_CONFIG = {
    "hidden_size": 4, "intermediate_size": 5, "num_layers": 2, "full_attention_interval": 2,
    "num_attention_heads": 2, "num_kv_heads": 1, "head_dim": 3, "attn_output_gate": True,
    "linear_num_key_heads": 1, "linear_key_head_dim": 2, "linear_num_value_heads": 1,
    "linear_value_head_dim": 7, "dtype": "BF16", "rms_norm_eps": 1e-6,
}
TRAINING_TEMPLATE = ("{%- for m in messages %}\n        {%- generation %}\n{{ m }}\n"
                     "        {%- endgeneration %}\n{%- endfor %}")
Q_PROJ = "model.layers.1.self_attn.q_proj"
EXPORT, RESULT, RECEIPT = "kiln_hf_export.json", "kiln_hf_result.json", "kiln_hf_import.json"
SEALS = {EXPORT: "export_sha256", RESULT: "result_sha256", RECEIPT: "import_sha256"}
ENVELOPE = [EXPORT, RESULT, "kiln_model_config.json", "tokenizer.json", "chat_template.jinja",
            "kiln_training_chat_template.jinja", "training_chat_template.jinja", "executed_train.py",
            "adapter_config.json", "adapter_model.safetensors"]


def compact(value, **options):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), **options).encode()


def jsonl(rows):
    return b"".join(compact(row) + b"\n" for row in rows)


def load(path):
    return json.loads(path.read_bytes())


def u64(value):
    return struct.pack("<Q", value)


def make_model(path, seed=0):
    write(path / "model-1.safetensors", safetensors({f"{Q_PROJ}.weight": (12, 4)}, seed))
    write(path / "model-2.safetensors", safetensors({"model.layers.0.mlp.up_proj.weight": (5, 4)}, seed))
    write(path / "config.json", {"vocab_size": 4})
    tokenizer = {"version": "1.0", "added_tokens": [{"id": 3, "content": "<s>"}],
                 "model": {"type": "BPE", "vocab": {"b": 0, "é": 1, "bé": 2}, "merges": ["b é"]}}
    write(path / "tokenizer.json", json.dumps(tokenizer, indent=2))
    write(path / "kiln_model_config.json", MODEL_CONFIG)
    write(path / "chat_template.jinja", "{{ messages }}")
    write(path / "training_chat_template.jinja", TRAINING_TEMPLATE)
    write(path / "train.py", "print('train')\n")
    write(path / "requirements.lock", "trl==1.8.0\n")
    return path


def chat(question="2+2?", answer="4"):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def row_hash(row):
    return digest(b"kiln.sft-parsed-row.v1\0" + compact(row, sort_keys=True))


def sft_corpus_digest(hashes):
    return digest(b"kiln.sft-kept-corpus.v1\0" + b"".join(struct.pack(">Q", 71) + h.encode() for h in hashes))


def grpo_corpus_digest(lines):
    framed = b"".join(u64(index) + u64(len(line)) + line for index, line in enumerate(lines))
    return digest(b"kiln.hf-trl-grpo-corpus.v1\0" + framed + u64(len(lines)))


def content_revision(adapter):
    weights = (adapter / "adapter_model.safetensors").read_bytes()
    identity = digest(b"kiln.adapter-weights.v1\0" + u64(1) + u64(25) + b"adapter_model.safetensors"
                      + u64(len(weights)) + hashlib.sha256(weights).digest())[7:]
    config = digest((adapter / "adapter_config.json").read_bytes())[7:]
    return digest(b"kiln.adapter-content-revision.v1\0" + u64(64) + identity.encode() + u64(64) + config.encode())[7:]


def payload_digest(completion):
    payload = {"schema": "kiln.scored-rollout-payload.v1", "text": completion["text"],
               "trajectory": completion.get("trajectory", [])}
    return digest(compact(payload | {key: completion[key] for key in ["openenv"] if key in completion}))


def completion(model, messages, text="4", prompt=(0, 1), ids=(2, 3), logprobs=(-0.5, -1.25), adapter=None,
               trajectory=None):
    """One rollout of the model that an export manifest's `model` describes."""
    scored = {"text": text, "reward": 1.0, **({"trajectory": trajectory} if trajectory else {})}
    actions = [{"sequence_index": len(prompt) + index, "token_id": token, "source": "sampled",
                "behavior_logprob": logprob} for index, (token, logprob) in enumerate(zip(ids, logprobs))]
    return scored | {"provenance": {
        "schema": "kiln.rollout-provenance.v1", "input_token_ids": [*prompt, *ids],
        "prompt_token_count": len(prompt), "prompt_messages_sha256": digest(compact(messages)),
        "scored_payload_sha256": payload_digest(scored), "action_tokens": actions,
        "behavior_policy": {"served_model_id": model["served_model_id"],
                            "base_model_sha256": model["base_weight_shard_manifest"]["aggregate_sha256"],
                            **({"adapter": adapter} if adapter else {}),
                            "inference_config_sha256": digest(b""), "implementation": "test"},
        "tokenizer": {"vocab_sha256": model["tokenizer_vocab_sha256"], "config_sha256": model["tokenizer"]["sha256"],
                      "chat_template_sha256": model["chat_template"]["sha256"]},
        "sampling": {"temperature": 0.7, "top_p": 0.95, "top_k": 20, "min_p": 0.0, "max_tokens": 64,
                     "repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0, "stop": ["</s>"]},
        "seed": 2**64 - 1, "generation_backend": "cpu"}}


def group(model, question="2+2?", width=2, **options):
    messages = [{"role": "user", "content": question}]
    return {"messages": messages,
            "completions": [completion(model, messages, str(index), **options) for index in range(width)]}


def declare(directory, path):
    content = (directory / path).read_bytes()
    return {"relative_path": path, "size_bytes": len(content), "sha256": digest(content)}


def seal(directory, name, document):
    """Writes a document with its digest and those of its files made true again."""
    def refresh(value):
        if not isinstance(value, dict):
            return value
        if "relative_path" in value and (directory / value["relative_path"]).exists():
            return declare(directory, value["relative_path"])
        return {key: refresh(member) for key, member in value.items()}

    document = refresh(document)
    document.pop(SEALS[name], None)
    write(directory / name, document | {SEALS[name]: digest(compact(document, sort_keys=True))})


def reseal(directory, name, **changes):
    seal(directory, name, load(directory / name) | changes)


def lora(stem=Q_PROJ, rank=2, size=(12, 4)):
    return {f"base_model.model.{stem}.lora_A.weight": (rank, size[1]),
            f"base_model.model.{stem}.lora_B.weight": (size[0], rank)}


def complete(run, shapes=None, **config):
    """Does to an export what the trainer does."""
    export = load(run / EXPORT)
    write(run / "executed_train.py", (run / "train.py").read_bytes())
    write(run / "adapter_config.json", {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "task_type": "CAUSAL_LM",
                                        "target_modules": ["q_proj"], **config})
    write(run / "adapter_model.safetensors", safetensors(shapes or lora()))
    versions = {f"{name}_version": "1.0" for name in ("python", "torch", "transformers", "trl", "peft")}
    seal(run, RESULT, {
        "schema_version": 1, "result_type": "kiln.hf-trl-result.v1", "export_sha256": export["export_sha256"],
        "task": export["task"],
        "trainer": {"kind": f"trl_{export['task']}_trainer", **versions, "script": declare(run, "executed_train.py")},
        "effective_config": {"learning_rate": {"kind": "decimal", "value": "2e-5"}},
        "output_adapter": {"config": declare(run, "adapter_config.json"),
                           "model": declare(run, "adapter_model.safetensors")}})
    return run


def envelope_of(run, name, extra=None):
    """The bytes of an envelope's archive, as Kiln's client sends it."""
    files = {path: (run / path).read_bytes() for path in ENVELOPE} | (extra or {})
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", format=tarfile.USTAR_FORMAT) as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"{name}.kiln-hf-import/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Site:
    """A gate that is configured with a tiny model and an adapter directory."""

    def __init__(self, gate, settings=""):
        self.gate, self.tmp = gate, gate.tmp
        self.model, self.adapters = make_model(gate.tmp / "model"), gate.tmp / "adapters"
        self.registry = self.adapters / ".hf_trl_exports"
        gate.configure(f"[server]\nbase_model_dir = model\nserved_model_id = {MODEL_ID}\n"
                       f"adapter_dir = adapters\n{settings}")

    def create(self, task, rows, *options, name="run", status=0):
        """Exports rows or bytes from a file. Gives the export's directory, or a refusal's text."""
        source = write(self.tmp / "rows.jsonl", rows if isinstance(rows, bytes) else jsonl(rows))
        done = self.gate.run("export", "create", task, name, "--dataset-path", source, *options, status=status)
        return done.text if status else self.registry / f"{name}.kiln-hf"

    def identity(self):
        """The `model` of this site's exports."""
        return load(self.create("sft", [chat()], name="identity") / EXPORT)["model"]
