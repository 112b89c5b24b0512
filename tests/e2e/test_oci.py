"""`oci://` targets: layouts, credentials and bad input, against a stand-in registry."""

import base64
import json
import os
import platform
import random
import subprocess
import tarfile

import pytest
from remote_fixtures import INDEX, TITLE, WEIGHTS, FileHost, Mock, Registry, files_of, need, tar, toy_files
from signature_fixtures import Certificate, Key
from support import SHARED, digest, findings, flip, safetensors, write

FILEPATH = "org.cncf.model.filepath"
IMAGE, LAYER = "oci.image.config.v1+json", "oci.image.layer.v1.tar+gzip"
MODELPACK = "cncf.model.config.v1+json"
UNPACK = {TITLE: "dir", "io.deis.oras.content.unpack": "true"}
PASSWORD = "hunter2:with a colon"
BASIC = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()


def listed(gate, url):
    """The paths and digests of what the URL names."""
    fingerprint = gate.json("store", "add", url)["fingerprint"]
    return {file["path"]: file["sha256"] for file in json.loads(gate.run("store", "get", fingerprint).out)["files"]}


def digests(files):
    return {path: digest(data) for path, data in files.items()}


def test_a_tag_is_resolved_once_and_its_digest_recorded(gate, registry):
    files = toy_files(gate)
    pinned = f"oci://{registry.host}/m@" + registry.push_files(files)["digest"]
    assert pinned in gate.run("activate", "prod", registry.ref(), "--policy", "production").text
    assert len(registry.fetched("manifests/v1")) == 1
    assert files_of(gate.home / "slots/prod").items() >= files.items()
    assert gate.json("slot", "check", "prod")["targets"][0]["facts"]["source.url"] == pinned
    registry.push_files(toy_files(gate, 1))
    assert listed(gate, pinned.replace("@", ":v1@")) == digests(files)
    assert "does not exist" in gate.run("verify", registry.ref("other"), status=2).text


@pytest.mark.parametrize("name", ["cncf", "cnai"])
def test_modelpack_layers_of_every_form(gate, registry, name):
    zstd = subprocess.run([need("zstd")], input=tar({"d/zstd": b"z"}), capture_output=True, check=True).stdout
    registry.push([
        registry.blob(b"r", f"{name}.model.weight.v1.raw", {f"org.{name}.model.filepath": "./d/raw"}),
        registry.blob(tar({"d/": None, "d/plainé": b"p"}), f"{name}.model.weight.config.v1.tar"),
        registry.blob(tar({"./gzip": b"", "b": b"g"}, True), f"{name}.model.doc.v1.tar+gzip"),
        registry.blob(zstd, f"{name}.model.code.v1.tar+zstd"),
    ], f"{name}.model.config.v1+json")
    assert listed(gate, registry.ref()) == digests(
        {"d/raw": b"r", "d/plainé": b"p", "gzip": b"", "b": b"g", "d/zstd": b"z"})


def test_a_modelkit_with_and_without_digests_in_its_kitfile(gate, registry):
    kitfile = {"model": {"path": "./models/m.txt"}, "code": [{"path": "a/x", "digest": "sha256:0"}, {"path": "b/src/"}]}
    registry.push([registry.blob(tar({"m.txt": b"m"}, True), "kitops.modelkit.model.v1.tar+gzip"),
                   registry.blob(tar({"a/x": b"x"}), "kitops.modelkit.code.v1.tar"),
                   registry.blob(tar({"src/y": b"y"}, True), "kitops.modelkit.code.v1.tar+gzip")],
                  "kitops.modelkit.config.v1+json", kitfile)
    assert listed(gate, registry.ref()) == digests({"models/m.txt": b"m", "a/x": b"x", "b/src/y": b"y"})


