# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $daemon
# The daemon makes the kernel revalidate what has changed. The mounts trust their caches for an
# hour, so nothing else could show a change. The NAS is Linux's nfsd, and /mnt/direct changes it.
# UML

. tests/kernel/lib/hosts.sh
. tests/kernel/lib/calls.sh

python=(/usr/bin/python3 -IS)
nas=198.19.21.2
trusting=nolock,nocto,actimeo=3600

set_up() {
	start_host 21 <<-NAS
		touch /var/lib/nfs/{etab,rmtab}
		mount -t nfsd nfsd /proc/fs/nfsd
		mkdir -m 777 /data/open /data/squashed /data/checked
		mount -t tmpfs -o mode=777 squashed /data/squashed
		mount -t tmpfs -o mode=777 checked /data/checked
		exportfs -i -o rw,fsid=9,root_squash,subtree_check 198.19.21.0/24:/data/checked
		exportfs -i -o rw,fsid=7,no_root_squash,no_subtree_check 198.19.21.0/24:/data
		exportfs -i -o rw,fsid=8,root_squash,no_subtree_check 198.19.21.0/24:/data/squashed
		rpc.mountd --no-nfs-version 4
		rpc.nfsd --no-nfs-version 4 4
	NAS
}

# begin NAME [LINE...]: a new directory is $direct on the direct mount and $proxied through the
# daemon, whose conf file gets these further lines.
begin() {
	direct=/mnt/direct/open/$1 proxied=/mnt/train/open/$1
	printf '%s\n' '[export /data]' "servers = $nas" 'ttl = forever' 'dir_ttl = forever' \
		"${@:2}" >"$conf"
	start_daemon
	mount_direct $nas
	mkdir "$direct"
}

mount_proxied() { mount -t nfs -o "$trusting" localhost:/data /mnt/train; }

refresh() { nfsplus -c "$conf" refresh "$@"; }

counter() { { status --json || true; } | jq -r ".kernel_cache.$1"; }

# reads EXPECTED FILE...: starts no process.
reads() {
	local file word words=()

	for file in "${@:2}"; do
		word=absent
		[[ ! -e $file ]] || read -r word <"$file"
		words+=("$word")
	done
	[[ ${words[*]} == "$1" ]]
}

# write WORD FILE...
write() {
	local file

	for file in "${@:2}"; do echo "$1" >"$file"; done
}

is_following() { status --json | jq -e '.cluster.invalidation[0].state == "following"' >/dev/null; }

test_another_hosts_changes_reach_programs() {
	local other there=/mnt/other/open/hosts names=(written removed renamed moved created) before

	redis-server --bind 127.0.0.1 --save '' --dir /run >/run/redis.log &
	(umask 077 && openssl rand -hex 32 >/run/cluster.key)
	begin hosts 'cluster_name = data' '[cluster]' 'servers = 127.0.0.1' \
		'key_file = /run/cluster.key' 'timeout = 5s'
	rm -rf /run/other
	printf '%s\n' '[proxy]' 'port = 394' 'rpcbind = no' 'control = /run/other.sock' \
		'state_dir = /run/other' | cat "$conf" - >/run/other.conf
	nfsplusd -c /run/other.conf &
	other=$!
	eventually is_following
	conf=/run/other.conf eventually is_following
	mkdir "$direct/unseen" /mnt/stock
	write old "$direct"/{written,removed,renamed,held,unseen/file}
	mount_proxied
	mount -t nfs -o nolock,port=394,mountport=394 localhost:/data /mnt/other
	mount -t nfs -o "vers=3,$trusting" $nas:/data /mnt/stock

	reads 'old old old absent absent' "${names[@]/#//mnt/stock/open/hosts/}"
	reads 'old old old absent absent' "${names[@]/#/$proxied/}"
	exec {held}<"$proxied/held"
	reads old "/proc/self/fd/$held"
	write new "$there"/{written,created}
	rm "$there/removed"
	mv "$there/renamed" "$there/moved"
	mv "$there/held" "$there/unseen/held"
	write new "$there/unseen/held"
	eventually reads 'new absent absent old new' "${names[@]/#/$proxied/}"
	eventually reads new "/proc/self/fd/$held"
	exec {held}<&-
	reads 'old old old absent absent' "${names[@]/#//mnt/stock/open/hosts/}"

	# Events come in order, so the last change shows that the others were dealt with.
	eventually counter_is waiting 0
	before=$(counter revalidated)
	write new "$there"/unseen/{file,{1..20}}
	write last "$there/written"
	eventually reads last "$proxied/written"
	(($(counter revalidated) - before < 10))
	counter_is failed 0

	umount /mnt/other
	kill -TERM "$other"
	wait "$other"
}

