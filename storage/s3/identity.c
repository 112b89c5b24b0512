/* Keeping keys fresh. One thread asks the source while the others wait for its answer. */
#include "credentials.h"

#include <pthread.h>

#define REFRESH_BEFORE (15 * G_TIME_SPAN_MINUTE)
/* Near their end, or after a failure, a source is asked no more often than these. */
#define LONGEST_PAUSE (10 * G_TIME_SPAN_SECOND)
#define FAILURE_LASTS G_TIME_SPAN_SECOND
/* A role may be attached to a running instance, and a file's keys be replaced. */
#define LOOK_AGAIN (15 * G_TIME_SPAN_MINUTE)

struct s3_identity {
	pthread_mutex_t lock;
	s3_keys keys;
	int64_t refresh_at;
	pvg_error *error; /* why there are no keys that can be used */
};

s3_identity *s3_identity_find(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static GHashTable *identities;

	g_auto(GStrv) environment = g_get_environ();
	g_autoptr(GString) settings = g_string_new(NULL);
	for (char **line = environment; *line; line++)
		if (g_str_has_prefix(*line, "AWS_"))
			g_string_append_printf(settings, "%s\n", *line);

	pthread_mutex_lock(&lock);
	if (!identities)
		identities = g_hash_table_new(g_str_hash, g_str_equal);
	s3_identity *identity = g_hash_table_lookup(identities, settings->str);
	if (!identity) {
		identity = g_new(s3_identity, 1);
		*identity = (s3_identity){ .lock = PTHREAD_MUTEX_INITIALIZER };
		g_hash_table_insert(identities, g_strdup(settings->str), identity);
	}
	pthread_mutex_unlock(&lock);
	return identity;
}

static int64_t next_refresh(const s3_keys *keys, int64_t now)
{
	if (!keys->expires)
		return now + LOOK_AGAIN;
	const int64_t left = keys->expires - now;
	const int64_t pause = left > 0 ? MIN(left / 2, LONGEST_PAUSE) : FAILURE_LASTS;
	return MAX(keys->expires - REFRESH_BEFORE, now + pause);
}

/* A source that fails does no harm while the keys at hand still work. */
static void refresh(s3_identity *self, const struct s3_place *place, bool refused)
{
	g_auto(s3_keys) fresh = { 0 };
	pvg_error_free(pvg_steal(&self->error));
	if (s3_keys_fetch(&fresh, place, &self->error) && self->keys.id && !fresh.id)
		pvg_error_set(&self->error, PVG_EIO, "the source of the AWS credentials is gone");

	const int64_t now = g_get_real_time();
	if (!self->error) {
		s3_keys_clear(&self->keys);
		self->keys = fresh;
		fresh = (s3_keys){ 0 };
	} else if (self->keys.id && !refused && (!self->keys.expires || now < self->keys.expires)) {
		pvg_error_free(pvg_steal(&self->error));
	}
	self->refresh_at = self->error ? now + FAILURE_LASTS : next_refresh(&self->keys, now);
}

bool s3_identity_keys(s3_keys *out, s3_identity *identity, const struct s3_place *place,
		      const s3_keys *expired, pvg_error **err)
{
	pthread_mutex_lock(&identity->lock);
	const s3_keys *keys = &identity->keys;
	/* If they differ, another thread has replaced them already. */
	const bool refused = expired && !identity->error && g_strcmp0(expired->id, keys->id) == 0 &&
			     g_strcmp0(expired->token, keys->token) == 0;
	if (refused || g_get_real_time() >= identity->refresh_at)
		refresh(identity, place, refused);

	const pvg_error *error = identity->error;
	if (error) {
		g_autofree char *text = pvg_error_text(error);
		pvg_error_set(err, error->code == PVG_EUSAGE ? PVG_EUSAGE : PVG_EIO, "%s", text);
		if (error->hint)
			pvg_error_hint(err, "%s", error->hint);
	} else {
		*out = (s3_keys){ g_strdup(keys->id), g_strdup(keys->secret), g_strdup(keys->token),
				  keys->expires };
	}
	pthread_mutex_unlock(&identity->lock);
	return !error;
}