def test_docker_model_runner_and_ollama_get_fixed_names(gate, registry):
    kinds = ["gguf.v3", "gguf.v3", "mmproj", "chat.template.jinja", "license", "license"]
    registry.push([registry.blob(kind.encode(), f"docker.ai.{kind}") for kind in kinds]
                  + [registry.blob(tar({"c.json": b"{}"}), "docker.ai.vllm.config.tar")],
                  "docker.ai.model.config.v0.1+json")
    assert set(listed(gate, registry.ref())) == {"model-00001-of-00002.gguf", "model-00002-of-00002.gguf", "LICENSE",
                                                 "model.mmproj", "template.jinja", "LICENSE-2", "c.json"}
    registry.push([registry.blob(b"g", "docker.ai.gguf.v3", {FILEPATH: "q4.gguf"})], "docker.ai.model.config.v0.2+json")
    assert set(listed(gate, registry.ref())) == {"q4.gguf"}
    registry.push([registry.blob(kind.encode(), f"ollama.image.{kind}") for kind in ("model", "adapter", "params")],
                  "docker.container.image.v1+json")
    assert set(listed(gate, registry.ref())) == {"model.gguf", "adapter.gguf", "params"}


def test_an_image_is_its_models_directory_after_all_layers(gate, registry):
    link = (tarfile.SYMTYPE, "/etc/passwd")
    layers = [
        {"bin/sh": link, "models/kept": b"1", "models/changed": b"1", "models/gone/a": b"1", "models/link": link,
         "models/hidden/old": b"1", "models/was-file": b"1", "models-other/x": b"1"},
        {"./models/changed": b"2", "models/.wh.gone": b"", "models/.wh.link": b"", "models/hidden/new": b"2",
         "models/hidden/.wh..wh..opq": b"", "models/was-file/": None, "/models/was-file/x": b"2"},
    ]
    registry.push([registry.blob(tar(layer, True), LAYER) for layer in layers], IMAGE)
    assert listed(gate, registry.ref()) == digests(
        {"kept": b"1", "changed": b"2", "hidden/new": b"2", "was-file/x": b"2"})


def test_an_index_gives_its_model_else_this_machines_image(gate, registry):
    model, image, other = (registry.push_files({name: b""}) for name in ("model", "image", "other"))
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    entries = [{**other, "platform": {"os": "windows", "architecture": architecture}},
               {**image, "platform": {"os": "linux", "architecture": architecture}},
               {**model, "artifactType": "application/vnd.cncf.model.manifest.v1+json"}]
    for count, name in ((3, "model"), (2, "image")):
        registry.put({"mediaType": INDEX, "manifests": entries[:count]})
        assert set(listed(gate, registry.ref())) == {name}
    registry.put({"manifests": [model, other]})
    assert "ambiguous" in gate.run("verify", registry.ref(), status=1).text
    for _ in range(5):
        model = registry.put({"manifests": [model]})
    assert "nest" in gate.run("verify", registry.ref(), status=1).text


BAD = {
    "`..` part": lambda r: r.push_files({"../a": b"a"}),
    "absolute": lambda r: r.push_files({"/tmp/a": b"a"}),
    "listed twice": lambda r: r.push_files({"a": b"a", "./a": b"b"}),
    "both a file and": lambda r: r.push_files({"a": b"a", "a/b": b"b"}),
    "control character": lambda r: r.push_files({"a\n": b"a"}),
    "no file name": lambda r: r.push([r.blob(b"a")]),
    "no layers": lambda r: r.push([]),
    "no size": lambda r: r.push([{**r.blob(b"a", annotations={TITLE: "a"}), "size": 1.5}]),
    "bytes that it lists": lambda r: r.push([{**r.blob(b"abc", annotations={TITLE: "a"}), "size": 2}]),
    "HTTP 404": lambda r: r.push([{**r.blob(b"a", annotations={TITLE: "a"}), "digest": digest(b""), "urls": [r.url]}]),
    "ollama.image.tensor": lambda r: r.push([r.blob(b"a", "ollama.image.tensor")]),
    "from another": lambda r: r.push([r.blob(b"")], "kitops.modelkit.config.v1+json", {"model": {"path": "a/b:v1"}}),
    "../../a": lambda r: r.push([r.blob(tar({"../../a": b"a"}), "cncf.model.doc.v1.tar")], MODELPACK),
    "outside its directory": lambda r: r.push([r.blob(tar({"other/a": b"a"}, True), LAYER, UNPACK)]),
    "digest that it states": lambda r: r.push(
        [r.blob(tar({"dir/a": b"a"}), LAYER, {**UNPACK, "io.deis.oras.content.digest": digest(b"")})]),
    "symbolic link": lambda r: r.push([r.blob(tar({"dir/a": (tarfile.SYMTYPE, "/etc/passwd")}), LAYER, UNPACK)]),
    "hard link": lambda r: r.push([r.blob(tar({"models/a": b"", "models/b": (tarfile.LNKTYPE, "a")}), LAYER)], IMAGE),
    "not a directory": lambda r: r.push([r.blob(tar({"models": (tarfile.SYMTYPE, "/etc")}), LAYER)], IMAGE),
    "in /models": lambda r: r.push([r.blob(tar({"bin/sh": b""}), LAYER)], IMAGE),
    "not an intact tar": lambda r: r.push([r.blob(tar({"models/a": b"a" * 9999})[:2000], LAYER)], IMAGE),
    "malformed": lambda r: r.put(b'{"layers": [], "layers": []}'),
    "larger than": lambda r: r.put(b"{" + b" " * (4 << 20) + b"}"),
}


