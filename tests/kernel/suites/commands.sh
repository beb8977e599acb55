# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# Commands, pins and rules on real mounts, and the manual's health check for Slurm.
# UML

. tests/kernel/lib/calls.sh

manual=$PWD/doc/operations.md

run() { nfsplus -c "$conf" "$@"; }

# is_true FILTER COMMAND...: whether jq finds this in the command's JSON.
is_true() { "${@:2}" --json | jq -e "$1" >/dev/null; }

reads_snapshot() {
	drop_caches
	cat /mnt/train/linked/current/* | cmp - /run/expected
}

test_links_into_the_mount_and_a_pin_that_loses_its_data() {
	configure '[rule current]' 'path = /data/linked/current' 'ttl = 1d'
	mount_both
	mkdir -p /mnt/direct/linked/{blobs,v1}
	cd /mnt/direct/linked || return
	head -c 3000 /dev/urandom >blobs/1
	head -c 200 /dev/urandom >blobs/2
	cat blobs/{1,2,1} >/run/expected
	ln -s ../blobs/1 v1/a
	ln -s /mnt/train/linked/blobs/2 v1/b
	ln -s /mnt/train/linked/v1/a v1/c
	ln -s /mnt/train/linked/v1 current
	cd /mnt/train/linked || return

	run reload
	eventually is_true '.exports[0].staleness[1].real_path == "/data/linked/v1"' status
	exits 1 run warm --pin job1 current 2>/dev/null
	is_true '.datasets == []' run datasets
	is_true '.loaded_bytes == 3200 and .messages == []' run warm --pin=job1 current
	same 0 "$(read_calls reads_snapshot)"

	cd /
	stop_daemon
	start_daemon
	cd /mnt/train/linked || return
	eventually file_contains "$log" 'is done: 3200 of 3200'
	same 0 "$(read_calls reads_snapshot)"

	echo more >>blobs/2
	chmod -R a-w blobs
	cat blobs/{1,2,1} >/run/expected
	eventually file_contains "$log" 'is done: 3205 of 3205'
	same 0 "$(read_calls reads_snapshot)"

	run drop /data/linked/v1
	is_true '.cached_bytes == 0' run warm --check blobs 2>/dev/null
}

# Runs the recipe as the manual has it, and succeeds if that drains the node.
recipe_drains() {
	local recipe

	recipe=$(sed -n '/HealthCheckProgram/,/^###/s/^    //p' "$manual")
	[[ $(conf=$conf bash -c '
		nfsplus-status() { command nfsplus-status -c "$conf" "$@" 2>/dev/null; }
		scontrol() { echo "$@"; }
		'"$recipe") == *State=DRAIN* ]]
}

test_the_slurm_check_judges_mounted_exports() {
	configure 'link_timeout = 300ms' '[export /refused]' 'servers = 198.18.1.2'
	launch_daemon
	mount -t nfs localhost:/data /mnt/train
	eventually exits 0 status --mounted
	exits 2 status
	is_true '.health == "ok" and [.exports[].name] == ["/data"]' status --mounted
	exits 1 recipe_drains

	filter_input '-p tcp --sport 2049 -j DROP'
	eventually exits 2 status --mounted
	recipe_drains
	filter_input

	umount /mnt/train
	stop_daemon
	recipe_drains
}

# The suite "init" shows what autofs does with these two maps.
test_doctor_tells_the_shipped_map_from_one_that_binds() {
	configure '[export /nas]' 'path = /data' 'servers = 198.18.1.2'
	mkdir -p /etc/auto.master.d
	cp scripts/autofs/auto.nfsplus /etc
	cp scripts/autofs/nfsplus.autofs /etc/auto.master.d
	printf '%s\n' '+dir:/etc/auto.master.d' '/mnt/other /etc/auto.plain' >/etc/auto.master
	echo '* -port=294 localhost:/data/&' >/etc/auto.plain
	run doctor --json >/run/findings || true
	same '/etc/auto.nfsplus ok /etc/auto.plain problem' \
		"$(jq -r '.findings[] | select(.check == "autofs") | .subject, .level' /run/findings | xargs)"
	rm /etc/auto.{master,plain,nfsplus} /etc/auto.master.d/nfsplus.autofs
}

run_job() { (cd /mnt/train/job && xargs cat </run/order | cmp - /run/expected); }

# The kernel knows the names in `early` before the recording begins.
test_a_job_warms_its_next_run() {
	local name recorder

	configure
	mount_both
	mkdir -p /mnt/direct/job/{early,late}
	printf '%s\n' late/{3,1,2} early/{2,3,1} late/5 early/5 >/run/order
	for name in /mnt/direct/job/{early,late}/{1..5}; do echo "$name" >"$name"; done
	(cd /mnt/direct/job && xargs cat </run/order >/run/expected)
	ls -l /mnt/train/job/early >/dev/null

	: >/run/recorder
	nfsplus -c "$conf" profile --save-list /run/list >/dev/null 2>/run/recorder &
	recorder=$!
	eventually file_contains /run/recorder Ctrl-C
	run_job
	kill -TERM "$recorder"
	wait "$recorder"
	sed 's|^|localhost:/data/job/|' /run/order | diff - /run/list

	run drop /mnt/train/job
	drop_caches
	run warm --list /run/list
	same 0 "$(read_calls run_job)"
}
