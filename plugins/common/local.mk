noinst_LTLIBRARIES += libcommon.la
libcommon_la_SOURCES = \
	%D%/adapter-dir.c %D%/adapter-dir.h \
	%D%/adapter-install.c \
	%D%/adapter-record.c %D%/adapter-record.h \
	%D%/base-model.c %D%/base-model.h \
	%D%/base-model-check.c \
	%D%/execution.c %D%/execution.h \
	%D%/ingestion.c %D%/ingestion.h \
	%D%/kiln.c %D%/kiln.h \
	%D%/lora.c %D%/lora.h \
	%D%/safetensors.c %D%/safetensors.h \
	%D%/server.c %D%/server.h \
	%D%/shards.c %D%/shards.h \
	%D%/transfer.c %D%/transfer.h \
	%D%/token.c %D%/token.h \
	%D%/tokenizer.c %D%/tokenizer.h \
	%D%/vocabulary.c %D%/vocabulary.h \
	%D%/weights.c %D%/weights.h \
	%D%/string-sink.h

check_PROGRAMS += tests/unit/test-common
tests_unit_test_common_SOURCES = tests/unit/test-common.c
tests_unit_test_common_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_common_LDADD = libcommon.la $(UNIT_LIBS)
