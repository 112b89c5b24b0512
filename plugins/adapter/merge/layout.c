/* What a merged adapter says of itself: its config, and the header of its weights. */
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <provgate/json.h>

#include "merge.h"
#include <provgate/io.h>

static uint64_t total_rank(const struct merge *merge)
{
	uint64_t rank = 0;

	for (size_t i = 0; i < merge->count; i++)
		rank += merge->sources[i].rank;
	return rank;
}

/* Keeps the first source's scale, and an integer where there was one. */
static void widen_config(json_object *config, const struct merge *merge)
{
	json_object *old = pvg_json_get(config, "lora_alpha");
	uint64_t rank = total_rank(merge);
	double alpha = json_object_get_double(old) * (double)rank / (double)merge->sources->rank;

	if (json_object_is_type(old, json_type_int) && fabs(alpha - round(alpha)) < 1e-9 &&
	    alpha < 0x1p64)
		pvg_json_set_u64(config, "lora_alpha", (uint64_t)round(alpha));
	else
		pvg_json_set(config, "lora_alpha", json_object_new_double(alpha));
	pvg_json_set_u64(config, "r", rank);
}

bool merge_write_config(const struct merge *merge, const char *directory, pvg_error **err)
{
	g_autofree char *path = g_build_filename(directory, PVG_ADAPTER_CONFIG, NULL);
	json_object *config = merge->sources->config;
	size_t length;

	if (merge->mode == MERGE_CONCAT)
		widen_config(config, merge);
	g_autofree char *text = pvg_json_print(&length, config, PVG_JSON_PRETTY | PVG_JSON_SORTED);
	/* It is synced with the weights. */
	PVG_AUTO_FD fd = pvg_create_file(path, O_WRONLY, 0666);
	if (fd < 0)
		return pvg_fail(err, PVG_EIO, "cannot create %s: %m", path);
	return pvg_write_all(fd, text, length, err) || pvg_locate(err, path, 0);
}

/* Adds what follows a tensor's name, and gives where its data ends. @rank is 0 unless
 * it changes. */
static uint64_t describe(GString *header, const struct pvg_tensor *tensor, uint64_t rank,
			 uint64_t begin)
{
	size_t rank_axis = tensor_is_lora_a(tensor) ? 0 : 1;
	uint64_t size = sizeof(float);

	g_string_append(header, ":{\"dtype\":\"F32\",\"shape\":[");
	for (size_t axis = 0; axis < tensor->dimensions; axis++) {
		uint64_t extent = rank && axis == rank_axis ? rank : tensor->shape[axis];

		g_string_append_printf(header, "%s%" PRIu64, axis ? "," : "", extent);
		size *= extent;
	}
	g_string_append_printf(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", begin,
			       begin + size);
	return begin + size;
}

bool merge_lay_out(GString *header, uint64_t *offsets, const struct merge *merge, pvg_error **err)
{
	const pvg_safetensors *model = merge->sources->header;
	uint64_t rank = merge->mode == MERGE_CONCAT ? total_rank(merge) : 0, length;

	g_string_set_size(header, sizeof length);
	offsets[0] = 0;
	for (size_t i = 0; i < model->count; i++) {
		const struct pvg_tensor *tensor = &model->tensors[i];

		g_string_append_c(header, i ? ',' : '{');
		if (!pvg_json_write_string(PVG_STRING_SINK(header), tensor->name,
					   strlen(tensor->name), err))
			return false;
		offsets[i + 1] = describe(header, tensor, rank, offsets[i]);
	}
	g_string_append_c(header, '}');
	while (header->len % 8)
		g_string_append_c(header, ' ');
	if (header->len - sizeof length > PVG_SAFETENSORS_MAX_HEADER)
		return merge_invalid(err, "the merged header would pass the limit of %d bytes",
				     PVG_SAFETENSORS_MAX_HEADER);
	length = GUINT64_TO_LE(header->len - sizeof length);
	memcpy(header->str, &length, sizeof length);
	return true;
}
