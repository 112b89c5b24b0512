"""What a target's name can mean, and the limits of a tree."""

import json
import shutil

from support import make_adapter, write


def test_an_archive_at_a_url_is_the_directory_that_it_holds(gate, bucket):
    gate.run("pin", make_adapter(gate.tmp / "model"))
    archive = gate.tmp / shutil.make_archive(gate.tmp / "packed", "gztar", gate.tmp, "model")
    bucket.put("models/x.tar.gz", archive.read_bytes())
    fingerprint = gate.run("fingerprint", "model").out.strip()
    for url in f"{bucket.url}/models/x.tar.gz", f"file://{archive}":
        gate.run("verify", url, "--expect", fingerprint, "--policy", "production")
        assert "does not exist" in gate.run("verify", url + ".tgz", status=2).text


def test_a_lock_with_an_endless_path_is_refused_without_repeating_it(gate):
    gate.run("pin", make_adapter(gate.tmp / "model"))
    lock = gate.tmp / "model/provgate.lock"
    write(lock, lock.read_text().replace(json.dumps("adapter_config.json"), json.dumps("a" * 70_000)))
    text = gate.run("verify", "model", status=1).text
    assert "provgate.lock" in text and "64 KiB" in text and len(text) < 2000
