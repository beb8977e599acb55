# shellcheck shell=bash disable=SC2154 # case.sh sets $conf and $log
# RPC-with-TLS against Linux's nfsd and tlshd, at 198.19.1.2 and .3. The NAS exports /data/tls and
# /data/mtls with that xprtsec, and neither in plain text. Direct mounts use TLS too.
# The cases rewrite /etc, so the size gives them a guest of their own.
# nfsd gives a handshake 5 s, which the emulated CPU can miss if this machine is overloaded.
# SLOW
# GUEST_MB=2048
# DEBIAN13=ktls-utils nfs-kernel-server

. tests/kernel/lib/calls.sh
. tests/kernel/lib/compare.sh
. tests/kernel/lib/hosts.sh
. tests/kernel/lib/locking.sh

pki=/run/pki
modes=(tls mtls)

# Debian 12 has no tlshd, and its exportfs and mountd know no xprtsec. "$debian13/PROGRAM" runs one
# of Debian 13's with its own libraries.
libraries=$DEBIAN13_ROOT/usr/lib/x86_64-linux-gnu
debian13="$libraries/ld-linux-x86-64.so.2 --library-path $libraries $DEBIAN13_ROOT/usr/sbin"

# certify NAME COMMON-NAME [OPTION...]: makes NAME.pem and NAME.key. It signs itself without -CA.
certify() {
	openssl req -x509 -noenc -subj "/CN=$2" -keyout "$pki/$1.key" -out "$pki/$1.pem" "${@:3}"
}

set_up() {
	local ec=(-newkey ec -pkeyopt ec_paramgen_curve:P-256) options=rw,no_root_squash,no_subtree_check
	local signed=("${ec[@]}" -CA "$pki/ca.pem" -CAkey "$pki/ca.key" -addext basicConstraints=CA:FALSE)

	mkdir "$pki"
	certify ca 'Test CA' "${ec[@]}"
	certify nas nas.test "${signed[@]}" -addext subjectAltName=DNS:nas.test,IP:198.19.1.2,IP:198.19.1.3
	certify host host.test "${signed[@]}" -addext subjectAltName=DNS:host.test,IP:198.19.1.1
	certify stranger host.test "${ec[@]}"
	certify self-signed nas.test -newkey rsa:2048
	printf '%s nas.test\n' 198.19.1.{2,3} >>/etc/hosts
	echo '198.19.1.1 host.test' >>/etc/hosts # tlshd refuses an address that has no name
	echo 'multi on' >/etc/host.conf

	modprobe tls
	start_host 1 <<-NAS
		touch /var/lib/nfs/{etab,rmtab}
		mkdir /var/lib/nfs/sm{,.bak} /data/{tls,mtls}
		mount -t nfsd nfsd /proc/fs/nfsd
		mount --bind /dev/null /etc/nfs.conf # Debian's sets manage-gids
		$debian13/exportfs -i -o $options,fsid=1,xprtsec=tls 198.19.1.0/24:/data/tls
		$debian13/exportfs -i -o $options,fsid=2,xprtsec=mtls 198.19.1.0/24:/data/mtls
		$debian13/rpc.mountd --no-nfs-version 4
		rpc.statd --no-notify
		echo 10 >/proc/fs/nfsd/nfsv4gracetime
		rpc.nfsd --no-nfs-version 4 8
	NAS
	end_grace 1
}

# start_tlshd server|client CERTIFICATE CA [COMMAND...]: sets $tlshd to its process id. It keeps each
# socket for $delay_done seconds after the handshake.
start_tlshd() {
	printf '%s\n' "[authenticate.$1]" "x509.certificate=$pki/$2.pem" "x509.private_key=$pki/$2.key" \
		"x509.truststore=$pki/$3.pem" '[debug]' "delay_done=${delay_done:-0}" >"/run/tlshd-$1.conf"
	# shellcheck disable=SC2086 # it is a command with arguments
	"${@:4}" $debian13/tlshd -s -c "/run/tlshd-$1.conf" 3>&- 4>&- &
	tlshd=$!
	eventually tlshd_listens
}

# In the list of netlink sockets, 16 is the generic family, and the fourth field has their groups.
tlshd_listens() { awk '$2 == 16 && $4 != "00000000" { found = 1 } END { exit !found }' "/proc/$tlshd/net/netlink"; }

# start_nas_tlshd [CERTIFICATE]
start_nas_tlshd() { start_tlshd server "${1:-nas}" ca nsenter --net=/run/netns/nas1; }

stop_nas_tlshd() {
	kill "$tlshd"
	wait "$tlshd" || true
}

