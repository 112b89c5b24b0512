/* `provgate sign DIR`: writes model.sig, or joins those who have signed the same files. */
#include "sign.h"

#include <provgate/formats/base-model.h>
#include <provgate/gate.h>
#include <string.h>

#define KEEP_BOTH_HINT                                                                             \
	"to keep both, give --output FILE, or run `provgate store add` and sign the fingerprint; " \
	"--replace drops the other signature"

typedef struct signing {
	pvg_context *context;
	const signer *who;
	const char *name; /* of the target */
	bool replace;
	GStrv exclude;
	char *path; /* of the signature */
	int lock;
	pvg_target *target;
	const pvg_tree *tree;
	json_object *base_model;   /* its shard manifest, if it is to be recorded */
	struct signature *earlier; /* NULL if there is none */
} signing;

static void signing_clear(signing *self)
{
	signature_free(self->earlier);
	json_object_put(self->base_model);
	pvg_target_free(self->target);
	pvg_close(&self->lock);
	g_free(self->path);
	g_strfreev(self->exclude);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(signing, signing_clear)

static bool read_excludes(signing *self, json_object *input, pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	if (!pvg_policy_load(&policy, self->context, pvg_json_string(input, "policy"), err))
		return false;
	g_autoptr(GStrvBuilder) globs = g_strv_builder_new();
	g_autofree const char **given = pvg_json_strings(input, "exclude");
	g_strv_builder_addv(globs, given);
	g_strv_builder_addv(globs, (const char **)pvg_policy_exclude(policy));
	self->exclude = g_strv_builder_end(globs);
	return true;
}

/* Inside the directory, a signature under another name would be an unsigned file of it. */
static bool check_output(const signing *self, const char *place, pvg_error **err)
{
	g_autofree char *real_place = realpath(place, NULL), *root = realpath(self->name, NULL);
	if (!real_place || !root)
		return pvg_fail(err, PVG_EUSAGE, "cannot write into %s: %m", place);
	g_autofree char *base = g_path_get_basename(self->path);
	g_autofree char *real = g_build_filename(real_place, base, NULL);
	size_t length = strlen(root);
	if (!g_str_has_prefix(real, root) || (real[length] && real[length] != '/'))
		return true;
	if (real[length] && pvg_tree_leaves_out(real + length + 1))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "the signature %s would be part of what it signs",
		      self->path);
	return pvg_hint(err, "write it elsewhere, or leave --output out to get " SIGNATURE_FILE);
}

static bool open_target(signing *self, const char *output, pvg_error **err)
{
	const char *name = self->name;
	bool directory = g_file_test(name, G_FILE_TEST_IS_DIR);
	if (!directory && !g_file_test(name, G_FILE_TEST_IS_REGULAR)) {
		pvg_error_set(err, PVG_EUSAGE, "%s is not a directory or a file on this machine",
			      name);
		return pvg_hint(err, "for a stored release, give its fingerprint with `sha256:`, "
				     "as `provgate store list` shows it");
	}
	g_autofree char *last = g_path_get_basename(name);
	if (!directory && g_str_equal(last, SIGNATURE_FILE))
		return pvg_fail(err, PVG_EUSAGE, "%s is a signature; sign its directory", name);
	g_autofree char *place =
		directory && !output ? g_strdup(name) : g_path_get_dirname(output ? output : name);
	self->path = output ? g_strdup(output) : g_build_filename(place, SIGNATURE_FILE, NULL);
	if (output && !check_output(self, place, err))
		return false;

	struct pvg_target_options options = { .size = sizeof options,
					      .exclude = (const char *const *)self->exclude };
	/* Without the lock, one of two who sign at once would overwrite the other. */
	if (!pvg_lock(&self->lock, place, false, err) ||
	    !pvg_target_open(&self->target, self->context, name, &options, err))
		return false;
	if (directory || pvg_target_is_file(self->target))
		return true;
	pvg_error_set(err, PVG_EUSAGE, "%s is an archive", name);
	return pvg_hint(err, "sign the directory, then pack it with its " SIGNATURE_FILE);
}

static match match_earlier(const signing *self)
{
	return match_of(self->earlier->model, self->target, pvg_target_is_file(self->target));
}

/* A file's signature lies beside it, where that of its directory or its neighbour may be. */
static bool check_place_is_free(const signing *self, const match *files, pvg_error **err)
{
	if (self->replace || !pvg_target_is_file(self->target))
		return true;
	g_autofree char *name = compose_subject_name(self->target);
	json_object *subjects = pvg_json_get(files->statement->outline, "subject");
	if (files->single && pvg_json_is(pvg_json_at(subjects, 0), "name", name))
		return true;
	pvg_error_set(err, PVG_EEXISTS, "%s is the signature of something else", self->path);
	return pvg_hint(err, "sign the whole directory, or give --output FILE or --replace");
}

