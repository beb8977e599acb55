# shellcheck shell=bash
# Counts and drops what passes between the guest and the NAS.

# metadata_calls COMMAND...: prints how many packets to the NAS begin with a call of NFS or NFSACL
# other than NULL and READ. The program's number is 16 bytes into a record, and the procedure's 24.
metadata_calls() {
	nft 'flush ruleset; table ip lab { chain leave {
		type filter hook output priority 0
		tcp dport 2049 @ih,128,32 { 100003, 100227 } @ih,192,32 != 0 @ih,192,32 != 6 counter
	}; }'
	"$@"
	nft list ruleset | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'
	nft flush ruleset
}

forget() { echo 3 >/proc/sys/vm/drop_caches; }

# filter RULE...: replaces the rules for packets that arrive from the NAS.
filter() {
	nft "flush ruleset; table ip lab { chain arrive {
		type filter hook input priority 0; $(printf '%s\n' "$@")
	}; }"
}

# The bytes that each rule has counted, a line each.
counted() { nft list ruleset | sed -n 's/.*counter packets [0-9]* bytes \([0-9]*\).*/\1/p'; }
