# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# What paths mount, and exports that change, on Linux's nfsd beside a direct mount.
# UML
# ON_DEMAND=changes_under_open_files
# ON_DEMAND=one_section_for_a_whole_nas

. tests/kernel/lib/hosts.sh

nas=198.19.7.2
writable=rw,no_root_squash,no_subtree_check

# on_nas <SCRIPT: runs it on the NAS, where it can call `share PATH OPTIONS` and `unshare_path PATH`.
on_nas() {
	nsenter -t "$(pgrep -nx rpc.mountd)" -n -m bash -e 5>&- 6>&- <<-NAS
		share() { exportfs -i -o "\$2" "198.19.7.0/24:\$1"; }
		unshare_path() { exportfs -u "198.19.7.0/24:\$1"; }
		$(cat)
	NAS
}

# begin [LINE...]: the lines go at the end of the conf file.
begin() {
	start_nas 7
	printf '%s\n' '[export /data]' 'servers = 198.19.7.2-3' "$@" >"$conf"
}

# Leaves the NAS's addresses and disk to other suites.
end() {
	umount -a -t nfs
	on_nas <<<'rpc.nfsd 0; exportfs -ua; exportfs -f; umount -Rl /data'
	ip link del nas7
	ip netns del nas7
}

# outcome COMMAND...: prints its output and errors, without the paths in them.
outcome() {
	{ timeout -s KILL 30 "$@" 2>&1 || (($? != 137)) || echo "it hangs, in process $BASHPID"; } |
		sed 's,.*: ,,; s, while mounting.*,,'
}

mount_options=vers=3,nolock,retry=0

# mounts PATH EXPECTED: both mounts of the path list this, or fail with it.
mounts() {
	local host

	for host in "$nas" localhost; do
		same "$2" "$(outcome sh -c "mount -t nfs -o $mount_options $host:$1 /mnt/other &&
			ls /mnt/other && umount /mnt/other")"
	done
}

mount_pair() {
	mount -t nfs -o "$mount_options" "$nas:$1" /mnt/direct
	mount -t nfs -o "$mount_options" "localhost:$1" /mnt/train
}

# both EXPECTED SCRIPT: runs it with each mount as $1.
both() {
	local mount

	for mount in /mnt/direct /mnt/train; do
		same "$1" "$(outcome sh -c "$2" sh "$mount")"
	done
}

# shellcheck disable=SC2016 # for the shell in `both`
test_nested_exports_and_a_changed_fsid() {
	local denied='access denied by server'

	begin '[rule child]' 'path = /data/child' 'ttl = forever' 'dir_ttl = forever' \
		'[export /narrow]' 'servers = 198.19.7.2' 'path = /data/frozen/narrow'
	on_nas <<-NAS
		cd /data
		mkdir -p child unexported frozen/narrow private/open /run/outside
		touch {child,unexported}/hidden private/open/inside frozen/gold /run/outside/far
		chmod 700 private
		for directory in child unexported; do mount -t tmpfs none \$directory; done
		echo old >child/sample
		ln -s /data/child absolute
		ln -s ../run/outside out
		ln -s .. frozen/narrow/up
		share /data rw,root_squash,no_subtree_check,fsid=7
		share /data/child $writable,fsid=8
		share /data/frozen ro,no_root_squash,no_subtree_check,fsid=9
		share /run/outside $writable,fsid=10
	NAS
	start_daemon
	mounts /data/unexported "$denied"
	mounts /data/private/open inside
	mounts /data/absolute sample
	mounts /data/out far
	same "$denied" "$(outcome mount -t nfs -o $mount_options localhost:/narrow/up /mnt/other)"

	mount_pair /data/frozen
	both 'Read-only file system' 'touch $1/new'
	umount /mnt/{direct,train}

	mount_pair /data/child
	both old 'cat $1/sample'
	on_nas <<<'echo newer >/data/child/sample'
	echo 3 >/proc/sys/vm/drop_caches
	same 4 "$(stat -c %s /mnt/train/sample)"
	nfsplus -c "$conf" refresh /mnt/train/sample
	both newer 'cat $1/sample'
	umount /mnt/{direct,train}

	# No connection breaks.
	mount_pair /data
	on_nas <<<"share /data $writable,fsid=17; exportfs -f"
	both 'Stale file handle' 'cat $1/frozen/gold'
	umount /mnt/{direct,train}
	mount_pair /data
	both '' 'touch $1/new'

	on_nas <<<'unshare_path /data; exportfs -f'
	both 'Stale file handle' 'cat $1/new'
	umount /mnt/{direct,train}
	mounts /data "$denied"
	mounts /data/child sample
	exits 2 status
	end
}

