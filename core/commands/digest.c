/* `provgate digest`: the digests of files and pipes, printed as sha256sum prints them. */
#include "../base/view.h"
#include "../digest/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUFFER_SIZE (128 << 10)
#define MAX_STREAMS 16

enum route { BY_ENGINE, BY_STREAM, IN_ORDER };

struct input {
	const char *path;
	struct stat status;
	enum route route;
	char *place;
	char hex[2 * PVG_HASH_MAX + 1];
	pvg_error *error;
};

struct request {
	pvg_context *context;
	const char *algorithm;
	struct input *inputs;
	size_t count;
};

static bool fail_to_read(pvg_error **err)
{
	bool misnamed = errno == ENOENT || errno == ENOTDIR || errno == EISDIR;

	return pvg_fail(err, misnamed ? PVG_EUSAGE : PVG_EIO, "%m");
}

static bool is_standard_input(const struct input *input)
{
	return strcmp(input->path, "-") == 0;
}

static void choose_route(void *data, size_t index)
{
	const struct request *request = data;
	struct input *input = &request->inputs[index];
	const struct stat *status = &input->status;

	/* Pipes are read in the order given, since one writer may be feeding them in that order. */
	if (is_standard_input(input) || stat(input->path, &input->status) != 0 ||
	    !S_ISREG(status->st_mode))
		input->route = IN_ORDER;
	/* Files in /proc and /sys have no blocks, and sizes that say nothing of their content. */
	else if (strcmp(request->algorithm, "sha256") != 0 ||
		 (status->st_blocks == 0 && (uint64_t)status->st_size <= PVG_VIEW_COPY_MAX))
		input->route = BY_STREAM;
	else
		input->route = BY_ENGINE;
}

static bool hash_stream(const struct request *request, struct input *input,
			const struct pvg_stream *stream, pvg_error **err)
{
	PVG_AUTO(pvg_hash) hash = NULL;
	g_autofree char *buffer = g_malloc(BUFFER_SIZE);
	uint8_t digest[PVG_HASH_MAX];
	size_t got;

	if (!pvg_hash_new(&hash, request->context, request->algorithm, err))
		return false;
	do {
		if (!stream->read(&got, stream->data, buffer, BUFFER_SIZE, err))
			return false;
		pvg_hash_update(hash, buffer, got);
	} while (got);
	size_t length = pvg_hash_finish(digest, hash);
	for (size_t i = 0; i < length; i++)
		g_snprintf(input->hex + 2 * i, 3, "%02x", digest[i]);
	return true;
}

