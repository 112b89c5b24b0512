/* An inference server that a slot hands its release to. */
#pragma once

#include <http-client/client.h>
#include <provgate/context.h>

typedef struct runtime {
	pvg_context *context;
	const struct driver *driver;
	const char *slot;
	const char *section; /* of the configuration */
	char *url;	     /* without a final `/`; NULL for a command */
	char *token, *ca_file;
	GStrv command;
	uint32_t seconds;
} runtime;

struct release {
	const char *name; /* in the runtime; NULL if there is no release */
	const char *fingerprint;
	char *directory; /* holds the model's files, and never changes */
};

/** What is handed over. */
struct handover {
	struct release next;
	struct release previous; /* what is being served until now */
	bool override;		 /* the runtime is to set its own objections aside */
};

struct driver {
	const char *name;
	/** The option in an adapter's @config that it would ignore or get wrong, or NULL. */
	const char *(*misreads)(json_object *config);

	/* The next three succeed if there is nothing left to do. */
	bool (*load)(const runtime *self, const struct handover *handover, pvg_error **err);
	/** Goes back to the previous release after a load that succeeded. */
	bool (*undo)(const runtime *self, const struct handover *handover);
	/** @replaced: another release has just been loaded in its place. */
	bool (*unload)(const runtime *self, const char *name, bool replaced, pvg_error **err);

	/** Whether it answers, and says that it does not serve @name. NULL if it cannot
	 *  be asked. */
	bool (*lacks)(const runtime *self, const char *name);
};

extern const struct driver vllm_driver, kiln_driver, command_driver;
/** NULL if there is none of that name. */
const struct driver *driver_named(const char *name);

/** Reads the section of @slot, and gives a runtime for each of its URLs. Any fault in it is
 *  PVG_EUSAGE. @slot must outlive them. */
GPtrArray *runtimes_open(pvg_context *context, const char *slot, pvg_error **err);

/** Sends @request, whose `url` is a path, and fails unless the answer is a success. *@status is
 *  0 if there was none. *@answer is its JSON, or NULL. Either output may be NULL. */
PVG_MUST_USE bool runtime_send(int *status, json_object **answer, const runtime *self,
			       struct http_request request, pvg_error **err);
