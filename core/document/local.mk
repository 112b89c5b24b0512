libprovgate_la_SOURCES += %D%/document.c %D%/from-yaml.c %D%/from-yaml.h %D%/shape.c \
	%D%/yaml-scalar.c
