/* A GRPO corpus: what its export demands of every group, and the digest of them all. */
#include <provgate/json.h>

#include "batches.h"
#include "documents.h"
#include "rollout.h"
#include <provgate/formats/kiln.h>

#define DOMAIN "kiln.hf-trl-grpo-corpus.v1"
#define MAX_ROWS 10000000

struct reading {
	struct grpo_rules rules;
	pvg_hash *digest;
	uint64_t rows;
};

struct batch {
	struct reading *reading;
	grpo_reader reader;
};

static void *batch_new(void *data)
{
	struct reading *reading = data;
	const struct batch batch = { reading,
				     { .rules = &reading->rules,
				       .payload = g_string_new(NULL),
				       .ids = g_string_new(NULL),
				       .close_ids = g_string_new(NULL),
				       .actions = g_string_new(NULL) } };

	return g_memdup2(&batch, sizeof batch);
}

static void batch_free(void *data)
{
	struct batch *batch = data;

	g_string_free(batch->reader.payload, true);
	g_string_free(batch->reader.ids, true);
	g_string_free(batch->reader.close_ids, true);
	g_string_free(batch->reader.actions, true);
	g_free(batch);
}

static bool read_row(void *batch, struct row_parser *parser, const struct line *row,
		     pvg_error **err)
{
	return grpo_row_read(&((struct batch *)batch)->reader, parser, row->text, row->length, err);
}

static bool fold(void *batch, struct lines *rows, pvg_error **err)
{
	struct reading *reading = ((struct batch *)batch)->reading;
	struct line row;

	while (lines_next(&row, rows)) {
		pvg_kiln_hash_u64(reading->digest, reading->rows++);
		pvg_kiln_hash_sized(reading->digest, row.text, row.length);
	}
	return true;
}

static char *adapter_json(pvg_context *context, json_object *adapter)
{
	if (!adapter)
		return g_strdup("");

	PVG_AUTO(json_object) identity = json_object_new_object();
	pvg_digest revision = documents_revision(context, adapter);
	pvg_json_set_string(identity, "name", pvg_json_string(adapter, "name"));
	pvg_json_set_digest(identity, "content_sha256", &revision);
	return pvg_json_print(NULL, identity, 0);
}

static void bind_rules(struct grpo_rules *rules, json_object *export)
{
	static const char *const members[BOUND_COUNT] = {
		[BOUND_MODEL_ID] = "model/served_model_id",
		[BOUND_BASE_MODEL] = "model/base_weight_shard_manifest/aggregate_sha256",
		[BOUND_ADAPTER] = "input_adapter",
		[BOUND_VOCABULARY] = "model/tokenizer_vocab_sha256",
		[BOUND_TOKENIZER] = "model/tokenizer/sha256",
		[BOUND_TEMPLATE] = "model/chat_template/sha256",
	};

	for (size_t i = 0; i < BOUND_COUNT; i++) {
		json_object *value = pvg_json_get(export, members[i]);

		rules->bound[i] = i == BOUND_ADAPTER ? adapter_json(rules->context, value)
						     : pvg_json_print(NULL, value, 0);
	}
}

bool corpus_read_grpo(uint64_t *rows, pvg_digest *digest, const struct corpus *corpus,
		      json_object *export, pvg_error **err)
{
	static const struct batch_format format = { MAX_ROWS, batch_new, batch_free, read_row,
						    .fold = fold };
	PVG_AUTO(pvg_hash) hash = pvg_kiln_hash_new(corpus->context, DOMAIN);
	struct reading reading = { { corpus->context }, hash };

	bind_rules(&reading.rules, export);
	bool read = batches_run(corpus, &format, &reading, err);
	for (size_t i = 0; i < BOUND_COUNT; i++)
		g_free(reading.rules.bound[i]);
	g_free(reading.rules.policy);

	pvg_kiln_hash_u64(hash, reading.rows);
	*rows = reading.rows;
	*digest = pvg_sha256_finish(hash);
	return read;
}
