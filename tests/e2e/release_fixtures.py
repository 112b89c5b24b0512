"""Small releases, and ways to look at slots, for the tests of bindings, promotion and revocation."""

from support import Gate, make_adapter, write

WEIGHTS = "adapter_model.safetensors"
OVERRIDE = ("--allow-mismatch", "--reason", "hotfix")


class Release:
    """A pinned adapter, signed by each of `keys`."""

    def __init__(self, gate, seed, *keys, name=None, files=()):
        self.path = make_adapter(gate.tmp / (name or f"release-{seed}"), seed)
        for path, content in dict(files).items():
            write(self.path / path, content)
        self.id = gate.json("pin", self.path)["fingerprint"]
        self.weights = (self.path / WEIGHTS).read_bytes()
        for key in keys:
            gate.run("sign", self.path, "--key", key.private)

    def __str__(self):
        return str(self.path)


def signers(gate, name, *keys, more=""):
    """Writes a policy that wants one of these signers."""
    listed = ", ".join(str(key.public) for key in keys)
    rule = f"version: 1\nverifiers:\n  signature.signer: {{level: required, keys: [{listed}]}}\n"
    return write(gate.tmp / name, rule + more)


def machine(gate, name):
    """Another home and cache, with the same configuration."""
    other = Gate(gate.tmp / name)
    other.tmp.mkdir()
    other.env = {**gate.env, **other.env, "AWS_MAX_ATTEMPTS": "1"}
    return other


def served(gate, slot="prod"):
    path = gate.home / "slots" / slot
    return (path / WEIGHTS).read_bytes() if path.exists() else None


def events(gate, slot="prod"):
    return gate.json("audit", "log", slot)["events"]
