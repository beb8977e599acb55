# shellcheck shell=bash
# Reads back what was written through /mnt/train, and has /mnt/direct overwrite it as another host.

. tests/kernel/lib/calls.sh

missed_bytes() { status --json | jq .cache.blocks.miss_bytes; }

has_kept() { (($(status --json | jq .cache.blocks.kept_written_bytes) >= $1)); }

# read_back FILE EXPECTED: reads it through the page cache, with O_DIRECT and with mmap.
read_back() {
	drop_caches
	cmp "$1" "$2"
	dd if="$1" iflag=direct bs=1M status=none | cmp - "$2"
	drop_caches
	python3 -IS -c 'import mmap, sys
sys.stdout.buffer.write(mmap.mmap(0, 0, prot=mmap.PROT_READ)[:])' <"$1" | cmp - "$2"
}

check_written_files() {
	local before

	random_file /run/checkpoint 6
	dd if=/run/checkpoint of=/mnt/train/part bs=300k conv=fsync status=none
	chmod 444 /mnt/train/part
	mv /mnt/train/part /mnt/train/checkpoint
	eventually has_kept $((6 << 20))
	before=$(missed_bytes)
	read_back /mnt/train/checkpoint /run/checkpoint
	same "$before" "$(missed_bytes)"
	cmp /mnt/direct/checkpoint /run/checkpoint

	# The other host writes between two of our writes, and then after the last.
	cp /run/checkpoint /mnt/train/shard
	echo theirs | dd of=/mnt/direct/shard conv=notrunc status=none
	echo ours >>/mnt/train/shard
	drop_caches
	read_back /mnt/train/shard /mnt/direct/shard
	echo theirs | dd of=/mnt/direct/checkpoint conv=notrunc status=none
	read_back /mnt/train/checkpoint /mnt/direct/checkpoint
	rm /mnt/train/{checkpoint,shard} /run/checkpoint
}
