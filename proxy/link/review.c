#include "proxy/link/review.h"

#include <assert.h>

#define BIT(value) (1U << (value))
#define ANY (~0U)

struct panel {
	const struct witness *witnesses;
	size_t count;
};

static size_t
count_of(struct panel panel, unsigned standings, unsigned sightings)
{
	size_t found = 0;

	for (size_t i = 0; i < panel.count; i++)
		found += (standings & BIT(panel.witnesses[i].standing)) != 0 &&
			 (sightings & BIT(panel.witnesses[i].sighting)) != 0;
	return found;
}

static const struct identity *
elect(struct panel panel, unsigned standings)
{
	const struct identity *found[REVIEW_MAX_WITNESSES];

	for (size_t i = 0; i < panel.count; i++) {
		const struct witness *witness = &panel.witnesses[i];
		bool votes = witness->sighting == SIGHTING_OTHER &&
			     (standings & BIT(witness->standing)) != 0;

		found[i] = votes ? witness->identity : NULL;
	}
	return identity_elect(found, panel.count, 0);
}

/* One of these addresses has shown the identity, and we cannot tell which. So all must agree. */
static enum review
review_presumed(struct panel panel, const struct identity **successor)
{
	unsigned presumed = BIT(STANDING_PRESUMED);

	if (count_of(panel, presumed, ~BIT(SIGHTING_NO_EXPORT)) == 0)
		return REVIEW_WITHDRAWN;
	if (count_of(panel, presumed, ~BIT(SIGHTING_OTHER)) > 0)
		return REVIEW_UNPROVEN;
	*successor = elect(panel, presumed);
	for (size_t i = 0; i < panel.count; i++)
		if (panel.witnesses[i].standing == STANDING_PRESUMED &&
		    identity_difference(panel.witnesses[i].identity, *successor) != NULL)
			return REVIEW_UNPROVEN;
	return REVIEW_CHANGED;
}

/* An address that has disagreed with a working one is not believed just because that one is down.
 */
static enum review
review_confirmed(struct panel panel, const struct identity **successor)
{
	unsigned voters = BIT(STANDING_CONFIRMED) | BIT(STANDING_WITHDREW);
	unsigned refusers = BIT(STANDING_CONFIRMED);

	if (count_of(panel, BIT(STANDING_CONFIRMED), BIT(SIGHTING_NONE)) == 0)
		refusers = ~BIT(STANDING_NONE);
	if (count_of(panel, voters, ANY) == 0)
		voters = BIT(STANDING_DIFFERED);
	*successor = elect(panel, voters);
	if (*successor != NULL)
		return REVIEW_CHANGED;
	return count_of(panel, refusers, BIT(SIGHTING_NO_EXPORT)) > 0 ? REVIEW_WITHDRAWN
								      : REVIEW_UNPROVEN;
}

enum review
review_identity(const struct witness *witnesses, size_t count, bool patient,
		const struct identity **successor)
{
	struct panel panel = { witnesses, count };

	assert(count <= REVIEW_MAX_WITNESSES);
	for (size_t i = 0; i < count; i++)
		if (witnesses[i].sighting == SIGHTING_SAME && witnesses[i].recent)
			return REVIEW_UNCHANGED;
	if (count_of(panel, ANY, BIT(SIGHTING_SAME)) > 0 ||
	    (patient && count_of(panel, ANY, BIT(SIGHTING_NONE)) > 0))
		return REVIEW_PENDING;
	if (count_of(panel, BIT(STANDING_PRESUMED), ANY) > 0)
		return review_presumed(panel, successor);
	return review_confirmed(panel, successor);
}
