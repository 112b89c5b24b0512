/* Works out where a bucket is, from its URL, the AWS_* variables and the profile. No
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

const char *s3_domain(const char *region)
{
	return g_str_has_prefix(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

/* With keys in variables, only a profile that is asked for by name has a say. */
static bool read_profile(json_object **out, pvg_error **err)
{
	g_autofree char *key = NULL;
	g_autofree char *name = NULL;
	if (!s3_variable(&key, PVG_WORDS("AWS_ACCESS_KEY_ID"), err) ||
	    !s3_variable(&name, PVG_WORDS("AWS_PROFILE"), err))
		return false;
	return (key && !name) || s3_profile_read(out, err);
}

static bool setting(char **out, const char *const *variables, json_object *profile, const char *key,
		    pvg_error **err)
{
	if (!s3_variable(out, variables, err))
		return false;
	if (!*out)
		*out = g_strdup(pvg_json_string(pvg_json_get(profile, "config"), key));
	return true;
}

/* AWS prefers the bucket in the host's name, but its certificate covers one DNS label only. */
static char *aws_url(const char *name, const char *region)
{
	const char *domain = s3_domain(region);
	if (made_of(name, LOWER_NAME))
		return g_strdup_printf("https://%s.s3.%s.%s", name, region, domain);
	return g_strdup_printf("https://s3.%s.%s/%s", region, domain, name);
}

static bool read_endpoint(s3_bucket *bucket, json_object *profile, pvg_error **err)
{
	g_autofree char *given = NULL;
	g_autofree char *endpoint = NULL;
	if (!setting(&given, PVG_WORDS("AWS_REGION", "AWS_DEFAULT_REGION"), profile, "region",
		     err) ||
	    !setting(&endpoint, PVG_WORDS("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), profile,
		     "endpoint_url", err))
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

static bool make_client(s3_bucket *bucket, json_object *profile, pvg_error **err)
{
	struct http_settings settings = HTTP_DEFAULT_SETTINGS;
	if (!pvg_config_check(bucket->context, "s3", PVG_WORDS("timeout"), err) ||
	    !http_read_setting(&settings.timeout, pvg_config_get(bucket->context, "s3", "timeout"),
			       "`timeout` in [s3] of the configuration", 3600, err) ||
	    !http_read_setting(&settings.attempts, getenv("AWS_MAX_ATTEMPTS"), "$AWS_MAX_ATTEMPTS",
			       100, err) ||
	    !setting(&bucket->ca_bundle, PVG_WORDS("AWS_CA_BUNDLE"), profile, "ca_bundle", err))
		return false;
	settings.ca_file = bucket->ca_bundle;
	bucket->client = http_client_new(&settings);
	bucket->place = (struct s3_place){ bucket->region, settings };
	return true;
}

/* A source that is down is an outage like the bucket's own, which the first request meets. */
static bool check_credentials(s3_bucket *bucket, pvg_error **err)
{
	g_auto(s3_keys) keys = { 0 };
	PVG_AUTO(pvg_error) error = NULL;
	bucket->identity = s3_identity_find();
	if (!s3_identity_keys(&keys, bucket->identity, &bucket->place, NULL, &error) &&
	    error->code == PVG_EUSAGE)
		return pvg_forward(err, &error);
	return true;
}

bool s3_bucket_new(s3_bucket **out, pvg_context *context, const char *location, pvg_error **err)
{
	PVG_AUTO(s3_bucket) bucket = g_new0(s3_bucket, 1);
	bucket->context = context;
	sem_init(&bucket->parts, 0, S3_PARTS_AT_ONCE);
	PVG_AUTO(json_object) profile = NULL;
	if (!read_location(bucket, location, err) || !read_profile(&profile, err) ||
	    !read_endpoint(bucket, profile, err) || !make_client(bucket, profile, err) ||
	    !check_credentials(bucket, err))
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
	g_free(bucket->ca_bundle);
	g_free(bucket);
}
