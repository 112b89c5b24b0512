/* Hints: their stride, and their JSON form. */
#include "hints.h"

#include <glib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)

static pvg_hints *allocate(uint64_t stride, size_t count)
{
	pvg_hints *hints = g_malloc0(sizeof *hints + count * sizeof hints->states[0]);

	hints->stride = stride;
	hints->count = count;
	return hints;
}

pvg_hints *pvg_hints_new(uint64_t size)
{
	/* Equal segments, in numbers that fill the lanes of one, two, four... cores exactly. */
	uint64_t segments = size < 4 * MIB ? 16 : size < 64 * MIB ? 64 : size < 256 * MIB ? 256 : 1024;
	/* An odd number of blocks, so that lanes in step fall into different sets of the cache. */
	uint64_t stride = ((size / PVG_SHA256_BLOCK / segments + 1) | 1) * PVG_SHA256_BLOCK;

	return allocate(stride, size / stride);
}

pvg_hints *pvg_hints_from_json(json_object *value)
{
	json_object *stride = json_object_object_get(value, "stride");
	json_object *states = json_object_object_get(value, "states");

	if (!json_object_is_type(stride, json_type_int) ||
	    !json_object_is_type(states, json_type_string))
		return NULL;
	int64_t bytes = json_object_get_int64(stride);
	if (bytes <= 0 || bytes % PVG_SHA256_BLOCK != 0)
		return NULL;

	gsize length;
	g_autofree guchar *raw = g_base64_decode(json_object_get_string(states), &length);
	if (length == 0 || length % sizeof(pvg_digest) != 0)
		return NULL;
	pvg_hints *hints = allocate((uint64_t)bytes, length / sizeof(pvg_digest));
	for (size_t i = 0; i < hints->count; i++)
		hints->states[i] = pvg_sha256_import(raw + i * sizeof(pvg_digest));
	return hints;
}

json_object *pvg_hints_to_json(const pvg_hints *hints)
{
	g_autofree pvg_digest *raw = g_new(pvg_digest, hints->count);
	json_object *value = json_object_new_object();

	for (size_t i = 0; i < hints->count; i++)
		raw[i] = pvg_sha256_export(&hints->states[i]);
	g_autofree char *text = g_base64_encode((const guchar *)raw, hints->count * sizeof *raw);
	json_object_object_add(value, "stride", json_object_new_int64((int64_t)hints->stride));
	json_object_object_add(value, "states", json_object_new_string(text));
	return value;
}

void pvg_hints_free(pvg_hints *hints)
{
	g_free(hints);
}
