"""MinIO on loopback, a client for it that is not provgate's, and a proxy that misbehaves on demand."""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import os
import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import quote, unquote_plus

import pytest
from support import OFFLINE

MINIO = os.environ.get("MINIO") or shutil.which("minio")
USER, PASSWORD = "provgate", "a/secret+of-the=tests"


class Server:
    """A running MinIO."""

    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def request(self, method, path, body=b"", service="s3", headers=None, **query):
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        payload = hashlib.sha256(body).hexdigest()
        signed = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": payload, "x-amz-date": stamp}
        path = quote(path)
        query = "&".join(f"{k.replace('_', '-')}={quote(v, safe='')}" for k, v in sorted(query.items()))
        lines = "".join(f"{name}:{value}\n" for name, value in signed.items())
        canonical = "\n".join([method, path, query, lines, ";".join(signed), payload])
        scope = f"{stamp[:8]}/us-east-1/{service}/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        key = f"AWS4{PASSWORD}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        authorization = (
            f"AWS4-HMAC-SHA256 Credential={USER}/{scope}, SignedHeaders={';'.join(signed)}, Signature={key.hex()}"
        )
        headers = {**signed, **(headers or {}), "Authorization": authorization}
        status, _, reply = self.forward(method, f"{path}?{query}", headers, body)
        assert status // 100 == 2, reply
        return reply

    def forward(self, method, target, headers, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as link:
            link.request(method, target, body, headers)
            reply = link.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.forward("GET", "/minio/health/cluster", {}, b"")[0] == 200
        return False


@contextlib.contextmanager
def run_minio(directory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Server(probe.getsockname()[1])
    for name in ("data", "certs"):
        (directory / name).mkdir(parents=True)
    env = {
        **OFFLINE, "PATH": os.environ["PATH"], "HOME": str(directory),
        "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_API_ODIRECT": "off",
    }
    command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{server.port}",
               "--certs-dir", directory / "certs", directory / "data"]
    with open(directory / "log", "wb") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        wait_for(lambda: process.poll() is not None or server.is_ready())
        assert process.poll() is None, (directory / "log").read_text()
        yield server
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(directory / "data")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Bucket:
    """A new, empty bucket."""

    def __init__(self, server):
        self.server = server
        self.name = f"b-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.env = {"AWS_ENDPOINT_URL": server.url, "AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD}
        server.request("PUT", f"/{self.name}")

    def put(self, key, content):
        self.server.request("PUT", f"/{self.name}/{key}", content)

    def get(self, key):
        return self.server.request("GET", f"/{self.name}/{key}")

    def delete(self, key):
        self.server.request("DELETE", f"/{self.name}/{key}")

    def upload(self, directory, prefix):
        files = [path for path in directory.rglob("*") if path.is_file()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda path: self.put(f"{prefix}/{path.relative_to(directory)}", path.read_bytes()), files))

    def keys(self, prefix=""):
        """At most one page."""
        page = self.server.request("GET", f"/{self.name}", list_type="2", encoding_type="url", prefix=prefix)
        return [unquote_plus(key) for key in re.findall("<Key>(.*?)</Key>", page.decode())]

    def uploads(self, key):
        """The unfinished multipart uploads of a key."""
        page = self.server.request("GET", f"/{self.name}", uploads="", prefix=key)
        return re.findall("<UploadId>(.+?)</UploadId>", page.decode())


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # with lower-case names
    body: bytes
    client: tuple


def error(status, code, message="as the test asked", headers=()):
    """A reply for a proxy's rule."""
    return status, list(headers), f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        proxy = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body, self.client_address)
        with proxy.lock:
            proxy.requests.append(request)
            fault = proxy.rule(request)
        self.close_connection = isinstance(fault, str)
        if fault == "stall":
            proxy.closing.wait()
        elif fault != "reset":
            self.answer(fault if isinstance(fault, tuple) else proxy.forward(request), fault)

    def answer(self, reply, fault):
        status, headers, body = reply
        if fault == "lose":
            return
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if fault == "trickle":
            while not self.server.closing.wait(0.1):
                self.wfile.write(b" ")
        else:
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *args):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    """Passes requests to MinIO and records them. For each, `rule` returns None, a reply of its own,
    or a fault: "reset" (drop the request), "lose" (drop the reply), "cut", "stall" or "trickle"."""

    request_queue_size = 64

    def __init__(self, upstream, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate.path, certificate.key.private)
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream = upstream
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.rule = lambda request: None
        self.requests = []
        self.lock = threading.Lock()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def forward(self, request):
        return self.upstream.forward(request.method, request.target, request.headers, request.body)

    def once(self, matches, fault):
        """Applies `fault` to the first request that `matches`. The list returned is then empty."""
        pending = [fault]
        self.rule = lambda request: pending.pop() if pending and matches(request) else None
        return pending

    def handle_error(self, request, client_address):
        """A client that hangs up on a fault is what the tests expect."""

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not MINIO:
        pytest.skip("needs MinIO: put `minio` on PATH, or its path in $MINIO")
    with run_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, gate):
    """A bucket that `gate` can reach, and keeps its store in."""
    made = Bucket(minio)
    gate.env.update(made.env)
    gate.configure(f"[store]\nurl = {made.url}/store\n")
    return made


@pytest.fixture
def proxy(minio, bucket, gate):
    """Stands between `gate` and the bucket."""
    with Proxy(minio) as made:
        gate.env["AWS_ENDPOINT_URL"] = made.url
        yield made


def object_key(fingerprint):
    return f"store/objects/{fingerprint[7:9]}/{fingerprint[9:]}"
