# shellcheck shell=bash
# What scripts/lab/guest and scripts/lab/uml-guest share, so that a script finds the same machine
# in both.

# check_arguments ARGUMENT...: prints the caller's usage unless they name a script or --prepare.
check_arguments() {
	if [ "${1:-}" != --prepare ] && [ ! -f "${1:-}" ]; then
		sed -n '2,/^set /s/^# \?//p' "$0" >&2
		exit 2
	fi
	if [ "$(uname -m)" != x86_64 ]; then
		echo "${0##*/}: it runs this machine's programs, so this machine must be x86-64" >&2
		exit 2
	fi
}

in_lab() { ip link show link1 >/dev/null 2>&1; }

# Only inside a netlab client host, so that the guest can reach nothing else.
attach_to_lab() {
	ip link show tap0 >/dev/null 2>&1 && return
	ip tuntap add tap0 mode tap
	ip addr add 198.19.0.1/24 dev tap0
	ip link set tap0 up
	echo 1 | tee /proc/sys/net/ipv4/{ip_forward,conf/tap0/route_localnet} >/dev/null
	# What the guest sends to 198.19.1.1 arrives as if a local program had sent it to 127.0.0.1.
	nft 'table ip guest {
		chain leave { type nat hook postrouting priority 100; ip saddr 198.19.0.2 masquerade; }
		chain turn { type nat hook prerouting priority -100; ip daddr 198.19.1.1 dnat to 127.0.0.1; }
		chain enter { type nat hook input priority 100; ct original ip daddr 198.19.1.1 snat to 127.0.0.1; }
	}'
}

# job_prologue DIRECTORY: prints how DIRECTORY/job, which is the guest's process 1, begins.
job_prologue() {
	cat <<-JOB
		# It powers the machine off, so it must never run outside the guest.
		grep -q ' job=$1/job' /proc/cmdline || exit 1
		export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
		stty -onlcr
		ip link set lo up
		printf '127.0.0.1 localhost guest\n::1 localhost\n' >/etc/hosts
		: >/etc/resolv.conf
		hostname guest
		if [ -e /sys/class/net/eth0 ]; then
			ip addr add 198.19.0.2/24 dev eth0
			ip link set eth0 up
			ip route add 198.18.0.0/15 via 198.19.0.1
		fi
		cd ${PWD@Q}
	JOB
}

# exit_as_the_script_did FILE: the guest has written the script's exit status to FILE.
exit_as_the_script_did() {
	local status

	status=$(tr -dc 0-9 <"$1")
	[ -n "$status" ] || { echo "${0##*/}: the script did not finish" >&2 && exit 124; }
	exit "$status"
}
