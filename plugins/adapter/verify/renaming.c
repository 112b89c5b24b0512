/* Whether a module that a checkpoint lacks could still be there once transformers has loaded it. */
#include <provgate/json.h>

#include "modules.h"

/* The text and speech models for which conversion_mapping.py of transformers 5.17 renames nothing
 * within a layer but experts and their router. Vision models are left out, since each release
 * renames more of those. */
static const char unrenamed[] =
	" afmoe albert apertus arcee bamba bart bert bert-generation big_bird bigbird_pegasus "
	"biogpt bitnet blenderbot blenderbot-small bloom camembert canine codegen cohere cohere2 "
	"cohere2_moe convbert cpmant ctrl cwm data2vec-audio data2vec-text deberta deberta-v2 "
	"deepseek_v2 deepseek_v3 deepseek_v32 diffllama distilbert doge dots1 dpr electra ernie "
	"ernie4_5 ernie4_5_moe eurobert exaone4 exaone_moe falcon falcon_h1 falcon_mamba "
	"flaubert flex_olmo fnet fsmt funnel gemma gemma2 gemma3_text gemma4_text glm glm4 "
	"glm4_moe glm4_moe_lite glm_moe_dsa gpt-sw3 gpt2 gpt_bigcode gpt_neo gpt_neox "
	"gpt_neox_japanese gpt_oss gptj granite granite_swa granitemoe_swa helium hubert "
	"hunyuan_v1_dense hunyuan_v1_moe hyperclovax jais2 jetmoe layoutlm led lfm2 lilt llama "
	"llama4_text longcat_flash longformer longt5 luke m2m_100 mamba mamba2 marian mbart "
	"megatron-bert mellum minicpm3 minimax minimax_m2 ministral ministral3 mistral mistral4 "
	"mixtral mobilebert modernbert modernbert-decoder moonshine mpnet mpt mra mt5 mvp "
	"nanochat nemotron nllb-moe nystromformer olmo olmo2 olmo3 olmoe openai-gpt opt pegasus "
	"pegasus_x persimmon phi phi3 plbart pop2piano prophetnet qwen2 qwen2_moe qwen3 "
	"qwen3_moe qwen3_next recurrent_gemma reformer rembert roberta roberta-prelayernorm "
	"roformer rwkv seamless_m4t seamless_m4t_v2 seed_oss sew sew-d smollm3 solar_open "
	"speech_to_text speecht5 splinter squeezebert stablelm starcoder2 switch_transformers t5 "
	"tapas trocr umt5 unispeech unispeech-sat vaultgemma wav2vec2 wav2vec2-bert "
	"wav2vec2-conformer wavlm whisper xglm xlm xlm-roberta xlm-roberta-xl xlnet xlstm xmod "
	"yoso youtu zaya ";

/* transformers renames modules from these words, and never to them. */
static const char *const old_words[] = {
	".self.",	    ".c_attn",		".c_fc",
	".c_proj",	    ".query_key_value", ".dense_h_to_4h",
	".dense_4h_to_h",   ".SelfAttention.",	".EncDecAttention.",
	".DenseReluDense.", ".q_lin.",		".v_lin.",
};

bool renaming_never_happens(json_object *model_config)
{
	const char *type = pvg_json_string(model_config, "model_type");

	if (!type)
		return true;
	g_autofree char *word = g_strconcat(" ", type, " ", NULL);
	return strstr(unrenamed, word) != NULL;
}

/* So that `xlm_roberta` is found in `xlm-roberta` and in `XLMRobertaModel`. */
static char *letters_and_digits(const char *text, size_t length)
{
	GString *kept = g_string_sized_new(length);

	for (size_t i = 0; i < length; i++)
		if (g_ascii_isalnum(text[i]))
			g_string_append_c(kept, g_ascii_tolower(text[i]));
	return g_string_free(kept, false);
}

/* PEFT records the task, or else the module of the class that it wrapped. A config names its parts'
 * architectures at any depth and under many keys, so all of its text is searched. */
static bool may_be_of_model(json_object *config, json_object *model_config)
{
	static const char models[] = "transformers.models.";
	const char *library = pvg_json_string(config, "auto_mapping/parent_library");
	size_t length;
	g_autofree char *printed = pvg_json_print(&length, model_config, 0);
	g_autofree char *text = letters_and_digits(printed, length);

	if (task_generates(config))
		return strstr(text, "vocab") != NULL;
	if (!library || !g_str_has_prefix(library, models))
		return true;
	library += strlen(models);
	g_autofree char *family = letters_and_digits(library, strcspn(library, "."));
	return strstr(text, family) != NULL;
}

/* A bit for each of the old words that @name has. */
static uint32_t old_words_in(const char *name)
{
	uint32_t found = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(old_words); i++)
		if (strstr(name, old_words[i]))
			found |= UINT32_C(1) << i;
	return found;
}

struct renaming renaming_read(const struct pvg_tensor *const *tensors, size_t count,
			      json_object *config, json_object *model_config)
{
	struct renaming self = { 0 };

	if (!renaming_never_happens(model_config))
		self.anything = may_be_of_model(config, model_config);
	for (size_t i = 0; i < count; i++) {
		self.has_experts |= strstr(tensors[i]->name, ".experts.") != NULL;
		self.old_words |= old_words_in(tensors[i]->name);
	}
	return self;
}

bool renaming_may_give(const struct renaming *self, const struct pvg_lora_pair *pair)
{
	const bool of_experts =
		strstr(pair->module, ".experts") || g_str_has_suffix(pair->module, ".gate");

	if (old_words_in(pair->a->name) & ~self->old_words)
		return false;
	return self->anything || (self->has_experts && of_experts);
}
