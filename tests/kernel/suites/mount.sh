# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# The bare mount command, locks, the links, restarts under a live mount, and files of the daemon's
# own on that mount.
# UML
# QEMU=every_link_carries_traffic_and_status_shows_it

. tests/kernel/lib/calls.sh

# round_trip NAME: what is written through /mnt/train reaches the NAS, and the other way round.
round_trip() {
	echo out >"/mnt/train/$1.out"
	same out "$(cat "/mnt/direct/$1.out")"
	echo in >"/mnt/direct/$1.in"
	same in "$(cat "/mnt/train/$1.in")"
}

read_uncached() { dd if="$1" iflag=direct bs=4M status=none; }

test_bare_mount_through_the_drop_in() {
	[[ -f /etc/nfsmount.conf.d/nfsplus.conf ]]
	configure '[proxy]' 'rpcbind = no'
	mount_both
	round_trip drop-in
}

read_ahead_is() { [[ $(<"/sys/class/bdi/$(mountpoint -d "$1")/read_ahead_kb") == "$2" ]]; }

test_udev_tunes_our_mounts_and_no_others() {
	mount -t tmpfs none /etc/udev/rules.d
	cp "$(dirname "$(command -v nfsplus)")/../lib/udev/rules.d/99-nfsplus.rules" /etc/udev/rules.d
	mkdir -p /etc/nfs.conf.d && mount -t tmpfs none /etc/nfs.conf.d
	/lib/systemd/systemd-udevd --daemon
	configure '[rule plain]' 'path = /data/plain' 'cache = no'
	cp "$conf" /etc/nfsplus.conf
	mount_both
	mkdir /mnt/direct/plain
	mount -t nfs -o nosharecache localhost:/data/plain /mnt/other
	udevadm settle
	read_ahead_is /mnt/train 256
	read_ahead_is /mnt/other 4096
	read_ahead_is /mnt/direct 128

	umount /mnt/other
	printf '[nfsrahead]\nnfs = 2048\n' >/etc/nfs.conf.d/ahead.conf
	mount -t nfs -o nosharecache localhost:/data /mnt/other
	udevadm settle
	read_ahead_is /mnt/other 2048
	rm /etc/nfsplus.conf
}

test_bare_mount_of_the_loopback_address() {
	local locks server

	mount_direct
	for locks in nas:none local:all; do
		configure '[proxy]' 'rpcbind = no' "locks = ${locks%:*}"
		start_daemon
		for server in 127.0.0.1 localhost; do
			mount -t nfs -o retry=0 "$server:/data" /mnt/train
			round_trip "$server-${locks%:*}"
			grep " /mnt/train .*,nconnect=4,.*,local_lock=${locks#*:}," /proc/mounts
			umount /mnt/train
		done
		stop_daemon
	done
}

test_bare_mount_through_rpcbind() {
	mount -t tmpfs none /etc/nfsmount.conf.d
	configure
	mount_both
	round_trip rpcbind
	same /data "$(showmount -e --no-headers localhost | cut -d ' ' -f 1)"
	nfs-ls nfs://localhost/data | grep ' rpcbind.out$'
	# No section of the drop-in can name an IPv6 address, so this one always needs rpcbind.
	mount -t nfs -o retry=0 '[::1]:/data' /mnt/other
	same out "$(</mnt/other/rpcbind.out)"
}

# The writer is like a pod: only its own mount namespace has the mount, which the daemon cannot see.
test_outlast_mounts_serves_a_writer_after_sigterm_but_not_after_sigint() {
	# shellcheck disable=SC2034 # launch_daemon reads it
	local writer daemon_options=(--outlast-mounts)

	configure
	start_daemon
	mount_direct
	mkfifo /mnt/{mounted,finish}
	unshare -m sh -ec 'mount -t nfs localhost:/data /mnt/train; echo >/mnt/mounted
		read -r _ </mnt/finish; echo last >/mnt/train/checkpoint; umount /mnt/train' &
	writer=$!
	read -r _ </mnt/mounted
	kill -INT "$daemon"
	wait "$daemon"

	start_daemon
	kill -TERM "$daemon"
	eventually file_contains "$log" 'stopping once nothing is mounted'
	echo >/mnt/finish
	wait "$writer"
	wait "$daemon"
	daemon=
	same last "$(</mnt/direct/checkpoint)"
}

