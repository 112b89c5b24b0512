/* `policy check`, `policy show` and `plugin list`: what would gate a target, and how. */
#include "../policy/policy.h"
#include "../host/host.h"

static void add_words(json_object *entry, const char *key, const char *const *words)
{
	json_object *list = pvg_json_set(entry, key, json_object_new_array());
	for (; words && *words; words++)
		pvg_json_append(list, json_object_new_string(*words));
}

static json_object *describe_verifier(const struct pvg_verifier *verifier)
{
	json_object *entry = json_object_new_object();
	pvg_json_set_string(entry, "id", verifier->id);
	pvg_json_set_string(entry, "description", verifier->description);
	pvg_json_set_string(entry, "caveat", verifier->caveat);
	add_words(entry, "files", verifier->files);
	add_words(entry, "with", verifier->with);
	json_object *takes = pvg_json_set(entry, "takes", json_object_new_object());
	for (const struct pvg_option *const *each = verifier->options; each && *each; each++)
		pvg_json_set_string(takes, (*each)->field.name, (*each)->help);
	return entry;
}

static void add_verifier(json_object *list, const struct pvg_verifier *verifier,
			 const pvg_policy *policy)
{
	json_object *entry = pvg_json_append(list, describe_verifier(verifier));
	const char *pattern = NULL;
	const enum pvg_level level = pvg_policy_level(&pattern, policy, verifier->id);
	pvg_json_set_string(entry, "level", pvg_level_names[level]);
	pvg_json_set_string(entry, "pattern", pattern);
	pvg_json_set(entry, "options", json_object_get(pvg_policy_options(policy, verifier->id)));
}

/* A file is shown by its name, also inside a list of option sets. */
static void print_option(const struct pvg_printer *printer, json_object *value)
{
	json_object *first = pvg_json_at(value, 0);
	if (!json_object_is_type(first, json_type_object)) {
		g_autofree char *text = pvg_json_print(NULL, value, 0);
		pvg_print(printer, PVG_PLAIN, " %s", text);
		return;
	}
	for (size_t i = 0; i < pvg_json_count(value); i++) {
		json_object *element = pvg_json_at(value, i);
		if (!json_object_is_type(element, json_type_object))
			continue;
		if (pvg_json_string(element, "name") && pvg_json_get(element, "text")) {
			pvg_print(printer, PVG_PLAIN, " %s", pvg_json_string(element, "name"));
			continue;
		}
		pvg_print(printer, PVG_PLAIN, " {");
		json_object_object_foreach(element, name, member) {
			pvg_print(printer, PVG_PLAIN, " %s:", name);
			print_option(printer, member);
		}
		pvg_print(printer, PVG_PLAIN, " }");
	}
}

static void print_verifier(const struct pvg_printer *printer, json_object *entry)
{
	static const enum pvg_style styles[] = { PVG_FAINT, PVG_WARNING, PVG_GOOD, PVG_STRONG };
	const char *level = pvg_json_string(entry, "level");
	pvg_print(printer, styles[pvg_level_of(level)], "  %-9s", level);
	pvg_print_line(printer, "%-22s %s", pvg_json_string(entry, "id"),
		       pvg_json_string(entry, "description"));
	json_object *options = pvg_json_get(entry, "options");
	if (!options)
		return;
	json_object_object_foreach(options, name, value) {
		pvg_print(printer, PVG_PLAIN, "%13s%s:", "", name);
		print_option(printer, value);
		pvg_print_line(printer, "%s", "");
	}
}

static bool describe_policy(struct pvg_call *call, bool strict, pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	pvg_digest fingerprint;
	if (!pvg_policy_load(&policy, call->context, pvg_json_string(call->input, "policy"), err) ||
	    !pvg_json_canonical(NULL, NULL, &fingerprint, call->context, policy->document, err))
		return false;
	if (strict && policy->doubt)
		return pvg_forward(err, &policy->doubt);
	json_object *output = call->output = json_object_new_object();
	pvg_json_set_string(output, "name", policy->name);
	pvg_json_set_digest(output, "fingerprint", &fingerprint);
	json_object *verifiers = pvg_json_set(output, "verifiers", json_object_new_array());
	for (const struct pvg_verifier *const *each = pvg_context_verifiers(call->context, NULL);
	     *each; each++)
		add_verifier(verifiers, *each, policy);
	for (const char *const *key =
		     PVG_WORDS("assert", "after", "exclude", "with", "override", "warnings");
	     *key; key++)
		pvg_json_set(output, *key, json_object_get(pvg_json_get(policy->document, *key)));
	return true;
}

static bool run_check(struct pvg_call *call, pvg_error **err)
{
	return describe_policy(call, true, err);
}

static bool run_show(struct pvg_call *call, pvg_error **err)
{
	return describe_policy(call, false, err);
}

static void print_check(const struct pvg_printer *printer, json_object *output)
{
	if (!printer->quiet)
		pvg_print_line(printer, "%s is a valid policy: %s", pvg_json_string(output, "name"),
			       pvg_json_string(output, "fingerprint"));
}

