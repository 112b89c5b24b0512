/* The rules of the teacher registry that hold only inside a server. */
#include "unit.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>

struct fixture {
	pvg_scratch *scratch;
	pvg_context *context;
	int listener; /* a teacher on loopback that never answers */
	char *url;
};

static int set_up(void **state)
{
	struct fixture *f = *state = g_new0(struct fixture, 1);
	assert_true(pvg_scratch_new(&f->scratch, g_get_tmp_dir(), "test-teacher-", NULL));
	const struct pvg_context_options options = { .size = sizeof options,
						     .config = "/dev/null",
						     .home = f->scratch->path };
	assert_true(pvg_context_new(&f->context, &options, NULL));
	pvg_config_set(f->context, "server", "listen", "localhost:8420");

	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof address;
	f->listener = socket(AF_INET, SOCK_STREAM, 0);
	assert_false(bind(f->listener, (struct sockaddr *)&address, size) ||
		     getsockname(f->listener, (struct sockaddr *)&address, &size));
	f->url = g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port));
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	pvg_close(&f->listener);
	pvg_context_free(f->context);
	pvg_scratch_free(f->scratch);
	g_free(f->url);
	g_free(f);
	return 0;
}

/* Registers the teacher for a remote caller. Returns the error. */
static void *register_teacher(void *data)
{
	const struct fixture *f = data;
	PVG_AUTO(json_object) input = json_object_new_object();
	pvg_json_set_string(input, "alias", "big");
	pvg_json_set_string(input, "kind", "remote");
	pvg_json_set_string(input, "provider", "vllm");
	pvg_json_set_string(input, "model_id", "m");
	pvg_json_set_string(input, "url", f->url);
	struct pvg_call call = {
		.size = sizeof call, .context = f->context, .input = input, .remote = true
	};
	pvg_error *error = NULL;
	if (pvg_operation_run(&call, "teacher.register", &error))
		json_object_put(call.output);
	return error;
}

static void assert_named(pvg_error *error, const char *name)
{
	assert_non_null(error);
	assert_string_equal(error->name ? error->name : error->message, name);
	pvg_error_free(error);
}

static void test_teacher__a_third_probe_is_turned_away(void **state)
{
	struct fixture *f = *state;
	pthread_t threads[2];
	int connections[2];
	const struct timeval patience = { .tv_sec = 20 };
	assert_false(setsockopt(f->listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) ||
		     listen(f->listener, 4));
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, register_teacher, f), 0);
		connections[i] = accept(f->listener, NULL, NULL);
	}
	assert_named(register_teacher(f), "teacher_identity_probe_busy");
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
		void *error = NULL;
		pvg_close(&connections[i]);
		pthread_join(threads[i], &error);
		assert_named(error, "teacher_identity_probe_failed");
	}
}

static void test_teacher__a_reachable_server_needs_a_credential(void **state)
{
	struct fixture *f = *state;
	/* More often than there are places for probes: each failure must give its place back. */
	for (int i = 0; i < 3; i++)
		assert_named(register_teacher(f), "teacher_identity_probe_failed");
	pvg_config_set(f->context, "server", "listen", "0.0.0.0:8420");
	assert_named(register_teacher(f), "teacher_registration_invalid");
}

static void test_teacher__an_unset_secret_stops_the_server(void **state)
{
	struct fixture *f = *state;
	pvg_config_set(f->context, "teacher lab", NULL, NULL);
	pvg_config_set(f->context, "teacher lab", "origin", f->url);
	pvg_config_set(f->context, "teacher lab", "api_key_env", "TEST_TEACHER_KEY");
	PVG_AUTO(pvg_error) error = NULL;
	assert_false(pvg_operation_call(NULL, f->context, "teacher.prepare", NULL, &error));
	assert_error(error, PVG_EUSAGE, "unset or blank");
	g_setenv("TEST_TEACHER_KEY", "x", true);
	assert_true(pvg_operation_call(NULL, f->context, "teacher.prepare", NULL, NULL));
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(test_teacher__a_third_probe_is_turned_away, set_up,
					  tear_down),
	  cmocka_unit_test_setup_teardown(test_teacher__a_reachable_server_needs_a_credential,
					  set_up, tear_down),
	  cmocka_unit_test_setup_teardown(test_teacher__an_unset_secret_stops_the_server, set_up,
					  tear_down))
