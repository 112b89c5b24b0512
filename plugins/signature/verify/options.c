/* The options of `signature.signer`: whom it trusts, in one set or in several. */
#include "verify.h"

#include <inttypes.h>
#include <provgate/context.h>
#include <provgate/operation.h>

#define CONFIG_SECTION "signature"
#define MAX_ROOT_SIZE (1 << 20)

static bool check_pattern(json_object *value, pvg_error **err)
{
	return pvg_pattern_check(json_object_get_string(value), err);
}

static bool check_identity(json_object *value, pvg_error **err)
{
	if (!pvg_json_get(value, "identity") == !pvg_json_get(value, "pattern"))
		return pvg_fail(err, PVG_EINVALID, "needs exactly one of `identity` and `pattern`");
	/* A member that was left empty would match any certificate. */
	json_object_object_foreach(value, name, member) {
		if (!member)
			return pvg_fail(err, PVG_EINVALID, "`%s` has no value", name);
	}
	return true;
}

static const struct pvg_field text_shape = { .type = PVG_STRING, .min = 1 };

/* All but `pattern` are compared with the member of that name in the signer's certificate. */
static const struct pvg_field identity_fields[] = {
	{ "identity", PVG_STRING, .optional = true, .min = 1 },
	{ "pattern", PVG_STRING, .optional = true, .min = 1, .check = check_pattern },
	{ "issuer", PVG_STRING, .min = 1 },
	{ "repository", PVG_STRING, .optional = true, .min = 1 },
	{ "repository_id", PVG_STRING, .optional = true, .min = 1 },
	{ "ref", PVG_STRING, .optional = true, .min = 1 },
	{ 0 },
};

static const struct pvg_field identity_shape = { .type = PVG_OBJECT,
						 .fields = identity_fields,
						 .check = check_identity };

const struct pvg_option *const signer_options[] = {
	PVG_OPTION(.field = { "keys" }, .files = true, .flag = "key",
		   .help = "require a signature by this public key (PEM); any one of several will "
			   "do"),
	PVG_OPTION(.field = { "roots" }, .files = true, .flag = "root",
		   .help = "require a signer whose certificate leads to this root certificate "
			   "(PEM)"),
	PVG_OPTION(.field = { "subjects", PVG_ARRAY, .min = 1, .each = &text_shape },
		   .help = "the subjects, in RFC 2253 form, of which a signer's certificate needs "
			   "one"),
	PVG_OPTION(.field = { "identities", PVG_ARRAY, .min = 1, .each = &identity_shape },
		   .help = "keyless signers, each an `identity` or a `pattern`, and its `issuer`"),
	PVG_OPTION(.field = { "trusted_root" }, .files = true, .flag = "trusted_root",
		   .help = "the Sigstore trusted root (JSON) under which --identity is checked"),
	PVG_OPTION(.field = { "logs", PVG_STRING, .one_of = PVG_WORDS("required", "none") },
		   .help = "`none` for a trusted root whose signatures are in no public log"),
	PVG_OPTION(.field = { "predicate_types", PVG_ARRAY, .min = 1, .each = &text_shape },
		   .help = "count only signed statements of these types"),
	PVG_OPTION(.field = { "threshold", PVG_U64, .min = 1, .max = MAX_SIGNATURES },
		   .help = "how many distinct trusted signers must have signed (default 1)"),
	PVG_OPTION(.field = { "all_of", PVG_ARRAY, .min = 1, .max = MAX_SETS }, .sets = true,
		   .help = "sets of these options, each of which must hold with signers of its "
			   "own"),
	NULL,
};

const struct pvg_parameter *const signer_flags[] = {
	PVG_PARAMETER("identity", PVG_LIST, .local = true, .metavar = "IDENTITY",
		      .help = "require a keyless signature by this e-mail address or workflow"),
	PVG_PARAMETER("issuer", PVG_TEXT, .local = true, .metavar = "URL",
		      .help = "the OpenID Connect issuer that vouches for --identity"),
	NULL,
};

static bool trusts_anyone(json_object *set)
{
	return pvg_json_get(set, "keys") || pvg_json_get(set, "roots") ||
	       pvg_json_get(set, "identities");
}

bool options_name_signers(json_object *options)
{
	return trusts_anyone(options) || pvg_json_get(options, "all_of");
}

uint32_t set_threshold(json_object *set)
{
	uint64_t threshold;
	return pvg_json_u64(&threshold, set, "threshold") ? threshold : 1;
}

