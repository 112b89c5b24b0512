/* archive.create, archive.extract and the storage backend, as other plugins call them. */
#include "unit.h"

#include <archive.h>
#include <archive_entry.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

struct fixture {
	pvg_context *context;
	pvg_scratch *scratch;
	char *from, *to;
	GByteArray *archive;
	size_t position, step; /* of reading @archive */
	size_t breaks_at;      /* where reading or writing it fails; 0 for nowhere */
	json_object *output;
	pvg_error *error;
};

static int set_up(void **state)
{
	struct fixture *f = *state = g_new0(struct fixture, 1);
	const struct pvg_context_options options = { .size = sizeof options,
						     .config = "/dev/null",
						     .jobs = 2 };
	assert_true(pvg_context_new(&f->context, &options, NULL));
	assert_true(pvg_scratch_new(&f->scratch, g_get_tmp_dir(), "test-archive-", NULL));
	f->from = g_build_filename(f->scratch->path, "from", NULL);
	f->to = g_build_filename(f->scratch->path, "to", NULL);
	f->archive = g_byte_array_new();
	f->step = SIZE_MAX;
	return g_mkdir(f->from, 0700) || g_mkdir(f->to, 0700);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	pvg_error_free(f->error);
	json_object_put(f->output);
	g_byte_array_unref(f->archive);
	g_free(f->from);
	g_free(f->to);
	pvg_scratch_free(f->scratch);
	pvg_context_free(f->context);
	g_free(f);
	return 0;
}

static bool read_archive(size_t *got, void *data, void *buffer, size_t capacity, pvg_error **err)
{
	struct fixture *f = data;
	if (f->breaks_at && f->position >= f->breaks_at)
		return pvg_fail(err, PVG_EIO, "the peer left") || pvg_named(err, "peer_left");
	*got = MIN(MIN(capacity, f->step), f->archive->len - f->position);
	memcpy(buffer, f->archive->data + f->position, *got);
	f->position += *got;
	return true;
}

static bool write_archive(void *data, const void *bytes, size_t length, pvg_error **err)
{
	struct fixture *f = data;
	if (f->breaks_at && f->archive->len >= f->breaks_at)
		return pvg_fail(err, PVG_EIO, "the peer left");
	g_byte_array_append(f->archive, bytes, length);
	return true;
}

static bool run(struct fixture *f, const char *operation, const char *directory, const char *json)
{
	PVG_AUTO(json_object) input = NULL;
	assert_true(pvg_json_parse(&input, json, strlen(json), 0, NULL));
	pvg_json_set_string(input, "directory", directory);
	struct pvg_call call = { .size = sizeof call,
				 .context = f->context,
				 .input = input,
				 .in = &(struct pvg_stream){ read_archive, f },
				 .out = &(struct pvg_sink){ write_archive, f } };
	pvg_error_free(pvg_steal(&f->error));
	json_object_put(pvg_steal(&f->output));
	f->position = 0;
	bool done = pvg_operation_run(&call, operation, &f->error);
	f->output = call.output;
	return done;
}

#define create(f) run(f, "archive.create", (f)->from, "{\"top\": \"top\"}")
#define extract(f, json) run(f, "archive.extract", (f)->to, json)

static void put(const struct fixture *f, const char *name, const void *bytes, size_t length)
{
	g_autofree char *path = g_build_filename(f->from, name, NULL);
	g_autofree char *parent = g_path_get_dirname(path);
	assert_true(pvg_make_directory(parent, NULL));
	assert_true(pvg_write_file(path, bytes, length, NULL));
}

static void assert_extracted(const struct fixture *f, const char *name, const void *bytes,
			     size_t length)
{
	g_autofree char *path = g_build_filename(f->to, name, NULL);
	PVG_AUTO(pvg_view) view = NULL;
	assert_true(pvg_view_open(&view, path, UINT64_MAX, NULL));
	assert_int_equal(view->length, length);
	assert_true(!length || !memcmp(view->bytes, bytes, length));
}

static size_t count_extracted(const struct fixture *f)
{
	g_autoptr(GDir) directory = g_dir_open(f->to, 0, NULL);
	size_t count = 0;
	while (g_dir_read_name(directory))
		count++;
	return count;
}

static la_ssize_t append(struct archive *tar, void *data, const void *bytes, size_t length)
{
	g_byte_array_append(data, bytes, length);
	return length;
}

static void compress_into(GByteArray *out, GByteArray *plain)
{
	z_stream stream = { .next_in = plain->data, .avail_in = plain->len };
	deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
	g_byte_array_set_size(out, deflateBound(&stream, plain->len));
	stream.next_out = out->data;
	stream.avail_out = out->len;
	assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
	g_byte_array_set_size(out, stream.total_out);
	deflateEnd(&stream);
}

