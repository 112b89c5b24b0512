"""What verifiers that are programs add to a gate."""

from support import make_adapter, write


def run(bench):
    adapter = make_adapter(bench.tmp / "tiny")
    bench.once(bench.provgate("pin", adapter))

    def verify_with(name, **description):
        write(bench.tmp / name / "unrelated", "")
        if description:
            write(bench.tmp / name / "verifier-check.yaml", {"id": "team.check", "command": ["true"], **description})
        config = write(bench.tmp / f"{name}.ini", f"plugin_path = {name}\n")
        return bench.provgate("verify", "--config", config, adapter)

    plain = verify_with("none")
    bench.compare("a tiny adapter, and a program that does not apply", verify_with("idle", files=["*.gguf"]), plain,
                  1 / 1.05, peer_name="no program installed", runs=300)
    bench.compare("a tiny adapter, and the program `true`", verify_with("busy", files=["*.json"]), plain,
                  peer_name="no program installed", runs=100)
