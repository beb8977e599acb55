# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# Linux's own nfsd as the NAS. Two of them run in the guest, in namespaces of their own.

. tests/kernel/lib/compare.sh

# start_nas N: exports /data with fsid 7, on 198.19.N.2 and 198.19.N.3.
# It is ext4, as the directory cookies of tmpfs shift when a name is removed.
start_nas() {
	mkfs.ext4 -q -b 4096 -I 256 "/dev/ram$1"
	ip netns add "nas$1"
	ip link add "nas$1" type veth peer name eth0 netns "nas$1"
	ip addr add "198.19.$1.1/24" dev "nas$1"
	ip link set "nas$1" up
	ip netns exec "nas$1" bash -e <<-NAS
		ip link set lo up
		ip link set eth0 up
		ip addr add 198.19.$1.2/24 dev eth0
		ip addr add 198.19.$1.3/24 dev eth0
		for folder in /run /var/lib/nfs; do mount -t tmpfs nas \$folder; done
		mount /dev/ram$1 /data
		mkdir /run/rpcbind
		touch /var/lib/nfs/{etab,rmtab}
		mount -t nfsd nfsd /proc/fs/nfsd
		rpcbind
		exportfs -i -o rw,fsid=7,no_root_squash,no_subtree_check 198.19.$1.0/24:/data
		rpc.mountd --no-nfs-version 4
		rpc.nfsd --no-nfs-version 4 4
	NAS
}

set_up() {
	modprobe nfsd
	modprobe brd rd_nr=3 rd_size=131072
	mkdir -p /data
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
