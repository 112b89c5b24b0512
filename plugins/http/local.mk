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
	%D%/page.c %D%/page.h \
	%D%/peers.c %D%/peers.h \
	%D%/reply.c %D%/reply.h \
	%D%/request.c %D%/request.h \
	%D%/router.c %D%/router.h \
	%D%/routes.c %D%/serve.c \
	%D%/service.c %D%/service.h \
	%D%/setup.c %D%/setup.h \
	%D%/tls.c %D%/tls.h \
	%D%/tokens.c %D%/tokens.h
nodist_commands_serve_la_SOURCES = %D%/page-files.c
commands_serve_la_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS)
commands_serve_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_serve_la_LIBADD = libhttp-form.la libadapter-directory.la libprovgate-formats.la \
	$(PLUGIN_LIBS) $(MICROHTTPD_LIBS)

# page/app.js becomes the string page_app_js, so that the plugin needs no files beside it.
PAGE_FILES = $(wildcard $(srcdir)/%D%/page/*)
%D%/page-files.c: $(PAGE_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && for file in $(PAGE_FILES); do \
		echo "const unsigned char page_$$(basename $$file | tr . _)[] = {" && \
		od -An -v -tu1 $$file | sed 's/[0-9][0-9]*/&,/g' && echo '0 };' || exit; \
	done >$@.new && mv $@.new $@
MOSTLYCLEANFILES += %D%/page-files.c

EXTRA_DIST += docs/server.md $(PAGE_FILES)
