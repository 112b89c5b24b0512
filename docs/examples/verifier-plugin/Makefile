# make && PROVGATE_PLUGIN_PATH=$PWD provgate verify DIRECTORY

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -Wall

verifier-sums.so: sums.c
	$(CC) $(CFLAGS) -shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ sums.c \
		$$($(PKG_CONFIG) --cflags --libs provgate)

clean:
	rm -f verifier-sums.so

.PHONY: clean