# begin [CERTIFICATE CA]: starts a tlshd for direct mounts, and then the NAS's.
begin() {
	mkdir /mnt/{,direct-}{tls,mtls}
	start_tlshd client host "${2:-ca}"
	start_nas_tlshd "${1:-nas}"
}

# section tls|mtls [LINE...]: prints all that the export needs, and then these lines.
section() {
	printf '%s\n' "[export /data/$1]" 'servers = 198.19.1.2+198.19.1.3' 'tls = yes' \
		"tls_ca = $pki/ca.pem" "${@:2}"
	[[ $1 == tls ]] || printf '%s\n' "tls_cert = $pki/host.pem" "tls_key = $pki/host.key"
}

# mount_exports [LINE...]: mounts /mnt/tls and /mnt/mtls through the daemon. On an emulated CPU,
# several handshakes at once can take longer than the default link_timeout.
mount_exports() {
	local mode

	for mode in "${modes[@]}"; do section "$mode" 'link_timeout = 10s' "$@"; done >"$conf"
	start_daemon
	for mode in "${modes[@]}"; do mount -t nfs "localhost:/data/$mode" "/mnt/$mode"; done
}

# mount_directly [OPTION]: mounts /mnt/direct-tls and /mnt/direct-mtls.
mount_directly() {
	local mode

	for mode in "${modes[@]}"; do
		mount.nfs "198.19.1.2:/data/$mode" "/mnt/direct-$mode" -o "vers=3,xprtsec=$mode,${1:-nolock}"
	done
}

compare() {
	local mode

	begin
	mount_exports
	mount_directly
	for mode in "${modes[@]}"; do
		same_as_direct "$1" "/mnt/$mode" "/mnt/direct-$mode"
		rm -rf "/mnt/direct-$mode/$1".*
	done
}

# The sizes are around that of a TLS record, and that from which the daemon does not copy a WRITE.
test_large_files_and_odd_sizes() {
	local mode size

	begin
	mount_exports
	mount_directly
	head -c 40000003 /dev/urandom >/mnt/sample
	for mode in "${modes[@]}"; do
		dd if=/mnt/sample of="/mnt/$mode/ours" bs=1M conv=fsync status=none
		cmp /mnt/sample "/mnt/direct-$mode/ours"
		cp /mnt/sample "/mnt/direct-$mode/theirs"
		cmp /mnt/sample "/mnt/$mode/theirs"
		for size in 1 15359 15360 16383 16384 16385 32769 1048575; do
			dd if=/mnt/sample of="/mnt/$mode/odd$size" bs=$size count=3 oflag=direct status=none
			head -c $((3 * size)) /mnt/sample | cmp - "/mnt/direct-$mode/odd$size"
		done
		rm "/mnt/$mode/"{ours,theirs,odd*}
	done
	same 0 "$(status --json | jq '[.exports[].links[].errors] | add')"
}

is_held() { exits 75 flock --nonblock --conflict-exit-code 75 "$1" true; }

# NLM is in plain text, which nfsd allows even on these exports.
test_locks_exclude_a_direct_mount() {
	local mode

	begin
	mount_directly lock
	mount_exports
	for mode in "${modes[@]}"; do
		exec 4>"/mnt/$mode/lock"
		flock 4
		is_held "/mnt/direct-$mode/lock"
		kill_daemon
		start_daemon 4>&-
		is_held "/mnt/direct-$mode/lock"
		exec 4>&-
		exec 4>"/mnt/direct-$mode/lock"
		flock --timeout 60 4
		is_held "/mnt/$mode/lock"
		exec 4>&-
		flock --timeout 60 "/mnt/$mode/lock" true
	done
}

# transfer MODE: until /mnt/stop appears, writes a file with other bytes each time, and reads it back.
# Each is a new file, as a fence holds an overwrite for as long as a cut link may deliver a WRITE.
transfer() {
	local name=file-$SRANDOM- round=0

	until [[ -e /mnt/stop ]]; do
		tail -c +$((++round)) /mnt/sample >"/mnt/$1.expected"
		dd if="/mnt/$1.expected" of="/mnt/$1/$name$round" bs=1M conv=fsync status=none
		dd if="/mnt/$1/$name$round" iflag=direct bs=4M status=none | cmp - "/mnt/$1.expected"
		rm -f "/mnt/$1/$name$((round - 1))"
		echo "$name$round" >>"/mnt/$1.rounds"
	done
}

start_transfers() {
	local mode

	begin
	mount_exports 'cache = no'
	random_file /mnt/sample 4
	transfers=()
	for mode in "${modes[@]}"; do
		: >"/mnt/$mode.rounds"
		transfer "$mode" &
		transfers+=($!)
	done
}

