/* What is revoked. The home's index holds a struct revocation for each that is in force, so a gate
 * reads two keys of the log however long it is. */
#include "revocations.h"

#include <inttypes.h>
#include <string.h>

#define REVOCATION_TYPE "provgate.revocation.v1"
/* No slot has this name. */
#define INDEX_NAME "_revocations"
#define WORTH_SAVING 64

/* Open, so that a later release can add members and still share the log. */
static const struct pvg_field revocation_shape = {
	.type = PVG_OBJECT,
	.open = true,
	.fields =
		(const struct pvg_field[]){
			{ "type", PVG_STRING, .one_of = PVG_WORDS(REVOCATION_TYPE) },
			{ "sequence", PVG_U64 },
			{ "previous", PVG_DIGEST, .optional = true },
			{ "action", PVG_STRING, .one_of = PVG_WORDS("revoke", "undo") },
			{ "kind", PVG_STRING, .one_of = PVG_WORDS("release", "key") },
			{ "subject", PVG_DIGEST },
			{ "weights", PVG_ARRAY, .optional = true,
			  .each = &(const struct pvg_field){ .type = PVG_DIGEST } },
			{ "reason", PVG_STRING },
			{ "actor", PVG_STRING },
			{ "time", PVG_STRING, .check = event_check_time },
			{ NULL },
		},
};

static size_t size_of(const struct revocation *revocation)
{
	return sizeof *revocation + revocation->weights_count * sizeof(pvg_digest);
}

static void remove_records(GByteArray *records, const struct revocation *like)
{
	for (size_t at = 0; at < records->len;) {
		const struct revocation *each = (const void *)(records->data + at);
		if (each->is_key == like->is_key &&
		    pvg_digest_equal(&each->subject, &like->subject))
			g_byte_array_remove_range(records, (guint)at, (guint)size_of(each));
		else
			at += size_of(each);
	}
}

static void add_event(GByteArray *records, const log_event *event)
{
	json_object *weights = pvg_json_get(event->json, "weights");
	struct revocation revocation = { .sequence = event->sequence,
					 .is_key = pvg_json_is(event->json, "kind", "key"),
					 .weights_count = (uint32_t)pvg_json_count(weights) };
	pvg_json_digest(&revocation.subject, event->json, "subject");
	if (pvg_json_is(event->json, "action", "undo")) {
		remove_records(records, &revocation);
		return;
	}
	g_byte_array_append(records, (const uint8_t *)&revocation, sizeof revocation);
	for (size_t i = 0; i < revocation.weights_count; i++) {
		pvg_digest digest = { 0 };
		pvg_json_digest(&digest, pvg_json_at(weights, i), "");
		g_byte_array_append(records, digest.bytes, sizeof digest);
	}
}

static bool check_remembered(const revocations *self, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	if (index_check(&self->index, &error))
		return true;
	if (error->code == PVG_EINVALID)
		pvg_error_hint(&error,
			       "restore the log from a backup; if it was cut short or replaced on "
			       "purpose, remove %s",
			       self->index.path);
	return pvg_forward(err, &error);
}

/* In a bucket each event that is read again costs a request, but a reader makes no home for
 * a few. */
static bool is_worth_saving(const revocations *self)
{
	const char *home = pvg_context_home(self->log.context, NULL);
	if (self->index.unsaved >= WORTH_SAVING)
		return true;
	return home && !store_is_local(self->log.store) && g_file_test(home, G_FILE_TEST_IS_DIR);
}

bool revocations_open(revocations **out, pvg_context *context, uint32_t flags, pvg_error **err)
{
	pvg_store *store = pvg_context_store(context, err);
	if (!store)
		return false;
	PVG_AUTO(revocations) self = g_new0(revocations, 1);
	self->log = (struct event_log){ .context = context,
					.store = store,
					.prefix = "revocations/",
					.type = REVOCATION_TYPE,
					.shape = &revocation_shape,
					.title = "the log of revocations" };
	index_open(&self->index, &self->log, INDEX_NAME, add_event);

	if (flags & REVOCATIONS_REMEMBERED) {
		pvg_error_set(&self->outage, PVG_EIO, "the store cannot be reached");
	} else if (!check_remembered(self, &self->outage) ||
		   !index_update(&self->index, &self->outage)) {
		if (!(flags & REVOCATIONS_OR_REMEMBERED) ||
		    pvg_error_status(self->outage) == PVG_REFUSED)
			return pvg_forward(err, &self->outage);
	}
	if (!(flags & REVOCATIONS_READ_ONLY) || is_worth_saving(self))
		index_save(&self->index, true);
	*out = pvg_steal(&self);
	return true;
}

