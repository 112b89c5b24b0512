"""Run by a Python that has PEFT: saves adapters, has `provgate` merge them, and loads the results."""

import subprocess

import peft
import torch
from adapter_peft import BASES


def save(name, rank, alpha, dtype):
    config = peft.LoraConfig(r=rank, lora_alpha=alpha, target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    peft.get_peft_model(BASES["llama"](), config).to(dtype).save_pretrained(f"adapters/{name}")
    subprocess.run(["provgate", "pin", f"adapters/{name}"], check=True)


def changes(name):
    """What PEFT adds to each layer for an adapter, all in one vector."""
    model = peft.PeftModel.from_pretrained(BASES["llama"](), f"adapters/{name}")
    layers = [layer for layer in model.modules() if isinstance(layer, peft.tuners.lora.LoraLayer)]
    return torch.cat([layer.get_delta_weight("default").flatten() for layer in layers])


def merged(name, *args):
    subprocess.run(["provgate", "adapter", "merge", "--adapter-dir", "adapters", name, *args], check=True)
    return changes(name)


torch.manual_seed(0)
save("a", 4, 8, torch.float32)
save("b", 4, 8, torch.bfloat16)
save("wide", 6, 3, torch.float16)
assert changes("a").abs().max() > 0.01
torch.testing.assert_close(merged("sum", "a=0.7", "wide=-0.3", "--mode", "concat"),
                           0.7 * changes("a") - 0.3 * changes("wide"))
torch.testing.assert_close(merged("average", "a=0.5", "b=0"), changes("a") / 4)
torch.testing.assert_close(merged("ties", "b=2", "--mode", "ties", "--density", "1"), changes("b"))
