include_HEADERS += %D%/include/provgate-formats.h
formatsincludedir = $(pkgincludedir)/formats
formatsinclude_HEADERS = $(wildcard $(srcdir)/%D%/include/provgate/formats/*.h)
pkgconfig_DATA += %D%/provgate-formats.pc
AM_CPPFLAGS += -I$(srcdir)/%D%/include

lib_LTLIBRARIES += libprovgate-formats.la
libprovgate_formats_la_SOURCES = \
	%D%/base-model-check.c \
	%D%/base-model.c \
	%D%/cursor.c \
	%D%/cursor.h \
	%D%/gguf.c \
	%D%/inventory.c \
	%D%/lora.c \
	%D%/onnx.c \
	%D%/pickle-walk.c \
	%D%/pickle-walk.h \
	%D%/pickle.c \
	%D%/python-json.c \
	%D%/safetensors.c \
	%D%/tensors.c \
	%D%/tensors.h \
	%D%/tokenizer.c \
	%D%/tokenizer.h \
	%D%/weights.c \
	%D%/zip.c \
	%D%/zip.h \
	%D%/kiln/conventions.c \
	%D%/kiln/execution.c \
	%D%/kiln/ingestion.c \
	%D%/kiln/shards.c \
	%D%/kiln/vocabulary.c
libprovgate_formats_la_LDFLAGS = $(LIBRARY_LINK_FLAGS)
libprovgate_formats_la_LIBADD = $(PLUGIN_LIBS)

check_PROGRAMS += tests/unit/test-formats
tests_unit_test_formats_SOURCES = tests/unit/test-formats.c
tests_unit_test_formats_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_formats_LDADD = libprovgate-formats.la $(UNIT_LIBS)