/* A copy, since threads share the policy and json-c counts references without a lock. */
static json_object *copy_of(json_object *value)
{
	json_object *copy = NULL;
	if (value && json_object_deep_copy(value, &copy, NULL) != 0)
		abort(); /* out of memory */
	return copy;
}

/* Waiving the logs is tied to one root, so the two are handed on together. */
static void inherit_root(json_object *set, json_object *from)
{
	if (!pvg_json_get(set, "identities") || pvg_json_get(set, "trusted_root") ||
	    !pvg_json_get(from, "trusted_root"))
		return;
	pvg_json_set(set, "trusted_root", copy_of(pvg_json_get(from, "trusted_root")));
	if (!pvg_json_get(set, "logs") && pvg_json_get(from, "logs"))
		pvg_json_set_string(set, "logs", pvg_json_string(from, "logs"));
}

static void inherit_types(json_object *set, json_object *from)
{
	json_object *types = pvg_json_get(from, "predicate_types");
	if (types && !pvg_json_get(set, "predicate_types"))
		pvg_json_set(set, "predicate_types", copy_of(types));
}

static bool add_configured_root(json_object *set, pvg_context *context, pvg_error **err)
{
	if (!pvg_json_get(set, "identities") || pvg_json_get(set, "trusted_root"))
		return true;
	if (pvg_json_is(set, "logs", "none"))
		return pvg_fail(err, PVG_EUSAGE,
				"`logs: none` needs its own `trusted_root` in the policy");
	if (!pvg_config_check(context, CONFIG_SECTION, PVG_WORDS("trusted_root"), err))
		return false;
	g_autofree char *path = pvg_config_path(context, CONFIG_SECTION, "trusted_root");
	if (!path)
		return true;

	PVG_AUTO(pvg_view) view = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	g_autofree char *text = NULL;
	if (!pvg_view_open(&view, path, MAX_ROOT_SIZE, &error) ||
	    !pvg_text_decode(&text, view->bytes, view->length, &error)) {
		pvg_error_set(err, error->code == PVG_EIO ? PVG_EIO : PVG_EUSAGE,
			      "the configuration's trusted_root, %s: %s", path, error->message);
		return pvg_hint(err, FETCH_ROOT_HINT);
	}
	json_object *files = pvg_json_set(set, "trusted_root", json_object_new_array());
	json_object *file = pvg_json_append(files, json_object_new_object());
	pvg_json_set_string(file, "name", path);
	pvg_json_set_string(file, "text", text);
	return true;
}

bool options_sets(json_object **out, pvg_context *context, json_object *options, pvg_error **err)
{
	PVG_AUTO(json_object) sets = json_object_new_array();
	json_object *listed = pvg_json_get(options, "all_of");
	for (size_t i = 0; i < pvg_json_count(listed); i++) {
		json_object *set = pvg_json_append(sets, copy_of(pvg_json_at(listed, i)));
		inherit_root(set, options);
		inherit_types(set, options);
	}
	if (trusts_anyone(options)) {
		json_object *set = pvg_json_append(sets, copy_of(options));
		json_object_object_del(set, "all_of");
		/* There, the root is for the sets, and asks nothing of these keys. */
		if (listed && !pvg_json_get(set, "identities"))
			json_object_object_del(set, "trusted_root");
	}
	for (size_t i = 0; i < pvg_json_count(sets); i++)
		if (!add_configured_root(pvg_json_at(sets, i), context, err))
			return false;
	*out = pvg_steal(&sets);
	return true;
}

bool set_find_signers(json_object **out, pvg_context *context, json_object *set,
		      json_object *bundles, pvg_error **err)
{
	g_autofree char *trust = pvg_json_print(NULL, set, 0);
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "trust", trust);
	pvg_json_set(input, "bundles", json_object_get(bundles));
	return pvg_operation_call(out, context, "sign.signers", input, err);
}

static bool check_members(json_object *set, bool is_listed, pvg_error **err)
{
	if (pvg_json_get(set, "subjects") && !pvg_json_get(set, "roots"))
		return pvg_fail(err, PVG_EUSAGE, "`subjects` means nothing without `roots`");
	if (trusts_anyone(set))
		return true;
	if (is_listed)
		return pvg_fail(err, PVG_EUSAGE,
				"each set of `all_of` needs `keys` or `roots` or `identities`");
	if (pvg_json_get(set, "threshold"))
		return pvg_fail(err, PVG_EUSAGE,
				"`threshold` needs `keys` or `roots` or `identities` beside it");
	return true;
}

