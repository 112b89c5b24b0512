/* An inference server that a slot hands its adapter to. */
#pragma once

#include <http-client/client.h>
#include <provgate/context.h>

typedef struct runtime {
	pvg_context *context;
	const struct driver *driver;
	char *section; /* of the configuration */
	char *url;     /* without a final `/` */
	char *token, *ca_file;
	uint32_t seconds;
} runtime;

/** What is handed over. */
struct handover {
	const char *name;
	const char *directory; /* holds the adapter's files, and never changes */
	const char *previous;  /* the name that was handed over before, or NULL */
	bool override;	       /* the runtime is to set its own objections aside */
};

/** Both functions succeed if there is nothing left to do. */
struct driver {
	const char *name;
	bool (*load)(const runtime *self, const struct handover *adapter, pvg_error **err);
	/** @replaced: another adapter has just been loaded in its place. */
	bool (*unload)(const runtime *self, const char *name, bool replaced, pvg_error **err);
};

extern const struct driver vllm_driver, kiln_driver;

/** Reads [slot @slot]. Any fault in it is PVG_EUSAGE. */
PVG_MUST_USE bool runtime_open(runtime **out, pvg_context *context, const char *slot,
			       pvg_error **err);
void runtime_free(runtime *self);
PVG_DEFINE_AUTO(runtime, runtime_free)

/** Sends @request, whose `url` is a path, and fails unless the answer is a success. *@status is
 *  0 if there was none. *@answer is its JSON, or NULL. Either output may be NULL. */
PVG_MUST_USE bool runtime_send(int *status, json_object **answer, const runtime *self,
			       struct http_request request, pvg_error **err);
