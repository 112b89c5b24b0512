"""`activate` into an empty home from a registry and from the Hub's stand-in, beside `oras pull` and `hf download`."""

import contextlib
import json
import os
import socket
import socketserver
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from remote_fixtures import Hub, program, run_registry

from bench.harness import GIB, MIB

RATE = 20_000_000


class Throttle(socketserver.ThreadingTCPServer):
    """Relays TCP to a server on loopback, holds each connection to `rate` bytes a second, and counts them."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host, rate):
        address, port = host.split(":")
        super().__init__((address, 0), None)
        self.upstream, self.rate, self.counts = (address, int(port)), rate, []
        self.host = f"{address}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request, client_address):
        with socket.create_connection(self.upstream) as upstream:
            for end in (request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.relay, args=(request, upstream), daemon=True).start()
            self.relay(upstream, request)

    def relay(self, source, sink):
        buffer, due = memoryview(bytearray(256 << 10)), 0
        with contextlib.suppress(OSError):
            while length := source.recv_into(buffer):
                # Only a sleep's overshoot is made up for, so an idle connection earns nothing.
                due = max(due, time.monotonic() - 0.005) + length / self.rate
                time.sleep(max(0, due - time.monotonic()))
                self.counts.append(length)
                sink.sendall(buffer[:length])
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def server_close(self):
        self.shutdown()
        super().server_close()


def weights(bench, path, size):
    header = json.dumps({path: {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return bench.random_file(path, size, len(header).to_bytes(8, "little") + header)


def push(bench, reference, files):
    bench.once(["oras", "push", "--plain-http", reference, *(file.relative_to(bench.tmp) for file in files)])
    bench.remove(*files)


def manifest_of(bench, reference):
    command = ["oras", "manifest", "fetch", "--plain-http", reference]
    return json.loads(subprocess.check_output(command, env=bench.gate.env))


def run(bench):
    missing = [name for name in ("docker-registry", "oras", "hf") if not program(name)]
    if missing:
        bench.row(f"skipped without {', '.join(missing)}", "")
        return

    def clear():
        bench.remove("home", "pulled", bench.cache)
        os.sync()

    def activate(url):
        return bench.provgate("activate", "prod", url)

    def timed(command):
        """One run: each takes seconds, and what was pushed is still in the page cache."""
        clear()
        return bench.once(command)

    size, slow_size = bench.scaled(2 * GIB), bench.scaled(320 * MIB)
    with run_registry(bench.tmp / "registry") as host:
        for work, tag, count in (("one 2 GiB file", "one", 1), ("8 shards of 256 MiB", "shards", 8)):
            files = [weights(bench, f"{tag}-{index}.safetensors", size // count) for index in range(count)]
            push(bench, f"{host}/m:{tag}", files)
            ours = activate(f"oci://{host}/m:{tag}")
            heap = bench.peak_heap(ours, clear)
            peer_time = timed(f"oras pull --plain-http {host}/m:{tag} -o pulled && sync")
            bench.ratio(f"oci:// on loopback, {work}", timed(ours), peer_time, 1.5, "oras pull; sync")
            bench.heap("  peak heap", heap, 256 * MIB)

        manifest = manifest_of(bench, f"{host}/m:shards")
        changed = weights(bench, "changed.safetensors", size // 8)
        limit = changed.stat().st_size + MIB
        push(bench, f"{host}/m:changed", [changed])
        manifest["layers"][3] = manifest_of(bench, f"{host}/m:changed")["layers"][0]
        (bench.tmp / "next.json").write_text(json.dumps(manifest))
        bench.once(["oras", "manifest", "push", "--plain-http", f"{host}/m:next", "next.json"])
        with Throttle(host, float("inf")) as counter:
            bench.once(activate(f"oci://{counter.host}/m:next"))
        fetched = sum(counter.counts)
        bench.row("  fetched when 1 of 8 shards has changed", f"{fetched / MIB:.0f} MiB", "1 shard", fetched < limit)

        file = weights(bench, "slow.safetensors", slow_size)
        content = file.read_bytes()
        push(bench, f"{host}/m:slow", [file])
        with Throttle(host, RATE) as slow, Hub() as hub, Throttle(hub.storage.host, RATE) as slow_hub:
            hub.publish({"model.safetensors": content})
            hub.storage.url = f"http://{slow_hub.host}"
            bench.gate.env["HF_ENDPOINT"] = hub.url
            our_times = [timed(activate(url)) for url in (f"oci://{slow.host}/m:slow", "hf://acme/toy")]
            peers = [["oras", "pull", "--plain-http", f"{slow.host}/m:slow", "-o", "pulled/oras"],
                     ["hf", "download", "acme/toy", "--local-dir", "pulled/hf"]]
            # Each peer only waits for its own throttle, so they run side by side.
            with ThreadPoolExecutor() as pool:
                peer_times = list(pool.map(bench.once, peers))
        for scheme, peer, our_time, peer_time in zip(("oci", "hf"), peers, our_times, peer_times):
            bench.ratio(f"{scheme}:// at 20 MB/s a connection, 320 MiB", our_time, peer_time, 8, " ".join(peer[:2]))
