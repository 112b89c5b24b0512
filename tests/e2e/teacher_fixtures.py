"""Teacher identities, the files that they describe, and a stand-in for a vLLM server."""

import base64
import hashlib
import http.server
import json
import ssl
import struct
import threading

from support import safetensors, write

TOKENS = {token: number for number, token in enumerate("abcdefgh")}
WIDTH = 32


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def u64(number):
    return struct.pack("<Q", number)


def vocabulary_digest(tokens):
    pairs = b"".join(struct.pack("<I", n) + u64(len(t.encode())) + t.encode() for t, n in tokens.items())
    return sha256(b"kiln.tokenizer-vocab.v1\0" + u64(len(tokens)) + pairs)


def aggregate(shards):
    """Of (raw digest, size) pairs."""
    records = b"".join(u64(size) + digest for digest, size in sorted(shards))
    return sha256(b"kiln.base-model-content.v1\0" + u64(len(shards)) + records)


def identity(**changes):
    return {
        "schema": "kiln.teacher-identity.v1",
        "protocol": "vllm.prompt-logprobs.numeric-token-ids.causal.v1",
        "served_model_id": "example/big",
        "base_model_sha256": "1" * 64,
        "tokenizer_vocab_sha256": vocabulary_digest(TOKENS),
        "tokenizer_config_sha256": "3" * 64,
        "adapter": None,
        "vocab_size": WIDTH,
        "max_top_k": 3,
        "max_model_len": 4096,
        "max_prompt_logprob_candidates": 100000,
        "logprobs_mode": "raw_logprobs",
        "implementation": "vllm:0.23.0",
        "inference_config_sha256": "4" * 64,
        **changes,
    }


def canonical(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def fingerprint(value):
    data = value if isinstance(value, bytes) else canonical(value)
    return f"kiln-teacher-v1.{base64.urlsafe_b64encode(data).decode().rstrip('=')}.{sha256(data)}"


def write_tokenizer(path):
    write(path / "tokenizer.json", {"model": {"type": "BPE", "vocab": TOKENS, "merges": []}})
    write(path / "tokenizer_config.json", {"added_tokens_decoder": {"8": {"content": "<s>"}}})
    write(path / "config.json", {"vocab_size": WIDTH})


def make_model(path):
    """Writes a base model, and returns the identity of a teacher that serves it."""
    write_tokenizer(path)
    shards = [safetensors({f"layer{n}.weight": (4, 4)}, seed=n) for n in range(2)]
    for number, shard in enumerate(shards):
        write(path / f"model-{number}.safetensors", shard)
    return identity(base_model_sha256=aggregate([(hashlib.sha256(s).digest(), len(s)) for s in shards]))


def adapter_identity(path, weights="adapter_model.safetensors"):
    data = (path / weights).read_bytes()
    record = u64(len(weights)) + weights.encode() + u64(len(data)) + hashlib.sha256(data).digest()
    return {
        "name": path.name,
        "weights_sha256": sha256(b"kiln.adapter-weights.v1\0" + u64(1) + record),
        "config_sha256": sha256((path / "adapter_config.json").read_bytes()),
    }


def completion(teacher, k):
    """A correct reply to a request for the top `k`; token 0 is the extra one."""
    row = {str(rank): {"logprob": -1.0 - rank, "rank": rank, "decoded_token": "x"} for rank in range(1, k + 1)}
    row["0"] = {"logprob": -2.0 - k, "rank": k + 1}
    return {
        "id": "cmpl-1",
        "object": "text_completion",
        "model": teacher["served_model_id"],
        "system_fingerprint": fingerprint(teacher),
        "usage": {"prompt_tokens": 2, "total_tokens": 3},
        "choices": [{"index": 0, "text": "x", "prompt_logprobs": [None, row]}],
    }


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        self.close_connection = True
        self.server.respond(self, completion(self.server.identity, body["prompt_logprobs"]))

    def send(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def send_chunks(self, chunks):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class StandIn(http.server.ThreadingHTTPServer):
    """Listens on a free loopback port. Replace `respond(handler, reply)` to make it misbehave."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.identity, self.requests, self.respond = identity(), [], Handler.send
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that hangs up on a bad reply is what the tests expect."""

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()
