"""The Hub and registries: many files and layers, `push`, and each limit. The servers are on loopback."""

import gzip
import json

from archive_fixtures import header, pack
from bench.harness import GIB, KIB, MIB
from remote_fixtures import INDEX, MANIFEST, TITLE, Hub, Registry, program, run_registry, tar
from support import write

BUNDLE = "dev.sigstore.bundle.v0.3+json"
UNPACKED = {TITLE: "model", "io.deis.oras.content.unpack": "true"}


def small_files(count):
    return {f"{number % 10}/{number * 7919 % 1000003}.txt": b"%d " % number * 40 for number in range(count)}


def read_all_ways(scale, source, url):
    def start_afresh():
        scale.remove("home", scale.cache)

    for command in "inspect", "verify", "store add", "activate prod":
        scale.measure(f"{source}: {command}", scale.provgate(*command.split(), url), prepare=start_afresh)
    scale.measure(f"{source}: activate again", scale.provgate("activate", "other", url))


def push_image(registry, layers):
    config = {"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": []}}
    registry.push([registry.blob(layer) for layer in layers], "oci.image.config.v1+json", config)


def push_directory(registry, packed):
    registry.push([registry.blob(packed, "oci.image.layer.v1.tar+gzip", UNPACKED)])


def growth(scale, hub, registry):
    for count in scale.sizes(300):
        hub.publish(small_files(count))
        read_all_ways(scale, "Hub, files", "hf://acme/toy")
        registry.push_files(small_files(count))
        read_all_ways(scale, "raw layers", registry.ref())
    for count in scale.sizes(2_000):
        push_directory(registry, tar({f"model/{path}": data for path, data in small_files(count).items()}, True))
        read_all_ways(scale, "files in a tar layer", registry.ref())
    for count in scale.sizes(50):
        push_image(registry, [tar({f"models/{layer}/{path}": data for path, data in small_files(20).items()}
                                  | {f"models/{layer - 1}/.wh.0": b""}) for layer in range(count)])
        read_all_ways(scale, "an image's layers", registry.ref())
    for size in scale.sizes(64 * MIB):
        content = scale.random_file("weights", size).read_bytes()
        hub.publish({"weights.bin": content})
        read_all_ways(scale, "Hub, bytes", "hf://acme/toy")
        registry.push_files({"weights.bin": content})
        read_all_ways(scale, "a raw layer's bytes", registry.ref())


def pushes(scale):
    with run_registry(scale.tmp / "registry") as host:
        def measure(work):
            release, url = scale.gate.json("store", "add", "tree")["fingerprint"], f"{host}/m{scale.size}"
            scale.measure(f"{work}: push", scale.provgate("push", release, f"oci://{url}:v1"))
            scale.measure(f"{work}: push again", scale.provgate("push", release, f"oci://{url}:v2"))
            if program("oras"):
                scale.once(["oras", "cp", "--from-plain-http", "--to-oci-layout", f"{url}:v1", "layout:v1"])
                scale.measure(f"{work}: verify a layout", scale.provgate("verify", "oci-layout://layout"))
            scale.remove("tree", "layout", "home")

        for count in scale.sizes(100):
            for path, data in small_files(count).items():
                write(scale.tmp / "tree" / path, data)
            measure("files")
        for size in scale.sizes(64 * MIB):
            scale.random_file("tree/weights.dat", size)
            measure("bytes")


def hub_limits(scale, hub):
    def check(work, page, *expected, **caps):
        """`page` gives the entries of each page of the listing, and whether another follows."""
        def rule(request):
            if "/tree/" not in request.path:
                return None
            number = int(request.query.get("cursor", 0))
            entries, more = page(number)
            link = {"Link": f'<{hub.url}{request.raw_path}?recursive=true&cursor={number + 1}>; rel="next"'}
            return 200, link if more else {}, entries

        hub.rule = rule
        scale.limit(f"Hub: {work}", scale.provgate("verify", "hf://acme/toy", "--exclude", "logs"), *expected, **caps)

    def logs(page, count, length=0):
        return [{"type": "file", "path": f"logs/{page}/{number:0{length}}", "size": 0, "oid": "0" * 40}
                for number in range(count)]

    hub.publish({"a.txt": b"a"})
    check("250,000 entries", lambda page: (logs(page, 1000) if page else [hub.entry("a.txt", b"a")], page < 249), 0)
    check("entries without end", lambda page: (logs(page, 1000), True), 1, "250000")
    check("long paths without end", lambda page: (logs(page, 1000, 4000), True), 1, "32 MiB")
    check("empty pages without end", lambda page: ([], True), 1, "1000")
    check("a page of 16 MiB of empty objects", lambda page: (b"[" + b"{}," * (5 * MIB) + b"{}]", False), 1, "250000",
          memory=512 * MIB)
    check("a page past 16 MiB", lambda page: (b" " * (16 * MIB + 1), False), 1, str(16 * MIB))


