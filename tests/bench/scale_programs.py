"""Verifiers that are programs: many of them, many files and findings, and a program that does not behave."""

from bench.harness import MIB
from bench.scale_slots import make_tree
from support import make_adapter, write


def install(scale, *commands, **description):
    scale.remove("programs")
    for number, command in enumerate(commands):
        write(scale.tmp / f"programs/verifier-{number}.yaml",
              {"id": f"team.check-{number}", "command": ["sh", "-c", command], **description})
    scale.gate.configure("plugin_path = programs\n")


def answer(scale, value):
    install(scale, f"cat '{write(scale.tmp / 'answer.json', value)}'")


def growth(scale, verify):
    for count in scale.sizes(20):
        install(scale, *["true"] * count)
        scale.measure("programs: verify", verify)
        scale.measure("programs: plugin list", scale.provgate("plugin", "list"))
    for count in scale.sizes(10_000):
        answer(scale, {"findings": [{"message": f"finding {n}", "warning": True} for n in range(count)],
                       "facts": {f"team.fact_{n}": n for n in range(count)}})
        scale.measure("findings and facts: verify", verify)
    install(scale, "wc -c >&2")
    for count in scale.sizes(3_000):
        make_tree(scale, count)
        scale.measure("files: verify", scale.provgate("verify", "tree"))
        scale.measure("files: activate", scale.provgate("activate", "prod", "tree"))


def limits(scale, verify):
    for work, command, says in [("prints without end", "yes", "16 MiB"), ("complains without end", "yes >&2", "16 MiB"),
                                ("never ends", "sleep 600", "2 s"), ("leaves a process", "sleep 600 &", "running")]:
        install(scale, command, timeout=2)
        scale.limit(f"a program that {work}", verify, 3, says)
    answer(scale, {"findings": [{"message": str(n)} for n in range(240_000)]})
    scale.limit("240,000 findings", verify, 1, "team.check", memory=512 * MIB)
    answer(scale, '{"findings":[' + "{}," * (5 * MIB) + "{}]}")
    scale.limit("16 MiB of empty objects", verify, 3, "250000", memory=512 * MIB)


def run(scale):
    scale.gate.run("pin", make_adapter(scale.tmp / "adapter"))
    for study in growth, limits:
        study(scale, scale.provgate("verify", "adapter"))
