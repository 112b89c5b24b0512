"""The real server as a fixture, and a client that holds every reply against the schemas."""

import functools
import http.client
import io
import json
import re
import signal
import socket
import ssl
import subprocess
import tarfile
import time
from urllib.parse import urlsplit

import jsonschema
import pytest
from support import PROVGATE, SHARED, make_adapter, write

HF = "/v1/train/hf"
BOUNDARY = "7d0f3c1b9a"
FORM = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
GZIP = {"Content-Type": "application/gzip"}
JSON = {"Content-Type": "application/json"}

# Kiln's routes: the status of a success, and the name of its body in Kiln's schema.
KILN_ROUTES = {
    ("GET", "/v1/adapters"): (200, "AdaptersResponse"),
    ("POST", "/v1/adapters/upload"): (200, "UploadAdapterResponse"),
    ("POST", "/v1/adapters/load"): (200, "LoadAdapterResponse"),
    ("POST", "/v1/adapters/unload"): (200, "UnloadAdapterResponse"),
    ("POST", "/v1/adapters/merge"): (200, "MergeAdapterResponse"),
    ("GET", "/v1/adapters/{name}/detail"): (200, "AdapterDetail"),
    ("GET", "/v1/adapters/{name}/receipt"): (200, "kiln_train_AdapterReceipt"),
    ("GET", "/v1/adapters/{name}/download"): (200, None),
    ("DELETE", "/v1/adapters/{name}"): (200, "DeleteAdapterResponse"),
    ("POST", HF + "/sft/exports"): (201, "ExportSummary"),
    ("POST", HF + "/grpo/exports"): (201, "ExportSummary"),
    ("GET", HF + "/exports"): (200, "ExportList"),
    ("GET", HF + "/exports/{name}"): (200, "ExportDetail"),
    ("GET", HF + "/exports/{name}/download"): (200, None),
    ("DELETE", HF + "/exports/{name}"): (200, "DeleteExportResponse"),
    ("POST", HF + "/peft/imports/{name}"): (201, "ImportPeftResponse"),
    ("GET", "/v1/teachers"): (200, "TeachersListResponse"),
    ("POST", "/v1/teachers"): (200, "TeacherEntry"),
    ("DELETE", "/v1/teachers/{alias}"): (200, "DeleteTeacherResponse"),
    ("POST", "/v1/eval/datasets/upload"): (200, "DatasetManifest"),
    ("GET", "/v1/eval/datasets"): (200, "DatasetListResponse"),
    ("GET", "/v1/eval/datasets/{name}"): (200, "DatasetManifest"),
    ("DELETE", "/v1/eval/datasets/{name}"): (200, "DeleteDatasetResponse"),
}


@functools.cache
def kiln_validator(name):
    path = SHARED / "spec/artifacts.schema.json"
    if not path.exists():
        return jsonschema.Draft202012Validator({})
    return jsonschema.Draft202012Validator({"$defs": json.loads(path.read_text())["$defs"], "$ref": f"#/$defs/{name}"})


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()
        is_json = self.body and self.headers["Content-Type"] == "application/json"
        self.json = json.loads(self.body) if is_json else None

    def expect(self, status, code=None, says=""):
        """Asserts the status and, of an error, its code and a part of its message. Gives the body."""
        assert self.status == status, self.body
        if code:
            assert self.json["error"]["code"] == code, self.body
            assert says in self.json["error"]["message"], self.body
        return self.json


class Contract:
    """The server's own OpenAPI document, and Kiln's schema where that is at hand."""

    def __init__(self, document):
        self.document = document

    def template(self, method, target):
        path = urlsplit(target).path
        found = [each for each, entries in self.document["paths"].items()
                 if method.lower() in entries and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each), path)]
        return min(found, key=lambda each: each.count("{"), default=None)

    def check(self, method, target, reply):
        template = self.template(method, target)
        failed = reply.status >= 400
        schema = {"$ref": "#/components/schemas/Error"}
        if template and not failed:
            response = self.document["paths"][template][method.lower()]["responses"][str(reply.status)]
            schema = response["content"][reply.headers["Content-Type"]]["schema"]
            for name in response.get("headers", {}):
                # provgate's own headers tell of something unusual.
                assert len(reply.headers.get_all(name, [])) in ((0, 1) if name.startswith("Provgate-") else (1,)), name
        if schema.get("format") != "binary":
            jsonschema.Draft202012Validator({**schema, "components": self.document["components"]}).validate(reply.json)
        status, name = KILN_ROUTES.get((method, template), (None, None))
        if status and not failed:
            assert reply.status == status
        if status and (failed or name):
            kiln_validator("ApiError" if failed else name).validate(reply.json)


