"""Servers on loopback for `hf://` and `oci://`: stand-ins that misbehave on demand, and the real registry."""

import contextlib
import gzip
import hashlib
import http.server
import io
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import tarfile
import threading
import urllib.request
import uuid
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from s3_fixtures import wait_for
from support import digest, make_adapter, write

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
TITLE = "org.opencontainers.image.title"
WEIGHTS = "adapter_model.safetensors"


def program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def need(name):
    return program(name) or pytest.skip(f"needs `{name}` on PATH")


def tool(gate, name, *args, cwd=None, env=None):
    """Runs another project's program in the gate's environment."""
    done = subprocess.run([need(name), *map(str, args)], cwd=cwd or gate.tmp, env={**gate.env, **(env or {})},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of(directory):
    found = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in found}


def toy_files(gate, seed=0):
    """An adapter, with an empty file and an oddly named one in a subdirectory."""
    model = make_adapter(gate.tmp / f"toy-{seed}", seed=seed)
    write(model / "empty.txt", "")
    write(model / "notes/a b+c#?%.txt", "é\n")
    return files_of(model)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = SimpleNamespace(method=self.command, path=unquote(url.path), raw_path=url.path, headers=headers,
                                  query={name: values[0] for name, values in parse_qs(url.query).items()}, body=body)
        self.server.requests.append(request)
        fault = self.server.rule(request)
        self.close_connection = isinstance(fault, str)
        if fault == "stall":
            self.server.closing.wait()
            return
        status, headers, body = fault if isinstance(fault, tuple) else self.server.answer(request)
        body = body if isinstance(body, (bytes, memoryview)) else json.dumps(body).encode()
        self.send_response_only(status)
        length = {} if fault == "cut without a length" else {"Content-Length": len(body)}
        for name, value in {**length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if isinstance(fault, str) else body)

    do_GET = do_HEAD = do_PUT = do_POST = serve

    def log_message(self, *args):
        pass


class Mock(http.server.ThreadingHTTPServer):
    """Records requests. For each, `rule` returns None, (status, headers, body), "stall",
    "cut" or "cut without a length"."""

    request_queue_size = 128

    def __init__(self, address="127.0.0.1", certificate=None):
        super().__init__((address, 0), Handler)
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate.path, certificate.key.private)
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"{address}:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.rule = lambda request: None
        self.requests = []
        self.ranges = True
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, request):
        return 404, {}, b""

    def content(self, request, data, headers=None):
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        if not asked or not self.ranges:
            return 200, headers or {}, data
        start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
        if start >= len(data):
            return 416, {}, b""
        return 206, {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}, memoryview(data)[start:end]

    def fetched(self, word):
        return [request for request in self.requests if request.method == "GET" and word in request.path]

    def handle_error(self, request, client_address):
        """A client that hangs up is what the tests expect."""

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


class FileHost(Mock):
    """Serves blobs at signed URLs, on another address: `hf` ignores the port when it compares hosts."""

    def __init__(self):
        super().__init__("127.0.0.2")
        self.blobs = {}
        self.signature = "signed-secret"

    def link(self, name, data):
        self.blobs[name] = data
        return f"{self.url}/{name}?signature={self.signature}"

    def answer(self, request):
        if request.query.get("signature") != self.signature:
            return 403, {}, b"expired"
        return self.content(request, self.blobs[request.path[1:]])


def git_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def hub_error(status, code, message="as the test asked"):
    return status, {"X-Error-Code": code, "X-Error-Message": message}, {"error": message}


class Hub(Mock):
    """The repository acme/toy, as `huggingface_hub` expects the Hub to serve it."""

    def __init__(self):
        super().__init__()
        self.storage = FileHost()
        self.commits, self.entries, self.refs = {}, {}, {}
        self.page_size = 2

    def publish(self, files, ref="main"):
        commit = uuid.uuid4().hex + "00000000"
        self.commits[commit], self.refs[ref] = dict(files), commit
        self.entries[commit] = {path: self.entry(path, data) for path, data in files.items()}
        return commit

    @staticmethod
    def entry(path, data):
        entry = {"type": "file", "path": path, "size": len(data)}
        if not path.endswith((".safetensors", ".bin", ".gguf", ".tar")):
            return {**entry, "oid": git_id(data)}
        sha256 = digest(data)
        pointer = f"version https://git-lfs.github.com/spec/v1\noid {sha256}\nsize {len(data)}\n".encode()
        return {**entry, "oid": git_id(pointer), "lfs": {"oid": sha256[7:], "size": len(data), "pointerSize": 130}}

    def answer(self, request):
        route = re.fullmatch(r"(?:/api/models)?/acme/toy(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", request.raw_path)
        if not route:
            return hub_error(401, "RepoNotFound")
        revision = unquote(route[2] or "main")
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return hub_error(404, "RevisionNotFound")
        if route[1] == "tree":
            return self.tree(request, commit, unquote(route[3]))
        if route[1] == "resolve":
            return self.resolve(request, commit, unquote(route[3]))
        return 200, {}, {"id": "acme/toy", "sha": commit,
                         "siblings": [{"rfilename": path} for path in self.commits[commit]]}

    def tree(self, request, commit, directory):
        prefix = directory and directory + "/"
        below = [entry for path, entry in self.entries[commit].items() if path.startswith(prefix)]
        if not below:
            return hub_error(404, "EntryNotFound")
        folders = {entry["path"].rpartition("/")[0] for entry in below} - {"", directory}
        entries = below[::-1] + [{"type": "directory", "path": path, "size": 0, "oid": "0" * 40} for path in folders]
        start = int(request.query.get("cursor", 0))
        end = start + self.page_size
        link = {"Link": f'<{self.url}{request.raw_path}?recursive=true&cursor={end}>; rel="next"'}
        return 200, link if end < len(entries) else {}, entries[start:end]

    def resolve(self, request, commit, path):
        if path not in self.commits[commit]:
            return hub_error(404, "EntryNotFound")
        data, entry = self.commits[commit][path], self.entries[commit][path]
        if "lfs" not in entry:
            return self.content(request, data, {"X-Repo-Commit": commit, "ETag": f'"{entry["oid"]}"'})
        return 302, {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{entry["lfs"]["oid"]}"', "X-Linked-Size": len(data),
                     "Location": self.storage.link(f"{commit}/{quote(path)}", data)}, b""

    def server_close(self):
        self.storage.server_close()
        super().server_close()


