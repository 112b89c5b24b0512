/* One run of a recipe. Its sources are read, each once, and held back until all is judged: only
 * packing_store() writes to the store. Errors name the line of the recipe. */
#pragma once

#include "input.h"

/** What one entry of a recipe names. The packing owns it. */
struct source {
	char *pointer; /* in the recipe */
	enum pin_kind kind;
	pvg_digest fingerprint; /* of a target: once packing_hash() has run */
	GString *text;		/* a document's canonical bytes, or NULL */
	json_object *document;	/* @text parsed, if it is a PIN_DOCUMENT */
	pvg_target *target;	/* a tree or a stored dataset, or NULL */
	bool in_store;		/* it was named by its fingerprint */
	struct pvg_stored kept; /* of a target: once packing_store() has run */
};

typedef struct {
	input recipe;
	pvg_context *context;
	pvg_store *store;
	bool remote;
	pvg_policy *policy;
	GPtrArray *sources;
	json_object *output; /* with `excluded` and `warnings`, which fill as the work goes */
} packing;

#define RECIPE_PARAMETERS INPUT_PARAMETERS("recipe", "RECIPE")

/** Reads the call's recipe, and loads its `policy`. */
PVG_MUST_USE bool packing_open(packing *self, const struct pvg_call *call, pvg_error **err);
void packing_clear(packing *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(packing, packing_clear)

/** Opens the member @key of @mapping, which is at @parent in the recipe: a path, a stored
 *  fingerprint or an inline document. A document is read at once; a tree is only listed. *@out is
 *  NULL if the member is absent. */
PVG_MUST_USE bool packing_add(struct source **out, packing *self, json_object *mapping,
			      const char *parent, const char *key, enum pin_kind kind,
			      pvg_error **err);
/** Fails for the null at @pointer. That is often a template's unset variable, and to pass over it
 *  would pin less than was meant. */
bool packing_refuse_empty(const packing *self, const char *pointer, pvg_error **err);
/** Reads every byte of @source, and runs on it the verifiers that match the pattern @verifiers.
 *  Either may be NULL. */
PVG_MUST_USE bool packing_hash(packing *self, struct source *source, const char *verifiers,
			       pvg_error **err);
PVG_MUST_USE bool packing_store(packing *self, pvg_error **err);

/** Sets the member @key of @document to the fingerprint of @source, if there is one. */
void set_pin(json_object *document, const char *key, const struct source *source);
/** Sets it to @value as that will be stored, its text normalised, unless it is absent or {}. */
PVG_MUST_USE bool packing_set_value(json_object *document, const char *key, packing *self,
				    json_object *mapping, const char *parent, const char *name,
				    pvg_error **err);

/** The text form of an output: its `fingerprint` alone, and the rest on standard error. */
void print_packed(const struct pvg_printer *printer, json_object *output);
