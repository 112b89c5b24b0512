# This is the backend for a path, and for file://.
AM_CPPFLAGS += -DDIRECTORY_BACKEND='"fs"'

plugin_LTLIBRARIES += storage-fs.la
storage_fs_la_SOURCES = %D%/fs.h %D%/hub-records.c %D%/list.c %D%/plugin.c %D%/write.c
storage_fs_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_fs_la_LIBADD = $(PLUGIN_LIBS)
