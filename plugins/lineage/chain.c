/* Collects a chain from its leaf up, and words what is wrong with a link. */
#include "chain.h"

#include <string.h>

const struct text *link_name(const struct link *link)
{
	return link->child ? &link->child->seal.texts[PARENT_NAME] : NULL;
}

bool is_sibling_name(const struct text *name)
{
	return name->length && strlen(name->bytes) == name->length && !strchr(name->bytes, '/') &&
	       strcmp(name->bytes, ".") != 0 && strcmp(name->bytes, "..") != 0;
}

static enum fault read_link(struct link *link, const struct source *source, GHashTable *seen)
{
	const struct text *name = link_name(link);
	PVG_AUTO(pvg_view) file = NULL;
	bool opened;

	if (name && !is_sibling_name(name))
		return FAULT_PARENT_NAME;
	if (name && (g_strcmp0(name->bytes, source->leaf_name) == 0 ||
		     !g_hash_table_add(seen, name->bytes)))
		return FAULT_CYCLE;
	if (!source->view(&file, &opened, source, name ? name->bytes : NULL, SEAL_FILE,
			  &link->error))
		return opened ? FAULT_SEAL_READ : FAULT_SEAL_OPEN;
	if (!seal_read(&link->seal, file, &link->error))
		return FAULT_SEAL_PARSE;
	return pvg_view_check(file, &link->error) ? NO_FAULT : FAULT_SEAL_READ;
}

chain *chain_collect(const struct source *source, size_t limit)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	chain *self = g_new0(chain, 1);

	self->source = *source;
	do {
		struct link *link = g_new0(struct link, 1);

		link->child = self->root;
		*(link->child ? &link->child->parent : &self->leaf) = link;
		self->root = link;
		link->fault = read_link(link, source, seen);
	} while (++self->length < limit && !self->root->fault &&
		 self->root->seal.texts[PARENT_NAME].bytes);
	return self;
}

void chain_free(chain *self)
{
	for (struct link *link = self ? self->root : NULL, *child; link; link = child) {
		child = link->child;
		seal_clear(&link->seal);
		pvg_error_free(link->error);
		g_free(link->summary.seeds);
		g_free(link);
	}
	g_free(self);
}

const struct link *chain_fault(const chain *self)
{
	const struct link *link = self->root;

	while (link && !link->fault)
		link = link->child;
	return link;
}

GString *link_path(const chain *self, const struct link *link, const char *file)
{
	const struct text *name = link_name(link);
	GString *path = g_string_new(name ? self->source.root : self->source.leaf);

	if (name)
		path_join(path, name->bytes, name->length);
	if (file)
		path_join(path, file, strlen(file));
	return path;
}

static bool locate(const chain *self, const struct link *link, const char *file, uint64_t line,
		   pvg_error **err)
{
	g_autoptr(GString) path = link_path(self, link, file);

	return pvg_locate(err, path->str, line);
}

/* A fault of the link that its child's seal is to answer for. */
static bool explain_parent(const chain *self, const struct link *link, pvg_error **err)
{
	const struct text *name = link_name(link);

	if (link->fault == FAULT_CYCLE) {
		pvg_error_set(err, PVG_EINVALID,
			      "cycle in the parent chain: `%s` is its own ancestor", name->bytes);
		pvg_error_hint(err, "an adapter that is retrained in place names itself as its "
				    "parent: train into a new directory");
	} else if (link->fault == FAULT_PARENT_NAME) {
		pvg_error_set(err, PVG_EINVALID, "the parent's name `%.200s` %s", name->bytes,
			      strlen(name->bytes) < name->length ? "goes on after a NUL byte"
			      : name->length ? "is a path, not the name of a sibling directory"
					     : "is empty");
		pvg_error_hint(err, "put the parent beside this adapter, and give only its name in "
				    "parent_lora.name, which is not hashed");
	} else {
		pvg_error_set(err, PVG_EINVALID,
			      "the parent `%s` is missing: no such directory with a " SEAL_FILE
			      " lies beside this adapter",
			      name->bytes);
		pvg_error_hint(err, "put its " SEAL_FILE " and " LOG_FILE " there; if it was "
				    "renamed, correct parent_lora.name");
	}
	return locate(self, link->child, SEAL_FILE, link->child->seal.lines[PARENT_NAME], err);
}

static bool explain_cause(const chain *self, const struct link *link, pvg_error **err)
{
	const pvg_error *cause = link->error;
	const bool in_seal = link->fault < FAULT_PARENT_HASH,
		   missing = cause->code == PVG_ENOTFOUND;

	if (in_seal && missing && link->child)
		return explain_parent(self, link, err);
	pvg_error_set(err, cause->code, "%s", missing ? "the file is missing" : cause->message);
	if (cause->hint || cause->code != PVG_EIO)
		pvg_error_hint(err, "%s",
			       cause->hint ? cause->hint
					   : "restore the file as the trainer wrote it");
	return locate(self, link, in_seal ? SEAL_FILE : LOG_FILE, cause->line, err);
}

bool link_explain(const chain *self, const struct link *link, pvg_error **err)
{
	switch (link->fault) {
	case FAULT_CYCLE:
	case FAULT_PARENT_NAME:
		return explain_parent(self, link, err);
	case FAULT_PARENT_HASH:
		pvg_error_set(err, PVG_EINVALID,
			      "parent_lora.replay_hash mismatch: `%s` is not the recorded parent",
			      link->seal.texts[PARENT_NAME].bytes);
		pvg_error_hint(err, "the parent was retrained or replaced: restore the one that "
				    "this adapter was trained on");
		return locate(self, link, SEAL_FILE, link->seal.lines[PARENT_HASH], err);
	case FAULT_HASH:
		pvg_error_set(err, PVG_EINVALID,
			      "replay_hash mismatch: the requests in " LOG_FILE
			      ", the base model or the parent's hash are not as they were sealed");
		pvg_error_hint(err, "restore both files as the trainer wrote them");
		return locate(self, link, SEAL_FILE, link->seal.lines[REPLAY_HASH], err);
	default:
		return explain_cause(self, link, err);
	}
}
