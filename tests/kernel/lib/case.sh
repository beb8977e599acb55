# shellcheck shell=bash
# What a case is written with. The proxy's mount is /mnt/train, and a direct one is /mnt/direct.

conf=/run/nfsplus.conf
log=/run/nfsplusd.log
daemon=

# A case also fails if its daemon has crashed, has leaked or does not stop cleanly.
run_case() {
	set -Eeuo pipefail
	shopt -s inherit_errexit
	trap 'echo "${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
	mount -t tmpfs mnt /mnt
	mkdir /mnt/{train,direct,other}
	rm -rf /var/lib/nfsplus /run/nfsplus
	full_speed
	start_rpcbind

	"$@"

	cd /
	umount -a -t nfs
	[[ -z $daemon ]] || stop_daemon
}

fail() {
	echo "$*" >&2
	return 1
}

# note WORD...: a line for the log, even if the case passes.
note() { echo "$*" >&3; }

# same EXPECTED ACTUAL
same() { [[ $1 == "$2" ]] || fail "expected \"$1\", got \"$2\""; }

# exits STATUS COMMAND...
exits() {
	local status=0

	"${@:2}" >/dev/null || status=$?
	((status == $1))
}

# eventually COMMAND...: within 90 s.
eventually() {
	local deadline=$((SECONDS + 90))

	until "$@"; do
		if ((SECONDS >= deadline)); then
			[[ -z $daemon ]] || nfsplus-status -c "$conf" >&2 || true
			fail "gave up waiting for: $*" || return
		fi
		sleep 0.2
	done
}

# As on any host that mounts NFSv3 with locks. mount.nfs starts statd.
start_rpcbind() {
	rm -f /run/rpc.statd.pid
	rpcbind -f 3>&- &
	rpcbind=$!
	disown
	eventually rpcinfo -p 127.0.0.1 >/dev/null 2>&1
}

stop_rpcbind() {
	kill -KILL "$rpcbind"
	eventually exits 1 rpcinfo -p 127.0.0.1 2>/dev/null
}

status() { nfsplus-status -c "$conf" "$@"; }

# configure [LINE...]: the export /data on the lab's four links, then further lines.
configure() {
	printf '%s\n' '[export /data]' 'servers = 198.18.1.2, 198.18.2.2, 198.18.3.2, 198.18.4.2' \
		"$@" >"$conf"
}

# Does not wait for the links.
launch_daemon() {
	: >"$log"
	nfsplusd -c "$conf" 2>>"$log" &
	daemon=$!
	eventually listening_or_dead
	kill -0 "$daemon"
}

start_daemon() {
	launch_daemon
	eventually exits 0 status
}

listening_or_dead() { grep -q 'listening on' "$log" || ! kill -0 "$daemon"; }

stop_daemon() {
	kill -TERM "$daemon"
	wait "$daemon"
	daemon=
}

kill_daemon() {
	kill -KILL "$daemon"
	exits 137 wait "$daemon"
	daemon=
}

# mount_direct [SERVER [FOLDER]]
mount_direct() { mount -t nfs -o vers=3,nolock "${1:-198.18.1.2}:/data" "${2:-/mnt/direct}"; }

# The usual start: the daemon, the bare mount command, and a direct mount to check against.
mount_both() {
	start_daemon
	mount -t nfs localhost:/data /mnt/train
	mount_direct "$@"
}

# slow_down RATE: of all that goes to the lab's NAS.
slow_down() { tc qdisc add dev eth0 root tbf rate "$1" burst 64k limit 64m; }

full_speed() { tc qdisc del dev eth0 root 2>/dev/null || true; }

# has_sent BYTES: since slow_down.
has_sent() { (($(tc -s qdisc show dev eth0 | awk '$1 == "Sent" { print $2 }') >= $1)); }

# random_file PATH MEBIBYTES
random_file() { dd if=/dev/urandom of="$1" bs=1M count="$2" status=none; }