/* Adds to @quorum whoever could sign for @set, and says whether their number is known. */
static bool add_possible_signers(struct quorum *quorum, uint64_t *by_set, GPtrArray *names,
				 json_object *set, json_object *keys)
{
	g_autoptr(GPtrArray) own = g_ptr_array_new_with_free_func(g_free);
	json_object *identities = pvg_json_get(set, "identities");
	for (size_t i = 0; i < pvg_json_count(keys); i++)
		g_ptr_array_add(own, g_strdup(pvg_json_string(pvg_json_at(keys, i), "")));
	for (size_t i = 0; i < pvg_json_count(identities); i++) {
		json_object *one = pvg_json_at(identities, i);
		if (pvg_json_get(one, "pattern"))
			return false;
		g_ptr_array_add(own, g_strconcat(pvg_json_string(one, "issuer"), " ",
						 pvg_json_string(one, "identity"), NULL));
	}
	if (pvg_json_get(set, "roots") || names->len + own->len > MAX_SIGNERS)
		return false;

	for (size_t i = 0; i < own->len; i++) {
		guint index = names->len;
		if (!g_ptr_array_find_with_equal_func(names, own->pdata[i], g_str_equal, &index))
			g_ptr_array_add(names, g_strdup(own->pdata[i]));
		by_set[quorum->set_count] |= UINT64_C(1) << index;
	}
	quorum->thresholds[quorum->set_count++] = set_threshold(set);
	return true;
}

bool options_check(pvg_context *context, json_object *options, pvg_error **err)
{
	json_object *listed = pvg_json_get(options, "all_of");
	for (size_t i = 0; i < pvg_json_count(listed); i++)
		if (!check_members(pvg_json_at(listed, i), true, err))
			return false;
	PVG_AUTO(json_object) sets = NULL;
	if (!check_members(options, false, err) || !options_sets(&sets, context, options, err))
		return false;

	struct quorum quorum = { 0 };
	uint64_t by_set[MAX_SETS + 1] = { 0 };
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	for (size_t i = 0; i < pvg_json_count(sets); i++) {
		json_object *set = pvg_json_at(sets, i);
		PVG_AUTO(json_object) found = NULL;
		if (!set_find_signers(&found, context, set, NULL, err))
			return false;
		if (!add_possible_signers(&quorum, by_set, names, set, pvg_json_get(found, "keys")))
			continue;
		int possible = __builtin_popcountll(by_set[quorum.set_count - 1]);
		if (set_threshold(set) > (uint32_t)possible)
			return pvg_fail(err, PVG_EUSAGE,
					"`threshold` is %" PRIu32
					", but the number of distinct `keys`%s is %d",
					set_threshold(set),
					pvg_json_get(set, "identities") ? " and `identities`" : "",
					possible);
	}
	if (!quorum_fill(NULL, &quorum, by_set))
		return pvg_fail(
			err, PVG_EUSAGE,
			"nobody could meet `all_of`: a signer counts in one set only, and the "
			"sets have too few distinct ones");
	return true;
}

bool options_read_flags(json_object *options, pvg_context *context, json_object *input,
			json_object *of_policy, pvg_error **err)
{
	json_object *names = pvg_json_get(input, "identity");
	const char *issuer = pvg_json_string(input, "issuer");
	if ((pvg_json_count(names) > 0) != (issuer != NULL))
		return pvg_fail(
			err, PVG_EUSAGE,
			"--identity and --issuer go together: anyone can run an issuer that "
			"vouches for any name");
	if (!issuer && pvg_json_get(options, "trusted_root") && !trusts_anyone(options))
		return pvg_fail(err, PVG_EUSAGE, "--trusted-root needs --identity and --issuer");
	/* A policy that leaves the signer to the caller still says what must be signed. */
	if ((issuer || trusts_anyone(options)) && !options_name_signers(of_policy))
		inherit_types(options, of_policy);
	if (!issuer)
		return true;

	json_object *identities = pvg_json_set(options, "identities", json_object_new_array());
	for (size_t i = 0; i < pvg_json_count(names); i++) {
		json_object *identity = pvg_json_append(identities, json_object_new_object());
		pvg_json_set_string(identity, "identity",
				    pvg_json_string(pvg_json_at(names, i), ""));
		pvg_json_set_string(identity, "issuer", issuer);
	}
	inherit_root(options, of_policy);
	return true;
}