void revocations_free(revocations *self)
{
	if (!self)
		return;
	index_clear(&self->index);
	pvg_error_free(self->outage);
	g_free(self);
}

bool revocations_refresh(bool *moved, revocations *self, pvg_error **err)
{
	if (!log_has(moved, &self->log, self->index.head.sequence + 1, err))
		return false;
	if (*moved && !index_update(&self->index, err))
		return false;
	index_save(&self->index, true);
	return true;
}

bool revocations_walk(pvg_context *context, event_visit visit, void *data, pvg_error **err)
{
	PVG_AUTO(revocations) self = NULL;
	return revocations_open(&self, context, REVOCATIONS_REMEMBERED, err) &&
	       check_remembered(self, err) && log_walk(&self->log, NULL, visit, data, err);
}

const struct revocation *revocations_next(const revocations *self,
					  const struct revocation *previous)
{
	const GByteArray *records = self->index.records;
	const size_t at =
		previous ? (size_t)((const uint8_t *)previous - records->data) + size_of(previous)
			 : 0;
	return at < records->len ? (const void *)(records->data + at) : NULL;
}

const struct revocation *revocations_find(const revocations *self, const pvg_digest *subject,
					  bool is_key)
{
	const struct revocation *found = NULL;
	for (const struct revocation *each = NULL; (each = revocations_next(self, each));)
		if (each->is_key == is_key && pvg_digest_equal(&each->subject, subject))
			found = each;
	return found;
}

static bool has_releases(const revocations *self)
{
	for (const struct revocation *each = NULL; (each = revocations_next(self, each));)
		if (!each->is_key)
			return true;
	return false;
}

/* The digests of the target itself, its files, and all that it pins. */
static GHashTable *digests_of(pvg_target *target)
{
	GHashTable *digests = pvg_digest_table_new();
	const pvg_tree *tree = NULL;
	struct pvg_object object;
	for (size_t i = 0; pvg_target_object(&object, target, i); i++)
		if (!object.evidence)
			pvg_digest_table_add(digests, &object.digest);
	if (!pvg_target_is_stored(target)) {
		/* One file that cannot be read must not hide the others. */
		G_GNUC_UNUSED const bool whole = pvg_target_tree(&tree, target, NULL);
		size_t count = 0;
		const pvg_file *const *files = pvg_target_files(&count, target);
		for (size_t i = 0; i < count; i++)
			if (pvg_file_digest(files[i]))
				pvg_digest_table_add(digests, pvg_file_digest(files[i]));
	}
	if (pvg_target_fingerprint(target))
		pvg_digest_table_add(digests, pvg_target_fingerprint(target));
	return digests;
}

static bool holds_all_weights(GHashTable *digests, const struct revocation *revocation)
{
	for (uint32_t i = 0; i < revocation->weights_count; i++)
		if (!g_hash_table_contains(digests, &revocation->weights[i]))
			return false;
	return revocation->weights_count > 0;
}

/* A directory's files are hashed if need be. */
static const struct revocation *revocations_match(const revocations *self, pvg_target *target)
{
	if (!has_releases(self))
		return NULL;
	g_autoptr(GHashTable) digests = digests_of(target);
	const struct revocation *by_weights = NULL;
	for (const struct revocation *each = NULL; (each = revocations_next(self, each));) {
		if (each->is_key)
			continue;
		if (g_hash_table_contains(digests, &each->subject))
			return each;
		if (!by_weights && holds_all_weights(digests, each))
			by_weights = each;
	}
	return by_weights;
}

static bool open_release(pvg_target **out, pvg_context *context, const char *release,
			 pvg_error **err)
{
	const struct pvg_stored_options options = { .size = sizeof options, .prefer_mirror = true };
	struct pvg_stored id = { 0 };
	return pvg_fingerprint_parse(&id.fingerprint, release, "the log", err) &&
	       pvg_target_open_stored(out, context, &id, &options, err);
}

