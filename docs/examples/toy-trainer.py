"""Writes a directory like the one that Hugging Face's Trainer leaves, for trying provgate without torch.

It trains nothing. The model is a tiny Llama with random weights, which differ for each --loss.
With `--loss nan` the run has diverged, and the weights hold NaN.
"""

import argparse
import json
import math
import pickle
import random
import struct
from pathlib import Path

WIDTH, VOCABULARY = 8, 32
CONFIG = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": WIDTH,
          "intermediate_size": WIDTH, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": VOCABULARY}
MATRICES = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"]
SHAPES = {"lm_head": [VOCABULARY, WIDTH], "model.embed_tokens": [VOCABULARY, WIDTH], "model.norm": [WIDTH],
          "model.layers.0.input_layernorm": [WIDTH], "model.layers.0.post_attention_layernorm": [WIDTH],
          **{f"model.layers.0.{name}_proj": [WIDTH, WIDTH] for name in MATRICES}}


def safetensors(loss: float) -> bytes:
    numbers = random.Random(str(loss))
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, shape in SHAPES.items():
        values = [numbers.random() - 0.5 for _ in range(math.prod(shape))]
        if math.isnan(loss) and name == "lm_head":
            values = [math.nan] * len(values)
        start = len(data)
        data += struct.pack(f"<{len(values)}f", *values)
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def save(directory: Path, loss: float) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps(CONFIG, indent=2))
    (directory / "model.safetensors").write_bytes(safetensors(loss))
    (directory / "training_args.bin").write_bytes(pickle.dumps({"max_steps": 500}, protocol=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--loss", type=float, default=2.1, help="the evaluation loss to report")
    arguments = parser.parse_args()
    save(arguments.output, arguments.loss)
    save(arguments.output / "checkpoint-500", arguments.loss)
    (arguments.output / "eval_results.json").write_text(json.dumps({"eval_loss": arguments.loss}))


if __name__ == "__main__":
    main()
