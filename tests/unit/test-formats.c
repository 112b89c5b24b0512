/* plugins/common against the known answers of Kiln's formats. */
#include "unit.h"

#include <sys/mman.h>

#include <provgate/formats/execution.h>
#include <provgate/formats/ingestion.h>
#include <provgate/formats/kiln.h>
#include <provgate/formats/lora.h>
#include <provgate/formats/shards.h>
#include <provgate/formats/vocabulary.h>
#include <provgate/formats/weights.h>

static pvg_context *new_context(void)
{
	const struct pvg_context_options options = { .size = sizeof options,
						     .config = "/dev/null",
						     .no_cache = true };
	pvg_context *context = NULL;

	assert_true(pvg_context_new(&context, &options, NULL));
	return context;
}

/* JSON with ' for ", and <N> for the digest that is the digit N throughout. */
static char *spell(const char *text)
{
	GString *result = g_string_new(text);

	for (int digit = '1'; digit <= '9'; digit++) {
		g_autofree char *digits = g_strnfill(64, (char)digit);
		g_autofree char *digest = g_strconcat("sha256:", digits, NULL);

		g_string_replace(result, (char[]){ '<', (char)digit, '>', 0 }, digest, 0);
	}
	return g_strdelimit(g_string_free(result, false), "'", '"');
}

static json_object *parse(const char *text)
{
	g_autofree char *json = spell(text);
	json_object *value = NULL;

	assert_true(pvg_json_parse(&value, json, strlen(json), 0, NULL));
	return value;
}

static void test_lora__content_revision_is_kilns(void **state)
{
	PVG_AUTO(pvg_context) context = new_context();
	pvg_digest weights = pvg_sha256(context, "abc", 3), config = pvg_sha256(context, "{}", 2);
	pvg_digest revision = pvg_lora_content_revision(context, &weights, 3, &config);

	assert_string_equal(PVG_DIGEST_HEX(&revision),
			    "a0c0b721e5ac7a244431248169eba2dec1a7a82429381ac0afb114be245cf550");
}

static void test_shards__a_built_manifest_has_kilns_aggregate(void **state)
{
	PVG_AUTO(pvg_context) context = new_context();
	struct pvg_shard shards[] = { { "a.safetensors", 22 }, { "b.safetensors", 11 } };

	memset(&shards[0].digest, 0x22, sizeof(pvg_digest));
	memset(&shards[1].digest, 0x11, sizeof(pvg_digest));
	PVG_AUTO(json_object) manifest = pvg_shards_manifest_new(context, shards, 2);
	assert_string_equal(
		pvg_json_string(manifest, "aggregate_sha256"),
		"sha256:813979f1d3dd938e49874427651a97344cd1af5409e75aceaa741707616cd7a5");
	assert_true(pvg_shards_manifest_check(context, manifest, NULL));
}

static void test_execution__parts_in_any_order_build_the_known_record(void **state)
{
	PVG_AUTO(pvg_context) context = new_context();
	PVG_AUTO(json_object) record = NULL;
	PVG_AUTO(json_object) parts = parse(
		"{'configuration':{'effective_environment_sha256':'<7>',"
		"'effective_server_config_sha256':'<6>'},"
		"'backend':{'device':'cpu','name':'cpu','numerical_runtime_sha256':'<1>'},"
		"'build':{'package_version':'0.4.1','target':'linux-x86_64','git_commit':null,"
		"'executable_sha256':'<2>','source_dirty':false},"
		"'model':{'model_config_sha256':'<3>','tokenizer_vocab_sha256':'<4>',"
		"'tokenizer_config_sha256':'<5>'},"
		"'precision':{'inference_dtype':'f32','training_policy':'cpu_f32_reference'},"
		"'kernels':{'versions':{'kiln-model':'0.4.1'},'compiled_features':[]}}");

	assert_true(pvg_execution_build(&record, context, parts, NULL));
	assert_string_equal(
		pvg_json_string(record, "provenance_sha256"),
		"sha256:5b63eefb3d2d92952d9d25e8d227c324b55caa22a1590f7cce2ed2e13e472438");
	assert_true(pvg_execution_check(context, record, NULL));
}

