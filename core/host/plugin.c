/* Finding plugins by their file names, and loading each when it is first needed. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

static const char *const kind_names[PVG_PLUGIN_KINDS] = {
	[PVG_VERIFIER_PLUGIN] = "verifier",
	[PVG_COMMANDS_PLUGIN] = "commands",
	[PVG_HASHER_PLUGIN] = "hasher",
	[PVG_STORAGE_PLUGIN] = "storage",
};

struct made_verifier {
	struct pvg_verifier verifier;
	void (*release)(void *data);
};

struct pvg_verifier_list {
	GPtrArray *made; /* of struct made_verifier */
};

struct pvg_installed {
	char *path;
	pvg_verifier_list verifiers;
	GPtrArray *copies; /* what @plugin points to; NULL until it is loaded */
	struct pvg_plugin plugin;
};

static void free_installed(void *data)
{
	/* The library stays loaded: libcurl and libcrypto, for two, cannot be unloaded safely. */
	struct pvg_installed *installed = data;
	g_clear_pointer(&installed->copies, g_ptr_array_unref);
	g_clear_pointer(&installed->verifiers.made, g_ptr_array_unref);
	g_free(installed->path);
	g_free(installed);
}

static struct pvg_installed *lookup(const pvg_context *context, enum pvg_plugin_kind kind,
				    const char *name)
{
	g_autofree char *file = g_strconcat(kind_names[kind], "-", name, ".so", NULL);
	return g_hash_table_lookup(context->plugins, file);
}

static void add_installed(pvg_context *context, const char *directory, const char *file)
{
	struct pvg_installed *installed = g_new0(struct pvg_installed, 1);
	installed->path = g_strconcat(directory, "/", file, NULL);
	g_hash_table_insert(context->plugins, g_strdup(file), installed);
}

static bool note_file(pvg_context *context, const char *directory, const char *file,
		      pvg_error **err)
{
	if (*file == '.' || g_hash_table_contains(context->plugins, file))
		return true;
	if (!g_str_has_suffix(file, ".so")) {
		if (g_str_has_prefix(file, "verifier-"))
			add_installed(context, directory, file);
		return true;
	}
	for (size_t kind = 0; kind < PVG_PLUGIN_KINDS; kind++) {
		const size_t length = strlen(kind_names[kind]);
		if (!g_str_has_prefix(file, kind_names[kind]) || file[length] != '-')
			continue;
		const char *name = file + length + 1;
		g_ptr_array_add(context->plugin_names[kind],
				g_strndup(name, strlen(name) - strlen(".so")));
		add_installed(context, directory, file);
		return true;
	}
	/* Such as CMake's libverifier-NAME.so, which would silently not run. */
	return !strstr(file, kind_names[PVG_VERIFIER_PLUGIN]) ||
	       pvg_fail(err, PVG_EUSAGE, "%s/%s: a verifier plugin must be named verifier-NAME.so",
			directory, file);
}

/* A directory that cannot be read is an error: its verifiers would silently not run. */
static bool scan_directory(pvg_context *context, const char *path, pvg_error **err)
{
	struct dirent **entries = NULL;
	const int count = scandir(path, &entries, NULL, NULL);
	if (count < 0)
		return pvg_fail(err, errno == ENOENT || errno == ENOTDIR ? PVG_EUSAGE : PVG_EIO,
				"cannot read the plugin directory %s: %m", path);
	bool noted = true;
	for (int i = 0; i < count; i++) {
		noted = noted && note_file(context, path, entries[i]->d_name, err);
		free(entries[i]);
	}
	free(entries);
	return noted;
}

static bool scan_path(pvg_context *context, const char *list, const char *base, pvg_error **err)
{
	g_auto(GStrv) parts = g_strsplit(list ? list : "", ":", -1);
	for (char **part = parts; *part; part++) {
		g_autofree char *path = g_canonicalize_filename(*part, base);
		if (**part && !scan_directory(context, path, err))
			return false;
	}
	return true;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

bool pvg_plugins_scan(pvg_context *context, const char *builtin, pvg_error **err)
{
	context->built_in_plugins = g_strconcat(builtin, "/", NULL);
	context->plugins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_installed);
	for (size_t kind = 0; kind < PVG_PLUGIN_KINDS; kind++)
		context->plugin_names[kind] = g_ptr_array_new_null_terminated(1, g_free, true);

	g_autofree char *base = pvg_config_base(context, "", "plugin_path");
	if (!scan_path(context, getenv("PROVGATE_PLUGIN_PATH"), NULL, err) ||
	    !scan_path(context, pvg_config_get(context, "", "plugin_path"), base, err) ||
	    !scan_directory(context, builtin, err))
		return false;
	for (size_t kind = 0; kind < PVG_PLUGIN_KINDS; kind++)
		g_ptr_array_sort(context->plugin_names[kind], compare_names);
	return true;
}