test_directory_below_the_export() {
	configure
	start_daemon
	mount_direct
	mkdir -p /mnt/direct/sets/images
	echo cat >/mnt/direct/sets/images/1
	mount -t nfs localhost:/data/sets/images /mnt/train
	same 1 "$(ls /mnt/train)"
	same cat "$(cat /mnt/train/1)"
	exits 32 mount -t nfs localhost:/data/sets/absent /mnt/other
	exits 32 mount -t nfs localhost:/absent /mnt/other
}

test_flock_excludes_another_process() {
	configure
	mount_both
	exec 3>/mnt/train/flock
	flock 3
	exits 75 flock --nonblock --conflict-exit-code 75 /mnt/train/flock true
	exec 3>&-
	flock --nonblock /mnt/train/flock true
}

test_fcntl_lock_excludes_only_its_range() {
	configure
	mount_both
	/usr/bin/python3 -IS - <<-'PYTHON'
		import fcntl, os

		def free(start):
		    if os.fork() == 0:
		        try:
		            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, start)
		        except BlockingIOError:
		            os._exit(75)
		        os._exit(0)
		    return {0: True, 75: False}[os.waitstatus_to_exitcode(os.wait()[1])]

		file = open("/mnt/train/fcntl", "w")
		fcntl.lockf(file, fcntl.LOCK_EX, 10, 0)
		assert not free(5) and free(10)
		fcntl.lockf(file, fcntl.LOCK_UN, 10, 0)
		assert free(5)
	PYTHON
}

test_every_link_carries_traffic_and_status_shows_it() {
	# On a slow machine, the file would be read back into the cache before the count begins.
	configure '[cache]' 'keep_written = no'
	mount_both
	random_file /run/random_data 32
	dd if=/run/random_data of=/mnt/train/spread bs=4M conv=fsync status=none
	cmp /run/random_data /mnt/direct/spread

	filter_input '-s 198.18.'{1..4}.2
	read_uncached /mnt/train/spread | cmp /run/random_data -
	matched_bytes
	same 4 "$(matched_bytes | awk '$1 > 2^20' | wc -l)"
	status --json | tee /dev/stderr | jq -e '.exports[0].links |
		length == 4 and all(.state == "up" and .bytes_read > 0 and .bytes_written > 0)'
	same 4 "$(status | grep -cE '^198\.18\.[1-4]\.2 .* up ')"
}

test_link_cut_in_mid_read() {
	# Round-robin is sure to send a read down the dead link.
	configure 'routing = round-robin'
	mount_both
	random_file /run/random_data 24
	cp /run/random_data /mnt/direct/cut

	read_uncached /mnt/train/cut | {
		dd bs=1M count=5 iflag=fullblock status=none
		filter_input '-s 198.18.2.2 -j DROP'
		cat
	} | cmp /run/random_data -
	(($(matched_bytes) > 0))
	eventually exits 1 status
	same 198.18.2.2 "$(jq -r '.exports[0].links[] | select(.state != "up").server' <(status --json))"

	filter_input
	eventually exits 0 status
}

test_reload_and_drain_under_a_writer() {
	configure 'routing = round-robin'
	mount_both
	random_file /run/random_data 16

	{
		dd bs=1M count=4 iflag=fullblock status=none
		nfsplus -c "$conf" drain 198.18.1.2 --timeout 1m >&2
		filter_input '-s 198.18.1.2 -j DROP'
		dd bs=1M count=4 iflag=fullblock status=none
		printf '%s\n' '[export /data]' 'servers = 198.18.1.2, 198.18.3.2' >"$conf"
		nfsplus -c "$conf" reload >&2
		cat
	} </run/random_data | dd of=/mnt/train/moved bs=1M iflag=fullblock conv=fsync status=none
	status
	filter_input
	cmp /run/random_data /mnt/direct/moved
	nfsplus -c "$conf" resume 198.18.1.2
	eventually exits 0 status

	printf '%s\n' '[export /other]' 'servers = 198.18.1.2' >"$conf"
	exits 1 nfsplus -c "$conf" reload 2>/run/refusal
	grep -q 'mounted on /mnt/train' /run/refusal
	read_uncached /mnt/train/moved | cmp /run/random_data -
}

