/* commands-store.so: the commands on the store that need to know what the slots use. */
#include "operations.h"

PVG_PLUGIN(.description = "clears what no slot uses",
	   .operations = PVG_OPERATIONS(&store_gc_operation));
