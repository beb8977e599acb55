# shellcheck shell=bash disable=SC2154 # case.sh sets $log
# The block cache under a kernel that forgets.

blocks() { status --json | jq ".cache.blocks | $1"; }

index_is_loaded() { [[ $(blocks '.disks[0].state') == '"up"' ]]; }

checksums() {
	echo 3 >/proc/sys/vm/drop_caches
	cksum ./* >/run/checksums
	cmp /run/expected-checksums /run/checksums
}

# reads COMMAND...: prints how many packets to the NAS begin with a READ. The program's number is
# 16 bytes into a record, and the procedure's 24.
reads() {
	nft 'flush ruleset; table ip lab { chain leave {
		type filter hook output priority 0
		tcp dport 2049 @ih,128,32 100003 @ih,192,32 6 counter
	}; }'
	"$@"
	nft list ruleset | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'
	nft flush ruleset
}

test_later_epochs_send_no_read() {
	local first later

	# The guest's root is overlayfs on tmpfs, which has no direct I/O.
	rm -rf /var/cache/nfsplus
	configure '[cache]' 'dirs = /var/cache/nfsplus'
	mount_both
	mkdir /mnt/direct/samples
	cd /mnt/direct/samples || return
	random_file /run/shard 3
	head -c 1100000 /run/shard | split -b 110000
	cp /run/shard .
	cksum ./* >/run/expected-checksums

	# New files are cached only once they have settled.
	cd /mnt/train/samples || return
	stat ./* >/dev/null
	sleep 2.1
	first=$(reads checksums)
	((first > 0))
	same 0 "$(reads checksums)"

	# A busy machine can make the disk seem stalled, and the NAS then rightly stands in.
	for _ in 1 2 3; do
		cd /
		stop_daemon
		start_daemon
		cd /mnt/train/samples || return
		eventually index_is_loaded
		later=$(reads checksums)
		grep -q 'is stalled' "$log" || break
	done
	same 0 "$later"
	(($(blocks '.disks[0].read_bytes') >= 3 << 20))

	echo changed | dd of=shard bs=1 seek=2000000 conv=notrunc status=none
	echo 3 >/proc/sys/vm/drop_caches
	cmp shard /mnt/direct/samples/shard
	same changed "$(dd if=shard bs=1 skip=2000000 count=7 status=none)"
}
