# make && ./gate DIRECTORY

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -Wall

gate: gate.c
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ gate.c \
		$$($(PKG_CONFIG) --cflags --libs provgate)

clean:
	rm -f gate

.PHONY: clean