# try_lock_on_nas FILE: prints "taken", or the name of the error.
try_lock_on_nas() {
	on_nas <<-NAS 2>&1 | sed -n '$s/:.*//; $p' || true
		/usr/bin/python3 -ISc 'import fcntl, os
		fcntl.lockf(os.open("$1", os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
		print("taken")'
	NAS
}

has_exports_in_use() { (($(status --json | jq '.exports[0].exports_in_use') == $1)); }

# shellcheck disable=SC2016 # as above
test_one_section_for_a_whole_nas() {
	local denied='access denied by server' name mounting=()

	start_nas 7
	printf '%s\n' '[export /data]' 'servers = 198.19.7.2-3' \
		'[rule b]' 'path = /data/projects/b/sets' 'ttl = 1h' >"$conf"
	on_nas <<-NAS
		unshare_path /data
		mkdir -p /data/projects/{a,b,c,d,late}
		cd /data/projects
		for name in b c late; do mount -t tmpfs none \$name; done
		mkdir b/sets
		for name in a b c d late; do touch \$name/in-\$name; done
		echo old >b/sets/sample
		ln -s sets b/near
		ln -s ../b/sets a/far
		ln -s b link
		share /data/projects/a $writable,fsid=31
		share /data/projects/b $writable,fsid=32
		share /data/projects/c ro,no_subtree_check,fsid=33
		share /data/projects/d $writable,fsid=34
		echo Y >/proc/fs/lockd/nlm_end_grace
	NAS
	start_daemon
	for name in '' /projects /projects/late /absent; do mounts "/data$name" "$denied"; done
	mounts /data/projects/b/near sample
	mounts /data/projects/a/far sample
	mounts /data/projects/link $'in-b\nnear\nsets'
	same "$(showmount -e --no-headers $nas | cut -d' ' -f1 | sort)" \
		"$(showmount -e --no-headers localhost | cut -d' ' -f1)"

	note "several mount at once, and each has its own options and file system"
	for name in a b c; do
		mkdir /mnt/$name
		mount -t nfs localhost:/data/projects/$name /mnt/$name &
		mounting+=($!)
	done
	for name in "${mounting[@]}"; do wait "$name"; done
	same 3 "$(stat -c %d /mnt/{a,b,c} | sort -u | wc -l)"
	same 'Read-only file system' "$(outcome touch /mnt/c/new)"
	mount -t nfs -o $mount_options $nas:/data/projects/b /mnt/direct
	same "$(stat -f -c '%c %l' /mnt/direct)" "$(stat -f -c '%c %l' /mnt/b)"

	note "open files, locks and rules outlast a restart, and an export comes and goes"
	exec 5>/mnt/a/log 6>/mnt/b/log
	flock 6
	echo first >&6
	same old "$(cat /mnt/b/sets/sample)"
	stop_daemon
	start_daemon 5>&- 6>&-
	on_nas <<<"unshare_path /data/projects/d; share /data/projects/late $writable,fsid=35
		exportfs -f; echo newer >/data/projects/b/sets/sample"
	mounts /data/projects/d "$denied"
	mounts /data/projects/late in-late
	echo only >&5
	echo second >&6
	same BlockingIOError "$(try_lock_on_nas /data/projects/b/log)"
	exec 5>&- 6>&-
	same taken "$(try_lock_on_nas /data/projects/b/log)"
	same $'first\nsecond' "$(cat /mnt/direct/log)"
	same only "$(on_nas <<<'cat /data/projects/a/log')"
	echo 3 >/proc/sys/vm/drop_caches
	same 4 "$(stat -c %s /mnt/b/sets/sample)"
	nfsplus -c "$conf" refresh /mnt/b/sets
	same newer "$(cat /mnt/b/sets/sample)"

	cp "$conf" /run/whole.conf
	sed -i 's,^\[export /data\],&\npath = /data/projects,' "$conf"
	nfsplus -c "$conf" reload >/run/reload.txt 2>&1 || true
	file_contains /run/reload.txt 'is mounted on /mnt/a; unmount it first'
	cp /run/whole.conf "$conf"

	note "an unmount that fails forgets nothing, and the first export can go too"
	exec 5</mnt/b/log
	exits 16 umount /mnt/b 2>/dev/null
	umount /mnt/{a,c}
	eventually has_exports_in_use 1
	on_nas <<<'unshare_path /data/projects/a; exportfs -f'
	mounts /data/projects/a "$denied"
	stop_daemon
	start_daemon 5>&-
	same $'first\nsecond' "$(cat <&5)"
	exec 5>&-
	mounts /data/projects/c in-c
	end
}

# shellcheck disable=SC2016 # as above
test_changes_under_open_files() {
	local mount

	begin
	on_nas <<-NAS
		mkdir /data/late
		echo text >/data/file
		unshare_path /data
		share /data $writable
		share /data/late $writable,fsid=20
	NAS
	printf '%s\n' '[export /late]' 'servers = 198.19.7.2-3' 'path = /data/late' >>"$conf"
	start_daemon

	note "fsid= is added, and the old handles still work"
	mount_pair /data
	exec 5>/mnt/direct/direct 6>/mnt/train/proxied
	echo first >&5
	echo first >&6
	on_nas <<<"share /data $writable,fsid=7; exportfs -f"
	mount -t nfs -o "$mount_options" localhost:/data /mnt/other
	eventually grep -q 'has changed on the NAS' "$log"
	same "$(echo second 2>&1 >&5 && outcome sync /mnt/direct/direct)" \
		"$(echo second 2>&1 >&6 && outcome sync /mnt/train/proxied)"
	exec 5>&- 6>&-
	same "$(outcome cat /mnt/direct/file)" "$(outcome cat /mnt/train/file)"
	same "$(cat /mnt/other/direct)" "$(cat /mnt/other/proxied)"
	umount /mnt/{direct,train,other}

	note "a disk is mounted on a path that is exported already"
	mount -t nfs -o "$mount_options" "$nas:/data/late" /mnt/direct
	mount -t nfs -o "$mount_options" localhost:/late /mnt/train
	on_nas <<<'mount -t tmpfs none /data/late; touch /data/late/disk; exportfs -f'
	same "$(outcome cat /mnt/direct/disk)" "$(outcome cat /mnt/train/disk)"
	umount /mnt/{direct,train}
	mount -t nfs -o "$mount_options" localhost:/late /mnt/train
	same disk "$(ls /mnt/train)"
	umount /mnt/train

	note "the fsid changes under locks and unsynced data, and mountd restarts"
	mount -t nfs -o vers=3,nolock "$nas:/data" /mnt/direct
	mount -t nfs localhost:/data /mnt/train
	exec 5>/mnt/direct/direct 6>/mnt/train/proxied
	flock 6
	echo unsynced >&5
	echo unsynced >&6
	on_nas <<<"share /data $writable,fsid=8; exportfs -f; kill $(pgrep -nx rpc.mountd)
		while rpcinfo -t 127.0.0.1 mountd 3; do sleep 0.1; done >/dev/null 2>&1
		rpc.mountd --no-nfs-version 4"
	same "$(outcome sync /dev/fd/5)" "$(outcome sync /dev/fd/6)"
	exec 5>&- 6>&-
	umount /mnt/{direct,train}
	mount -t nfs localhost:/data /mnt/train
	timeout 30 flock /mnt/train/file true
	umount /mnt/train

	note "this host leaves the export list altogether"
	mount_pair /data
	on_nas <<<'exportfs -ua; exportfs -f'
	both 'Permission denied' 'cat $1/file'
	for mount in /mnt/{direct,train}; do timeout 30 umount "$mount"; done
	mounts /data 'access denied by server'
	on_nas <<<"share /data $writable,fsid=8"
	mount_pair /data
	both text 'cat $1/file'
	end
}
