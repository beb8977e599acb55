# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# A new host beside one that has read a dataset, on memcached alone. Its mount is /mnt/other.
# UML

new_conf=/run/new.conf
shared_files=100

new_status() { nfsplus-status -c "$new_conf" --json | jq -r "$1"; }

tier_is_up() { [[ $(nfsplus-status -c "$1" --json | jq -r .cluster.state) == up ]]; }

as_user() { setpriv --reuid 1001 --regid 1001 --clear-groups "$@"; }

start_first_host() {
	memcached -u root -l 127.0.0.1 -m 16 &
	memcached=$!
	(umask 077 && openssl rand -hex 32 >/run/cluster.key)
	# An emulated CPU would miss the usual deadline.
	configure 'ttl = forever' 'dir_ttl = forever' 'cluster_name = data' \
		'[cluster]' 'memcached = 127.0.0.1' 'key_file = /run/cluster.key' 'timeout = 5s'
	mount_both
	eventually tier_is_up "$conf"
}

start_new_host() {
	rm -rf /run/new
	printf '%s\n' '[proxy]' 'port = 394' 'rpcbind = no' 'control = /run/new.sock' \
		'state_dir = /run/new' | cat "$conf" - >"$new_conf"
	nfsplusd -c "$new_conf" &
	new_host=$!
	eventually tier_is_up "$new_conf" 2>/dev/null
	mount -t nfs -o port=394,mountport=394 localhost:/data /mnt/other
}

test_a_new_host_reads_a_warmed_dataset_with_few_calls() {
	local memcached new_host name before shuffled expected
	local calls='[.exports[0].links[].calls] | add'

	start_first_host
	mkdir /mnt/direct/fleet-set
	cd /mnt/direct/fleet-set || return
	for ((name = 0; name < shared_files; name++)); do echo "file $name" >"$name"; done
	(umask 077 && echo 'for root' >../fleet-set-secret)
	mapfile -t shuffled < <(shuf -i 0-$((shared_files - 1)))
	expected=$(printf 'file %s\n' "${shuffled[@]}")

	# New files are cached only once the daemon has known them unchanged for two seconds.
	cd /mnt/train/fleet-set || return
	stat ./* ../fleet-set-secret >/dev/null
	sleep 2.1
	nfsplus -c "$conf" warm --cluster . ../fleet-set-secret >/dev/null
	as_user cat ./* >/dev/null

	start_new_host
	cd /mnt/other/fleet-set || return
	before=$(new_status "$calls")
	same "$expected" "$(as_user cat "${shuffled[@]}")"
	same "$expected" "$(cat "${shuffled[@]}")"
	same "$shared_files" "$(as_user find . -type f -size -2 | wc -l)"
	note "calls to the NAS: $(($(new_status "$calls") - before))"
	(($(new_status "$calls") - before <= shared_files / 20))
	same 0 "$(new_status '[.exports[0].links[].bytes_read] | add')"
	same 'for root' "$(cat ../fleet-set-secret)"
	exits 1 as_user cat ../fleet-set-secret 2>/dev/null

	cd /
	umount /mnt/other
	kill -TERM "$new_host" "$memcached"
	wait "$new_host" "$memcached"
}
