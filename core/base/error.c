/* Error objects. */
#include <errno.h>
#include <inttypes.h>

#include "base.h"

static bool is_set(pvg_error *const *err)
{
	return err && *err;
}

static void replace(char **slot, char *text)
{
	g_free(*slot);
	*slot = text;
}

void pvg_error_free(pvg_error *error)
{
	if (!error)
		return;
	g_free(error->message);
	g_free(error->hint);
	g_free(error->name);
	g_free(error->path);
	g_free(error->pointer);
	g_free(error);
}

void pvg_error_set(pvg_error **err, enum pvg_code code, const char *format, ...)
{
	if (!err || *err)
		return;
	const int saved = errno;
	char *message = PVG_FORMATTED(format);
	*err = g_new0(pvg_error, 1);
	(*err)->code = code;
	(*err)->message = message;
	errno = saved;
}

void pvg_error_prefix(pvg_error **err, const char *format, ...)
{
	if (!is_set(err))
		return;
	g_autofree char *prefix = PVG_FORMATTED(format);
	replace(&(*err)->message, g_strconcat(prefix, (*err)->message, NULL));
}

void pvg_error_hint(pvg_error **err, const char *format, ...)
{
	if (is_set(err))
		replace(&(*err)->hint, PVG_FORMATTED(format));
}

void pvg_error_name(pvg_error **err, const char *name)
{
	if (is_set(err))
		replace(&(*err)->name, g_strdup(name));
}

void pvg_error_recode(pvg_error **err, enum pvg_code code)
{
	if (is_set(err))
		(*err)->code = code;
}

void pvg_error_locate(pvg_error **err, const char *path, uint64_t line)
{
	if (!is_set(err))
		return;
	if (!(*err)->path)
		(*err)->path = g_strdup(path);
	if (!(*err)->line)
		(*err)->line = line;
}

void pvg_error_move(pvg_error **err, pvg_error **from)
{
	if (err && !*err)
		*err = pvg_steal(from);
	else
		pvg_error_free(pvg_steal(from));
}

bool pvg_fail_again(pvg_error **err, const pvg_error *kept)
{
	pvg_error_set(err, kept->code, "%s", kept->message);
	pvg_error_name(err, kept->name);
	if (kept->hint)
		pvg_error_hint(err, "%s", kept->hint);
	return pvg_locate(err, kept->path, kept->line);
}

char *pvg_error_text(const pvg_error *error)
{
	if (error->path && error->line)
		return g_strdup_printf("%s:%" PRIu64 ": %s", error->path, error->line,
				       error->message);
	if (error->path)
		return g_strdup_printf("%s: %s", error->path, error->message);
	if (error->line)
		return g_strdup_printf("line %" PRIu64 ": %s", error->line, error->message);
	return g_strdup(error->message);
}

enum pvg_status pvg_error_status(const pvg_error *error)
{
	switch (error->code) {
	case PVG_EUSAGE:
		return PVG_USAGE;
	case PVG_EINVALID:
	case PVG_ENOTFOUND:
	case PVG_EEXISTS:
		return PVG_REFUSED;
	default:
		return PVG_FAILED;
	}
}
