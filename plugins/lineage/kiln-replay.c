/* `kiln-replay verify|show DIR`: Kiln's program of that name, with its output and exit statuses. */
#include "chain.h"

#include <provgate/context.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage:\n"
			    "  kiln-replay verify <adapter-dir>\n"
			    "  kiln-replay show   <adapter-dir>\n";

/* Kiln's messages. expand() says what each `%` and letter stands for. */
static const char *const messages[] = {
	[FAULT_CYCLE] = "cycle detected in parent chain at %D",
	[FAULT_PARENT_NAME] = "parent_lora.name is not the name of a sibling directory at %C: %N",
	[FAULT_SEAL_OPEN] = "reading lineage for %D: opening lineage: %L: %E",
	[FAULT_SEAL_READ] = "reading lineage for %D: reading lineage: %L: %E",
	[FAULT_SEAL_PARSE] = "reading lineage for %D: parsing lineage: %L: %A%E",
	[FAULT_PARENT_HASH] =
		"parent_lora.replay_hash mismatch at %D: lineage says %P but parent computed %Q",
	[FAULT_LOG_OPEN] = "opening replay log: %R: %E",
	[FAULT_LOG_READ] = "reading replay log: %R: %E",
	[FAULT_LOG_PARSE] = "parsing replay log line %# of %R: %E",
	[FAULT_HASH] = "replay_hash mismatch at %D: lineage says %H but recomputed %X",
};

/* Kiln prints strings raw, NUL bytes and all. */
static void print_text(FILE *file, const struct text *text)
{
	fwrite(text->bytes, 1, text->length, file);
}

static void print_path(FILE *file, const chain *self, const struct link *link, const char *name)
{
	g_autoptr(GString) path = link_path(self, link, name);

	fwrite(path->str, 1, path->len, file);
}

static void expand(FILE *file, char letter, const chain *self, const struct link *link,
		   const char *cause)
{
	const struct text *texts = link->seal.texts;

	switch (letter) {
	case 'D':
	case 'L':
	case 'R':
		print_path(file, self, link,
			   letter == 'L'   ? SEAL_FILE
			   : letter == 'R' ? LOG_FILE
					   : NULL);
		break;
	case 'C':
		print_path(file, self, link->child, NULL);
		break;
	case 'N':
		print_text(file, link_name(link));
		break;
	case 'H':
	case 'P':
		print_text(file, &texts[letter == 'H' ? REPLAY_HASH : PARENT_HASH]);
		break;
	case 'Q':
		print_text(file, &link->parent->seal.texts[REPLAY_HASH]);
		break;
	case 'X':
		fputs(PVG_DIGEST_HEX(&link->computed), file);
		break;
	case '#':
	case 'A':
		if (link->error && link->error->line)
			fprintf(file, letter == 'A' ? "line %ju: " : "%ju",
				(uintmax_t)link->error->line);
		break;
	default:
		fputs(cause, file);
	}
}

/* Kiln reads a whole file as UTF-8 before it parses any of it. */
static bool is_utf8(const chain *self, const struct link *link, const char *file)
{
	const struct text *name = link_name(link);
	PVG_AUTO(pvg_view) view = NULL;
	bool opened;

	if (!self->source.view(&view, &opened, &self->source, name ? name->bytes : NULL, file,
			       NULL))
		return true;
	for (const char *at = view->bytes, *end = at + view->length;
	     !g_utf8_validate_len(at, end - at, &at); at++)
		if (*at) /* GLib also stops at NUL */
			return false;
	return true;
}

