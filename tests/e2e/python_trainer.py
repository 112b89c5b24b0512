"""Run by a Python that has PEFT: trains tiny adapters, gates them, and loads one while others go live."""

import peft
import provgate
import torch
import transformers as hf

TOKENS = torch.arange(8)


def train(directory, seed):
    """Gives the trained model's logits."""
    hf.set_seed(seed)
    model = peft.get_peft_model(hf.LlamaForCausalLM.from_pretrained("base"), peft.LoraConfig(task_type="CAUSAL_LM"))
    arguments = hf.TrainingArguments(directory, max_steps=3, learning_rate=0.1, save_strategy="no", use_cpu=True,
                                     report_to="none", disable_tqdm=True, seed=seed)
    trainer = hf.Trainer(model, arguments, train_dataset=[{"input_ids": TOKENS, "labels": TOKENS}] * 8)
    trainer.save_metrics("train", trainer.train().metrics)
    trainer.save_model()
    provgate.pin(directory)
    return model.eval()(TOKENS[None]).logits


config = hf.LlamaConfig(vocab_size=40, hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=4)
hf.LlamaForCausalLM(config).save_pretrained("base")
first, second, _ = [train(f"v{number}", number) for number in (1, 2, 3)]
assert not torch.allclose(first, second)

refused = provgate.activate("prod", "v1", policy="./tight.yaml")
assert not refused and refused.findings[0].code == "loss", refused
change = provgate.activate("prod", "v1", policy="./loose.yaml", label="v1", with_={"base-model": "base"})
assert change and 0 < change.facts["team.loss"] < 100, change

with provgate.serving("prod") as release:
    for name in ("v2", "v3"):
        provgate.activate("prod", name, policy="./loose.yaml").raise_if_refused()
    provgate.call("store.prune", keep=0, older_than="0s", yes=True)
    loaded = peft.PeftModel.from_pretrained(hf.LlamaForCausalLM.from_pretrained("base"), release.path)
assert (release.label, release.fingerprint) == ("v1", change.fingerprint)
assert torch.allclose(loaded.eval()(TOKENS[None]).logits, first)
