/* The names of a slot's checkouts, and the room that a rollback needs. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "slot.h"

#define HEX_LENGTH 64
/* The reserve holds room for this many rollbacks, each of which writes a few small files. */
#define RESERVED_ROLLBACKS 4
#define ROLLBACK_ROOM (UINT64_C(256) << 10)

char *checkout_path(const char *home, const char *checkout)
{
	return g_build_filename(home, PVG_HOME_CHECKOUTS, checkout, NULL);
}

char *checkout_subject(const char *checkout)
{
	return *checkout ? g_strdup_printf("sha256:%.*s", HEX_LENGTH, checkout) : NULL;
}

bool is_checkout_name(const char *name)
{
	return strspn(name, "0123456789abcdef") == HEX_LENGTH;
}

static char *reserve_path(const char *home)
{
	return g_build_filename(home, HOME_STATE, "reserve", NULL);
}

/* Without a reserve, a rollback only needs the disk to have room. So no failure here counts. */
static void fill_reserve(const char *home)
{
	const uint64_t size = RESERVED_ROLLBACKS * ROLLBACK_ROOM;
	g_autofree char *path = reserve_path(home);
	struct stat status;
	const bool exists = stat(path, &status) == 0;
	if ((exists && (uint64_t)status.st_size >= size) || pvg_free_space(home) < 2 * size)
		return;
	PVG_AUTO_FD fd = exists ? open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC)
				: pvg_create_file(path, O_WRONLY, 0666);
	if (fd >= 0)
		posix_fallocate(fd, 0, (off_t)size);
}

void home_make_room(const char *home)
{
	if (pvg_free_space(home) >= ROLLBACK_ROOM)
		return;
	g_autofree char *path = reserve_path(home);
	PVG_AUTO_FD fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0) {
		G_GNUC_UNUSED const int ignored =
			ftruncate(fd, MAX(status.st_size - (off_t)ROLLBACK_ROOM, 0));
	}
}

/* A runtime knows what it has loaded by its path. So a slot that has one stays in a checkout that
 * bears no slot's name, as they once did, for as long as it serves that release. */
static bool keeps_its_path(const slot_handle *slot, const pvg_target *target)
{
	g_autofree char *served = slot_checkout(slot);
	return pvg_config_get(slot->context, slot->section, "runtime") &&
	       g_str_equal(served, PVG_DIGEST_HEX(pvg_target_fingerprint(target)));
}

bool checkout_make(char **out, const slot_handle *slot, const pvg_target *target, pvg_error **err)
{
	const char *owner = keeps_its_path(slot, target) ? NULL : slot->name;
	if (!pvg_store_check_out(out, slot->store, target, owner, err))
		return false;
	fill_reserve(slot->home);
	return true;
}
