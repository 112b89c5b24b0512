/* The entry of verifier-signature.so. */
#include "verify.h"

#include <provgate/plugin.h>

PVG_PLUGIN(.description = "model signatures, by key or keyless, and signed statements",
	   .verifiers = PVG_VERIFIERS(&digests_verifier, &signer_verifier),
	   .evidence = PVG_WORDS(SIGNATURE_FILE));
