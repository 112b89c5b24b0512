/* `fingerprint`: the name that the store would give a document or a directory. */
#include "files.h"

static bool fingerprint_tree(pvg_digest *out, const struct pvg_call *call, const char *path,
			     const struct pvg_sink *sink, pvg_error **err)
{
	g_auto(GStrv) globs = files_excludes(call, err);
	if (!globs)
		return false;
	const char *const *exclude = (const char *const *)globs;
	const struct pvg_target_options options = { .size = sizeof options, .exclude = exclude };
	PVG_AUTO(pvg_target) target = NULL;
	const pvg_tree *tree = NULL;
	if (!pvg_target_open(&target, call->context, path, &options, err) ||
	    !pvg_target_tree(&tree, target, err))
		return false;
	*out = tree->fingerprint;
	return !sink || sink->write(sink->data, tree->text, tree->length, err);
}

/* The first pass keeps a document that fails halfway from being half printed. */
static bool fingerprint_document(pvg_digest *out, const struct pvg_call *call, const char *path,
				 const struct pvg_sink *sink, pvg_error **err)
{
	return pvg_document_fingerprint(out, call->context, path, NULL, err) &&
	       (!sink || pvg_document_fingerprint(out, call->context, path, sink, err));
}

static bool run_fingerprint(struct pvg_call *call, pvg_error **err)
{
	const char *path = pvg_json_string(call->input, "path");
	const struct pvg_sink *sink = pvg_json_true(call->input, "canonical") ? call->out : NULL;
	const bool is_document = !pvg_json_true(call->input, "tree") && pvg_is_document(path) &&
				 g_file_test(path, G_FILE_TEST_IS_REGULAR);
	pvg_digest fingerprint;
	if (!(is_document ? fingerprint_document : fingerprint_tree)(&fingerprint, call, path, sink,
								     err))
		return false;
	if (sink)
		return true;
	call->output = json_object_new_object();
	pvg_json_set_digest(call->output, "fingerprint", &fingerprint);
	return true;
}

static const struct pvg_operation fingerprint = {
	.size = sizeof fingerprint,
	.name = "fingerprint",
	.summary = "Print the fingerprint of a document or a directory",
	.example = "provgate fingerprint run.yaml",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("path", PVG_TEXT, .positional = true, .required = true, .local = true,
			      .metavar = "PATH",
			      .help = "a .json, .yaml or .yml document, or any target"),
		PVG_PARAMETER("canonical", PVG_FLAG, .help = "print the canonical bytes instead"),
		PVG_PARAMETER("tree", PVG_FLAG,
			      .help = "take a document as a tree of one file, as verify does"),
		FILES_EXCLUDE_PARAMETERS),
	.formats = PVG_FORMATS({ "text", pvg_print_fingerprint }),
	.run = run_fingerprint,
};

PVG_PLUGIN(.description = "prints fingerprints", .operations = PVG_OPERATIONS(&fingerprint));
