/* The five sources of keys: variables, web identity, a profile, a container's agent, and EC2. */
#include "s3.h"

#include <provgate/document.h>
#include <remote/program.h>
#include <string.h>

#define MAX_REPLY (1 << 20)
#define ECS_AGENT "http://169.254.170.2"
#define EC2_METADATA "http://169.254.169.254"
/* These answer from the machine itself, so a slow one is not there. */
#define AGENT_SECONDS 2
#define METADATA_SECONDS 1

void s3_keys_clear(s3_keys *keys)
{
	g_free(keys->id);
	g_free(keys->secret);
	g_free(keys->token);
	*keys = (s3_keys){ 0 };
}

static bool is_word(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!g_ascii_isgraph(*at))
			return false;
	return *text != '\0';
}

static bool set_keys(s3_keys *out, const char *source, const char *id, const char *secret,
		     const char *token, pvg_error **err)
{
	if (token && !*token)
		token = NULL;
	if (!id || !secret || !is_word(id) || !*secret || (token && !is_word(token)))
		return pvg_fail(err, PVG_EIO, "%s does not give both an access key and its secret",
				source);
	*out = (s3_keys){ g_strdup(id), g_strdup(secret), g_strdup(token) };
	return true;
}

/* The members are named alike everywhere, but for the token. */
static bool take_keys(s3_keys *out, const char *source, json_object *found, const char *token,
		      pvg_error **err)
{
	const char *expiration = pvg_json_string(found, "Expiration");
	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autoptr(GDateTime) time =
		expiration ? g_date_time_new_from_iso8601(expiration, utc) : NULL;
	if (expiration && !time)
		return pvg_fail(err, PVG_EIO, "%s gives an `Expiration` that is no time", source);
	if (!set_keys(out, source, pvg_json_string(found, "AccessKeyId"),
		      pvg_json_string(found, "SecretAccessKey"), pvg_json_string(found, token),
		      err))
		return false;
	out->expires = time ? MAX(g_date_time_to_unix(time), 1) * G_USEC_PER_SEC : 0;
	return true;
}

static bool check_reply(const http_reply *reply, const char *source, pvg_error **err)
{
	if (reply->failure)
		return pvg_fail(err, PVG_EIO, "%s: %s", source, reply->failure);
	return reply->status == 200 ||
	       pvg_fail(err, PVG_EIO, "%s answered HTTP %d", source, reply->status);
}

static bool take_json_reply(s3_keys *out, const char *source, const http_reply *reply,
			    pvg_error **err)
{
	PVG_AUTO(json_object) found = NULL;
	if (!check_reply(reply, source, err))
		return false;
	if (!pvg_json_parse(&found, reply->body, reply->length, 0, NULL))
		return pvg_fail(err, PVG_EIO, "%s answered with something that is not JSON",
				source);
	return take_keys(out, source, found, "Token", err);
}

/* Such a file is replaced before its token expires, so it is read each time. */
static bool read_token(char **out, const char *path, pvg_error **err)
{
	PVG_AUTO(pvg_text) text = NULL;
	if (!pvg_text_open(&text, path, NULL, MAX_REPLY, err))
		return pvg_recode(err, PVG_EUSAGE);
	*out = g_strstrip(g_strndup(text->length ? text->bytes : "", text->length));
	return true;
}

static bool from_variables(s3_keys *out, const struct s3_place *place, pvg_error **err)
{
	if (!s3_variable(&out->id, PVG_WORDS("AWS_ACCESS_KEY_ID"), err) ||
	    !s3_variable(&out->secret, PVG_WORDS("AWS_SECRET_ACCESS_KEY"), err) ||
	    !s3_variable(&out->token, PVG_WORDS("AWS_SESSION_TOKEN"), err))
		return false;
	if (!out->id != !out->secret || (out->token && !out->id))
		return pvg_fail(
			err, PVG_EUSAGE,
			"set both $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, or neither");
	return true;
}

static bool find_sts(char **out, const char *region, pvg_error **err)
{
	if (!s3_variable(out, PVG_WORDS("AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"), err))
		return false;
	if (!*out)
		*out = g_strdup_printf("https://sts.%s.%s/", region, s3_domain(region));
	return http_is_endpoint(*out) ||
	       pvg_fail(err, PVG_EUSAGE,
			"$AWS_ENDPOINT_URL_STS must be like https://HOST:PORT, with no user, "
			"password or query");
}

