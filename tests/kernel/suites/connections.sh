# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# The connections that Linux's nfsd sees from the daemon, and its limit on them.
# UML
# ON_DEMAND=fifty_exports_leave_the_kernel_its_ports

. tests/kernel/lib/hosts.sh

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
limit_connections() {
	ip netns exec nas20 sh -ec "mount -t nfsd nfsd /proc/fs/nfsd
		echo $1 >/proc/fs/nfsd/max_connections"
}

is_warned() { [[ $(status 2>&1) == *'keeps closing connections'* ]]; }

test_nfsd_with_too_many_connections_gets_fewer() {
	local rounds=0

	printf '%s\n' '[proxy]' 'threads = 4' '[export /data]' 'servers = 198.19.20.2-3' \
		'cache = no' 'link_timeout = 20s' >"$conf"
	limit_connections 9
	start_daemon
	mount -t nfs -o nconnect=4 localhost:/data /mnt/train
	until is_warned; do
		((++rounds <= 20))
		copy_in_parallel /mnt/train{,,,}
	done
	copy_in_parallel /mnt/train{,,,}
	limit_connections 0
	copies_are_on_the_nas
	exits 1 grep -E 'is (suspect|down)' "$log"
}
