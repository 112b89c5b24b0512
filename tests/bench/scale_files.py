"""The gate on a directory of many small files."""

from bench.harness import KIB


def run(scale):
    for count in scale.sizes(20_000):
        for i in range(count):
            scale.random_file(f"many/{i % 211}/{i * 7919 % 1000003}.txt", 1 + i * 7919 % (4 * KIB))
        scale.measure("pin", scale.provgate("pin", "many"), cold=["many"],
                      prepare=lambda: scale.remove("many/provgate.lock"))
        scale.measure("verify", scale.provgate("verify", "many"), cold=["many"])
        scale.remove("many")
    (scale.tmp / "large.yaml").write_text("version: 1\n" + "#" * 1024 * KIB)
    scale.limit("a policy past 1 MiB", scale.provgate("policy", "check", "large.yaml"), 2, "large.yaml")
