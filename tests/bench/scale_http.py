"""Every route of the server, on a site of the usual size and of ten times that; then its limits."""

import json
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, repeat

from bench.bench_http import large_adapter
from bench.harness import GIB, KIB, MIB, duration, watch_heap
from bench.scale import ROW, cpu_of
from bench.scale_archives import bomb, many_files, with_long_paths
from bench.scale_slots import log
from e2e.hf_trl_fixtures import Site, chat, complete, envelope_of, group, jsonl, lora
from e2e.http_fixtures import BOUNDARY, FORM, GZIP, HF, JSON, Contract, Server, form, pack, unpack
from support import make_adapter, write

ADAPTERS, DATASETS, TEACHERS, GATE = "/v1/adapters", "/v1/eval/datasets", "/v1/teachers", "/v1/gate"
UPLOAD, LOAD, PROD = ADAPTERS + "/upload", ADAPTERS + "/load", GATE + "/slots/default"
RECEIPT = {"schema_version": 1, "adapter": "a", "produced_at": "2026-07-16T12:00:00Z", "kiln_version": "0.5.8",
           "kernel_versions": {}, "seed": 7, "source_kind": "sft", "hyperparameters": {}, "diagnostic_summary": {},
           "post_eval": {}}


def send(server, method, target, body=None, headers=JSON):
    """The status and the body. Nothing is parsed, so that the time is the server's."""
    connection = server.connect()
    connection.timeout = 600
    connection.request(method, target, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def fill(scale, server, count):
    """`count` adapters, teachers and datasets; ten times as many events, a tenth as many slots and
    bundles, and a fortieth as many exports."""
    def post(target, value):
        reply = server.exchange("POST", target, json.dumps(value), JSON)
        assert reply.status < 300, reply.body
        return reply.json

    post(TEACHERS, {"alias": "t", "kind": "fixture", "model_id": "m"})
    registry = json.loads((server.dir / "teachers.json").read_text())
    manifest = server.exchange("POST", DATASETS + "/upload", form(name="d", file=jsonl([chat()])), FORM).expect(200)
    names = [f"n{index * 7919 % 1000003}" for index in range(count)]
    write(server.dir / "teachers.json", {name: registry["t"] | {"alias": name} for name in names})
    for index, name in enumerate(names):
        make_adapter(server.dir / name, seed=index % 2)
        write(server.dir / f".eval/datasets/{name}/manifest.json", manifest | {"name": name})
    for index in range(count // 40):
        post(HF + "/sft/exports", {"name": f"e{index}", "examples": [chat()]})

    kinds = {name: scale.gate.json("activate", "first", name, status=status)["event"]
             for name, status in {"a": 0, "b": 0, "unpinned": 1}.items()}
    kinds = {name: {key: event[key] for key in event.keys() - {"fingerprint", "since"}}
             for name, event in kinds.items()}
    for key, text in chain(log(kinds, "default", 10 * count), *(log(kinds, name, 3) for name in names[::10])):
        write(scale.gate.home / "store" / key, text)
    for seed in range(count // 10):
        post(GATE + "/bundles", {"checkpoint": kinds["a"]["active"], "eval_report": {}, "run_config": {"seed": seed}})
    return names


def routes(scale, server, count):
    contract, timed = Contract(server.exchange("GET", "/openapi.json").json), set()

    def call(method, target, body=None, headers=JSON, note="", cold=()):
        template, replies = contract.template(method, target), []
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        timed.add((method.lower(), template))
        short = template.replace(HF, "HF").replace(GATE, "GATE").replace("/v1", "")
        scale.measure(f"{method} {short}{note}", lambda: replies.append(send(server, method, target, body, headers)),
                      cold=cold, server=server.process.pid)
        status, text = replies[-1]
        assert status < 300, text[:2000]
        return json.loads(text) if text.startswith(b"{") else text

    name = fill(scale, server, count)[0]
    time.sleep(3)  # Files that were written just now are not trusted to be unchanged.
    call("POST", PROD + "/sync")
    call("GET", ADAPTERS, note=", first")
    for target in [ADAPTERS, DATASETS, HF + "/exports"]:
        call("GET", target, cold=[server.dir])
    for target in [TEACHERS, f"{DATASETS}/{name}", GATE + "/slots", PROD, "/healthz", "/openapi.json",
                   PROD + "/events", PROD + "/events/1"]:
        call("GET", target)
    for target in ["/audit", "/audit/verify", "/store"]:
        call("GET", GATE + target, cold=[scale.gate.home / "store/slots"])
    call("POST", TEACHERS, {"alias": "new", "kind": "fixture", "model_id": "m"})
    call("DELETE", TEACHERS + "/new")

    # From here on the bodies grow too: to 200 MB of weights, 20,000 files and 100,000 rows.
    large_adapter(scale.tmp / "weights", count * 20 * KIB)
    write(scale.tmp / "weights/receipt.json", RECEIPT)
    archives = {"weights": pack(scale.tmp / "weights"), "files": many_files(2 * count)}
    scale.remove("weights")
    for kind, archive in archives.items():
        note, subject = f", {kind}", {"adapter": kind}
        call("POST", UPLOAD, form(name=kind, archive=archive), FORM, note)
        call("GET", f"{ADAPTERS}/{kind}/detail", note=note)
        call("GET", f"{ADAPTERS}/{kind}/download", note=note, cold=[server.dir / kind])
        call("POST", GATE + "/verify", subject, note=note, cold=[server.dir / kind])
    call("GET", ADAPTERS + "/weights/receipt")
    call("POST", ADAPTERS + "/merge", {"output_name": "merged", "sources": [{"name": "weights", "weight": 0.5}]})
    stored = call("POST", GATE + "/store", {"adapter": "weights"})["fingerprint"]
    call("POST", LOAD, {"name": "merged"})

    request = {"cursors": {"events": 7}, "schema_contract": {"version": 1}}
    dataset = call("POST", GATE + "/datasets", request | {"data": stored})["fingerprint"]
    call("POST", GATE + "/datasets/find", request)
    call("GET", f"{GATE}/datasets/{dataset}")
    one, two = (call("POST", GATE + "/bundles", {
        "checkpoint": stored, "dataset": dataset, "eval_report": {"metrics": {f"m{i}": i * seed for i in range(count)}},
    }, note=f", {note}")["fingerprint"] for seed, note in enumerate(["one", "another"], 1))
    call("GET", f"{GATE}/bundles/{one}")
    call("GET", f"{GATE}/bundles/{one}/diff/{two}")
    call("POST", PROD + "/activate", {"target": one})
    for view in "", "/history", f"/diff/{two}":
        call("GET", f"{GATE}/releases/{one}{view}")
    call("POST", GATE + "/slots/next/promote", {"from": "default"})
    call("POST", GATE + "/revocations", {"fingerprint": two, "reason": "withdrawn", "exact": True})
    call("GET", GATE + "/revocations")
    scale.once(scale.provgate("slot", "sync"))
    for target in ["/check", "/store/check", "/store/gc"]:
        call("POST", GATE + target, {})
    call("POST", GATE + "/trace", call("GET", PROD + "/stamp") | {"event_cursor": 9})
    for target in [PROD + "/check", PROD + "/rollback", ADAPTERS + "/unload"]:
        call("POST", target, {})
    server.load("merged").expect(200)
    call("POST", PROD + "/deactivate", {})

    rows = [chat(f"What is {index} squared, é?\n" * 9, str(index * index)) for index in range(10 * count)]
    call("POST", DATASETS + "/upload", form(name="rows", file=json.dumps(rows).encode()), FORM)
    call("POST", HF + "/sft/exports", {"name": "sft", "examples": rows})
    model = call("GET", HF + "/exports/sft")["manifest"]["model"]
    call("POST", HF + "/grpo/exports", {"name": "grpo", "groups": [group(model, str(index)) for index in range(count)]})
    for path, data in unpack(call("GET", HF + "/exports/sft/download", cold=[server.dir / ".hf_trl_exports"])).items():
        write(scale.tmp / path, data)
    run = complete(scale.tmp / "sft.kiln-hf", lora(rank=count // 10), r=count // 10)
    call("POST", HF + "/peft/imports/tuned", envelope_of(run, "tuned"), GZIP)
    shutil.rmtree(run)
    call("DELETE", HF + "/exports/sft")
    call("DELETE", DATASETS + "/rows")
    for kind in archives:
        call("DELETE", f"{ADAPTERS}/{kind}", note=f", {kind}")
    call("GET", "/metrics")
    call("POST", GATE + "/slots/first/unbind", {"reason": "retired"})
    call("POST", GATE + "/store/prune", {"keep": 1, "older_than": "0s", "yes": True})

    missing = {(method, path) for path, entry in contract.document["paths"].items() for method in entry} - timed
    scale.row("routes without a row", sorted(missing) or "none", "none", not missing)


@contextmanager
def serving(scale, *options, caps=()):
    scale.gate.prefix = ["prlimit", "--core=0", *caps]
    server = Server(scale.gate, *options)
    scale.gate.prefix = []
    try:
        yield server
    finally:
        server.stop()


def limit(scale, work, request, status, says="", *, clients=1, memory=64 * MIB, seconds=5):
    """`clients` send one request at once, to a new server whose heap and CPU time the kernel caps.
    Each must get `status` and `says`. The cap counts threads' stacks, which are made small for that."""
    with serving(scale, "--jobs=2", caps=[f"--data={memory}", f"--cpu={seconds}", f"--stack={256 * KIB}"]) as server:
        started, pid = time.perf_counter(), server.process.pid
        with watch_heap(pid) as heap, ThreadPoolExecutor(clients) as pool:
            replies = list(pool.map(lambda _: request(server), range(clients)))
        wrong = [(got, text[:200]) for got, text in replies if got != status or says.encode() not in text]
        wrong += server.staged()
        scale.results.append(not wrong)
        print(ROW.format(work, f"{clients} at once" if clients > 1 else "", duration(time.perf_counter() - started), "",
                         duration(cpu_of(pid)), f"{heap.peak / MIB:.0f} MiB",
                         f"under {seconds} s, {memory // MIB} MiB  " + (f"NOT MET: {wrong[0]}" if wrong else "met")),
              flush=True)


def posting(target, body, headers=JSON):
    return lambda server: send(server, "POST", target, body() if callable(body) else body, headers)


def uploading(**parts):
    return posting(UPLOAD, form(**parts), FORM)


def declaring(target, headers, length):
    def request(server):
        reply = server.begin("POST", target, headers | {"Content-Length": length}).cut().reply()
        return reply.status, reply.body

    return request


def slow_download(server):
    connection = server.connect()
    connection.timeout = 600
    connection.request("GET", ADAPTERS + "/large/download")
    response = connection.getresponse()
    time.sleep(0.2)
    while response.read(MIB):
        pass
    return response.status, b""


def past_the_connections(server):
    """The connection after the last must be closed, and not merely left waiting."""
    sockets = [socket.create_connection(("127.0.0.1", server.port), timeout=30) for _ in range(257)]
    closed = sockets[-1].recv(1) == b""
    for each in sockets:
        each.close()
    return closed, b""


def limits(scale):
    def array(element, size):
        return b'{"x":[' + b",".join(repeat(element, (size - 8) // (len(element) + 1))) + b"]}"

    def unclosed(**parts):
        return form(**parts).removesuffix(f"\r\n--{BOUNDARY}--\r\n".encode())

    def spaces(size, head=b"", tail=b""):
        return lambda: chain([head], repeat(b" " * MIB, size // MIB), [tail])

    exports, imports = HF + "/sft/exports", HF + "/peft/imports/a"
    skipped = unclosed(other=b"")
    limit(scale, "JSON past 2 MiB", posting(LOAD, spaces(3 * MIB)), 413, "2097152")
    limit(scale, "JSON past 250,000 objects", posting(LOAD, array(b"{}", 2 * MIB)), 400, "250000", memory=384 * MIB)
    limit(scale, "2 MiB of small objects", posting(LOAD, array(b'{"a":[1]}', 2 * MIB)), 422, clients=16,
          memory=640 * MIB, seconds=20)
    limit(scale, "64 KiB of empty objects", posting(LOAD, array(b"{}", 64 * KIB)), 422, clients=250, memory=640 * MIB,
          seconds=20)
    limit(scale, "2 MiB of text", posting(LOAD, array(b'"%s"' % (b"x" * KIB), 2 * MIB)), 422, clients=250,
          memory=1280 * MIB)
    limit(scale, "an export past 256 MiB", posting(exports, spaces(257 * MIB)), 400, "268435456")
    limit(scale, "an export of 256 MiB", posting(exports, spaces(256 * MIB)), 400, clients=8, seconds=20)
    limit(scale, "an upload past 2 GiB, declared", declaring(UPLOAD, FORM, 2 * GIB + 1), 400, "2147483648")
    limit(scale, "an import past 2 GiB, declared", declaring(imports, GZIP, 2 * GIB + 1), 400, "2147483648")
    limit(scale, "an upload past 2 GiB, chunked", posting(UPLOAD, spaces(2 * GIB, skipped), FORM), 400, "2147483648",
          seconds=10)
    limit(scale, "a form past 1,000 parts", uploading(**{f"x{i}": "" for i in range(1001)}), 400, "1000 parts")
    limit(scale, "1,000 parts with 16 KiB of headers", uploading(**{str(i) + ";" * 16300: "" for i in range(1000)}),
          400, "no part")
    limit(scale, "a part past 16 KiB of headers", uploading(**{"x" * 16 * KIB: ""}), 400, "16384")
    limit(scale, "a field past 64 KiB", uploading(name="x" * (64 * KIB + 1)), 400, "65536")
    limit(scale, "a bomb past 4 GiB", uploading(name="a", archive=bomb(4 * GIB + 1)), 400, "4294967296", clients=250,
          memory=256 * MIB)
    limit(scale, "a bomb of 64 MiB", uploading(name="a", archive=bomb(64 * MIB)), 400, "lacks", clients=48,
          memory=256 * MIB, seconds=20)
    limit(scale, "paths past 32 MiB", uploading(name="a", archive=with_long_paths()), 400, "32 MiB", clients=24,
          memory=768 * MIB, seconds=30)
    scale.random_file("adapters/large/weights", 16 * MIB)
    limit(scale, "slow downloads", slow_download, 200, clients=100, memory=768 * MIB, seconds=20)
    Site(scale.gate, "max_disk_bytes = 64MiB\n")
    rows = unclosed(name="d", file=b"")
    limit(scale, "a dataset past max_disk_bytes", posting(DATASETS + "/upload", spaces(256 * MIB, rows), FORM), 507,
          "67108864")
    limit(scale, "connections past 256", past_the_connections, True, memory=256 * MIB)


def run(scale):
    Site(scale.gate)
    for seed, name in enumerate(["a", "b", "unpinned"]):
        make_adapter(scale.tmp / name, seed)
    for name in "ab":
        scale.gate.run("pin", name)
    for count in scale.sizes(1_000):
        with serving(scale) as server:
            routes(scale, server, count)
        scale.remove("home", "adapters")
    limits(scale)
