# shellcheck shell=bash
# Functions for all cases. The proxy's mount is /mnt/train, and a direct one is /mnt/direct.

conf=/run/nfsplus.conf
log=/run/nfsplusd.log
slowed_down=/run/slowed-down # exists from slow_down until full_speed, even across cases
daemon=
daemon_options=()

# A case also fails if its daemon has crashed, has leaked or does not stop cleanly.
run_case() {
	set -Eeuo pipefail
	shopt -s inherit_errexit
	trap 'echo "${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
	mount -t tmpfs mnt /mnt
	mkdir /mnt/{train,direct,other}
	rm -rf /var/lib/nfsplus /run/nfsplus
	[[ ! -e $slowed_down ]] || full_speed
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

# note WORD...: writes a line to the log, even if the case passes.
note() { echo "$*" >&3; }

# same EXPECTED ACTUAL
same() { [[ $1 == "$2" ]] || fail "expected \"$1\", got \"$2\""; }

# exits STATUS COMMAND...
exits() {
	local status=0

	"${@:2}" >/dev/null || status=$?
	((status == $1))
}

# pause SECONDS: sleeps without starting a process, which is costly in a guest.
pause() {
	[[ -p /var/tmp/never-written ]] || mkfifo /var/tmp/never-written || true
	read -rt "$1" <>/var/tmp/never-written || true
}

# eventually COMMAND...: repeats the command until it succeeds, and fails after 90 s. Most commands
# start processes, so a long wait polls less often.
eventually() {
	local deadline=$((SECONDS + 90)) tries=0

	until "$@"; do
		if ((SECONDS >= deadline)); then
			[[ -z $daemon ]] || nfsplus-status -c "$conf" >&2 || true
			fail "gave up waiting for: $*" || return
		fi
		if ((++tries < 10)); then pause 0.2; else pause 0.5; fi
	done
}

# Any host that mounts NFSv3 with locks runs rpcbind. mount.nfs starts statd itself.
start_rpcbind() {
	[[ ! -e /run/rpc.statd.pid ]] || rm /run/rpc.statd.pid
	rpcbind -f 3>&- &
	rpcbind=$!
	disown
	eventually rpcbind_listens
}

# This starts no process, unlike rpcinfo. 006F is port 111, and 0A is the state LISTEN.
rpcbind_listens() { file_contains /proc/net/tcp ':006F 00000000:0000 0A'; }

# file_contains FILE TEXT
file_contains() {
	local content

	read -rd '' content <"$1" || true
	[[ $content == *"$2"* ]]
}

stop_rpcbind() {
	kill -KILL "$rpcbind"
	eventually exits 1 rpcinfo -p 127.0.0.1 2>/dev/null
}

status() { nfsplus-status -c "$conf" "$@"; }

# configure [LINE...]: writes a conf file with the export /data on the lab's four links, and then
# these lines.
configure() {
	printf '%s\n' '[export /data]' 'servers = 198.18.1.2, 198.18.2.2, 198.18.3.2, 198.18.4.2' \
		"$@" >"$conf"
}

# Starts the daemon, and does not wait for its links.
launch_daemon() {
	: >"$log"
	nfsplusd -c "$conf" "${daemon_options[@]}" 2>>"$log" &
	daemon=$!
	eventually listening_or_dead
	kill -0 "$daemon"
}

start_daemon() {
	launch_daemon
	eventually exits 0 status
}

listening_or_dead() { file_contains "$log" 'listening on' || ! kill -0 "$daemon"; }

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

# mount_direct [SERVER [DIRECTORY]]
mount_direct() { mount.nfs "${1:-198.18.1.2}:/data" "${2:-/mnt/direct}" -o vers=3,nolock; }

# Starts the daemon, mounts through it with no options, and makes a direct mount to compare with.
mount_both() {
	start_daemon
	mount -t nfs localhost:/data /mnt/train
	mount_direct "$@"
}

# slow_down RATE: limits all traffic that goes to the lab's NAS.
slow_down() {
	: >"$slowed_down"
	tc qdisc add dev eth0 root tbf rate "$1" burst 64k limit 64m
}

full_speed() {
	tc qdisc del dev eth0 root 2>/dev/null || true
	rm -f "$slowed_down"
}

# has_sent BYTES: whether that much has been sent since slow_down.
has_sent() { (($(tc -s qdisc show dev eth0 | awk '$1 == "Sent" { print $2 }') >= $1)); }

# random_file PATH MEBIBYTES
random_file() { dd if=/dev/urandom of="$1" bs=1M count="$2" status=none; }
