noinst_LTLIBRARIES += libteacher.la
libteacher_la_SOURCES = %D%/identity.c %D%/identity.h

plugin_LTLIBRARIES += verifier-teacher.la
verifier_teacher_la_SOURCES = %D%/verifier.c
verifier_teacher_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_teacher_la_LIBADD = libteacher.la libprovgate-formats.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-teacher.la
commands_teacher_la_SOURCES = %D%/commands.c %D%/endpoint.c %D%/endpoint.h %D%/entry.c \
	%D%/entry.h %D%/probe.c %D%/probe.h %D%/registry.c %D%/registry.h %D%/student.c \
	%D%/student.h %D%/routes.c %D%/routes.h
commands_teacher_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS)
commands_teacher_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_teacher_la_LIBADD = libteacher.la libhttpclient.la libadapter-directory.la libprovgate-formats.la $(PLUGIN_LIBS) -lm

check_PROGRAMS += tests/unit/test-teacher
tests_unit_test_teacher_SOURCES = tests/unit/test-teacher.c
tests_unit_test_teacher_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_teacher_LDADD = $(UNIT_LIBS)
