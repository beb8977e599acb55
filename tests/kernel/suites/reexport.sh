# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# Linux's nfsd as a re-export of an NFS mount, with a limit of 64 KiB. Its replies have no
# attributes, and it closes the connection on a WRITE that is too large. The limit applies to every
# nfsd of the kernel, so the suite has a boot to itself.
# GUEST_MB=512
# UML

. tests/kernel/lib/calls.sh
. tests/kernel/lib/hosts.sh

set_up() {
	modprobe nfsd
	mount -t nfsd nfsd /proc/fs/nfsd
	echo 65536 >/proc/fs/nfsd/max_block_size
	start_nas 1
	# Only the new host keeps this mount.
	mount.nfs 198.19.1.2:/data /srv -o vers=3,nolock
	start_host 2 <<-NAS
		touch /var/lib/nfs/{etab,rmtab}
		mount -t nfsd nfsd /proc/fs/nfsd
		mount --bind /srv /data
		exportfs -i -o rw,fsid=8,no_root_squash,no_subtree_check 198.19.2.0/24:/data
		rpc.mountd --no-nfs-version 4
		rpc.nfsd --no-nfs-version 4 4
	NAS
	umount --lazy /srv
}

# transfer_sizes DIRECTORY
transfer_sizes() { findmnt -no OPTIONS "$1" | grep -o '[rw]size=[0-9]*' | xargs; }

read_back() {
	dd if=/mnt/train/file iflag=direct bs=1M count=3 status=none | cmp - /run/expected
}

test_large_calls_and_caching_after_a_restart() {
	printf '%s\n' '[export /data]' 'servers = 198.19.2.2-3' >"$conf"
	mount_both 198.19.2.2
	same 'rsize=65536 wsize=65536' "$(transfer_sizes /mnt/direct)"
	same 'rsize=1048576 wsize=1048576' "$(transfer_sizes /mnt/train)"

	kill_daemon
	start_daemon
	random_file /run/expected 3
	timeout 60 dd if=/run/expected of=/mnt/train/file oflag=direct bs=1M status=none
	cmp /run/expected /mnt/direct/file

	read_back
	pause 2.2 # for the file to settle; nfsd states a time_delta of a second
	read_back
	same 0 "$(read_calls read_back)"

	echo changed | tee /run/expected >/mnt/direct/file
	read_back
}
