"""Run by a Python that has PEFT: saves tiny random models, and an adapter of each kind for them.

DIR/bases/BASE holds a model, and DIR/adapters/BASE+KIND an adapter."""

import sys
import warnings
from pathlib import Path

import peft
import torch
import transformers as hf

SIZES = {"vocab_size": 40, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2,
         "num_attention_heads": 4}
BASES = {
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, num_key_value_heads=2, attention_bias=True)),
    "tied": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, tie_word_embeddings=True)),
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=40, n_embd=16, n_layer=2, n_head=4, n_positions=8)),
    "bert": lambda: hf.BertForSequenceClassification(hf.BertConfig(**SIZES)),
    "t5": lambda: hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=40, d_model=16, d_kv=4, d_ff=24,
                                                            num_layers=1, num_heads=2)),
    "resnet": lambda: hf.ResNetModel(hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])),
}


def lora(targets=("q_proj", "v_proj"), **options):
    return peft.LoraConfig(r=4, target_modules=list(targets) if isinstance(targets, tuple) else targets, **options)


ADAPTERS = {
    "llama+default": lambda: peft.LoraConfig(task_type="CAUSAL_LM"),
    "llama+bf16": lambda: lora(lora_alpha=3.3),
    "llama+all-linear": lambda: lora("all-linear"),
    "llama+regex": lambda: lora(r".*\.1\..*(?:up|down)_proj"),
    "llama+whole-paths": lambda: lora(("model.layers.0.mlp.up_proj", "self_attn.k_proj")),
    "llama+patterns": lambda: lora(rank_pattern={"v_proj": 6, r"layers\.0\..*q_proj": 2}, alpha_pattern={"v_proj": 1}),
    "llama+rslora": lambda: lora(use_rslora=True),
    "llama+dora": lambda: lora(use_dora=True),
    "llama+embeddings": lambda: lora(("embed_tokens", "lm_head")),
    "llama+modules-to-save": lambda: lora(modules_to_save=["lm_head", "norm"]),
    "llama+bias": lambda: lora(bias="all"),
    "llama+lora-bias": lambda: lora(lora_bias=True),
    "llama+trainable-tokens": lambda: lora(trainable_token_indices=[1, 2]),
    "llama+some-layers": lambda: lora(layers_to_transform=[1], exclude_modules=["v_proj"]),
    "llama+replication": lambda: lora(layer_replication=[[0, 2], [1, 2]]),
    "llama+parameters": lambda: lora((), target_parameters=["mlp.up_proj.weight"]),
    "llama+pissa": lambda: lora(init_lora_weights="pissa"),
    "llama+body": lambda: lora(task_type="FEATURE_EXTRACTION"),
    "llama+ia3": lambda: peft.IA3Config(),
    "llama+adalora": lambda: peft.AdaLoraConfig(total_step=10),
    "llama+loha": lambda: peft.LoHaConfig(target_modules=["q_proj"]),
    "llama+vera": lambda: peft.VeraConfig(r=4, target_modules=["q_proj"]),
    "llama+prompt": lambda: peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    "tied+head": lambda: lora(("lm_head", "q_proj")),
    "gpt2+conv1d": lambda: lora(("c_attn", "c_fc", "lm_head")),
    "bert+classifier": lambda: lora(("query", "dense"), task_type="SEQ_CLS"),
    "t5+seq2seq": lambda: peft.LoraConfig(task_type="SEQ_2_SEQ_LM"),
    "resnet+convolution": lambda: lora(("convolution",)),
}


def main(root):
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for name, make in BASES.items():
        make().save_pretrained(root / "bases" / name, max_shard_size="12KB")
    for name, config in ADAPTERS.items():
        base, kind = name.split("+")
        model = BASES[base]()
        model = peft.get_peft_model(model.model if kind == "body" else model, config())
        (model.to(torch.bfloat16) if kind == "bf16" else model).save_pretrained(root / "adapters" / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
