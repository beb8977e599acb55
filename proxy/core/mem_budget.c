#include "proxy/core/mem_budget.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/*
 * Each large call that is being read may hold a megabyte that is not charged yet. One is allowed,
 * plus one for each BYTES_PER_LARGE_RECV of the limit, up to MAX_LARGE_RECVS.
 */
#define MAX_LARGE_RECVS 20
#define BYTES_PER_LARGE_RECV (8 << 20)

/* A share that has released nothing for this long has its calls refused instead of delayed. */
#define STALL_TIMEOUT SECOND

static int
max_large_recvs(uint64_t limit)
{
	return (int)MIN(limit / BYTES_PER_LARGE_RECV + 1, MAX_LARGE_RECVS);
}

void
mem_budget_init(struct mem_budget *budget, uint64_t limit)
{
	*budget = (struct mem_budget){ .limit = limit, .large_recvs_left = max_large_recvs(limit) };
}

void
mem_budget_resize(struct mem_budget *budget, uint64_t limit)
{
	budget->large_recvs_left += max_large_recvs(limit) - max_large_recvs(budget->limit);
	budget->limit = limit;
}

static bool
charge_fits(struct mem_charge charge)
{
	const struct mem_share *share = charge.share;
	const struct mem_budget *budget = share->budget;
	uint64_t after = budget->used + charge.bytes, left = budget->limit - after;

	return after <= budget->limit && share->used + charge.bytes <= 2 * left &&
	       budget->used_by_export[share->export] + charge.bytes <= 3 * left;
}

void
mem_budget_charge(struct mem_charge charge)
{
	charge.share->used += charge.bytes;
	charge.share->budget->used_by_export[charge.share->export] += charge.bytes;
	charge.share->budget->used += charge.bytes;
}

enum mem_admission
mem_budget_admission_when_full(const struct mem_share *share, int64_t now)
{
	return share->used == 0 || now - share->progress_at < STALL_TIMEOUT ? ADMIT_LATER
									    : ADMIT_REFUSED;
}

enum mem_admission
mem_budget_admit(struct mem_charge charge, int64_t now)
{
	struct mem_share *share = charge.share;

	/* An empty share always admits one call. Otherwise other shares could starve it. */
	if (share->used == 0)
		share->progress_at = now;
	else if (!charge_fits(charge))
		return mem_budget_admission_when_full(share, now);
	mem_budget_charge(charge);
	return ADMIT_NOW;
}

void
mem_budget_cancel(struct mem_charge charge)
{
	charge.share->used -= charge.bytes;
	charge.share->budget->used_by_export[charge.share->export] -= charge.bytes;
	charge.share->budget->used -= charge.bytes;
}

void
mem_budget_uncharge(struct mem_charge charge, int64_t now)
{
	if (charge.share == NULL)
		return;
	mem_budget_cancel(charge);
	charge.share->progress_at = now;
}

bool
mem_budget_begin_large_recv(struct mem_budget *budget)
{
	if (budget->large_recvs_left-- > 0)
		return true;
	budget->large_recvs_left++;
	return false;
}

void
mem_budget_end_large_recv(struct mem_budget *budget)
{
	budget->large_recvs_left++;
}

bool
mem_budget_can_charge_background(const struct mem_budget *budget, size_t bytes)
{
	return budget->used + bytes <= budget->limit / 2;
}

bool
mem_budget_charge_background(struct mem_budget *budget, size_t bytes)
{
	if (bytes == 0 || atomic_fetch_add(&budget->used, bytes) + bytes <= budget->limit / 2)
		return true;
	budget->used -= bytes;
	return false;
}

void
mem_budget_uncharge_background(struct mem_budget *budget, size_t bytes)
{
	if (bytes > 0)
		budget->used -= bytes;
}

uint64_t
mem_budget_retention_limit(const struct mem_budget *budget)
{
	return budget->limit / 2;
}

bool
mem_budget_can_retain(const struct mem_budget *budget)
{
	return budget->retained < mem_budget_retention_limit(budget);
}

void
mem_budget_retain(struct mem_budget *budget, size_t export, size_t bytes)
{
	budget->retained_by_export[export] += bytes;
	budget->retained += bytes;
	budget->used_by_export[export] += bytes;
	budget->used += bytes;
}

void
mem_budget_release_retained(struct mem_budget *budget, size_t export, size_t bytes)
{
	budget->retained_by_export[export] -= bytes;
	budget->retained -= bytes;
	budget->used_by_export[export] -= bytes;
	budget->used -= bytes;
}

uint64_t
mem_budget_retained_by(const struct mem_budget *budget, size_t export)
{
	return budget->retained_by_export[export];
}
