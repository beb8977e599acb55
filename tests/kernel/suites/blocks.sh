# shellcheck shell=bash disable=SC2154 # case.sh sets $log
# The block cache, under a kernel whose own caches are dropped before each epoch.
# UML

. tests/kernel/lib/calls.sh
. tests/kernel/lib/written.sh

blocks() { status --json | jq ".cache.blocks | $1"; }

index_is_loaded() { [[ $(blocks '.disks[0].state') == '"up"' ]]; }

checksums() {
	drop_caches
	cksum ./* >/run/checksums
	cmp /run/expected-checksums /run/checksums
}

test_written_files_are_kept() {
	configure
	mount_both
	check_written_files
}

test_a_model_in_shuffled_runs_is_fetched_once() {
	local load='import mmap, sys, zlib
with open(sys.argv[1], "rb") as file:
    pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
print([zlib.crc32(pages[run << 21 : (run + 1) << 21]) for run in (5, 1, 8, 3, 0, 6, 2, 7, 4)])'

	configure
	mount_both
	random_file /mnt/direct/model 18
	stat /mnt/train/model >/dev/null
	sleep 1.1
	same "$(python3 -c "$load" /mnt/direct/model)" "$(python3 -c "$load" /mnt/train/model)"
	(($(status --json | jq '[.exports[].links[].bytes_read] | add') < 19 << 20))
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
	first=$(read_calls checksums)
	((first > 0))
	same 0 "$(read_calls checksums)"

	# A busy machine can make the disk seem stalled, and reads then correctly go to the NAS.
	for _ in 1 2 3; do
		cd /
		stop_daemon
		start_daemon
		cd /mnt/train/samples || return
		eventually index_is_loaded
		later=$(read_calls checksums)
		grep -q 'is stalled' "$log" || break
	done
	same 0 "$later"
	(($(blocks '.disks[0].read_bytes') >= 3 << 20))

	echo changed | dd of=shard bs=1 seek=2000000 conv=notrunc status=none
	drop_caches
	cmp shard /mnt/direct/samples/shard
	same changed "$(dd if=shard bs=1 skip=2000000 count=7 status=none)"
}
