libprovgate_la_SOURCES += \
	%D%/assertions.c \
	%D%/coverage.c \
	%D%/decide.c \
	%D%/identity.c \
	%D%/result.h \
	%D%/scope.c \
	core/report/json.c
