/* verifier-adapter.so: LoRA and other PEFT adapters, and the evidence that Kiln writes for them. */
#include <provgate/plugin.h>

#include "evidence.h"

PVG_PLUGIN(.description = "PEFT adapters, with Kiln's manifest, receipt and canary status",
	   .verifiers = PVG_VERIFIERS(&structure_verifier, &manifest_verifier, &receipt_verifier,
				      &provenance_verifier, &openenv_verifier, &canary_verifier,
				      &base_model_verifier, &diffusion_verifier));
