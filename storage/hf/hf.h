/* What the parts of the Hugging Face Hub's backend share. */
#pragma once

#include <glib.h>
#include <provgate/base.h>

/** `[models/]OWNER/NAME[@REVISION][/PATH]` */
typedef struct hf_reference {
	char *repository; /* OWNER/NAME */
	char *revision;	  /* decoded */
	char *path;	  /* empty for the whole repository */
} hf_reference;

/** Fails with PVG_EUSAGE. Clear *@out either way. */
PVG_MUST_USE bool hf_reference_parse(hf_reference *out, const char *location, pvg_error **err);
void hf_reference_clear(hf_reference *reference);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hf_reference, hf_reference_clear)
/** Whether @text, which may be NULL, is exactly @length lower-case hex digits. */
bool hf_is_hex(const char *text, size_t length);

/* The variables and files that `huggingface_hub` reads. */

/** Without a final `/`. */
PVG_MUST_USE bool hf_find_endpoint(char **out, pvg_error **err);
/** *@out stays NULL if there is none. */
PVG_MUST_USE bool hf_find_token(char **out, pvg_error **err);
bool hf_is_offline(void);
/** The path of what @reference names in the local cache. */
PVG_MUST_USE bool hf_find_cached(char **out, const hf_reference *reference, pvg_error **err);