/* Makes the archive, with @padding zeros after its two end blocks. Each file holds its own name; a
 * name that ends in a slash is a directory. */
static void pack(struct fixture *f, size_t padding, const char *const *names)
{
	g_autoptr(GByteArray) plain = g_byte_array_new();
	struct archive *tar = archive_write_new();
	archive_write_set_format_ustar(tar);
	archive_write_set_bytes_per_block(tar, 0);
	assert_int_equal(archive_write_open(tar, plain, NULL, append, NULL), ARCHIVE_OK);
	for (; *names; names++) {
		struct archive_entry *entry = archive_entry_new();
		archive_entry_set_pathname(entry, *names);
		archive_entry_set_mode(entry, g_str_has_suffix(*names, "/") ? AE_IFDIR : AE_IFREG);
		archive_entry_set_size(entry, strlen(*names));
		assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
		archive_write_data(tar, *names, strlen(*names));
		archive_entry_free(entry);
	}
	archive_write_free(tar);
	g_autofree uint8_t *zeros = g_malloc0(padding + 1);
	compress_into(f->archive, g_byte_array_append(plain, zeros, padding));
}

/* Half noise, which deflate must store, and half text. */
static uint8_t *mixed_bytes(size_t length)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint8_t *bytes = g_malloc(length);
	for (size_t i = 0; i < length; i++)
		bytes[i] = i < length / 2 ? g_rand_int(random) : 'a' + i % 7;
	return bytes;
}

static void test_archive__round_trip_keeps_every_byte(void **state)
{
	struct fixture *f = *state;
	/* With its header and the end blocks, the first fills a batch of pieces exactly. */
	static const size_t sizes[] = { (8 << 20) - 1536, (8 << 20) + 1, 0, 511 };
	g_autofree uint8_t *bytes = mixed_bytes(sizes[1]);
	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		put(f, "top/file", bytes, sizes[i]);
		g_byte_array_set_size(f->archive, 0);
		assert_true(pvg_remove_tree(f->to, NULL) && pvg_make_directory(f->to, NULL));
		assert_true(create(f) && extract(f, "{}"));
		assert_extracted(f, "top/file", bytes, sizes[i]);
		assert_true(pvg_json_is(f->output, "top", "top"));
		assert_int_equal(json_object_get_uint64(pvg_json_get(f->output, "size_bytes")),
				 sizes[i]);
	}
}

static void test_create__packs_regular_files_in_name_order(void **state)
{
	struct fixture *f = *state;
	g_autofree char *longest = g_strnfill(255, 'z');
	const char *const names[] = { ".hidden", "a/b", "a.txt", longest, "\xc3\xa9" };
	for (size_t i = G_N_ELEMENTS(names); i--;)
		put(f, names[i], "x", 1);
	g_autofree char *link = g_build_filename(f->from, "link", NULL);
	g_autofree char *fifo = g_build_filename(f->from, "fifo", NULL);
	assert_int_equal(symlink("a", link) || mkfifo(fifo, 0600), 0);
	assert_true(create(f));

	struct archive *tar = archive_read_new();
	struct archive_entry *entry = NULL;
	archive_read_support_format_tar(tar);
	archive_read_support_filter_gzip(tar);
	archive_read_open_memory(tar, f->archive->data, f->archive->len);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		assert_true(archive_read_next_header(tar, &entry) >= ARCHIVE_WARN);
		assert_string_equal(archive_entry_pathname(entry) + strlen("top/"), names[i]);
	}
	assert_int_equal(archive_read_next_header(tar, &entry), ARCHIVE_EOF);
	archive_read_free(tar);
}

static void test_create__a_failure_leaves_no_whole_archive(void **state)
{
	struct fixture *f = *state;
	g_autofree uint8_t *bytes = mixed_bytes(9 << 20);
	put(f, "file", bytes, 9 << 20);
	f->breaks_at = 100;
	assert_false(create(f));
	assert_error(f->error, PVG_EIO, "the peer left");
	f->breaks_at = 0;
	assert_false(extract(f, "{}"));
	assert_error(f->error, PVG_EINVALID, "cut short");
	assert_int_equal(count_extracted(f), 0);
}

static void test_extract__takes_one_byte_at_a_time(void **state)
{
	struct fixture *f = *state;
	pack(f, 0, PVG_WORDS("./", "./a", "./b/c", "./empty/"));
	f->step = 1;
	assert_true(extract(f, "{}"));
	assert_null(pvg_json_get(f->output, "top"));
	assert_int_equal(count_extracted(f), 2);
	assert_extracted(f, "b/c", "./b/c", 5);
}

