# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# Locks, against Ganesha and against Linux's nfsd at 198.19.4.2 and .3.
# The cases for QEMU have the daemon reset the kernel's connections to lockd. That needs
# CONFIG_INET_DIAG_DESTROY, which User-Mode Linux lacks.
# UML
# QEMU=two_hosts_lose_no_update_on_ganesha two_hosts_lose_no_update_on_nfsd
# QEMU=beside_a_direct_mount
# QEMU=locks_local_serves_a_mount_that_sends_lock_calls
# QEMU=locks_are_served_once_rpcbind_runs_and_after_it_restarts

. tests/kernel/lib/calls.sh
. tests/kernel/lib/hosts.sh
. tests/kernel/lib/locking.sh

set_up() {
	start_nas 4
	end_grace 4
	ip netns add other
	ip link add other type veth peer name eth0 netns other
	ip addr add 198.19.9.1/24 dev other
	ip link set other up
	ip -n other -batch - <<-IP
		link set lo up
		link set eth0 up
		addr add 198.19.9.2/24 dev eth0
		route add default via 198.19.9.1
	IP
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

# mount_locked_export SERVERS: under this ttl, only a lock makes the host look at a file again.
mount_locked_export() {
	mount_with_locks '[export /data]' "servers = $1" \
		'[rule locked]' 'path = /data/locked' 'ttl = forever'
	mkdir -p /mnt/train/locked
}

# count NAME: counts with each kind of lock, until /mnt/stop appears.
count() {
	local kind counters=()

	for kind in flock fcntl; do
		/usr/bin/python3 -IS tests/kernel/counter.py $kind /mnt/train/locked/$kind /mnt/stop \
			>"/mnt/$1.$kind" &
		counters+=($!)
	done
	wait "${counters[0]}" && wait "${counters[1]}"
}

# become_second_host: run it in namespaces of its own.
become_second_host() {
	set -e
	# The hosts share a kernel, which gives a grant to the waiters of every namespace that have its
	# address, svid and file handle.
	# shellcheck disable=SC2034 # mount_with_locks reads it
	local_name=/second
	mount -t tmpfs run /run
	mount -t tmpfs state /var/lib/nfsplus
	mount -t tmpfs nfs /var/lib/nfs
	mkdir /run/rpcbind /var/lib/nfs/sm{,.bak}
	umount /mnt/train
	start_rpcbind
}

# on_second_host FUNCTION [ARGUMENT...]: the function must mount /mnt/train there.
on_second_host() {
	ip netns exec other bash -c '. tests/kernel/lib/case.sh; . tests/kernel/suites/locks.sh
		become_second_host; "$@"; umount /mnt/train; stop_daemon' second-host "$@"
}

# count_there SERVERS
count_there() {
	mount_locked_export "$1"
	count there
}

counts() { cat /mnt/{here,there}."$1" 2>/dev/null | wc -l; }

# all_make_progress: each of the four counters gets the lock a few times more.
all_make_progress() {
	local file lines
	local -A goal

	for file in /mnt/{here,there}.{flock,fcntl}; do
		: >>"$file"
		mapfile lines <"$file"
		goal[$file]=$((${#lines[@]} + 5))
	done
	for file in "${!goal[@]}"; do eventually has_lines "$file" "${goal[$file]}"; done
}

# has_lines FILE COUNT: this starts no process, as it is polled on an emulated CPU.
has_lines() {
	local lines

	mapfile lines <"$1" && ((${#lines[@]} >= $2))
}

nlm_port() { rpcinfo -p | awk -v v="$1" '$1 == 100021 && $2 == v && $3 == "tcp" { print $4 }'; }

# The kernel sends its lock calls to its own lockd while the daemon is not running.
is_connected_to_lockd() { ss -Htn "dport = :$(nlm_port 3)" | grep -q .; }

# The second host shares the first's address, which a NAS must not take for one owner.
masquerade() { iptables-legacy -t nat -A POSTROUTING -s 198.19.9.2 -j MASQUERADE; }

# two_hosts_count FIRST-SERVER SECOND-SERVER
two_hosts_count() {
	local here there kind

	mount_locked_export "$1+$2"
	masquerade
	printf '%8d' 0 | tee /mnt/train/locked/{flock,fcntl} >/dev/null
	on_second_host count_there "$1+$2" &
	there=$!
	count here &
	here=$!
	all_make_progress

	filter_input "-s $1 -j DROP"
	eventually file_contains "$log" "$1 is down"
	filter_input
	all_make_progress
	kill_daemon
	start_daemon
	all_make_progress

	touch /mnt/stop
	wait "$here"
	wait "$there"
	mount_direct "$1"
	for kind in flock fcntl; do
		same "$(counts $kind)" "$(xargs </mnt/direct/locked/$kind)"
	done
	same 0 "$(status --json | jq .nas_locks.lost)"
	note "counted to $(counts flock) under flock and $(counts fcntl) under fcntl"
	iptables-legacy -t nat -F
}

# ON_DEMAND=two_hosts_lose_no_update_on_ganesha
test_two_hosts_lose_no_update_on_ganesha() {
	two_hosts_count 198.18.1.2 198.18.2.2
}

test_two_hosts_lose_no_update_on_nfsd() {
	two_hosts_count 198.19.4.2 198.19.4.3
}

is_held() { exits 75 flock --nonblock --conflict-exit-code 75 "$1" true; }

lock_stat_is() { [[ $(status --json | jq ".nas_locks.$1") == "$2" ]]; }

# download COMMAND...: locks and downloads as a model hub's client does. The command runs after the
# first tenth of the file.
download() {
	(
		flock 4
		[[ ! -e /mnt/train/hub/blob ]] || exit 0
		echo >>/mnt/downloads
		head -c 100000 /dev/zero >>/mnt/train/hub/blob.incomplete
		"$@" 4>&-
		head -c 900000 /dev/zero >>/mnt/train/hub/blob.incomplete
		mv /mnt/train/hub/blob{.incomplete,}
	) 4>/mnt/train/hub/blob.lock
}

download_there() {
	local downloader

	mount_with_locks '[export /data]' 'servers = 198.18.1.2'
	eventually test -s /mnt/downloads
	download true &
	downloader=$!
	eventually waits_or_downloads
	touch /mnt/tried
	wait "$downloader"
}

waits_or_downloads() { has_lines /mnt/downloads 2 || lock_stat_is waiting 1; }

test_one_of_two_hosts_downloads_with_default_settings() {
	local there

	mount_with_locks '[export /data]' 'servers = 198.18.1.2'
	masquerade
	mkdir /mnt/train/hub
	on_second_host download_there &
	there=$!
	download eventually test -e /mnt/tried
	wait "$there"
	mount_direct
	same '1 download, 1000000 bytes' \
		"$(wc -l </mnt/downloads) download, $(stat -c %s /mnt/direct/hub/blob) bytes"
	iptables-legacy -t nat -F
}

lockd_is_listed() { [[ $(nlm_port 4) == "$(nlm_port 3)" ]]; }

# Unless it is called back, a waiter sleeps for 30 s.
test_beside_a_direct_mount() {
	local waiter

	mount_locked_export 198.19.4.2
	mount -t nfs -o vers=3 198.19.4.2:/data /mnt/direct
	same 295 "$(nlm_port 4)"

	exec 4>/mnt/direct/beside
	flock 4
	is_held /mnt/train/beside
	exits 75 flock --timeout 1 --conflict-exit-code 75 /mnt/train/beside true 4>&-
	lock_stat_is waiting 0
	flock --timeout 20 /mnt/train/beside true 4>&- &
	waiter=$!
	eventually lock_stat_is waiting 1
	exec 4>&-
	wait "$waiter"

	exec 4>/mnt/train/beside
	flock 4
	flock --timeout 20 /mnt/direct/beside true 4>&- &
	waiter=$!
	eventually grep -qE 'nlmclnt_(block|wait)' "/proc/$waiter/stack" # its name in 6.1 and 6.12
	exec 4>&-
	wait "$waiter"

	exec 4>/mnt/train/beside
	kill_daemon
	eventually lockd_is_listed
	flock 4 &
	waiter=$!
	eventually is_connected_to_lockd
	start_daemon 4>&-
	wait "$waiter"
	is_held /mnt/direct/beside
	exec 4>&-
}

test_a_lock_is_reclaimed_after_nfsd_restarts() {
	mount_locked_export 198.19.4.2
	mount -t nfs -o vers=3 198.19.4.2:/data /mnt/direct
	exec 4>/mnt/train/reclaimed
	flock 4
	on_nas 4 'rpc.nfsd 0; rpc.nfsd --no-nfs-version 4 4'
	eventually lock_stat_is reclaimed 1
	end_grace 4
	is_held /mnt/direct/reclaimed
	exec 4>&-
	flock --nonblock /mnt/direct/reclaimed true
	lock_stat_is lost 0
}

warns() { status --json | jq -r '.warnings[]' | grep -q "$1" && grep -q "$1" "$log"; }

has_no_warning() { [[ $(status --json | jq -c .warnings) == '[]' ]]; }

# locks_exclude FILE [SAME-FILE]
locks_exclude() {
	exec 4>"$1"
	flock --timeout 30 4
	is_held "${2:-$1}"
	exec 4>&-
	flock --timeout 30 "${2:-$1}" true
}

# locks_reach_the_nas DIRECTORY: it must be a mount of 198.19.4.2.
locks_reach_the_nas() {
	mountpoint -q /mnt/direct || mount -t nfs -o vers=3 198.19.4.2:/data /mnt/direct
	locks_exclude "$1/reached" /mnt/direct/reached
}

has_nolock() { findmnt --noheadings --output OPTIONS "$1" | grep -qw nolock; }

# lock_fails ERROR: a lock on /mnt/train fails with that error. A hang would end in status 137.
lock_fails() {
	local status=0

	timeout -s KILL 30 flock /mnt/train/failing true 2>/run/message || status=$?
	cat /run/message
	((status != 0 && status != 137))
	grep -q "$1" /run/message
}

nolock_works() {
	mount -t nfs -o nolock localhost:/data /mnt/other
	locks_exclude /mnt/other/nolock
}

test_a_mount_from_before_an_upgrade_keeps_working() {
	mount -t tmpfs drop-ins /etc/nfsmount.conf.d
	cp tests/unit/cli/0.1.0/drop-in.conf /etc/nfsmount.conf.d/nfsplus.conf
	mount_with_locks '[export /data]' 'servers = 198.19.4.2' '[proxy]' 'locks = local'
	exec 5>/mnt/train/upgraded
	flock 5
	echo before >&5

	scripts/upgrade-drop-in /etc/nfsmount.conf.d/nfsplus.conf
	stop_daemon
	sed -i '/locks = local/d' "$conf"
	start_daemon 5>&-
	echo after >&5
	is_held /mnt/train/upgraded
	exec 5>&-
	eventually warns '/mnt/train: it keeps locks on this host.*mount it again'

	mount -t nfs localhost:/data /mnt/other
	locks_reach_the_nas /mnt/other
	same 'before after' "$(xargs </mnt/direct/upgraded)"
}

test_locks_local_needs_no_other_drop_in_and_no_rpcbind() {
	stop_rpcbind
	mount_with_locks '[export /data]' 'servers = 198.19.4.2' '[proxy]' 'locks = local'
	has_nolock /mnt/train
	locks_exclude /mnt/train/local
	eventually has_no_warning
}

test_locks_local_serves_a_mount_that_sends_lock_calls() {
	local waiter

	mount_locked_export 198.19.4.2
	exits 1 has_nolock /mnt/train
	stop_daemon
	lockd_is_listed
	printf '%s\n' '[proxy]' 'locks = local' >>"$conf"
	start_daemon
	mount -t nfs -o vers=3 198.19.4.2:/data /mnt/direct

	exec 4>/mnt/train/local
	flock --timeout 30 4
	flock --nonblock /mnt/direct/local true
	flock --timeout 60 /mnt/train/local true 4>&- &
	waiter=$!
	kill_daemon
	start_daemon 4>&-
	is_held /mnt/train/local
	exec 4>&-
	wait "$waiter"
	has_no_warning

	# The kernel asks about a conflict only when two programs race, so make those calls directly.
	PYTHONPATH=tests /usr/bin/python3 -BS - <<-'PYTHON'
		from harness import client, sockets
		from harness.connection import Connection
		from harness.locking import Owner

		root = client.mount(Connection(sockets.connect("127.0.0.1", 294)), "/data")
		first, second = (Owner(Connection(sockets.connect("127.0.0.1", 295)), root) for _ in "12")
		assert first.lock(0, 5, shared=True) == first.lock(10, 10) == "GRANTED"
		assert second.lock(15, 1) == "DENIED" and second.finds_free(0, 10, shared=True)
		holder = second.test(shared=True)
		assert (holder.exclusive, holder.offset, holder.length) == (1, 10, 10)
		assert second.lock(wait=True) == "BLOCKED"
		assert second.cancel() == first.unlock() == second.lock() == second.unlock() == "GRANTED"
	PYTHON
	lock_stat_is taken 0
}

test_locks_are_served_once_rpcbind_runs_and_after_it_restarts() {
	stop_rpcbind
	printf '%s\n' '[export /data]' 'servers = 198.19.4.2' >"$conf"
	start_daemon
	exits 32 mount -t nfs localhost:/data /mnt/train 2>/run/message
	grep "use '-o nolock' to keep locks local, or start statd" /run/message
	eventually warns 'rpcbind is not running.*start rpcbind'
	nolock_works
	umount /mnt/other

	start_rpcbind
	mount -t nfs localhost:/data /mnt/train
	locks_reach_the_nas /mnt/train

	kill "$(</run/rpc.statd.pid)"
	stop_rpcbind
	start_rpcbind
	rpc.statd --no-notify
	eventually daemon_is_listed
	locks_reach_the_nas /mnt/train
}

daemon_is_listed() { [[ $(nlm_port 4) == 295 ]]; }

test_locks_are_served_although_the_lock_port_is_taken() {
	printf '%s\n' '[export /data]' 'servers = 198.19.4.2' '[proxy]' 'port = 295' >"$conf"
	start_daemon
	mount -t nfs -o port=295,mountport=295 localhost:/data /mnt/train
	locks_reach_the_nas /mnt/train
	eventually grep 'lock_port 295 is in use' "$log"
}

test_with_rpcbind_no_a_lock_fails_and_the_log_says_why() {
	mount_with_locks '[export /data]' 'servers = 198.19.4.2' '[proxy]' 'rpcbind = no'
	lock_fails 'No locks available'
	eventually grep 'locks fail with ENOLCK: with rpcbind = no.*locks = local or use nolock' "$log"
	eventually warns 'with rpcbind = no'
	nfsplus -c "$conf" doctor >/run/message || same 2 $?
	grep 'problem  *locks  */mnt/train: its locks fail' /run/message
	nolock_works
}

# be_an_nfs_server CLIENTS
be_an_nfs_server() {
	mount -t tmpfs nfs /var/lib/nfs
	mkdir /var/lib/nfs/sm{,.bak} /mnt/exported
	touch /var/lib/nfs/{etab,rmtab}
	mount -t tmpfs exported /mnt/exported
	mount -t nfsd nfsd /proc/fs/nfsd
	exportfs -i -o rw,fsid=8,no_subtree_check "$1:/mnt/exported"
	rpc.mountd --no-nfs-version 4
	rpc.nfsd --no-nfs-version 4 1
	trap 'rpc.nfsd 0' EXIT
}

test_on_an_nfs_server_a_lock_fails_and_status_says_why() {
	be_an_nfs_server 198.19.9.2
	mount_with_locks '[export /data]' 'servers = 198.19.4.2'
	lock_fails 'No locks available'
	eventually warns 'itself an NFS server.*locks = local or use nolock'
	lockd_is_listed
	nolock_works

	# A client of that server on loopback gets what the exports give it, and nothing else.
	exits 32 mount -t nfs -o vers=3,nolock 127.0.0.1:/mnt/exported /mnt/direct
	exportfs -i -o rw,fsid=8,no_subtree_check 127.0.0.1:/mnt/exported
	lock_fails 'No locks available'
	eventually grep -x 'nfsd 127.0.0.1 127.0.0.1' /proc/net/rpc/auth.unix.ip/content
	mount -t nfs -o vers=3,nolock 127.0.0.1:/mnt/exported /mnt/direct
	echo served >/mnt/direct/file
	same served "$(</mnt/exported/file)"
	umount /mnt/direct

	umount /mnt/train
	stop_daemon
	mount_with_locks '[export /data]' 'servers = 198.19.4.2' '[proxy]' 'locks = local'
	locks_exclude /mnt/train/local
}
