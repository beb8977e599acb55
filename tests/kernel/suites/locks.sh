# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# locks = nas, against Ganesha and against Linux's nfsd at 198.19.4.2 and .3.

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

# boot SERVERS: under this ttl, only a lock makes the host look at a file again.
boot() {
	mount_with_locks '[export /data]' "servers = $1" \
		'[rule locked]' 'path = /data/locked' 'ttl = forever'
	mkdir -p /mnt/train/locked
}

# count NAME: with each kind of lock, until /mnt/stop appears.
count() {
	local kind counters=()

	for kind in flock fcntl; do
		/usr/bin/python3 -IS tests/kernel/counter.py $kind /mnt/train/locked/$kind /mnt/stop \
			>"/mnt/$1.$kind" &
		counters+=($!)
	done
	wait "${counters[0]}" && wait "${counters[1]}"
}

# second_host SERVERS: in namespaces of its own.
second_host() {
	set -e
	mount -t tmpfs run /run
	mount -t tmpfs state /var/lib/nfsplus
	mkdir /run/rpcbind
	umount /mnt/train
	boot "$1"
	count there
	umount /mnt/train
	stop_daemon
}

counts() { cat /mnt/{here,there}."$1" 2>/dev/null | wc -l; }

# all_go_on: each of the four counters gets the lock a few times more.
all_go_on() {
	local file
	local -A goal

	for file in /mnt/{here,there}.{flock,fcntl}; do
		touch "$file"
		goal[$file]=$(($(wc -l <"$file") + 5))
	done
	for file in "${!goal[@]}"; do eventually has_lines "$file" "${goal[$file]}"; done
}

has_lines() { (($(wc -l <"$1") >= $2)); }

nlm_port() { rpcinfo -p | awk -v v="$1" '$1 == 100021 && $2 == v && $3 == "tcp" { print $4 }'; }

# Whether the kernel has taken its locks to its own lockd, as it does while the daemon is away.
has_strayed() { ss -Htn "dport = :$(nlm_port 3)" | grep -q .; }

# The second host shares the first's address, which a NAS must not take for one owner.
masquerade() {
	nft 'table ip other { chain leave {
		type nat hook postrouting priority 100; ip saddr 198.19.9.2 masquerade; }; }'
}

# two_hosts_count FIRST-SERVER SECOND-SERVER
two_hosts_count() {
	local here there kind

	boot "$1+$2"
	masquerade
	printf '%8d' 0 | tee /mnt/train/locked/{flock,fcntl} >/dev/null
	ip netns exec other bash -c \
		". tests/kernel/lib/case.sh; . tests/kernel/suites/locks.sh; second_host $1+$2" &
	there=$!
	count here &
	here=$!
	all_go_on

	nft "table ip cut { chain arrive { type filter hook input priority 0; ip saddr $1 drop; }; }"
	eventually grep -q "$1 is down" "$log"
	nft delete table ip cut
	all_go_on
	kill_daemon
	start_daemon
	all_go_on

	touch /mnt/stop
	wait "$here"
	wait "$there"
	mount_direct "$1"
	for kind in flock fcntl; do
		same "$(counts $kind)" "$(xargs </mnt/direct/locked/$kind)"
	done
	same 0 "$(status --json | jq .nas_locks.lost)"
	note "counted to $(counts flock) under flock and $(counts fcntl) under fcntl"
	nft flush ruleset
}

test_two_hosts_lose_no_update_on_ganesha() {
	two_hosts_count 198.18.1.2 198.18.2.2
}

test_two_hosts_lose_no_update_on_nfsd() {
	two_hosts_count 198.19.4.2 198.19.4.3
}

is_held() { exits 75 flock --nonblock --conflict-exit-code 75 "$1" true; }

figure_is() { [[ $(status --json | jq ".nas_locks.$1") == "$2" ]]; }

lockd_is_listed() { [[ $(nlm_port 4) == "$(nlm_port 3)" ]]; }

# Unless it is called back, a waiter sleeps for 30 s.
test_beside_a_direct_mount() {
	local waiter

	boot 198.19.4.2
	mount -t nfs -o vers=3 198.19.4.2:/data /mnt/direct
	same 295 "$(nlm_port 4)"

	exec 4>/mnt/direct/beside
	flock 4
	is_held /mnt/train/beside
	exits 75 flock --timeout 1 --conflict-exit-code 75 /mnt/train/beside true 4>&-
	figure_is waiting 0
	flock --timeout 20 /mnt/train/beside true 4>&- &
	waiter=$!
	eventually figure_is waiting 1
	exec 4>&-
	wait "$waiter"

	exec 4>/mnt/train/beside
	flock 4
	flock --timeout 20 /mnt/direct/beside true 4>&- &
	waiter=$!
	eventually grep -q nlmclnt_block "/proc/$waiter/stack"
	exec 4>&-
	wait "$waiter"

	exec 4>/mnt/train/beside
	kill_daemon
	eventually lockd_is_listed
	flock 4 &
	waiter=$!
	eventually has_strayed
	start_daemon 4>&-
	wait "$waiter"
	is_held /mnt/direct/beside
	exec 4>&-
}

test_a_lock_is_reclaimed_after_nfsd_restarts() {
	boot 198.19.4.2
	mount -t nfs -o vers=3 198.19.4.2:/data /mnt/direct
	exec 4>/mnt/train/reclaimed
	flock 4
	on_nas 4 'rpc.nfsd 0; rpc.nfsd --no-nfs-version 4 4'
	eventually figure_is reclaimed 1
	end_grace 4
	is_held /mnt/direct/reclaimed
	exec 4>&-
	flock --nonblock /mnt/direct/reclaimed true
	figure_is lost 0
}

warns() { status --json | jq -r '.warnings[]' | grep -q "$1" && grep -q "$1" "$log"; }

test_a_mount_whose_locks_do_not_fit_draws_a_warning() {
	boot 198.19.4.2
	mount -t nfs -o nolock,nosharecache localhost:/data /mnt/other
	eventually warns '/mnt/other: it keeps locks on this host'

	stop_daemon
	lockd_is_listed
	sed -i 's/locks = nas/locks = local/' "$conf"
	start_daemon
	eventually warns '/mnt/train: .* flock hangs'
}
