"""`provgate digest` beside OpenSSL, on files of sizes between those of bench_gate.py."""

from bench.harness import GIB, MIB


def run(bench):
    for label, size in ("8 MiB", 8 * MIB + 1), ("300 MB", 300_000_000), ("1 GiB", GIB):
        file = bench.random_file("weights.bin", bench.scaled(size))
        openssl = ["openssl", "dgst", "-sha256", file]
        bench.compare(f"{label}, first sight", bench.provgate("digest", "--no-cache", file), openssl)
        bench.compare(f"{label}, with cached hints", bench.provgate("digest", file), openssl)
    bench.compare("1 GiB through a pipe", f"cat {file.name} | provgate digest",
                  f"cat {file.name} | openssl dgst -sha256", peer_name="openssl")
    for algorithm, option in ("sha512", "-sha512"), ("blake2b", "-blake2b512"):
        bench.compare(f"1 GiB, {algorithm}", bench.provgate("digest", "--algorithm", algorithm, file),
                      ["openssl", "dgst", option, file], runs=3)