def registry_limits(scale, registry):
    def check(work, *expected, **caps):
        scale.remove("home")
        scale.limit(work, scale.provgate("verify", registry.ref()), *expected, **caps)

    def push_empty_files(count, below=""):
        push_directory(registry, pack(*(header(f"model/{number}{below}") for number in range(count))))

    registry.put(b" " * (4 * MIB + 1))
    check("a manifest past 4 MiB", 1, str(4 * MIB))
    registry.put(b'{"layers":[' + b"{}," * (4 * MIB // 3 - 9) + b"{}]}")
    check("a manifest of 4 MiB of empty objects", 1, "250000", memory=512 * MIB)
    registry.push_files({f"{number}": b"same" for number in range(18_000)})
    check("a manifest of 18,000 layers", 0, memory=512 * MIB, seconds=20)
    inner = registry.push_files({"a.txt": b"a"})
    for _ in range(4):
        inner = registry.put({"mediaType": INDEX, "manifests": [inner]})
    check("indexes 4 deep", 0)
    registry.put({"mediaType": INDEX, "manifests": [inner]})
    check("indexes 5 deep", 1, "4 deep")

    push_empty_files(250_001)
    check("a tar layer past 250,000 files", 1, "250000", memory=512 * MIB, seconds=30)
    push_directory(registry, gzip.compress(header("model/zeros", 4 * GIB)) + gzip.compress(bytes(64 * MIB)) * 65)
    check("a tar layer that is a bomb", 1, "100 times")
    push_empty_files(20_000, "/d" * 2000 + "/f")
    check("a tar layer of 20,000 deep paths", 1, "64 parts")
    push_empty_files(100_000, "/d" * 60 + "/f")
    check("a tar layer of 6,000,000 directories", 1, "more directories", memory=512 * MIB, seconds=10)

    subject = registry.push_files({"a.txt": b"a"})
    registry.referrers = {subject["digest"]: [
        registry.push([registry.blob(json.dumps({"n": n, "pad": "x" * (3 * MIB if n < 20 else 60 * KIB)}).encode(),
                                     BUNDLE)], tag="attached") for n in range(1_000)]}
    check("1,000 attached signatures", 0)
    registry.rule = lambda request: "referrers" in request.path and (
        200, {"Link": '</v2/m/referrers/more>; rel="next"'}, {"manifests": [{"mediaType": MANIFEST}] * 20_000}) or None
    check("referrers without end", 1, "100 pages", seconds=10)


def helper_limits(scale, registry):
    registry.rule = lambda request: (401, {"WWW-Authenticate": 'Basic realm="r"'}, b"")
    write(scale.tmp / "user/.docker/config.json", {"credsStore": "test"})
    scale.gate.env["PATH"] += f":{scale.tmp}/helpers"
    for work, command, says in ("never ends", "sleep 600", "a minute"), ("prints without end", "yes", "1 MiB"):
        write(scale.tmp / "helpers/docker-credential-test", f"#!/bin/sh\nexec {command}\n").chmod(0o755)
        scale.limit(f"a credential helper that {work}", scale.provgate("verify", registry.ref()), 3, says)


def run(scale):
    if program("docker-registry"):
        pushes(scale)
    else:
        scale.row("push: skipped without docker-registry", "")
    with Hub() as hub, Registry() as registry:
        hub.page_size, scale.gate.env["HF_ENDPOINT"] = 1000, hub.url
        growth(scale, hub, registry)
        hub_limits(scale, hub)
        registry_limits(scale, registry)
        helper_limits(scale, registry)
