/* Works out a teacher's status and capabilities from its spec and the present settings. */
#include "entry.h"

#include <glib.h>
#include <string.h>

#include "identity.h"
#include "probe.h"
#include <provgate/formats/kiln.h>

static const struct {
	const char *member, *kind;
} exclusive_members[] = {
	{ "adapter", "local" },
	{ "provider", "remote" },
	{ "url", "remote" },
	{ "credential_id", "remote" },
};

static bool is_kind(json_object *spec, const char *kind)
{
	return pvg_json_is(spec, "kind", kind);
}

static bool check_not_blank(json_object *spec, const char *member, pvg_error **err)
{
	const char *text = pvg_json_string(spec, member);
	return (text && !pvg_kiln_is_blank(text, strlen(text))) ||
	       pvg_fail(err, PVG_EUSAGE, "`%s` is required and must not be blank", member);
}

static bool check_members(json_object *spec, pvg_error **err)
{
	if (!is_kind(spec, "fixture") && !is_kind(spec, "local") && !is_kind(spec, "remote"))
		return pvg_fail(err, PVG_EUSAGE, "`kind` must be fixture, local or remote");
	if (!check_not_blank(spec, "alias", err) ||
	    (!is_kind(spec, "local") && !check_not_blank(spec, "model_id", err)))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(exclusive_members); i++)
		if (pvg_json_get(spec, exclusive_members[i].member) &&
		    !is_kind(spec, exclusive_members[i].kind))
			return pvg_fail(err, PVG_EUSAGE, "`%s` is only for a %s teacher",
					exclusive_members[i].member, exclusive_members[i].kind);
	return true;
}

static bool check_remote(endpoint **where, const struct pvg_call *call, json_object *spec,
			 pvg_error **err)
{
	if (!pvg_json_is(spec, "provider", "vllm"))
		return pvg_fail(err, PVG_EUSAGE, "a remote teacher's `provider` must be vllm");
	return check_not_blank(spec, "url", err) &&
	       endpoint_new(where, call, pvg_json_string(spec, "url"),
			    pvg_json_string(spec, "credential_id"), err);
}

bool entry_check_spec(endpoint **where, const struct pvg_call *call, const adapter_dir *dir,
		      json_object *spec, pvg_error **err)
{
	if (!check_members(spec, err) ||
	    (is_kind(spec, "remote") && !check_remote(where, call, spec, err)))
		return pvg_named(err, REGISTRATION_INVALID);
	const char *adapter = pvg_json_string(spec, "adapter");
	g_autofree char *path = NULL;
	return !adapter ||
	       (adapter_name_check(adapter, err) && (adapter_dir_find(&path, dir, adapter, err) ||
						     pvg_named(err, REGISTRATION_INVALID)));
}

static bool is_zero(json_object *spec, const char *member)
{
	uint64_t value = 0;
	return pvg_json_u64(&value, spec, member) && !value;
}

static bool check_bounds(json_object *spec, pvg_error **err)
{
	if (pvg_json_true(spec, "supports_full_vocab"))
		return pvg_fail(err, PVG_EINVALID, "no teacher can have supports_full_vocab");
	if (is_zero(spec, "vocab_size"))
		return pvg_fail(err, PVG_EINVALID, "vocab_size is 0");
	return !is_zero(spec, "max_top_k") || is_kind(spec, "remote") ||
	       pvg_fail(err, PVG_EINVALID, "max_top_k is 0");
}

static bool check_agrees(json_object *spec, const char *member, const char *in_identity,
			 pvg_error **err)
{
	json_object *value = pvg_json_get(spec, member);
	bool unset = !value || is_zero(spec, member) || pvg_json_is(spec, member, "");
	return unset ||
	       json_object_equal(value,
				 pvg_json_get(pvg_json_get(spec, "identity"), in_identity)) ||
	       pvg_fail(err, PVG_EINVALID, "%s differs from the identity's", member);
}

static bool check_remote_identity(student *pupil, json_object *spec, json_object *identity,
				  pvg_error **err)
{
	return probe_check_identity(identity, pvg_json_string(spec, "model_id"), err) &&
	       check_agrees(spec, "max_top_k", "max_top_k", err) &&
	       check_agrees(spec, "vocab_size", "vocab_size", err) &&
	       check_agrees(spec, "tokenizer_hash", "tokenizer_vocab_sha256", err) &&
	       student_check_fit(pupil, identity, err);
}

