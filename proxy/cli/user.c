#include "proxy/cli/user.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "proxy/cli/fields.h"
#include "proxy/config/quantity.h"

#define GROUPS_SENT 16 /* by AUTH_SYS */

static struct {
	uid_t uid;
	gid_t gid;
} standing_by;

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

bool
user_stand_by(const json_t *user)
{
	const json_t *list = json_object_get(user, "groups");
	gid_t groups[GROUPS_SENT];
	size_t count;

	for (count = 0; count < json_array_size(list) && count < GROUPS_SENT; count++)
		groups[count] = (gid_t)json_integer_value(json_array_get(list, count));
	standing_by.uid = (uid_t)integer_of(user, "uid");
	standing_by.gid = (gid_t)integer_of(user, "gid");
	return geteuid() == 0 && setgroups(count, groups) == 0;
}

ssize_t
user_read_link(const char *path, char *target, size_t size)
{
	ssize_t got = readlink(path, target, size);

	if (got >= 0 || errno != EACCES)
		return got;
	setfsgid(standing_by.gid);
	setfsuid(standing_by.uid);
	got = readlink(path, target, size);
	setfsuid(geteuid());
	setfsgid(getegid());
	return got;
}
