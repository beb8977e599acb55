# shellcheck shell=bash
# Counts and drops the packets between the guest and the NAS. This uses the legacy iptables, because
# Debian's User-Mode Linux has no nftables for IPv4.

# In a u32 match, "$payload@N" is the 32-bit word at byte N of the TCP payload.
payload='0>>22&0x3C@12>>26&0x3C'

# count_calls PROGRAMS PROCEDURES COMMAND...: runs the command, and prints how many packets to the
# NAS begin with a call of one of these programs and procedures. Both are lists such as "1:5,7".
# The program's number is at byte 16 of an RPC record, and the procedure's is at byte 24.
count_calls() {
	iptables-legacy -A OUTPUT -p tcp --dport 2049 -m u32 --u32 "$payload@16=$1&&$payload@24=$2"
	"${@:3}"
	iptables-legacy -nvxL OUTPUT 1 | awk '{ print $1 }'
	iptables-legacy -F OUTPUT
}

# metadata_calls COMMAND...: counts the calls of NFS and NFSACL other than NULL and READ.
metadata_calls() { count_calls 100003,100227 1:5,7:0xFFFFFFFF "$@"; }

# read_calls COMMAND...
read_calls() { count_calls 100003 6 "$@"; }

drop_caches() { echo 3 >/proc/sys/vm/drop_caches; }

# filter_input [RULE...]: replaces the rules for arriving packets. A rule is a string of iptables
# options. Without "-j DROP" it only counts.
filter_input() { printf '%s\n' '*filter' "${@/#/-A INPUT }" COMMIT | iptables-legacy-restore; }

# Prints the number of bytes that each rule of filter_input has matched, one on each line.
matched_bytes() { iptables-legacy -nvxL INPUT | awk 'NR > 2 { print $2 }'; }
