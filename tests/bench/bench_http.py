"""The server: a large upload and download beside tar, a long listing, and many clients at once."""

import http.client
import json
import statistics
import struct
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from bench.harness import GIB, MIB, duration, heap_of, watch_heap
from e2e.http_fixtures import FORM, JSON, Server, form, pack
from support import make_adapter

CLIENTS = 64


def large_adapter(path, size):
    """BF16 weights with a trained adapter's entropy, of which gzip saves about a fifth."""
    import numpy

    make_adapter(path)
    width, rng = size // 8, numpy.random.default_rng(0)
    stem = "base_model.model.model.layers.0.self_attn.q_proj.lora_"
    header = json.dumps({
        stem + "A.weight": {"dtype": "BF16", "shape": [2, width], "data_offsets": [0, 4 * width]},
        stem + "B.weight": {"dtype": "BF16", "shape": [width, 2], "data_offsets": [4 * width, 8 * width]},
    }).encode()
    block = (rng.normal(0, 0.02, 4 * MIB).astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    with open(path / "adapter_model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for offset in range(0, 8 * width, len(block)):
            file.write(block[: 8 * width - offset])


def upload_command(server, name):
    return ["curl", "-fsS", "-F", f"name={name}", "-F", "archive=@large.tar.gz", server.url + "/v1/adapters/upload"]


def transfers(bench, server):
    large_adapter(bench.tmp / "large", bench.scaled(GIB))
    bench.once("tar -c large | gzip -1 > large.tar.gz")

    def clear():
        server.exchange("DELETE", "/v1/adapters/large")
        bench.remove("unpacked")
        (bench.tmp / "unpacked").mkdir()
        subprocess.run(["sync", "-f", bench.tmp], check=True)

    with watch_heap(server.process.pid) as heap:
        clear()
        bench.once(upload_command(server, "large"))
    bench.compare("upload 1 GiB", upload_command(server, "large"), ["tar", "xzf", "large.tar.gz", "-C", "unpacked"],
                  goal=1 / 1.2, peer_name="tar xzf", prepare=clear, runs=2)
    bench.heap("  the server's peak heap", heap.peak, 64 * MIB)
    clear()
    bench.once(upload_command(server, "large"))
    ours = bench.once(["curl", "-fsS", "-o", "ours.tar.gz", server.url + "/v1/adapters/large/download"])
    bench.ratio("download 1 GiB", ours, bench.once("tar czf peer.tar.gz large"), 2, "tar czf")
    sizes = [(bench.tmp / name).stat().st_size / MIB for name in ("ours.tar.gz", "peer.tar.gz")]
    bench.row("  the archive", f"{sizes[0]:.0f} MiB", peer=f"{sizes[1]:.0f} MiB", peer_name="tar czf")
    bench.remove("ours.tar.gz", "peer.tar.gz", "large")
    clear()


def bytes_read(server):
    with open(f"/proc/{server.process.pid}/io") as io:
        return int(io.readline().split()[1])


def listings(bench, server):
    count = bench.scaled(1000)
    for index in range(count):
        make_adapter(server.dir / f"a{index:04}", seed=index, rank=8, width=16384)
    # Files that were written just now are not trusted to be unchanged.
    time.sleep(3)

    def listing():
        connection = server.connect()
        connection.request("GET", "/v1/adapters")
        response = connection.getresponse()
        assert response.status == 200 and response.read()
        connection.close()

    first = bench.once(listing)
    bench.row(f"list {count} adapters of 1 MiB, first", duration(first))
    before = bytes_read(server)
    again, hashing = bench.times(listing, "cat adapters/*/*.safetensors | openssl dgst -sha256", runs=3)
    bench.ratio("  again", again, hashing, peer_name="hashing their weights")
    read = (bytes_read(server) - before) / 4
    # Mapped files do not count as read, so the time must show it too.
    bench.row("  bytes read each time", f"{read / MIB:.2f} MiB", "no weights",
              read < count * MIB / 100 and again < first / 2)

    with ThreadPoolExecutor(1) as pool:
        upload, during = pool.submit(bench.once, upload_command(server, "large")), []
        while not upload.done():
            during.append(bench.once(listing))
            time.sleep(0.05)
        upload.result()
    bench.row("  during an upload, median", duration(statistics.median(during)))
    bench.row("  during an upload, slowest", duration(max(during)), "< 1 s", max(during) < 1)
    bench.remove(*server.dir.iterdir())


def client(server, index, archive, over, tally):
    """One connection's mixture of reads and, now and then, an adapter's whole life."""
    name, connection = f"c{index}", server.connect()
    reads = [("GET", path, None, {}) for path in
             ("/v1/adapters", "/v1/adapters/base/detail", "/v1/adapters/base/download", "/v1/teachers", "/healthz",
              "/metrics", "/v1/gate/slots")]
    writes = [("POST", "/v1/adapters/upload", form(name=name, archive=archive), FORM),
              ("POST", "/v1/gate/verify", json.dumps({"adapter": name}), JSON),
              ("POST", "/v1/adapters/load", json.dumps({"name": "base", "reload": True}), JSON),
              ("DELETE", f"/v1/adapters/{name}", None, {})]
    while not over.is_set():
        for request in reads * 4 + writes:
            try:
                connection.request(*request)
                response = connection.getresponse()
                response.read()
                tally[response.status] += 1
            except (OSError, http.client.HTTPException) as error:
                tally[type(error).__name__] += 1
                connection.close()


def crowd(bench, server):
    archive = pack(make_adapter(bench.tmp / "small", width=1024))
    server.upload("base", archive).expect(200)
    seconds, over = max(8, bench.scaled(60)), threading.Event()
    tallies, heaps = [Counter() for _ in range(CLIENTS)], []
    with ThreadPoolExecutor(CLIENTS) as pool:
        started = time.monotonic()
        running = [pool.submit(client, server, index, archive, over, tally) for index, tally in enumerate(tallies)]
        while time.monotonic() < started + seconds:
            time.sleep(0.1)
            heaps.append(heap_of(server.process.pid))
        over.set()
        for each in running:
            each.result()
        elapsed = time.monotonic() - started
    tally, quarter = sum(tallies, Counter()), len(heaps) // 4
    errors = {key: count for key, count in tally.items() if key != 200}
    early, late = statistics.median(heaps[quarter:2 * quarter]), statistics.median(heaps[-quarter:])
    bench.row(f"{CLIENTS} clients for {seconds} s", f"{tally.total() / elapsed:.0f} /s")
    bench.row("  errors", errors or 0, "0", not errors)
    # Requests under way hold buffers, so the heap swings by a few of those.
    bench.row("  heap in the last quarter", f"{late / MIB:.1f} MiB", "+ < 8 MiB", late < early + 8 * MIB,
              peer=f"{early / MIB:.1f} MiB", peer_name="in the second")


def run(bench):
    for part in (transfers, listings, crowd):
        server = Server(bench.gate)
        try:
            part(bench, server)
        finally:
            server.stop()
