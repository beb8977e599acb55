# shellcheck shell=bash
# Locks on Linux's nfsd that are held for longer than the connection to its lockd.
# UML
# SLOW

. tests/kernel/lib/hosts.sh
. tests/kernel/lib/locking.sh

set_up() { start_nas 12; }

only_nfs_is_connected() { [[ -z $(ss -Htn state established dst "$1" 'dport != :2049') ]]; }

status_has() { status --json | jq -e "$1" >/dev/null; }

# The restart also gives lockd another port.
test_a_lock_needs_no_connection_and_is_reclaimed_without_one() {
	end_grace 12
	mount_with_locks '[export /data]' 'servers = 198.19.12.2'
	mount -t nfs -o vers=3 198.19.12.2:/data /mnt/direct
	exec 4>/mnt/train/idle
	flock 4
	eventually only_nfs_is_connected 198.19.12.2
	on_nas 12 'rpc.nfsd 0; rpc.nfsd --no-nfs-version 4 4'
	eventually status_has '.nas_locks.reclaimed == 1'
	end_grace 12
	exits 75 flock --nonblock --conflict-exit-code 75 /mnt/direct/idle true
	exec 4>&-
	flock --nonblock /mnt/direct/idle true
	status_has '.nas_locks.lost == 0'
}