counter_is() { [[ $(counter "$1") == "$2" ]]; }

test_a_refresh_returns_when_programs_see_the_change() {
	begin refresh
	mkdir -p "$direct"/{tree/deep,sibling,single} /mnt/sub
	write old "$direct"/{tree/{listed,deep/file},sibling/file,single/{file,removed,mapped}}
	mount_proxied
	# Other options give this mount a superblock, and so caches, of its own.
	mount -t nfs -o "$trusting,rsize=65536" localhost:/data/open/refresh/tree /mnt/sub
	cd "$proxied" || return
	same 4 "$(find tree -name listed -printf %s)"
	reads 'old absent old absent' {tree,/mnt/sub}/deep/{file,new}
	reads 'old old old absent' sibling/file single/{file,removed,new}

	write newer "$direct"/{tree/{listed,deep/{file,new}},sibling/file,single/{file,new}}
	rm "$direct/single/removed"
	reads 'old absent' tree/deep/{file,new}
	refresh tree
	reads 'newer newer newer newer' {tree,/mnt/sub}/deep/{file,new}
	same 6 "$(stat -c %s tree/listed)"
	reads old sibling/file

	refresh single/removed
	reads 'absent newer' single/{removed,new}
	refresh single/file
	reads newer single/file
	nfsplus -c "$conf" drop sibling
	reads newer sibling/file

	"${python[@]}" - "$direct/single/mapped" "$conf" <<-'PYTHON'
		import mmap, os, subprocess, sys

		held = os.open("single/mapped", os.O_RDONLY)
		mapped = mmap.mmap(held, 3, prot=mmap.PROT_READ)
		assert mapped[:] == b"old"
		with open(sys.argv[1], "r+") as file:
		    file.write("new")
		subprocess.run(["nfsplus", "-c", sys.argv[2], "refresh", "single/mapped"], check=True)
		assert os.pread(held, 3, 0) == b"new" and mapped[:] == b"new"
	PYTHON
	counter_is failed 0

	# Directories above this mount were revalidated too; see kernel_cache_refuses().
	umount /mnt/sub
	same '' "$(dmesg | grep 'Busy inodes' || true)"
}

as_owner() { setpriv --reuid 1501 --regid 1501 --clear-groups "$@"; }

# The mount is of a second file system, whose root only its owner may search.
test_files_that_root_may_not_reach() {
	begin squashed
	mount_proxied
	mount.nfs $nas:/data/squashed /mnt/other -o vers=3,nolock
	as_owner mkdir -m 700 /mnt/other/home{,/private}
	as_owner sh -c 'echo old >/mnt/other/home/private/file'
	mkdir /mnt/home
	mount -t nfs -o "$trusting" localhost:/data/squashed/home /mnt/home
	exits 2 ls /mnt/home/private
	same old "$(as_owner cat /mnt/home/private/file)"

	as_owner sh -c 'echo new >/mnt/other/home/private/file'
	same old "$(as_owner cat /mnt/home/private/file)"
	as_owner nfsplus -c "$conf" refresh /mnt/home/private
	same new "$(as_owner cat /mnt/home/private/file)"
	counter_is failed 0
}

# With subtree_check, a handle is stale for a caller that may not search the directories above it.
test_a_file_that_is_stale_only_for_root_stays_usable() {
	printf '%s\n' '[export /data/checked]' "servers = $nas" 'ttl = forever' >"$conf"
	start_daemon
	mount -t nfs -o "$trusting" localhost:/data/checked /mnt/train
	mount.nfs $nas:/data/checked /mnt/other -o vers=3,nolock
	as_owner mkdir -m 700 /mnt/other/private
	as_owner sh -c 'echo old | tee /mnt/other/private/read >/mnt/other/private/appended'

	as_owner "${python[@]}" - "$conf" <<-'PYTHON'
		import os, subprocess, sys

		read = os.open("/mnt/train/private/read", os.O_RDONLY)
		appended = os.open("/mnt/train/private/appended", os.O_WRONLY | os.O_APPEND)
		assert os.pread(read, 3, 0) == b"old"
		os.write(appended, b"one\n")
		with open("/mnt/other/private/read", "r+") as file:
		    file.write("new")
		subprocess.run(["nfsplus", "-c", sys.argv[1], "refresh", "/mnt/train"], check=True)
		assert os.pread(read, 3, 0) == b"new"
		os.write(appended, b"two\n")
		os.close(appended)
	PYTHON
	same 'old one two' "$(as_owner xargs -a /mnt/other/private/appended)"
	counter_is failed 0
}

counter_exceeds() { (($(counter "$1") > $2)); }

find_helper() { helper=$(pgrep -x -P "$daemon" nfsplus-kernel); }

helper_is_on_the_mount() { find_helper && [[ $(readlink "/proc/$helper/cwd") == /mnt/train ]]; }

