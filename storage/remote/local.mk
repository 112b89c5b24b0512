# What the backends for the Hub, registries and buckets share beside the HTTP client.
noinst_LTLIBRARIES += libremote.la
libremote_la_SOURCES = %D%/remote.h %D%/download.c %D%/listing.c %D%/program.c %D%/program.h
libremote_la_LIBADD = libhttpclient.la
