libprovgate_la_SOURCES += %D%/cache.c %D%/digest.c %D%/engine.c %D%/engine.h %D%/hash.c \
	%D%/hints.c %D%/hints.h %D%/lanes.c %D%/local.c %D%/operation.c %D%/remote.c \
	%D%/sha256.c %D%/sha256.h %D%/task.c %D%/task.h %D%/view.c %D%/view.h
