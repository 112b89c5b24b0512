/* Names, staging and publishing in the adapter directory, and the install records kept there. */
#include "common/adapter-dir.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glib.h>
#include <inttypes.h>
#include <provgate/json.h>
#include <provgate/shape.h>
#include <provgate/target.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/server.h"

#define RECORDS ".provgate-installed"
#define RECORD_TYPE "provgate.install.v1"
#define RECORD_MAX_SIZE (UINT64_C(16) << 20)
#define DELETING ".delete-tmp-"
/* Past this many files, one flush of the file system is cheaper than one for each. */
#define SYNC_EACH_MAX 256

static const struct pvg_field record_fields[] = {
	{ "type", PVG_STRING, .one_of = PVG_WORDS(RECORD_TYPE) },
	{ "fingerprint", PVG_DIGEST },
	{ 0 },
};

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

bool adapter_dir_slot(json_object **out, const adapter_dir *dir, pvg_error **err)
{
	PVG_AUTO(json_object) input = json_object_new_object();
	PVG_AUTO(pvg_error) error = NULL;

	*out = NULL;
	pvg_json_set_string(input, "slot", dir->slot);
	return pvg_operation_call(out, dir->context, "slot.show", input, &error) ||
	       !g_strcmp0(error->name, "slot_not_found") || pvg_forward(err, &error);
}

const char *adapter_slot_name(json_object *slot)
{
	return pvg_json_get(slot, "active") ? pvg_json_string(slot, "label") : NULL;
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

void adapter_dir_sweep(const adapter_dir *dir)
{
	static const char *const prefixes[] = { ".upload-tmp-", ".merge-tmp-", ".hf-peft-import-",
						DELETING };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		pvg_scratch_sweep(dir->path, prefixes[i]);
}

bool adapter_dir_stage(adapter_staging **out, const adapter_dir *dir, const char *prefix,
		       pvg_error **err)
{
	PVG_AUTO(adapter_staging) staging = g_new0(adapter_staging, 1);

	adapter_dir_sweep(dir);
	if (!pvg_scratch_new(&staging->scratch, dir->path, prefix, err))
		return false;
	/* The scratch directory is private; the adapter in it gets the mode that the umask gives.
	 */
	staging->path = g_build_filename(staging->scratch->path, "adapter", NULL);
	if (!pvg_make_directory(staging->path, err))
		return false;
	*out = pvg_steal(&staging);
	return true;
}

void adapter_staging_free(adapter_staging *staging)
{
	if (!staging)
		return;
	pvg_scratch_free(staging->scratch);
	g_free(staging->path);
	g_free(staging);
}

/* Sums the regular files below @root, leaving out its dot-named entries unless it gathers @paths:
 * then those are all its files and directories. */
static bool survey(uint64_t *bytes, GPtrArray *paths, char *root, pvg_error **err)
{
	FTS *walk = fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);
	FTSENT *entry;

	if (!walk)
		return pvg_fail(err, PVG_EIO, "cannot list %s: %m", root);
	while ((entry = fts_read(walk))) {
		if (!paths && entry->fts_level == 1 && entry->fts_name[0] == '.') {
			fts_set(walk, entry, FTS_SKIP);
			continue;
		}
		if (entry->fts_info == FTS_F)
			*bytes += (uint64_t)entry->fts_statp->st_size;
		if (paths && (entry->fts_info == FTS_F || entry->fts_info == FTS_D))
			g_ptr_array_add(paths, g_strdup(entry->fts_path));
	}
	bool done = !errno || pvg_fail(err, PVG_EIO, "cannot list %s: %m", root);
	fts_close(walk);
	return done;
}

/* Making the staged files durable waits for the disk and hashing them for the CPU, so the two run
 * side by side. */
struct sealing {
	pvg_context *context;
	char *path;
	uint64_t bytes;
	pvg_digest fingerprint;
	pvg_error *errors[2];
};

static bool flush(struct sealing *sealing, pvg_error **err)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	if (!survey(&sealing->bytes, paths, sealing->path, err))
		return false;
	if (paths->len > SYNC_EACH_MAX) {
		PVG_AUTO_FD fd = open(sealing->path, O_RDONLY | O_CLOEXEC);

		return (fd >= 0 && !syncfs(fd)) ||
		       pvg_fail(err, PVG_EIO, "cannot flush %s: %m", sealing->path);
	}
	for (size_t i = 0; i < paths->len; i++)
		if (!pvg_sync_path(paths->pdata[i], err))
			return false;
	return true;
}

static bool fingerprint(struct sealing *sealing, pvg_error **err)
{
	PVG_AUTO(pvg_target) target = NULL;
	const pvg_tree *tree;

	if (!pvg_target_open(&target, sealing->context, sealing->path, NULL, err) ||
	    !pvg_target_tree(&tree, target, err))
		return false;
	sealing->fingerprint = tree->fingerprint;
	return true;
}

static void seal(void *data, size_t index)
{
	struct sealing *sealing = data;

	(index ? flush : fingerprint)(sealing, &sealing->errors[index]);
}

static bool check_not_live(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *live = NULL;

	if (!adapter_dir_live(&live, dir, err))
		return false;
	if (g_strcmp0(live, name))
		return true;
	pvg_error_set(err, PVG_EEXISTS, "an adapter named \"%s\" is still loaded", name);
	pvg_error_hint(err, "unload it first, or choose another name");
	return pvg_named(err, "adapter_loaded");
}

