"""The gate as a user whom file modes bind."""

import os
import stat
import subprocess

import pytest
from support import age_checkouts, make_adapter, write

WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(autouse=True)
def unprivileged(gate):
    """Root keeps its name, so it still owns the test's files, and loses its powers over modes."""
    if os.geteuid() == 0:
        gate.prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        if subprocess.run([*gate.prefix, "true"]).returncode:
            pytest.skip("root cannot drop its capabilities here")


@pytest.fixture
def adapter(gate):
    write(make_adapter(gate.tmp / "adapter") / "notes/README.md", "x")
    gate.run("pin", "adapter")
    return gate.tmp / "adapter"


def make_read_only(path):
    subprocess.run(["chmod", "-R", "a-w", path], check=True)


@pytest.mark.parametrize("name", [WEIGHTS, "provgate.lock", "notes"])
def test_what_cannot_be_read_is_exit_3_and_cannot_be_overridden(gate, adapter, name):
    (adapter / name).chmod(0)
    text = gate.run("verify", adapter, status=3).text
    assert "Permission denied" in text and "provgate pin" not in text
    gate.run("activate", "prod", adapter, "--allow-mismatch", "--reason", "hotfix", status=3)
    assert gate.json("audit", "log")["events"] == []


def test_read_only_checkouts_are_replaced_and_collected(gate, adapter):
    make_read_only(adapter)
    gate.run("pin", make_adapter(gate.tmp / "other", 1))
    for target in (adapter, adapter, "other"):
        gate.run("activate", "prod", target)
    age_checkouts(gate.home)
    assert gate.json("store", "gc") == {"removed_leftovers": 0, "removed_checkouts": 1}
    gate.run("slot", "rollback", "prod")


def test_a_read_only_home_can_be_read_and_checked(gate, adapter):
    gate.run("activate", "prod", adapter)
    make_read_only(gate.home)
    for command in ("slot list", "slot show prod", "slot path prod", "slot check prod", "audit verify", "store check"):
        gate.run(*command.split())
    gate.run("activate", "prod", adapter, status=3)


def test_a_link_that_cannot_be_switched_is_found_before_the_event(gate, adapter):
    gate.run("activate", "prod", adapter)
    (gate.home / "slots").chmod(0o555)
    gate.run("activate", "prod", adapter, status=3)
    gate.run("slot", "deactivate", "prod", status=3)
    assert len(gate.json("audit", "log")["events"]) == 1


def test_another_users_closed_home_counts_as_none_but_an_unreadable_configuration_does_not(gate, adapter):
    write(gate.tmp / "user/.config/provgate/provgate.ini", "").parent.chmod(0)
    assert "provgate.ini" in gate.run("verify", adapter, status=3).text
    (gate.tmp / "user").chmod(0)
    gate.run("verify", adapter)


@pytest.mark.parametrize("umask, mode", [(0o077, 0o400), (0o027, 0o440), (0o002, 0o444)])
def test_a_new_home_follows_the_umask(gate, adapter, umask, mode):
    gate.run("activate", "prod", adapter, umask=umask)
    assert stat.S_IMODE((gate.home / "slots/prod" / WEIGHTS).stat().st_mode) == mode
    assert stat.S_IMODE((gate.home / "slots/prod/notes").stat().st_mode) == mode | mode >> 2


def test_a_lock_goes_into_a_pipe_and_does_not_replace_it(gate, adapter):
    os.mkfifo(gate.tmp / "pipe")
    with open(os.open(gate.tmp / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        gate.run("pin", adapter, "--output", "pipe")
        assert pipe.read() == (adapter / "provgate.lock").read_bytes()
