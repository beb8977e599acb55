# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# Linux's own nfsd as the NAS. Two of them run in the guest, in namespaces of their own.
# UML

. tests/kernel/lib/calls.sh
. tests/kernel/lib/compare.sh
. tests/kernel/lib/hosts.sh
. tests/kernel/lib/locking.sh
. tests/kernel/lib/written.sh

# start_nas_without_nfsacl N: nfsd always serves it. So does Ganesha, but by any number that we like.
start_nas_without_nfsacl() {
	cat >/mnt/ganesha.conf <<-CONF
		NFS_CORE_PARAM { Protocols = 3; NFSACL_Program = 100228; Enable_NLM = false;
			Enable_RQUOTA = false; mount_path_pseudo = true; }
		NFSv4 { Graceless = true; RecoveryRoot = /run; }
		EXPORT { Export_Id = 1; Path = /data; Pseudo = /data; Protocols = 3; SecType = sys;
			Access_Type = RW; Squash = No_Root_Squash; FSAL { Name = VFS; } }
	CONF
	start_host "$1" <<<'ganesha.nfsd -f /mnt/ganesha.conf -L /mnt/ganesha.log -p /run/ganesha.pid'
	eventually grep -qs 'SERVER INITIALIZED' /mnt/ganesha.log
}

# start_reexport N M: host M exports /data/one and /data/two, which it has mounted from host N.
# Each of its handles contains one of host N, and has 64 bytes.
start_reexport() {
	local options=rw,no_root_squash,no_subtree_check uuid=-2222-3333-4444-555555555555
	local serve='touch /var/lib/nfs/{etab,rmtab}; mkdir /var/lib/nfs/sm{,.bak} /data/{one,two}
		mount -t nfsd nfsd /proc/fs/nfsd; rpc.mountd --no-nfs-version 4
		rpc.statd --no-notify; echo 10 >/proc/fs/nfsd/nfsv4gracetime
		rpc.nfsd --no-nfs-version 4 4'

	echo 1 >/proc/sys/net/ipv4/ip_forward
	start_host "$1" <<-NAS
		$serve
		ip route add default via 198.19.$1.1
		for name in one two; do mount -t tmpfs tmpfs /data/\$name; done
		exportfs -i -o $options,fsid=1 198.19.$2.0/24:/data/one
		exportfs -i -o $options,fsid=2 198.19.$2.0/24:/data/two
	NAS
	start_host "$2" <<-NAS
		$serve
		ip route add default via 198.19.$2.1
		for name in one two; do mount.nfs {198.19.$1.2:,}/data/\$name -o vers=3,nolock; done
		exportfs -i -o $options,fsid=11111111$uuid 198.19.$2.0/24:/data/one
		exportfs -i -o $options,fsid=66666666$uuid 198.19.$2.0/24:/data/two
	NAS
	end_grace "$2"
}

set_up() {
	start_nas 1
	start_nas 2
	start_reexport 10 11
}

compare() {
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2-3' >"$conf"
	mount_both 198.19.1.2
	same_as_direct "$1"
}

test_written_files_are_trusted() {
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2-3' '[cache]' 'keep_written = trust' >"$conf"
	mount_both 198.19.1.2
	check_written_files
}

test_two_nases_with_equal_fsids_stay_apart() {
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2' \
		'[export /other]' 'servers = 198.19.2.2' 'path = /data' >"$conf"
	mount_both 198.19.1.2
	mount -t nfs localhost:/other /mnt/other
	mkdir /mnt/direct2
	mount_direct 198.19.2.2 /mnt/direct2
	same "$(stat -c %i /mnt/direct)" "$(stat -c %i /mnt/direct2)"

	[[ $(stat -c %d /mnt/train) != "$(stat -c %d /mnt/other)" ]] ||
		fail "the kernel takes the two exports for one file system"
	echo first >/mnt/train/twin
	echo second >/mnt/other/twin
	same 'first second' "$(cat /mnt/{direct,direct2}/twin | xargs)"

	kill_daemon
	printf '%s\n' '[export /other]' 'servers = 198.19.2.2' 'path = /data' \
		'[export /data]' 'servers = 198.19.1.2' >"$conf"
	start_daemon
	same first "$(dd if=/mnt/train/twin iflag=direct status=none)"
	same second "$(dd if=/mnt/other/twin iflag=direct status=none)"
}

