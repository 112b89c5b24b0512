libprovgate_la_SOURCES += %D%/digest.c %D%/engine.c %D%/engine.h %D%/hash.c %D%/hints.c \
	%D%/hints.h %D%/lanes.c %D%/operation.c %D%/sha256.c %D%/sha256.h %D%/view.c %D%/view.h
