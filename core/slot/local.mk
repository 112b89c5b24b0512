libprovgate_la_SOURCES += \
	%D%/activate.c \
	%D%/audit.c \
	%D%/change.c \
	%D%/checkout.c \
	%D%/event.c \
	%D%/gc.c \
	%D%/local.c \
	%D%/log.c \
	%D%/override.c \
	%D%/runtime.c \
	%D%/show.c \
	%D%/slot.c \
	%D%/slot.h \
	%D%/switch.c \
	%D%/sync.c \
	%D%/trial.c

check_PROGRAMS += tests/unit/test-slot
tests_unit_test_slot_SOURCES = tests/unit/test-slot.c
tests_unit_test_slot_LDFLAGS = $(UNIT_LINK_FLAGS)
tests_unit_test_slot_LDADD = $(UNIT_LIBS)
