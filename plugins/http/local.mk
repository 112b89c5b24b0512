# The readers of untrusted text, which the fuzzer links too.
noinst_LTLIBRARIES += libhttp-form.la
libhttp_form_la_SOURCES = %D%/form.c %D%/form.h %D%/header.c %D%/header.h \
	%D%/parameter.c %D%/parameter.h

plugin_LTLIBRARIES += commands-serve.la
commands_serve_la_SOURCES = \
	%D%/channel.c %D%/channel.h \
	%D%/gate.c \
	%D%/guard.c %D%/guard.h \
	%D%/input.c %D%/input.h \
	%D%/job.c %D%/job.h \
	%D%/listener.c %D%/listener.h \
	%D%/local-user.c %D%/local-user.h \
	%D%/metrics.c %D%/metrics.h \
	%D%/openapi.c %D%/operations.h \
	%D%/peers.c %D%/peers.h \
	%D%/reply.c %D%/reply.h \
	%D%/request.c %D%/request.h \
	%D%/router.c %D%/router.h \
	%D%/routes.c %D%/serve.c
commands_serve_la_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS)
commands_serve_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_serve_la_LIBADD = libhttp-form.la libadapter-directory.la libprovgate-formats.la $(PLUGIN_LIBS) $(MICROHTTPD_LIBS)

EXTRA_DIST += docs/server.md