# restart_under_open_files STOP: at a moment when one file has dirty pages, and another has
# writes in the daemon that the NAS has not answered.
restart_under_open_files() {
	local writer flusher

	# The periodic writeback would flush the file within 5 s, which is too soon on a busy machine.
	echo 30000 >/proc/sys/vm/dirty_writeback_centisecs
	configure
	mount_both
	echo before >"/mnt/direct/$1.held"
	random_file /run/random_data 4
	exec 3<"/mnt/train/$1.held"
	mkfifo "/run/$1.pipe"
	# One process holds the file, as every close of it would flush it.
	dd if="/run/$1.pipe" of="/mnt/train/$1.dirty" bs=1M status=none &
	writer=$!
	exec 4>"/run/$1.pipe"
	head -c 2M /run/random_data >&4
	same 0 "$(stat -c %s "/mnt/direct/$1.dirty")"

	slow_down 12mbit
	dd if=/run/random_data of="/mnt/train/$1.in_flight" bs=4M oflag=direct status=none 4>&- &
	flusher=$!
	eventually has_sent 100000
	kill -0 "$flusher"

	"$1"
	echo 500 >/proc/sys/vm/dirty_writeback_centisecs
	full_speed
	start_daemon 3<&- 4>&-

	tail -c 2M /run/random_data >&4
	exec 4>&-
	wait "$writer"
	wait "$flusher"
	same before "$(cat <&3)"
	exec 3<&-
	cmp /run/random_data "/mnt/direct/$1.dirty"
	cmp /run/random_data "/mnt/direct/$1.in_flight"
}

test_sigkill_with_open_files_and_dirty_pages() {
	restart_under_open_files kill_daemon
}

test_sigterm_with_open_files_and_dirty_pages() {
	restart_under_open_files stop_daemon
}

# refused KEY PATH [SECTION]: a daemon with that setting says why it does not start, and does not hang.
refused() {
	printf '%s\n' "[${3:-proxy}]" "$1 = $2" | cat "$conf" - >/run/refused.conf
	exits 1 timeout -s KILL 10 nfsplusd -c /run/refused.conf 2>/run/refusal
	grep -F "$1 = $2 is on a mount of nfsplusd itself" /run/refusal
}

all_paths_are_refused() {
	refused state_dir /mnt/train/state
	refused control /mnt/train/control.sock
	refused state_dir /mnt/absolute/state
	refused control /mnt/relative/control.sock
	refused state_dir /mnt/other/upward/state
	refused state_dir /mnt/above/state
	refused dirs /mnt/relative/blocks cache
}

test_directories_on_its_own_mount_are_refused() {
	configure
	mount_both
	ln -s /mnt/train/absent /mnt/absolute
	ln -s absolute /mnt/relative
	ln -s ../train /mnt/other/upward
	ln -s ../../mnt/train /mnt/above
	all_paths_are_refused
	stop_daemon
	all_paths_are_refused

	configure '[proxy]' 'state_dir = /mnt/train-state'
	start_daemon
}

test_log_on_its_own_mount_is_refused_in_syslog() {
	configure
	mount_both
	busybox syslogd -n -O /run/syslog &
	eventually test -S /dev/log
	exec 3>/mnt/train/log
	stop_daemon

	# shellcheck disable=SC2016 # for the inner shell
	exits 1 timeout -s KILL 10 sh -c 'exec nfsplusd -c "$0" 2>&3' "$conf"
	eventually grep -F 'the log, /mnt/train/log, is on a mount of nfsplusd itself' /run/syslog

	start_daemon 3>&-
	exec 3>&-
	same 0 "$(stat -c %s /mnt/direct/log)"
}

test_one_direct_write_uses_every_link() {
	configure
	mount_both
	random_file /mnt/sliced 1
	# An append goes whole, so that no other host sees a hole.
	truncate -s 1M /mnt/train/sliced
	dd if=/mnt/sliced of=/mnt/train/sliced oflag=direct conv=notrunc bs=1M status=none
	same 4 "$(status --json | grep -c '"bytes_written": 262144\b')"
	cmp /mnt/sliced /mnt/direct/sliced
	read_uncached /mnt/train/sliced | cmp /mnt/sliced
}

test_doctor_reads_mounts_whose_daemon_is_gone() {
	local report line

	configure
	start_daemon
	mount -t nfs localhost:/data /mnt/train
	mount -t nfs -o nolock,soft,noac,rsize=32768 localhost:/data /mnt/other
	nfsplus -c "$conf" tune-mounts /mnt/train/
	kill_daemon
	report=$(nfsplus -c "$conf" doctor) || same 2 $?
	for line in 'ok .*drop-in' 'ok .*mount  */mnt/train' 'ok .*locks  */mnt/train' \
		'ok .*/mnt/train: .* 256 KiB' '/mnt/other: .* only 128 KiB' '/mnt/other: it is soft' \
		'/mnt/other: with noac' '/mnt/other: rsize=32768' '/mnt/other: it keeps locks'; do
		grep -q "$line" <<<"$report" || fail "no \"$line\" in: $report"
	done
	start_daemon
}
