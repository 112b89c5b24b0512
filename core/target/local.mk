libprovgate_la_SOURCES += \
	%D%/blob-copy.c \
	%D%/blob-copy.h \
	%D%/blob-hash.c \
	%D%/blob.c \
	%D%/blob.h \
	%D%/file.c \
	%D%/location-open.c \
	%D%/location.c \
	%D%/location.h \
	%D%/origin.c \
	%D%/path.c \
	%D%/target.c \
	%D%/target.h \
	%D%/tree-read.c \
	%D%/tree.c