class Server:
    contract = None

    def __init__(self, gate, *options, env=None, listen="127.0.0.1:0", trusts=None):
        self.gate, self.options, self.env, self.listen = gate, options, env or {}, listen
        self.tls = trusts and ssl.create_default_context(cafile=trusts)
        self.dir = gate.tmp / "adapters"
        self.log = gate.tmp / "server.log"
        token = self.env.get("PROVGATE_TOKEN")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.start()

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                [*self.gate.prefix, PROVGATE, "serve", "--listen", self.listen, "--adapter-dir", self.dir,
                 *self.options],
                env={**self.gate.env, **self.env}, cwd=self.gate.tmp, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as out:
            greeting = out.readline().decode()
        assert greeting.startswith("listening on "), self.log.read_text()
        self.url = greeting.split()[-1]
        self.port = urlsplit(self.url).port

    def stop(self):
        """A sanitizer's finding shows here, as the exit status."""
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(60) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self):
        """Sends SIGHUP, and gives the line that the server logs about it."""
        def outcomes():
            return re.findall(r"^(?:reloaded|kept) .*\n", self.log.read_text(), re.M)

        before = len(outcomes())
        self.process.send_signal(signal.SIGHUP)
        until(lambda: len(outcomes()) > before)
        return outcomes()[-1]

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def exchange(self, method, target, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, target, body, {**self.headers, **(headers or {})})
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def checked(self, method, target, reply):
        Server.contract = Server.contract or Contract(self.exchange("GET", "/openapi.json").expect(200))
        Server.contract.check(method, target, reply)
        return reply

    def request(self, method, target, body=None, headers=None):
        return self.checked(method, target, self.exchange(method, target, body, headers))

    def get(self, target, headers=None):
        return self.request("GET", target, None, headers)

    def delete(self, target, headers=None):
        return self.request("DELETE", target, None, headers)

    def post(self, target, value):
        return self.request("POST", target, json.dumps(value), JSON)

    def upload(self, name, archive):
        return self.request("POST", "/v1/adapters/upload", form(name=name, archive=archive), FORM)

    def install(self, name, **options):
        """Uploads a new adapter, and gives the directory that it was made in."""
        source = make_adapter(self.gate.tmp / "made" / name, **options)
        self.upload(name, pack(source)).expect(200)
        return source

    def load(self, name, **more):
        return self.post("/v1/adapters/load", {"name": name, **more})

    def listing(self):
        return self.get("/v1/adapters").expect(200)

    def begin(self, method, target, headers, sent=b""):
        """A request whose headers, given as pairs or a mapping, and bytes are the test's own."""
        return Partial(self, method, target, headers, sent)

    def staged(self):
        """Directories in which something is being built."""
        return [*self.dir.glob(".*-tmp-*"), *self.dir.glob(".hf-peft-import-*")]


class Partial:
    def __init__(self, server, method, target, headers, sent):
        self.server, self.method, self.target = server, method, target
        pairs = [("Host", "127.0.0.1"), *(headers.items() if isinstance(headers, dict) else headers)]
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in pairs), "", ""]
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.tls:
            self.socket = server.tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.socket.sendall("\r\n".join(lines).encode() + sent)

    def cut(self):
        self.socket.shutdown(socket.SHUT_WR)
        return self

    def reply(self):
        with self.socket:
            response = http.client.HTTPResponse(self.socket)
            response.begin()
            return self.server.checked(self.method, self.target, Reply(response))


def form(**parts):
    """A multipart body, in the order given. Bytes are sent as a file."""
    body = b""
    for name, value in parts.items():
        file = '; filename="f"\r\nContent-Type: application/octet-stream' if isinstance(value, bytes) else ""
        body += f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode()
        body += (value if file else value.encode()) + b"\r\n"
    return body + f"--{BOUNDARY}--\r\n".encode()


def make_certificate(directory, name="server"):
    """Writes NAME.pem, which is signed by itself, and NAME.key. Gives the first."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "2",
                    "-keyout", f"{name}.key", "-out", f"{name}.pem"], cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.pem"


def token_section(gate, name, role, slots=None):
    """The configuration of a token whose secret is `NAME-secret`."""
    write(gate.tmp / f"{name}.token", f"{name}-secret\n")
    return f"[token {name}]\nfile = {name}.token\nrole = {role}\n" + (f"slots = {slots}\n" if slots else "")


def bearer(name):
    return {"Authorization": f"Bearer {name}-secret"}


def sized(headers, body):
    return {**headers, "Content-Length": len(body)}


def files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def pack(directory, top="top"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0, format=tarfile.USTAR_FORMAT) as archive:
        archive.add(directory, top)
    return buffer.getvalue()


def unpack(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def until(condition, pause=0.001):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)


@pytest.fixture
def serve(gate):
    """Starts servers, and asserts at the end that each stops cleanly."""
    started = []

    def start(*options, on=gate, **more):
        started.append(Server(on, *options, **more))
        return started[-1]

    yield start
    try:
        for each in started:
            each.stop()
    finally:
        for each in started:
            each.kill()


@pytest.fixture
def server(serve):
    return serve()
