# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# Linux's own nfsd as the NAS. Two of them run in the guest, in namespaces of their own.
# UML

. tests/kernel/lib/calls.sh
. tests/kernel/lib/compare.sh
. tests/kernel/lib/hosts.sh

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

set_up() {
	start_nas 1
	start_nas 2
}

compare() {
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2-3' >"$conf"
	mount_both 198.19.1.2
	same_as_direct "$1"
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
