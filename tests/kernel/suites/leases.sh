# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# Programs see the changes that a lease keeps out of the invalidation stream. The reader's mount
# trusts its caches for an hour, so nothing else could show them.
# UML
# SLOW

writer_conf=/run/writer.conf

stream() { nfsplus-status -c "$1" --json | jq -r ".cluster.invalidation[0].$2"; }

is_following() { [[ $(stream "$1" state) == following ]]; }

writes_under_a_lease() {
	echo busy >>/mnt/other/leased/busy
	[[ $(stream "$writer_conf" leased) == true ]]
}

ends_with() { [[ $(tail -n 1 "$1") == "$2" ]]; }

test_a_program_follows_a_log_and_a_directory() {
	local writer deadline received line here=/mnt/train/leased there=/mnt/other/leased

	redis-server --bind 127.0.0.1 --save '' --dir /run >/run/redis.log &
	(umask 077 && openssl rand -hex 32 >/run/cluster.key)
	configure 'ttl = forever' 'dir_ttl = forever' 'cluster_name = data' 'cluster_leases = yes' \
		'[cluster]' 'servers = 127.0.0.1' 'key_file = /run/cluster.key' 'timeout = 5s'
	printf '%s\n' '[proxy]' 'port = 394' 'rpcbind = no' 'control = /run/writer.sock' \
		'state_dir = /run/writer' | cat "$conf" - >"$writer_conf"
	nfsplusd -c "$writer_conf" &
	writer=$!
	start_daemon
	eventually is_following "$conf"
	eventually is_following "$writer_conf"
	mount -t nfs -o nolock,nocto,actimeo=3600 localhost:/data /mnt/train
	mount -t nfs -o nolock,port=394,mountport=394 localhost:/data /mnt/other
	mkdir "$there"
	deadline=$((SECONDS + 90))
	until writes_under_a_lease; do ((SECONDS < deadline)); done

	echo 0 >"$there/log"
	eventually ends_with "$here/log" 0
	sleep 1
	received=$(stream "$conf" changes_received)
	echo 1 >>"$there/log"
	touch "$there/shard1"
	eventually ends_with "$here/log" 1
	for line in 2 3 4; do
		test ! -e "$here/shard$line"
		echo $line >>"$there/log"
		touch "$there/shard$line"
		eventually ends_with "$here/log" $line
		eventually test -e "$here/shard$line"
	done
	same "$received" "$(stream "$conf" changes_received)"

	umount /mnt/other
	kill -TERM "$writer"
	wait "$writer"
}
