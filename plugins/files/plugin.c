/* The entry of verifier-files.so. */
#include "files.h"

PVG_PLUGIN(.description = "locks, listed digests, and which files they cover",
	   .verifiers = PVG_VERIFIERS(&files_lock, &files_format, &files_weights, &files_coverage,
				      &files_no_pickle, &source_digests),
	   .archives = PVG_ARCHIVES({ ".tar.gz", "tar" }, { ".tgz", "tar" },
				    /* torch.save() writes these, whatever their names say. */
				    { ".pth.tar", NULL }, { ".pt.tar", NULL }, { ".tar", "tar" }));