@pytest.mark.parametrize("reason", BAD)
def test_bad_input_is_refused(gate, registry, reason):
    BAD[reason](registry)
    assert reason in gate.run("activate", "prod", registry.ref(), status=1).text
    assert not (gate.home / "slots/prod").exists()


def test_a_manifest_that_is_cut_off_could_not_tell(gate, registry):
    pinned = f"oci://{registry.host}/m@" + registry.push_files({"a.txt": b"a"})["digest"]
    registry.rule = lambda request: "cut without a length" if "manifests" in request.path else None
    assert "cut off" in gate.run("verify", pinned, status=3).text


def test_a_layer_that_inflates_without_bound_is_refused(gate, registry):
    header = tarfile.TarInfo("usr/zeros")
    header.size = 1 << 32
    bomb = subprocess.run(f"(cat; head -c 300M /dev/zero) | {need('zstd')}", shell=True, input=header.tobuf(),
                          capture_output=True, check=True).stdout
    registry.push([registry.blob(bomb, "oci.image.layer.v1.tar+zstd")], IMAGE)
    assert "100 times" in gate.run("verify", registry.ref(), status=1).text


def test_other_bytes_under_a_digest_are_refused(gate, registry):
    files = toy_files(gate)
    manifest = registry.push_files(files)["digest"]
    registry.blobs[digest(files[WEIGHTS])] = files[WEIGHTS][:-1] + b"x"
    found = findings(gate.json("verify", registry.ref(), status=1))
    assert (WEIGHTS, "digest_mismatch") in {(item.get("path"), item["code"]) for item in found}
    registry.manifests[manifest] += b" "
    assert "other bytes" in gate.run("verify", f"{registry.ref()}@{manifest}", status=1).text
    layer = registry.blob(tar({"models/a": b"sound"}), LAYER)
    registry.blobs[layer["digest"]] = tar({"models/a": b"other"})
    registry.push([layer], IMAGE)
    assert "other bytes" in gate.run("verify", registry.ref(), status=1).text


@pytest.mark.parametrize("ranges", [True, False])
def test_large_layers_come_from_where_the_registry_redirects(gate, registry, ranges):
    data = random.Random(0).randbytes(1 << 20) * 9
    registry.push([registry.blob(data, annotations={TITLE: "raw"}), registry.blob(tar({"dir/a": data}), LAYER, UNPACK)])
    write(gate.tmp / "user/.docker/config.json", {"auths": {f"https://{registry.host}/v1/": {"auth": BASIC}}})
    with FileHost() as host:
        def rule(request):
            if request.headers.get("authorization") != f"Basic {BASIC}":
                return 401, {"WWW-Authenticate": 'Basic realm="r"'}, b""
            name = request.path.split("/")[-1]
            return (307, {"Location": host.link(name, registry.blobs[name])}, b"") if name in registry.blobs else None

        registry.rule, host.ranges = rule, ranges
        assert listed(gate, registry.ref()) == digests({"raw": data, "dir/a": data})
    assert host.requests and not any("authorization" in request.headers for request in host.requests)


@pytest.mark.parametrize("fault", ["cut", "stall", (503, {}, b""), (429, {"Retry-After": "3600"}, b"")], ids=str)
@pytest.mark.parametrize("word", ["manifests", "blobs"])
def test_a_registry_in_trouble_could_not_tell(gate, registry, fault, word):
    gate.configure("[oci]\nattempts = 1\ntimeout = 1\n")
    registry.push([registry.blob(tar({"dir/a": b"a"}), LAYER, UNPACK)])
    registry.rule = lambda request: fault if word in request.path else None
    gate.run("activate", "prod", registry.ref(), status=3)
    assert not (gate.home / "slots/prod").exists()


