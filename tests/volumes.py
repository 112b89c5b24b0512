"""File systems for the tests and benchmarks to mount: a slow one, and one that can clone files."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support import SOURCE


class Unavailable(Exception):
    """This machine cannot build or mount the volume."""


def _run(*command):
    if not shutil.which(command[0]):
        raise Unavailable(f"needs {command[0]}")
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode != 0:
        raise Unavailable(f"{command[0]}: {done.stderr.strip()}")
    return done.stdout


class SlowVolume:
    """A read-only view of `source` at `path`, in which each request waits, as on a network volume."""

    def __init__(self, source, path, microseconds=2000):
        self.path, self.server = Path(path), None
        program = self.path.with_name(self.path.name + "-server")
        self.command = [program, source, str(microseconds), self.path]
        _run("cc", "-O2", "-o", program, SOURCE / "tests/slow-volume.c",
             *_run("pkg-config", "--cflags", "--libs", "fuse3").split())
        self.path.mkdir()

    def __enter__(self):
        self.server = subprocess.Popen(self.command, stderr=subprocess.PIPE, text=True)
        while not os.path.ismount(self.path):
            if self.server.poll() is not None:
                raise Unavailable(f"cannot mount FUSE: {self.server.communicate()[1].strip()}")
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self.server.kill()
        self.server.communicate()
        subprocess.run(["fusermount3", "-u", "-z", self.path], check=True)

    def remount(self):
        """Makes the kernel forget all that it has cached of the volume."""
        self.__exit__()
        self.__enter__()


@contextmanager
def xfs(path):
    """An empty XFS of 320 MiB at `path`, on a loop device. Needs root."""
    image = path.with_name(path.name + ".img")
    with open(image, "wb") as file:
        file.truncate(320 << 20)
    path.mkdir()
    try:
        _run("mkfs.xfs", "-q", "-m", "reflink=1", image)
        _run("mount", "-o", "loop", image, path)
        try:
            yield path
        finally:
            subprocess.run(["umount", path], check=True)
    finally:
        image.unlink()
