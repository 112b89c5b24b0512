/* JSON that a loader parses beside the config, and that nothing else here reads. */
#include "model.h"

#define TOKENIZER_CONFIG "tokenizer_config.json"
#define SPECIAL_TOKENS "special_tokens_map.json"
#define ADDED_TOKENS "added_tokens.json"

bool settings_are_loaded(const model *self, const struct directory *directory)
{
	return directory->component || pvg_json_string(directory->config, "model_type") ||
	       (model_file(self, directory, TOKENIZER_CONFIG) &&
		model_file(self, directory, "tokenizer.json"));
}

/* transformers reads its older lists of tokens only if the tokenizer's config has none. */
static bool reads_token_list(model *self, const struct directory *directory, const char *name)
{
	const pvg_file *list = model_file(self, directory, name);
	PVG_AUTO(json_object) tokens = model_json(self, list, PVG_WORDS(NULL), NULL);

	/* One that parses is no fault either way, and the config can be large. */
	if (!list || tokens)
		return false;
	PVG_AUTO(json_object) config =
		model_json(self, model_file(self, directory, TOKENIZER_CONFIG),
			   PVG_WORDS("added_tokens_decoder"), NULL);
	return config && !json_object_object_length(config);
}

void settings_check(model *self, const struct directory *directory)
{
	const bool has_modules =
		model_file(self, directory, "modules.json") && directory->sets->len;
	const bool slow_tokenizer = model_file(self, directory, TOKENIZER_CONFIG) &&
				    !model_file(self, directory, "tokenizer.json") &&
				    (directory->component || directory->sets->len);
	const struct {
		const char *name;
		bool loaded;
	} files[] = {
		{ SCHEDULER_FILE, directory->component },
		{ "sentence_bert_config.json", has_modules || directory->component },
		{ "config_sentence_transformers.json", has_modules },
		{ "vocab.json", slow_tokenizer },
		{ SPECIAL_TOKENS, reads_token_list(self, directory, SPECIAL_TOKENS) },
		{ ADDED_TOKENS, reads_token_list(self, directory, ADDED_TOKENS) },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (files[i].loaded)
			json_object_put(model_json(self, model_file(self, directory, files[i].name),
						   PVG_WORDS(NULL), "invalid_settings"));
}
