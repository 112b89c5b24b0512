plugin_LTLIBRARIES += verifier-programs.la

verifier_programs_la_SOURCES = %D%/copy.c %D%/description.c %D%/process.c %D%/programs.h \
	%D%/verify.c
verifier_programs_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_programs_la_LIBADD = $(PLUGIN_LIBS)