bool revocations_match_stored(const struct revocation **out, const revocations *self,
			      const char *release, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	*out = NULL;
	if (!release || !has_releases(self))
		return true;
	if (!open_release(&target, self->log.context, release, err))
		return false;
	*out = revocations_match(self, target);
	return true;
}

bool revocation_refuses_stored(bool *out, const struct revocation *revocation, pvg_context *context,
			       const char *release, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	if (!open_release(&target, context, release, err))
		return false;
	g_autoptr(GHashTable) digests = digests_of(target);
	*out = g_hash_table_contains(digests, &revocation->subject) ||
	       holds_all_weights(digests, revocation);
	return true;
}

static bool lists_signer(json_object *result_or_part, const char *key)
{
	json_object *signers = pvg_json_get(result_or_part, "facts/signature.signers");
	for (size_t i = 0; i < pvg_json_count(signers); i++) {
		json_object *signer = pvg_json_at(signers, i);
		g_autofree const char **authorities = pvg_json_strings(signer, "certified_by");
		if (pvg_json_is(signer, "key", key) || g_strv_contains(authorities, key))
			return true;
	}
	return false;
}

bool revocation_names_signer(const struct revocation *revocation, json_object *report)
{
	if (!revocation->is_key)
		return false;
	const char *key = PVG_DIGEST_HEX(&revocation->subject);
	json_object *results = pvg_json_get(report, "targets");
	for (size_t i = 0; i < pvg_json_count(results); i++) {
		json_object *parts = pvg_json_get(pvg_json_at(results, i), "parts");
		if (lists_signer(pvg_json_at(results, i), key))
			return true;
		for (size_t j = 0; j < pvg_json_count(parts); j++)
			if (lists_signer(pvg_json_at(parts, j), key))
				return true;
	}
	return false;
}

const struct revocation *revocations_match_signer(const revocations *self, json_object *report)
{
	for (const struct revocation *each = NULL; (each = revocations_next(self, each));)
		if (revocation_names_signer(each, report))
			return each;
	return NULL;
}

json_object *revocation_describe(const revocations *self, const struct revocation *revocation)
{
	g_auto(log_event) event = { 0 };
	if (!revocation)
		return NULL;
	if (!self->outage && log_fetch(&event, &self->log, revocation->sequence, NULL))
		return event_describe(&event);
	json_object *known = json_object_new_object();
	pvg_json_set_u64(known, "sequence", revocation->sequence);
	pvg_json_set_string(known, "kind", revocation->is_key ? "key" : "release");
	pvg_json_set_digest(known, "subject", &revocation->subject);
	return known;
}

static const char *relation(pvg_target *target, const struct revocation *revocation)
{
	const pvg_digest *own = pvg_target_fingerprint(target);
	if (own && pvg_digest_equal(own, &revocation->subject))
		return "this is";
	g_autoptr(GHashTable) digests = digests_of(target);
	if (!g_hash_table_contains(digests, &revocation->subject))
		return "this holds the weights of";
	return pvg_target_type(target) ? "this pins" : "this comes from";
}

void revocations_judge(const revocations *self, pvg_result *result, pvg_target *target)
{
	const struct revocation *revocation = revocations_match(self, target);
	if (!revocation)
		return;
	PVG_AUTO(json_object) event = revocation_describe(self, revocation);
	const char *subject = PVG_DIGEST_TEXT(&revocation->subject);
	const char *reason = pvg_json_string(event, "reason");
	g_autofree char *hint = g_strdup_printf(
		"serve another release; if the revocation was a mistake, run `provgate revoke %s "
		"--undo --reason TEXT`",
		subject);
	const struct pvg_finding finding = { .code = "revoked", .hint = hint };
	pvg_result_object(result, REVOKED_CHECK, REVOKED_RULE, &finding,
			  "%s %s, which is revoked (revocation %" PRIu64 ")%s%s",
			  relation(target, revocation), subject, revocation->sequence,
			  reason ? ": " : "", reason ? reason : "");
}
