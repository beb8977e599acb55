# shellcheck shell=bash disable=SC2154 # case.sh and faults.sh set the variables
# With default settings, no acknowledged write is lost or undone, whatever stalls or fails.
# The suite long_faults has the stalls of minutes and the large files.
# TWO_NODES
# UML
# ON_DEMAND=a_cut_link_has_little_sent_again

. tests/kernel/lib/calls.sh
. tests/kernel/lib/faults.sh
. tests/kernel/lib/hosts.sh

set_up() {
	start_nas 1
}

test_a_stopped_node_undoes_nothing() {
	stop_node 9 "$CREATE" "$SETATTR"
}

test_checkpoints_go_on_while_a_node_is_dead() {
	kill_node 0 "$MKDIR" "$CREATE"
}

# One link holds a WRITE, one a REMOVE, and one a RENAME. All changes of one name go to one node, so
# any link may carry them. Each group starts once the paused links are out of use, as a writer that
# has a call on one of those rightly waits, and would never send the call that we watch for.
test_paused_links_undo_nothing() {
	local links=,2,3,4 paused

	begin "$four_addresses"
	start_writers in_place:4
	lab at 1 "$WRITE" pause 1
	eventually has_links_up 3
	start_writers recreate:3
	paused=$(lab at "${links#,}" "$REMOVE" pause it)
	links=${links/,$paused/}
	eventually has_links_up 2
	start_writers replace:3
	lab at "${links#,}" "$RENAME" pause it >/dev/null
	sleep 6
	finish_writers resume all
	nas_holds "$control"/*.tree
}

test_sigterm_before_a_truncate_and_a_direct_write() {
	fault_during_flush stop_daemon 8 truncate overwrite
}

test_sigkill_before_a_truncate_and_a_direct_write() {
	fault_during_flush kill_daemon 8 truncate overwrite
}

test_cut_link_before_a_truncate_and_a_direct_write() {
	fault_during_flush cut 8 truncate overwrite
}

test_a_cut_link_has_little_sent_again() {
	cut_during_fsync 160
}

# has_appended PID COUNT
has_appended() { has_saved "$control/appends.saved" "$2" || ! kill -0 "$1" 2>/dev/null; }

# The direct mount is the other host. Three links are cut in turn, as one of them may be carrying no
# part of an append, or only its end.
test_appends_show_another_host_no_hole() {
	local link appender

	begin "$four_addresses"
	mount -t nfs -o vers=3,nolock,noac 198.18.4.2:/data /mnt/direct
	lab rate all 20mbit # so that the daemon finds the links equally fast
	"${python[@]}" tests/kernel/appends.py "$here/log" "/mnt/direct/$directory/log" "$control" \
		>"$control/tree" &
	appender=$!
	eventually has_appended "$appender" 3
	for link in 3 2 1; do
		lab cut $link
		versions "$control/appends.saved"
		eventually has_appended "$appender" $((versions + 2))
		lab mend $link
	done
	touch "$control/stop"
	wait "$appender"
	nas_holds "$control/tree"
}

# count_write_replies: counts those that are UNSTABLE, and then the others. From nfsd, their record
# has 136 bytes, and ends with the stability and the verifier.
count_write_replies() {
	local reply="-s 198.19.1.2 -p tcp --sport 2049 -m u32 --u32 $payload@0=0x80000088"

	filter_input "$reply&&$payload@128="{0,1:0xFFFFFFFF}
}

# Linux's nfsd changes its write verifier whenever a write fails, whoever sent it.
test_another_clients_enospc_leaves_no_trace() {
	local other before percent unstable stable

	mkdir /mnt/disk
	mount /dev/ram1 /mnt/disk
	# What is left is reserved for root.
	tune2fs -m 50 /dev/ram1
	fallocate -l 64M /mnt/disk/filler
	install -m 666 /dev/null /mnt/disk/theirs
	printf '%s\n' '[export /data]' 'servers = 198.19.1.2' >"$conf"
	start_daemon
	mount -t nfs -o nolock localhost:/data /mnt/train
	mount_direct 198.19.1.3
	random_file /mnt/random_data 3

	"${python[@]}" - <<-'PYTHON' &
		import errno, os, time

		os.setuid(1001)
		file = os.open("/mnt/direct/theirs", os.O_WRONLY | os.O_DIRECT)
		end = time.monotonic() + 4
		while time.monotonic() < end:
		    try:
		        os.write(file, bytes(4096))
		        raise SystemExit("the other client's write has not failed")
		    except OSError as error:
		        assert error.errno == errno.ENOSPC, error
		    time.sleep(0.01)
	PYTHON
	other=$!
	while kill -0 "$other" 2>/dev/null; do
		dd if=/mnt/random_data of=/mnt/train/during bs=1M conv=fsync status=none
		cmp /mnt/random_data /mnt/disk/during
	done
	wait "$other"

	sleep 2
	count_write_replies
	before=$(</sys/class/net/nas1/statistics/tx_bytes)
	dd if=/mnt/random_data of=/mnt/train/after bs=1M conv=fsync status=none
	percent=$((($(</sys/class/net/nas1/statistics/tx_bytes) - before) * 100 / (3 << 20)))
	read -r unstable stable < <(matched_bytes | xargs)
	filter_input
	cmp /mnt/random_data /mnt/disk/after
	note "afterwards, $percent% of a file was sent; bytes of WRITE replies:" \
		"$unstable UNSTABLE, $stable stable"
	((unstable > 0 && stable == 0 && percent <= 110))
	exits 1 grep -i restart "$log"
}

unpack_link_and_remove() {
	cd "$1" || return
	rm single-{1..50}
	rm -r listed
	mkdir tree
	tar xf /mnt/tree.tar -C tree
	cp -al tree linked
	drop_caches
	rm -r tree linked
	cd /
}

test_safe_retries_cost_the_nas_few_calls() {
	local side
	local -A calls

	printf '%s\n' '[export /data]' 'servers = 198.19.1.2-3' >"$conf"
	mount_both 198.19.1.2
	mkdir /mnt/tree
	touch /mnt/tree/{1..10}
	ln -s target-{1..20} /mnt/tree
	tar cf /mnt/tree.tar -C /mnt/tree .
	for side in direct train; do
		mkdir -p "/mnt/direct/calls-$side/listed"
		touch "/mnt/direct/calls-$side"/{single-,listed/}{1..50}
		drop_caches
		calls[$side]=$(metadata_calls unpack_link_and_remove "/mnt/$side/calls-$side")
	done
	note "calls: ${calls[direct]} direct, and ${calls[train]} through the daemon"
	((calls[direct] > 250 && calls[train] * 10 <= calls[direct] * 11))
}