# has_moved tx|rx BYTES
has_moved() { (($(<"/sys/class/net/nas1/statistics/$1_bytes") >= $2)); }

# amid tx|rx: returns while the writes or the reads are under way.
amid() { eventually has_moved "$1" $(($(<"/sys/class/net/nas1/statistics/$1_bytes") + (1 << 20))); }

# has_rounds MODE COUNT
has_rounds() { kill -0 "${transfers[@]}" && (($(wc -l <"/mnt/$1.rounds") >= $2)); }

# Each transfer ends the round that it is in, and does a whole one.
transfers_go_on() {
	local mode
	local -A goal

	for mode in "${modes[@]}"; do goal[$mode]=$(($(wc -l <"/mnt/$mode.rounds") + 2)); done
	for mode in "${modes[@]}"; do eventually has_rounds "$mode" "${goal[$mode]}"; done
}

links_are_up() { status --json | jq -e 'all(.exports[].links[]; .state == "up")' >/dev/null; }

finish_transfers() {
	local mode process

	touch /mnt/stop
	for process in "${transfers[@]}"; do wait "$process"; done
	eventually links_are_up
	mount_directly
	for mode in "${modes[@]}"; do
		cmp "/mnt/$mode.expected" "/mnt/direct-$mode/$(tail -n 1 "/mnt/$mode.rounds")"
	done
	exits 1 file_contains "$log" rejected
}

# cut_amid tx|rx ADDRESS
cut_amid() {
	eventually links_are_up
	amid "$1"
	iptables-legacy -A OUTPUT -d "$2" -j DROP
	iptables-legacy -A INPUT -s "$2" -j DROP
	eventually file_contains "$log" "$2 is down"
	transfers_go_on
	iptables-legacy -F
}

test_transfers_outlast_a_cut_link() {
	start_transfers
	cut_amid tx 198.19.1.2
	cut_amid rx 198.19.1.3
	finish_transfers
}

test_transfers_outlast_a_restart_of_nfsd() {
	local direction

	start_transfers
	for direction in tx rx; do
		amid $direction
		on_nas 1 'rpc.nfsd 0; sleep 3; rpc.nfsd --no-nfs-version 4 8'
		transfers_go_on
	done
	end_grace 1
	finish_transfers
}

test_transfers_outlast_a_restart_of_the_daemon() {
	start_transfers
	amid tx
	kill_daemon
	start_daemon
	transfers_go_on
	amid rx
	stop_daemon
	start_daemon
	transfers_go_on
	finish_transfers
}

# has_reason STATE PATTERN: all links do.
has_reason() {
	{ status --json || true; } | jq -e --arg state "$1" --arg pattern "$2" \
		'all(.exports[].links[]; .state == $state and (.reason | test($pattern)))' >/dev/null
}

# Only a new connection needs tlshd, and a restart of nfsd leaves no other.
test_transfers_outlast_a_restart_of_tlshd() {
	start_transfers
	transfers_go_on
	stop_nas_tlshd
	transfers_go_on
	on_nas 1 'rpc.nfsd 0; rpc.nfsd --no-nfs-version 4 8'
	eventually has_reason down 'check its tlshd'
	start_nas_tlshd
	transfers_go_on
	end_grace 1
	finish_transfers
}

has_only_probes() { (($(ss -Htn state established 'dport = :2049' | grep -c '198.19.1.[23]:') == 4)); }

# The daemon closes idle connections, but keeps those of its probes, which show nothing wrong.
test_a_call_after_tlshd_has_stopped() {
	local writer

	begin
	mount_exports
	eventually has_only_probes
	stop_nas_tlshd
	echo written >/mnt/tls/late &
	writer=$!
	eventually file_contains "$log" 'check its tlshd'
	start_nas_tlshd
	wait "$writer"
	same written "$(</mnt/tls/late)"
	exits 1 file_contains "$log" 'too many'
}

# Each handshake holds a thread of nfsd, and only a few may wait for tlshd.
test_many_handshakes_at_once() {
	local mode reader readers=()

	begin
	mount_exports 'connections = 16' 'cache = no'
	random_file /mnt/sample 16
	for mode in "${modes[@]}"; do cp /mnt/sample "/mnt/$mode/file"; done
	eventually has_only_probes
	for mode in "${modes[@]}"; do
		dd if="/mnt/$mode/file" iflag=direct bs=16M status=none | cmp - /mnt/sample &
		readers+=($!)
	done
	for reader in "${readers[@]}"; do wait "$reader"; done
	eventually links_are_up
	exits 1 file_contains "$log" rejected
}

