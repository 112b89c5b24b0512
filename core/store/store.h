/* The inside of the store. */
#pragma once

#include "../internal.h"

struct pvg_store {
	pvg_context *context;
	char *url;
	pvg_storage *storage;
};
