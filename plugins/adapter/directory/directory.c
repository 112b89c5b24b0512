/* The adapter directory: the names in it, its lock, and which of its adapters is live. */
#include "adapter/directory/directory.h"

#include <errno.h>
#include <glib.h>
#include <provgate/json.h>
#include <sys/stat.h>

#include "adapter/directory/settings.h"

bool adapter_dir_open(adapter_dir **out, const struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = g_new0(adapter_dir, 1);

	dir->context = call->context;
	dir->slot = server_text(call->context, "slot");
	if (!server_adapter_dir(&dir->path, call, err))
		return false;
	*out = pvg_steal(&dir);
	return true;
}

void adapter_dir_free(adapter_dir *dir)
{
	if (dir)
		g_free(dir->path);
	g_free(dir);
}

static const char *name_fault(const char *name)
{
	for (const char *at = name; at && *at; at++)
		if (g_ascii_iscntrl(*at))
			name = NULL;
	if (!name)
		return "holds a control character";
	if (!*name)
		return "is empty";
	if (strlen(name) > 255)
		return "is longer than 255 bytes";
	if (!g_utf8_validate(name, -1, NULL))
		return "is not UTF-8";
	if (*name == '.')
		return "starts with a dot";
	if (strpbrk(name, "/\\") || strstr(name, ".."))
		return "holds /, \\ or ..";
	if (g_str_equal(name, "teachers.json"))
		return "is reserved for the teacher registry";
	return NULL;
}

bool adapter_name_check(const char *name, pvg_error **err)
{
	const char *fault = name_fault(name);

	if (!fault)
		return true;
	g_autofree char *shown =
		g_utf8_make_valid(name ? name : "", name ? (gssize)strnlen(name, 80) : 0);
	pvg_error_set(err, PVG_EUSAGE, "the adapter name \"%s\" %s", shown, fault);
	pvg_error_hint(err, "use a plain directory name, such as support-bot-v3");
	return pvg_named(err, "invalid_adapter_name");
}

bool adapter_dir_find(char **path, const adapter_dir *dir, const char *name, pvg_error **err)
{
	struct stat status;

	if (!adapter_name_check(name, err))
		return false;
	g_autofree char *found = g_build_filename(dir->path, name, NULL);
	int failed = stat(found, &status);
	if (failed && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
		return pvg_fail(err, PVG_EIO, "cannot look at %s: %m", found);
	if (failed || !S_ISDIR(status.st_mode)) {
		pvg_error_set(err, PVG_ENOTFOUND, "there is no adapter \"%s\" in %s", name,
			      dir->path);
		pvg_error_hint(err, "list the adapters to see their names");
		return pvg_named(err, "adapter_not_found");
	}
	*path = pvg_steal(&found);
	return true;
}

bool adapter_dir_check_free(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, name, NULL);
	struct stat status;

	if (lstat(path, &status))
		return errno == ENOENT || pvg_fail(err, PVG_EIO, "cannot look at %s: %m", path);
	pvg_error_set(err, PVG_EEXISTS, "the adapter \"%s\" already exists", name);
	pvg_error_hint(err, "choose another name, or delete that adapter first");
	return pvg_named(err, "adapter_already_exists");
}

/* `activate` was given a path: names the adapter that it led to, if that is one of @dir's. */
static void name_by_source(json_object *slot, const adapter_dir *dir)
{
	const char *source = pvg_json_string(slot, "source");
	struct stat ours, theirs;

	if (!source)
		return;
	g_autofree char *parent = g_path_get_dirname(source);
	g_autofree char *name = g_path_get_basename(source);
	if (!name_fault(name) && !stat(dir->path, &ours) && !stat(parent, &theirs) &&
	    ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
		pvg_json_set_string(slot, "installed_as", name);
}

bool adapter_dir_slot(json_object **out, const adapter_dir *dir, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;

	*out = NULL;
	pvg_json_set_string(input, "slot", dir->slot);
	if (!pvg_operation_call(out, dir->context, "slot.show", input, &error))
		return !g_strcmp0(error->name, "slot_not_found") || pvg_forward(err, &error);
	if (!pvg_json_get(*out, "installed_as"))
		name_by_source(*out, dir);
	return true;
}

const char *adapter_slot_name(json_object *slot)
{
	return pvg_json_get(slot, "active") ? pvg_json_string(slot, "installed_as") : NULL;
}

bool adapter_dir_live(char **name, const adapter_dir *dir, pvg_error **err)
{
	PVG_AUTO(json_object) slot = NULL;

	if (!adapter_dir_slot(&slot, dir, err))
		return false;
	*name = g_strdup(adapter_slot_name(slot));
	return true;
}

bool adapter_dir_lock(int *fd, const adapter_dir *dir, bool shared, pvg_error **err)
{
	return pvg_make_directory(dir->path, err) && pvg_lock(fd, dir->path, shared, err);
}
