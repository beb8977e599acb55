# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# The connections that Linux's nfsd sees from the daemon, and its limit on them.
# UML
# ON_DEMAND=fifty_exports_leave_the_kernel_its_ports

. tests/kernel/lib/hosts.sh
. tests/kernel/lib/locking.sh

set_up() { start_nas 20; }

connections_are() { (($(ss -Htn state established 'dport = :2049' | wc -l) == $1)); }

# copy_in_parallel DIRECTORY...: copies a random file into each, and reads it back from the NAS.
copy_in_parallel() {
	local directory number=0 jobs=() job

	random_file /mnt/source 4
	for directory; do
		(
			dd if=/mnt/source of="$directory/copy$number" bs=256k conv=fsync status=none
			dd if="$directory/copy$number" bs=1M iflag=direct status=none | cmp - /mnt/source
		) &
		jobs+=($!)
		number=$((number + 1))
	done
	for job in "${jobs[@]}"; do wait "$job"; done
}

copies_are_on_the_nas() {
	local file

	mount_direct 198.19.20.2
	for file in /mnt/direct/copy*; do cmp "$file" /mnt/source; done
	rm /mnt/direct/copy*
}

test_fifty_exports_leave_the_kernel_its_ports() {
	local number

	printf '%s\n' '[proxy]' 'threads = 8' >"$conf"
	for number in {1..50}; do
		printf '%s\n' "[export /e$number]" 'servers = 198.19.20.2-3' 'path = /data' >>"$conf"
	done
	start_daemon
	connections_are 2
	for number in {1..50..7}; do
		mkdir "/mnt/e$number"
		mount -t nfs -o nconnect=8 "localhost:/e$number" "/mnt/e$number"
	done
	copy_in_parallel /mnt/e*
	copies_are_on_the_nas
}

# limit_connections COUNT: 0 restores nfsd's default.
limit_connections() { on_nas 20 "echo $1 >/proc/fs/nfsd/max_connections"; }

is_warned() { [[ $(status 2>&1) == *'keeps closing connections'* ]]; }

# crowd_nfsd: opens 80 connections that send nothing, and keeps them in $crowd.
crowd_nfsd() {
	local fd

	for _ in {1..80}; do
		exec {fd}<>/dev/tcp/198.19.20.2/2049
		crowd+=("$fd")
	done
}

end_crowd() {
	local fd

	for fd in "${crowd[@]}"; do exec {fd}<&-; done
	crowd=()
}

# The nfsd of 6.1 allows 140 connections with four threads. A newer one allows 64 that have not yet
# named a file, and any number of others.
nfsd_limits_only_unused_connections() {
	local crowd=() status=0

	crowd_nfsd
	read -rt 2 -u "${crowd[0]}" || status=$?
	end_crowd
	((status == 1))
}

# Prints the inode numbers of the daemon's sockets, as it uses its ports again.
link_sockets() { ss -Hetn state established 'dport = :2049 and sport < :1024' | grep -o 'ino:[0-9]*'; }

# An idle link's connection carries probes, which name no file, and must not count as unused.
check_that_probes_outlast_a_crowd() {
	local crowd=() sockets

	eventually connections_are 2
	eventually exits 0 status
	sockets=$(link_sockets)
	crowd_nfsd
	exits 1 read -rt 60 -u "${crowd[0]}"
	same "$sockets" "$(link_sockets)"
	end_crowd
}

check_that_nfsd_closes_none() {
	start_daemon
	check_that_probes_outlast_a_crowd
	on_nas 20 'rpc.nfsd 0; rpc.nfsd --no-nfs-version 4 4'
	check_that_probes_outlast_a_crowd
	mount -t nfs -o nconnect=4 localhost:/data /mnt/train
	copy_in_parallel /mnt/train{,,,}
	exits 1 is_warned
}

check_that_the_daemon_keeps_fewer() {
	local rounds=0

	limit_connections 9
	start_daemon
	mount -t nfs -o nconnect=4 localhost:/data /mnt/train
	until is_warned; do
		((++rounds <= 20))
		copy_in_parallel /mnt/train{,,,}
	done
	copy_in_parallel /mnt/train{,,,}
	limit_connections 0
	exits 1 grep -E 'is (suspect|down)' "$log"
}

test_nfsd_with_too_many_connections_gets_fewer() {
	printf '%s\n' '[proxy]' 'threads = 4' '[export /data]' 'servers = 198.19.20.2-3' \
		'cache = no' 'link_timeout = 20s' >"$conf"
	if nfsd_limits_only_unused_connections; then
		check_that_nfsd_closes_none
	else
		check_that_the_daemon_keeps_fewer
	fi
	copies_are_on_the_nas
}
