/* Works out where a bucket is and how to sign for it, from its URL and the AWS_* variables. No
 * message here quotes a variable: any of them may hold a secret that was set by mistake. */
#include "s3.h"

#include <provgate/context.h>
#include <provgate/shape.h>
#include <string.h>

#define LOWER_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"
#define ANY_NAME LOWER_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

static bool made_of(const char *text, const char *allowed)
{
	return text[strspn(text, allowed)] == '\0';
}

/* The first of @names that is set and not empty; *@out stays NULL if none is. */
static bool variable(char **out, const char *const *names, pvg_error **err)
{
	for (; *names; names++) {
		const char *value = getenv(*names);
		if (!value || !*value)
			continue;
		for (const char *c = value; *c; c++)
			if (g_ascii_iscntrl(*c))
				return pvg_fail(err, PVG_EUSAGE,
						"$%s holds a control character, such as the "
						"carriage return of a file with CRLF line ends",
						*names);
		*out = g_strdup(value);
		break;
	}
	return true;
}

static bool read_location(s3_bucket *bucket, const char *location, pvg_error **err)
{
	size_t length = strcspn(location, "/");
	bucket->name = g_strndup(location, length);
	if (!g_ascii_isalnum(*bucket->name) || !made_of(bucket->name, ANY_NAME)) {
		pvg_error_set(err, PVG_EUSAGE, "an S3 URL does not start with a bucket's name");
		return pvg_hint(err, "write s3://BUCKET/PREFIX, and give the server and the keys "
				     "in the AWS_* variables");
	}

	g_autofree char *path = g_strdup(location + length + (location[length] == '/'));
	for (size_t end = strlen(path); end > 0 && path[end - 1] == '/'; end--)
		path[end - 1] = '\0';
	if (*path && !pvg_is_key(path))
		return pvg_fail(err, PVG_EUSAGE, "s3://%s has an empty, `.` or `..` part",
				location);
	bucket->prefix = g_strconcat(path, *path ? "/" : "", NULL);
	return true;
}

static bool read_credentials(s3_bucket *bucket, pvg_error **err)
{
	if (!variable(&bucket->keys.id, PVG_WORDS("AWS_ACCESS_KEY_ID"), err) ||
	    !variable(&bucket->keys.secret, PVG_WORDS("AWS_SECRET_ACCESS_KEY"), err) ||
	    !variable(&bucket->keys.token, PVG_WORDS("AWS_SESSION_TOKEN"), err))
		return false;
	if (!bucket->keys.id != !bucket->keys.secret || (bucket->keys.token && !bucket->keys.id))
		return pvg_fail(err, PVG_EUSAGE,
				"set both $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, or no "
				"credentials at all for a public bucket");
	return true;
}

/* AWS prefers the bucket in the host's name, but its certificate covers one DNS label only. */
static char *aws_url(const char *name, const char *region)
{
	const char *domain = g_str_has_prefix(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
	if (made_of(name, LOWER_NAME))
		return g_strdup_printf("https://%s.s3.%s.%s", name, region, domain);
	return g_strdup_printf("https://s3.%s.%s/%s", region, domain, name);
}

static bool read_endpoint(s3_bucket *bucket, pvg_error **err)
{
	g_autofree char *given = NULL;
	g_autofree char *endpoint = NULL;
	if (!variable(&given, PVG_WORDS("AWS_REGION", "AWS_DEFAULT_REGION"), err) ||
	    !variable(&endpoint, PVG_WORDS("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), err))
		return false;

	const char *region = given ? given : "us-east-1";
	if (!made_of(region, endpoint ? ANY_NAME : LOWER_NAME))
		return pvg_fail(err, PVG_EUSAGE,
				"$AWS_REGION or $AWS_DEFAULT_REGION is not a region's name");
	bucket->region = g_strdup(region);

	if (!endpoint)
		bucket->url = aws_url(bucket->name, region);
	else if (http_is_endpoint(endpoint))
		bucket->url = g_build_path("/", endpoint, bucket->name, NULL);
	else
		return pvg_fail(err, PVG_EUSAGE,
				"$AWS_ENDPOINT_URL_S3 or $AWS_ENDPOINT_URL must be like "
				"https://HOST:PORT, with no user, password or query");
	return true;
}

static bool make_client(s3_bucket *bucket, pvg_error **err)
{
	struct http_settings settings = HTTP_DEFAULT_SETTINGS;
	g_autofree char *ca_bundle = NULL;
	if (!pvg_config_check(bucket->context, "s3", PVG_WORDS("timeout"), err) ||
	    !http_read_setting(&settings.timeout, pvg_config_get(bucket->context, "s3", "timeout"),
			       "`timeout` in [s3] of the configuration", 3600, err) ||
	    !http_read_setting(&settings.attempts, getenv("AWS_MAX_ATTEMPTS"), "$AWS_MAX_ATTEMPTS",
			       100, err) ||
	    !variable(&ca_bundle, PVG_WORDS("AWS_CA_BUNDLE"), err))
		return false;
	settings.ca_file = ca_bundle;
	bucket->client = http_client_new(&settings);
	bucket->attempts = settings.attempts;
	return true;
}

bool s3_bucket_new(s3_bucket **out, pvg_context *context, const char *location, pvg_error **err)
{
	PVG_AUTO(s3_bucket) bucket = g_new0(s3_bucket, 1);
	bucket->context = context;
	sem_init(&bucket->parts, 0, S3_PARTS_AT_ONCE);
	if (!read_location(bucket, location, err) || !read_credentials(bucket, err) ||
	    !read_endpoint(bucket, err) || !make_client(bucket, err))
		return false;
	*out = pvg_steal(&bucket);
	return true;
}

void s3_bucket_free(s3_bucket *bucket)
{
	if (!bucket)
		return;
	http_client_free(bucket->client);
	sem_destroy(&bucket->parts);
	g_free(bucket->name);
	g_free(bucket->prefix);
	g_free(bucket->url);
	g_free(bucket->region);
	s3_keys_clear(&bucket->keys);
	g_free(bucket);
}

void s3_keys_clear(s3_keys *keys)
{
	g_free(keys->id);
	g_free(keys->secret);
	g_free(keys->token);
	*keys = (s3_keys){ 0 };
}
