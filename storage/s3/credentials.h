/* Who signs S3's requests, found as the AWS CLI finds it. No message quotes a variable, a file or a
 * reply: any of them may hold a secret. */
#pragma once

#include <http-client/client.h>
#include <provgate/json.h>

/** Without an @id, requests are anonymous. */
typedef struct s3_keys {
	char *id, *secret, *token;
	int64_t expires; /* as g_get_real_time(); 0 for never */
} s3_keys;

void s3_keys_clear(s3_keys *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(s3_keys, s3_keys_clear)

/** The first of @names that is set and not empty; *@out stays NULL if none is. */
PVG_MUST_USE bool s3_variable(char **out, const char *const *names, pvg_error **err);

/** The settings of one section of an AWS configuration file, as an object; NULL if it has none of
 *  that name. Nested settings are left out. */
json_object *s3_profile_parse(const char *text, const char *section);
/** The chosen profile: {"credentials": {...}, "config": {...}}, from the two files. */
PVG_MUST_USE bool s3_profile_read(json_object **out, pvg_error **err);

/** What the sources need to know. */
struct s3_place {
	const char *region;
	struct http_settings http;
};

/** Asks the first source that is configured. If that fails it stops: the next would be another
 *  identity. */
PVG_MUST_USE bool s3_keys_fetch(s3_keys *out, const struct s3_place *place, pvg_error **err);

/** Keys that are kept fresh. Threads, and all buckets under one environment, share one for good. */
typedef struct s3_identity s3_identity;

s3_identity *s3_identity_find(void);
/** A copy of the present keys. Pass the keys that the server has called expired as @expired. */
PVG_MUST_USE bool s3_identity_keys(s3_keys *out, s3_identity *identity,
				   const struct s3_place *place, const s3_keys *expired,
				   pvg_error **err);
