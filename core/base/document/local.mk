libprovgate_la_SOURCES += %D%/document.c %D%/from-yaml.c %D%/from-yaml.h %D%/shape.c \
	%D%/text.c %D%/yaml-merge.c %D%/yaml-scalar.c

check_PROGRAMS += tests/unit/test-document
tests_unit_test_document_SOURCES = tests/unit/test-document.c
tests_unit_test_document_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_document_LDADD = $(UNIT_LIBS)
