#include "proxy/front/budget.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

/* Each intake may hold a megabyte that is not charged yet. */
#define MAX_INTAKES 20
#define BYTES_AN_INTAKE (8 << 20)
#define STUCK_AFTER SECOND

static int
count_intakes(uint64_t limit)
{
	return (int)MIN(limit / BYTES_AN_INTAKE + 1, MAX_INTAKES);
}

void
budget_init(struct budget *budget, uint64_t limit)
{
	*budget = (struct budget){ .limit = limit, .free_intakes = count_intakes(limit) };
}

void
budget_resize(struct budget *budget, uint64_t limit)
{
	budget->free_intakes += count_intakes(limit) - count_intakes(budget->limit);
	budget->limit = limit;
}

static bool
fits(struct charge charge)
{
	const struct share *share = charge.share;
	const struct budget *budget = share->budget;
	uint64_t after = budget->used + charge.bytes, left = budget->limit - after;

	return after <= budget->limit && share->held + charge.bytes <= 2 * left &&
	       budget->by_export[share->export] + charge.bytes <= 3 * left;
}

void
budget_take(struct charge charge)
{
	charge.share->held += charge.bytes;
	charge.share->budget->by_export[charge.share->export] += charge.bytes;
	charge.share->budget->used += charge.bytes;
}

enum admission
budget_when_full(const struct share *share, int64_t now)
{
	return share->held == 0 || now - share->moved_at < STUCK_AFTER ? ADMIT_LATER : ADMIT_NEVER;
}

enum admission
budget_admit(struct charge charge, int64_t now)
{
	struct share *share = charge.share;

	/* A share with nothing to wait for gets one call, or it might never get any. */
	if (share->held == 0)
		share->moved_at = now;
	else if (!fits(charge))
		return budget_when_full(share, now);
	budget_take(charge);
	return ADMIT_NOW;
}

void
budget_cancel(struct charge charge)
{
	charge.share->held -= charge.bytes;
	charge.share->budget->by_export[charge.share->export] -= charge.bytes;
	charge.share->budget->used -= charge.bytes;
}

void
budget_refund(struct charge charge, int64_t now)
{
	if (charge.share == NULL)
		return;
	budget_cancel(charge);
	charge.share->moved_at = now;
}

bool
budget_take_intake(struct budget *budget)
{
	if (budget->free_intakes-- > 0)
		return true;
	budget->free_intakes++;
	return false;
}

void
budget_return_intake(struct budget *budget)
{
	budget->free_intakes++;
}

bool
budget_can_lend(const struct budget *budget, size_t bytes)
{
	return budget->used + bytes <= budget->limit / 2;
}

bool
budget_borrow(struct budget *budget, size_t bytes)
{
	if (bytes == 0 || atomic_fetch_add(&budget->used, bytes) + bytes <= budget->limit / 2)
		return true;
	budget->used -= bytes;
	return false;
}

void
budget_return(struct budget *budget, size_t bytes)
{
	if (bytes > 0)
		budget->used -= bytes;
}

uint64_t
budget_retention_limit(const struct budget *budget)
{
	return budget->limit / 2;
}

bool
budget_can_retain(const struct budget *budget)
{
	return budget->retained < budget_retention_limit(budget);
}

void
budget_retain(struct budget *budget, size_t export, size_t bytes)
{
	budget->retained_by_export[export] += bytes;
	budget->retained += bytes;
	budget->by_export[export] += bytes;
	budget->used += bytes;
}

void
budget_release_retained(struct budget *budget, size_t export, size_t bytes)
{
	budget->retained_by_export[export] -= bytes;
	budget->retained -= bytes;
	budget->by_export[export] -= bytes;
	budget->used -= bytes;
}

uint64_t
budget_retained_by(const struct budget *budget, size_t export)
{
	return budget->retained_by_export[export];
}
