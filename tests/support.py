"""What the tests and benchmarks share: the program under test, and small artifacts."""

import hashlib
import json
import math
import os
import random
import struct
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PROVGATE_BUILD", SOURCE / "build"))
# The installation under test; by default, the one that `make` lays out in the build tree.
BIN = Path(os.environ.get("PROVGATE_BINDIR", BUILD / "stage/bin"))
PROVGATE = BIN / "provgate"
# Vectors and public files that are not part of the project. Tests that need them skip without.
SHARED = SOURCE.parent / "shared"
# The full set of generated cases, or else the project's own selection of them.
VECTORS = SHARED / "vectors" if SHARED.exists() else SOURCE / "tests/vectors"
HAS_X86 = any(BUILD.glob("stage/lib/provgate/hasher-x86.so")) and "avx2" in Path("/proc/cpuinfo").read_text()
SANITIZER_EXIT = 99
# No test or benchmark may reach a cloud's metadata address or the real Hub. Children that do not get a Gate's
# environment inherit this process's.
OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true", "HF_ENDPOINT": "http://127.0.0.1:9",
           "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
os.environ.update(OFFLINE)


class Gate:
    """Runs the program with a home, cache and configuration of its own."""

    def __init__(self, tmp):
        self.tmp = Path(tmp)
        self.home = self.tmp / "home"
        self.prefix = []  # a command to run it under
        self.env = {
            **OFFLINE,
            "PATH": f"{PROVGATE.parent}:{os.environ['PATH']}",
            "HOME": str(self.tmp / "user"),
            "PROVGATE_HOME": str(self.home),
            "XDG_CACHE_HOME": str(self.tmp / "cache"),
            "G_SLICE": "always-malloc",
            # GCC 12 misjudges the bounds of a plugin's thread-local block, and its leak check then crashes.
            "ASAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:intercept_tls_get_addr=0",
            "TSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:suppressions='{SOURCE}/tests/tsan.supp'",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:halt_on_error=1:print_stacktrace=1",
        }

    def run(self, *args, status=0, env=None, **options):
        """Asserts the exit status, unless it is None. `.text` is both outputs together."""
        options = {"cwd": self.tmp, "timeout": 120, **options}
        done = subprocess.run(
            [*self.prefix, PROVGATE, *map(str, args)], env={**self.env, **(env or {})}, capture_output=True, **options
        )
        done.out = done.stdout.decode(errors="replace")
        done.text = done.out + done.stderr.decode(errors="replace")
        allowed = (0, 1, 2, 3) if status is None else (status,)
        assert done.returncode in allowed, f"exit {done.returncode}: {args}\n{done.text}"
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--format", "json", **options).out)

    def configure(self, text):
        self.env["PROVGATE_CONFIG"] = str(write(self.tmp / "provgate.ini", text))


def write(path, content):
    """Writes bytes, text or a JSON value, and makes the directories on the way."""
    if not isinstance(content, (bytes, str)):
        content = json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def flip(path, offset=-1):
    """Changes one bit of a file in place, even of a read-only one."""
    path.chmod(0o644)
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))


def age_checkouts(home):
    """As if none had been live for a long time."""
    for path in home.glob("checkouts/*"):
        os.utime(path, (0, 0))


def safetensors(shapes, seed=0):
    """A safetensors file of F32 tensors with the given names and shapes."""
    rng, header, end = random.Random(seed), {}, 0
    for name, shape in shapes.items():
        size = 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": list(shape), "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    values = struct.pack("<251f", *(rng.uniform(-1, 1) for _ in range(251)))
    return struct.pack("<Q", len(text)) + text + (values * (end // len(values) + 1))[:end]


def make_adapter(path, seed=0, rank=2, width=8):
    """A plain PEFT LoRA adapter with no evidence."""
    stem = "base_model.model.model.layers.0.self_attn.q_proj"
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 4, "target_modules": ["q_proj"],
              "base_model_name_or_path": "example/tiny"}
    shapes = {f"{stem}.lora_A.weight": (rank, width), f"{stem}.lora_B.weight": (width, rank)}
    write(path / "adapter_config.json", config)
    write(path / "adapter_model.safetensors", safetensors(shapes, seed))
    return path


def findings(report):
    """Every finding of a report, each with its check's `verifier` and `level`."""
    return [
        {**finding, "verifier": check["verifier"], "level": check["level"]}
        for target in report["targets"]
        for check in target["checks"]
        for finding in check["findings"]
    ]


def vectors(prefix):
    """The rows of verify.jsonl whose target starts with `prefix`."""
    rows = map(json.loads, (VECTORS / "verify.jsonl").read_text().splitlines())
    return [row for row in rows if row["args"][0].startswith(prefix)]