static bool check_cap(const adapter_dir *dir, uint64_t incoming, pvg_error **err)
{
	uint64_t cap, used = 0;

	if (!server_number(&cap, dir->context, "max_disk_bytes", err) ||
	    !survey(&used, NULL, dir->path, err))
		return false;
	if (used + incoming <= cap)
		return true;
	pvg_error_set(err, PVG_EIO,
		      "adapters take %" PRIu64 " bytes, and %" PRIu64
		      " more would pass the cap of %" PRIu64,
		      used, incoming, cap);
	pvg_error_hint(err, "delete adapters, or raise max_disk_bytes in [server]");
	return pvg_named(err, "adapter_disk_quota_exceeded");
}

static bool draft_record(const char *path, const char *name, const pvg_digest *tree,
			 json_object *origin, pvg_error **err)
{
	PVG_AUTO(json_object) record = json_object_new_object();
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format_iso8601(now);
	size_t length;

	pvg_json_set_string(record, "type", RECORD_TYPE);
	pvg_json_set_string(record, "name", name);
	pvg_json_set_digest(record, "fingerprint", tree);
	pvg_json_set_string(record, "installed_at", time);
	pvg_json_set(record, "origin", json_object_get(origin));
	g_autofree char *text = pvg_json_print(&length, record, PVG_JSON_PRETTY);
	return pvg_write_file(path, text, length, err);
}

static bool move(const char *from, const char *to, pvg_error **err)
{
	return !rename(from, to) || pvg_fail(err, PVG_EIO, "cannot rename %s to %s: %m", from, to);
}

static bool remove_record(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *records = g_build_filename(dir->path, RECORDS, NULL);
	g_autofree char *record = g_build_filename(records, name, NULL);

	if (unlink(record))
		return errno == ENOENT || pvg_fail(err, PVG_EIO, "cannot remove %s: %m", record);
	rmdir(records); /* only succeeds after the last one */
	return true;
}

/* The record goes first, so that no crash leaves an adapter without one. rename() cannot replace
 * a file or a directory that holds anything, even one made by a writer that takes no lock. */
static bool install(const adapter_dir *dir, const char *staged, const char *draft, const char *name,
		    pvg_error **err)
{
	g_autofree char *records = g_build_filename(dir->path, RECORDS, NULL);
	g_autofree char *record = g_build_filename(records, name, NULL);
	g_autofree char *path = g_build_filename(dir->path, name, NULL);

	if (!pvg_make_directory(records, err) || !move(draft, record, err) ||
	    !pvg_sync_path(records, err) || !move(staged, path, err)) {
		remove_record(dir, name, NULL);
		return false;
	}
	return pvg_sync_path(dir->path, err);
}

bool adapter_dir_publish(const adapter_dir *dir, const adapter_staging *staging, const char *name,
			 json_object *origin, pvg_error **err)
{
	g_autofree char *draft = g_build_filename(staging->scratch->path, RECORDS, NULL);
	struct sealing sealing = { .context = dir->context, .path = staging->path };
	PVG_AUTO_FD lock = -1;

	if (!adapter_name_check(name, err))
		return false;
	pvg_parallel(2, 2, seal, &sealing);
	PVG_AUTO(pvg_error) unhashed = sealing.errors[0];
	PVG_AUTO(pvg_error) unflushed = sealing.errors[1];
	if (unhashed || unflushed)
		return pvg_forward(err, unhashed ? &unhashed : &unflushed);
	return draft_record(draft, name, &sealing.fingerprint, origin, err) &&
	       adapter_dir_lock(&lock, dir, false, err) && adapter_dir_check_free(dir, name, err) &&
	       check_not_live(dir, name, err) && check_cap(dir, sealing.bytes, err) &&
	       install(dir, staging->path, draft, name, err);
}

bool adapter_dir_record(json_object **out, const adapter_dir *dir, const char *name,
			pvg_error **err)
{
	static const struct pvg_field shape = { .type = PVG_OBJECT,
						.open = true,
						.fields = record_fields };
	g_autofree char *path = g_build_filename(dir->path, RECORDS, name, NULL);
	PVG_AUTO(json_object) record = NULL;
	PVG_AUTO(pvg_error) error = NULL;
	PVG_AUTO(pvg_view) view = NULL;

	*out = NULL;
	if (!pvg_view_open(&view, path, RECORD_MAX_SIZE, &error))
		return error->code == PVG_ENOTFOUND || pvg_forward(err, &error);
	if (!pvg_json_parse(&record, view->bytes, view->length, 0, err) ||
	    !pvg_shape_check(record, &shape, err)) {
		pvg_error_prefix(err, "the install record is damaged: ");
		pvg_error_hint(err, "delete the adapter and install it again");
		return pvg_locate(err, path, 0);
	}
	*out = pvg_steal(&record);
	return true;
}

const char *adapter_record_expect(json_object *record)
{
	return pvg_json_get(record, "origin/conflict") ? NULL
						       : pvg_json_string(record, "fingerprint");
}

bool adapter_record_explain(json_object *record, pvg_error **err)
{
	const char *conflict = pvg_json_string(record, "origin/conflict");

	if (!conflict)
		return false;
	pvg_error_prefix(err, "nothing vouches for this merge, since %s; so ", conflict);
	return pvg_hint(err,
			"merge adapters of one base model; or, if this is meant, pin the result");
}

bool adapter_dir_remove(const adapter_dir *dir, const char *name, pvg_error **err)
{
	g_autofree char *path = g_build_filename(dir->path, name, NULL);
	PVG_AUTO(pvg_scratch) bin = NULL;

	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		return remove_record(dir, name, err);
	/* One rename takes the adapter away whole; a crash after it leaves only litter. */
	if (!pvg_scratch_new(&bin, dir->path, DELETING, err))
		return false;
	g_autofree char *doomed = g_build_filename(bin->path, "adapter", NULL);
	return move(path, doomed, err) && pvg_sync_path(dir->path, err) &&
	       remove_record(dir, name, err) && pvg_remove_tree(doomed, err);
}
