# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# Two daemons with ttl = forever that share one Redis. The second's mount is /mnt/other.
# UML

other_conf=/run/other.conf

other_status() { nfsplus-status -c "$other_conf" "$@"; }

is_following() { [[ $("$1" --json | jq -r '.cluster.invalidation[0].state') == following ]]; }

start_both() {
	redis-server --bind 127.0.0.1 --save '' --dir /run >/run/redis.log &
	(umask 077 && openssl rand -hex 32 >/run/cluster.key)
	# An emulated CPU would miss the usual deadline.
	configure 'ttl = forever' 'dir_ttl = forever' 'cluster_name = data' \
		'[cluster]' 'servers = 127.0.0.1' 'key_file = /run/cluster.key' 'timeout = 5s'
	rm -rf /run/other
	printf '%s\n' '[proxy]' 'port = 394' 'rpcbind = no' 'control = /run/other.sock' \
		'state_dir = /run/other' | cat "$conf" - >"$other_conf"
	nfsplusd -c "$other_conf" &
	other=$!
	mount_both
	eventually is_following status
	eventually is_following other_status
	mount -t nfs -o port=394,mountport=394,actimeo=1 localhost:/data /mnt/other
}

file_is() { [[ $(cat "$1" 2>&1) == "$2" ]]; }

directory_lists() { [[ $(echo *) == "$1" ]]; }

test_two_hosts_share_data_and_changes() {
	local other here=/mnt/train/fleet

	start_both
	mkdir /mnt/direct/fleet
	random_file /run/shard 2
	cp /run/shard /mnt/direct/fleet
	echo old | tee /mnt/direct/fleet/{written,renamed,removed,edited} >/dev/null
	cd /mnt/other/fleet || return

	# New files are cached only once the daemon has known them unchanged for two seconds.
	stat ./* "$here/shard" >/dev/null
	sleep 2.1
	cmp /run/shard "$here/shard"
	cmp /run/shard shard
	same 0 "$(other_status --json | jq '[.exports[0].links[].bytes_read] | add')"
	(($(other_status --json | jq .cluster.hit_bytes) >= 2 << 20))

	same 'old old old old' "$(cat written renamed removed edited | xargs)"
	echo behind >/mnt/direct/fleet/edited
	echo new >"$here/written"
	eventually file_is written new
	sleep 1.1 # the kernel's own timeout
	file_is edited old
	nfsplus -c "$conf" refresh --cluster "$here/edited"
	eventually file_is edited behind

	mv "$here/renamed" "$here/moved"
	eventually directory_lists 'edited moved removed shard written'
	file_is moved old
	rm "$here/removed"
	eventually directory_lists 'edited moved shard written'
	eventually test ! -e removed -a ! -e renamed

	cd /
	umount /mnt/other
	kill -TERM "$other"
	wait "$other"
}
