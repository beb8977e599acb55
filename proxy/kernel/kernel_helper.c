#include "proxy/kernel/kernel_helper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/quota.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "proxy/lib/mount_table.h"
#include "proxy/lib/nfs_volumes.h"

#ifndef SYS_quotactl_fd
#define SYS_quotactl_fd 443 /* since Linux 5.14 */
#endif

/*
 * This is how Linux's NFS client fills in a struct file_handle (fs/nfs/export.c). The layout is not
 * documented, so has_known_handles() checks it on each mount before it is used.
 */
struct linux_nfs_handle {
	uint32_t fileid_high, fileid_low;
	uint32_t type; /* the S_IFMT bits */
	uint16_t size;
	char data[NFS3_FHSIZE + 2]; /* padded to a word */
};

union linux_handle {
	struct file_handle head;
	char bytes[sizeof(struct file_handle) + sizeof(struct linux_nfs_handle)];
};

static uint32_t
mode_of_type(ftype3 type)
{
	static const uint32_t modes[] = {
		[NF3REG] = S_IFREG, [NF3DIR] = S_IFDIR,   [NF3BLK] = S_IFBLK,  [NF3CHR] = S_IFCHR,
		[NF3LNK] = S_IFLNK, [NF3SOCK] = S_IFSOCK, [NF3FIFO] = S_IFIFO,
	};

	return (size_t)type < sizeof(modes) / sizeof(modes[0]) ? modes[type] : 0;
}

/* The handle's type is its length in words. */
static void
encode_handle(union linux_handle *handle, const struct kernel_file *file)
{
	struct linux_nfs_handle nfs = { .fileid_high = (uint32_t)(file->fileid >> 32),
					.fileid_low = (uint32_t)file->fileid,
					.type = mode_of_type(file->type),
					.size = file->handle.size };
	unsigned words = (offsetof(struct linux_nfs_handle, data) + nfs.size + 3) / 4;

	memcpy(nfs.data, file->handle.data, nfs.size);
	handle->head.handle_bytes = 4 * words;
	handle->head.handle_type = (int)words;
	memcpy(handle->bytes + sizeof(handle->head), &nfs, sizeof(nfs));
}

/* Returns whether the kernel encodes the handle of the directory `fd` as encode_handle() does. */
static bool
has_known_handles(int fd)
{
	union linux_handle theirs = { .bytes = { 0 } }, ours;
	struct kernel_file root = { .type = NF3DIR };
	struct linux_nfs_handle nfs;
	int mount_id;

	theirs.head.handle_bytes = sizeof(nfs);
	if (name_to_handle_at(fd, "", &theirs.head, &mount_id, AT_EMPTY_PATH) != 0)
		return false;
	memcpy(&nfs, theirs.bytes + sizeof(theirs.head), sizeof(nfs));
	if (nfs.size > NFS3_FHSIZE)
		return false;
	root.fileid = (uint64_t)nfs.fileid_high << 32 | nfs.fileid_low;
	handle_set(&root.handle, &(nfs_fh3){ { nfs.size, nfs.data } });
	encode_handle(&ours, &root);
	return memcmp(ours.bytes, theirs.bytes, sizeof(ours.head) + ours.head.handle_bytes) == 0;
}

/*
 * The next run of the daemon would not know which of our calls it must refuse. A change of the
 * fsuid or fsgid undoes the setting, and the daemon may have died before it was made.
 */
static void
die_with_daemon(void)
{
	struct pollfd daemon = { .fd = STDIN_FILENO };

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || poll(&daemon, 1, 0) != 0)
		_exit(EXIT_FAILURE);
}

/* A NAS that squashes root may let only a directory's owner or group search it. */
static int
change_dir(int fd, const struct statx *attributes)
{
	int error = fchdir(fd) == 0 ? 0 : errno;

	if (error != EACCES)
		return error;
	setfsgid(attributes->stx_gid);
	setfsuid(attributes->stx_uid);
	error = fchdir(fd) == 0 ? 0 : errno;
	setfsuid(geteuid());
	setfsgid(getegid());
	die_with_daemon();
	return error;
}

static void
report_waiting(bool waiting)
{
	if (send(STDIN_FILENO, &waiting, sizeof(waiting), MSG_NOSIGNAL) < 0)
		_exit(EXIT_FAILURE);
}

/*
 * Waits for any mount of the same superblock that has yet to take its root. The daemon may have
 * answered its last call before this batch began, and kernel_cache_delays() is then too late.
 *
 * Such a mount holds the superblock's s_umount lock. quotactl_fd() takes that lock before it finds
 * that NFS has no quota operations, and unlike syncfs() it does no I/O.
 */
static void
wait_for_mounting(int fd)
{
	report_waiting(true);
	syscall(SYS_quotactl_fd, fd, QCMD((unsigned)Q_GETFMT, USRQUOTA), 0, NULL);
	report_waiting(false);
}

/*
 * Makes `mount` the working directory, which is how open_by_handle_at() can be given a mount that
 * root may not read. Returns 0 or an errno. O_PATH without O_DIRECTORY triggers no automount.
 */
