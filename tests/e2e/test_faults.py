"""Kills, full disks and I/O errors at each write; read errors and changing files at each read.

Promotions, revocations and unbindings are in test_release_races.py, and prunings in test_prune.py."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from adapter_fixtures import CANARY, archive, canary_status, make_kiln_adapter
from bundle_fixtures import Project
from fault_fixtures import READS, WRITES, Traced, needs_strace, sample
from hf_trl_fixtures import Site, chat, complete, envelope_of
from remote_fixtures import tar
from signature_fixtures import Key
from support import flip, make_adapter, write

pytestmark = needs_strace

WEIGHTS = "adapter_model.safetensors"
KILL = "signal=KILL"
FAULTS = {"kill": KILL, "full-disk": "error=ENOSPC", "io-error": "error=EIO"}
LARGE = {"rank": 8, "width": 300_000}  # hashed in segments


def content(directory):
    """Every file below a directory; None if it is not there."""
    if not os.path.lexists(directory):
        return None
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def pinned(gate, name, seed=0, **options):
    path = make_adapter(gate.tmp / name, seed, **options)
    gate.run("pin", path)
    return path


class Scenario:
    """A command, the directories that it may change, and what it publishes all at once."""

    changes = ("home",)

    def __init__(self, gate, request=None):
        self.gate, self.request = gate, request
        self.command = self.prepare()

    def published(self):
        return content(self.gate.home / "slots/prod")

    def choose(self, points):
        return points

    def check(self):
        """Holds whatever became of the command."""

    def again(self, done):
        self.gate.run(*self.command)


class Pin(Scenario):
    changes = ("adapter",)

    def prepare(self):
        write(pinned(self.gate, "adapter") / "README.md", "added")
        return "pin", self.gate.tmp / "adapter"

    def published(self):
        return (self.gate.tmp / "adapter/provgate.lock").read_bytes()

    def again(self, done):
        super().again(done)
        self.gate.run("verify", "adapter")


class Pack(Scenario):
    def prepare(self):
        command = "bundle", "pack", Project(self.gate).recipe_file()
        self.id = self.gate.run(*command, "--home", "elsewhere").out.strip()
        return command

    def published(self):
        """A bundle that can be found is whole."""
        status = self.gate.run("verify", self.id, status=None).returncode
        assert status in (0, 2)
        return status

    def check(self):
        self.gate.run("store", "check")


class Activate(Scenario):
    def prepare(self):
        self.gate.run("activate", "prod", pinned(self.gate, "old"))
        return "activate", "prod", pinned(self.gate, "new", 1)

    def check(self):
        self.gate.run("store", "gc")
        self.gate.run("audit", "verify")
        if self.published():
            self.gate.run("slot", "check", "prod")


class FirstActivation(Activate):
    """Of more files than are synced one by one."""

    def prepare(self):
        for number in range(33):
            write(self.gate.tmp / f"new/notes/{number}", str(number))
        return "activate", "prod", pinned(self.gate, "new")

    def choose(self, points):
        """Of the calls that are repeated for each file, the last."""
        return list({re.sub(r"\b[0-9a-f]+\b|-\w{6}\b", "", point[2]): point for point in points}.values())


class Rollback(Activate):
    def prepare(self):
        self.gate.run(*super().prepare())
        self.gate.run("store", "gc")
        return "slot", "rollback", "prod", "--to", 1


class Deactivate(Activate):
    def prepare(self):
        super().prepare()
        return "slot", "deactivate", "prod"


class Sync(Activate):
    def prepare(self):
        self.gate.configure("[store]\nurl = shared-store\n")
        self.gate.run(*super().prepare(), "--home", "elsewhere")
        return "slot", "sync", "prod"

    def check(self):
        self.gate.run("store", "gc")
        self.gate.run("audit", "verify")


class Smaller(Activate):
    """A stored, signed tree goes live without an excluded file, and takes its signature along."""

    def prepare(self):
        key, new = Key(self.gate.tmp, "key"), super().prepare()[-1]
        write(new / "load.py", "import os\n")
        self.gate.run("pin", new)
        whole = self.gate.run("store", "add", new).out.strip()
        self.gate.run("sign", whole, "--key", key.private)
        return "activate", "prod", whole, "--exclude", "*.py", "--key", key.public


class Download(Activate):
    """What a run that failed has kept in `tmp/downloads` or `layers` must not spoil the next."""

    def prepare(self):
        files = content(super().prepare()[-1])
        del files["provgate.lock"]
        return "activate", "prod", self.publish(files)

    def publish(self, files):
        self.request.getfixturevalue("hub").publish(files)
        return "hf://acme/toy"

    def choose(self, points):
        """The others are those of any activation."""
        return [point for point in points if re.search("home/(tmp|layers)|store/unfinished", point[2])]

    def check(self):
        """Without `store gc`, which would clear the downloads."""
        self.gate.run("store", "check")
        self.gate.run("slot", "check", "prod")


class Layers(Download):
    def publish(self, files):
        registry = self.request.getfixturevalue("registry")
        registry.push([registry.blob(tar({path: data}), "cncf.model.weight.v1.tar", {"org.cncf.model.filepath": path})
                       for path, data in files.items()], "cncf.model.config.v1+json")
        return registry.ref()


class Add(Scenario):
    def prepare(self):
        self.gate.run("activate", "prod", pinned(self.gate, "old"))
        new = pinned(self.gate, "new", 1)
        self.id = self.gate.run("fingerprint", new).out.strip()
        self.weights = (new / WEIGHTS).read_bytes()
        return "store", "add", new

    published = Pack.published

    def again(self, done):
        """However far it got, a pruning takes its weights away, and nothing that is live."""
        self.gate.run("store", "prune", "--keep", 1, "--older-than", "0s", "--yes")
        self.gate.run("slot", "check", "prod")
        assert self.weights not in content(self.gate.home / "store/objects").values()
        super().again(done)

    def check(self):
        self.gate.run("store", "check")


class Sign(Scenario):
    def prepare(self):
        self.key = Key(self.gate.tmp, "key")
        self.id = self.gate.run("store", "add", pinned(self.gate, "new")).out.strip()
        return "sign", self.id, "--key", self.key.private

    def published(self):
        status = self.gate.run("verify", self.id, "--key", self.key.public, status=None).returncode
        assert status in (0, 1)
        return status

    def check(self):
        self.gate.run("verify", self.id)
        self.gate.run("store", "check")


class Attest(Scenario):
    changes = ("home", "out")

    def prepare(self):
        self.gate.run("activate", "prod", pinned(self.gate, "new"))
        self.output = write(self.gate.tmp / "out/summary.json", {"dsseEnvelope": {"payload": "earlier"}})
        return "attest", "prod", "--key", Key(self.gate.tmp, "key").private, "--output", self.output

    def published(self):
        return json.loads(self.output.read_bytes())["dsseEnvelope"]["payload"]


class Upload(Scenario):
    changes = ("home", "adapters")

    def prepare(self):
        Site(self.gate)
        return "adapter", "upload", "new", write(self.gate.tmp / "new.tar.gz",
                                                 archive(make_adapter(self.gate.tmp / "new")))

    def published(self):
        return content(self.gate.tmp / "adapters/new")

    def again(self, done):
        self.gate.run(*self.command, status=1 if done else 0)  # a name is never reused
        self.gate.run("adapter", "load", "new")


class Import(Upload):
    def prepare(self):
        run = complete(Site(self.gate).create("sft", [chat()]))
        return "export", "import", "new", write(self.gate.tmp / "new.tar.gz", envelope_of(run, "new"))

    def published(self):
        files = super().published()
        return files and {name: data if name == WEIGHTS else None
                          for name, data in files.items()}  # receipts hold times


def save(gate, names):
    """Gives a function that puts the directories back as they are now, hard links included."""
    saved = gate.tmp / "saved"
    saved.mkdir()

    def copy(source, to):
        present = [source / name for name in names if (source / name).exists()]
        if present:
            subprocess.run(["cp", "-a", *present, to], check=True)

    def restore():
        for name in names:
            for directory, _, _ in os.walk(gate.tmp / name):
                os.chmod(directory, 0o700)
            shutil.rmtree(gate.tmp / name, ignore_errors=True)
        copy(saved, gate.tmp)

    copy(gate.tmp, saved)
    return restore


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", [Pin, Pack, Activate, FirstActivation, Rollback, Deactivate, Sync, Smaller, Download,
                                  Layers, Add, Sign, Attest, Upload, Import])
def test_a_fault_at_any_write_publishes_all_or_nothing_and_a_second_run_succeeds(gate, request, kind, fault):
    scenario = kind(gate, request)
    restore, traced = save(gate, scenario.changes), Traced(gate, *scenario.command)
    before = scenario.published()
    points = traced.points(WRITES, lambda text: str(gate.tmp) in text and "O_RDONLY" not in text)
    after = scenario.published()
    assert before != after
    for point in sample(scenario.choose(points), 2, kind.__name__ + fault):
        print(point)
        restore()
        status = traced.run(point, FAULTS[fault])
        assert status in (0, -signal.SIGKILL if fault == "kill" else 3), traced.said
        assert scenario.published() in ((before, after) if status else (after,)), traced.said
        scenario.check()
        done = scenario.published() == after
        if status == 3 and done and isinstance(scenario, Activate) and kind is not Sync:
            assert "is in the log" in traced.said and not point[0].startswith("symlink")
        scenario.again(done)
        assert scenario.published() == after
        scenario.check()


def test_a_full_disk_at_the_link_activates_nothing(gate):
    scenario = Activate(gate)
    assert Traced(gate, *scenario.command).run(("?symlink,?symlinkat", 1), "error=ENOSPC") == 3
    assert len(gate.json("audit", "log")["events"]) == 1


def test_an_event_that_the_disk_did_not_confirm_is_followed(gate):
    scenario = Activate(gate)
    restore, traced = save(gate, scenario.changes), Traced(gate, *scenario.command)
    [point] = traced.points(["fsync"], lambda text: "store/slots/prod>" in text)
    after = scenario.published()
    restore()
    assert traced.run(point, "error=EIO") == 0 and scenario.published() == after


def quarantined(path):
    write(path / CANARY, canary_status("quarantined"))


def damaged(path):
    flip(path / WEIGHTS)


def unpinned_weights(path):
    write(path / "more/extra.bin", "x")


@pytest.mark.parametrize("error", ["EIO", "EACCES", "EMFILE"])
@pytest.mark.parametrize("spoil", [quarantined, unpinned_weights, damaged])
def test_a_failed_read_never_turns_a_refusal_into_a_pass(gate, spoil, error):
    path = make_kiln_adapter(gate.tmp / "adapter")
    gate.run("verify", path)
    spoil(path)
    traced = Traced(gate, "verify", path)
    points = traced.points(READS, lambda text: str(path) in text or "getdents" in text, status=1)
    for point in sample(points, 4, error):
        assert traced.run(point, f"error={error}") in (1, 3), (point, traced.said)


def swap(path):
    flip(write(path.with_name("._next"), path.read_bytes()))
    path.with_name("._next").rename(path)


def into_a_fifo(path):
    path.unlink()
    os.mkfifo(path)


CHANGES = {
    "shrinks": lambda path: os.truncate(path, path.stat().st_size // 2),
    "is emptied": lambda path: os.truncate(path, 0),
    "grows": lambda path: os.truncate(path, path.stat().st_size + 1),
    "is rewritten": lambda path: flip(path, 1000 if path.stat().st_size > 1000 else 5),
    "is swapped": swap,
    "becomes a fifo": into_a_fifo,
    "vanishes": os.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", [WEIGHTS, "adapter_config.json"])
def test_a_file_that_changes_during_a_verification_never_passes(gate, name, change):
    path = pinned(gate, "adapter", **LARGE) / name
    original, traced = path.read_bytes(), Traced(gate, "verify", path.parent)
    # The last look at the file is its stat in the closing listing; a change after that is a later one.
    points = traced.points(READS, lambda text: str(path) in text or "MADV_POPULATE_READ" in text)
    for point in sample(points[: max(i for i, point in enumerate(points) if "stat" not in point[0]) + 1], 2, change):
        path.unlink(missing_ok=True)
        write(path, original)
        assert traced.interrupt(point, lambda: CHANGES[change](path)) == 1 and traced.acted, (point, traced.said)


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_during_an_activation_is_refused_or_served_as_verified(gate, change):
    path = pinned(gate, "adapter", **LARGE) / WEIGHTS
    original, traced = path.read_bytes(), Traced(gate, "activate", "prod", path.parent)
    restore = save(gate, ["home"])
    for point in sample(traced.points(READS, lambda text: str(path.parent) in text), 2, change):
        restore()
        path.unlink(missing_ok=True)
        write(path, original)
        status = traced.interrupt(point, lambda: CHANGES[change](path))
        assert status in (0, 1) and traced.acted, (point, traced.said)
        assert (content(gate.home / "slots/prod") or {}).get(WEIGHTS) == (None if status else original)
        gate.run("store", "check")


@pytest.mark.parametrize("command", ["path", "check"])
def test_a_reader_that_a_switch_overtakes_sees_one_state(gate, command):
    scenario = Activate(gate)
    restore, traced = save(gate, scenario.changes), Traced(gate, "slot", command, "prod")
    points = traced.points(READS, lambda text: "home/store/slots" in text or "home/slots" in text)
    for point in sample(points, 4, command):
        restore()
        assert traced.interrupt(point, lambda: gate.run(*scenario.command)) == 0 and traced.acted, (point, traced.said)
