libprovgate_la_SOURCES += \
	%D%/add-objects.c \
	%D%/add.c \
	%D%/check.c \
	%D%/checkout.c \
	%D%/checkout-mend.c \
	%D%/checkout.h \
	%D%/contents.c \
	%D%/contents.h \
	%D%/evidence.c \
	%D%/mirror.c \
	%D%/names.c \
	%D%/read.c \
	%D%/store.c \
	%D%/store.h \
	%D%/target.c
