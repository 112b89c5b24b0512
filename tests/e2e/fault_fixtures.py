"""Runs the program under strace, to kill it, stop it or fail it at one chosen system call."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from itertools import groupby

import pytest
from support import PROVGATE

# PROVGATE_FAULTS=all tries every call. Otherwise each test takes a seeded sample.
EXHAUSTIVE = os.environ.get("PROVGATE_FAULTS") == "all"
WRITES = ("openat write pwrite64 writev sendfile copy_file_range fallocate ftruncate fsync fdatasync syncfs flock "
          "mkdir mkdirat link linkat symlink symlinkat rename renameat renameat2 unlink unlinkat rmdir "
          "chmod fchmod fchmodat").split()
READS = "openat read pread64 sendfile getdents64 newfstatat statx readlink readlinkat mmap madvise".split()


def can_trace():
    return shutil.which("strace") and subprocess.run(["strace", "-o", os.devnull, "true"]).returncode == 0


needs_strace = pytest.mark.skipif(not can_trace(), reason="needs strace, and leave to trace a child")


def sample(points, count, seed):
    assert points
    return points if EXHAUSTIVE else random.Random(seed).sample(points, min(count, len(points)))


def thin(run):
    """A large file takes hundreds of reads in a row. Four of them stand for all."""
    return [run[0], run[1], run[len(run) // 2], run[-1]] if run[0][0] == "pread64" and len(run) > 4 else run


class Traced:
    """One command line. A point is (call, n, text): a thread's nth use of that system call."""

    def __init__(self, gate, *args):
        # strace counts for each thread, so only with one is the nth call always the same one.
        self.gate, self.args, self.log = gate, (*args, "--jobs", 1), gate.tmp / "trace"

    def start(self, calls, *options):
        # LeakSanitizer needs ptrace for itself.
        env = {**self.gate.env, "ASAN_OPTIONS": self.gate.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
        self.log.write_text("")
        # A traced call is slow enough to pass for a network volume's, for which even one job starts more threads.
        calls, options = [*calls, "clone3"], ["-e", "inject=?clone3:error=EAGAIN", *options]
        return subprocess.Popen(
            ["strace", "-f", "-y", "-o", self.log, "-e", "trace=" + ",".join("?" + call for call in calls), *options,
             PROVGATE, *map(str, self.args)],
            env=env, cwd=self.gate.tmp, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def finish(self, process):
        self.said = process.communicate(timeout=120)[1].decode(errors="replace")
        return process.returncode

    def points(self, calls, wanted, status=0):
        """Runs it undisturbed, and gives the calls whose text is `wanted`."""
        assert self.finish(self.start(calls)) == status, self.said
        counts, found = Counter(), {}
        for thread, call, rest in re.findall(r"^(\d+) +(\w+)\((.*)", self.log.read_text(), re.MULTILINE):
            counts[thread, call] += 1
            text = f"{call}({rest}".replace(f"AT_FDCWD<{self.gate.tmp}>", "AT_FDCWD")
            if wanted(text):
                found.setdefault((call, counts[thread, call]), text)
        runs = (list(run) for _, run in groupby(found, key=lambda point: point[0]))
        return [(*point, found[point]) for run in runs for point in thin(run)]

    def inject(self, point, fault):
        return self.start([point[0]], "-e", f"inject={point[0]}:{fault}:when={point[1]}")

    def run(self, point, fault):
        """`fault` is in strace's words, such as error=EIO. Gives the exit status."""
        return self.finish(self.inject(point, fault))

    def interrupt(self, point, action):
        """Does `action` while the program stands still just after the call. Gives the exit status."""
        process, acted = self.inject(point, "signal=STOP"), False
        while process.poll() is None:
            stopped = re.findall(r"^(\d+) +--- stopped by SIGSTOP", self.log.read_text(), re.MULTILINE)
            if stopped and not acted:
                action()
                acted = True
            if stopped:  # again and again, since each thread stops at its own nth call
                try:
                    os.kill(int(stopped[0]), signal.SIGCONT)
                except ProcessLookupError:
                    pass
            time.sleep(0.002)
        self.acted = acted
        return self.finish(process)
