"""`make bench [BENCH='gate merge']` runs `run()` of every bench_*.py here, or of those named, and
`make scale` does the same for every scale_*.py."""

import importlib
import subprocess
import sys
import traceback
from pathlib import Path

from bench import harness, scale

KINDS = {"bench": (harness.Bench, harness.print_heading), "scale": (scale.Scale, scale.print_heading)}


def main(kind, names):
    known = sorted(path.stem.removeprefix(f"{kind}_") for path in Path(__file__).parent.glob(f"{kind}_*.py"))
    unknown = [name for name in names if name not in known]
    if unknown:
        print(f"no benchmark named {', '.join(unknown)}; there are: {', '.join(known)}", file=sys.stderr)
        return 2
    new_bench, print_heading = KINDS[kind]
    print_heading()
    results, broken = [], []
    for name in names or known:
        print(f"\n{name}", flush=True)
        with new_bench() as bench:
            try:
                importlib.import_module(f"bench.{kind}_{name}").run(bench)
            except (AssertionError, OSError, ImportError, subprocess.SubprocessError):
                traceback.print_exc()
                broken.append(name)
            results += bench.results
    print(f"\n{sum(results)} of {len(results)} goals met" + (f"; broken: {', '.join(broken)}" if broken else ""))
    # A missed goal is a measurement, and depends on the machine. Only a failure to measure fails.
    return 1 if broken else 0


sys.exit(main(sys.argv[1], sys.argv[2:]))
