
# Apart from the rest, so that only the plugins that make requests load libcurl.
noinst_LTLIBRARIES += libhttpclient.la
libhttpclient_la_SOURCES = %D%/http-client.c %D%/http-client.h
libhttpclient_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS)
libhttpclient_la_LIBADD = $(CURL_LIBS)
