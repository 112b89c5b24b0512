# make && PROVGATE_PLUGIN_PATH=$PWD provgate verify DIRECTORY

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -Wall

verifier-precision.so: precision.c
	$(CC) $(CFLAGS) -shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ precision.c \
		$$($(PKG_CONFIG) --cflags --libs provgate-formats)

clean:
	rm -f verifier-precision.so

.PHONY: clean
