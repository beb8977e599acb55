# shellcheck shell=bash disable=SC2154 # case.sh and faults.sh set the variables
# The faults of the suite writes, one at a time, with stalls of minutes and with large files.
# TWO_NODES
# SLOW

. tests/kernel/lib/faults.sh

test_node_stopped_for_9_seconds() {
	stop_node 9 "$RENAME" "$WRITE"
}

test_node_stopped_for_1_minute() {
	stop_node 60 "$MKDIR" "$SETATTR"
}

test_node_stopped_for_5_minutes() {
	stop_node 300 "$CREATE" "$SETATTR"
}

test_node_dead_for_1_minute() {
	kill_node 60 "$RENAME" "$WRITE"
}

# pause_link SECONDS KIND PROCEDURE: one of the two links to one node, with such a call held.
pause_link() {
	begin "$one_node"
	start_writers "$2:8"
	lab at 1 "$3" pause 1
	sleep $(($1 - 1))
	finish_writers resume 1
	nas_holds "$control"/*.tree
}

test_write_held_for_7_seconds() {
	pause_link 7 in_place "$WRITE"
}

test_write_held_for_2_minutes() {
	pause_link 120 in_place "$WRITE"
}

test_truncate_held_for_30_seconds() {
	pause_link 30 in_place "$SETATTR"
}

test_remove_held_for_2_minutes() {
	pause_link 120 recreate "$REMOVE"
}

test_rename_held_for_2_minutes() {
	pause_link 120 replace "$RENAME"
}

# restart_while_held STOP KIND PROCEDURE: the call arrives after the daemon that sent it has ended.
restart_while_held() {
	begin "$one_node"
	start_writers "$2:4"
	lab at 1 "$3" pause 1
	sleep 3
	"$1"
	launch_daemon
	sleep 5
	finish_writers resume 1
	nas_holds "$control"/*.tree
}

test_write_held_across_sigkill() {
	restart_while_held kill_daemon in_place "$WRITE"
}

test_create_held_across_sigterm() {
	restart_while_held stop_daemon exclusive "$CREATE"
}

test_create_of_a_new_name_held_across_sigkill() {
	restart_while_held kill_daemon new_file "$CREATE"
}

test_sigterm_before_a_truncate() {
	fault_during_flush stop_daemon 40 truncate
}

test_sigterm_before_a_direct_write() {
	fault_during_flush stop_daemon 40 overwrite
}

test_sigkill_before_a_truncate() {
	fault_during_flush kill_daemon 40 truncate
}

test_sigkill_before_a_direct_write() {
	fault_during_flush kill_daemon 40 overwrite
}

test_cut_link_before_a_truncate() {
	fault_during_flush cut 40 truncate
}

test_cut_link_before_a_direct_write() {
	fault_during_flush cut 40 overwrite
}