static void test_extract__drops_a_macs_file_beside_the_top(void **state)
{
	struct fixture *f = *state;
	pack(f, 0, PVG_WORDS("._top", "top/", "top/a"));
	assert_true(extract(f, "{}"));
	assert_int_equal(count_extracted(f), 1);
	assert_int_equal(json_object_get_int(pvg_json_get(f->output, "files")), 1);
	assert_extracted(f, "a", "top/a", 5);
}

static void test_extract__passes_on_the_streams_error(void **state)
{
	struct fixture *f = *state;
	pack(f, 0, PVG_WORDS("a"));
	f->breaks_at = f->archive->len;
	assert_false(extract(f, "{}"));
	assert_error(f->error, PVG_EIO, "the peer left");
	assert_string_equal(f->error->name, "peer_left");
	assert_int_equal(count_extracted(f), 0);
}

static void test_extract__keeps_out_of_a_used_directory(void **state)
{
	struct fixture *f = *state;
	pack(f, 0, PVG_WORDS("a"));
	assert_true(extract(f, "{}"));
	assert_false(extract(f, "{}"));
	assert_error(f->error, PVG_EUSAGE, "empty directory");
	assert_extracted(f, "a", "a", 1);
}

#define STRICT "{\"strict\": true, \"top\": \"t\", \"max_files\": 3, \"file_limits\": {\"ab\": 3}}"

static void test_extract__a_broken_rule_leaves_nothing(void **state)
{
	struct fixture *f = *state;
	const struct {
		const char *input, *const *names, *reason;
	} cases[] = {
		{ "{\"max_files\": 1}", PVG_WORDS("d/", "d/a", "d/b"), "more than 1 files" },
		{ "{\"max_bytes\": 3}", PVG_WORDS("ab", "cd"), "limit of 3 bytes" },
		{ "{\"max_archive_bytes\": 20}", PVG_WORDS("a"), "limit of 20 bytes" },
		{ "{}", PVG_WORDS("a", "../b"), "`..`" },
		{ STRICT, PVG_WORDS("t/", "t/a", "t/b", "t/c"), "more than 3 entries" },
		{ STRICT, PVG_WORDS("t/ab"), "its limit is 3" },
		{ STRICT, PVG_WORDS("t/a", "tt/a"), "not in the directory `t`" },
		{ STRICT, PVG_WORDS("t"), "not in the directory `t`" },
		{ STRICT, PVG_WORDS("./t/a"), "`.` part" },
		{ STRICT, PVG_WORDS("t//a"), "empty or" },
		{ STRICT, PVG_WORDS("t/a\\b"), "backslash" },
		{ STRICT, PVG_WORDS("t/\xc3\xa9"), "outside ASCII" },
		{ STRICT, PVG_WORDS("t/a", "t/A"), "only in case" },
		{ STRICT, PVG_WORDS("t/", "t/a", "t/"), "repeated" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		pack(f, 0, cases[i].names);
		assert_false(extract(f, cases[i].input));
		assert_error(f->error, PVG_EINVALID, cases[i].reason);
		assert_int_equal(count_extracted(f), 0);
	}
}

static void test_extract__strict_limits_are_inclusive(void **state)
{
	struct fixture *f = *state;
	pack(f, 10240 - 512 + 1, PVG_WORDS("t/a", "t/", "t/empty/"));
	assert_false(extract(f, STRICT));
	assert_error(f->error, PVG_EINVALID, "padding");
	pack(f, 10240 - 512, PVG_WORDS("t/a", "t/", "t/empty/"));
	assert_true(extract(f, STRICT));
	assert_int_equal(count_extracted(f), 2);
}

static void test_backend__a_replaced_archive_is_not_listed_as_the_old_one(void **state)
{
	struct fixture *f = *state;
	g_autofree char *url = g_strconcat("tar://", f->from, "/a.tar.gz", NULL);
	PVG_AUTO(pvg_storage) storage = NULL;
	pack(f, 0, PVG_WORDS("a"));
	put(f, "a.tar.gz", f->archive->data, f->archive->len);
	assert_true(pvg_storage_open(&storage, f->context, url, NULL));
	assert_true(pvg_storage_list(storage, "", "a", NULL, NULL, NULL));
	put(f, "a.tar.gz", f->archive->data, f->archive->len);
	assert_false(pvg_storage_list(storage, "", "a", NULL, NULL, &f->error));
	assert_error(f->error, PVG_EINVALID, "changed while");
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(test_archive__round_trip_keeps_every_byte, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_create__packs_regular_files_in_name_order, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_create__a_failure_leaves_no_whole_archive, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_extract__takes_one_byte_at_a_time, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_extract__drops_a_macs_file_beside_the_top, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_extract__passes_on_the_streams_error, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_extract__keeps_out_of_a_used_directory, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_extract__a_broken_rule_leaves_nothing, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_extract__strict_limits_are_inclusive, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(
		  test_backend__a_replaced_archive_is_not_listed_as_the_old_one, set_up, tear_down))
