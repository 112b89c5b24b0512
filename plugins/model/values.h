/* Looks for NaN, Inf and zeros in the tensors of a file, in the pieces that the engine hashes. */
#pragma once

#include <glib.h>
#include <provgate-formats.h>
#include <provgate.h>

enum { HAS_NAN = 1 << 0, HAS_INF = 1 << 1, HAS_NON_ZERO = 1 << 2 };

struct scanned_tensor {
	const struct pvg_tensor *tensor;
	const struct number_format *format; /* NULL if it has no NaN or Inf that can be found */
	bool blocks;			    /* quantised, so that only its scales are numbers */
	uint16_t stride;		    /* from one such number to the next */
	unsigned found;			    /* HAS_ flags; read them once the file is hashed */
};

typedef struct value_scan {
	const pvg_file *file;
	GArray *tensors; /* of struct scanned_tensor; ascending by offset once it has started */
	bool big_endian;

	pthread_mutex_t lock;
	GHashTable *halves; /* of numbers that span two pieces, until the other half comes */
} value_scan;

value_scan *value_scan_new(const pvg_file *file);
void value_scan_free(value_scan *self);
/** @tensor must outlive the scan. One that is empty or not within the file is passed over. */
void value_scan_add(value_scan *self, const struct pvg_tensor *tensor);
/** Observes the file, which the caller then has hashed. */
void value_scan_start(value_scan *self);

extern const struct pvg_verifier values_verifier;
