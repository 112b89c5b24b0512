libprovgate_la_SOURCES += \
	%D%/assertions.c \
	%D%/check.c \
	%D%/claims.c \
	%D%/coverage.c \
	%D%/decide.c \
	%D%/gate.h \
	%D%/identity.c \
	%D%/own-checks.c \
	%D%/request.c \
	%D%/result.c \
	%D%/recordable.c \
	%D%/result.h \
	%D%/run.c \
	%D%/scope.c

check_LTLIBRARIES = tests/unit/plugins/verifier-scripted.la
tests_unit_plugins_verifier_scripted_la_SOURCES = tests/unit/plugins/scripted.c
# Without -rpath, libtool makes no shared library of what is not installed.
tests_unit_plugins_verifier_scripted_la_LDFLAGS = $(PLUGIN_LINK_FLAGS) -rpath '$(plugindir)'
tests_unit_plugins_verifier_scripted_la_LIBADD = $(PLUGIN_LIBS)

check_PROGRAMS += tests/unit/test-gate
tests_unit_test_gate_SOURCES = tests/unit/test-gate.c
tests_unit_test_gate_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_gate_LDADD = $(UNIT_LIBS)
EXTRA_tests_unit_test_gate_DEPENDENCIES = $(check_LTLIBRARIES)
