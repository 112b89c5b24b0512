libprovgate_la_SOURCES += \
	%D%/activate.c \
	%D%/audit-log.c \
	%D%/audit-verify.c \
	%D%/change.c \
	%D%/check.c \
	%D%/checkout.c \
	%D%/event.c \
	%D%/gc.c \
	%D%/history.c \
	%D%/link.c \
	%D%/log.c \
	%D%/names.c \
	%D%/notes.c \
	%D%/override.c \
	%D%/runtime.c \
	%D%/show.c \
	%D%/slot.c \
	%D%/slot.h \
	%D%/stamp.c \
	%D%/switch.c \
	%D%/sync.c \
	%D%/trial.c \
	%D%/walk.c

check_PROGRAMS += tests/unit/test-slot
tests_unit_test_slot_SOURCES = tests/unit/test-slot.c
tests_unit_test_slot_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_slot_LDADD = $(UNIT_LIBS)
