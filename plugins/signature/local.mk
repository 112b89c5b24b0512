# The format, without cryptography: verifier-signature.so is loaded on every run of the gate.
noinst_LTLIBRARIES += liboms.la
liboms_la_SOURCES = %D%/oms.h %D%/envelope.c %D%/outline.c %D%/statement.c

plugin_LTLIBRARIES += verifier-signature.la
verifier_signature_la_SOURCES = %D%/match.h %D%/match.c %D%/verifiers.c
verifier_signature_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_signature_la_LIBADD = liboms.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-sign.la
commands_sign_la_SOURCES = %D%/sign.h %D%/compose.c %D%/ecdsa.c %D%/identity.c %D%/sign.c \
	%D%/trust.c
commands_sign_la_CPPFLAGS = $(AM_CPPFLAGS) $(CRYPTO_CFLAGS)
commands_sign_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_sign_la_LIBADD = liboms.la libprovgate-formats.la $(PLUGIN_LIBS) $(CRYPTO_LIBS)
