noinst_LTLIBRARIES += libhfreference.la
libhfreference_la_SOURCES = %D%/reference.c

plugin_LTLIBRARIES += storage-hf.la
storage_hf_la_SOURCES = %D%/hf.h %D%/backend.c %D%/environment.c
storage_hf_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_hf_la_LIBADD = libhfreference.la libremote.la $(PLUGIN_LIBS)
