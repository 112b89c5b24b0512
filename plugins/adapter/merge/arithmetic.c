/* Merges tensors in blocks that stay in the first-level cache, four values at a time. The vectors
 * are the compiler's own, so every CPU gets its SIMD instructions and the same bits. */
#include "arithmetic.h"

#include <glib.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define WIDTH 4
#define VECTORS 256
#define BLOCK ((size_t)VECTORS * WIDTH)
#define MAGNITUDE 0x7fffffff
#define EXPONENT 0x7f800000

typedef float floats __attribute__((vector_size(4 * WIDTH)));
typedef int32_t words __attribute__((vector_size(4 * WIDTH)));
typedef uint16_t halves __attribute__((vector_size(2 * WIDTH)));

/* A comparison gives a mask: all ones in each lane where it holds. */
static floats where(words mask, floats values)
{
	return (floats)(mask & (words)values);
}

static bool is_finite(const floats block[VECTORS])
{
	words bad = { 0 };

	for (size_t i = 0; i < VECTORS; i++)
		bad |= ((words)block[i] & EXPONENT) == EXPONENT;
	return !(bad[0] | bad[1] | bad[2] | bad[3]);
}

static floats from_f16(words half)
{
	words exponent = half & 0x7c00, size = half & 0x7fff;
	words normal = ((size << 13) + ((127 - 15) << 23)) | ((exponent == 0x7c00) & EXPONENT);
	floats subnormal = __builtin_convertvector(size, floats) * 0x1p-24F;

	return (floats)((normal & (exponent != 0)) | ((words)subnormal & (exponent == 0)) |
			((half != size) & INT32_MIN));
}

/* Widens the block that starts at value @first, with zeros past the end. Gives its length. */
static size_t load(floats block[VECTORS], const struct operand *operand, size_t first)
{
	size_t count = MIN(BLOCK, operand->count - first);
	halves narrow[VECTORS];
	size_t size = operand->element == ELEMENT_F32 ? sizeof(float) : sizeof(uint16_t);
	char *raw = operand->element == ELEMENT_F32 ? (char *)block : (char *)narrow;

	memcpy(raw, operand->bytes + first * size, count * size);
	memset(raw + count * size, 0, (BLOCK - count) * size);
	if (operand->element == ELEMENT_BF16)
		for (size_t i = 0; i < VECTORS; i++) {
			typedef uint32_t bits __attribute__((vector_size(4 * WIDTH)));

			block[i] = (floats)(__builtin_convertvector(narrow[i], bits) << 16);
		}
	if (operand->element == ELEMENT_F16)
		for (size_t i = 0; i < VECTORS; i++)
			block[i] = from_f16(__builtin_convertvector(narrow[i], words));
	return count;
}

bool operand_is_finite(const struct operand *operand)
{
	floats block[VECTORS];

	for (size_t first = 0; first < operand->count; first += BLOCK)
		if (load(block, operand, first) && !is_finite(block))
			return false;
	return true;
}

/* A value that is not finite leaves its sum so, even at weight 0. */
bool merge_average(float *out, const struct operand *operands, size_t count)
{
	for (size_t first = 0; first < operands->count; first += BLOCK) {
		floats block[VECTORS], sum[VECTORS] = { { 0 } };
		size_t length = 0;

		for (const struct operand *operand = operands; operand < operands + count;
		     operand++) {
			length = load(block, operand, first);
			for (size_t i = 0; i < VECTORS; i++)
				sum[i] += operand->weight * block[i];
		}
		if (!is_finite(sum))
			return false;
		memcpy(out + first, sum, length * sizeof *out);
	}
	return true;
}

/* Magnitudes sort as their bits do, so the k-th largest is found a digit at a time by counting. */
#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

/* The digit of the *@rank-th largest value, and that value's rank among those with the digit. */
static uint32_t pick_digit(const size_t counts[DIGITS], size_t *rank)
{
	uint32_t digit = DIGITS - 1;

	while (digit && counts[digit] < *rank)
		*rank -= counts[digit--];
	return digit;
}

/* The @rank-th largest of @values, which share all but their last 20 bits. */
static uint32_t select_among(const uint32_t *values, size_t count, size_t rank)
{
	uint32_t found = count ? values[0] >> 20 : 0;

	for (int shift = 10; shift >= 0; shift -= 10) {
		size_t counts[DIGITS] = { 0 };

		for (size_t i = 0; i < count; i++)
			counts[values[i] >> shift & 1023] += values[i] >> (shift + 10) == found;
		found = found << 10 | pick_digit(counts, &rank);
	}
	return found;
}