static bool check_local_identity(student *pupil, json_object *spec, json_object *identity,
				 pvg_error **err)
{
	json_object *base = student_base_identity(pupil, err);
	PVG_AUTO(json_object) bare = NULL;
	if (!base || !identity_with_adapter(&bare, identity, NULL, err))
		return false;
	if (!json_object_equal(base, bare))
		return pvg_fail(err, PVG_EINVALID,
				"the base identity has changed since the teacher was registered");
	if (!json_object_equal(pvg_json_get(spec, "adapter"),
			       pvg_json_get(identity, "adapter/name")))
		return pvg_fail(err, PVG_EINVALID, "adapter differs from the identity's");
	if (!pvg_json_is(identity, "served_model_id", pvg_json_string(spec, "model_id")))
		return pvg_fail(err, PVG_EINVALID, "model_id differs from the identity's");
	return student_check_fit(pupil, identity, err);
}

static bool check_usable(const struct pvg_call *call, const adapter_dir *dir, student *pupil,
			 json_object *spec, pvg_error **err)
{
	json_object *identity = pvg_json_get(spec, "identity");
	PVG_AUTO(endpoint) where = NULL;
	if (!identity && !is_kind(spec, "fixture"))
		return pvg_fail(
			err, PVG_EINVALID,
			"it was registered without an identity; delete it and register again");
	if (!entry_check_spec(&where, call, dir, spec, err) || !check_bounds(spec, err))
		return false;
	if (is_kind(spec, "fixture"))
		return !identity ||
		       pvg_fail(err, PVG_EINVALID, "a fixture cannot have an identity");
	return where ? check_remote_identity(pupil, spec, identity, err)
		     : check_local_identity(pupil, spec, identity, err);
}

static json_object *capabilities_new(student *pupil, json_object *spec)
{
	/* A fixture has no identity, but an old one states its own limits. */
	bool fixture = is_kind(spec, "fixture");
	json_object *source = fixture ? spec : pvg_json_get(spec, "identity");
	uint64_t top_k = identity_number(source, "max_top_k");
	if (!top_k || (is_kind(spec, "remote") && !pvg_json_is(spec, "provider", "vllm")))
		return NULL;
	uint64_t vocab_size = pvg_json_get(source, "vocab_size")
				      ? identity_number(source, "vocab_size")
				      : student_vocab_size(pupil);
	if (!vocab_size)
		return NULL;
	const char *hash =
		pvg_json_string(source, fixture ? "tokenizer_hash" : "tokenizer_vocab_sha256");
	json_object *capabilities = json_object_new_object();
	pvg_json_set_string(capabilities, "teacher_id", pvg_json_string(spec, "alias"));
	pvg_json_set_u64(capabilities, "vocab_size", vocab_size);
	pvg_json_set_u64(capabilities, "max_top_k", MIN(top_k, vocab_size));
	pvg_json_set_bool(capabilities, "supports_full_vocab", false);
	pvg_json_set_bool(capabilities, "supports_batched", true);
	pvg_json_set_string(capabilities, "tokenizer_hash", hash && *hash ? hash : NULL);
	return capabilities;
}

static const char *status_of(json_object *spec, bool usable)
{
	if (is_kind(spec, "fixture"))
		return usable ? "configured" : "unavailable";
	if (!pvg_json_get(spec, "identity"))
		return "legacy_unverified";
	return usable ? "verified" : "unavailable";
}

static void add_revision(json_object *entry, pvg_context *context, json_object *identity)
{
	pvg_digest revision = identity_revision(context, identity);
	PVG_AUTO(json_object) manifest = json_object_new_object();
	pvg_json_set_string(manifest, "schema", "kiln.off-policy-distillation-manifest.v1");
	pvg_json_set(manifest, "teacher_identity", json_object_get(identity));
	g_autofree char *text = pvg_json_print(NULL, manifest, 0);
	pvg_json_set_digest(entry, "identity_revision", &revision);
	pvg_json_set_string(entry, "off_policy_manifest", text);
}

json_object *entry_new(const struct pvg_call *call, const adapter_dir *dir, student *pupil,
		       json_object *spec)
{
	PVG_AUTO(pvg_error) fault = NULL;
	bool usable = check_usable(call, dir, pupil, spec, &fault);
	json_object *entry = json_object_new_object();
	pvg_json_set(entry, "spec", json_object_get(spec));
	pvg_json_set(entry, "capabilities", capabilities_new(pupil, spec));
	pvg_json_set_string(entry, "status", status_of(spec, usable));
	pvg_json_set_bool(entry, "usable", usable);
	if (pvg_json_get(spec, "identity"))
		add_revision(entry, call->context, pvg_json_get(spec, "identity"));
	if (!usable) {
		g_autofree char *message = pvg_error_text(fault);
		pvg_json_set_string(entry, "status_message", message);
	}
	return entry;
}
