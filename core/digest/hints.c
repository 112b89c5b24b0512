/* Hints: their stride, and their JSON form. */
#include "hints.h"

#include <glib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)
/* How many times longer or shorter than its own a stride may be for the engine to take it as is. */
#define STRIDE_TOLERANCE 4
#define LONGEST_STRIDE (8 * MIB)
#define MAX_SEGMENTS 8192
/* Readers pass over longer hints, which would cost the largest files all their speed. */
G_STATIC_ASSERT(PVG_HINTS_MAX_TEXT >= 4 * MAX_SEGMENTS * sizeof(pvg_digest));

static pvg_hints *allocate(uint64_t stride, size_t count)
{
	pvg_hints *hints = g_malloc0(sizeof *hints + count * sizeof hints->states[0]);

	hints->stride = stride;
	hints->count = count;
	return hints;
}

static uint64_t stride_for(uint64_t size)
{
	/* Equal segments, in numbers that fill the lanes of one, two, four... cores exactly. */
	uint64_t segments = size < 4 * MIB     ? 16
			    : size < 64 * MIB  ? 64
			    : size < 256 * MIB ? 256
					       : 1024;
	/* A very large file keeps more cores busy, and its segments still fit in a buffer. */
	while (segments < MAX_SEGMENTS && size / segments > LONGEST_STRIDE)
		segments *= 2;
	/* An odd number of blocks, so that lanes in step fall into different sets of the cache. */
	return ((size / PVG_SHA256_BLOCK / segments + 1) | 1) * PVG_SHA256_BLOCK;
}

pvg_hints *pvg_hints_new(uint64_t size)
{
	return allocate(stride_for(size), size / stride_for(size));
}

pvg_hints *pvg_hints_fit(const pvg_hints *hints, uint64_t size)
{
	if (!hints)
		return NULL;
	uint64_t every = stride_for(size) / STRIDE_TOLERANCE / hints->stride + 1;
	size_t count = MIN(hints->count, size / hints->stride) / every;
	if (count == 0)
		return NULL;
	pvg_hints *fitted = allocate(hints->stride * every, count);
	for (size_t i = 0; i < count; i++)
		fitted->states[i] = hints->states[(i + 1) * every - 1];
	return fitted;
}

uint64_t pvg_hints_longest(const pvg_hints *fitted, uint64_t size)
{
	return fitted ? MAX(fitted->stride, size - fitted->stride * fitted->count) : size;
}

bool pvg_hints_suffice(const pvg_hints *fitted, uint64_t size)
{
	return pvg_hints_longest(fitted, size) <= stride_for(size) * STRIDE_TOLERANCE;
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
