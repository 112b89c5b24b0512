/* `provgate bom`: runs the verifiers, and writes the document around the model and its files. */
#include "bom.h"

#include <string.h>

json_object *object_at(json_object *parent, const char *name)
{
	json_object *member = pvg_json_get(parent, name);
	return member ? member : pvg_json_set(parent, name, json_object_new_object());
}

json_object *array_at(json_object *parent, const char *name)
{
	json_object *member = pvg_json_get(parent, name);
	return member ? member : pvg_json_set(parent, name, json_object_new_array());
}

json_object *add_element(json_object *parent, const char *name)
{
	return pvg_json_append(array_at(parent, name), json_object_new_object());
}

void add_hash(json_object *component, const pvg_digest *digest)
{
	json_object *hash = add_element(component, "hashes");
	pvg_json_set_string(hash, "alg", "SHA-256");
	pvg_json_set_string(hash, "content", PVG_DIGEST_HEX(digest));
}

void add_property(json_object *component, const char *name, json_object *value)
{
	if (!value || json_object_is_type(value, json_type_object) ||
	    json_object_is_type(value, json_type_array))
		return;
	g_autofree char *full_name = g_strconcat("provgate:", name, NULL);
	g_autofree char *printed = pvg_json_print(NULL, value, 0);
	const char *text = pvg_json_string(value, "");
	json_object *property = add_element(component, "properties");
	pvg_json_set_string(property, "name", full_name);
	pvg_json_set_string(property, "value", text ? text : printed);
}

const char **fact_strings(json_object *facts, const char *name)
{
	const char *one = pvg_json_string(facts, name);
	return one ? g_memdup2(PVG_WORDS(one), 2 * sizeof one) : pvg_json_strings(facts, name);
}

static void add_file(json_object *bom, const char *path, const pvg_digest *digest, uint64_t size)
{
	json_object *file = add_element(bom, "components");
	g_autofree char *reference = g_strconcat("file:", path, NULL);
	PVG_AUTO(json_object) bytes = json_object_new_uint64(size);
	pvg_json_set_string(file, "type", "file");
	pvg_json_set_string(file, "bom-ref", reference);
	pvg_json_set_string(file, "name", path);
	add_hash(file, digest);
	add_property(file, "size", bytes);
	json_object *of_model = pvg_json_at(pvg_json_get(bom, "dependencies"), 0);
	pvg_json_append(array_at(of_model, "dependsOn"), json_object_new_string(reference));
}

/* The files of a tree, or what a container would serve. */
static bool add_files(json_object *bom, pvg_target *target, pvg_error **err)
{
	struct pvg_object object;
	const pvg_tree *tree;
	if (pvg_target_type(target)) {
		for (size_t i = 0; pvg_target_object(&object, target, i); i++)
			if (object.served)
				add_file(bom, object.place, &object.digest,
					 object.derived ? strlen(object.derived) : object.size);
		if (!pvg_json_get(bom, "components"))
			return pvg_fail(err, PVG_EUSAGE, "%s is a %s, which holds no model",
					pvg_target_name(target), pvg_target_type(target));
		return true;
	}
	if (!pvg_target_tree(&tree, target, err))
		return false;
	for (size_t i = 0; i < tree->count; i++)
		add_file(bom, tree->entries[i].path, &tree->entries[i].digest,
			 tree->entries[i].size);
	return true;
}

/* A bill that repeated evidence which is known to be false would mislead its reader. */
static bool gather_facts(json_object **out, pvg_target *target, const pvg_policy *policy,
			 const struct pvg_gate_options *options, pvg_error **err)
{
	PVG_AUTO(pvg_result) result = NULL;
	if (!pvg_gate_check(&result, target, policy, options, err))
		return false;
	if (pvg_result_status(result) != PVG_OK) {
		g_autofree char *summary = pvg_result_summary(result);
		pvg_error_set(err,
			      pvg_result_status(result) == PVG_REFUSED ? PVG_EINVALID : PVG_EIO,
			      "%s does not pass: %s", pvg_target_name(target), summary);
		return pvg_hint(err, "`provgate verify` says more; to describe it as it is, give a "
				     "--policy in which that check is advisory");
	}
	/* Where parts differ, the first speaks: the target itself, or a bundle's checkpoint. */
	size_t count;
	const struct pvg_result_part *const *parts = pvg_result_parts(&count, result);
	*out = json_object_new_object();
	for (size_t i = 0; i < count; i++) {
		json_object_object_foreach(parts[i]->facts, name, value) {
			if (!pvg_json_get(*out, name))
				pvg_json_set(*out, name, json_object_get(value));
		}
	}
	return true;
}

static char *name_of(const pvg_target *target, json_object *input, json_object *facts)
{
	const char *name = pvg_json_string(input, "name");
	if (!name)
		name = pvg_json_string(facts, "adapter.name");
	if (!name)
		name = pvg_json_string(facts, "source.repository");
	if (!name && pvg_target_is_stored(target))
		return g_strdup(PVG_DIGEST_TEXT(pvg_target_fingerprint(target)));
	g_autofree char *whole = g_canonicalize_filename(pvg_target_name(target), NULL);
	g_autofree char *last = g_path_get_basename(whole);
	return g_utf8_make_valid(name ? name : last, -1);
}

