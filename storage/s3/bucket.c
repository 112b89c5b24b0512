/* Works out where a bucket is and how to sign for it, from its URL and the AWS_* variables. No
 * message here quotes a variable: any of them may hold a secret that was set by mistake. */
#include "s3.h"

#include <curl/curl.h>
#include <provgate/context.h>
#include <provgate/shape.h>
#include <string.h>

#define DEFAULT_ATTEMPTS 5
#define DEFAULT_TIMEOUT 15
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
	if (!variable(&bucket->access_key, PVG_WORDS("AWS_ACCESS_KEY_ID"), err) ||
	    !variable(&bucket->secret_key, PVG_WORDS("AWS_SECRET_ACCESS_KEY"), err) ||
	    !variable(&bucket->token, PVG_WORDS("AWS_SESSION_TOKEN"), err) ||
	    !variable(&bucket->ca_bundle, PVG_WORDS("AWS_CA_BUNDLE"), err))
		return false;
	if (!bucket->access_key != !bucket->secret_key || (bucket->token && !bucket->access_key))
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

static bool is_endpoint(const char *text)
{
	g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
	return uri && g_strv_contains(PVG_WORDS("http", "https"), g_uri_get_scheme(uri)) &&
	       g_uri_get_host(uri) && *g_uri_get_host(uri) && !g_uri_get_userinfo(uri) &&
	       !g_uri_get_query(uri) && !g_uri_get_fragment(uri);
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
	bucket->scope = g_strdup_printf("aws:amz:%s:s3", region);

	if (!endpoint)
		bucket->url = aws_url(bucket->name, region);
	else if (is_endpoint(endpoint))
		bucket->url = g_build_path("/", endpoint, bucket->name, NULL);
	else
		return pvg_fail(err, PVG_EUSAGE,
				"$AWS_ENDPOINT_URL_S3 or $AWS_ENDPOINT_URL must be like "
				"https://HOST:PORT, with no user, password or query");
	return true;
}

/* Leaves *@out as it is if there is no @text. */
static bool read_count(uint32_t *out, const char *text, const char *what, uint32_t max,
		       pvg_error **err)
{
	guint64 value = *out;
	if (text && *text && !g_ascii_string_to_unsigned(text, 10, 1, max, &value, NULL))
		return pvg_fail(err, PVG_EUSAGE, "%s must be a whole number from 1 to %u", what,
				max);
	*out = value;
	return true;
}

static bool read_limits(s3_bucket *bucket, pvg_error **err)
{
	bucket->attempts = DEFAULT_ATTEMPTS;
	bucket->timeout = DEFAULT_TIMEOUT;
	return pvg_config_check(bucket->context, "s3", PVG_WORDS("timeout"), err) &&
	       read_count(&bucket->timeout, pvg_config_get(bucket->context, "s3", "timeout"),
			  "`timeout` in [s3] of the configuration", 3600, err) &&
	       read_count(&bucket->attempts, getenv("AWS_MAX_ATTEMPTS"), "$AWS_MAX_ATTEMPTS", 100,
			  err);
}

static void start_curl(void)
{
	/* If this fails, so does curl_easy_init(), which is checked. */
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

bool s3_bucket_new(s3_bucket **out, pvg_context *context, const char *location, pvg_error **err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_curl);

	PVG_AUTO(s3_bucket) bucket = g_new0(s3_bucket, 1);
	bucket->context = context;
	bucket->idle = g_ptr_array_new_with_free_func(curl_easy_cleanup);
	pthread_mutex_init(&bucket->lock, NULL);
	sem_init(&bucket->parts, 0, S3_PARTS_AT_ONCE);
	if (!read_location(bucket, location, err) || !read_credentials(bucket, err) ||
	    !read_endpoint(bucket, err) || !read_limits(bucket, err))
		return false;
	*out = pvg_steal(&bucket);
	return true;
}

void s3_bucket_free(s3_bucket *bucket)
{
	if (!bucket)
		return;
	g_ptr_array_unref(bucket->idle);
	pthread_mutex_destroy(&bucket->lock);
	sem_destroy(&bucket->parts);
	g_free(bucket->name);
	g_free(bucket->prefix);
	g_free(bucket->url);
	g_free(bucket->scope);
	g_free(bucket->access_key);
	g_free(bucket->secret_key);
	g_free(bucket->token);
	g_free(bucket->ca_bundle);
	g_free(bucket->outage);
	g_free(bucket);
}
