# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# Writers under the faults of a lab of two nodes, for a suite with a line "# TWO_NODES". The first
# node has links 1 and 2, and the second has links 3 and 4. Every setting but servers is the default.

# shellcheck disable=SC2034 # the suites use them
{
	one_node='198.18.1.2+198.18.2.2'
	two_nodes='198.18.1.2+198.18.2.2, 198.18.3.2+198.18.4.2'
	four_addresses='198.18.1.2, 198.18.2.2, 198.18.3.2, 198.18.4.2'
	SETATTR=2 WRITE=7 CREATE=8 MKDIR=9 REMOVE=12 RENAME=14
}

python=(/usr/bin/python3 -IS)
control=/mnt/control
writers=()

# lab ARGUMENT...: runs netlab outside the guest. "lab tree DIRECTORY" lists the NAS's disk.
lab() {
	local server lines

	exec {server}<>/dev/tcp/198.19.0.1/2949
	echo "$*" >&"$server"
	mapfile -t lines <&"$server"
	exec {server}>&-
	((${#lines[@]} < 2)) || printf '%s\n' "${lines[@]::${#lines[@]}-1}"
	[[ ${lines[*]: -1} == ok ]]
}

# begin SERVERS: mounts, and makes a new directory $directory, which is $here under the mount.
begin() {
	lab restore # in case the last case has failed
	printf '%s\n' '[export /data]' "servers = $1" >"$conf"
	start_daemon
	mount -t nfs -o nolock localhost:/data /mnt/train
	directory=case$SRANDOM
	here=/mnt/train/$directory
	mkdir "$here" "$control"
}

# nas_holds FILE...: on its disk, $directory has exactly what the files list.
nas_holds() {
	lab tree "$directory" | sort >/run/found
	sort "$@" | diff -U 0 --label acknowledged --label 'on the NAS' - /run/found
}

links_are_up() { status --json | jq -e 'all(.exports[0].links[]; .state == "up")' >/dev/null; }

has_no_fence() { status --json | jq -e '.exports[0].fences == 0' >/dev/null; }

# Gives the NAS time to carry out the calls that it received late. Every fence must end too.
settle() {
	eventually links_are_up
	sleep 1
	eventually has_no_fence
}

# start_writers KIND:COUNT...: see writers.py. Returns once each has saved a version.
start_writers() {
	local group

	"${python[@]}" tests/kernel/writers.py "$here" "$control" "$@" &
	writers+=($!)
	for group; do eventually has_saved "$control/${group%:*}$((${group#*:} - 1)).saved" 1; done
}

# versions FILE: sets $versions to the number that a writer has saved.
versions() {
	local marks=

	[[ ! -e $1 ]] || read -r marks <"$1" || true
	versions=${#marks}
}

# has_saved FILE COUNT
has_saved() { versions "$1" && ((versions >= $2)); }

# Each writer of new names saves three more checkpoints.
checkpoints_go_on() {
	local file
	local -A goal

	for file in "$control"/new_*.saved; do
		[[ -e $file ]]
		versions "$file"
		goal[$file]=$((versions + 3))
	done
	for file in "${!goal[@]}"; do eventually has_saved "$file" "${goal[$file]}"; done
}

# finish_writers UNDO...: stops the writers, and runs "lab UNDO...". A writer that is not blocked
# ends before the fault does, so that it cannot overwrite any damage. The others must end afterwards.
finish_writers() {
	local writer

	touch "$control/stop"
	sleep 1
	lab "$@"
	for writer in "${writers[@]}"; do wait "$writer"; done
	settle
}

# has_links_up COUNT
has_links_up() { (($(status --json | jq '.exports[0].links | map(select(.state == "up")) | length') == $1)); }

# stop_node SECONDS PROCEDURE PROCEDURE: it stops with a call of each procedure on its way to it.
# The writers in place may wait for it. The writers of new names must not.
stop_node() {
	local timer

	begin "$two_nodes"
	start_writers in_place:8 new_file:2 new_directory:2
	lab at 3 "$2" at 4 "$3" stop 2
	sleep $(($1 - 1)) &
	timer=$!
	checkpoints_go_on
	wait "$timer"
	checkpoints_go_on
	finish_writers cont 2
	nas_holds "$control"/*.tree
}

# kill_node SECONDS PROCEDURE PROCEDURE: it dies with an unanswered call of each procedure.
kill_node() {
	begin "$two_nodes"
	start_writers new_file:2 new_directory:2
	lab at 3 "$2" at 4 "$3" stop 2
	sleep 0.5
	lab kill 2
	sleep "$1"
	checkpoints_go_on
	finish_writers start 2
	nas_holds "$control"/*.tree
}

read_sent() { read -r sent </sys/class/net/eth0/statistics/tx_bytes; }

# start_flush MEBIBYTES PERCENT ACTION...: see flush.py. Returns when that share has been sent.
start_flush() {
	local goal

	read_sent
	sent_before=$sent
	goal=$((sent + ($1 << 20) * ($# - 2) * $2 / 100))
	"${python[@]}" tests/kernel/flush.py "$here" "$1" "$control/ready" "${@:3}" >"$control/tree" &
	flusher=$!
	while read_sent && ((sent < goal)); do
		kill -0 "$flusher"
		pause 0.05
	done
	[[ -e $control/ready ]] || fail "the kernel has flushed too early"
}

# fault_during_flush stop_daemon|kill_daemon|cut MEBIBYTES ACTION...
fault_during_flush() {
	begin "$four_addresses"
	lab rate all "$(($2 * ($# - 2)))mbit" # which makes the flush last two seconds
	start_flush "$2" 70 "${@:3}"
	if [[ $1 == cut ]]; then
		lab cut 2
		# The actions may have to wait for a WRITE that is lost on the link.
		timeout 7 tail -f -s 0.2 --pid "$flusher" /dev/null || (($? == 124))
	else
		"$1"
		start_daemon
	fi
	lab restore
	wait "$flusher"
	[[ $1 != cut ]] || settle
	nas_holds "$control/tree"
}

# cut_during_fsync MEBIBYTES
cut_during_fsync() {
	local percent

	begin "$four_addresses"
	lab rate all "$1mbit"
	start_flush "$1" 71 fsync
	lab cut 2
	wait "$flusher"
	read_sent
	percent=$(((sent - sent_before) * 100 / ($1 << 20)))
	note "$percent% of a file of $1 MiB was sent"
	nas_holds "$control/tree"
	((percent <= 130))
}
