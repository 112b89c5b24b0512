/* What the files that open, list and check a target outside the store share. */
#pragma once

#include "target.h"

/** Opens the storage that the target's name means. Fails with PVG_EUSAGE if there is none. */
PVG_MUST_USE bool pvg_location_open_source(pvg_target *target, pvg_error **err);
/** For a prefix with nothing below it: takes its URL as that of one object. */
PVG_MUST_USE bool pvg_location_reopen_as_file(pvg_target *target, pvg_error **err);
/** Visits the entries that the source has now. */
PVG_MUST_USE bool pvg_location_walk(const struct pvg_location *location, pvg_visit visit,
				    void *data, pvg_error **err);
