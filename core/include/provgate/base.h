/* Errors, exit statuses and the macros that every other header uses.
 *
 * Conventions of the whole API:
 *  - Outputs come first, then the object, and the error last. A function that can fail returns
 *    false and sets *err, which must be NULL on entry. @err itself may be NULL.
 *  - What comes through an output parameter, or as a non-const `char *`, is the caller's. A
 *    getter's result is borrowed. Text is released with free(). Every _free accepts NULL.
 *  - Running out of memory aborts the process.
 *  - An object belongs to one thread at a time unless its header says otherwise.
 *  - Fill a struct in with an initialiser, so that the members left out are zero. One that starts
 *    with its size may gain members at its end, and one that ends with PVG_RESERVED may gain them
 *    in that room; zero then means what it meant before. So may one that only the library
 *    allocates: pvg_error, pvg_file, pvg_scratch, pvg_tree and pvg_view. Every other struct is
 *    fixed for as long as PVG_ABI is. */
#ifndef PROVGATE_BASE_H
#define PROVGATE_BASE_H

#include <json-c/json_object.h>
#include <json-c/linkhash.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PVG_API extern "C" __attribute__((visibility("default")))
#else
#define PVG_API __attribute__((visibility("default")))
#endif
#define PVG_RESERVED uint64_t reserved[2]
#define PVG_MUST_USE __attribute__((warn_unused_result))
#define PVG_PRINTF(text, first) __attribute__((format(printf, text, first)))

/** Declares a pointer that is freed when it leaves its scope: PVG_AUTO(pvg_error) e = NULL; */
#define PVG_AUTO(type) __attribute__((cleanup(type##_freep))) type *
#define PVG_DEFINE_AUTO(type, release)               \
	static inline void type##_freep(type **slot) \
	{                                            \
		release(*slot);                      \
	}

/** Returns *@slot and leaves NULL there. */
#define pvg_steal(slot)                                \
	__extension__({                                \
		__typeof__(*(slot)) stolen_ = *(slot); \
		*(slot) = NULL;                        \
		stolen_;                               \
	})

PVG_DEFINE_AUTO(json_object, json_object_put)

typedef struct pvg_context pvg_context;

/** The program's exit statuses. Of several, the highest counts. */
enum pvg_status {
	PVG_OK = 0,
	PVG_REFUSED = 1,
	PVG_USAGE = 2,
	PVG_FAILED = 3,
};

enum pvg_code {
	PVG_EIO = 0,   /* could not tell: permissions, disk, network, a plugin's fault (exit 3) */
	PVG_EUSAGE,    /* the call, the configuration or the policy is wrong (exit 2) */
	PVG_EINVALID,  /* an artifact or its evidence is wrong or malformed (exit 1) */
	PVG_ENOTFOUND, /* something named is not there (exit 1) */
	PVG_EEXISTS,   /* a name is taken (exit 1) */
};

/** Only the library allocates one, so members may be appended. */
typedef struct pvg_error {
	enum pvg_code code;
	char *message; /* the cause, without @path and @line */
	char *hint;    /* what to do, or NULL */
	char *name;    /* a stable name for programs, such as "slot_not_found", or NULL */
	char *path;    /* the file at fault, or NULL */
	uint64_t line; /* from 1; 0 if unknown */
	char *pointer; /* the JSON Pointer of the value at fault, or NULL */
} pvg_error;

PVG_API void pvg_error_free(pvg_error *error);
PVG_DEFINE_AUTO(pvg_error, pvg_error_free)

/** Sets *@err. `%m` is the text of errno. */
PVG_API PVG_PRINTF(3, 4) void pvg_error_set(pvg_error **err, enum pvg_code code, const char *format,
					    ...);
/** The next five add to an error that is set, and do nothing to one that is not. */
PVG_API PVG_PRINTF(2, 3) void pvg_error_prefix(pvg_error **err, const char *format, ...);
PVG_API PVG_PRINTF(2, 3) void pvg_error_hint(pvg_error **err, const char *format, ...);
PVG_API void pvg_error_name(pvg_error **err, const char *name);
PVG_API void pvg_error_recode(pvg_error **err, enum pvg_code code);
/** Names the file unless one is named, and the line unless one is set or @line is 0. */
PVG_API void pvg_error_locate(pvg_error **err, const char *path, uint64_t line);
/** Moves *@from to *@err. */
PVG_API void pvg_error_move(pvg_error **err, pvg_error **from);

/** The same, as expressions that are false: return pvg_fail(err, PVG_EIO, "...: %m"); */
#define pvg_fail(...) (pvg_error_set(__VA_ARGS__), false)
#define pvg_prefix(...) (pvg_error_prefix(__VA_ARGS__), false)
#define pvg_hint(...) (pvg_error_hint(__VA_ARGS__), false)
#define pvg_named(...) (pvg_error_name(__VA_ARGS__), false)
#define pvg_recode(...) (pvg_error_recode(__VA_ARGS__), false)
#define pvg_locate(...) (pvg_error_locate(__VA_ARGS__), false)
#define pvg_forward(...) (pvg_error_move(__VA_ARGS__), false)

/** "path:line: message", not escaped. */
PVG_API char *pvg_error_text(const pvg_error *error);
PVG_API enum pvg_status pvg_error_status(const pvg_error *error);

/** Takes bytes in order. */
struct pvg_sink {
	bool (*write)(void *data, const void *bytes, size_t length, pvg_error **err);
	void *data;
};

/** Gives bytes in order. *@got is 0 only at the end. */
struct pvg_stream {
	bool (*read)(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err);
	void *data;
};

/** The library's version, such as "0.2.0". */
PVG_API const char *pvg_version(void);

#endif
