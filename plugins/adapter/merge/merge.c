/* adapter.merge: reads the request, and takes it through the steps of merge.h. */
#include <math.h>
#include <provgate/json.h>
#include <provgate/shape.h>

#include "adapter/directory/settings.h"
#include "merge.h"
#include <provgate/formats/kiln.h>

#define MAX_SOURCES 256
#define DEFAULT_DENSITY 0.2F

static const char *const mode_names[] = { "weighted_average", "ties", "concat" };

static void merge_clear(struct merge *merge)
{
	for (size_t i = 0; i < merge->count; i++) {
		struct merge_source *source = &merge->sources[i];

		g_free(source->name);
		g_free(source->path);
		pvg_close(&source->fd);
		json_object_put(source->config);
		g_free(source->base_weights);
		pvg_safetensors_free(source->header);
	}
	g_free(merge->sources);
	g_free(merge->output_name);
	pvg_error_free(merge->conflict);
	adapter_dir_free(merge->dir);
}

/* A fault in the request itself, which no adapter is to blame for. */
static bool misuse(const char *name, pvg_error **err)
{
	pvg_error_recode(err, PVG_EUSAGE);
	return pvg_named(err, name);
}

#define refuse_request(err, ...) \
	(pvg_error_set(err, PVG_EUSAGE, __VA_ARGS__), pvg_named(err, "adapter_merge_invalid"))

/* The command line's NAME=WEIGHT, in the form of the request's `sources`. */
static bool add_terms(json_object *sources, json_object *terms, pvg_error **err)
{
	for (size_t i = 0; i < pvg_json_count(terms); i++) {
		const char *term = json_object_get_string(pvg_json_at(terms, i));
		const char *equals = strrchr(term, '=');
		char *end = NULL;
		double weight = equals ? g_ascii_strtod(equals + 1, &end) : 0;

		if (!equals || end == equals + 1 || *end)
			return pvg_fail(err, PVG_EUSAGE,
					"`%s` is not SOURCE=WEIGHT, as in support-v3=0.5", term);
		json_object *source = pvg_json_append(sources, json_object_new_object());
		pvg_json_set(source, "name",
			     json_object_new_string_len(term, (int)(equals - term)));
		pvg_json_set(source, "weight", json_object_new_double(weight));
	}
	return true;
}

/* A name with U+0000 is a string all the same: adapter_name_check() is to refuse it. */
static bool check_string(json_object *value, pvg_error **err)
{
	return json_object_is_type(value, json_type_string) ||
	       pvg_fail(err, PVG_EINVALID, "must be a string");
}

static bool decode(json_object **sources, json_object *input, pvg_error **err)
{
	static const struct pvg_field source_fields[] = {
		{ "name", PVG_ANY, .check = check_string }, { "weight", PVG_NUMBER }, { 0 }
	};
	static const struct pvg_field source = { .type = PVG_OBJECT,
						 .open = true,
						 .fields = source_fields };
	static const struct pvg_field fields[] = {
		{ "sources", PVG_ARRAY, .each = &source },
		{ "density", PVG_NUMBER, .optional = true },
		{ 0 },
	};
	static const struct pvg_field shape = { .type = PVG_OBJECT, .fields = fields };
	PVG_AUTO(json_object) request = json_object_new_object();
	json_object *terms = pvg_json_get(input, "terms");

	if (pvg_json_count(terms) && pvg_json_get(input, "sources"))
		return pvg_fail(err, PVG_EUSAGE, "give SOURCE=WEIGHT or --sources, not both");
	*sources = pvg_json_count(terms) ? json_object_new_array()
					 : json_object_get(pvg_json_get(input, "sources"));
	pvg_json_set(request, "sources", json_object_get(*sources));
	pvg_json_set(request, "density", json_object_get(pvg_json_get(input, "density")));
	return add_terms(*sources, terms, err) && pvg_shape_check(request, &shape, err);
}

static bool read_mode(struct merge *merge, json_object *input, pvg_error **err)
{
	json_object *density = pvg_json_get(input, "density");

	while (pvg_json_get(input, "mode") && !pvg_json_is(input, "mode", mode_names[merge->mode]))
		if (merge->mode++ == MERGE_CONCAT)
			return refuse_request(err,
					      "the mode must be weighted_average, ties or concat");
	if (density && merge->mode != MERGE_TIES)
		return refuse_request(err, "only the mode ties takes a density");
	merge->density = density ? (float)json_object_get_double(density) : DEFAULT_DENSITY;
	return (merge->density > 0 && merge->density <= 1) ||
	       refuse_request(err, "the density must be above 0 and at most 1");
}

static bool add_source(struct merge *merge, json_object *entry, pvg_error **err)
{
	const char *name = pvg_json_string(entry, "name");
	float weight = (float)json_object_get_double(pvg_json_get(entry, "weight"));

	if (!adapter_name_check(name, err))
		return false;
	if (!isfinite(weight))
		return refuse_request(err, "the weight of \"%s\" is not finite as an f32", name);
	for (size_t i = 0; i < merge->count; i++)
		if (g_str_equal(merge->sources[i].name, name))
			return refuse_request(
				err, "\"%s\" is among the sources twice; give it once", name);
	merge->sources[merge->count++] =
		(struct merge_source){ .name = g_strdup(name), .weight = weight, .fd = -1 };
	return true;
}

