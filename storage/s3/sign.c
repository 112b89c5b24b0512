/* AWS Signature Version 4. libcurl can sign too, but not alike in any two years: 7.85 ignores the
 * body's digest, and 8.14 to 8.18 take an encoded `+` in a query for a space. */
#include "s3.h"

#include <string.h>

static int compare_names(const void *a, const void *b)
{
	const char *one = *(const char *const *)a, *other = *(const char *const *)b;
	const size_t length = strcspn(one, ":"), other_length = strcspn(other, ":");
	const int order = strncmp(one, other, MIN(length, other_length));
	return order ? order : (int)length - (int)other_length;
}

static void chain_key(uint8_t key[32], const void *secret, size_t length, const char *text)
{
	GHmac *hmac = g_hmac_new(G_CHECKSUM_SHA256, secret, length);
	g_hmac_update(hmac, (const uint8_t *)text, -1);
	g_hmac_get_digest(hmac, key, &(size_t){ 32 });
	g_hmac_unref(hmac);
}

static char *signature_of(const char *text, const char *secret, const char *scope)
{
	g_autofree char *first = g_strconcat("AWS4", secret, NULL);
	g_auto(GStrv) parts = g_strsplit(scope, "/", -1);
	uint8_t key[32];
	chain_key(key, first, strlen(first), parts[0]);
	for (size_t i = 1; parts[i]; i++)
		chain_key(key, key, sizeof key, parts[i]);
	return g_compute_hmac_for_string(G_CHECKSUM_SHA256, key, sizeof key, text, -1);
}

void s3_sign(GPtrArray *headers, const struct s3_keys *keys, const char *region, const char *method,
	     const char *url, const char *payload)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
	g_autofree char *scope = g_strdup_printf("%.8s/%s/s3/aws4_request", time, region);
	g_autofree char *origin = http_origin(url);
	g_ptr_array_add(headers, g_strconcat("host: ", strstr(origin, "://") + 3, NULL));
	g_ptr_array_add(headers, g_strconcat("x-amz-date: ", time, NULL));
	if (keys->token)
		g_ptr_array_add(headers, g_strconcat("x-amz-security-token: ", keys->token, NULL));
	g_ptr_array_sort(headers, compare_names);

	const char *path = strchr(strstr(url, "://") + 3, '/');
	const char *query = strchrnul(path, '?');
	g_autoptr(GString) canonical = g_string_new(NULL);
	g_autoptr(GString) names = g_string_new(NULL);
	g_string_printf(canonical, "%s\n%.*s\n%s\n", method, (int)(query - path), path,
			*query ? query + 1 : "");
	for (guint i = 0; i < headers->len; i++) {
		const char *line = headers->pdata[i];
		const int length = strcspn(line, ":");
		g_string_append_printf(canonical, "%.*s:%s\n", length, line, line + length + 2);
		g_string_append_printf(names, "%s%.*s", i ? ";" : "", length, line);
	}
	g_string_append_printf(canonical, "\n%s\n%s", names->str, payload);

	g_autofree char *hash =
		g_compute_checksum_for_string(G_CHECKSUM_SHA256, canonical->str, -1);
	g_autofree char *text = g_strjoin("\n", "AWS4-HMAC-SHA256", time, scope, hash, NULL);
	g_autofree char *signature = signature_of(text, keys->secret, scope);
	g_ptr_array_add(headers,
			g_strdup_printf("Authorization: AWS4-HMAC-SHA256 Credential=%s/%s, "
					"SignedHeaders=%s, Signature=%s",
					keys->id, scope, names->str, signature));
}
