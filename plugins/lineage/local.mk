noinst_LTLIBRARIES += liblineage.la
liblineage_la_SOURCES = \
	%D%/chain.c %D%/chain.h \
	%D%/check.c \
	%D%/fields.c %D%/fields.h \
	%D%/log.c %D%/log.h \
	%D%/seal.c %D%/seal.h \
	%D%/source.c
LINEAGE_LIBS = liblineage.la libprovgate-formats.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += verifier-lineage.la
verifier_lineage_la_SOURCES = %D%/verifier.c
verifier_lineage_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_lineage_la_LIBADD = $(LINEAGE_LIBS)

plugin_LTLIBRARIES += commands-lineage.la
commands_lineage_la_SOURCES = \
	%D%/commands.c %D%/commands.h \
	%D%/record.c \
	%D%/show.c \
	%D%/writer.c %D%/writer.h
commands_lineage_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_lineage_la_LIBADD = $(LINEAGE_LIBS)

bin_PROGRAMS += kiln-replay
kiln_replay_SOURCES = %D%/kiln-replay.c
kiln_replay_LDFLAGS = $(PROGRAM_LINK_FLAGS)
kiln_replay_LDADD = $(LINEAGE_LIBS)
