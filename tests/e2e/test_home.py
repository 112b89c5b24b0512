"""The home under other users, umasks and file systems, and what a write to a served file can harm."""

import os
import re
import shutil
import stat
import subprocess

import pytest
from support import flip, make_adapter, write

WEIGHTS = "adapter_model.safetensors"
LARGE = 16 << 20
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def release(gate, seed, large=False):
    path = make_adapter(gate.tmp / f"release-{seed}", seed)
    write(path / "notes/README.md", f"release {seed}")
    if large:
        write(path / "table.dat", bytes([seed]) * LARGE)
    gate.run("pin", path)
    return path


def everything(home):
    return [path for path in home.rglob("*") if not path.is_symlink()]


def in_own_mounts(gate, script):
    """Runs a shell script that may mount things, which nobody else sees."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    done = subprocess.run(["unshare", "--mount", "sh", "-ec", script], env=gate.env, cwd=gate.tmp, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode == 77:
        pytest.skip("cannot mount that file system")
    assert done.returncode == 0, done.stdout


def test_a_write_to_a_served_file_harms_only_that_slot(gate):
    source = release(gate, 0)
    for slot in ("dev", "prod"):
        gate.run("activate", slot, source)
    flip(gate.home / "slots/dev" / WEIGHTS)
    gate.run("slot", "check", "prod")
    gate.run("store", "check")
    gate.run("slot", "check", "dev", status=1)
    gate.run("slot", "sync", "dev")
    gate.run("slot", "check", "dev")


@pytest.mark.parametrize("configured", [False, True])
@pytest.mark.parametrize("repair", ["store add", "activate dev"])
def test_one_repair_mends_every_slot_that_shares_a_large_file(gate, repair, configured):
    if configured:
        gate.configure(f"[store]\nurl = {gate.tmp}/shared\n")
    source = release(gate, 0, large=True)
    for slot in ("dev", "prod"):
        gate.run("activate", slot, source)
    served = gate.home / "slots/dev/table.dat"
    if served.stat().st_nlink == 1:
        pytest.skip("this file system has reflinks")
    flip(served)
    gate.run("slot", "check", "prod", status=1)
    gate.run(*repair.split(), source)
    for command in ("slot check dev", "slot check prod", "store check"):
        gate.run(*command.split())
    assert not (gate.home / "slots/prod").stat().st_mode & 0o222


def test_a_checkout_is_mended_in_place(gate):
    gate.run("activate", "prod", release(gate, 0))
    link = gate.home / "slots/prod"
    before = link.stat().st_ino, (link / WEIGHTS).stat().st_ino
    subprocess.run(["chmod", "-R", "u+w", f"{link}/"], check=True)
    shutil.rmtree(link / "notes")
    write(link / "notes", "a file in the place of a directory")
    write(link / "extra/code.py", "x")
    (link / "adapter_config.json").unlink()
    (link / "adapter_config.json").symlink_to(gate.tmp / "release-0/adapter_config.json")
    gate.run("slot", "sync")
    gate.run("slot", "check", "prod")
    assert sorted(os.listdir(link)) == ["adapter_config.json", WEIGHTS, "notes"]
    assert before == (link.stat().st_ino, (link / WEIGHTS).stat().st_ino)


@pytest.mark.parametrize("umask", [0o077, 0o000])
@pytest.mark.parametrize("mode", [0o755, 0o750, 0o700])
def test_modes_follow_the_home_and_not_the_umask(gate, umask, mode):
    gate.home.mkdir()
    gate.home.chmod(mode)
    gate.run("activate", "prod", release(gate, 0), umask=umask)
    gate.run("adapter", "list", umask=umask)
    for path in everything(gate.home):
        expected = mode if path.is_dir() else mode & 0o666
        assert stat.S_IMODE(path.stat().st_mode) in (expected, expected & 0o555), path


@pytest.mark.parametrize("exists", [False, True])
def test_nothing_in_a_home_is_writable_by_all(gate, exists):
    if exists:
        gate.home.mkdir()
        gate.home.chmod(0o777)
    gate.run("activate", "prod", release(gate, 0), umask=0)
    made = everything(gate.home) + ([] if exists else [gate.home])
    assert not [path for path in made if path.stat().st_mode & 0o022]


@as_root
def test_what_root_makes_belongs_to_the_owner_of_the_home(gate):
    gate.home.mkdir()
    os.chown(gate.home, NOBODY, NOBODY)
    for seed in (0, 1):
        gate.run("activate", "prod", release(gate, seed), umask=0o077)
    gate.run("slot", "rollback", "prod")
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in gate.home.rglob("*")} == {(NOBODY, NOBODY)}


@as_root
def test_rollback_works_in_a_lower_layer_of_overlayfs(gate):
    for seed in (0, 1):
        gate.run("activate", "prod", release(gate, seed, large=True))
    flip(next(gate.home.glob("checkouts/*/notes/README.md")))
    in_own_mounts(gate, """
        mkdir layers merged
        mount -t tmpfs none layers || exit 77
        mkdir layers/upper layers/work
        mount -t overlay -o lowerdir=home,upperdir=layers/upper,workdir=layers/work none merged || exit 77
        export PROVGATE_HOME=merged
        provgate slot sync prod
        provgate slot rollback prod
        provgate slot check prod
        cmp merged/slots/prod/table.dat release-0/table.dat
        provgate store gc""")


@as_root
@pytest.mark.parametrize("before", ["", "rm -rf home/checkouts/$first*"], ids=["checkout kept", "checkout gone"])
@pytest.mark.parametrize("configured", [False, True])
def test_rollback_works_on_a_full_disk(gate, configured, before):
    if configured:
        gate.configure(f"[store]\nurl = {gate.tmp}/shared\n")
    for seed in (0, 1):
        write(release(gate, seed) / "table.dat", bytes([seed]) * (1 << 20))
    in_own_mounts(gate, f"""
        mkdir home
        mount -t tmpfs -o size=12m none home || exit 77
        for source in release-0 release-1; do
            rm $source/provgate.lock; provgate pin $source; provgate activate prod $source
        done
        first=$(provgate fingerprint release-0 | cut -c8-71); {before}
        cat /dev/zero >home/filler || true
        provgate slot rollback prod
        provgate slot check prod
        cmp home/slots/prod/table.dat release-0/table.dat
        cat /dev/zero >>home/filler || true
        provgate slot deactivate prod""")


def test_an_exclusive_lock_on_a_file_is_taken_as_nfs_demands(gate):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    source = release(gate, 0)
    gate.run("activate", "prod", source)
    gate.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    gate.prefix = ["strace", "-fAo", gate.tmp / "trace", "-e", "trace=openat"]
    gate.run("activate", "prod", source)
    gate.run("store", "gc")
    opened = re.findall(r'state/[^"]*\.lock", (O_\w+)\|O_CLOEXEC\)', (gate.tmp / "trace").read_text())
    assert len(opened) >= 3 and set(opened) == {"O_RDWR"}


def test_a_bucket_that_lets_a_key_be_written_twice_gets_no_event(gate, bucket, proxy):
    def overwrite(request):
        return (200, [], b"") if request.method == "PUT" and request.target.endswith("/format") else None

    source = release(gate, 0)
    proxy.rule = overwrite
    assert "If-None-Match" in gate.run("activate", "prod", source, status=2).text
    assert bucket.keys("store/slots") == []
    proxy.rule = lambda request: None
    gate.run("activate", "prod", source)
    proxy.requests.clear()
    gate.run("activate", "prod", source)
    assert not any(overwrite(request) for request in proxy.requests)