has_ended() { ! readlink "/proc/$1/cwd" >/dev/null; }

# hang_helper WORD: changes $proxied/file, and cuts the NAS off just before the helper gets to it.
# The first refresh starts the helper.
hang_helper() {
	: <"$proxied/file"
	refresh "$proxied/file"
	eventually find_helper
	kill -STOP "$helper"
	write "$1" "$direct/file"
	nfsplus -c "$conf" refresh "$proxied" &
	eventually counter_exceeds waiting 3 # the file, and the three directories above it
	filter_input "-s $nas -j DROP"
	kill -CONT "$helper"
	eventually helper_is_on_the_mount
}

# The link must count as up throughout, or the daemon would not let the helper try.
test_a_helper_that_hangs_holds_nothing_up() {
	local helper

	begin hang 'link_timeout = 60s'
	write old "$direct/file"
	mount_proxied

	hang_helper retried
	eventually counter_exceeds timeouts 0
	filter_input
	eventually reads retried "$proxied/file"

	hang_helper killed
	kill_daemon
	launch_daemon
	eventually has_ended "$helper"
	filter_input
	eventually exits 0 status
	refresh "$proxied/file"
	reads killed "$proxied/file"

	hang_helper unmounted
	umount -c /mnt/train
	filter_input
	mount_proxied

	hang_helper stopped
	stop_daemon
	eventually has_ended "$helper"
	filter_input
	start_daemon
}

# The mount could otherwise get the helper's dentry as its root; see kernel_cache_delays().
test_a_directory_is_not_mounted_while_the_helper_opens_it() {
	local helper

	begin mounting
	write old "$direct/file"
	mkdir /mnt/sub
	mount_proxied
	reads old "$proxied/file"
	refresh "$proxied/file"
	eventually find_helper
	kill -STOP "$helper"
	write new "$direct/file"
	refresh "$proxied/file" # gives up waiting, and leaves the helper a batch with the directory

	mount -t nfs -o "$trusting" localhost:/data/open/mounting /mnt/sub
	has_ended "$helper"
	eventually reads new /mnt/sub/file
}

helper_waits_for_the_mount() { find_helper && grep -q quotactl_fd "/proc/$helper/stack"; }

calls_are_dropped() { (($(matched_bytes | tail -n 1) > 0)); }

# A mount sends FSINFO twice, the second time with the superblock locked. That call is held up until
# the helper has the directory in its batch, so that each then waits for the other.
test_the_helper_waits_for_a_mount_that_stalls() {
	local helper mounting fsinfo="-i lo -p tcp -m u32 --u32 $payload@16=100003&&$payload@24=19"
	local mount=(mount -t nfs -o "$trusting,nconnect=1")

	begin stalled
	write old "$direct/file"
	mkdir /mnt/sub
	"${mount[@]}" localhost:/data /mnt/train
	reads old "$proxied/file"

	filter_input "$fsinfo -m limit --limit 1/hour --limit-burst 1 -j ACCEPT" "$fsinfo -j DROP"
	"${mount[@]}" localhost:/data/open/stalled /mnt/sub &
	mounting=$!
	eventually calls_are_dropped
	pause 1 # for which the daemon keeps the helper off the directory in any case
	write new "$direct/file"
	refresh "$proxied/file" &
	eventually helper_waits_for_the_mount
	filter_input
	wait "$mounting"
	eventually has_ended "$helper"
	eventually reads 'new new' {"$proxied",/mnt/sub}/file
}

# Only the daemon that serves a mount can keep its helper from harming it.
test_a_mount_without_a_port_is_left_to_its_own_daemon() {
	local other

	printf '%s\n' '[export /data]' "servers = $nas" >"$conf"
	start_daemon
	rm -rf /run/other
	printf '%s\n' '[proxy]' 'port = 394' 'control = /run/other.sock' 'state_dir = /run/other' |
		cat "$conf" - >/run/other.conf
	nfsplusd -c /run/other.conf &
	other=$!
	conf=/run/other.conf eventually exits 0 status
	mount_direct $nas
	write old /mnt/direct/open/portless
	mount -i -t nfs -o "vers=3,addr=127.0.0.1,$trusting" localhost:/data /mnt/train
	mount -t nfs -o "$trusting,port=394,mountport=394" localhost:/data /mnt/other
	reads 'old old' /mnt/{train,other}/open/portless

	write newer /mnt/direct/open/portless
	conf=/run/other.conf refresh /mnt/other/open/portless
	reads 'old newer' /mnt/{train,other}/open/portless
	refresh /mnt/train/open/portless
	reads newer /mnt/train/open/portless

	umount /mnt/other
	kill -TERM "$other"
	wait "$other"
}
