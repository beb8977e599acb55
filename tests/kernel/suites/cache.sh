# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# The metadata cache under a kernel whose own caches are dropped, and commands on mounted paths.
# UML

. tests/kernel/lib/calls.sh

# dataset NAME: makes 4 directories of 25 files and a symbolic link, with ttl = forever.
dataset() {
	local directory file

	configure '[rule dataset]' "path = /data/$1" 'ttl = forever' 'dir_ttl = forever'
	mount_direct
	mkdir -p "/mnt/direct/$1/"{a,b,c,d}
	for directory in "/mnt/direct/$1/"*; do
		for file in {1..25}; do echo "$file" >"$directory/$file"; done
	done
	ln -s a/1 "/mnt/direct/$1/link"
}

mount_proxy() {
	start_daemon
	mount -t nfs localhost:/data /mnt/train
}

# Reads the working directory. The path to it is outside the rule, and would be checked at the NAS.
epoch() {
	drop_caches
	ls -lR >/run/listing
	drop_caches
	cat ./*/* link >/run/contents
}

test_second_epoch_sends_no_metadata_call() {
	local first second stock

	dataset epochs
	mount_proxy
	umount /mnt/direct
	mount -t nfs -o vers=3,nolock,actimeo=3600,nocto 198.18.1.2:/data /mnt/direct
	cd /mnt/direct/epochs || return
	epoch
	stock=$(metadata_calls epoch)
	mv /run/listing /run/expected-listing
	mv /run/contents /run/expected-contents

	cd /mnt/train/epochs || return
	first=$(metadata_calls epoch)
	second=$(metadata_calls epoch)
	note "metadata calls for 100 files: $first in the first epoch, $second in the second;" \
		"$stock in the stock client's second, with actimeo=3600,nocto"
	cmp /run/expected-listing /run/listing
	cmp /run/expected-contents /run/contents
	((first > 0 && stock > 0))
	same 0 "$second"
}

# A READ or an FSSTAT would reach the NAS, and reveal the change early.
test_refresh_by_a_path_under_the_mount() {
	dataset refreshed
	mount_proxy
	cd /mnt/train/refreshed || return
	epoch
	echo longer >/mnt/direct/refreshed/a/1
	touch /mnt/direct/refreshed/b/new
	drop_caches
	same 2 "$(stat -c %s a/1)"
	same 'b/n*' "$(echo b/n*)"

	nfsplus -c "$conf" refresh a/1 /mnt/train/refreshed/b
	drop_caches
	same 7 "$(stat -c %s a/1)"
	same b/new "$(echo b/n*)"
}

test_warm_by_a_path_under_the_mount() {
	dataset warmed
	mount_proxy
	nfsplus -c "$conf" warm --metadata-only /mnt/train/warmed
	cd /mnt/train/warmed || return
	same 0 "$(metadata_calls epoch)"
	same 101 "$(wc -l </run/contents)"
}
