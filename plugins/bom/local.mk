plugin_LTLIBRARIES += commands-bom.la
commands_bom_la_SOURCES = %D%/bom.h %D%/bom.c %D%/licenses.c %D%/metrics.c %D%/model.c
commands_bom_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_bom_la_LIBADD = $(PLUGIN_LIBS)
