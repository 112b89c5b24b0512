/* Reads the headers of a target's weights, and looks at how each other file starts. */
#include <glib.h>
#include <provgate/context.h>
#include <provgate/formats/inventory.h>
#include <provgate/formats/weights.h>

#define KEPT_AS "formats.inventory"
#define START_SIZE 4096
/* Fewer files than this are not worth a thread. */
#define FILES_A_THREAD 4

/* What the start of a file has shown. */
enum start { START_UNSEEN, START_PLAIN, START_SUSPECT };

struct entry {
	struct pvg_inventory_item item;
	pvg_digest oid;
};

/* One for each file of the target, so it is small. */
struct glance {
	const pvg_file *file;
	struct entry *entry; /* NULL for most */
	enum start start;
};

struct pvg_inventory {
	pvg_context *context;
	struct glance *glances;
	size_t count;
	GPtrArray *items;
	bool complete;
};

static enum pvg_inventory_format format_of(const char *path)
{
	const char *dot = strrchr(path, '.');

	if (!dot || !pvg_weights_is_weights(path))
		return PVG_INVENTORY_OTHER;
	if (!g_ascii_strcasecmp(dot, ".safetensors"))
		return PVG_INVENTORY_SAFETENSORS;
	if (!g_ascii_strcasecmp(dot, ".gguf"))
		return PVG_INVENTORY_GGUF;
	return g_ascii_strcasecmp(dot, ".onnx") ? PVG_INVENTORY_OTHER : PVG_INVENTORY_ONNX;
}

static struct entry *entry_of(struct glance *glance)
{
	if (!glance->entry) {
		glance->entry = g_new0(struct entry, 1);
		glance->entry->item.file = glance->file;
	}
	return glance->entry;
}

static void free_entry(struct entry *entry)
{
	if (!entry)
		return;
	pvg_safetensors_free((pvg_safetensors *)entry->item.safetensors);
	pvg_gguf_free((pvg_gguf *)entry->item.gguf);
	pvg_onnx_free((pvg_onnx *)entry->item.onnx);
	pvg_pickle_free((pvg_pickle *)entry->item.pickle);
	pvg_error_free((pvg_error *)entry->item.fault);
	g_free(entry);
}

void pvg_inventory_free(pvg_inventory *self)
{
	if (!self)
		return;
	for (size_t i = 0; i < self->count; i++) {
		pvg_file_stop_observing(self->glances[i].file, &self->glances[i]);
		free_entry(self->glances[i].entry);
	}
	g_ptr_array_unref(self->items);
	g_free(self->glances);
	g_free(self);
}

static void list_items(pvg_inventory *self)
{
	g_ptr_array_set_size(self->items, 0);
	for (size_t i = 0; i < self->count; i++)
		if (self->glances[i].entry)
			g_ptr_array_add(self->items, &self->glances[i].entry->item);
}

static uint32_t threads_for(const pvg_inventory *self, size_t files)
{
	return (uint32_t)CLAMP(files / FILES_A_THREAD, 1, pvg_context_jobs(self->context));
}

/* The gate itself reports a file that is wrong as a whole: missing, say, or changed meanwhile. */
static bool pass_on_failure(pvg_error **error, pvg_error **err)
{
	return pvg_error_status(*error) == PVG_REFUSED || pvg_forward(err, error);
}

static bool read_header(void *data, size_t index, pvg_error **err)
{
	const pvg_inventory *self = data;
	struct pvg_inventory_item *item = self->items->pdata[index];
	PVG_AUTO(pvg_error) error = NULL;
	bool read;

	if (item->format == PVG_INVENTORY_SAFETENSORS)
		read = pvg_safetensors_read((pvg_safetensors **)&item->safetensors, item->file,
					    &error);
	else if (item->format == PVG_INVENTORY_GGUF)
		read = pvg_gguf_read((pvg_gguf **)&item->gguf, item->file, &error);
	else
		read = pvg_onnx_read((pvg_onnx **)&item->onnx, item->file, &error);
	if (!read && !pass_on_failure(&error, err))
		return false;
	item->fault = pvg_steal(&error);
	return true;
}

