/* Whether a finding is the same as one that was overridden earlier. */
#include <string.h>

#include "result.h"

/* Beside its verifier, path, expected and actual, a finding is known by one of these. */
#define BY_CODE "code"
#define BY_MESSAGE "message"
/* A report from before findings had codes is matched by less, so that rewording takes
 * nothing down. */
#define BY_NUMBERS "numbers"
#define BY_DIGESTS "digests"

char *pvg_message_anywhere(const char *message, const char *target)
{
	GString *text = g_string_new(message);
	/* A short plain name could be any word or number of the message. */
	if (target && strlen(target) > 3 && strpbrk(target, "/:."))
		g_string_replace(text, target, "TARGET", 0);
	return g_string_free(text, false);
}

char *pvg_message_figures(const char *message, const char *target)
{
	static const char digits[] = "0123456789";
	if (!strpbrk(message, digits))
		return g_strdup("");
	g_autofree char *text = pvg_message_anywhere(message, target);
	GString *figures = g_string_new(NULL);
	for (const char *at = text; (at = strpbrk(at, digits)); at += strspn(at, digits)) {
		if (figures->len)
			g_string_append_c(figures, ' ');
		g_string_append_len(figures, at, (gssize)strspn(at, digits));
	}
	return g_string_free(figures, false);
}

/* A stored report is in NFC, so the key is too. */
static char *key_of(const char *verifier, const struct pvg_finding *finding, const char *way,
		    const char *first, const char *second)
{
	const char *const parts[] = { verifier,	       finding->path, finding->expected,
				      finding->actual, way,	      first,
				      second };
	PVG_AUTO(json_object) list = json_object_new_array();
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		g_autofree char *normal = pvg_nfc(parts[i] ? parts[i] : "");
		pvg_json_append(list, json_object_new_string(normal));
	}
	return pvg_json_print(NULL, list, 0);
}

static void add_keys(GHashTable *keys, const char *verifier, json_object *stored,
		     const char *target)
{
	const struct pvg_finding finding = { .path = pvg_json_string(stored, "path"),
					     .expected = pvg_json_string(stored, "expected"),
					     .actual = pvg_json_string(stored, "actual") };
	const char *code = pvg_json_string(stored, "code");
	const char *message = pvg_json_string(stored, "message");
	if (!message)
		return;
	if (code && !g_str_equal(code, PVG_NO_CODE)) {
		g_hash_table_add(keys, key_of(verifier, &finding, BY_CODE, code,
					      pvg_json_string(stored, "figures")));
		return;
	}
	g_autofree char *words = pvg_message_anywhere(message, target);
	g_hash_table_add(keys, key_of(verifier, &finding, BY_MESSAGE, words, NULL));
	if (code)
		return;
	g_autofree char *numbers = pvg_message_figures(message, target);
	g_hash_table_add(keys, key_of(verifier, &finding, BY_NUMBERS, numbers, NULL));
	g_hash_table_add(keys, key_of(verifier, &finding, BY_DIGESTS, NULL, NULL));
}

static bool take_known(GHashTable *keys, char *key)
{
	const bool known = g_hash_table_contains(keys, key);
	g_free(key);
	return known;
}

/* A file has the bytes that it had then, and so the same fault, in whatever words a rebuilt parser
 * gives it. A plugin from before there were codes still has its old words. */
static bool may_be_reworded(const struct pvg_outcome *outcome, const struct pvg_recorded *recorded)
{
	return recorded->of_parsing && outcome->verifier &&
	       outcome->verifier->size > offsetof(struct pvg_verifier, added_codes);
}

static bool is_known(GHashTable *keys, const struct pvg_outcome *outcome,
		     const struct pvg_recorded *recorded)
{
	const char *id = outcome->public.verifier, *target = outcome->result->target;
	const struct pvg_finding *finding = &recorded->public.details;
	g_autofree char *words = pvg_message_anywhere(recorded->public.message, target);
	if (take_known(keys, key_of(id, finding, BY_MESSAGE, words, NULL)))
		return true;
	if (g_str_equal(finding->code, PVG_NO_CODE) && !may_be_reworded(outcome, recorded))
		return false;
	if (take_known(keys, key_of(id, finding, BY_CODE, finding->code, finding->figures)))
		return true;
	/* The offsets in the message of a mismatch depend on the hints at hand. */
	if (recorded->of_digest)
		return take_known(keys, key_of(id, finding, BY_DIGESTS, NULL, NULL));
	g_autofree char *numbers = pvg_message_figures(recorded->public.message, target);
	return take_known(keys, key_of(id, finding, BY_NUMBERS, numbers, NULL));
}

bool pvg_result_is_excused_by(const pvg_result *result, json_object *past)
{
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	PVG_EACH(check, pvg_json_get(past, "checks")) {
		if (!pvg_check_refuses(check))
			continue;
		PVG_EACH(finding, pvg_json_get(check, "findings"))
			add_keys(keys, pvg_json_string(check, "verifier"), finding,
				 pvg_json_string(past, "target"));
	}
	for (guint i = 0; i < result->outcomes->len; i++) {
		const struct pvg_outcome *outcome = result->outcomes->pdata[i];
		for (guint j = 0; j < outcome->findings->len; j++) {
			const struct pvg_recorded *finding = outcome->findings->pdata[j];
			if (pvg_finding_refuses(outcome, finding) &&
			    !is_known(keys, outcome, finding))
				return false;
		}
	}
	return true;
}
