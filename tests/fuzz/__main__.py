"""python3 -m fuzz SECONDS [TARGET...] runs libFuzzer on each target in turn. The build directory
keeps each one's corpus, log and failing inputs under findings/."""

import subprocess
import sys
import tempfile

from support import BUILD, Gate, write

from fuzz.seeds import TARGETS, prepare


def fuzz(name, seconds):
    kept = BUILD / "findings" / name
    with tempfile.TemporaryDirectory() as scratch:
        seeds, env = prepare(name, Gate(scratch))
        for number, seed in enumerate(seeds):
            write(kept / f"corpus/seed-{number}", seed)
        with open(kept / "log", "w") as log:
            status = subprocess.call(
                [BUILD / "tests/fuzz/fuzzer", f"-max_total_time={seconds}", "-timeout=20", "-max_len=8192",
                 f"-artifact_prefix={kept}/", kept / "corpus"],
                env=env, cwd=scratch, stdin=subprocess.DEVNULL, stderr=log)
    last = (kept / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {f'FAILED, see {kept}/log' if status else last}", flush=True)
    return status == 0


sys.exit(not all([fuzz(name, int(sys.argv[1])) for name in sys.argv[2:] or TARGETS]))
