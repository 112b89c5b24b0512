# Reading references and manifests needs no network, so it is apart from the client.
noinst_LTLIBRARIES += libociformat.la
libociformat_la_SOURCES = %D%/format.h %D%/layout.c %D%/manifest.c %D%/reference.c

noinst_LTLIBRARIES += libregistry.la
libregistry_la_SOURCES = %D%/registry.h %D%/auth.c %D%/credentials.c %D%/registry.c
libregistry_la_LIBADD = libociformat.la libremote.la

noinst_LTLIBRARIES += libociunpack.la
libociunpack_la_SOURCES = %D%/backend.h %D%/flatten.c %D%/remember.c %D%/resolve.c \
	%D%/signatures.c %D%/unpack.c
libociunpack_la_CPPFLAGS = $(AM_CPPFLAGS) $(ARCHIVE_CFLAGS)
libociunpack_la_LIBADD = libregistry.la $(ARCHIVE_LIBS)

plugin_LTLIBRARIES += storage-oci.la
storage_oci_la_SOURCES = %D%/backend.c
storage_oci_la_CPPFLAGS = $(AM_CPPFLAGS) $(ARCHIVE_CFLAGS)
storage_oci_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_oci_la_LIBADD = libociunpack.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += storage-oci-layout.la
storage_oci_layout_la_SOURCES = %D%/directory.c
storage_oci_layout_la_CPPFLAGS = $(AM_CPPFLAGS) $(ARCHIVE_CFLAGS)
storage_oci_layout_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_oci_layout_la_LIBADD = libociunpack.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-oci.la
commands_oci_la_SOURCES = %D%/files.c
commands_oci_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_oci_la_LIBADD = libociformat.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-push.la
commands_push_la_SOURCES = %D%/push.c %D%/upload.c %D%/upload.h
commands_push_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_push_la_LIBADD = libregistry.la libprovgate-formats.la $(PLUGIN_LIBS)
