noinst_LTLIBRARIES += libawsprofile.la
libawsprofile_la_SOURCES = %D%/profile.c

plugin_LTLIBRARIES += storage-s3.la
storage_s3_la_SOURCES = %D%/s3.h %D%/backend.c %D%/bucket.c %D%/credentials.h %D%/identity.c \
	%D%/list.c %D%/request.c %D%/sign.c %D%/sources.c %D%/upload.c %D%/xml.c
storage_s3_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_s3_la_LIBADD = libawsprofile.la libremote.la $(PLUGIN_LIBS)
