plugin_LTLIBRARIES += storage-s3.la
storage_s3_la_SOURCES = %D%/s3.h %D%/backend.c %D%/bucket.c %D%/list.c %D%/request.c \
	%D%/sign.c %D%/upload.c %D%/xml.c
storage_s3_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
storage_s3_la_LIBADD = libhttpclient.la $(PLUGIN_LIBS)
