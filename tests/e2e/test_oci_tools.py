"""Debian's registry and nginx, with what oras, crane, cosign and ollama push; and `provgate push`."""

import base64
import contextlib
import json
import struct

import pytest
from remote_fixtures import (WEIGHTS, files_of, free_port, headers_of, need, run_nginx, run_registry, serving, tar,
                             tool, toy_files)
from signature_fixtures import Key
from support import digest, flip, make_adapter, write

# ci:secret, by bcrypt at its lowest cost.
HTPASSWD = "ci:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW\n"


def oras_push(gate, reference, *paths):
    toy_files(gate)
    paths = paths or (WEIGHTS, "adapter_config.json", "empty.txt", "notes")
    tool(gate, "oras", "push", "--plain-http", reference, *paths, cwd=gate.tmp / "toy-0")


def fingerprint(gate, target):
    return gate.run("fingerprint", target).out.strip()


def test_what_oras_and_crane_push_is_the_directory(gate, repository):
    oras_push(gate, f"{repository}:oras")
    layer = write(gate.tmp / "layer.tar", tar({f"models/{path}": data for path, data in toy_files(gate).items()}))
    tool(gate, "crane", "append", "--insecure", "--oci-empty-base", "-f", layer, "-t", f"{repository}:image")
    for tag in ("oras", "image"):
        gate.run("activate", tag, f"oci://{repository}:{tag}", "--policy", "production",
                 "--expect", fingerprint(gate, "toy-0"))


def test_what_ollama_pushes_can_be_read(gate, repository):
    def text(value):
        return struct.pack("<Q", len(value)) + value

    gguf = b"GGUF" + struct.pack("<IQQ", 3, 1, 1)
    gguf += text(b"general.architecture") + struct.pack("<I", 8) + text(b"llama")
    gguf += text(b"token_embd.weight") + struct.pack("<IQIQ", 1, 8, 0, 0)
    gguf += bytes(-len(gguf) % 32) + bytes(32)
    write(gate.tmp / "toy.gguf", gguf)
    write(gate.tmp / "Modelfile", "FROM ./toy.gguf\nSYSTEM Be brief\n")
    host = f"127.0.0.1:{free_port()}"
    gate.env.update(OLLAMA_HOST=host, OLLAMA_NO_CLOUD="1")
    log = gate.tmp / "ollama.log"
    with serving([need("ollama"), "serve"], log,
                 lambda: f"Listening on {host}" in log.read_text() and headers_of(f"http://{host}/"), gate.env):
        tool(gate, "ollama", "create", f"{repository}/x:v1", "-f", "Modelfile")
        tool(gate, "ollama", "push", "--insecure", f"{repository}/x:v1")
    stored = gate.json("store", "add", f"oci://{repository}/x:v1")["fingerprint"]
    files = {file["path"]: file["sha256"] for file in json.loads(gate.run("store", "get", stored).out)["files"]}
    assert files["system"] == digest(b"Be brief") and "model.gguf" in files


def test_a_password_goes_to_the_registry_and_not_to_nginx(gate):
    port = free_port("127.0.0.2")
    auth = {"htpasswd": {"realm": "test", "path": str(write(gate.tmp / "htpasswd", HTPASSWD))}}
    redirect = {"storage": [{"name": "redirect", "options": {"baseurl": f"http://127.0.0.2:{port}"}}]}
    with contextlib.ExitStack() as servers:
        host = servers.enter_context(run_registry(gate.tmp / "registry", auth=auth, middleware=redirect))
        servers.enter_context(run_nginx(gate.tmp / "nginx", gate.tmp / "registry/data", port))
        stored = gate.json("store", "add", make_adapter(gate.tmp / "model"))["fingerprint"]
        assert "docker login" in gate.run("push", stored, f"oci://{host}/m", status=3).text
        tool(gate, "oras", "login", "--plain-http", "-u", "ci", "-p", "secret", host)
        gate.run("push", stored, f"oci://{host}/m")
        gate.run("verify", f"oci://{host}/m", "--expect", stored)
    log = (gate.tmp / "nginx/access.log").read_text()
    assert "/blobs/" in log and base64.b64encode(b"ci:secret").decode() not in log


@pytest.fixture
def release(gate):
    toy_files(gate)
    gate.key = Key(gate.tmp, "release")
    gate.run("pin", "toy-0")
    gate.run("sign", "toy-0", "--key", gate.key.private)
    return gate.json("store", "add", "toy-0")["fingerprint"]


def test_oras_restores_what_push_sends_and_the_digest_never_changes(gate, repository, release):
    first = gate.json("push", release, f"oci://{repository}:v1")
    again = gate.json("push", release[:15], f"oci://{repository}:v2")
    elsewhere = gate.json("push", release, f"oci://{repository}-2@{first['digest']}")
    assert first["digest"] == again["digest"] == elsewhere["digest"]
    assert (first["uploaded"], again["uploaded"], again["skipped"]) == (6, 0, 6)
    assert tool(gate, "crane", "digest", "--insecure", f"{repository}:v2").strip() == first["digest"]
    tool(gate, "oras", "pull", "--plain-http", f"{repository}:v1", "-o", "pulled")
    assert files_of(gate.tmp / "pulled") == files_of(gate.tmp / "toy-0")
    gate.run("verify", first["url"], "--key", gate.key.public, "--expect", release)


def test_a_release_without_its_own_lock_gets_one(gate, repository):
    toy_files(gate)
    gate.run("pin", "toy-0")
    stored = gate.json("store", "add", "toy-0", "--exclude", "notes")["fingerprint"]
    gate.run("push", stored, f"oci://{repository}")
    tool(gate, "oras", "pull", "--plain-http", f"{repository}:latest", "-o", "pulled")
    assert gate.json("verify", "pulled")["targets"][0]["facts"]["files.fingerprint"] == stored


def test_push_sends_nothing_that_is_damaged_or_not_stored(gate, registry, release):
    gate.run("push", "toy-0", registry.ref(), status=2)
    gate.run("push", release, "s3://bucket", status=2)
    assert "another digest" in gate.run("push", release, f"{registry.ref()}@{release}", status=1).text
    name = digest((gate.tmp / "toy-0" / WEIGHTS).read_bytes())
    flip(gate.home / "store/objects" / name[7:9] / name[9:])
    assert WEIGHTS in gate.run("push", release, registry.ref(), status=1).text
    assert {request.path for request in registry.requests} == {"/v2/"}
