# shellcheck shell=bash
# Starts and stops the demo's daemon, with the nfsplus.conf of the current directory.

daemon=

all_links_up() { nfsplus-status -c nfsplus.conf >/dev/null 2>&1; }

# wait_for COMPLAINT COMMAND: waits until COMMAND succeeds, while the daemon runs.
wait_for() {
	local deadline=$((SECONDS + 30))

	until "$2"; do
		if ((SECONDS > deadline)) || ! kill -0 "$daemon" 2>/dev/null; then
			echo "$1. The daemon said:" >&2
			tail -n 20 nfsplusd.log >&2
			return 1
		fi
		sleep 0.1
	done
}

wait_for_links() { wait_for "The links did not come up" all_links_up; }

# start_daemon WRAPPER...: in a session of its own, so that Ctrl-C does not stop it before umount.
start_daemon() {
	setsid "$@" nfsplusd -c nfsplus.conf </dev/null >nfsplusd.log 2>&1 &
	daemon=$!
	wait_for_links
}

stop_daemon() {
	[[ -n $daemon ]] || return 0
	kill -TERM "$daemon" 2>/dev/null || true
	wait "$daemon" || true
	daemon=
}
