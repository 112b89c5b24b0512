"""Reports, policies, the configuration and locks: their growth, and their limits."""

import json
import os

from bench.harness import GIB, KIB, MIB
from e2e.adapter_fixtures import SHARDS, make_base_model, make_kiln_adapter
from support import digest, make_adapter, safetensors, write

FORMATS = ("text", "json", "junit", "sarif", "markdown")
EMPTY = digest(b"")


def policy(scale, name="policy.yaml", **members):
    return write(scale.tmp / name, json.dumps({"version": 1, **members}))


def reports(scale):
    for count in scale.sizes(10_000):
        make_kiln_adapter(scale.tmp / "bare")
        for i in range(count):
            write(scale.tmp / f"bare/{i % 97}/{{part}} <{i}>.txt", "")
        for name in FORMATS:
            scale.measure(f"uncovered files, {name}", scale.provgate("verify", "bare", "--format", name),
                          cold=["bare"] if name == "text" else ())
        scale.measure("files under 200 excludes", scale.provgate(
            "verify", "bare", "--policy", policy(scale, exclude=[f"*.{i}" for i in range(200)])))
        scale.remove("bare")


def targets(scale):
    for count in scale.sizes(300):
        names = [make_kiln_adapter(scale.tmp / f"all/{i}") for i in range(count)]
        for name in names[::3]:
            write(name / f"notes-{name.name}.md", "")
        for name in FORMATS:
            scale.measure(f"targets, {name}", scale.provgate("verify", *names, "--format", name),
                          cold=["all"] if name == "text" else ())
        scale.remove("all")
    for count in scale.sizes(20):
        shards = {**SHARDS, "more.safetensors": safetensors({"w": (count, MIB // 4)})}
        base = make_base_model(scale.tmp / "base", shards)
        adapter = make_kiln_adapter(scale.tmp / "kiln", shards=shards)
        scale.measure("targets, and MiB of their --with target",
                      scale.provgate("verify", *[adapter] * count, "--with", f"base-model={base}"), cold=[base])
        scale.remove(base)


def policies(scale):
    kinds = [{"fact": "adapter.rank", "max": 64}, {"fact": "adapter.base_model", "matches": "[a-z]{1,40}/.+"},
             {"fact": "adapter.base_model", "one_of": [*"abcdefgh", "example/tiny"]},
             {"fact": "model.quantization", "equals": 1, "level": "advisory"}]
    for count in scale.sizes(1_000):
        cases = {
            "assertions": {"assert": [kinds[i % len(kinds)] for i in range(count)]},
            "excludes": {"exclude": [f"run-{i}/*.log" for i in range(count)]},
            "patterns (a tenth)": {"verifiers": {"*" * (i // 30 + 1) + "." + "*" * (i % 30 + 1): "enforce"
                                                 for i in range(count // 11)}},
        }
        for kind, members in cases.items():
            path = policy(scale, **members)
            scale.measure(f"{kind}: verify", scale.provgate("verify", "adapter", "--policy", path))
            for command in ("policy check", "policy show", "plugin list --policy"):
                scale.measure(f"{kind}: {command}", scale.provgate(*command.split(), path), cold=[path])
        path = write(scale.tmp / "slots.ini", "".join(f"[slot s{i}]\npolicy = ci\n" for i in range(count * 3)))
        scale.measure("configured slots (three times)", scale.provgate("policy", "check", "--config", path),
                      cold=[path])


def settings_limits(scale):
    def check(work, status, says, **members):
        scale.limit(work, scale.provgate("verify", "long", "--policy", policy(scale, **members)), status, says)

    def matching(pattern, fact="adapter.base_model"):
        return {"assert": [{"fact": fact, "matches": pattern}]}

    def name_base_model(length):
        config = make_adapter(scale.tmp / "long") / "adapter_config.json"
        name = "".join("ab"[byte & 1] for byte in scale.random_file("bits", length).read_bytes())
        write(config, {**json.loads(config.read_text()), "base_model_name_or_path": name})
        scale.once(scale.provgate("pin", "long"))

    name_base_model(4096)
    check("a pattern past 1,024 parts", 2, "1024 parts", **matching("((a{1,100}){1,100}){1,100}"))
    for pattern in ("(.?){1,250}x", "(a*)*{1,200}x", "[ab]*a[ab]{1000}x", "(.*a.{9}){1,60}x"):
        check(f"the pattern {pattern}", 1, "not what the policy demands", **matching(pattern))
    name_base_model(4097)
    check("a matched fact past 4,096 bytes", 1, "4096 bytes", **matching(".*"))
    check("1,000 patterns and more", 2, "1000", verifiers={"f" + "*" * i: "off" for i in range(1, 1000)})
    check("a policy past 1 MiB", 2, "policy.yaml", exclude=["x" * MIB])
    check("a policy of 1 MiB of values", 1, "one of", **{"assert": [{"fact": "adapter.rank", "one_of": [0] * 340_000}]})
    write(scale.tmp / "large.pub", "x" * (MIB + 1))
    scale.limit("a key past 1 MiB", scale.provgate("verify", "adapter", "--key", "large.pub"), 2, "large.pub")

    for depth in range(17):
        policy(scale, f"{depth}.yaml", extends=f"{depth - 1}.yaml" if depth else "default",
               **{"assert": [{"fact": "adapter.rank", "max": 64}] * 2_000})
    scale.limit("extends, 16 deep", scale.provgate("verify", "adapter", "--policy", "15.yaml"), 0)
    scale.limit("extends, 17 deep", scale.provgate("verify", "adapter", "--policy", "16.yaml"), 2, "16 deep")

    for work, text, status, says in [
        ("a configuration of 1 MiB of sections", "".join(f"[s3 {i:x}]\n" for i in range(100_000)), 0, ""),
        ("a configuration past 1 MiB", "\n" * (MIB + 1), 2, "limit.ini"),
        ("a configuration's line past 32 KiB", "policy = " + "x" * 32 * KIB, 2, "32768 bytes"),
    ]:
        scale.limit(work, scale.provgate("policy", "check", "--config", write(scale.tmp / "limit.ini", text)), status,
                    says)


def asserted_files(scale):
    def verify(text):
        write(make_adapter(scale.tmp / "scored") / "scores.json", text)
        scale.once(scale.provgate("pin", "scored"))
        return scale.provgate("verify", "scored", "--policy", "scores.yaml")

    policy(scale, "scores.yaml", **{"assert": [{"file": "scores.json", "fact": "/loss", "max": 2}] * 100})
    for count in scale.sizes(100_000):
        scale.measure("values in a file with 100 assertions", verify({"each": [0.5] * count, "loss": 1}))
    scale.limit("such a file of empty objects", verify("[" + "{}," * (21 * MIB) + "{}]"), 1, "250000", memory=512 * MIB)
    scale.limit("such a file past 64 MiB", verify(" " * (64 * MIB + 1)), 1, str(64 * MIB))


def lock_limits(scale):
    lock = scale.tmp / "adapter/provgate.lock"
    verify = scale.provgate("verify", "adapter")
    opening = lock.read_bytes().rstrip()[:-1] + b',"hints":['
    with open(lock, "wb") as file:
        file.write(opening)
        for _ in range(scale.scaled(1023)):
            file.write(b"{}, " * (MIB // 4))
        file.write(b"0]}")
    scale.limit("a lock of 1 GiB of hints", verify, 0, seconds=20)
    os.truncate(lock, GIB + 1)
    scale.limit("a lock past 1 GiB", verify, 1, "provgate.lock")

    entry = '{"path":"%07d","sha256":"' + EMPTY + '","size":0}'
    for count, says in ((2_000_000, "is missing"), (2_000_001, "2000000 files")):
        tree = '{"files":[' + ",".join(entry % i for i in range(count)) + '],"type":"provgate.tree.v1"}'
        write(lock, f'{{"type":"provgate.lock.v1","fingerprint":"{digest(tree.encode())}","tree":{tree}}}')
        scale.limit(f"a lock of {count:,} missing files", verify, 1, says, memory=GIB, seconds=20)


def run(scale):
    scale.once(scale.provgate("pin", make_adapter(scale.tmp / "adapter")))
    for study in (reports, targets, policies, settings_limits, asserted_files, lock_limits):
        study(scale)
