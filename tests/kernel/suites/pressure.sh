# shellcheck shell=bash disable=SC2154 # case.sh sets $daemon and $log
# A client that is short of memory.
# GUEST_MB=224
# UML

# ASan would otherwise hold on to 256 MiB that the daemon has freed.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:quarantine_size_mb=1:detect_stack_use_after_return=0

# mebibytes FILE FIELD
mebibytes() { awk -v field="$2:" '$1 == field { print int($2 / 1024) }' "$1"; }

oom_kills() { sed -n 's/^oom_kill //p' /proc/vmstat; }

test_every_thread_is_protected() {
	local io_flusher=$((0x80000 | 0x100000)) # PF_MEMALLOC_NOIO and PF_LOCAL_THROTTLE
	local flags

	configure
	start_daemon
	exits 1 grep 'running on without' "$log"
	same -1000 "$(<"/proc/$daemon/oom_score_adj")"
	cut -d ' ' -f 9 "/proc/$daemon"/task/*/stat >/run/flags
	while read -r flags; do same "$io_flusher" $((flags & io_flusher)); done </run/flags
	stop_daemon

	setpriv --bounding-set -sys_resource nfsplusd -c "$conf" 2>"$log" &
	daemon=$!
	eventually exits 0 status
	same 1 "$(grep -c 'running on without.*PR_SET_IO_FLUSHER.*oom_score_adj' "$log")"
}

test_writing_more_than_the_ram() {
	local size=224 kills

	((size > $(mebibytes /proc/meminfo MemTotal)))
	kills=$(oom_kills)
	configure
	mount_both
	grep 'buffers is lowered' "$log"
	random_file /run/random_data 1
	/usr/bin/python3 -IS - "$size" <<-'PYTHON'
		import os, sys

		random_data = open("/run/random_data", "rb").read()
		# No two mebibytes are alike.
		blocks = lambda: (random_data[n:] + random_data[:n] for n in range(int(sys.argv[1])))
		with open("/mnt/train/large", "wb") as file:
		    file.writelines(blocks())
		nas = os.open("/mnt/direct/large", os.O_RDONLY | os.O_DIRECT)
		assert all(os.read(nas, len(block)) == block for block in blocks())
		assert os.read(nas, 1) == b""
	PYTHON
	same "$kills" "$(oom_kills)"
	rm /mnt/direct/large
}

test_backlog_to_a_slow_nas_stays_within_buffers() {
	local idle writer

	configure '[proxy]' 'buffers = 8M'
	mount_both
	idle=$(mebibytes "/proc/$daemon/status" VmHWM)
	bounded() {
		local grown=$(($(mebibytes "/proc/$daemon/status" VmHWM) - idle))

		((grown < 24)) || fail "the daemon has grown by $grown MiB"
	}

	slow_down 80mbit
	# The kernel offers all of a direct write at once.
	yes backlog | dd of=/mnt/train/backlog bs=48M count=1 iflag=fullblock oflag=direct status=none ||
		((PIPESTATUS[1] == 0)) &
	writer=$!
	eventually has_sent $((16 << 20))
	bounded
	kill -0 "$writer"
	kill_daemon
	start_daemon
	wait "$writer"
	bounded
	cmp /mnt/direct/backlog <(yes backlog | head -c 48M)
}
