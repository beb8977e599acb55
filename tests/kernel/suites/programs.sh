# shellcheck shell=bash
# Real programs get from the proxy, with its caches and locks on, what they get from a direct mount.
# SLOW: it runs only when it is named.
# EACH=git rsync tar sqlite fio mmap squashfs python loader stress

. tests/kernel/lib/hosts.sh
. tests/kernel/lib/locking.sh

set_up() {
	start_nas 5
	end_grace 5
}

# run_program NAME DIRECTORY
run_program() {
	echo "In $2:" >&2
	mkdir "$2"
	(cd "$2" && "$OLDPWD/tests/kernel/programs" "$1")
}

# compare_on NAME FIRST-SERVER SECOND-SERVER: then sees that the NAS holds the same for each.
compare_on() {
	local side top=/mnt/direct

	mount_with_locks '[export /data]' "servers = $2+$3" \
		'[rule work]' 'path = /data/work' 'ttl = 1h' 'prefetch = yes' \
		'[cache]' 'block_memory = 4M' 'dirs = /mnt/cache' 'disk_size = 16M'
	mount -t nfs -o vers=3 "$2:/data" /mnt/direct
	mkdir -p /mnt/train/work
	run_program "$1" "/mnt/direct/work/$1.direct" >/run/direct.txt
	run_program "$1" "/mnt/train/work/$1.proxied" >/run/proxied.txt
	for side in direct proxied; do
		(cd "$top/work/$1.$side" && "$OLDPWD/tests/kernel/programs" tree) >>"/run/$side.txt"
		rm -rf "$top/work/$1.$side"
	done
	diff -u /run/direct.txt /run/proxied.txt
	note "$(wc -l </run/direct.txt) lines agree"
	[[ $1 != stress ]] || note "not passed on either:" "$(grep -v ": 0$" /run/direct.txt | grep : | xargs)"
}

test_ganesha() {
	compare_on "$1" 198.18.1.2 198.18.2.2
}

test_nfsd() {
	compare_on "$1" 198.19.5.2 198.19.5.3
}