static bool read_headers(pvg_inventory **out, pvg_target *target, pvg_error **err)
{
	PVG_AUTO(pvg_inventory) self = g_new0(pvg_inventory, 1);
	const pvg_file *const *files = pvg_target_files(&self->count, target);

	self->context = pvg_target_context(target);
	self->items = g_ptr_array_new();
	self->glances = g_new0(struct glance, self->count);
	for (size_t i = 0; i < self->count; i++) {
		const enum pvg_inventory_format format = format_of(files[i]->path);

		self->glances[i].file = files[i];
		if (files[i]->problem || !files[i]->size)
			self->glances[i].start = START_PLAIN;
		if (format != PVG_INVENTORY_OTHER && !files[i]->problem)
			entry_of(&self->glances[i])->item.format = format;
	}
	list_items(self);
	if (!pvg_parallel_try(threads_for(self, self->items->len), self->items->len, read_header,
			      self, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

/* Only the first piece writes, so the threads that hash one file share nothing. */
static void see_start(void *data, const void *bytes, size_t length, uint64_t offset)
{
	struct glance *glance = data;

	if (offset || glance->start != START_UNSEEN)
		return;
	const uint64_t size = glance->file->size;
	length = MIN(length, START_SIZE);
	if (pvg_weights_is_pointer(NULL, NULL, bytes, length, size) ||
	    pvg_pickle_may_start(bytes, length, size))
		glance->start = START_SUSPECT;
	else
		glance->start = START_PLAIN;
}

static void forget_start(void *data)
{
	((struct glance *)data)->start = START_UNSEEN;
}

static bool look_closely(const pvg_inventory *self, struct glance *glance, pvg_error **err)
{
	const pvg_file *file = glance->file;
	const size_t length = MIN(file->size, START_SIZE);
	char start[START_SIZE];
	pvg_pickle *found = NULL;
	pvg_digest oid;
	bool has_oid;

	if (!pvg_file_read(file, start, length, 0, err))
		return false;
	if (pvg_weights_is_pointer(&oid, &has_oid, start, length, file->size)) {
		struct entry *entry = entry_of(glance);

		entry->item.pointer = true;
		if (has_oid) {
			entry->oid = oid;
			entry->item.oid = &entry->oid;
		}
		pvg_error_free((pvg_error *)pvg_steal(&entry->item.fault));
		return true;
	}
	if (pvg_pickle_may_start(start, length, file->size) &&
	    !pvg_pickle_find(&found, self->context, file, err))
		return false;
	if (found)
		entry_of(glance)->item.pickle = found;
	return true;
}

struct closer_look {
	const pvg_inventory *inventory;
	GPtrArray *glances;
};

static bool look_at(void *data, size_t index, pvg_error **err)
{
	const struct closer_look *look = data;
	struct glance *glance = look->glances->pdata[index];
	PVG_AUTO(pvg_error) error = NULL;

	if (!look_closely(look->inventory, glance, &error) && !pass_on_failure(&error, err))
		return false;
	glance->start = START_PLAIN;
	return true;
}

static bool complete(pvg_inventory *self, pvg_error **err)
{
	g_autoptr(GPtrArray) glances = g_ptr_array_new();

	for (size_t i = 0; !self->complete && i < self->count; i++)
		if (self->glances[i].start != START_PLAIN)
			g_ptr_array_add(glances, &self->glances[i]);
	if (!pvg_parallel_try(threads_for(self, glances->len), glances->len, look_at,
			      &(struct closer_look){ self, glances }, err))
		return false;
	if (!self->complete)
		list_items(self);
	self->complete = true;
	return true;
}

static bool share(pvg_inventory **out, pvg_check *check, bool observe, pvg_error **err)
{
	*out = pvg_check_kept(check, KEPT_AS);
	if (*out)
		return true;
	if (!read_headers(out, pvg_check_target(check), err))
		return false;
	pvg_check_keep(check, KEPT_AS, *out, (void (*)(void *))pvg_inventory_free);
	for (size_t i = 0; observe && i < (*out)->count; i++) {
		struct glance *glance = &(*out)->glances[i];

		/* Observing a file that is hashed already would read all of it again. */
		if (glance->start == START_UNSEEN && !pvg_file_digest(glance->file))
			pvg_file_observe(glance->file,
					 &(struct pvg_observer){ see_start, forget_start, glance });
	}
	return true;
}

bool pvg_inventory_start(const pvg_inventory **out, pvg_check *check, pvg_error **err)
{
	return share((pvg_inventory **)out, check, true, err);
}

bool pvg_inventory_get(const pvg_inventory **out, pvg_check *check, pvg_error **err)
{
	pvg_inventory *self;

	if (!share(&self, check, false, err) || !complete(self, err))
		return false;
	*out = self;
	return true;
}

bool pvg_inventory_read(pvg_inventory **out, pvg_target *target, pvg_error **err)
{
	PVG_AUTO(pvg_inventory) self = NULL;

	if (!read_headers(&self, target, err) || !complete(self, err))
		return false;
	*out = pvg_steal(&self);
	return true;
}

const struct pvg_inventory_item *const *pvg_inventory_items(size_t *count,
							    const pvg_inventory *self)
{
	*count = self->items->len;
	return (const struct pvg_inventory_item *const *)self->items->pdata;
}

static int by_path(const void *file, const void *glance)
{
	return strcmp(((const pvg_file *)file)->path, ((const struct glance *)glance)->file->path);
}

const struct pvg_inventory_item *pvg_inventory_find(const pvg_inventory *self, const pvg_file *file)
{
	const struct glance *glance =
		self->count ? bsearch(file, self->glances, self->count, sizeof *glance, by_path)
			    : NULL;

	return glance && glance->entry ? &glance->entry->item : NULL;
}
