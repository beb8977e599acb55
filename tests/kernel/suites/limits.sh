# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# [limit] under a kernel, whose users all share one connection.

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

	setpriv --reuid 1001 --regid 1001 --clear-groups \
		dd of=/mnt/train/throttled bs=1M conv=fsync status=none </run/written &
	writer=$!
	eventually has_been_refused
	cmp /run/sample /mnt/train/sample
	(($(slow bytes) < 9 << 20))
	sed -i 's/64K/4M/' "$conf"
	nfsplus -c "$conf" reload >&2
	wait "$writer"
	cmp /run/written /mnt/direct/throttled
}
