# The formats, without cryptography: verifier-signature.so is loaded on every run of the gate.
noinst_LTLIBRARIES += libsignature-format.la
libsignature_format_la_SOURCES = %D%/format/format.h %D%/format/bundle.c %D%/format/encoding.c \
	%D%/format/match.c %D%/format/oms.c %D%/format/outline.c %D%/format/signature.c

plugin_LTLIBRARIES += verifier-signature.la
verifier_signature_la_SOURCES = %D%/verify/verify.h %D%/verify/digests.c %D%/verify/evidence.c \
	%D%/verify/facts.c %D%/verify/options.c %D%/verify/plugin.c %D%/verify/quorum.c \
	%D%/verify/registry.c %D%/verify/signer.c %D%/verify/subjects.c %D%/verify/tally.h \
	%D%/verify/tally.c %D%/verify/archive.c
verifier_signature_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_signature_la_LIBADD = libsignature-format.la libprovgate-formats.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += commands-sign.la
commands_sign_la_SOURCES = %D%/commands/crypto.h %D%/commands/sign.h %D%/commands/compose.c \
	%D%/commands/ecdsa.c %D%/commands/external.c %D%/commands/keys.c %D%/commands/sign.c \
	%D%/commands/sign-directory.c %D%/commands/sign-release.c %D%/commands/signer.c \
	%D%/commands/examine.c %D%/commands/trust.h %D%/commands/trust.c %D%/commands/certificates.c \
	%D%/keyless/keyless.h %D%/keyless/certificate.c %D%/keyless/keyless.c \
	%D%/keyless/log.c %D%/keyless/log-body.c %D%/keyless/root.c %D%/keyless/timestamp.c
commands_sign_la_CPPFLAGS = $(AM_CPPFLAGS) $(CRYPTO_CFLAGS)
commands_sign_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_sign_la_LIBADD = libsignature-format.la libprovgate-formats.la $(PLUGIN_LIBS) \
	$(CRYPTO_LIBS)

check_PROGRAMS += tests/unit/test-signature
tests_unit_test_signature_SOURCES = tests/unit/test-signature.c
tests_unit_test_signature_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_signature_LDADD = libsignature-format.la libprovgate-formats.la $(UNIT_LIBS)
