# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# [limit] and full buffers under a kernel, whose users all share one connection.
# UML
# ON_DEMAND=a_throttled_writer_finishes_and_blocks_no_reader

. tests/kernel/lib/hosts.sh

# Linux's nfsd, as Ganesha stores no ACL.
set_up() {
	start_nas 6
	install -m 644 tests/kernel/creators.py /run/creators.py
}

as_slow() { setpriv --reuid 1001 --regid 1001 --clear-groups "$@"; }

slow() { status --json | jq ".limits[0].$1"; }

has_been_refused() { (($(slow jukeboxes) > 0)); }

test_a_throttled_writer_finishes_and_blocks_no_reader() {
	local writer

	configure 'cache = no' '[limit slow]' 'uid = 1001' 'rate = 64K' '[proxy]' 'buffers = 8M'
	mount_both
	random_file /run/written 9
	head -c 100000 /run/written >/run/sample
	cp /run/sample /mnt/direct/sample
	touch /mnt/direct/throttled
	chmod 666 /mnt/direct/throttled

	as_slow dd of=/mnt/train/throttled bs=1M conv=fsync status=none </run/written &
	writer=$!
	eventually has_been_refused
	cmp /run/sample /mnt/train/sample
	(($(slow bytes) < 9 << 20))
	sed -i 's/64K/4M/' "$conf"
	nfsplus -c "$conf" reload >&2
	wait "$writer"
	cmp /run/written /mnt/direct/throttled
}

# mount_with_acls NAME COUNT: enters a new directory with COUNT others that have a default ACL.
# The kernel then knows all but their ACLs, so a GETACL is the first call to create "new" in one.
mount_with_acls() {
	local directories

	ip -n nas6 link set eth0 up
	printf '%s\n' '[export /data]' 'servers = 198.19.6.2' 'cache = no' '[proxy]' 'buffers = 8M' \
		>"$conf"
	start_daemon
	mount -t nfs -o nolock,actimeo=600,wsize=8192 localhost:/data /mnt/train
	mount_direct 198.19.6.2
	mkdir -m 777 "/mnt/direct/$1"
	cd "/mnt/direct/$1" || return
	setfacl -m d:u:1002:rwx .
	mapfile -t directories < <(seq -f 'dir%g' "$2")
	mkdir "${directories[@]}"
	cd "/mnt/train/$1" || return
	exits 1 as_slow stat "${directories[@]/%//new}" 2>/dev/null
}

# start_creators DIRECTORY...: sets $creators.
start_creators() {
	: >/run/creators
	as_slow /usr/bin/python3 -I /run/creators.py "$@" >/run/creators &
	creators=$!
	eventually grep -q started /run/creators
}

# have_inherited_the_acl NAME COUNT
have_inherited_the_acl() {
	same "$2" "$(getfacl -pn "/mnt/direct/$1"/dir*/new | grep -c '^user:1002:rwx')"
}

# The 25th event counter of a mount is that of JUKEBOX replies to READ, WRITE and COMMIT.
has_seen_jukebox() {
	awk '$1 == "device" { ours = $5 == "/mnt/train" }
		ours && $1 == "events:" { exit $26 == 0 }' /proc/self/mountstats
}

test_acl_calls_wait_while_buffers_are_full() {
	local creators writer setter

	mount_with_acls full 2
	touch big plain
	getfacl plain >/dev/null
	exec 4>big
	ip -n nas6 link set eth0 down
	dd if=/dev/zero bs=3M count=1 oflag=direct status=none >&4 &
	writer=$!
	eventually has_seen_jukebox
	start_creators dir1 dir2
	setfacl -m u:1003:r plain &
	setter=$!
	sleep 1
	ip -n nas6 link set eth0 up
	wait "$creators"
	wait "$setter"
	wait "$writer"
	exec 4>&-
	have_inherited_the_acl full 2
	getfacl -pn /mnt/direct/full/plain | grep -x user:1003:r--
}

has_a_full_queue() { (($(slow waiting) >= 9)); }

# A queue holds 10 s of its ceiling, which is 10 of these 16 calls.
test_acl_calls_wait_under_a_limit() {
	local creators

	mount_with_acls limited 16
	printf '%s\n' '[limit slow]' 'uid = 1001' 'iops = 1' >>"$conf"
	nfsplus -c "$conf" reload >&2
	start_creators dir{1..16}
	eventually has_a_full_queue
	sed -i 's/iops = 1/iops = 1000/' "$conf"
	nfsplus -c "$conf" reload >&2
	wait "$creators"
	have_inherited_the_acl limited 16
}
