# shellcheck shell=bash disable=SC2154 # case.sh and faults.sh set the variables
# Two NFS-Ganeshas over one directory, with their default caches.
# TWO_NODES
# SLOW

. tests/kernel/lib/faults.sh

# The direct mount of the first node gets a directory of its own, to show what is right.
begin_with_caches() {
	lab restore
	lab caches on
	trap 'lab restore; lab caches off' EXIT
	begin "$two_nodes"
	mount_direct
	direct=/mnt/direct/direct$SRANDOM
	mkdir "$direct"
}

# as_direct FUNCTION: it prints the same under both mounts.
as_direct() {
	(cd "$direct" && "$1") >/run/direct 2>&1
	(cd "$here" && "$1") 2>&1 | diff -U 0 /run/direct -
}

is_noticed() { status --json | jq -e '.exports[0].incoherent' >/dev/null; }

append_and_stat() {
	local round

	for round in {1..30}; do
		echo "$round" >>log
		stat --cached=never -c %s log
		tail -n 1 log
	done
}

# The kernel's cached names are dropped, so that each step asks the NAS.
change_names() {
	local round

	for round in {1..12}; do
		echo "$round" >tmp && mv tmp "file$((round % 3))"
		mkdir "directory$round" && ln -f "file$((round % 3))" link
		((round % 2)) || rmdir "directory$round"
		chmod "6$((round % 8))0" link
		echo 2 >/proc/sys/vm/drop_caches
		cat file* link
		stat -c '%n %h %a' -- *
		[[ ! -e tmp ]] || echo 'tmp is still there'
	done
}

test_append_and_stat() {
	begin_with_caches
	as_direct append_and_stat
	is_noticed
}

test_create_and_open() {
	begin_with_caches
	as_direct change_names
	is_noticed
}

test_restart_and_lost_node() {
	local node

	begin_with_caches
	as_direct append_and_stat
	kill_daemon
	start_daemon
	is_noticed
	as_direct append_and_stat
	for node in 1 2; do
		(cd "$direct" && append_and_stat) >/run/direct
		lab kill "$node"
		(cd "$here" && append_and_stat) | diff -U 0 /run/direct -
		lab start "$node"
		eventually links_are_up
	done
	as_direct append_and_stat
}