def tar_layers(registry, files, compress=False):
    """A ModelPack with one tar layer for each file, as `modctl build --raw=false` makes it."""
    kind = "cncf.model.weight.v1.tar" + "+gzip" * compress
    layers = {path: registry.blob(tar({path: data}, compress), kind, {FILEPATH: path}) for path, data in files.items()}
    registry.push(list(layers.values()), MODELPACK)
    return {path: layer["digest"] for path, layer in layers.items()}


def fetched_blobs(registry):
    found = {request.path.split("/")[-1] for request in registry.fetched("/blobs/")}
    registry.requests.clear()
    return found


def object_path(gate, data):
    return gate.home / "store/objects" / digest(data)[7:9] / digest(data)[9:]


SHARDS = {f"part-{index}.safetensors": safetensors({f"w{index}": (9, 9)}, index) for index in range(4)}


@pytest.mark.parametrize("compress", [False, True])
def test_tar_layers_whose_files_are_stored_or_excluded_are_not_fetched(gate, registry, compress):
    layers = tar_layers(registry, {**SHARDS, "old.bin": b"a pickle"}, compress)
    gate.run("activate", "prod", registry.ref(), "--exclude", "*.bin")
    assert fetched_blobs(registry) == {layers[path] for path in SHARDS}
    files = {**SHARDS, "part-3.safetensors": safetensors({"w3": (9, 9)}, 99)}
    layers = tar_layers(registry, files, compress)
    for command in (["verify"], ["activate", "prod"]):
        gate.run(*command, registry.ref())
        assert fetched_blobs(registry) == {layers["part-3.safetensors"]}
    assert files_of(gate.home / "slots/prod").items() >= files.items()
    assert not files_of(gate.home / "tmp")


def test_an_interrupted_activation_does_not_fetch_finished_tar_layers_again(gate, registry):
    gate.configure("[oci]\nattempts = 3\n")
    layers = tar_layers(registry, SHARDS)
    registry.rule = lambda request: "cut" if layers["part-3.safetensors"] in request.path else None
    gate.run("activate", "prod", registry.ref(), status=3)
    registry.rule = lambda request: None
    registry.requests.clear()
    gate.run("activate", "prod", registry.ref())
    assert fetched_blobs(registry) == {layers["part-3.safetensors"]}
    assert files_of(gate.home / "slots/prod").items() >= SHARDS.items()


def test_an_image_fetches_only_its_new_layer_and_still_applies_its_whiteouts(gate, registry):
    base = [registry.blob(tar(layer, True), LAYER) for layer in (
        {"bin/sh": b"sh"}, {"models/a": b"1", "models/gone": b"1"}, {"models/.wh.gone": b""})]
    registry.push(base, IMAGE)
    assert listed(gate, registry.ref()) == digests({"a": b"1"})
    registry.requests.clear()
    top = registry.blob(tar({"models/b": b"2"}), LAYER)
    registry.push([*base, top], IMAGE)
    assert listed(gate, registry.ref()) == digests({"a": b"1", "b": b"2"})
    assert fetched_blobs(registry) == {top["digest"]}


def test_what_is_remembered_of_a_layer_lets_no_other_bytes_pass(gate, registry):
    one, two = "part-0.safetensors", "part-1.safetensors"
    layers = tar_layers(registry, SHARDS)
    release = gate.json("store", "add", registry.ref())["fingerprint"]
    record, other = (gate.home / "fetched" / f"layer-{layers[path][7:]}" for path in (one, two))
    renamed = record.read_bytes().replace(digest(SHARDS[one]).encode(), digest(SHARDS[two]).encode())
    for damage in (lambda: record.write_bytes(renamed), lambda: record.write_bytes(other.read_bytes()),
                   lambda: record.write_bytes(b""), lambda: flip(object_path(gate, SHARDS[one])),
                   object_path(gate, SHARDS[one]).unlink):
        damage()
        for command in (["fingerprint"], ["store", "add"]):
            registry.requests.clear()
            assert release in gate.run(*command, registry.ref()).out
            assert fetched_blobs(registry) == {layers[one]}

    object_path(gate, SHARDS[one]).unlink()
    registry.blobs[layers[one]] = tar({one: SHARDS[two]})
    assert "other bytes" in gate.run("activate", "prod", registry.ref(), status=1).text