static bool read_earlier(signing *self, pvg_error **err)
{
	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	g_autoptr(GPtrArray) found = NULL;
	if (pvg_output_is_stream(self->path))
		return true;
	if (!pvg_view_open(&view, self->path, MAX_SIGNATURE_SIZE, &error) ||
	    !signatures_read(&found, NULL, self->context, view, true, &error)) {
		if (error->code == PVG_EIO)
			return pvg_forward(err, &error);
		if (error->code == PVG_ENOTFOUND || self->replace || (view && view->length == 0))
			return true;
		/* It may be a good signature in a form that only another program reads. */
		pvg_error_set(err, PVG_EEXISTS,
			      "%s cannot be joined, and signing would destroy it: %s", self->path,
			      error->message);
		return pvg_hint(err, KEEP_BOTH_HINT);
	}

	self->earlier = g_ptr_array_steal_index(found, 0);
	if (!self->earlier->model && !self->replace) {
		pvg_error_set(err, PVG_EEXISTS,
			      "%s is the signature of a fingerprint, and signing would destroy it",
			      self->path);
		return pvg_hint(err, KEEP_BOTH_HINT);
	}
	if (!self->earlier->model)
		return true;
	g_auto(match) files = match_earlier(self);
	for (struct listed_file listed = { 0 }; match_next(&files, &listed);)
		if (listed.whole && match_is_present(&listed))
			oms_offer_hints(files.statement, &listed.digest, listed.file);
	return check_place_is_free(self, &files, err);
}

static bool hash_files(signing *self, json_object *input, pvg_error **err)
{
	size_t count;
	const pvg_file *const *files = pvg_target_files(&count, self->target);
	if (!pvg_gate_check_recordable(NULL, self->target, pvg_json_string(input, "policy"), err) ||
	    !pvg_target_tree(&self->tree, self->target, err))
		return false;

	for (size_t i = 0; i < count; i++) {
		if (!pvg_digest_equal(pvg_file_digest(files[i]), &self->who->key_file))
			continue;
		pvg_error_set(err, PVG_EUSAGE, "is the private key, and would ship with the model");
		pvg_error_hint(err, "move it out of the directory");
		return pvg_locate(err, files[i]->path, 0);
	}
	return true;
}

/* The signature of one file lists it as `.`, and lies where that of its directory would. */
static bool is_of_one_file(const signing *self)
{
	return !pvg_target_is_file(self->target) &&
	       g_str_equal(oms_part_at(self->earlier->model, 0)->path, OMS_SINGLE_FILE);
}

/* That file has no path in the signature, so it may be any of the directory's. */
static bool is_one_file_gone(bool *out, const signing *self, pvg_error **err)
{
	json_object *subjects = pvg_json_get(self->earlier->model->outline, "subject");
	const char *name = pvg_json_string(pvg_json_at(subjects, 0), "name");
	*out = !name || !pvg_path_excluded(name, (const char *const *)self->exclude);

	size_t count;
	const pvg_file *const *present = pvg_target_files(&count, self->target);
	for (size_t i = 0; *out && i < count; i++) {
		g_auto(match) file = { self->earlier->model, self->target, present[i] };
		struct listed_file listed = { 0 };
		if (!match_hash_parts(&file, err))
			return false;
		*out = !match_next(&file, &listed) || !match_is_unchanged(&file, &listed);
	}
	return true;
}

/* Whether a file that the earlier signature lists has changed or gone, so that it is worth nothing.
 * What this signer excludes is left aside: a verifier may exclude it too. */
static bool is_outdated(bool *out, const signing *self, pvg_error **err)
{
	if (is_of_one_file(self))
		return is_one_file_gone(out, self, err);
	g_auto(match) files = match_earlier(self);
	if (!match_hash_parts(&files, err))
		return false;
	*out = false;
	for (struct listed_file listed = { 0 }; !*out && match_next(&files, &listed);)
		if (!pvg_path_excluded(listed.path, (const char *const *)self->exclude))
			*out = !match_is_unchanged(&files, &listed);
	return true;
}

/* To join a statement is to sign exactly what it lists, and to agree that the paths which it
 * ignores may hold anything. */
