libprovgate_la_SOURCES += core/base/base.h \
	%D%/access.c %D%/build.c %D%/bytes.h %D%/canonical.h %D%/fault.c \
	%D%/lexer.h %D%/members.c %D%/members.h %D%/nfc.c %D%/number.h %D%/number-print.c \
	%D%/number-read.c %D%/number-respell.c %D%/number-run.c %D%/object.c %D%/powers.c %D%/print.c \
	%D%/rewrite.c %D%/scanner.c %D%/show.c %D%/string.c %D%/survey.c %D%/unicode.h

check_PROGRAMS += tests/unit/test-json tests/unit/test-json-numbers
tests_unit_test_json_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_json_LDADD = $(UNIT_LIBS)
tests_unit_test_json_numbers_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_json_numbers_LDADD = $(UNIT_LIBS) -lm
EXTRA_DIST += tests/unit/json-unit.h