def test_verify_hashes_stored_objects_in_place_of_a_download(gate, registry):
    registry.push_files(SHARDS)
    gate.run("activate", "prod", registry.ref())
    registry.requests.clear()
    flip(object_path(gate, SHARDS["part-2.safetensors"]), 9)
    gate.run("verify", registry.ref())
    assert fetched_blobs(registry) == {digest(SHARDS["part-2.safetensors"])}


@pytest.mark.parametrize("tag", ["v1.tar", "v1.tar.gz", "v1.tgz"])
def test_a_tag_is_never_an_archive(gate, registry, tag):
    registry.push_files({"a.txt": b"a"}, tag)
    assert listed(gate, registry.ref(tag)) == digests({"a.txt": b"a"})


@pytest.fixture
def realm(gate, registry):
    """Makes the registry want tokens, each of which lasts for three requests."""
    registry.push_files({"a.txt": b"a"})
    with Mock() as made:
        made.uses = 0

        def issue(request):
            made.uses = 0
            if request.headers.get("authorization") == f"Basic {BASIC}" or b"refresh_token=hunter2" in request.body:
                return 200, {}, {"access_token" if request.body else "token": f"hunter2-{len(made.requests)}"}
            return 401, {}, b"hunter2"

        def demand(request):
            made.uses += 1
            if request.headers.get("authorization") != f"Bearer hunter2-{len(made.requests)}" or made.uses > 3:
                return 401, {"WWW-Authenticate": f'Bearer scope="a,b",realm="{made.url}/token",service=reg'}, b""

        made.rule, registry.rule = issue, demand
        yield made


def helper(gate, name, script):
    write(gate.tmp / f"bin/docker-credential-{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    gate.env["PATH"] = f"{gate.tmp}/bin:{gate.env['PATH']}"


@pytest.mark.parametrize("kind", ["auth", "password", "identitytoken", "credHelpers", "credsStore"])
def test_dockers_credentials_get_a_token_that_is_renewed(gate, registry, realm, kind):
    secret = json.dumps({"Username": "ci", "Secret": PASSWORD})
    helper(gate, "good", f"""test "$1 $(cat)" = 'get {registry.host}' && echo '{secret}'""")
    wrong = {registry.host: {"auth": "YTpi"}}
    config = {
        "auth": {"auths": {registry.host: {"auth": BASIC}}},
        "password": {"auths": {registry.host: {"username": "ci", "password": PASSWORD}}},
        "identitytoken": {"auths": {registry.host: {"identitytoken": "hunter2"}}},
        "credHelpers": {"credHelpers": {registry.host: "good"}, "credsStore": "absent", "auths": wrong},
        "credsStore": {"credsStore": "good", "auths": wrong},
    }[kind]
    write(gate.tmp / "docker/config.json", "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n"))
    gate.run("fingerprint", registry.ref(), env={"DOCKER_CONFIG": str(gate.tmp / "docker")})
    assert len(realm.requests) == 2
    assert kind == "identitytoken" or realm.requests[0].query == {"service": "reg", "scope": "repository:m:pull"}


@pytest.mark.parametrize("config, reason", [
    ("{}", "docker login"),
    ('{"credsStore": "empty"}', "docker login"),
    ('{"credsStore": "broken"}', "status 4"),
    ('{"credsStore": "absent"}', "docker-credential-absent"),
    ('{"auths": hunter2}', "not valid JSON"),
])
def test_missing_credentials_are_explained_without_a_secret(gate, registry, realm, config, reason):
    helper(gate, "empty", "echo credentials not found in native keychain; exit 1")
    helper(gate, "broken", "echo hunter2; echo hunter2 >&2; exit 4")
    write(gate.tmp / "user/.docker/config.json", config)
    text = gate.run("verify", registry.ref(), status=3).text
    assert reason in text and "hunter2" not in text


def test_plain_http_is_for_loopback_unless_configured(gate, registry):
    registry.push_files({"a.txt": b"a"})
    # Not loopback by name, though it leads to the stand-in.
    host = f"0.0.0.0:{registry.server_port}"
    gate.configure("[oci]\nattempts = 1\ntimeout = 1\n")
    assert f"https://{host}" in gate.run("verify", f"oci://{host}/m:v1", status=3).text
    assert not registry.requests
    gate.configure(f"[oci {host}]\nplain_http = true\n")
    gate.run("verify", f"oci://{host}/m:v1")


