# make && PROVGATE_PLUGIN_PATH=$PWD provgate storage check sqlite://$PWD/store.db

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -Wall

storage-sqlite.so: sqlite.c
	$(CC) $(CFLAGS) -shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ sqlite.c \
		$$($(PKG_CONFIG) --cflags --libs provgate sqlite3)

clean:
	rm -f storage-sqlite.so

.PHONY: clean