test_three_exports_with_handles_of_64_bytes() {
	mount_with_locks '[export /data]' 'servers = 198.19.11.2-3' 'path = /data/one' \
		'[export /other]' 'servers = 198.19.11.2-3' 'path = /data/two' \
		'[export /readonly]' 'servers = 198.19.11.2-3' 'path = /data/two' 'read_only = yes'
	mkdir /mnt/readonly
	mount -t nfs localhost:/other /mnt/other
	mount -t nfs localhost:/readonly /mnt/readonly
	mount.nfs 198.19.11.2:/data/two /mnt/direct -o vers=3,nolock
	echo one >/mnt/train/file
	mkdir /mnt/other/{from,to}
	echo two >/mnt/other/from/file
	mv /mnt/other/{from,to}/file
	ln /mnt/other/{to/,}file
	same 'one two two two' "$(cat /mnt/{train,other,readonly,direct}/file | xargs)"
	same "$(cd /mnt/direct && ls -liR)" "$(cd /mnt/other && ls -liR)"
	same '[64,null] [0,1] [0,1]' "$(jq -cs 'sort_by(.name)[] | [.bare_size,
		(.templates | if . then length else . end)]' /var/lib/nfsplus/exports/*.json | xargs)"

	exec 4>>/mnt/other/file 5</mnt/readonly/file
	flock 4
	kill_daemon
	start_daemon 4>&- 5<&-
	echo more >&4
	exits 75 flock --shared --nonblock --conflict-exit-code 75 5
	exec 4>&-
	flock --shared --timeout 30 5
	same 'two more' "$(xargs <&5)"
	exec 5<&-
	exits 1 touch /mnt/readonly/file
	exits 0 status
}

# The kernel gives up ACLs on the one, and must keep them on the other.
test_acls_and_an_export_without() {
	start_nas_without_nfsacl 3
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2-3' \
		'[export /other]' 'servers = 198.19.3.2' 'path = /data' >"$conf"
	mount_both 198.19.1.2
	mount -t nfs localhost:/other /mnt/other
	mkdir /mnt/direct2
	mount_direct 198.19.3.2 /mnt/direct2
	same_as_direct no_acls /mnt/other /mnt/direct2
	same_as_direct acls
	exits 0 status
}

list_acls() {
	drop_caches
	{ ls -lR && getfacl -Rn .; } >"$1"
}

test_cached_acls_cost_the_nas_nothing() {
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2' \
		'[rule opened]' 'path = /data/opened' 'ttl = forever' 'dir_ttl = forever' >"$conf"
	mount_both 198.19.1.2
	mkdir -p /mnt/direct/opened/{plain,shared}
	cd /mnt/direct/opened || return
	setfacl -m u:1001:rx,d:g:2001:r shared
	touch {plain,shared}/{1..5}
	chown 1002:2002 {plain,shared}/5
	list_acls /run/expected
	grep -q '^-.*+ ' /run/expected

	nfsplus -c "$conf" warm --metadata-only /mnt/train/opened
	cd /mnt/train/opened || return
	same 0 "$(metadata_calls list_acls /run/warmed)"
	stop_daemon
	cd / || return
	start_daemon
	eventually grep -q 'the metadata cache' "$log"
	cd /mnt/train/opened || return
	same 0 "$(metadata_calls list_acls /run/restarted)"
	diff -u /run/expected /run/warmed
	diff -u /run/expected /run/restarted

	setfacl -m u:1003:r /mnt/direct/opened/plain/1
	nfsplus -c "$conf" refresh plain
	drop_caches
	getfacl -n plain/1 | grep -x user:1003:r--
}
