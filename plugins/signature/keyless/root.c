/* Reads a Sigstore trusted root: the logs and authorities, and when each may be believed. */
#include "keyless.h"

#include <pthread.h>
#include <string.h>

#define ROOT_TYPE "application/vnd.dev.sigstore.trustedroot"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of the roots that threads share */

static bool parse_time(int64_t *out, const char *text)
{
	g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
	if (!time)
		return false;
	*out = g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
	return true;
}

static bool check_time(json_object *value, pvg_error **err)
{
	int64_t time;
	if (!parse_time(&time, json_object_get_string(value)))
		return pvg_fail(err, PVG_EINVALID, "is not a time in the form of RFC 3339");
	return true;
}

static const struct pvg_field window_fields[] = {
	{ "start", PVG_STRING, .check = check_time },
	{ "end", PVG_STRING, .optional = true, .check = check_time },
	{ 0 },
};

static const struct pvg_field log_shape = { OPEN_OBJECT(
	{ "baseUrl", PVG_STRING, .optional = true },
	{ "logId", OPEN_OBJECT({ "keyId", PVG_STRING, .min = 1, .check = base64_check }) },
	{ "checkpointKeyId", .optional = true,
	  OPEN_OBJECT({ "keyId", PVG_STRING, .optional = true, .check = base64_check }) },
	{ "publicKey",
	  OPEN_OBJECT({ "rawBytes", PVG_STRING, .check = base64_check },
		      { "keyDetails", PVG_STRING },
		      { "validFor", PVG_OBJECT, .open = true, .fields = window_fields }) }) };

static const struct pvg_field authority_shape = { OPEN_OBJECT(
	{ "certChain",
	  OPEN_OBJECT({ "certificates",
			LIST_OF(1, 16, { "rawBytes", PVG_STRING, .check = base64_check }) }) },
	{ "validFor", PVG_OBJECT, .open = true, .fields = window_fields }) };

static const struct pvg_field root_shape = { OPEN_OBJECT(
	{ "mediaType", PVG_STRING,
	  .one_of = PVG_WORDS(ROOT_TYPE "+json;version=0.1", ROOT_TYPE ".v0.1+json",
			      ROOT_TYPE ".v0.2+json") },
	{ "tlogs", PVG_ARRAY, .optional = true, .each = &log_shape },
	{ "ctlogs", PVG_ARRAY, .optional = true, .each = &log_shape },
	{ "certificateAuthorities", PVG_ARRAY, .optional = true, .each = &authority_shape },
	{ "timestampAuthorities", PVG_ARRAY, .optional = true, .each = &authority_shape }) };

static void log_key_free(void *data)
{
	struct log_key *log = data;
	EVP_PKEY_free(log->key);
	g_bytes_unref(log->id);
	g_bytes_unref(log->checkpoint_id);
	g_free(log->host);
	g_free(log);
}

static void authority_free(void *data)
{
	struct authority *authority = data;
	g_ptr_array_unref(authority->encoded);
	g_clear_pointer(&authority->chain, g_ptr_array_unref);
	g_free(authority);
}

static void trusted_root_clear(void *data)
{
	trusted_root *root = data;
	g_ptr_array_unref(root->logs);
	g_ptr_array_unref(root->certificate_logs);
	g_ptr_array_unref(root->certificate_authorities);
	g_ptr_array_unref(root->timestamp_authorities);
}

static void trusted_root_release(void *root)
{
	g_atomic_rc_box_release_full(root, trusted_root_clear);
}

GPtrArray *trusted_roots_new(void)
{
	return g_ptr_array_new_with_free_func(trusted_root_release);
}

static struct window read_window(json_object *valid)
{
	struct window window = { INT64_MAX, INT64_MAX };
	parse_time(&window.start, pvg_json_string(valid, "start"));
	parse_time(&window.end, pvg_json_string(valid, "end"));
	return window;
}

static char *host_of(const char *url)
{
	const char *after_scheme = url ? strstr(url, "://") : NULL;
	const char *host = after_scheme ? after_scheme + strlen("://") : url;
	return host ? g_strndup(host, strcspn(host, ":/")) : g_strdup("");
}

static bool read_logs(GPtrArray *logs, json_object *root, const char *name, pvg_error **err)
{
	json_object *list = pvg_json_get(root, name);
	for (size_t i = 0; i < pvg_json_count(list); i++) {
		json_object *given = pvg_json_at(list, i);
		bool edwards = pvg_json_is(given, "publicKey/keyDetails", "PKIX_ED25519");
		/* Real roots still list retired logs with keys of other types. */
		if (!edwards &&
		    !pvg_json_is(given, "publicKey/keyDetails", "PKIX_ECDSA_P256_SHA_256"))
			continue;

		struct log_key *log = g_new0(struct log_key, 1);
		g_ptr_array_add(logs, log);
		g_autoptr(GBytes) der = base64_member(given, "publicKey/rawBytes");
		log->key = public_key_decode(g_bytes_get_data(der, NULL), g_bytes_get_size(der));
		if (!log->key || !(edwards ? EVP_PKEY_is_a(log->key, "ED25519")
					   : key_is_on_curve(log->key, SN_X9_62_prime256v1)))
			return pvg_fail(err, PVG_EINVALID,
					"%s/%zu/publicKey: is not the key that keyDetails names",
					name, i);
		log->id = base64_member(given, "logId/keyId");
		const char *checkpoint_id = pvg_json_string(given, "checkpointKeyId/keyId");
		log->checkpoint_id = checkpoint_id && *checkpoint_id ? base64_decode(checkpoint_id)
								     : g_bytes_ref(log->id);
		log->host = host_of(pvg_json_string(given, "baseUrl"));
		log->window = read_window(pvg_json_get(given, "publicKey/validFor"));
	}
	return true;
}