def test_https_needs_a_trusted_root_and_never_falls_to_http(gate, registry):
    certificate = Certificate(gate.tmp / "tls.crt", Key(gate.tmp, "tls"), "/CN=test", "subjectAltName=IP:127.0.0.1")
    with Registry(certificate) as secure:
        secure.push_files({"a.txt": b"a"})
        assert "certificate" in gate.run("verify", secure.ref(), status=3).text
        gate.run("verify", secure.ref(), env={"SSL_CERT_FILE": str(certificate.path)})
        gate.configure(f"[oci {secure.host}]\nca_file = tls.crt\n")
        secure.rule = lambda request: (307, {"Location": registry.url}, b"") if "blobs" in request.path else None
        assert "to plain HTTP" in gate.run("verify", secure.ref(), status=3).text
        secure.rule = lambda request: (401, {"WWW-Authenticate": f'Bearer realm="{registry.url}"'}, b"")
        assert "no HTTPS realm" in gate.run("verify", secure.ref(), status=3).text
    assert not registry.requests


@pytest.mark.parametrize("rest", ["", "/", "/Upper", "/m:", "/m@sha256:abc", "/a/../m", "/m?x"])
def test_a_malformed_url_sends_nothing(gate, registry, rest):
    gate.run("verify", f"oci://{registry.host}{rest}", status=2)
    assert not registry.requests


@pytest.mark.parametrize("index", sorted((SHARED / "public/oci").glob("*/layout/index.json")))
def test_the_public_samples_all_hold_the_same_files(gate, registry, index):
    for blob in index.parent.glob("blobs/sha256/*"):
        registry.blobs[f"sha256:{blob.name}"] = registry.manifests[f"sha256:{blob.name}"] = blob.read_bytes()
    tagged = [entry for entry in json.loads(index.read_text())["manifests"] if "artifactType" not in entry]
    found = [listed(gate, f"{registry.ref()}@{entry['digest']}") for entry in tagged]
    assert len(found) == 3 and all(files["model.safetensors"].startswith("sha256:7c4f727b") for files in found)
    assert all({"config.json", "tokenizer/vocab.txt"} <= set(files) for files in found)


def test_notes_of_what_was_fetched_go_once_they_are_unused(gate, registry, hub):
    def publish(seed):
        registry.push([registry.blob(tar({f"models/{path}": data for path, data in toy_files(gate, seed).items()}))],
                      "oci.image.config.v1+json", tag=f"v{seed}")
        return registry.ref(f"v{seed}")

    hub.publish(toy_files(gate, 3))
    gate.run("store", "add", "hf://acme/toy")
    gate.run("store", "add", publish(0))
    used = set((gate.home / "fetched").iterdir())
    gate.run("store", "add", publish(1))
    notes = set((gate.home / "fetched").iterdir())
    for note in notes:
        os.utime(note, (0, 0), follow_symlinks=False)
    gate.run("store", "add", "hf://acme/toy")
    gate.run("store", "add", publish(0))
    gate.run("store", "add", publish(2))
    assert used < notes and notes & set((gate.home / "fetched").iterdir()) == used


def test_a_missing_latest_tag_is_named(gate, registry):
    registry.push_files({"a.txt": b"a"})
    assert "`latest`" in gate.run("verify", f"oci://{registry.host}/m", status=2).text


@pytest.mark.parametrize("paths, status, reason", [
    (["a/" * 62 + "a"], 0, "PASS"),
    (["a/" * 63 + "a"], 1, "64 parts"),
    ([f"{number:04000}" for number in range(8400)], 1, "32 MiB"),
], ids=["deep", "too deep", "too many"])
def test_the_paths_of_layers_have_limits(gate, registry, paths, status, reason):
    registry.push([registry.blob(tar({f"dir/{path}": b"" for path in paths}, True), LAYER, UNPACK)])
    assert reason in gate.run("verify", registry.ref(), status=status).text
    registry.push_files({f"dir/{paths[0]}": b""})
    gate.run("verify", registry.ref(), status=status if len(paths) == 1 else 0)