static bool read_request(struct merge *merge, json_object *input, pvg_error **err)
{
	const char *output_name = pvg_json_string(input, "output_name");
	PVG_AUTO(json_object) sources = NULL;

	if (!decode(&sources, input, err))
		return misuse("invalid_request", err);
	if (!read_mode(merge, input, err))
		return false;
	size_t count = pvg_json_count(sources);
	if (count == 0 || count > MAX_SOURCES)
		return refuse_request(err, "a merge takes from 1 to %d sources", MAX_SOURCES);
	merge->output_name = output_name ? pvg_kiln_trimmed(output_name) : NULL;
	if (!adapter_name_check(merge->output_name, err))
		return misuse("adapter_merge_bad_name", err);
	merge->sources = g_new(struct merge_source, count);
	for (size_t i = 0; i < count; i++)
		if (!add_source(merge, pvg_json_at(sources, i), err))
			return false;
	return true;
}

/* So that 0.7 prints as 0.7, and not as the double that equals its f32. */
static json_object *json_float(float value)
{
	char text[PVG_NUMBER_SIZE];

	pvg_format_float(text, value);
	return json_object_new_double(g_ascii_strtod(text, NULL));
}

static void describe(json_object *out, const struct merge *merge, bool revisions)
{
	pvg_json_set_string(out, "mode", mode_names[merge->mode]);
	json_object *sources = pvg_json_set(out, "sources", json_object_new_array());

	for (size_t i = 0; i < merge->count; i++) {
		const struct merge_source *source = &merge->sources[i];
		json_object *entry = pvg_json_append(sources, json_object_new_object());

		pvg_json_set_string(entry, "name", source->name);
		pvg_json_set(entry, "weight", json_float(source->weight));
		if (revisions)
			pvg_json_set_string(entry, "content_revision",
					    PVG_DIGEST_HEX(&source->revision));
	}
}

static bool build(struct merge *merge, pvg_error **err)
{
	PVG_AUTO(json_object) origin = json_object_new_object();
	PVG_AUTO(adapter_staging) staging = NULL;

	if (!adapter_dir_check_free(merge->dir, merge->output_name, err) ||
	    !merge_open_sources(merge, err) || !merge_fit(merge, err) ||
	    !adapter_dir_stage(&staging, merge->dir, ".merge-tmp-", err) ||
	    !merge_write_config(merge, staging->path, err) ||
	    !merge_write_weights(merge, staging, err) || !merge_check_unchanged(merge, err))
		return false;
	pvg_json_set_string(origin, "kind", "merge");
	describe(origin, merge, true);
	pvg_json_set(origin, "density",
		     merge->mode == MERGE_TIES ? json_float(merge->density) : NULL);
	if (merge->base_weights)
		pvg_json_set_string(origin, "base_weights", merge->base_weights);
	if (merge->conflict)
		pvg_json_set_string(origin, "conflict", merge->conflict->message);
	return adapter_dir_publish(merge->dir, staging, merge->output_name, origin, err);
}

static bool run_merge(struct pvg_call *call, pvg_error **err)
{
	__attribute__((cleanup(merge_clear))) struct merge merge = { 0 };

	if (!read_request(&merge, call->input, err) || !adapter_dir_open(&merge.dir, call, err))
		return false;
	if (!build(&merge, err)) {
		if (!g_strcmp0((*err)->name, "adapter_already_exists"))
			pvg_error_name(err, "adapter_merge_output_exists");
		if (!(*err)->name)
			pvg_error_name(err, "adapter_merge_failed");
		return false;
	}
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "status", "merged");
	pvg_json_set_string(call->output, "output_name", merge.output_name);
	describe(call->output, &merge, false);
	pvg_json_set_u64(call->output, "num_tensors", merge.sources->header->count);
	/* Kiln's reply has no room for it, so the route sends it as a header. */
	json_object *notes = call->remote ? call->head : call->output;
	if (merge.conflict && notes)
		pvg_json_set_string(notes, "conflict", merge.conflict->message);
	return true;
}

static void print_merge(const struct pvg_printer *printer, json_object *output)
{
	if (!printer->quiet)
		pvg_print_line(printer, "merged %s: %s tensors by %s",
			       pvg_json_string(output, "output_name"),
			       json_object_get_string(pvg_json_get(output, "num_tensors")),
			       pvg_json_string(output, "mode"));
	if (pvg_json_string(output, "conflict"))
		pvg_print_line(printer, "it will not load: %s",
			       pvg_json_string(output, "conflict"));
}

const struct pvg_operation adapter_merge_operation = {
	.size = sizeof adapter_merge_operation,
	.name = "adapter.merge",
	.summary = "Verify installed adapters and merge them into a new one",
	.example = "provgate adapter merge blend support-v3=0.7 sales-v1=0.3 --mode concat",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("output_name", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "NAME", .help = "the name to install the result under"),
		PVG_PARAMETER("terms", PVG_LIST, .positional = true, .local = true,
			      .metavar = "SOURCE=WEIGHT",
			      .help = "an installed adapter and its weight"),
		PVG_PARAMETER("sources", PVG_VALUE, .metavar = "JSON",
			      .help = "the same as [{\"name\": ..., \"weight\": ...}, ...]"),
		PVG_PARAMETER("mode", PVG_TEXT, .metavar = "MODE",
			      .help = "weighted_average (the default), ties or concat"),
		PVG_PARAMETER("density", PVG_VALUE, .metavar = "FRACTION",
			      .help = "for ties: how much of each tensor to keep; 0.2 by default"),
		SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_merge }),
	.run = run_merge,
};
