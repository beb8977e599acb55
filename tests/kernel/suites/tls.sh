# shellcheck shell=bash
# RPC-with-TLS for a kernel that has none. The guest runs the TLS terminator itself.
# UML

test_a_mount_reads_and_writes_under_tls() {
	local home=/run/tls

	rm -rf $home && mkdir $home
	PYTHONPATH=tests python3 -B -m harness.tls_terminator $home 198.18.1.2 127.0.0.11 127.0.0.12 >$home/log &
	eventually grep -qs listening $home/log
	# shellcheck disable=SC2154 # from case.sh
	printf '%s\n' '[export /data]' 'servers = 127.0.0.11-12' 'port = 22049' 'mount_port = 22048' \
		'link_timeout = 20s' 'cache = no' 'tls = yes' "tls_ca = $home/ca.pem" >"$conf"
	mount_both

	head -c 3000001 /dev/urandom >$home/sample
	dd if=$home/sample of=/mnt/train/secret bs=1M conv=fsync status=none
	cmp $home/sample /mnt/direct/secret
	cp $home/sample /mnt/direct/other-secret
	nfsplus -c "$conf" reload
	cmp $home/sample /mnt/train/other-secret
	same true "$(status --json | jq '.exports[0].tls')"
}
