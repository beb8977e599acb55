# shellcheck shell=bash
# In a guest that is the NAS: Linux's nfsd exports /dev/vda as /data until the power is cut.
set -euo pipefail

grep -q ' job=' /proc/cmdline || { echo "Run this through scripts/soak." >&2 && exit 2; }

modprobe -a nfsd ext4 crc32c_generic
mkdir -p /data
mount -t ext4 /dev/vda /data
mount -t tmpfs nfs /var/lib/nfs
touch /var/lib/nfs/{etab,rmtab}
mount -t nfsd nfsd /proc/fs/nfsd
rpcbind
exportfs -i -o rw,fsid=7,no_root_squash,no_subtree_check 198.18.0.0/16:/data
rpc.mountd --no-nfs-version 4
rpc.nfsd --no-nfs-version 4 8
echo ready >/dev/ttyS2
sleep infinity
