"""Keyless verification beside `cosign verify-blob`, both offline under one local trusted root."""

import json
import shutil

import signature_fixtures as oms
from bench.harness import GIB, KIB
from keyless_fixtures import IDENTITY, ISSUER, Sigstore, listed
from support import write


def run(bench):
    cosign = shutil.which("cosign")
    if not cosign:
        bench.row("skipped without cosign on PATH", "")
        return
    # As many retired authorities and logs as Sigstore's own root lists.
    sigstore, retired = Sigstore(), Sigstore()
    root = sigstore.root()
    root["certificateAuthorities"].insert(0, listed(retired.anchor))
    root["ctlogs"].insert(0, retired.certificate_log.listed())
    write(bench.tmp / "root.json", root)
    who = ("--identity", IDENTITY, "--issuer", ISSUER, "--trusted-root", "root.json")

    def peer(file):
        """Signs the file, and gives cosign's command for it."""
        bundle = write(bench.tmp / f"{file.name}.json", sigstore.bundle(file.read_bytes(), size=1000, index=500))
        return [cosign, "verify-blob", "--bundle", bundle, "--trusted-root", "root.json",
                "--certificate-identity", IDENTITY, "--certificate-oidc-issuer", ISSUER, file]

    small = bench.random_file("small.dat", 4 * KIB)
    bench.compare("keyless signature of a small file",
                  bench.provgate("verify", small, "--signature", "small.dat.json", *who), peer(small), goal=5)

    large = bench.random_file("large/large.dat", bench.scaled(2 * GIB))
    theirs = peer(large)
    ours = bench.provgate("verify", large, "--signature", "large.dat.json", *who)
    bench.compare("keyless signature of a large file, first seen", [*ours, "--no-cache"], theirs, runs=3)
    bench.once(ours)
    bench.compare("  with hints from the cache", ours, theirs, goal=4, runs=3)

    # A model's statement carries its hints, so no cache is needed.
    bench.gate.run("sign", "large", "--key", oms.Key(bench.tmp, "key").private)
    write(large.parent / "model.sig", sigstore.bundle(json.loads(oms.read(large.parent)[1])))
    bench.compare("  with hints from model.sig", bench.provgate("verify", "large", "--no-cache", *who), theirs,
                  goal=4, runs=3)