/* A UUID of version 8 from the content, so that one release always gives the same document. */
static void set_serial_number(json_object *bom, pvg_context *context)
{
	size_t length;
	g_autofree char *text = pvg_json_print(&length, bom, 0);
	pvg_digest digest = pvg_sha256(context, text, length);
	digest.bytes[6] = (digest.bytes[6] & 0x0f) | 0x80;
	digest.bytes[8] = (digest.bytes[8] & 0x3f) | 0x80;
	const char *hex = PVG_DIGEST_HEX(&digest);
	g_autofree char *uuid = g_strdup_printf("urn:uuid:%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8,
						hex + 12, hex + 16, hex + 20);
	pvg_json_set_string(bom, "serialNumber", uuid);
}

static bool compose(json_object *bom, pvg_target *target, json_object *input, json_object *facts,
		    pvg_error **err)
{
	pvg_json_set_string(bom, "$schema", "http://cyclonedx.org/schema/bom-1.6.schema.json");
	pvg_json_set_string(bom, "bomFormat", "CycloneDX");
	pvg_json_set_string(bom, "specVersion", "1.6");
	pvg_json_set_string(bom, "serialNumber", "");
	pvg_json_set_u64(bom, "version", 1);
	json_object *metadata = object_at(bom, "metadata");
	json_object *tool = add_element(object_at(metadata, "tools"), "components");
	pvg_json_set_string(tool, "type", "application");
	pvg_json_set_string(tool, "name", "provgate");
	pvg_json_set_string(tool, "version", pvg_version());
	pvg_json_set_string(add_element(bom, "dependencies"), "ref", "model");
	if (!add_files(bom, target, err))
		return false;

	json_object *model = object_at(metadata, "component");
	g_autofree char *name = name_of(target, input, facts);
	pvg_json_set_string(model, "type", "machine-learning-model");
	pvg_json_set_string(model, "bom-ref", "model");
	pvg_json_set_string(model, "name", name);
	pvg_json_set_digest(model, "version", pvg_target_fingerprint(target));
	add_hash(model, pvg_target_fingerprint(target));
	describe_licenses(model, facts);
	describe_model(model, facts);
	if (!describe_metrics(model, facts, target, err))
		return false;
	set_serial_number(bom, pvg_target_context(target));
	return true;
}

static char *print_document(size_t *length, json_object *bom)
{
	char *text = pvg_json_print(length, bom, PVG_JSON_PRETTY | PVG_JSON_SAFE);
	text[(*length)++] = '\n';
	return text;
}

static bool run(struct pvg_call *call, pvg_error **err)
{
	const char *name = pvg_json_string(call->input, "target");
	const char *policy_name = pvg_json_string(call->input, "policy");
	PVG_AUTO(pvg_policy) policy = NULL;
	PVG_AUTO(pvg_gate_request) request = NULL;
	PVG_AUTO(pvg_target) target = NULL;
	if (!pvg_call_may_name(call, name, err) ||
	    !pvg_policy_load(&policy, call->context, policy_name ? policy_name : "default", err) ||
	    !pvg_gate_request_new(&request, policy, call, err) ||
	    !pvg_target_open(&target, call->context, name, request->target, err))
		return false;

	/* The bill records every digest itself, so a directory needs no evidence of its own. */
	request->gate->pinning = true;
	PVG_AUTO(json_object) facts = NULL;
	PVG_AUTO(json_object) bom = json_object_new_object();
	if (!gather_facts(&facts, target, policy, request->gate, err) ||
	    !compose(bom, target, call->input, facts, err))
		return false;

	const char *path = pvg_json_string(call->input, "output");
	if (!path) {
		call->output = pvg_steal(&bom);
		return true;
	}
	size_t length;
	g_autofree char *text = print_document(&length, bom);
	return pvg_write_output(path, text, length, err);
}

static void print_text(const struct pvg_printer *printer, json_object *bom)
{
	size_t length;
	g_autofree char *text = print_document(&length, bom);
	fwrite(text, 1, length, printer->file);
}

static const struct pvg_operation operation = {
	.size = sizeof operation,
	.name = "bom",
	.summary = "Describe a model as a CycloneDX bill of materials",
	.example = "provgate bom ./my-model --output model.cdx.json",
	.gated = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("target", PVG_TEXT, .positional = true, .required = true,
			      .metavar = "TARGET",
			      .help = "a directory, file, archive, stored fingerprint or URL"),
		PVG_PARAMETER("name", PVG_TEXT, .metavar = "NAME",
			      .help = "what to call the model"),
		PVG_PARAMETER("output", PVG_TEXT, .local = true, .metavar = "FILE",
			      .help = "write it here instead of printing it"),
		PVG_GATE_PARAMETERS),
	.formats = PVG_FORMATS({ "text", print_text }),
	.run = run,
};

PVG_PLUGIN(.description = "writes bills of materials", .operations = PVG_OPERATIONS(&operation));
