/* The entry of verifier-files.so. */
#include "files.h"

PVG_PLUGIN(.description = "locks, and which files a digest covers",
	   .verifiers = PVG_VERIFIERS(&files_lock, &files_format, &files_weights, &files_coverage,
				      &files_no_pickle),
	   .archives = PVG_ARCHIVES({ ".tar.gz", "tar" }, { ".tgz", "tar" },
				    /* torch.save() writes these, whatever their names say. */
				    { ".pth.tar", NULL }, { ".pt.tar", NULL }, { ".tar", "tar" }));
