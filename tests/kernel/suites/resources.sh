# shellcheck shell=bash disable=SC2154 # case.sh sets $conf, $daemon and $log
# Programs go on working while the daemon can have no more threads or descriptors.
# SLOW

# cgroup_of PID: puts the process in a cgroup of its own, and prints that.
cgroup_of() {
	mkdir -p /run/cgroup
	mountpoint -q /run/cgroup || mount -t cgroup2 cgroup2 /run/cgroup
	echo +pids >/run/cgroup/cgroup.subtree_control
	mkdir "/run/cgroup/$1"
	echo "$1" >"/run/cgroup/$1/cgroup.procs"
	echo "/run/cgroup/$1"
}

# read_and_write NAME
read_and_write() {
	echo 3 >/proc/sys/vm/drop_caches
	cmp /mnt/train/limited/shard /mnt/direct/limited/shard
	dd if=/run/shard of="/mnt/train/limited/$1" bs=1M conv=fsync status=none
	cmp /run/shard "/mnt/direct/limited/$1"
}

read_from_disk() { status --json | jq '.cache.blocks.disks[0].read_bytes'; }

test_no_limit_fails_a_program() {
	local group files

	rm -rf /var/cache/nfsplus
	configure '[cache]' 'dirs = /var/cache/nfsplus' '[rule limited]' 'path = /data/limited' \
		'tier = disk'
	mount_both
	mkdir /mnt/direct/limited
	random_file /run/shard 1
	cp /run/shard /mnt/direct/limited
	nfsplus -c "$conf" warm /mnt/train/limited

	group=$(cgroup_of "$daemon")
	echo 1 >"$group/pids.max"
	read_and_write no-threads
	eventually grep -q 'cannot start a thread' "$log"

	files=$(prlimit --pid "$daemon" --nofile --noheadings --output SOFT)
	prlimit --pid "$daemon" --nofile=0:
	kill -HUP "$daemon"
	eventually grep -q 'nothing has changed' "$log"
	read_and_write no-descriptors

	echo max >"$group/pids.max"
	prlimit --pid "$daemon" --nofile="$((files)):"
	same 0 "$(read_from_disk)"
	sleep 1 # until it tries to start a thread again
	read_and_write lifted
	(($(read_from_disk) > 0))
}

test_a_large_cached_file_is_truncated() {
	configure
	mount_both
	random_file /run/tail 1
	dd if=/run/tail of=/mnt/direct/large bs=1M seek=100000 status=none
	stat /mnt/train/large >/dev/null
	sleep 2.1
	dd if=/mnt/train/large bs=1M skip=100000 status=none | cmp - /run/tail
	(($(status --json | jq .cache.blocks.memory_bytes) >= 1 << 20))

	truncate -s 0 /mnt/train/large
	truncate -s 100001M /mnt/train/large
	echo 3 >/proc/sys/vm/drop_caches
	cmp -i 100000M /mnt/train/large /mnt/direct/large
	rm /mnt/train/large
}
