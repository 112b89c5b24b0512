"""What a call from Python costs beyond the command."""

import os
import sys
from unittest import mock

from bench.harness import RUNS, duration
from support import SOURCE, make_adapter


def run(bench):
    sys.path.insert(0, str(SOURCE / "python"))
    import provgate

    adapter = make_adapter(bench.tmp / "adapter")
    bench.gate.run("pin", adapter)
    bench.gate.run("activate", "prod", adapter)

    def serve():
        with provgate.serving("prod"):
            pass

    pairs = [("provgate.verify()", lambda: provgate.verify(adapter).raise_if_refused(), ["verify", adapter]),
             ("provgate.serving()", serve, ["slot", "run", "prod", "--", "true"])]
    with mock.patch.dict(os.environ, bench.gate.env, clear=True):
        for work, call, arguments in pairs:
            ours, command = bench.times(call, bench.provgate(*arguments), runs=10 * RUNS)
            bench.row(work, duration(ours), "+ < 5 ms", ours < command + 0.005, peer=duration(command),
                      peer_name="the command")
