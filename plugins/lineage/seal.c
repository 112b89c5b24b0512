/* Reads `lineage.json`. */
#include "seal.h"

#include "fields.h"
#include <glib.h>
#include <string.h>

#define MAX_FIELDS 7
#define MAX_SIZE (16 << 20)
#define NOWHERE SEAL_MEMBERS

/* One of the file's three objects, and where each of its strings is kept. */
struct part {
	struct field fields[MAX_FIELDS + 1];
	enum seal_member kept_as[MAX_FIELDS];
	const struct part *inner[MAX_FIELDS];
};

static const struct part base_model = {
	{ FIELD("id", PVG_STRING), FIELD("revision", PVG_STRING, .optional = true),
	  FIELD("config_digest", PVG_STRING, .optional = true) },
	{ BASE_ID, BASE_REVISION, BASE_CONFIG_DIGEST },
};

static const struct part parent_lora = {
	{ FIELD("name", PVG_STRING), FIELD("replay_hash", PVG_STRING) },
	{ PARENT_NAME, PARENT_HASH },
};

static const struct part top = {
	{ FIELD("base_model", PVG_OBJECT), FIELD("parent_lora", PVG_OBJECT, .optional = true),
	  FIELD("schema_version", PVG_U64, .max = UINT32_MAX), FIELD("adapter_name", PVG_STRING),
	  FIELD("kiln_commit", PVG_STRING), FIELD("created_at", PVG_STRING),
	  FIELD("replay_hash", PVG_STRING) },
	{ NOWHERE, NOWHERE, NOWHERE, ADAPTER_NAME, KILN_COMMIT, CREATED_AT, REPLAY_HASH },
	{ &base_model, &parent_lora },
};

static void keep(struct seal *seal, enum seal_member member, const struct found *found,
		 const char *start)
{
	const struct pvg_token string = found_string(found);
	struct text *text = &seal->texts[member];

	text->bytes = g_malloc(string.length + 1);
	text->length = pvg_token_decode(text->bytes, &string);
	text->bytes[text->length] = '\0';
	seal->lines[member] = found_line(found, start);
	if (member == REPLAY_HASH) {
		seal->hash_from = found->value.text - start;
		seal->hash_to = seal->hash_from + found->value.length;
	}
}

static bool read_part(struct seal *seal, const struct part *part, const char *start,
		      struct pvg_scanner *scanner, pvg_error **err)
{
	struct found found[MAX_FIELDS];

	if (!fields_find(found, part->fields, scanner, false, err))
		return false;
	for (size_t i = 0; part->fields[i].name; i++) {
		if (!field_check(&found[i], &part->fields[i], err))
			return pvg_locate(err, NULL, found_line(&found[i], start));
		if (!found_present(&found[i]))
			continue;
		if (part->kept_as[i] != NOWHERE)
			keep(seal, part->kept_as[i], &found[i], start);

		struct pvg_scanner inside = found_scanner(&found[i]);
		if (part->inner[i] && !read_part(seal, part->inner[i], start, &inside, err)) {
			pvg_error_prefix(err, "%s: ", part->fields[i].name);
			return pvg_locate(err, NULL, found_line(&found[i], start));
		}
	}
	return true;
}

bool seal_read(struct seal *seal, const pvg_view *file, pvg_error **err)
{
	struct pvg_scanner scanner;

	if (file->length > MAX_SIZE)
		return pvg_fail(err, PVG_EINVALID, "is larger than the limit of %d MiB",
				MAX_SIZE >> 20);
	pvg_scanner_init(&scanner, file->bytes, file->length);
	return read_part(seal, &top, file->bytes, &scanner, err) &&
	       pvg_scanner_finish(&scanner, err);
}

void seal_clear(struct seal *seal)
{
	for (size_t i = 0; i < SEAL_MEMBERS; i++)
		g_free(seal->texts[i].bytes);
	*seal = (struct seal){ 0 };
}

pvg_hash *seal_hash_new(const struct seal *seal, pvg_context *context)
{
	pvg_hash *hash = pvg_sha256_new(context);

	for (const struct text *text = &seal->texts[PARENT_HASH]; text < seal->texts + SEAL_MEMBERS;
	     text++)
		pvg_hash_update(hash, text->bytes ? text->bytes : "", text->length + 1);
	return hash;
}

bool text_equals(const struct text *text, const char *bytes, size_t length)
{
	return text->bytes && text->length == length && memcmp(text->bytes, bytes, length) == 0;
}

json_object *text_json(const struct text *text)
{
	return text->bytes ? json_object_new_string_len(text->bytes, (int)text->length) : NULL;
}