# The daemon's first call is in the socket before nfsd gets that back from tlshd.
test_a_call_that_overtakes_the_end_of_the_handshake() {
	delay_done=1 begin
	mount_exports
	random_file /mnt/sample 1
	cp /mnt/sample /mnt/mtls/early
	mount_directly
	cmp /mnt/sample /mnt/direct-mtls/early
}

# says PATTERN COMMAND...: the command fails, and prints that.
says() {
	local output

	! output=$("${@:2}" 2>&1) || fail "it has succeeded: ${*:2}"
	[[ $output =~ $1 ]] || fail "expected \"$1\" in: $output"
}

# is_refused PATTERN SERVERS:PATH [KEY=VALUE...]: init, the daemon and doctor all give this reason.
is_refused() {
	local setting options=()

	for setting in "${@:3}"; do options+=(--set "$setting"); done
	rm -f "$conf"
	says "$1" nfsplus -c "$conf" init "${options[@]}" "$2" /mnt/train
	printf '%s\n' "[export ${2#*:}]" "servers = ${2%:*}" 'link_timeout = 10s' "${@:3}" >"$conf"
	launch_daemon
	eventually has_reason rejected "$1"
	says "$1" nfsplus -c "$conf" doctor
	exits 32 mount -t nfs -o retry=0 "localhost:${2#*:}" /mnt/train
	stop_daemon
}

test_each_refusal_names_its_fix() {
	local tls=(tls=yes "tls_ca=$pki/ca.pem")

	begin
	is_refused 'set tls = yes' 198.19.1.2:/data/tls
	is_refused 'not in tls_ca' 198.19.1.2:/data/tls tls=yes
	is_refused 'remove tls_alpn' 198.19.1.2:/data/tls "${tls[@]}" tls_alpn=strict
	is_refused 'set tls_cert' 198.19.1.2:/data/mtls "${tls[@]}"
	is_refused 'refuses this host' 198.19.1.2:/data/mtls "${tls[@]}" \
		"tls_cert=$pki/stranger.pem" "tls_key=$pki/stranger.key"
	is_refused 'make that tls:mtls' 198.19.1.2:/data/tls "${tls[@]}" \
		"tls_cert=$pki/host.pem" "tls_key=$pki/host.key"

	exits 32 mount.nfs 198.19.1.2:/data/tls /mnt/direct -o vers=3,nolock
	exits 32 mount.nfs 198.19.1.2:/data/mtls /mnt/direct -o vers=3,nolock,xprtsec=tls
	exits 32 mount.nfs 198.19.1.2:/data/tls /mnt/direct -o vers=3,nolock,xprtsec=mtls
}

test_init_moves_a_direct_mount() {
	begin
	rm -f "$conf"
	echo 'nas.test:/data/mtls /mnt/train nfs vers=3,xprtsec=mtls 0 0' >/etc/fstab
	mount /mnt/train
	random_file /mnt/train/big 9
	cp /mnt/train/big /mnt/sample
	nfsplus -c "$conf" init --write --set "tls_ca=$pki/ca.pem" --set "tls_cert=$pki/host.pem" \
		--set "tls_key=$pki/host.key" /mnt/train
	same 2 "$(grep -c '^#.* reads .*B/s' "$conf")"
	umount /mnt/train
	start_daemon
	mount /mnt/train
	same localhost:/data/mtls "$(findmnt -n -o SOURCE /mnt/train)"
	cmp /mnt/sample /mnt/train/big
	rm /mnt/train/big
	nfsplus -c "$conf" doctor --json >/run/findings || true
	same '' "$(jq '.findings[] | select(.level == "problem")' /run/findings)"
	: >/etc/fstab
}

# Many guides make one with "openssl req -x509". It has no subjectAltName, and is its own CA.
test_a_self_signed_certificate_with_only_a_common_name() {
	local tls=(tls=yes "tls_ca=$pki/self-signed.pem")

	begin self-signed self-signed
	is_refused 'is for nas.test, not for 198.19.1.2; check tls_name' 198.19.1.2:/data/tls "${tls[@]}"
	exits 32 mount.nfs 198.19.1.2:/data/tls /mnt/direct -o vers=3,nolock,xprtsec=tls
	printf '%s\n' '[export /data/tls]' 'servers = nas.test' "${tls[@]}" '[export /other]' \
		'servers = 198.19.1.2-3' 'path = /data/tls' 'tls_name = nas.test' "${tls[@]}" >"$conf"
	start_daemon
	mount -t nfs localhost:/data/tls /mnt/tls
	mount -t nfs localhost:/other /mnt/other
	mount.nfs nas.test:/data/tls /mnt/direct -o vers=3,nolock,xprtsec=tls
	echo hello >/mnt/tls/greeting
	same 'hello hello' "$(cat /mnt/{other,direct}/greeting | xargs)"
}