static void print_show(const struct pvg_printer *printer, json_object *output)
{
	json_object *verifiers = pvg_json_get(output, "verifiers"),
		    *assertions = pvg_json_get(output, "assert");
	pvg_print(printer, PVG_STRONG, "policy %s", pvg_json_string(output, "name"));
	pvg_print_line(printer, "  %s", pvg_json_string(output, "fingerprint"));
	for (size_t i = 0; i < pvg_json_count(verifiers); i++)
		print_verifier(printer, pvg_json_at(verifiers, i));
	for (size_t i = 0; i < pvg_json_count(assertions); i++) {
		json_object *assertion = pvg_json_at(assertions, i);
		const char *level = pvg_json_string(assertion, "level");
		g_autofree char *words =
			pvg_assertion_describe(assertion, PVG_OWN_KEYS | PVG_COMPARISONS);
		g_autofree char *subject = pvg_assertion_subject(assertion);
		pvg_print_line(printer, "  %-9s%s is %s", level ? level : "required", subject,
			       words);
	}
	PVG_EACH(after, pvg_json_get(output, "after")) {
		g_autofree char *words = pvg_after_describe(after);
		pvg_print_line(printer, "  %-9sthe release has been %s", "required", words);
	}
	PVG_AUTO(json_object) rest = json_object_new_object();
	for (const char *const *key = PVG_WORDS("exclude", "with", "override", "warnings"); *key;
	     key++)
		pvg_json_set(rest, *key, json_object_get(pvg_json_get(output, *key)));
	pvg_print_value(printer, rest);
}

static const struct pvg_parameter policy_argument = {
	"policy",
	PVG_TEXT,
	.positional = true,
	.local = true,
	.metavar = "POLICY",
	.help = "a shipped name or a file; else the configured policy",
};

const struct pvg_operation pvg_policy_check_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "policy.check",
	.summary = "Check that a policy is valid here",
	.example = "provgate policy check prod.yaml",
	.parameters = PVG_PARAMETERS(&policy_argument),
	.formats = PVG_FORMATS({ "text", print_check }),
	.run = run_check,
};

const struct pvg_operation pvg_policy_show_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "policy.show",
	.summary = "Show the level that a policy gives each verifier",
	.example = "provgate policy show production",
	.parameters = PVG_PARAMETERS(&policy_argument),
	.formats = PVG_FORMATS({ "text", print_show }),
	.run = run_show,
};

static bool add_plugin(json_object *list, pvg_context *context, const pvg_policy *policy,
		       enum pvg_plugin_kind kind, const char *name, pvg_error **err)
{
	const struct pvg_plugin *plugin = pvg_plugin_load(context, kind, name, err);
	if (!plugin)
		return false;
	json_object *entry = pvg_json_append(list, json_object_new_object());
	pvg_json_set_string(entry, "kind", pvg_plugin_kind_name(kind));
	pvg_json_set_string(entry, "name", name);
	pvg_json_set_string(entry, "description", plugin->description);
	pvg_json_set_string(entry, "path", pvg_plugin_path(context, kind, name));
	json_object *verifiers = pvg_json_set(entry, "verifiers", json_object_new_array());
	for (const struct pvg_verifier *const *each = plugin->verifiers; *each; each++)
		add_verifier(verifiers, *each, policy);
	return true;
}

static bool run_list(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(pvg_policy) policy = NULL;
	if (!pvg_policy_load(&policy, call->context, pvg_json_string(call->input, "policy"), err))
		return false;
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "policy", policy->name);
	json_object *list = pvg_json_set(call->output, "plugins", json_object_new_array());
	for (enum pvg_plugin_kind kind = 0; kind < PVG_PLUGIN_KINDS; kind++)
		for (const char *const *name = pvg_plugin_names(call->context, kind); *name; name++)
			if (!add_plugin(list, call->context, policy, kind, *name, err))
				return false;
	return true;
}

static void print_inputs(const struct pvg_printer *printer, json_object *verifier)
{
	json_object_object_foreach(pvg_json_get(verifier, "takes"), name, help)
		pvg_print_line(printer, "%13soption %s%s%s", "", name, help ? ": " : "",
			       help ? json_object_get_string(help) : "");
	PVG_EACH(with, pvg_json_get(verifier, "with"))
		pvg_print_line(printer, "%13s--with %s=TARGET", "", json_object_get_string(with));
}

static void print_list(const struct pvg_printer *printer, json_object *output)
{
	json_object *plugins = pvg_json_get(output, "plugins");
	for (size_t i = 0; i < pvg_json_count(plugins); i++) {
		json_object *plugin = pvg_json_at(plugins, i),
			    *verifiers = pvg_json_get(plugin, "verifiers");
		const char *description = pvg_json_string(plugin, "description");
		g_autofree char *name = g_strconcat(pvg_json_string(plugin, "kind"), "-",
						    pvg_json_string(plugin, "name"), NULL);
		pvg_print(printer, PVG_STRONG, "%-22s", name);
		pvg_print_line(printer, " %s", description ? description : "");
		PVG_EACH(verifier, verifiers) {
			print_verifier(printer, verifier);
			print_inputs(printer, verifier);
		}
	}
	pvg_print_line(printer, "The levels are those of the policy %s.",
		       pvg_json_string(output, "policy"));
}

const struct pvg_operation pvg_plugin_list_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "plugin.list",
	.summary = "List the installed plugins and their verifiers",
	.example = "provgate plugin list --policy production",
	.parameters = PVG_PARAMETERS(PVG_PARAMETER("policy", PVG_TEXT, .local = true,
						   .metavar = "NAME|FILE",
						   .help = "the policy whose levels to show")),
	.formats = PVG_FORMATS({ "text", print_list }),
	.run = run_list,
};
