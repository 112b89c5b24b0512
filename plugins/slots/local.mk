noinst_LTLIBRARIES += libslots-log.la libslots.la
libslots_log_la_SOURCES = %D%/event.c %D%/index.c %D%/log.c %D%/log.h %D%/revocations.c \
	%D%/revocations.h
libslots_la_SOURCES = %D%/candidate.c %D%/change.c %D%/change-output.c \
	%D%/checkout.c %D%/history.c %D%/link.c %D%/outage.c \
	%D%/names.c %D%/notes.c %D%/notices.c %D%/operations.h %D%/parameters.c %D%/periods.c \
	%D%/gc.c %D%/gc.h %D%/prunings.c %D%/prunings.h \
	%D%/runtime.c %D%/slot.c %D%/slot.h %D%/stamp.c %D%/switch.c %D%/tallies.c \
	%D%/weights.c
libslots_la_LIBADD = libslots-log.la
SLOTS_LIBS = libslots.la $(PLUGIN_LIBS)

plugin_LTLIBRARIES += verifier-slot.la commands-activate.la commands-audit.la commands-promote.la \
	commands-revoke.la commands-slot.la commands-store.la

verifier_slot_la_SOURCES = %D%/verifier-slot.c
verifier_slot_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
verifier_slot_la_LIBADD = libslots-log.la $(PLUGIN_LIBS)

commands_activate_la_SOURCES = %D%/commands-activate.c
commands_activate_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_activate_la_LIBADD = $(SLOTS_LIBS)

commands_audit_la_SOURCES = %D%/audit-log.c %D%/audit-show.c %D%/audit-verify.c %D%/commands-audit.c
commands_audit_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_audit_la_LIBADD = $(SLOTS_LIBS)

commands_promote_la_SOURCES = %D%/commands-promote.c
commands_promote_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_promote_la_LIBADD = $(SLOTS_LIBS)

commands_revoke_la_SOURCES = %D%/audit-log.c %D%/commands-revoke.c
commands_revoke_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_revoke_la_LIBADD = $(SLOTS_LIBS)

commands_slot_la_SOURCES = %D%/check.c %D%/commands-slot.c %D%/rollback.c %D%/show.c %D%/sync.c \
	%D%/run.c %D%/watch.c %D%/metrics.c
commands_slot_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_slot_la_LIBADD = $(SLOTS_LIBS)

commands_store_la_SOURCES = %D%/commands-store.c %D%/inventory.c %D%/inventory.h \
	%D%/prune-plan.c %D%/prune-plan.h %D%/store-check.c %D%/store-list.c %D%/store-prune.c
commands_store_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
commands_store_la_LIBADD = $(SLOTS_LIBS)

check_PROGRAMS += tests/unit/test-slot
tests_unit_test_slot_SOURCES = tests/unit/test-slot.c
tests_unit_test_slot_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_slot_LDADD = $(UNIT_LIBS)
