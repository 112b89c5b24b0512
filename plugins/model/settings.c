/* JSON that a loader parses beside the config, and that nothing else here reads. */
#include "model.h"

void settings_check(model *self, const struct directory *directory)
{
	const bool has_modules =
		model_file(self, directory, "modules.json") && directory->sets->len;
	const bool slow_tokenizer = model_file(self, directory, "tokenizer_config.json") &&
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
	};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (files[i].loaded)
			json_object_put(model_json(self, model_file(self, directory, files[i].name),
						   PVG_WORDS(NULL), "invalid_settings"));
}
