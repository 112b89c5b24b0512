/* A local directory as storage: each key is a plain file of that name. */
#pragma once

#include <glib.h>
#include <provgate.h>
#include <sys/stat.h>

struct fs {
	pvg_context *context;
	char *root; /* may not exist yet */
};

char *fs_path(const struct fs *fs, const char *key);
struct pvg_entry fs_describe(const struct stat *status);

bool fs_list(void *self, const char *prefix, const char *after, pvg_visit visit, void *data,
	     pvg_error **err);
bool fs_put(void *self, const char *key, const struct pvg_content *content, pvg_error **err);
bool fs_remove(void *self, const char *key, pvg_error **err);
bool fs_flush(void *self, pvg_error **err);
bool fs_sweep(size_t *count, void *self, pvg_error **err);
bool fs_origin(json_object **out, void *self, pvg_error **err);
