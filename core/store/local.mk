libprovgate_la_SOURCES += \
	core/base/home.c \
	core/base/home.h \
	%D%/add-objects.c \
	%D%/add.c \
	%D%/command-add.c \
	%D%/command-check.c \
	%D%/command-get.c \
	%D%/names.c \
	%D%/read.c \
	%D%/store.c \
	%D%/store.h
