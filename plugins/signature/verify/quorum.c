/* Whether signers fill every set, when one who is trusted in several may count in only one. */
#include "verify.h"

#define NO_SET SIZE_MAX

struct seating {
	const uint64_t *by_set;
	uint64_t tried;
	size_t set_of[MAX_SIGNERS];
};

/* Finds one more signer for @set. One who sits elsewhere moves if that set can replace them: this
 * is the augmenting path of bipartite matching. */
static bool seat_one(struct seating *self, size_t set)
{
	for (size_t i = 0; i < MAX_SIGNERS; i++) {
		uint64_t bit = UINT64_C(1) << i;
		if (!(self->by_set[set] & ~self->tried & bit) || self->set_of[i] == set)
			continue;
		self->tried |= bit;
		if (self->set_of[i] == NO_SET || seat_one(self, self->set_of[i])) {
			self->set_of[i] = set;
			return true;
		}
	}
	return false;
}

bool quorum_fill(uint32_t *seated, const struct quorum *self, const uint64_t *by_set)
{
	struct seating seating = { by_set };
	for (size_t i = 0; i < MAX_SIGNERS; i++)
		seating.set_of[i] = NO_SET;
	bool full = true;
	for (size_t set = 0; set < self->set_count; set++) {
		uint32_t count = 0;
		for (; count < self->thresholds[set]; count++) {
			seating.tried = 0;
			if (!seat_one(&seating, set))
				break;
		}
		full &= count == self->thresholds[set];
		if (seated)
			seated[set] = count;
	}
	return full;
}
