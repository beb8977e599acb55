# shellcheck shell=bash
# Compares the proxy with a direct mount of the same NAS. A suite that sources this gets the cases
# below, and defines "compare TOPIC", which mounts both and calls same_as_direct.

# same_as_direct TOPIC [PROXIED DIRECT]: needs both mounts. Runs that topic of the workload on each,
# and then looks at both trees through the direct mount, to see that the NAS holds the same in each.
same_as_direct() {
	local workload=(/usr/bin/python3 -IS tests/kernel/workload.py "$1")
	local proxied=${2:-/mnt/train} direct=${3:-/mnt/direct}

	"${workload[@]}" "$direct/$1.direct" "$direct/$1.direct" >/run/direct.txt
	"${workload[@]}" "$proxied/$1.proxied" "$direct/$1.proxied" >/run/proxied.txt
	diff -u /run/direct.txt /run/proxied.txt
}

test_data() {
	compare data
}

test_names() {
	compare names
}

test_attributes() {
	compare attributes
}

test_listings() {
	compare listings
}

test_errors() {
	compare errors
}

test_users() {
	compare users
}
