#include "proxy/cli/user_option.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "proxy/cli/field.h"
#include "proxy/lib/quantity.h"

#define AUTH_SYS_MAX_GROUPS 16 /* by AUTH_SYS */

static struct {
	uid_t uid;
	gid_t gid;
} adopted_user;

static int
compare_groups(const void *a, const void *b)
{
	gid_t first = *(const gid_t *)a, second = *(const gid_t *)b;

	return (first > second) - (first < second);
}

json_t *
user_option_lookup(const char *name)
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
	for (int i = 0; i < count && i < AUTH_SYS_MAX_GROUPS; i++)
		json_array_append_new(list, json_integer(groups[i]));
	return json_pack("{s:I, s:I, s:o}", "uid", (json_int_t)user->pw_uid, "gid",
			 (json_int_t)user->pw_gid, "groups", list);
}

bool
user_option_adopt(const json_t *user)
{
	const json_t *list = json_object_get(user, "groups");
	gid_t groups[AUTH_SYS_MAX_GROUPS];
	size_t count;

	for (count = 0; count < json_array_size(list) && count < AUTH_SYS_MAX_GROUPS; count++)
		groups[count] = (gid_t)json_integer_value(json_array_get(list, count));
	adopted_user.uid = (uid_t)field_integer(user, "uid");
	adopted_user.gid = (gid_t)field_integer(user, "gid");
	return geteuid() == 0 && setgroups(count, groups) == 0;
}

ssize_t
user_option_readlink(const char *path, char *target, size_t size)
{
	ssize_t length = readlink(path, target, size);

	if (length >= 0 || errno != EACCES)
		return length;
	setfsgid(adopted_user.gid);
	setfsuid(adopted_user.uid);
	length = readlink(path, target, size);
	setfsuid(geteuid());
	setfsgid(getegid());
	return length;
}
