"""The gate on one large file. The larger size needs 40 GiB of disk."""

from bench.bench_gate import weights
from bench.harness import GIB
from signature_fixtures import Key


def run(scale):
    key = Key(scale.tmp, "key")

    def measure(work, *words, cold="one", remove=()):
        scale.measure(work, scale.provgate("--no-cache", *words), cold=[cold], prepare=lambda: scale.remove(*remove))

    for size in scale.sizes(2 * GIB):
        file = weights(scale, "one/model.safetensors", size)
        scale.measure("openssl dgst", ["openssl", "dgst", "-sha256", file], cold=["one"])
        measure("pin, at first sight", "pin", "one", remove=["one/provgate.lock"])
        measure("verify", "verify", "one")
        measure("sign", "sign", "one", "--key", key.private, remove=["one/model.sig"])
        measure("verify the signer", "verify", "one", "--key", key.public)
        measure("activate", "activate", "prod", "one", remove=[scale.gate.home])
        scale.remove("one")
        measure("slot check", "slot", "check", "prod", cold=scale.gate.home)
        scale.remove(scale.gate.home)
