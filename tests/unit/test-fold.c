/* The ordered parallel fold: order, sequences, the bound on items, and failures. */
#include "unit.h"

#include <stdatomic.h>

#define COUNT 3000
#define SEQUENCES 3

struct item {
	size_t number;
	char *kept;
};

struct study {
	size_t sequences, fails_from;
	size_t taken, next[2][SEQUENCES];
	atomic_size_t out_of_order, folded, items;
};

static size_t sequence_count;
static const char sequence_keys[SEQUENCES];

static bool take(void *data, void *context)
{
	struct item *item = data;
	struct study *study = context;

	if (!item->kept) {
		item->kept = g_strdup("a buffer");
		study->items++;
	}
	item->number = study->taken++;
	return item->number < COUNT;
}

static bool compute(void *data, void *context, pvg_error **err)
{
	const struct item *item = data;
	const struct study *study = context;

	if (item->number % 97 == 0)
		g_usleep(200);
	if (item->number >= study->fails_from)
		return pvg_fail(err, PVG_EINVALID, "item %zu", item->number);
	return true;
}

static bool fold(void *data, uint32_t step, void *context, pvg_error **err)
{
	const struct item *item = data;
	struct study *study = context;
	size_t *next = &study->next[step][item->number % study->sequences];

	study->out_of_order += (*next)++ != item->number / study->sequences;
	study->folded += step == 1;
	return true;
}

static void clear(void *data, void *context)
{
	g_free(((struct item *)data)->kept);
}

static const void *sequence(const void *data)
{
	return &sequence_keys[((const struct item *)data)->number % sequence_count];
}

static bool run(struct study *study, uint32_t threads, pvg_error **err)
{
	const struct pvg_fold how = { sizeof how, threads, 9,	 2,	sizeof(struct item),
				      take,	  compute, fold, clear, sequence };

	sequence_count = study->sequences;
	return pvg_fold_run(&how, study, err);
}

static void test_fold__each_step_takes_each_sequence_in_order(void **state)
{
	for (uint32_t round = 0; round < 6; round++) {
		struct study study = { round % 2 ? SEQUENCES : 1, SIZE_MAX };

		assert_true(run(&study, 1 + round / 2 * 3, NULL));
		assert_int_equal(study.folded, COUNT);
		assert_int_equal(study.out_of_order, 0);
		assert_in_range(study.items, 1, 9);
	}
}

static void test_fold__the_first_item_to_fail_gives_the_error(void **state)
{
	struct study study = { 1, 970 };
	PVG_AUTO(pvg_error) error = NULL;

	assert_false(run(&study, 7, &error));
	assert_error(error, PVG_EINVALID, "item 970");
	assert_in_range(study.taken, 971, 980);
}

UNIT_MAIN(cmocka_unit_test(test_fold__each_step_takes_each_sequence_in_order),
	  cmocka_unit_test(test_fold__the_first_item_to_fail_gives_the_error))
