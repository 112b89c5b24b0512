/* A set of digests, which it frees. */
#pragma once

#include <glib.h>
#include <provgate/digest.h>

GHashTable *digest_set_new(void);
bool digest_set_add(GHashTable *set, const pvg_digest *digest);