/* A certificate is a sequence of its body, an algorithm and a signature. */
static bool has_form_of_certificate(GBytes *der)
{
	const uint8_t *bytes = g_bytes_get_data(der, NULL);
	ASN1_SEQUENCE_ANY *parts =
		bytes ? d2i_ASN1_SEQUENCE_ANY(NULL, &bytes, g_bytes_get_size(der)) : NULL;
	bool fits = sk_ASN1_TYPE_num(parts) == 3 &&
		    ASN1_TYPE_get(sk_ASN1_TYPE_value(parts, 2)) == V_ASN1_BIT_STRING;
	sk_ASN1_TYPE_pop_free(parts, ASN1_TYPE_free);
	return fits;
}

static bool read_authorities(GPtrArray *authorities, json_object *root, const char *name,
			     pvg_error **err)
{
	json_object *list = pvg_json_get(root, name);
	for (size_t i = 0; i < pvg_json_count(list); i++) {
		json_object *given = pvg_json_at(list, i);
		struct authority *authority = g_new0(struct authority, 1);
		g_ptr_array_add(authorities, authority);
		authority->window = read_window(pvg_json_get(given, "validFor"));
		authority->encoded = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
		json_object *chain = pvg_json_get(given, "certChain/certificates");
		for (size_t j = 0; j < pvg_json_count(chain); j++) {
			GBytes *der = base64_member(pvg_json_at(chain, j), "rawBytes");
			g_ptr_array_add(authority->encoded, der);
			if (!has_form_of_certificate(der))
				return pvg_fail(err, PVG_EINVALID,
						"%s/%zu: certificate %zu is not X.509", name, i,
						j + 1);
		}
	}
	return true;
}

static bool add_root(GPtrArray *roots, struct pvg_scanner *scanner, pvg_error **err)
{
	PVG_AUTO(json_object) json = NULL;
	if (!pvg_scanner_value(&json, scanner, PVG_JSON_BOUNDED, err) ||
	    !pvg_shape_check(json, &root_shape, err))
		return false;

	trusted_root *root = g_atomic_rc_box_new(trusted_root);
	*root = (trusted_root){ g_ptr_array_new_with_free_func(log_key_free),
				g_ptr_array_new_with_free_func(log_key_free),
				g_ptr_array_new_with_free_func(authority_free),
				g_ptr_array_new_with_free_func(authority_free) };
	g_ptr_array_add(roots, root);
	return read_logs(root->logs, json, "tlogs", err) &&
	       read_logs(root->certificate_logs, json, "ctlogs", err) &&
	       read_authorities(root->certificate_authorities, json, "certificateAuthorities",
				err) &&
	       read_authorities(root->timestamp_authorities, json, "timestampAuthorities", err);
}

static bool read_roots(GPtrArray *roots, const char *text, pvg_error **err)
{
	const char *end = text + strlen(text);
	do {
		struct pvg_scanner scanner;
		PVG_AUTO(pvg_error) error = NULL;
		pvg_scanner_init(&scanner, text, end - text);
		if (!add_root(roots, &scanner, &error)) {
			pvg_error_set(err, PVG_EUSAGE, "is not a usable Sigstore trusted root: %s",
				      error->message);
			return pvg_hint(err, FETCH_ROOT_HINT);
		}
		text = scanner.at + strspn(scanner.at, JSON_SPACE);
	} while (*text);
	return true;
}

/* A policy's root is read when the policy loads, and again for each target. So the last one is
 * kept, and threads share it. */
bool trusted_roots_add(GPtrArray *roots, const char *text, pvg_error **err)
{
	static char *last_text;
	static GPtrArray *last_roots;

	pthread_mutex_lock(&lock);
	if (g_strcmp0(text, last_text) != 0) {
		g_clear_pointer(&last_text, g_free);
		g_clear_pointer(&last_roots, g_ptr_array_unref);
		last_roots = trusted_roots_new();
		if (read_roots(last_roots, text, err))
			last_text = g_strdup(text);
	}
	bool read = last_text != NULL;
	for (size_t i = 0; read && i < last_roots->len; i++)
		g_ptr_array_add(roots, g_atomic_rc_box_acquire(last_roots->pdata[i]));
	pthread_mutex_unlock(&lock);
	return read;
}

bool window_holds(const struct window *window, int64_t time)
{
	return window->start <= time && time <= window->end;
}

const GPtrArray *authority_chain(struct authority *authority)
{
	pthread_mutex_lock(&lock);
	if (!authority->chain) {
		authority->chain = certificates_new();
		for (size_t i = 0; i < authority->encoded->len; i++)
			if (!certificates_add_der(authority->chain, authority->encoded->pdata[i]))
				break;
	}
	pthread_mutex_unlock(&lock);
	return authority->chain->len == authority->encoded->len ? authority->chain : NULL;
}

X509_STORE *anchor_store(const GPtrArray *chain, int64_t time)
{
	X509_STORE *store = X509_STORE_new();
	if (!store || !X509_STORE_add_cert(store, chain->pdata[chain->len - 1]))
		abort(); /* out of memory */
	X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
	X509_VERIFY_PARAM_set_time(X509_STORE_get0_param(store), time / G_USEC_PER_SEC);
	return store;
}
