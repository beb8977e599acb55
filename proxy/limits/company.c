#include "proxy/limits/company.h"

void
company_note(struct company *company, unsigned who, int64_t now)
{
	if (who != company->last)
		company->other_at = company->last_at;
	company->last = who;
	company->last_at = now;
}

bool
company_is_mixed(const struct company *company, int64_t memory, int64_t now)
{
	return company->other_at != 0 && now - company->other_at < memory;
}