/* The bits of the @rank-th largest magnitude. @spare has room for all of the operand's values. */
static uint32_t select_magnitude(const struct operand *operand, size_t rank, uint32_t *spare)
{
	size_t counts[DIGITS] = { 0 }, candidates = 0;
	union {
		floats vectors[VECTORS];
		uint32_t bits[BLOCK];
	} block;

	for (size_t first = 0; first < operand->count; first += BLOCK)
		for (size_t i = 0, length = load(block.vectors, operand, first); i < length; i++)
			counts[(block.bits[i] & MAGNITUDE) >> 20]++;
	uint32_t digit = pick_digit(counts, &rank);
	for (size_t first = 0; first < operand->count; first += BLOCK) {
		for (size_t i = 0, length = load(block.vectors, operand, first); i < length; i++) {
			uint32_t magnitude = block.bits[i] & MAGNITUDE;

			spare[candidates] = magnitude;
			candidates += magnitude >> 20 == digit;
		}
	}
	return select_among(spare, candidates, rank);
}

/* The bits of the least magnitude that survives trimming. */
static int32_t trim_threshold(const struct operand *operand, float density, void *spare)
{
	size_t keep = (size_t)roundf(density * (float)operand->count);

	if (density >= 1 || keep >= operand->count)
		return 0;
	return keep ? (int32_t)select_magnitude(operand, keep, spare) : EXPONENT;
}

/* The vote, and the sums for either way that it may go. A source that takes no part in a sum adds
 * +0.0, which changes nothing. */
struct ballot {
	floats vote[VECTORS];
	floats above[VECTORS], above_weight[VECTORS], below[VECTORS], below_weight[VECTORS];
};

static void cast_votes(struct ballot *ballot, const floats block[VECTORS], float weight,
		       int32_t threshold)
{
	const floats weights = { weight, weight, weight, weight };

	for (size_t i = 0; i < VECTORS; i++) {
		floats value = where(((words)block[i] & MAGNITUDE) >= threshold, block[i]);
		floats product = weights * value;

		ballot->vote[i] += product;
		ballot->above[i] += where(value > 0, product);
		ballot->above_weight[i] += where(value > 0, weights);
		ballot->below[i] += where(value < 0, product);
		ballot->below_weight[i] += where(value < 0, weights);
	}
}

static void count_votes(floats out[VECTORS], const struct ballot *ballot)
{
	for (size_t i = 0; i < VECTORS; i++) {
		words above = ballot->vote[i] > 0, below = ballot->vote[i] < 0;
		floats sum = where(above, ballot->above[i]) + where(below, ballot->below[i]);
		floats divisor = where(above, ballot->above_weight[i]) +
				 where(below, ballot->below_weight[i]);

		out[i] = where(divisor != 0, sum / divisor);
	}
}

bool merge_ties(float *out, const struct operand *operands, size_t count, float density)
{
	g_autofree int32_t *thresholds = g_new(int32_t, count);

	for (size_t i = 0; i < count; i++)
		thresholds[i] = trim_threshold(&operands[i], density, out);
	for (size_t first = 0; first < operands->count; first += BLOCK) {
		struct ballot ballot = { 0 };
		floats block[VECTORS];
		size_t length = 0;

		for (size_t i = 0; i < count; i++) {
			length = load(block, &operands[i], first);
			cast_votes(&ballot, block, operands[i].weight, thresholds[i]);
		}
		count_votes(block, &ballot);
		/* No threshold trims a value that is not finite, so it reaches the vote. */
		if (!is_finite(ballot.vote) || !is_finite(block))
			return false;
		memcpy(out + first, block, length * sizeof *out);
	}
	return true;
}

/* Writes the operand's rows of @columns values to rows of @out that are @pitch apart. */
static bool place(float *out, const struct operand *operand, size_t columns, size_t pitch)
{
	size_t row = 0, column = 0;

	for (size_t first = 0; first < operand->count; first += BLOCK) {
		floats block[VECTORS];
		size_t length = load(block, operand, first);

		for (size_t i = 0; i < VECTORS; i++)
			block[i] *= operand->weight;
		if (!is_finite(block))
			return false;
		for (size_t done = 0, run; done < length; done += run) {
			run = MIN(length - done, columns - column);
			memcpy(out + row * pitch + column, (float *)block + done,
			       run * sizeof *out);
			column += run;
			if (column == columns) {
				column = 0;
				row++;
			}
		}
	}
	return true;
}

bool merge_join(float *out, const struct operand *operands, size_t count, size_t rows)
{
	size_t pitch = 0;

	for (size_t i = 0; i < count; i++)
		pitch += operands[i].count / rows;
	for (size_t i = 0; i < count; i++) {
		if (!place(out, &operands[i], operands[i].count / rows, pitch))
			return false;
		out += operands[i].count / rows;
	}
	return true;
}