def tar(members, compress=False):
    """Members map a name to bytes, to None for a directory, or to a (type, link target) pair."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
            else:
                info.type, info.linkname = content or (tarfile.DIRTYPE, "")
            archive.addfile(info, io.BytesIO(content) if isinstance(content, bytes) else None)
    return gzip.compress(out.getvalue(), 1, mtime=0) if compress else out.getvalue()


class Registry(Mock):
    """The repository `m`, held in memory. Unlike Debian's registry it can have the referrers API."""

    def __init__(self, certificate=None):
        super().__init__(certificate=certificate)
        self.blobs, self.manifests, self.referrers = {}, {}, None

    def blob(self, data, kind="oci.image.layer.v1.tar", annotations=None):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.blobs[digest(data)] = data
        descriptor = {"mediaType": f"application/vnd.{kind}", "digest": digest(data), "size": len(data)}
        return {**descriptor, "annotations": annotations} if annotations else descriptor

    def put(self, manifest, tag="v1"):
        data = manifest if isinstance(manifest, bytes) else json.dumps({"schemaVersion": 2, **manifest}).encode()
        self.manifests[tag] = self.manifests[digest(data)] = data
        return {"mediaType": MANIFEST, "digest": digest(data), "size": len(data)}

    def push(self, layers, kind="oci.empty.v1+json", config=b"{}", tag="v1"):
        return self.put({"mediaType": MANIFEST, "config": self.blob(config, kind), "layers": layers}, tag)

    def push_files(self, files, tag="v1"):
        return self.push([self.blob(data, annotations={TITLE: path}) for path, data in files.items()], tag=tag)

    def ref(self, tag="v1"):
        return f"oci://{self.host}/m:{tag}"

    def answer(self, request):
        kind, _, name = request.path.removeprefix("/v2/m/").partition("/")
        if kind == "manifests" and name in self.manifests:
            return 200, {"Content-Type": MANIFEST}, self.manifests[name]
        if kind == "blobs" and name in self.blobs:
            return self.content(request, self.blobs[name])
        if kind == "referrers" and self.referrers is not None:
            return 200, {"Content-Type": INDEX}, {"schemaVersion": 2, "manifests": self.referrers.get(name, [])}
        return (200, {}, {}) if request.path == "/v2/" else (404, {}, {"errors": [{"code": "UNKNOWN"}]})


def free_port(address="127.0.0.1"):
    with socket.create_server((address, 0)) as probe:
        return probe.getsockname()[1]


def headers_of(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5) as reply:
            return reply.headers
    except OSError as error:
        return getattr(error, "headers", {})


@contextlib.contextmanager
def serving(command, log, is_ready, env=None):
    with open(log, "wb") as file:
        process = subprocess.Popen([*map(str, command)], env=env, stdout=file, stderr=file)
    try:
        wait_for(lambda: process.poll() is not None or is_ready())
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def run_registry(directory, **more):
    """Debian's docker-registry. A header of its own shows that it is the one that answers."""
    host, mark = f"127.0.0.1:{free_port()}", uuid.uuid4().hex
    config = {"version": 0.1, "log": {"level": "error", "accesslog": {"disabled": True}},
              "storage": {"filesystem": {"rootdirectory": str(directory / "data")}},
              "http": {"addr": host, "headers": {"X-Test-Server": [mark]}}, **more}
    command = [need("docker-registry"), "serve", write(directory / "registry.yml", config)]
    with serving(command, directory / "log", lambda: headers_of(f"http://{host}/v2/").get("X-Test-Server") == mark):
        yield host


@contextlib.contextmanager
def run_nginx(directory, root, port):
    """Serves `root` on 127.0.0.2, and logs each request's path and Authorization to access.log."""
    mark = uuid.uuid4().hex
    temporary = "".join(f"{kind}_temp_path {directory};" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    config = write(directory / "nginx.conf", f"""
        daemon off; master_process off; pid {directory}/pid; events {{}}
        http {{ {temporary} log_format short '$uri $http_authorization'; access_log {directory}/access.log short;
                sendfile on; server {{ listen 127.0.0.2:{port}; root {root}; add_header X-Test-Server {mark} always; }}
        }}""")
    command = [need("nginx"), "-e", "stderr", "-c", config]
    with serving(command, directory / "log",
                 lambda: headers_of(f"http://127.0.0.2:{port}/").get("X-Test-Server") == mark):
        yield


@pytest.fixture
def hub(gate):
    with Hub() as made:
        gate.env["HF_ENDPOINT"] = made.url
        yield made


@pytest.fixture
def registry():
    with Registry() as made:
        yield made


@pytest.fixture(scope="session")
def real_registry(tmp_path_factory):
    with run_registry(tmp_path_factory.mktemp("registry")) as host:
        yield host


@pytest.fixture
def repository(real_registry):
    """`HOST/NAME` of a new repository in the real registry."""
    return f"{real_registry}/t{uuid.uuid4().hex[:8]}"
