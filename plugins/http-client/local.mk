# A library of its own, so that only the plugins that make requests load libcurl.
noinst_LTLIBRARIES += libhttpclient.la
libhttpclient_la_SOURCES = %D%/client.h %D%/internal.h %D%/fetch.c %D%/send.c %D%/transfer.c \
	%D%/url.c
libhttpclient_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS)
libhttpclient_la_LIBADD = $(CURL_LIBS)
