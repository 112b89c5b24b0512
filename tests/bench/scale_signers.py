"""Signatures over many files, files of many attestations, many approvers, and the limits of a signature."""

import json

from bench.harness import GIB, MIB
from bench.scale_gate import policy
from keyless_fixtures import IDENTITY, ISSUER, Sigstore, statement
from signature_fixtures import Key
from support import make_adapter, write

WHO = ("--identity", IDENTITY, "--issuer", ISSUER, "--trusted-root", "root.json")


def lines(bundles):
    return "\n".join(map(json.dumps, bundles))


def make_files(scale, count):
    scale.remove("tree", "home")
    contents = [b"file %d" % number for number in range(count)]
    for number, content in enumerate(contents):
        write(scale.tmp / f"tree/{number % 50}/{number}.txt", content)
    return contents


def requiring(scale, **options):
    return policy(scale, verifiers={"signature.signer": {"level": "required", **options}})


def measure(scale, work, *words):
    scale.measure(work, scale.provgate(*words))


def many_files(scale, sigstore):
    key = Key(scale.tmp, "key")
    for count in scale.sizes(6_000):
        write(scale.tmp / "all.json", sigstore.bundle(statement(make_files(scale, count))))
        measure(scale, "files: verify an attestation", "verify", "tree", "--signature", "all.json", *WHO)
        measure(scale, "files: sign --output", "sign", "tree", "--key", key.private, "--output", "own.json")
        measure(scale, "files: activate --signature", "activate", "prod", "tree", "--signature", "own.json", "--key",
                key.public)
        release = scale.gate.json("slot", "show", "prod")["active"]
        measure(scale, "files: sign the stored release", "sign", release, "--key", key.private)
        measure(scale, "files: attest", "attest", "prod", "--key", key.private)
        measure(scale, "files: bom of the stored release", "bom", release, "--key", key.public)


def many_bundles(scale, sigstore):
    for count in scale.sizes(100):
        write(scale.tmp / "each.jsonl", lines(sigstore.bundle(statement([each])) for each in make_files(scale, count)))
        measure(scale, "attestations: verify", "verify", "tree", "--signature", "each.jsonl", *WHO)
        measure(scale, "attestations: activate", "activate", "prod", "tree", "--signature", "each.jsonl", *WHO)
        measure(scale, "attestations: slot check", "slot", "check", "prod")


def many_approvers(scale):
    for count in scale.sizes(6):
        scale.remove("home")
        release = scale.gate.json("store", "add", "adapter")["fingerprint"]
        keys = [Key(scale.tmp, f"approver-{number}") for number in range(count)]
        for key in keys[1:]:
            scale.gate.run("sign", release, "--key", key.private)
        measure(scale, "approvers: sign", "sign", release, "--key", keys[0].private)
        sets = [{"keys": [str(key.public) for key in keys], "threshold": count // 3}] * 3
        measure(scale, "approvers: activate", "activate", "prod", release, "--policy",
                requiring(scale, all_of=sets))


def limits(scale, sigstore):
    def check(work, text, *expected, who=WHO, **caps):
        write(scale.tmp / "signature", text)
        scale.limit(work, scale.provgate("verify", "tree", "--signature", "signature", *who), *expected, **caps)

    def repeating(count, bundle):
        material = bundle["verificationMaterial"]
        return bundle | {"verificationMaterial": material | {"tlogEntries": material["tlogEntries"] * count}}

    contents = make_files(scale, 2)
    others = [b"other %d" % number for number in range(65_534)]
    plain, full = sigstore.bundle(statement(contents)), sigstore.bundle(statement(contents), stamps=[{}] * 32)
    check("1,000 bundles", lines([plain] * 1000), 0)
    check("one bundle more", lines([plain] * 1001), 1, "1000 bundles")
    check("1,000 of 32 entries and 32 timestamps", lines([repeating(32, full)] * 1000), 0, memory=512 * MIB, seconds=60)
    check("one entry more", repeating(33, plain), 1, "32")
    check("one timestamp more", sigstore.bundle(statement(contents), stamps=[{}] * 33), 1, "32")
    check("128 MiB of bundles of 65,536 subjects", lines([sigstore.bundle(statement(contents + others))] * 14), 0,
          memory=GIB, seconds=10)
    check("one subject more", sigstore.bundle(statement([*contents, *others, b""])), 1, "65536")
    check("a signature past 128 MiB", " " * (128 * MIB + 1), 1, str(128 * MIB))
    check("128 MiB of empty lines", "\n" * (128 * MIB), 1, "signature", memory=512 * MIB)

    sets = [{"identities": [{"identity": each, "issuer": ISSUER} for each in (IDENTITY, f"{number}@example.com")],
             "trusted_root": "root.json"} for number in range(17)]
    check("1,000 bundles under 16 sets", lines([plain] * 1000), 1, "signer", seconds=30,
          who=("--policy", requiring(scale, all_of=sets[:16])))
    check("one set more", plain, 2, "16", who=("--policy", requiring(scale, all_of=sets)))
    keys = [Key(scale.tmp, f"signer-{number}") for number in range(65)]
    for key in keys:
        scale.gate.run("sign", "tree", "--key", key.private, "--output", key.private.with_suffix(".json"))
    signed = lines(json.loads(key.private.with_suffix(".json").read_text()) for key in keys)
    for threshold, *expected in (32, 0), (33, 2, "32"):
        check(f"65 signers and a threshold of {threshold}", signed, *expected,
              who=("--policy", requiring(scale, keys=[str(key.public) for key in keys], threshold=threshold)))
    write(scale.tmp / "root.json", " " * (MIB + 1))
    check("a trusted root past 1 MiB", plain, 2, "root.json")


def run(scale):
    sigstore = Sigstore()
    write(scale.tmp / "root.json", sigstore.root())
    scale.gate.run("pin", make_adapter(scale.tmp / "adapter"))
    many_files(scale, sigstore)
    many_bundles(scale, sigstore)
    many_approvers(scale)
    limits(scale, sigstore)
