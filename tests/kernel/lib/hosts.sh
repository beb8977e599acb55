# shellcheck shell=bash
# Further hosts within the guest, as namespaces.

# start_host N [INODE-SIZE] <SCRIPT: runs the script on a new host at 198.19.N.2 and 198.19.N.3, with
# a /data. That is ext4, as the directory cookies of tmpfs shift when a name is removed. With inodes
# of 128 bytes, its times are whole seconds. Suites share a guest, so each needs numbers of its own.
# There are only eight disks, and hosts from 8 on get a tmpfs.
start_host() {
	local disk=/dev/ram$1

	modprobe nfsd
	modprobe brd rd_nr=8 rd_size=131072
	mkdir -p /data
	if (($1 < 8)); then mkfs.ext4 -q -b 4096 -I "${2:-256}" "$disk"; else disk='-t tmpfs data'; fi
	ip netns add "nas$1"
	ip link add "nas$1" type veth peer name eth0 netns "nas$1"
	ip addr add "198.19.$1.1/24" dev "nas$1"
	ip link set "nas$1" up
	ip netns exec "nas$1" bash -e <<-NAS
		ip link set lo up
		ip link set eth0 up
		ip addr add 198.19.$1.2/24 dev eth0
		ip addr add 198.19.$1.3/24 dev eth0
		for directory in /run /var/lib/nfs; do mount -t tmpfs nas \$directory; done
		mount $disk /data
		mkdir /run/rpcbind
		rpcbind
		$(cat)
	NAS
}

# start_nas N [INODE-SIZE]: exports /data with fsid 7. It trusts the groups that a call names,
# unless MOUNTD_OPTIONS has --manage-gids.
start_nas() {
	start_host "$@" <<-NAS
		touch /var/lib/nfs/{etab,rmtab}
		mount -t nfsd nfsd /proc/fs/nfsd
		exportfs -i -o rw,fsid=7,no_root_squash,no_subtree_check 198.19.$1.0/24:/data
		mount --bind /dev/null /etc/nfs.conf # Debian's sets manage-gids
		rpc.mountd --no-nfs-version 4 ${MOUNTD_OPTIONS:-}
		mkdir /var/lib/nfs/sm{,.bak}
		rpc.statd --no-notify
		echo 10 >/proc/fs/nfsd/nfsv4gracetime # which holds up NLM too
		rpc.nfsd --no-nfs-version 4 4
	NAS
}
