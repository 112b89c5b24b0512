"""Merging in plain NumPy: the judge of the tests, and the peer of the benchmark."""

import hashlib
import json
import os
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

STORED = {"F32": np.dtype("<f4"), "F16": np.dtype("<f2"), "BF16": np.dtype("<u2")}
ZERO = np.float32(0)


def encode(values, dtype):
    """Values as a safetensors file stores them. NumPy has no BF16, so that is the upper 16 bits."""
    if dtype == "BF16":
        return (np.asarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return np.asarray(values, STORED[dtype])


def write_tensors(path, tensors):
    names, header, end = {stored: name for name, stored in STORED.items()}, {}, 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": names[tensor.dtype], "shape": tensor.shape, "data_offsets": [end, end + tensor.nbytes]}
        end += tensor.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in tensors.values():
            file.write(np.ascontiguousarray(tensor))


def read_tensors(path):
    """Every tensor as f32. Those stored so are mapped, not copied."""
    data = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int(data[:8].view("<u8")[0])
    tensors = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        begin, end = entry["data_offsets"]
        stored = data[start + begin : start + end].view(STORED[entry["dtype"]]).reshape(entry["shape"])
        wide = (stored.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "BF16" else stored
        tensors[name] = wide.astype(np.float32, copy=False)
    return tensors


def trim(tensor, density):
    keep = int(float(np.float32(density) * np.float32(tensor.size)) + 0.5)
    if keep == 0:
        return np.zeros_like(tensor)
    magnitude = np.abs(tensor)
    return np.where(magnitude >= np.partition(magnitude, -keep, axis=None)[-keep], tensor, ZERO)


def merge_tensor(name, tensors, weights, mode, density):
    weights = np.float32(weights)
    if mode == "concat" and name.endswith("lora_A.weight"):
        return np.concatenate(tensors)
    if mode == "ties":
        tensors = [trim(tensor, density) for tensor in tensors]
    products = [weight * tensor for weight, tensor in zip(weights, tensors)]
    if mode == "concat":
        return np.concatenate(products, axis=1)
    total = sum(products, ZERO)
    if mode == "weighted_average":
        return total
    agreeing = [(tensor != 0) & (np.sign(tensor) == np.sign(total)) for tensor in tensors]
    total = sum((np.where(agrees, product, ZERO) for agrees, product in zip(agreeing, products)), ZERO)
    divisor = sum((agrees * weight for agrees, weight in zip(agreeing, weights)), ZERO)
    return np.divide(total, divisor, out=np.zeros_like(total), where=divisor != 0)


def sha256(path):
    return hashlib.sha256(np.memmap(path, np.uint8, "r")).hexdigest()


def sync(path):
    with open(path) as file:
        os.fsync(file.fileno())


def main(mode, output, *terms):
    """merge_reference.py MODE OUTPUT [--hash] FILE=WEIGHT...; like provgate, it ends once OUTPUT is on the disk.
    With --hash it does provgate's whole job: it hashes the sources, side by side, before it uses them, and the
    result while the disk takes it."""
    hashing = "--hash" in terms
    paths, weights = zip(*(term.rsplit("=", 1) for term in terms if term != "--hash"))
    with ThreadPoolExecutor() as pool:
        digests = list(pool.map(sha256, paths if hashing else ()))
        sources = [read_tensors(path) for path in paths]
        write_tensors(output, {
            name: merge_tensor(name, [source[name] for source in sources], [*map(float, weights)], mode, 0.2)
            for name in sorted(sources[0])
        })
        result = pool.map(sha256, [output] if hashing else ())
        sync(output)
        print(*digests, *result)


if __name__ == "__main__":
    main(*sys.argv[1:])
