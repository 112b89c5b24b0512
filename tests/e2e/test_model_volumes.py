"""Directories as they come: volumes, tars and Hugging Face caches."""

import hashlib
import io
import os
import tarfile

import pytest
from model_fixtures import make_model, make_sharded
from support import flip, write


def fingerprint(gate, path):
    return gate.run("fingerprint", path).out.strip()


def test_kubernetes_volume_is_the_files_that_it_shows(gate):
    volume = gate.tmp / "volume"
    data = make_model(volume / "..2027_01_02_03_04_05.123")
    write(data / "sub/deep/notes.txt", "x")
    gate.run("pin", data)
    (volume / "..data").symlink_to(data.name)
    for entry in data.iterdir():
        (volume / entry.name).symlink_to(f"..data/{entry.name}")
    assert fingerprint(gate, volume) == fingerprint(gate, data)
    gate.run("activate", "a", volume, "--policy", "production")
    flip(data / "sub/deep/notes.txt")
    assert "sub/deep/notes.txt" in gate.run("verify", volume, status=1).text


@pytest.mark.parametrize("leads_to", ["../outside", "plain", "."])
def test_other_links_named_like_a_volumes_are_refused(gate, leads_to):
    volume = make_model(gate.tmp / "volume")
    write(gate.tmp / "outside/sub/x", "x")
    write(volume / "plain/sub/x", "x")
    (volume / "..data").symlink_to(leads_to)
    (volume / "sub").symlink_to("..data/sub")
    assert "symbolic link" in gate.run("pin", volume, status=1).text


def test_lost_and_found_at_the_top_is_no_part_of_the_tree(gate):
    model = make_model(gate.tmp / "m")
    gate.run("pin", model)
    write(model / "lost+found/#12", "x").parent.chmod(0)
    gate.run("verify", model, "--policy", "production")
    (model / "lost+found").chmod(0o700)


def pack(directory, mode, first=None):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        if first:
            tar.addfile(first)
        for path in sorted(directory.iterdir()):
            tar.add(path, path.name)
        end = tar.offset
    return packed.getvalue(), end


def test_plain_tar_is_an_archive(gate):
    model = make_sharded(gate.tmp / "m")
    gate.run("pin", model)
    content, end = pack(model, "w")
    gate.run("activate", "a", write(gate.tmp / "m.tar", content), "--policy", "production")
    assert fingerprint(gate, "m.tar") == fingerprint(gate, model)
    assert "no end block" in gate.run("verify", write(gate.tmp / "m.tar", content[:end]), status=1).text
    assert "not an intact tar" in gate.run("verify", write(gate.tmp / "m.tar", content[:700]), status=1).text
    gate.run("verify", write(gate.tmp / "m.tar", pack(model, "w:gz")[0]))


def test_torch_checkpoint_named_like_a_tar_is_one_file(gate):
    gate.run("pin", write(gate.tmp / "best.pth.tar", "weights"), "--output", "lock")


@pytest.mark.parametrize("name, kind, status", [("/", tarfile.DIRTYPE, 0), ("/etc", tarfile.DIRTYPE, 1)])
def test_tar_may_start_with_the_root_directory(gate, name, kind, status):
    model = make_model(gate.tmp / "m")
    gate.run("pin", model)
    first = tarfile.TarInfo(name)
    first.type = kind
    gate.run("verify", write(gate.tmp / "m.tar.gz", pack(model, "w:gz", first)[0]), status=status)


def make_cache(gate):
    """As huggingface_hub lays it out: the weights' blob links on to one that repositories share."""
    entry = gate.tmp / "hub/models--o--m"
    snapshot = entry / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    source = make_model(gate.tmp / "m")
    config, weights = ((source / name).read_bytes() for name in ("config.json", "model.safetensors"))
    small = write(entry / "blobs" / hashlib.sha1(b"blob %d\0" % len(config) + config).hexdigest(), config)
    shared = write(gate.tmp / "hub/blobs/ab" / ("ab" * 32), weights)
    large = entry / "blobs" / hashlib.sha256(weights).hexdigest()
    for link, to in ((large, shared), (snapshot / "config.json", small), (snapshot / "model.safetensors", large)):
        link.symlink_to(os.path.relpath(to, link.parent))
    return snapshot, small, shared, large


def test_cache_with_shared_blobs_is_followed(gate):
    snapshot, _, _, large = make_cache(gate)
    gate.run("pin", snapshot)
    gate.run("activate", "a", snapshot, "--policy", "production")
    assert fingerprint(gate, snapshot) == fingerprint(gate, "m")
    large.unlink()
    large.symlink_to(gate.tmp / "m/model.safetensors")
    assert "leaves the directory" in gate.run("verify", snapshot, status=1).text


@pytest.mark.parametrize("damaged", ["config.json", "model.safetensors"])
def test_pin_refuses_a_blob_that_does_not_have_its_name(gate, damaged):
    snapshot, small, shared, _ = make_cache(gate)
    gate.run("pin", snapshot)
    if damaged == "config.json":
        write(small, small.read_text().replace("64", "65"))
    else:
        flip(shared)
    assert damaged in gate.run("pin", snapshot, status=1).text