void pvg_plugins_clear(pvg_context *context)
{
	for (size_t kind = 0; kind < PVG_PLUGIN_KINDS; kind++)
		g_clear_pointer(&context->plugin_names[kind], g_ptr_array_unref);
	g_clear_pointer(&context->verifiers, g_ptr_array_unref);
	g_clear_pointer(&context->verifier_plugins, g_ptr_array_unref);
	g_clear_pointer(&context->plugins, g_hash_table_unref);
	g_free(context->built_in_plugins);
}

const char *const *pvg_plugin_names(const pvg_context *context, enum pvg_plugin_kind kind)
{
	return (const char *const *)context->plugin_names[kind]->pdata;
}

const char **pvg_plugin_verifier_files(const pvg_context *context, const char *suffix)
{
	GPtrArray *paths = g_ptr_array_new_null_terminated(1, NULL, true);
	GHashTableIter each;
	g_hash_table_iter_init(&each, context->plugins);
	for (void *file = NULL, *found = NULL; g_hash_table_iter_next(&each, &file, &found);)
		if (g_str_has_prefix(file, "verifier-") && g_str_has_suffix(file, suffix))
			g_ptr_array_add(paths, ((struct pvg_installed *)found)->path);
	g_ptr_array_sort(paths, compare_names);
	return (const char **)g_ptr_array_free(paths, false);
}

bool pvg_plugin_exists(const pvg_context *context, enum pvg_plugin_kind kind, const char *name)
{
	return lookup(context, kind, name) != NULL;
}

const char *pvg_plugin_path(const pvg_context *context, enum pvg_plugin_kind kind, const char *name)
{
	const struct pvg_installed *installed = lookup(context, kind, name);
	return installed ? installed->path : NULL;
}

const char *pvg_plugin_kind_name(enum pvg_plugin_kind kind)
{
	return kind_names[kind];
}

static const void *widen(GPtrArray *copies, const void *from, size_t size)
{
	if (!from)
		return NULL;
	void *copy = g_malloc(size);
	pvg_copy_sized(copy, size, from);
	g_ptr_array_add(copies, copy);
	return copy;
}

/* An absent list becomes an empty one. */
static const void *widen_list(GPtrArray *copies, const void *list, size_t size)
{
	const void *const *from = list;
	size_t count = 0;
	while (from && from[count])
		count++;
	const void **copy = g_new0(const void *, count + 1);
	for (size_t i = 0; i < count; i++)
		copy[i] = widen(copies, from[i], size);
	g_ptr_array_add(copies, copy);
	return copy;
}

static bool offers_its_kind(const struct pvg_plugin *plugin, enum pvg_plugin_kind kind)
{
	switch (kind) {
	case PVG_VERIFIER_PLUGIN:
		for (const struct pvg_verifier *const *each = plugin->verifiers; *each; each++)
			if (!(*each)->id || !(*each)->description ||
			    !((*each)->claim || (*each)->check))
				return false;
		return *plugin->verifiers || plugin->review || *plugin->containers ||
		       plugin->make_verifiers;
	case PVG_COMMANDS_PLUGIN:
		for (const struct pvg_operation *const *each = plugin->operations; *each; each++)
			if (!(*each)->name || !(*each)->run)
				return false;
		return *plugin->operations != NULL;
	case PVG_HASHER_PLUGIN:
		return plugin->hasher != NULL;
	default:
		return plugin->backend && plugin->backend->open && plugin->backend->close &&
		       plugin->backend->stat && plugin->backend->list && plugin->backend->read;
	}
}

static void free_made(void *data)
{
	struct made_verifier *made = data;
	if (made->release)
		made->release(made->verifier.data);
	g_free(made);
}

