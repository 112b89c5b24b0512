/* The rule for a slot's name. */
#include <string.h>

#include "../internal.h"

#define MAX_SLOT_NAME 63

bool pvg_slot_check_name(const char *name, pvg_error **err)
{
	const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");
	if (g_ascii_isalnum(name[0]) && !name[length] && length <= MAX_SLOT_NAME)
		return true;
	pvg_error_set(err, PVG_EUSAGE, "`%s` is not a valid slot name", name);
	pvg_error_hint(
		err, "use up to %d of a-z, 0-9, `.`, `_` and `-`, starting with a letter or digit",
		MAX_SLOT_NAME);
	return pvg_named(err, "invalid_slot_name");
}
