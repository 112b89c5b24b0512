/* Matching the words of a command line to an operation's name. */
#include <string.h>

#include "cli.h"

char *cli_words(const char *name)
{
	return g_strdelimit(g_strdup(name), ".", ' ');
}

/* The commands in the group of @name's first word; all of them for "". */
static const struct pvg_operation **commands_near(pvg_context *context, const char *name,
						  pvg_error **err)
{
	g_autofree char *group = *name ? g_strndup(name, strcspn(name, ".")) : NULL;
	return pvg_operation_list(context, group, err);
}

const struct pvg_operation **cli_commands_below(pvg_context *context, const char *prefix,
						pvg_error **err)
{
	const struct pvg_operation **list = commands_near(context, prefix, err);
	if (!list)
		return NULL;
	g_autofree char *start = g_strconcat(prefix, *prefix ? "." : "", NULL);
	size_t kept = 0;
	for (size_t i = 0; list[i]; i++)
		if (!list[i]->hidden && g_str_has_prefix(list[i]->name, start))
			list[kept++] = list[i];
	list[kept] = NULL;
	return list;
}

GPtrArray *cli_next_words(pvg_context *context, const char *prefix, pvg_error **err)
{
	g_autofree const struct pvg_operation **list = cli_commands_below(context, prefix, err);
	if (!list)
		return NULL;
	GPtrArray *words = g_ptr_array_new_null_terminated(16, g_free, true);
	for (size_t i = 0; list[i]; i++) {
		const char *rest = list[i]->name + (*prefix ? strlen(prefix) + 1 : 0);
		g_autofree char *word = g_strndup(rest, strcspn(rest, "."));
		if (!g_ptr_array_find_with_equal_func(words, word, g_str_equal, NULL))
			g_ptr_array_add(words, pvg_steal(&word));
	}
	return words;
}

/* `rollback` most likely means `slot rollback`, however near `policy` is in spelling. */
static bool fail_word(pvg_context *context, const char *prefix, const char *word, pvg_error **err)
{
	if (*word == '-')
		return pvg_fail(err, PVG_EUSAGE, "expected a command before `%s`", word);
	g_autofree const struct pvg_operation **list = cli_commands_below(context, prefix, err);
	if (!list)
		return false;
	g_autofree char *ending = g_strconcat(".", word, NULL);
	g_autoptr(GString) meant = g_string_new(NULL);
	for (size_t i = 0; list[i]; i++) {
		g_autofree char *words = cli_words(list[i]->name);
		if (g_str_has_suffix(list[i]->name, ending))
			g_string_append_printf(meant, "%s`%s`", meant->len ? " or " : "", words);
	}
	if (meant->len)
		return pvg_fail(err, PVG_EUSAGE, "unknown command `%s`; did you mean %s?", word,
				meant->str);
	g_autoptr(GPtrArray) next = cli_next_words(context, prefix, err);
	return next && pvg_fail_unknown(err, "command", word, (const char *const *)next->pdata);
}

/* Sets *@known if @name is a command or starts one, and *@exact if it is one. */
static bool match(bool *known, const struct pvg_operation **exact, pvg_context *context,
		  const char *name, pvg_error **err)
{
	g_autofree const struct pvg_operation **list = commands_near(context, name, err);
	if (!list)
		return false;
	for (size_t i = 0; list[i]; i++) {
		if (list[i]->hidden || !g_str_has_prefix(list[i]->name, name))
			continue;
		const char next = list[i]->name[strlen(name)];
		*known = *known || next == '.' || !next;
		*exact = next ? *exact : list[i];
	}
	return true;
}

bool cli_take_words(struct cli_command *out, pvg_context *context, GPtrArray *arguments,
		    pvg_error **err)
{
	out->name = g_strdup("");
	while (arguments->len) {
		const char *word = arguments->pdata[0];
		g_autofree char *name = g_strconcat(out->name, *out->name ? "." : "", word, NULL);
		const struct pvg_operation *exact = NULL;
		bool known = false;
		if (*word && !strchr(word, '.') && !match(&known, &exact, context, name, err))
			return false;
		if (!known && out->operation)
			return true;
		if (!known)
			return fail_word(context, out->name, word, err);
		g_free(out->name);
		out->name = pvg_steal(&name);
		out->operation = exact;
		g_ptr_array_remove_index(arguments, 0);
	}
	return true;
}
