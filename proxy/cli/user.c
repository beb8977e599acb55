#include "proxy/cli/user.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>

#include "proxy/config/quantity.h"

#define GROUPS_SENT 16 /* by AUTH_SYS */

static int
compare_groups(const void *a, const void *b)
{
	gid_t first = *(const gid_t *)a, second = *(const gid_t *)b;

	return (first > second) - (first < second);
}

json_t *
user_describe(const char *name)
{
	static gid_t groups[NGROUPS_MAX];
	const struct passwd *user = getpwnam(name);
	int count = NGROUPS_MAX;
	json_t *list;
	uint64_t uid;

	if (user == NULL && quantity_parse(QUANTITY_COUNT, name, &uid) && uid == (uid_t)uid)
		user = getpwuid((uid_t)uid);
	if (user == NULL || getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
		return NULL;

	/* The kernel sorts a process's groups, and sends the first. */
	qsort(groups, (size_t)count, sizeof(gid_t), compare_groups);
	list = json_array();
	for (int i = 0; i < count && i < GROUPS_SENT; i++)
		json_array_append_new(list, json_integer(groups[i]));
	return json_pack("{s:I, s:I, s:o}", "uid", (json_int_t)user->pw_uid, "gid",
			 (json_int_t)user->pw_gid, "groups", list);
}
