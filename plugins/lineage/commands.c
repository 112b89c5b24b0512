/* The plugin behind `provgate lineage`. */
#include "commands.h"

#include <provgate/plugin.h>

PVG_PLUGIN(.description = "show and record the request lineage of adapters",
	   .operations = PVG_OPERATIONS(&lineage_show, &lineage_record));
