"""Stand-ins for vLLM and Kiln on loopback, which can also refuse and hang."""

import email
import hashlib
import json
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from http_fixtures import unpack

HANG = "hang"
LATE = "late"  # a proxy gives up on one request, which then takes effect


def content_revision(files):
    def sized(data):
        return struct.pack("<Q", len(data)) + data

    def sha256(data):
        return hashlib.sha256(data).hexdigest().encode()

    weights = files["adapter_model.safetensors"]
    identity = sha256(b"kiln.adapter-weights.v1\0" + struct.pack("<Q", 1) + sized(b"adapter_model.safetensors")
                      + struct.pack("<Q", len(weights)) + hashlib.sha256(weights).digest())
    config = sha256(files["adapter_config.json"])
    return sha256(b"kiln.adapter-content-revision.v1\0" + sized(identity) + sized(config)).decode()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        runtime = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Content-Type"] == "application/json":
            body = json.loads(body)
        runtime.calls.append(self.path.rsplit("/", 1)[1])
        runtime.authorization = self.headers["Authorization"]
        fault = runtime.faults.get(runtime.calls[-1])
        if fault == HANG:
            runtime.released.wait()
            return
        if fault == LATE:
            runtime.answer(self, body)
            fault = 504
            del runtime.faults[runtime.calls[-1]]
        status, value = (fault, {"error": {"message": "no room"}}) if fault else runtime.answer(self, body)
        text = (value if isinstance(value, str) else json.dumps(value)).encode()
        self.send_response(status)
        for name, value in {**runtime.headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = answer

    def log_message(self, *args):
        pass


class Runtime(ThreadingHTTPServer):
    """`faults` maps a path's last segment to a status, HANG or LATE; `calls` lists those segments."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.faults, self.adapters, self.active = [], {}, {}, None
        self.quarantined, self.headers = set(), {}
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that hangs up on a reply past its limits is no fault."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def section(self, slot, more=""):
        return f"[slot {slot}]\nruntime = {type(self).__name__.lower()}\nruntime_url = {self.url}\n{more}\n"


class Vllm(Runtime):
    def answer(self, request, body):
        if request.path == "/v1/models":
            return 200, {"data": [{"id": name, "root": path} for name, path in self.adapters.items()]}
        name = body["lora_name"]
        if request.path == "/v1/unload_lora_adapter":
            return (200, "Success") if self.adapters.pop(name, None) else (404, {"error": {"code": 404}})
        assert request.path == "/v1/load_lora_adapter"
        if name in self.adapters:
            return 400, {"error": {"code": 400}}
        self.adapters[name] = body["lora_path"]
        return 200, "Success"


class Kiln(Runtime):
    def answer(self, request, body):
        if request.path == "/v1/adapters":
            return 200, {"active": self.active, "available": [{"name": name} for name in self.adapters]}
        action = request.path.removeprefix("/v1/adapters/")
        if action == "upload":
            message = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
                                               + body)
            parts = {part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                     for part in message.get_payload()}
            self.adapters[parts["name"].decode()] = {
                path.split("/", 1)[1]: data for path, data in unpack(parts["archive"]).items()}
            return 200, {}
        if action == "unload":
            self.active = None
            return 200, {"status": "unloaded"}
        name = body["name"] if action == "load" else action.removesuffix("/detail")
        if name not in self.adapters:
            return 404, {"error": {"code": "adapter_not_found"}}
        if action == "load":
            assert body["reload"] is True
            if name in self.quarantined and not body.get("allow_quarantined"):
                return 409, {"error": {"code": "adapter_quarantined"}}
            self.active = name
        return 200, {"name": name, "content_revision": content_revision(self.adapters[name])}


@pytest.fixture
def vllm():
    runtime = Vllm()
    yield runtime
    runtime.close()


@pytest.fixture
def kiln():
    runtime = Kiln()
    yield runtime
    runtime.close()