void pvg_verifier_list_add(pvg_verifier_list *list, const struct pvg_verifier *verifier,
			   void (*release)(void *data))
{
	struct made_verifier *made = g_new(struct made_verifier, 1);
	pvg_copy_sized(&made->verifier, sizeof made->verifier, verifier);
	made->release = release;
	g_ptr_array_add(list->made, made);
}

/* Replaces the plugin's list by one that also has the verifiers that it makes. */
static bool make_verifiers(struct pvg_installed *installed, pvg_context *context, pvg_error **err)
{
	struct pvg_plugin *plugin = &installed->plugin;
	pvg_verifier_list *list = &installed->verifiers;
	g_clear_pointer(&list->made, g_ptr_array_unref);
	list->made = g_ptr_array_new_null_terminated(1, free_made, true);
	for (const struct pvg_verifier *const *each = plugin->verifiers; *each; each++)
		pvg_verifier_list_add(list, *each, NULL);
	PVG_AUTO(pvg_error) error = NULL;
	if (!plugin->make_verifiers(list, context, &error)) {
		pvg_error_set(&error, PVG_EIO, "the plugin failed and gave no reason");
		if (error->code != PVG_EIO)
			error->code = PVG_EUSAGE;
		if (!error->hint)
			pvg_error_hint(&error, "correct the file, or remove it");
		return pvg_forward(err, &error);
	}
	plugin->verifiers = (const struct pvg_verifier *const *)list->made->pdata;
	return true;
}

static bool load(struct pvg_installed *installed, pvg_context *context, enum pvg_plugin_kind kind,
		 pvg_error **err)
{
	/* A symbol that is missing must fail the loading, and not end the process later. The
	 * built-in plugins were linked with this very library, and most of their code
	 * never runs. */
	const bool is_built_in = g_str_has_prefix(installed->path, context->built_in_plugins);
	void *library = dlopen(installed->path, (is_built_in ? RTLD_LAZY : RTLD_NOW) | RTLD_LOCAL);
	if (!library)
		return pvg_fail(err, PVG_EUSAGE, "the plugin cannot be loaded: %s", dlerror());
	const struct pvg_plugin *entry = dlsym(library, "pvg_plugin_entry");
	if (!entry)
		return pvg_fail(err, PVG_EUSAGE, "not a plugin: it does not define PVG_PLUGIN");
	if (entry->abi != PVG_ABI)
		return pvg_fail(err, PVG_EUSAGE,
				"the plugin has ABI %u, and this provgate has ABI %u", entry->abi,
				PVG_ABI);

	g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(g_free);
	struct pvg_plugin *plugin = &installed->plugin;
	pvg_copy_sized(plugin, sizeof *plugin, entry);
	plugin->verifiers = widen_list(copies, plugin->verifiers, sizeof(struct pvg_verifier));
	plugin->containers = widen_list(copies, plugin->containers, sizeof(struct pvg_container));
	plugin->operations = widen_list(copies, plugin->operations, sizeof(struct pvg_operation));
	plugin->hasher = widen(copies, plugin->hasher, sizeof(struct pvg_hasher));
	plugin->backend = widen(copies, plugin->backend, sizeof(struct pvg_backend));
	if (kind == PVG_VERIFIER_PLUGIN && plugin->make_verifiers &&
	    !make_verifiers(installed, context, err))
		return false;
	if (!offers_its_kind(plugin, kind))
		return pvg_fail(err, PVG_EUSAGE,
				"not a %s plugin: a struct lacks its `size` or a required member",
				kind_names[kind]);
	installed->copies = pvg_steal(&copies);
	return true;
}

const struct pvg_plugin *pvg_plugin_load(pvg_context *context, enum pvg_plugin_kind kind,
					 const char *name, pvg_error **err)
{
	struct pvg_installed *installed = lookup(context, kind, name);
	if (!installed) {
		g_autofree char *what = g_strconcat(kind_names[kind], " plugin", NULL);
		pvg_fail_unknown(err, what, name, pvg_plugin_names(context, kind));
		return NULL;
	}
	pthread_mutex_lock(&context->lock);
	const bool loaded = installed->copies || load(installed, context, kind, err);
	pthread_mutex_unlock(&context->lock);
	if (loaded)
		return &installed->plugin;
	pvg_error_locate(err, installed->path, 0);
	if (err && !(*err)->hint)
		pvg_error_hint(err,
			       "rebuild it against this provgate's headers, or remove the file");
	return NULL;
}