static void test_vocabulary__only_the_extended_digest_has_the_configs_tokens(void **state)
{
	PVG_AUTO(pvg_context) context = new_context();
	PVG_AUTO(json_object) config =
		parse("{'added_tokens_decoder':{'10':{'content':'a'},'9':{'content':'<s>'}}}");
	g_autofree char *text = spell("{'model':{'vocab':{'b':1,'\\u0061':0}}}");
	struct pvg_vocabulary vocabulary;

	assert_true(pvg_vocabulary_digest(&vocabulary, context, text, strlen(text), config, NULL));
	assert_int_equal(vocabulary.count, 2);
	assert_string_equal(PVG_DIGEST_HEX(&vocabulary.plain),
			    "0e7ed7c4b2c375344d31b534f7cbb119b528114f1301f09d6642801b100710ff");
	assert_string_equal(PVG_DIGEST_HEX(&vocabulary.extended),
			    "ce2bcd393fa36c73a0fd95c6cf619d139b2d4eccbe3fabd7ffa9dd05ea4060fd");
}

static void test_ingestion__a_file_is_read_without_an_object_for_each_row(void **state)
{
	PVG_AUTO(pvg_context) context = new_context();
	PVG_AUTO(pvg_ingestion) read = NULL;
	pvg_digest row;

	memset(&row, 0x11, sizeof row);
	pvg_digest corpus = pvg_ingestion_corpus_digest(context, &row, 1);
	g_autofree char *draft = g_strdup_printf(
		"{'schema':'" PVG_INGESTION_SCHEMA
		"','source':'inline','invalid_row_policy':'fail',"
		"'rows_read':1,'rows_kept':1,'rows_rejected':0,'kept_row_hashes':['<1>'],"
		"'rejected_rows':[],'kept_corpus_sha256':'%s'}",
		PVG_DIGEST_TEXT(&corpus));
	g_autofree char *text = spell(draft);
	PVG_AUTO_FD fd = memfd_create("record", MFD_CLOEXEC);
	PVG_AUTO(pvg_view) view = NULL;
	assert_true(pvg_write_all(fd, text, strlen(text), NULL));
	assert_true(pvg_view_new(&view, fd, 0, strlen(text), NULL));
	assert_true(pvg_ingestion_read(&read, context, view, NULL));
	assert_int_equal(read->count, 1);
	assert_true(pvg_digest_equal(&read->rows[0], &row));
	assert_int_equal(pvg_json_count(pvg_json_get(read->record, "kept_row_hashes")), 0);
}

static void test_kiln__text_has_no_control_character_and_no_space_at_an_end(void **state)
{
	static const char *const bad[] = { "",		 "\va",		  "a\xc2\x85",
					   "a\xc2\x9fz", "a\xe3\x80\x80", "\xc0\xaf",
					   "a\x7f" };

	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_false(pvg_kiln_is_text(bad[i], strlen(bad[i])));
	assert_false(pvg_kiln_is_text("a\0b", 3));
	assert_true(pvg_kiln_is_text("\xe2\x80\x8b a b\xe1\xa0\x8e",
				     10)); /* U+200B and U+180E are no space */
}

static void test_weights__are_known_by_name(void **state)
{
	assert_true(pvg_weights_is_weights("a/Model.GGUF") &&
		    pvg_weights_is_weights("a/" PVG_ADAPTER_CONFIG));
	assert_false(pvg_weights_is_weights("a/._model.safetensors") ||
		     pvg_weights_is_weights("a.bin/README"));
	assert_true(pvg_weights_is_pickle("optimizer.pt"));
	assert_false(pvg_weights_is_pickle("model.safetensors"));
}

UNIT_MAIN(cmocka_unit_test(test_lora__content_revision_is_kilns),
	  cmocka_unit_test(test_shards__a_built_manifest_has_kilns_aggregate),
	  cmocka_unit_test(test_execution__parts_in_any_order_build_the_known_record),
	  cmocka_unit_test(test_vocabulary__only_the_extended_digest_has_the_configs_tokens),
	  cmocka_unit_test(test_ingestion__a_file_is_read_without_an_object_for_each_row),
	  cmocka_unit_test(test_kiln__text_has_no_control_character_and_no_space_at_an_end),
	  cmocka_unit_test(test_weights__are_known_by_name))
