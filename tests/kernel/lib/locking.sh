# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# A host whose locks are on the NAS.

# on_nas N SCRIPT: runs it with its own /run, so that it does not register with our rpcbind.
on_nas() {
	ip netns exec "nas$1" sh -ec "mount -t tmpfs run /run; mount -t nfsd nfsd /proc/fs/nfsd; $2"
}

# end_grace N
end_grace() { on_nas "$1" 'echo Y >/proc/fs/lockd/nlm_end_grace'; }

# mount_with_locks LINE...: starts the daemon and mounts /mnt/train, with these lines in the conf
# file. With $local_name, the host gives /data that name, and so has other file handles.
mount_with_locks() {
	printf '%s\n' "$@" >"$conf"
	[[ -z ${local_name:-} ]] || sed -i "s,^path = /data/,path = $local_name/,
		s,^\[export /data\],[export $local_name]\npath = /data," "$conf"
	start_daemon
	mount -t nfs "localhost:${local_name:-/data}" /mnt/train
}
