"""Kiln's JSON and request lineage, written plainly in Python, as references for the tests."""

import decimal
import hashlib
import json
import subprocess

from support import PROVGATE, write

KILN_REPLAY = PROVGATE.parent / "kiln-replay"
BASE = {"id": "example/tiny"}


def kiln_float(value):
    """Python's repr has the same digits, and differs only in where it uses an exponent."""
    digits, _, exponent = repr(value).partition("e")
    if exponent == "-05":
        return format(decimal.Decimal(repr(value)), "f")
    return f"{digits}e{int(exponent):+d}" if exponent else digits


def compact(value, spell_float=kiln_float):
    if isinstance(value, dict):
        return "{" + ",".join(f"{compact(key)}:{compact(value[key], spell_float)}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(compact(item, spell_float) for item in value) + "]"
    return spell_float(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def hashed_form(body='{"lr":0.0001}', seed=7, name="r1", kind="sft"):
    """A request as it is hashed. `body` is text."""
    return (f'{{"request_id":"{name}","kind":"{kind}","request_body":{body},"seed":{seed},'
            f'"kiln_commit":"0.5.1","submitted_at":"t"}}\n')


def log_line(request):
    return '{"type":"request",' + request[1:]


def make_link(path, requests=(hashed_form(),), parent=None, base=BASE, log=None):
    """Seals `requests` on top of the adapter at `parent`. `log` stands in for Kiln's own spelling."""
    inherited = read_seal(parent)["replay_hash"] if parent else ""
    head = [inherited, base["id"], base.get("revision", ""), base.get("config_digest", ""), ""]
    seal = {"schema_version": 1, "adapter_name": path.name, "base_model": base}
    if parent:
        seal["parent_lora"] = {"name": parent.name, "replay_hash": inherited}
    replay_hash = hashlib.sha256(("\0".join(head) + "".join(requests)).encode()).hexdigest()
    seal.update(kiln_commit="0.5.1", created_at="t", replay_hash=replay_hash)
    write(path / "lineage.json", json.dumps(seal, indent=2))
    write(path / "replay.jsonl", "".join(map(log_line, requests)) if log is None else log)
    return path


def make_chain(root, *names):
    """Returns the leaf."""
    link = None
    for seed, name in enumerate(names):
        link = make_link(root / name, [hashed_form(seed=seed)], parent=link)
    return link


def read_seal(path):
    return json.loads((path / "lineage.json").read_text())


def edit(path, old, new):
    content = path.read_text()
    assert old in content
    path.write_text(content.replace(old, new, 1))


def kiln_replay(gate, *args, status=0, cwd=None, env=None):
    """Returns standard output, or after a failure standard error. The other must be empty."""
    done = subprocess.run([KILN_REPLAY, *args], env=env or gate.env, cwd=cwd or gate.tmp,
                          capture_output=True, timeout=60)
    said, silent = (done.stderr, done.stdout) if status else (done.stdout, done.stderr)
    assert (done.returncode, silent) == (status, b""), done
    return said.decode(errors="replace")
