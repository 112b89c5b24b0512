/* Choosing hasher plugins by what they offer, and making a context's digest engine with them. */
#include "host.h"

static const struct pvg_hasher *load_hasher(pvg_context *context, const char *name, pvg_error **err)
{
	const struct pvg_plugin *plugin = pvg_plugin_load(context, PVG_HASHER_PLUGIN, name, err);

	return plugin ? plugin->hasher : NULL;
}

static bool offers_hash(const struct pvg_hasher *hasher, const char *algorithm)
{
	if (!hasher->open || !hasher->update || !hasher->finish || !hasher->close)
		return false;
	void *handle = hasher->open(algorithm);
	if (handle)
		hasher->close(handle);
	return handle != NULL;
}

/* A NULL @algorithm asks for SHA-256 kernels. */
static bool offers(const struct pvg_hasher *hasher, const char *algorithm)
{
	return algorithm ? offers_hash(hasher, algorithm) : pvg_hasher_kernels(hasher) != NULL;
}

/* The first installed hasher that has the offer. Those that the build lists in HASHER_ORDER are
 * asked first, fastest first, so that a start does not load libraries that it will not use. */
static const struct pvg_hasher *find_offer(pvg_context *context, const char *algorithm)
{
	g_auto(GStrv) preferred = g_strsplit(HASHER_ORDER, " ", -1);
	const char *const *lists[] = { (const char *const *)preferred,
				       pvg_plugin_names(context, PVG_HASHER_PLUGIN) };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		for (const char *const *name = lists[i]; *name; name++) {
			const struct pvg_hasher *hasher = load_hasher(context, *name, NULL);

			if (hasher && offers(hasher, algorithm))
				return hasher;
		}
	}
	return NULL;
}

/* A hasher that the user named does all the work: no other may stand in for it. */
static const struct pvg_hasher *find_hasher(pvg_context *context, const char *algorithm,
					    pvg_error **err)
{
	const char *named = context->hasher;
	const struct pvg_hasher *hasher =
		named ? load_hasher(context, named, err) : find_offer(context, algorithm);

	if (hasher && (!named || offers_hash(hasher, algorithm)))
		return hasher;
	if (named)
		pvg_error_set(err, PVG_EUSAGE, "the hasher %s has no algorithm `%s`", named,
			      algorithm);
	else
		pvg_error_set(err, PVG_EUSAGE, "the installed hashers have no algorithm `%s`",
			      algorithm);
	pvg_error_hint(err, "the default hashers have sha256, sha512 and blake2b");
	return NULL;
}

static const struct pvg_hasher *choose_sha256(pvg_context *context, pvg_error **err)
{
	if (!context->hasher) {
		const struct pvg_hasher *kernels = find_offer(context, NULL);

		return kernels ? kernels : find_hasher(context, "sha256", err);
	}
	const struct pvg_hasher *named = load_hasher(context, context->hasher, err);
	if (!named || offers(named, NULL) || offers(named, "sha256"))
		return named;
	pvg_error_set(err, PVG_EUSAGE, "the hasher %s offers no SHA-256 on this machine",
		      context->hasher);
	pvg_error_hint(err, "choose another with --hasher");
	return NULL;
}

bool pvg_context_start_engine(pvg_context *context, const struct pvg_context_options *options,
			      pvg_error **err)
{
	context->hasher =
		g_strdup(options->hasher ? options->hasher : pvg_config_get(context, "", "hasher"));
	const struct pvg_engine_settings settings = { .sha256 = choose_sha256(context, err),
						      .find_hasher = find_hasher,
						      .jobs = context->jobs,
						      .cache = context->cache,
						      .progress = options->progress,
						      .progress_data = options->progress_data };
	if (!settings.sha256)
		return false;
	context->engine = pvg_engine_new(&settings);
	return true;
}