static int fail_at(const chain *self, const struct link *link)
{
	const char *cause = link->error ? link->error->message : "";
	enum fault fault = link->fault;

	if ((fault == FAULT_SEAL_PARSE && !is_utf8(self, link, SEAL_FILE)) ||
	    (fault == FAULT_LOG_PARSE && !is_utf8(self, link, LOG_FILE))) {
		fault = fault == FAULT_SEAL_PARSE ? FAULT_SEAL_READ : FAULT_LOG_READ;
		cause = "stream did not contain valid UTF-8";
	} else if (fault == FAULT_PARENT_NAME &&
		   strlen(link_name(link)->bytes) < link_name(link)->length) {
		fault = FAULT_SEAL_OPEN;
		cause = "file name contained an unexpected NUL byte";
	}
	fputs("kiln-replay: ", stderr);
	for (const char *at = messages[fault]; *at; at++)
		if (*at == '%')
			expand(stderr, *++at, self, link, cause);
		else
			fputc(*at, stderr);
	fputc('\n', stderr);
	return EXIT_FAILURE;
}

static int fail(const char *preamble, const char *message, const char *word)
{
	fprintf(stderr, "%skiln-replay: %s%s\n", preamble, message, word);
	return EXIT_FAILURE;
}

static int show(const chain *self)
{
	size_t index = 0;

	printf("chain length: %zu\n", self->length);
	for (const struct link *link = self->root; link; link = link->child) {
		printf("%3zu ", index++);
		print_text(stdout, &link->seal.texts[REPLAY_HASH]);
		fputs(link->parent ? "  parent=" : "  parent=<root>", stdout);
		if (link->parent)
			print_text(stdout, &link->seal.texts[PARENT_NAME]);
		fputs("  base=", stdout);
		print_text(stdout, &link->seal.texts[BASE_ID]);
		fputs("  dir=", stdout);
		print_path(stdout, self, link, NULL);
		putchar('\n');
	}
	return EXIT_SUCCESS;
}

static int verify(chain *self)
{
	const struct pvg_context_options options = { .size = sizeof options,
						     .config = "/dev/null",
						     .no_cache = true };
	PVG_AUTO(pvg_context) context = NULL;
	PVG_AUTO(pvg_error) error = NULL;

	if (!pvg_context_new(&context, &options, &error))
		return fail("", error->message, "");
	chain_check(self, context);
	if (chain_fault(self))
		return fail_at(self, chain_fault(self));
	printf("OK: request-lineage integrity at %s verifies; no training or output replay was "
	       "performed\n",
	       self->source.leaf);
	return EXIT_SUCCESS;
}

/* The length of @path without the `/` and `/.` at its end. A leading `/` stays. */
static size_t trim_path(const char *path, size_t length)
{
	while (length > 1 &&
	       (path[length - 1] == '/' || (path[length - 1] == '.' && path[length - 2] == '/')))
		length--;
	return length;
}

/* Parents are sought where Rust's Path::parent() points, which follows from the text alone. */
static int run(bool verifying, const char *directory)
{
	const size_t end = trim_path(directory, strlen(directory));
	const char *slash = memrchr(directory, '/', end);
	const size_t start = slash ? slash + 1 - directory : 0;
	g_autofree char *name = g_strndup(directory + start, end - start);
	g_autofree char *root =
		*name ? g_strndup(directory, trim_path(directory, start)) : g_strdup(".");
	const struct source source = source_of_directory(directory, root, name);
	PVG_AUTO(chain) self = chain_collect(&source, SIZE_MAX);

	if (chain_fault(self))
		return fail_at(self, chain_fault(self));
	return verifying ? verify(self) : show(self);
}

int main(int argc, char **argv)
{
	setvbuf(stderr, NULL, _IOFBF, 0);
	if (argc != 3)
		return fail(usage,
			    argc < 2   ? "missing command"
			    : argc < 3 ? "missing adapter dir"
				       : "unexpected extra arguments",
			    "");
	if (strcmp(argv[1], "verify") != 0 && strcmp(argv[1], "show") != 0)
		return fail(usage, "unknown command: ", argv[1]);

	const int status = run(strcmp(argv[1], "verify") == 0, argv[2]);
	return fflush(stdout) == 0 && !ferror(stdout)
		       ? status
		       : fail("", "cannot write to standard output", "");
}
