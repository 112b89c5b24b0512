/* The arithmetic of merging, on one tensor at a time. Every product, sum and quotient is rounded
 * to f32 on its own, and sums run in the order of the sources, so results equal Kiln's bit
 * for bit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum element { ELEMENT_F32, ELEMENT_F16, ELEMENT_BF16 };

/** One source's version of the tensor. */
struct operand {
	const char *bytes; /* little-endian; need not be aligned */
	enum element element;
	size_t count;
	float weight;
};

/* Each is false if an operand's value or a result is not finite. */

bool merge_average(float *out, const struct operand *operands, size_t count);
bool merge_ties(float *out, const struct operand *operands, size_t count, float density);
/** Puts the operands, each of @rows rows and times its weight, side by side. */
bool merge_join(float *out, const struct operand *operands, size_t count, size_t rows);

bool operand_is_finite(const struct operand *operand);