static bool hash_path(const struct request *request, struct input *input, pvg_error **err)
{
	if (S_ISDIR(input->status.st_mode))
		return pvg_fail(err, PVG_EUSAGE,
				"Is a directory; `provgate fingerprint` names a whole directory");
	PVG_AUTO_FD fd = open(input->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return fail_to_read(err);
	struct pvg_stream stream = pvg_fd_stream(&fd);
	return hash_stream(request, input, &stream, err);
}

static void stream_file(void *data, size_t index)
{
	const struct request *request = data;
	struct input *input = &request->inputs[index];

	if (input->route == BY_STREAM)
		hash_path(request, input, &input->error);
}

static void stream_in_order(const struct request *request, const struct pvg_stream *in)
{
	for (size_t i = 0; i < request->count; i++) {
		struct input *input = &request->inputs[i];

		if (input->route != IN_ORDER)
			continue;
		if (!is_standard_input(input))
			hash_path(request, input, &input->error);
		else if (in)
			hash_stream(request, input, in, &input->error);
		else
			pvg_error_set(&input->error, PVG_EUSAGE, "there is no standard input");
	}
}

static bool open_input(int *out, uint64_t *offset, void *data, pvg_error **err)
{
	const struct input *input = data;
	PVG_AUTO_FD fd = open(input->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		return fail_to_read(err);
	if (!S_ISREG(status.st_mode) || status.st_size != input->status.st_size)
		return pvg_fail(err, PVG_EINVALID, "changed size while it was being read");
	*offset = 0;
	*out = fd;
	fd = -1;
	return true;
}

static char *place_of(const struct stat *status)
{
	if ((uint64_t)status->st_size < PVG_HINTS_MIN_SIZE)
		return NULL;
	return g_strdup_printf("%ju:%ju:%jd:%jd.%ld", (uintmax_t)status->st_dev,
			       (uintmax_t)status->st_ino, (intmax_t)status->st_size,
			       (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

static void hash_on_engine(const struct request *request)
{
	static const struct pvg_source source = { .open = open_input };
	g_autofree struct pvg_job *jobs = g_new(struct pvg_job, request->count);
	size_t count = 0;

	for (size_t i = 0; i < request->count; i++) {
		struct input *input = &request->inputs[i];

		if (input->route != BY_ENGINE)
			continue;
		input->place = place_of(&input->status);
		jobs[count++] = (struct pvg_job){ .source = &source,
						  .data = input,
						  .size = (uint64_t)input->status.st_size,
						  .place = input->place };
	}
	pvg_engine_run(request->context, jobs, count);
	for (size_t i = 0; i < count; i++) {
		struct input *input = jobs[i].data;

		input->error = jobs[i].error;
		g_strlcpy(input->hex, PVG_DIGEST_HEX(&jobs[i].digest), sizeof input->hex);
		pvg_hints_free(jobs[i].hints);
		g_free(input->place);
	}
}

static void report(struct pvg_call *call, const struct request *request)
{
	call->output = json_object_new_object();
	pvg_json_set_string(call->output, "algorithm", request->algorithm);
	json_object *files = pvg_json_set(call->output, "files", json_object_new_array());

	for (size_t i = 0; i < request->count; i++) {
		const struct input *input = &request->inputs[i];
		PVG_AUTO(pvg_error) error = input->error;
		json_object *file = pvg_json_append(files, json_object_new_object());

		pvg_json_set_string(file, "path", input->path);
		if (error) {
			pvg_json_set_string(file, "error", error->message);
			call->status = MAX(call->status, pvg_error_status(error));
		} else {
			g_autofree char *digest =
				g_strconcat(request->algorithm, ":", input->hex, NULL);

			pvg_json_set_string(file, "digest", digest);
		}
	}
}

static bool run_digest(struct pvg_call *call, pvg_error **err)
{
	json_object *paths = pvg_json_get(call->input, "files");
	const char *algorithm = pvg_json_string(call->input, "algorithm");
	struct request request = { .context = call->context,
				   .algorithm = algorithm ? algorithm : "sha256",
				   .count = MAX(pvg_json_count(paths), 1) };
	PVG_AUTO(pvg_hash) trial = NULL;

	if (!pvg_hash_new(&trial, call->context, request.algorithm, err))
		return false;
	g_autofree struct input *inputs = request.inputs = g_new0(struct input, request.count);
	for (size_t i = 0; i < request.count; i++) {
		inputs[i].path =
			pvg_json_count(paths) ? pvg_json_string(pvg_json_at(paths, i), "") : "-";
		if (!inputs[i].path)
			return pvg_fail(err, PVG_EUSAGE, "a file's name holds a NUL byte");
	}

	uint32_t threads = MIN(pvg_context_jobs(call->context), MAX_STREAMS);
	pvg_parallel_io(request.count > 256 ? threads : 1, request.count, choose_route, &request);
	hash_on_engine(&request);
	pvg_parallel_io(strcmp(request.algorithm, "sha256") ? threads : 1, request.count,
			stream_file, &request);
	stream_in_order(&request, call->in);
	report(call, &request);
	return true;
}

/* As coreutils does it: a backslash starts the line if the name has an escape. */
static void format_line(GString *line, const char *digest, const char *path)
{
	static const char special[] = "\\\n\r", letters[] = "\\nr";

	g_string_assign(line, strpbrk(path, special) ? "\\" : "");
	g_string_append(line, strrchr(digest, ':') + 1);
	g_string_append(line, "  ");
	for (; *path; path++) {
		const char *found = strchr(special, *path);

		if (found)
			g_string_append_c(line, '\\');
		g_string_append_c(line, found ? letters[found - special] : *path);
	}
}

static void print_digests(const struct pvg_printer *printer, json_object *output)
{
	const struct pvg_printer errors = { .file = stderr };
	json_object *files = pvg_json_get(output, "files");
	g_autoptr(GString) line = g_string_new(NULL);
	bool terminal = isatty(fileno(printer->file));

	for (size_t i = 0; i < pvg_json_count(files); i++) {
		json_object *file = pvg_json_at(files, i);
		const char *path = pvg_json_string(file, "path");
		const char *digest = pvg_json_string(file, "digest");

		if (!digest) {
			fflush(printer->file);
			pvg_print_line(&errors, "provgate: %s: %s", path,
				       pvg_json_string(file, "error"));
			continue;
		}
		format_line(line, digest, path);
		/* `sha256sum -c` needs a name's own bytes; a terminal must not be driven
		 * by them. */
		if (terminal)
			pvg_print_line(printer, "%s", line->str);
		else
			fprintf(printer->file, "%s\n", line->str);
	}
}

const struct pvg_operation pvg_digest_operation = {
	.size = sizeof(struct pvg_operation),
	.name = "digest",
	.summary = "Print the digests of files, as sha256sum does",
	.example = "provgate digest model.bin",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER(.name = "files", .kind = PVG_LIST, .positional = true, .local = true,
			      .metavar = "FILE",
			      .help = "the files; none, or -, is standard input"),
		PVG_PARAMETER(.name = "algorithm", .kind = PVG_TEXT, .metavar = "NAME",
			      .help = "sha256 (the default), sha512 or blake2b")),
	.formats = PVG_FORMATS({ "text", print_digests }),
	.run = run_digest,
};
