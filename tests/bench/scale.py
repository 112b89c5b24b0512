"""Shows how time and memory grow with the job, and what input at a limit costs. A study is a
scale_NAME.py, which `make scale` runs:

    def run(scale):
        for count in scale.sizes(20_000):  # the usual size, then ten times that
            directory = make_files(scale, count)
            scale.measure("verify", scale.provgate("verify", directory), cold=[directory])
        scale.limit("a policy past 1 MiB", scale.provgate("policy", "check", large), 2, "1 MiB")

Growth is judged by CPU time, which other work on the machine disturbs less than the clock.
"""

import os
import resource
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.harness import KIB, MIB, Bench, duration, evict, watch_heap

FACTOR = 10
# Caches stop helping as a job grows, and sorting adds a logarithm. A square gives 100.
MOST_GROWTH = 2 * FACTOR
MOST_RUNS = 5
# Below these, a difference is noise.
LEAST_CPU, LEAST_HEAP = 0.02, 4 * MIB
ROW = "  {:<44} {:>13} {:>9} {:>9} {:>9} {:>9}  {}"


@dataclass
class Cost:
    wall: float
    cpu: float
    heap: int
    from_disk: int = 0


def print_heading():
    print(ROW.format("work", "size", "warm", "cold", "CPU", "heap", "growth of CPU, heap"), flush=True)


def cpu_of(pid):
    """The seconds that a running process has spent on a CPU, in all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Scale(Bench):
    def __init__(self):
        super().__init__()
        self.size, self.usual = None, {}

    def sizes(self, usual):
        """Yields the usual size and ten times that. Measure the same work, by name, at each."""
        self.usual = {}
        for self.size in self.scaled(usual), self.scaled(usual) * FACTOR:
            yield self.size

    def _cost(self, command, server):
        if server:
            before = cpu_of(server)
            with watch_heap(server) as heap:
                wall = self.once(command)
            return Cost(wall, cpu_of(server) - before, heap.peak)
        with self._running(command) as process, watch_heap(process.pid) as heap:
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - process.started
            process.returncode = os.waitstatus_to_exitcode(status)
        return Cost(wall, usage.ru_utime + usage.ru_stime, heap.peak, usage.ru_inblock * 512)

    def measure(self, work, command, *, cold=(), prepare=None, server=None):
        """Runs an argument list with the files under `cold` evicted, if there are any, and then
        warm. For a route, `command` is a function that calls it and `server` the process's id.
        `prepare` runs, untimed, before each run."""
        def run(paths=()):
            if prepare:
                self.once(prepare)
            evict(*(self.tmp / path for path in paths))
            return self._cost(command, server)

        costs = [run(cold), run()] if cold else [run()]
        # Some virtual machines drop pages that were used only once, so a second run may still be cold.
        while 1 < len(costs) < MOST_RUNS and costs[-1].from_disk > max(costs[0].from_disk / 10, MIB):
            costs.append(run())
        cost, growth = costs[-1], ""
        usual = self.usual.setdefault(work, cost)
        if usual is not cost:
            factors = cost.cpu / max(usual.cpu, LEAST_CPU), cost.heap / max(usual.heap, LEAST_HEAP)
            self.results.append(max(factors) <= MOST_GROWTH)
            growth = "{:.1f}x, {:.1f}x  ".format(*factors) + ("met" if self.results[-1] else "NOT MET")
        print(ROW.format(work, f"{self.size:,}", duration(cost.wall), duration(costs[0].wall) if cold else "",
                         duration(cost.cpu), f"{cost.heap / MIB:.0f} MiB", growth).rstrip(), flush=True)
        return cost

    def limit(self, work, command, status, says="", *, memory=256 * MIB, seconds=5):
        """Runs an argument list with its heap and CPU time capped by the kernel. It must exit with
        `status` and print `says`. The cap on the heap counts the threads' stacks too."""

        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        with tempfile.TemporaryFile(dir=self.tmp) as output:
            started = time.perf_counter()
            ended = subprocess.call([*map(str, command)], env=self.gate.env, cwd=self.tmp, preexec_fn=cap,
                                    stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            wall = time.perf_counter() - started
            output.seek(0)
            text = output.read(1024 * KIB).decode(errors="replace")
        self.results.append(ended == status and says in text)
        verdict = "met" if self.results[-1] else f"NOT MET: exit {ended}, {text[-300:]!r}"
        print(ROW.format(work, "", duration(wall), "", f"< {seconds} s", f"< {memory // MIB} MiB", verdict), flush=True)