static bool check_can_join(const signing *self, pvg_error **err)
{
	const char *const *exclude = (const char *const *)self->exclude;
	json_object *parts = self->earlier->bundle.parts;
	if (pvg_json_true(parts, "keyless") || pvg_json_get(parts, "entries")) {
		pvg_error_set(err, PVG_EEXISTS,
			      "%s is a keyless or logged signature of these files, which cannot "
			      "take a second signer",
			      self->path);
		return pvg_hint(err, KEEP_BOTH_HINT);
	}

	if (is_of_one_file(self)) {
		pvg_error_set(err, PVG_EEXISTS, "others signed one of these files alone in %s",
			      self->path);
		return pvg_hint(err, KEEP_BOTH_HINT);
	}

	const char *base = pvg_json_string(self->base_model, "aggregate_sha256");
	if (base && !pvg_json_is(self->earlier->model->base_model, "aggregate_sha256", base)) {
		pvg_error_set(err, PVG_EEXISTS, "others signed %s without this base model",
			      self->path);
		return pvg_hint(err, "join them without --with; " KEEP_BOTH_HINT);
	}

	g_auto(match) files = match_earlier(self);
	g_autoptr(GHashTable) signed_paths = g_hash_table_new(g_str_hash, g_str_equal);
	for (struct listed_file listed = { 0 }; match_next(&files, &listed);) {
		g_hash_table_add(signed_paths, (void *)listed.path);
		if (listed.file)
			continue;
		pvg_error_set(err, PVG_EEXISTS, "others signed \"%s\" in %s, and you exclude it",
			      listed.path, self->path);
		return pvg_hint(err, "join them without excluding it; " KEEP_BOTH_HINT);
	}
	for (size_t i = 0; i < self->tree->count; i++) {
		const char *path = self->tree->entries[i].path;
		if (g_hash_table_contains(signed_paths, path))
			continue;
		pvg_error_set(err, PVG_EEXISTS, "others signed %s without \"%s\"", self->path,
			      path);
		return pvg_hint(err, "join them by leaving it out with --exclude; " KEEP_BOTH_HINT);
	}

	g_autoptr(GList) ignored = g_hash_table_get_keys(files.statement->ignored);
	for (const GList *each = ignored; each; each = each->next) {
		const char *path = each->data;
		if (pvg_tree_leaves_out(path) || pvg_path_excluded(path, exclude))
			continue;
		pvg_error_set(err, PVG_EINVALID, "%s lets \"%s\" hold anything", self->path, path);
		return pvg_hint(err, "agree to that with --exclude, or drop the other signatures "
				     "with --replace");
	}
	return true;
}

/* Signing again replaces one's own signature, unless a log's record of it would be lost. */
static size_t count_others(const signing *self)
{
	if (!self->earlier)
		return 0;
	PVG_AUTO(json_object) others = compose_others(self->who, &self->earlier->bundle);
	json_object *parts = self->earlier->bundle.parts;
	bool logged = pvg_json_true(parts, "keyless") || pvg_json_get(parts, "entries");
	return MAX(pvg_json_count(others), (size_t)logged);
}

bool sign_directory(struct pvg_call *call, const signer *who, pvg_error **err)
{
	const char *output = pvg_json_string(call->input, "output");
	g_auto(signing) self = { .context = call->context,
				 .who = who,
				 .name = pvg_json_string(call->input, "target"),
				 .replace = pvg_json_true(call->input, "replace"),
				 .lock = -1 };
	if (!read_excludes(&self, call->input, err) || !open_target(&self, output, err) ||
	    !read_earlier(&self, err) || !hash_files(&self, call->input, err))
		return false;

	if (!pvg_base_model_record(&self.base_model, call, (const char *const *)self.exclude, err))
		return false;

	size_t others = count_others(&self);
	bool drop = others == 0 || self.replace;
	if (!drop && !is_outdated(&drop, &self, err)) {
		pvg_error_hint(err, KEEP_BOTH_HINT);
		return pvg_locate(err, self.path, 0);
	}
	if (!drop && !check_can_join(&self, err))
		return false;

	const sigstore_bundle *joined = drop ? NULL : &self.earlier->bundle;
	g_autoptr(GBytes) payload = joined ? g_bytes_ref(joined->payload)
					   : compose_statement(self.target, self.base_model);
	g_autoptr(GBytes) text = NULL;
	if (!compose_bundle(&text, who, payload, joined, err) ||
	    !(output ? pvg_write_output : pvg_write_file)(self.path, g_bytes_get_data(text, NULL),
							  g_bytes_get_size(text), err))
		return false;

	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "signature", self.path);
	pvg_json_set_digest(call->output, "fingerprint", &self.tree->fingerprint);
	pvg_json_set_u64(call->output, "files", self.tree->count);
	pvg_json_set_u64(call->output, "kept", drop ? 0 : others);
	pvg_json_set_u64(call->output, "dropped", drop ? others : 0);
	return true;
}
