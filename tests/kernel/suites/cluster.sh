# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# Two daemons that trust everything forever, around one engine. The second's mount is /mnt/other.
# UML

other_conf=/run/other.conf

other_status() { nfsplus-status -c "$other_conf" "$@"; }

follows() { [[ $("$1" --json | jq -r '.cluster.invalidation[0].state') == following ]]; }

start_both() {
	redis-server --bind 127.0.0.1 --save '' --dir /run >/run/engine.log &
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
	eventually follows status
	eventually follows other_status
	mount -t nfs -o port=394,mountport=394,actimeo=1 localhost:/data /mnt/other
}

holds() { [[ $(cat "$1" 2>&1) == "$2" ]]; }

lists() { [[ $(echo *) == "$1" ]]; }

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
	eventually holds written new
	sleep 1.1 # the kernel's own timeout
	holds edited old
	nfsplus -c "$conf" refresh --cluster "$here/edited"
	eventually holds edited behind

	mv "$here/renamed" "$here/moved"
	eventually lists 'edited moved removed shard written'
	holds moved old
	rm "$here/removed"
	eventually lists 'edited moved shard written'
	eventually test ! -e removed -a ! -e renamed

	cd /
	umount /mnt/other
	kill -TERM "$other"
	wait "$other"
}
