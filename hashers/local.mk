# The order in which hashers are asked what they offer: fastest first. Any other comes after these.
CPU_HASHER =
AM_CPPFLAGS += -DHASHER_ORDER='"$(strip $(CPU_HASHER) portable gcrypt)"'
core/host/hashers.lo: $(srcdir)/%D%/local.mk

plugin_LTLIBRARIES += hasher-gcrypt.la
hasher_gcrypt_la_SOURCES = %D%/gcrypt/gcrypt.c
hasher_gcrypt_la_CPPFLAGS = $(AM_CPPFLAGS) $(GCRYPT_CFLAGS)
hasher_gcrypt_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
hasher_gcrypt_la_LIBADD = $(GCRYPT_LIBS)

plugin_LTLIBRARIES += hasher-openssl.la
hasher_openssl_la_SOURCES = %D%/openssl/openssl.c
hasher_openssl_la_CPPFLAGS = $(AM_CPPFLAGS) $(CRYPTO_CFLAGS)
hasher_openssl_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
hasher_openssl_la_LIBADD = $(CRYPTO_LIBS)

HASHER_COMMON = %D%/common/constants.c %D%/common/interleaved.h %D%/common/kernel.h \
	%D%/common/one-lane.h %D%/common/wide.h

plugin_LTLIBRARIES += hasher-portable.la
hasher_portable_la_SOURCES = %D%/portable/portable.c $(HASHER_COMMON)
hasher_portable_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

if ARM
CPU_HASHER += arm
plugin_LTLIBRARIES += hasher-arm.la
hasher_arm_la_SOURCES = %D%/arm/arm.c $(HASHER_COMMON)
hasher_arm_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
endif

if X86
CPU_HASHER += x86
plugin_LTLIBRARIES += hasher-x86.la
hasher_x86_la_SOURCES = %D%/x86/avx2.c %D%/x86/avx512.c %D%/x86/kernels.h %D%/x86/plugin.c \
	%D%/x86/sha-ni.c $(HASHER_COMMON)
hasher_x86_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
endif

%D%/arm/%.tidy: TIDY_FLAGS += --target=aarch64-linux-gnu -march=armv8-a+crypto
