"""Times whole processes beside a peer, with a warm page cache. A benchmark is a bench_NAME.py:

    from bench.harness import GIB, MIB

    def run(bench):
        file = bench.random_file("weights.bin", bench.scaled(2 * GIB))
        bench.compare("one file", bench.provgate("digest", file),
                      ["openssl", "dgst", "-sha256", file], goal=4, heap_limit=64 * MIB)

A command is an argument list, a string for `sh -c`, or a function to call. It must succeed.

BENCH_SCALE  multiplies what passes through `scaled` (default 1); goals are set for 1
BENCH_RUNS   timed runs of each command (default 5)
BENCH_DIR    where scratch directories go (default: the system's temporary directory)
"""

import os
import random
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from support import PROVGATE, Gate

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SCALE = float(os.environ.get("BENCH_SCALE", 1))
RUNS = int(os.environ.get("BENCH_RUNS", 5))
CORES = len(os.sched_getaffinity(0))
ROW = "  {:<50} {:>10} {:>10}  {:<26} {:>7} {:>11}  {}"


def print_heading():
    with open("/proc/cpuinfo") as info:
        models = [line.split(":")[1].strip() for line in info if line.startswith("model name")]
    print(f"{models[0] if models else os.uname().machine}, {CORES} cores; scale {SCALE:g}; medians")
    print(ROW.format("work", "ours", "peer", "", "ratio", "goal", ""), flush=True)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.1 else 2}f} ms"


def evict(*paths):
    """Drops the files at or below `paths` from the page cache. Their inodes stay cached."""
    for path in map(Path, paths):
        subprocess.run(["sync", "--file-system", path], check=True)
        below = (Path(directory, name) for directory, _, names in os.walk(path) for name in names)
        for file in filter(Path.is_file, [path] if path.is_file() else below):
            with open(file, "rb", buffering=0) as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def heap_of(pid):
    """A process's anonymous resident memory in bytes; mapped files do not count."""
    try:
        with open(f"/proc/{pid}/status") as status:
            return next((int(line.split()[1]) * KIB for line in status if line.startswith("RssAnon")), 0)
    except (FileNotFoundError, ProcessLookupError):
        return 0


@contextmanager
def watch_heap(pid):
    """Samples a running process, such as a server: `with watch_heap(pid) as heap: ...; heap.peak`."""
    heap, over = SimpleNamespace(peak=heap_of(pid)), threading.Event()

    def sample():
        while not over.wait(0.001):
            heap.peak = max(heap.peak, heap_of(pid))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield heap
    finally:
        over.set()
        sampler.join()


class Bench:
    """One benchmark's scratch directory (`tmp`), and a `gate` whose home and `cache` are in it."""

    def __init__(self):
        self.tmp = Path(tempfile.mkdtemp(prefix="provgate-bench-", dir=os.environ.get("BENCH_DIR")))
        self.gate = Gate(self.tmp)
        del self.gate.env["G_SLICE"]
        self.cache = Path(self.gate.env["XDG_CACHE_HOME"])
        self.results = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove(self.tmp)

    def remove(self, *paths):
        """Removes files and trees, read-only ones included. Relative paths start at `tmp`."""
        for path in (self.tmp / path for path in paths):
            if path.is_dir() and not path.is_symlink():
                subprocess.run(["chmod", "-R", "u+rwX", path], check=True)
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @staticmethod
    def scaled(amount):
        return max(1, int(amount * SCALE))

    def random_file(self, path, size, head=b""):
        """Writes `head`, then `size` bytes that do not compress, and flushes them to the disk."""
        path = self.tmp / path
        path.parent.mkdir(parents=True, exist_ok=True)
        block = memoryview(random.Random(str(path.relative_to(self.tmp))).randbytes(min(size, 4 * MIB + 1)))
        if path.suffix == ".safetensors":  # without this bit no float is NaN or Inf
            block = memoryview(bytes(block).translate(bytes(byte & ~0x40 for byte in range(256))))
        with open(path, "wb") as file:
            file.write(head)
            for offset in range(0, size, len(block) or 1):
                file.write(block[: size - offset])
            if size >= MIB:
                file.flush()
                os.fsync(file.fileno())
        return path

    @staticmethod
    def provgate(*args):
        return [PROVGATE, *args]

    @contextmanager
    def _running(self, command):
        arguments = ["/bin/sh", "-c", command] if isinstance(command, str) else [*map(str, command)]
        with tempfile.TemporaryFile(dir=self.tmp) as errors:
            started = time.perf_counter()
            with subprocess.Popen(arguments, env=self.gate.env, cwd=self.tmp, stdin=subprocess.DEVNULL,
                                  stdout=subprocess.DEVNULL, stderr=errors) as process:
                process.started = started
                yield process
            errors.seek(0)
            assert process.returncode == 0, f"exit {process.returncode}: {command}\n{errors.read(4000)}"

    def once(self, command):
        """Runs a command in `tmp`, and returns the seconds that it took."""
        if callable(command):
            started = time.perf_counter()
            command()
            return time.perf_counter() - started
        with self._running(command) as process:
            process.wait()
            return time.perf_counter() - process.started

    def times(self, *commands, prepare=None, runs=RUNS):
        """Each command's median, after a run to warm up. They take turns, so that a disturbance
        falls on all alike. The command `prepare` runs, untimed, before every run of any of them."""
        samples = [[] for _ in commands]
        for _ in range(runs + 1):
            for command, taken in zip(commands, samples):
                if prepare:
                    self.once(prepare)
                taken.append(self.once(command))
        return [statistics.median(taken[1:]) for taken in samples]

    def peak_heap(self, command, prepare=None):
        """The peak heap, in bytes, of one run of an argument list."""
        if prepare:
            self.once(prepare)
        with self._running(command) as process, watch_heap(process.pid) as heap:
            process.wait()
        return heap.peak

    def compare(self, work, ours, peer, goal=None, *, peer_name=None, prepare=None, runs=RUNS, heap_limit=None):
        """Prints how many times faster `ours` is than `peer`, and returns that ratio. To be "no
        slower than 1.2 times the peer" is `goal=1 / 1.2`. `heap_limit` adds a row for the heap."""
        our_time, peer_time = self.times(ours, peer, prepare=prepare, runs=runs)
        if not peer_name:
            words = [peer.__name__] if callable(peer) else peer.split() if isinstance(peer, str) else peer
            peer_name = Path(words[0]).name
        ratio = self.ratio(work, our_time, peer_time, goal, peer_name)
        if heap_limit:
            self.heap("  peak heap", self.peak_heap(ours, prepare), heap_limit)
        return ratio

    def ratio(self, work, our_time, peer_time, goal=None, peer_name=""):
        """A row for two times, in seconds, that the caller measured."""
        ratio = peer_time / our_time
        self.row(work, duration(our_time), f"{goal:.3g}x" if goal else "", ratio >= goal if goal else None,
                 peer=duration(peer_time), peer_name=peer_name, ratio=f"{ratio:.2f}x")
        return ratio

    def heap(self, work, peak, limit):
        self.row(work, f"{peak / MIB:.1f} MiB", f"< {limit / MIB:g} MiB", peak < limit)

    def row(self, work, ours, goal="", met=None, *, peer="", peer_name="", ratio=""):
        """A row of any text. With `met` None it is no goal, and is not counted."""
        if met is not None:
            self.results.append(bool(met))
        verdict = "" if met is None else "met" if met else "NOT MET"
        print(ROW.format(work, str(ours), peer, peer_name, ratio, goal, verdict).rstrip(), flush=True)