static bool assume_role(s3_keys *out, const struct s3_place *place, const char *role,
			const char *token_file, const char *session, pvg_error **err)
{
	g_autofree char *url = NULL;
	g_autofree char *token = NULL;
	if (!find_sts(&url, place->region, err) || !read_token(&token, token_file, err))
		return false;
	g_autoptr(GString) form =
		g_string_new("Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
	http_query_add(form, "RoleArn", role);
	http_query_add(form, "RoleSessionName", session ? session : "provgate");
	http_query_add(form, "WebIdentityToken", token);
	const struct http_request request = { .url = url,
					      .max_bytes = MAX_REPLY,
					      .content =
						      &(struct pvg_span){ form->str, form->len } };
	PVG_AUTO(http_client) client = http_client_new(&place->http);
	PVG_AUTO(http_reply) reply = http_fetch(client, &request);
	PVG_AUTO(json_object) found = s3_xml_parse(reply->body, reply->length);
	const char *code = pvg_json_string(found, "Code");
	if (!reply->failure && code && !strstr(code, token)) {
		pvg_error_set(err, PVG_EIO, "STS refuses the web identity: %.60s", code);
		return pvg_hint(err, "check $AWS_ROLE_ARN, and that the role trusts this token");
	}
	return check_reply(reply, "STS", err) && take_keys(out, "STS", found, "SessionToken", err);
}

static bool from_web_identity(s3_keys *out, const struct s3_place *place, pvg_error **err)
{
	g_autofree char *role = NULL;
	g_autofree char *file = NULL;
	g_autofree char *session = NULL;
	if (!s3_variable(&role, PVG_WORDS("AWS_ROLE_ARN"), err) ||
	    !s3_variable(&file, PVG_WORDS("AWS_WEB_IDENTITY_TOKEN_FILE"), err) ||
	    !s3_variable(&session, PVG_WORDS("AWS_ROLE_SESSION_NAME"), err))
		return false;
	if (file && !role)
		return pvg_fail(err, PVG_EUSAGE,
				"$AWS_WEB_IDENTITY_TOKEN_FILE needs $AWS_ROLE_ARN");
	return !file || assume_role(out, place, role, file, session, err);
}

static bool from_process(s3_keys *out, const char *command, pvg_error **err)
{
	const char *source = "the profile's credential_process";
	g_auto(GStrv) words = NULL;
	g_autofree char *output = NULL;
	int status;
	if (!g_shell_parse_argv(command, NULL, &words, NULL))
		return pvg_fail(err, PVG_EUSAGE, "%s has an open quote", source);
	if (!program_run(&output, &status, (const char *const *)words, "", err))
		return pvg_prefix(err, "%s: ", source);
	if (status) {
		pvg_error_set(err, PVG_EIO, "%s, %s, failed with the status %d", source, words[0],
			      status);
		return pvg_hint(err, "run it yourself to see why");
	}
	PVG_AUTO(json_object) found = NULL;
	uint64_t version = 0;
	if (!pvg_json_parse(&found, output, strlen(output), PVG_JSON_BOM, NULL) ||
	    !pvg_json_u64(&version, found, "Version") || version != 1)
		return pvg_fail(err, PVG_EIO, "%s printed no JSON with `\"Version\": 1`", source);
	return take_keys(out, source, found, "SessionToken", err);
}

/* The credentials file outranks the configuration. */
static const char *setting(json_object *profile, const char *key)
{
	const char *value = pvg_json_string(pvg_json_get(profile, "credentials"), key);
	return value ? value : pvg_json_string(pvg_json_get(profile, "config"), key);
}

static bool from_section(s3_keys *out, json_object *section, pvg_error **err)
{
	const char *id = pvg_json_string(section, "aws_access_key_id");
	return !id ||
	       set_keys(out, "the profile", id, pvg_json_string(section, "aws_secret_access_key"),
			pvg_json_string(section, "aws_session_token"), err) ||
	       pvg_recode(err, PVG_EUSAGE);
}

static bool from_profile(s3_keys *out, const struct s3_place *place, pvg_error **err)
{
	PVG_AUTO(json_object) profile = NULL;
	if (!s3_profile_read(&profile, err))
		return false;
	if (pvg_json_true(profile, "unknown"))
		return pvg_fail(
			err, PVG_EUSAGE,
			"$AWS_PROFILE names no profile of AWS's credentials or config file");
	if (setting(profile, "role_arn") && setting(profile, "web_identity_token_file"))
		return assume_role(out, place, setting(profile, "role_arn"),
				   setting(profile, "web_identity_token_file"),
				   setting(profile, "role_session_name"), err);
	/* These outrank the profile's keys, so using those would be another identity. */
	for (const char *const *key = PVG_WORDS("role_arn", "sso_session", "sso_start_url",
						"sso_account_id", "sso_role_name");
	     *key; key++) {
		if (!setting(profile, *key))
			continue;
		pvg_error_set(err, PVG_EUSAGE, "the AWS profile sets `%s`, which is not supported",
			      *key);
		return pvg_hint(err,
				"use a second profile with `credential_process = aws configure "
				"export-credentials --format process --profile NAME`");
	}
	if (!from_section(out, pvg_json_get(profile, "credentials"), err))
		return false;
	if (out->id)
		return true;
	if (setting(profile, "credential_process"))
		return from_process(out, setting(profile, "credential_process"), err);
	return from_section(out, pvg_json_get(profile, "config"), err);
}

static bool is_container_agent(const char *url)
{
	g_autofree char *origin = http_origin(url);
	if (!origin)
		return false;
	if (g_str_has_prefix(origin, "https:") || http_is_loopback(url))
		return true;
	return g_regex_match_simple("^http://(169\\.254\\.170\\.23?|\\[fd00:ec2::23\\])(:\\d+)?\\z",
				    origin, 0, 0);
}

static bool from_container(s3_keys *out, const struct s3_place *place, pvg_error **err)
{
	g_autofree char *relative = NULL;
	g_autofree char *full = NULL;
	g_autofree char *file = NULL;
	g_autofree char *token = NULL;
	if (!s3_variable(&relative, PVG_WORDS("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), err) ||
	    !s3_variable(&full, PVG_WORDS("AWS_CONTAINER_CREDENTIALS_FULL_URI"), err) ||
	    !s3_variable(&file, PVG_WORDS("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"), err))
		return false;
	g_autofree char *url = relative ? g_strconcat(ECS_AGENT, relative, NULL) : pvg_steal(&full);
	if (!url)
		return true;
	if (!is_container_agent(url))
		return pvg_fail(
			err, PVG_EUSAGE,
			"$AWS_CONTAINER_CREDENTIALS_%s_URI must lead to HTTPS, to loopback, or "
			"to the agent of ECS or EKS",
			relative ? "RELATIVE" : "FULL");
	if (file ? !read_token(&token, file, err)
		 : !s3_variable(&token, PVG_WORDS("AWS_CONTAINER_AUTHORIZATION_TOKEN"), err))
		return false;

	g_autofree char *header = token ? g_strconcat("Authorization: ", token, NULL) : NULL;
	struct http_settings settings = place->http;
	settings.direct = true;
	const struct http_request request = { .url = url,
					      .seconds = AGENT_SECONDS,
					      .max_bytes = MAX_REPLY,
					      .headers = PVG_WORDS(header) };
	PVG_AUTO(http_client) client = http_client_new(&settings);
	PVG_AUTO(http_reply) reply = http_fetch(client, &request);
	return take_json_reply(out, "the container's credential agent", reply, err);
}

static http_reply *ask_metadata(http_client *client, const char *endpoint, const char *path,
				const char *header, bool put)
{
	g_autofree char *url = g_build_path("/", endpoint, path, NULL);
	const struct pvg_span nothing = { "", 0 };
	const struct http_request request = { .url = url,
					      .seconds = METADATA_SECONDS,
					      .max_bytes = MAX_REPLY,
					      .method = put ? "PUT" : "GET",
					      .content = put ? &nothing : NULL,
					      .headers = PVG_WORDS(header),
					      .once = put };
	return http_fetch(client, &request);
}

/* Off EC2, and on an instance without a role, there are no keys and no error. */
static bool from_instance(s3_keys *out, const struct s3_place *place, pvg_error **err)
{
	const char *source = "EC2's metadata service";
	const char *roles = "latest/meta-data/iam/security-credentials/";
	const char *disabled = g_getenv("AWS_EC2_METADATA_DISABLED");
	g_autofree char *given = NULL;
	if (disabled && g_ascii_strcasecmp(disabled, "true") == 0)
		return true;
	if (!s3_variable(&given, PVG_WORDS("AWS_EC2_METADATA_SERVICE_ENDPOINT"), err))
		return false;
	if (given && !http_is_endpoint(given))
		return pvg_fail(err, PVG_EUSAGE,
				"$AWS_EC2_METADATA_SERVICE_ENDPOINT must be like http://HOST:PORT");

	const char *endpoint = given ? given : EC2_METADATA;
	struct http_settings settings = place->http;
	settings.direct = true;
	PVG_AUTO(http_client) client = http_client_new(&settings);
	PVG_AUTO(http_reply) session =
		ask_metadata(client, endpoint, "latest/api/token",
			     "X-aws-ec2-metadata-token-ttl-seconds: 21600", true);
	if (http_may_pass(session->status))
		return check_reply(session, source, err);
	if (session->status != 200)
		return true;
	g_autofree char *header =
		g_strconcat("X-aws-ec2-metadata-token: ", g_strstrip(session->body), NULL);
	PVG_AUTO(http_reply) role = ask_metadata(client, endpoint, roles, header, false);
	if (role->status == 404)
		return true;
	if (!check_reply(role, source, err))
		return false;
	role->body[strcspn(role->body, "\r\n")] = '\0';
	g_autofree char *name = g_uri_escape_string(role->body, "+=,@", false);
	g_autofree char *path = g_strconcat(roles, name, NULL);
	PVG_AUTO(http_reply) reply = ask_metadata(client, endpoint, path, header, false);
	return take_json_reply(out, source, reply, err);
}

bool s3_keys_fetch(s3_keys *out, const struct s3_place *place, pvg_error **err)
{
	bool (*const sources[])(s3_keys *, const struct s3_place *, pvg_error **) = {
		from_variables, from_web_identity, from_profile, from_container, from_instance,
	};
	for (size_t i = 0; i < G_N_ELEMENTS(sources) && !out->id; i++)
		if (!sources[i](out, place, err))
			return false;
	return true;
}