static int
enter_mount(const struct kernel_mount *mount)
{
	int fd = open(mount->point, O_PATH | O_NOFOLLOW | O_CLOEXEC), error;
	struct statx root;

	if (fd < 0)
		return errno;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_UID | STATX_GID, &root) != 0)
		error = errno;
	else if (makedev(root.stx_dev_major, root.stx_dev_minor) != mount->device)
		error = EXDEV; /* another mount covers it, or it has just gone */
	else if (!has_known_handles(fd))
		error = EOPNOTSUPP;
	else
		error = change_dir(fd, &root);
	if (error == 0)
		wait_for_mounting(fd);
	close(fd);
	return error;
}

/*
 * Returns 0 or an errno. ESTALE is a success, as the kernel has then learned that the file is gone.
 * Only the size is asked for, because a request for the times would first flush dirty pages.
 */
static int
revalidate(const struct kernel_file *file)
{
	union linux_handle handle;
	struct statx unused;
	int fd, error = 0;

	encode_handle(&handle, file);
	fd = open_by_handle_at(AT_FDCWD, &handle.head, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &unused) != 0)
		error = errno;
	if (fd >= 0)
		close(fd);
	return error == ESTALE ? 0 : error;
}

/* The `count` mounts share a superblock. Any one of them reaches all its files. */
static void
revalidate_superblock(const struct kernel_mount *mounts, size_t count,
		      const struct kernel_batch *batch, struct kernel_batch_result *result)
{
	int mount_error = ENOENT;
	size_t tried = 0;

	for (size_t i = 0; i < batch->count; i++) {
		int error;

		if (batch->files[i].fsid != mounts->fsid)
			continue;
		alarm(KERNEL_HELPER_TIMEOUT_S);
		while (mount_error != 0 && tried < count)
			mount_error = enter_mount(&mounts[tried++]);
		error = mount_error != 0 ? mount_error : revalidate(&batch->files[i]);
		if (error != 0)
			result->errors[i] = error;
	}
	if (tried > 0 && chdir("/") != 0)
		_exit(EXIT_FAILURE);
	alarm(0);
}

static void
revalidate_batch(const struct kernel_mounts *list, const struct kernel_batch *batch,
		 struct kernel_batch_result *result)
{
	for (size_t first = 0, end = 0; first < list->count; first = end) {
		while (end < list->count && list->mounts[end].device == list->mounts[first].device)
			end++;
		revalidate_superblock(&list->mounts[first], end - first, batch, result);
	}
}

/* A library may have opened a descriptor without O_CLOEXEC. */
static bool
close_inherited_fds(void)
{
	DIR *dir = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (dir == NULL)
		return false;
	while ((entry = readdir(dir)) != NULL) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > STDERR_FILENO && fd != dirfd(dir))
			close(fd);
	}
	closedir(dir);
	return true;
}

/* A call on a hard mount ends only for a signal that kills, which SIGALRM does by default. */
static void
allow_signals(void)
{
	sigset_t none;

	signal(SIGALRM, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

void
kernel_helper_main(void)
{
	struct kernel_mounts list = { 0 };
	struct kernel_batch batch;
	bool current = false;
	int table_fd;

	prctl(PR_SET_NAME, "nfsplus-kernel");
	allow_signals();
	die_with_daemon();
	if (!close_inherited_fds() || chdir("/") != 0 ||
	    (table_fd = open(MOUNT_TABLE_PATH, O_RDONLY | O_CLOEXEC)) < 0)
		_exit(EXIT_FAILURE);
	while (recv(STDIN_FILENO, &batch, sizeof(batch), 0) == (ssize_t)sizeof(batch)) {
		struct kernel_batch_result result = { { 0 } };

		if (kernel_mounts_changed(table_fd) || !current)
			current = kernel_mounts_read(&list, batch.listener, MOUNT_TABLE_PATH,
						     NFS_VOLUMES_PATH);
		if (!current)
			_exit(EXIT_FAILURE);
		revalidate_batch(&list, &batch, &result);
		send(STDIN_FILENO, &result, sizeof(result), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

bool
kernel_helper_is_permitted(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { 0 } };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[0].effective & CAP_TO_MASK(CAP_DAC_READ_SEARCH)) != 0;
}

/* /proc/self/exe is this very program, even after an upgrade has replaced its file. */
static int
spawn_helper(pid_t *pid, int socket_fd)
{
	static char name[] = "nfsplus-kernel", argument[] = KERNEL_HELPER_ARGUMENT;
	char *const arguments[] = { name, argument, NULL };
	posix_spawn_file_actions_t actions;
	int error = posix_spawn_file_actions_init(&actions);

	if (error != 0)
		return error;
	error = posix_spawn_file_actions_adddup2(&actions, socket_fd, STDIN_FILENO);
	for (int fd = STDOUT_FILENO; error == 0 && fd <= STDERR_FILENO; fd++)
		error = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
	if (error == 0)
		error = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

int
kernel_helper_start(pid_t *pid, int *fd)
{
	int fds[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0)
		return errno;
	error = fcntl(fds[0], F_SETFL, O_NONBLOCK) == 0 ? spawn_helper(pid, fds[1]) : errno;
	close(fds[1]);
	if (error != 0)
		close(fds[0]);
	else
		*fd = fds[0];
	return error;
}
