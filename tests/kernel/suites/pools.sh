# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# A host name that gives one address for each query stands for all links of the NAS.
# UML

serve_pool() {
	PYTHONPATH=tests exec python3 -B -c 'import signal
from harness import dns
dns.DnsServer().set("nas.test", [f"198.18.{link}.2" for link in range(1, 5)], dns.ROTATE)
signal.pause()'
}

# count_links CONDITION COUNT: whether that many links meet a condition in the language of jq.
count_links() { [[ $(status --json | jq "[.exports[0].links[] | select($1)] | length") == "$2" ]]; }

test_a_rotating_name_gives_every_link() {
	local server

	echo 'nameserver 127.0.0.1' >/etc/resolv.conf
	serve_pool 3>&- &
	server=$!
	eventually file_contains /proc/net/udp '0100007F:0035'
	printf '%s\n' '[export /data]' 'servers = nas.test' 'routing = round-robin' >"$conf"
	mount_both
	eventually count_links '.state == "up"' 4
	random_file /run/pool 8
	cp /run/pool /mnt/train/pool
	cmp /run/pool /mnt/direct/pool
	count_links '.bytes_written > 0' 4
	rm /run/pool /mnt/train/pool
	kill "$server"
	: >/etc/resolv.conf
}
