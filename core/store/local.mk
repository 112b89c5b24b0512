libprovgate_la_SOURCES += \
	%D%/add-objects.c \
	%D%/add.c \
	%D%/names.c \
	%D%/operations.c \
	%D%/read.c \
	%D%/store.c \
	%D%/store.h
