# shellcheck shell=bash disable=SC2154 # case.sh sets $conf
# Another host, or the NAS itself, changes what the daemon has cached. The NAS is Linux's nfsd on a
# disk whose times are whole seconds, and a case changes that disk behind its back, in /mnt/disk.
# UML

. tests/kernel/lib/hosts.sh

python=(/usr/bin/python3 -IS)

set_up() {
	MOUNTD_OPTIONS=--manage-gids start_nas 5 128
	echo 'member:x:1502:1502::/:/bin/sh' >>/etc/passwd
}

# begin NAME [LINE...]: mounts both, with these further lines in the conf file. A new directory is
# $disk on the NAS's disk, $direct on the direct mount and $proxied through the daemon.
begin() {
	mkdir /mnt/disk
	mount /dev/ram5 /mnt/disk
	disk=/mnt/disk/$1 direct=/mnt/direct/$1 proxied=/mnt/train/$1
	mkdir "$disk"
	printf '%s\n' '[export /data]' 'servers = 198.19.5.2-3' "${@:2}" >"$conf"
	mount_both 198.19.5.2
}

# remount [OPTIONS]: makes the kernel drop all that it has cached.
remount() {
	umount /mnt/train /mnt/direct
	mount -t nfs -o "nolock${1:+,$1}" localhost:/data /mnt/train
	mount -t nfs -o "vers=3,nolock${1:+,$1}" 198.19.5.2:/data /mnt/direct
}

# both_give EXPECTED COMMAND...: the command gets $direct as its last argument, and then $proxied.
both_give() {
	same "direct: $1" "direct: $("${@:2}" "$direct" 2>&1)"
	same "NFS+: $1" "NFS+: $("${@:2}" "$proxied" 2>&1)"
}

# on_the_disk_at SECONDS-SINCE-1970 CODE: runs Python in $disk while the clock stands at that second.
on_the_disk_at() {
	(cd "$disk" && "${python[@]}" "$OLDPWD/tests/kernel/nas_clock.py" at "$@")
}

block_hits() { status --json | jq .cache.blocks.hits; }

test_an_open_file_with_o_direct_shows_another_hosts_write() {
	begin o_direct
	random_file "$direct/file" 3
	stat "$proxied/file" >/dev/null
	sleep 2.1
	"${python[@]}" - "$direct/file" "$proxied/file" <<-'PYTHON'
		import os, sys

		writer = os.open(sys.argv[1], os.O_WRONLY)
		readers = [os.open(path, os.O_RDONLY | os.O_DIRECT) for path in sys.argv[1:]]
		for reader in readers * 2:
		    os.pread(reader, 3 << 20, 0)
		for offset, new in (2_000_000, b"first"), (2_000_000, b"again"), (3 << 20, b"appended"):
		    os.pwrite(writer, new, offset)
		    os.fsync(writer)
		    found = [os.pread(reader, len(new), offset) for reader in readers]
		    assert found == [new, new], f"the direct mount and NFS+ read {found} for {new}"
	PYTHON
	(($(block_hits) > 0))
}

# words NAME... DIRECTORY: prints the different lines that those files have.
words() { (cd "${@: -1}" && sort -u "${@:1:$#-1}" | xargs); }

# The daemon knows each file in another way: by a LOOKUP, by a listing, by a part, or whole.
# replace_files SECONDS-TO-WAIT [LINE...]
replace_files() {
	local files=({looked_up,listed,partly_read,read}/file) file

	begin "replaced$1" "${@:2}"
	on_the_disk_at $((EPOCHSECONDS - 86400)) "
for name in '${files[*]}'.split():
    os.mkdir(os.path.dirname(name))
    Path(name).write_text('old\n' * (400_000 if 'partly' in name else 1))"
	test -r "$proxied/looked_up/file"
	ls -l "$proxied/listed" >/dev/null
	dd if="$proxied/partly_read/file" iflag=direct bs=8 count=1 status=none >/dev/null
	both_give old words read/file

	for file in "${files[@]}"; do
		sed -i s/old/new/ "$disk/$file" # which renames a new file over it
	done
	sleep "$1"
	both_give new words "${files[@]}"
}

test_a_replaced_file_is_read_at_once() {
	replace_files 0
}

test_a_replaced_file_is_read_after_dir_ttl() {
	replace_files 1.2 'ttl = 1m' 'dir_ttl = 1s'
}

# as_member DIRECTORY: says how each kind of call ends for the user that comes to be in group 3001.
as_member() {
	# shellcheck disable=SC2016 # for the inner shell
	setpriv --reuid 1502 --regid 1502 --clear-groups sh -c \
		'cat "$0/file" "$0/directory/file"; ls "$0/directory"; test -w "$0/file"; echo $?' "$1" 2>&1 |
		sed 's/.*: //' | xargs
}

# set_members NAMES: in the NAS's list of groups, which nfsd goes by.
set_members() {
	sed -i '/^team:/d' /etc/group
	echo "team:x:3001:$1" >>/etc/group
	ip netns exec nas5 exportfs -f
	remount
}

# refusal_ends NAME [LINE...]
refusal_ends() {
	local denied='Permission denied'

	begin "$@"
	on_the_disk_at $((EPOCHSECONDS - 86400)) "
os.mkdir('directory')
for name in 'file', 'directory/file':
    Path(name).write_text('text\n')
for name in 'file', 'directory':
    os.chown(name, 0, 3001)
    os.chmod(name, 0o770)"
	set_members ''
	both_give "$denied $denied $denied 1" as_member
	set_members member
	both_give 'text text file 0' as_member
}

test_a_refusal_ends_with_its_cause() {
	refusal_ends refused
	set_members ''
	both_give 'Permission denied Permission denied Permission denied 1' as_member
}

test_a_refusal_ends_with_its_cause_under_a_ttl() {
	refusal_ends refused_under_ttl 'ttl = 1d' 'dir_ttl = 1d'
}

count_names() {
	local short=("$1"/short/*) long=("$1"/long/*)

	echo "${#short[@]} ${#long[@]}"
}

# make_directories NAME [LINE...]: the long one takes several READDIRs.
make_directories() {
	begin "$@"
	long_ago=$((EPOCHSECONDS - 86400))
	on_the_disk_at "$long_ago" "
for directory, count in ('short', 1), ('long', 300):
    os.mkdir(directory)
    for number in range(count):
        os.mknod(f'{directory}/{number:0100}')"
	both_give '1 300' count_names
}

# add_unseen NAME: as on a union of several disks, the directories' times and sizes stay the same.
add_unseen() {
	local before

	before=$(stat -c '%s %y %z' "$disk"/*)
	on_the_disk_at "$long_ago" "os.mknod('short/$1'); os.mknod('long/$1')"
	same "$before" "$(stat -c '%s %y %z' "$disk"/*)"
}

test_a_new_mount_lists_a_name_that_moved_no_time() {
	make_directories unmoved
	add_unseen a
	remount
	both_give '2 301' count_names
	add_unseen b
	remount nordirplus
	both_give '3 302' count_names
	add_unseen c
	stop_daemon
	start_daemon
	remount
	both_give '4 303' count_names
}

test_a_name_that_moved_no_time_is_listed_after_the_ttl() {
	make_directories unmoved_ttl 'ttl = 2s' 'dir_ttl = 1s'
	add_unseen a
	sleep 2.2
	remount
	both_give '2 301' count_names
}

test_a_name_that_moved_no_time_is_listed_after_a_refresh() {
	make_directories unmoved_refresh 'ttl = 1d'
	add_unseen a
	nfsplus -c "$conf" refresh "$proxied"
	remount
	both_give '2 301' count_names
}

# step_clock SECONDS: until the case ends.
step_clock() {
	"${python[@]}" tests/kernel/nas_clock.py step "$1"
	stepped=$((${stepped:-0} + $1))
	# shellcheck disable=SC2064 # the case ends in another directory
	trap "${python[*]} ${PWD@Q}/tests/kernel/nas_clock.py step $((-stepped))" EXIT
}

# two_writes_in_a_tick NAME NAS-AHEAD-BY: the daemon reads the file between them.
two_writes_in_a_tick() {
	"${python[@]}" tests/kernel/nas_clock.py write_twice "$2" {"$disk","$direct","$proxied"}/"$1"
}

read_direct() { dd if="$2/$1" iflag=direct status=none; }

# The NAS shows its clock only in the times of files, so the guest's is set just while they change.
# no_old_bytes NAME NAS-AHEAD-BY
no_old_bytes() {
	local hits

	begin "$1"
	two_writes_in_a_tick before_the_step "$2"
	both_give new read_direct before_the_step
	step_clock 1800
	two_writes_in_a_tick after_the_step $(($2 - 1800))
	both_give new read_direct after_the_step

	# Once they are old enough, they are cached all the same.
	sleep 3.1
	hits=$(block_hits)
	for _ in 1 2; do
		both_give new read_direct before_the_step
		both_give new read_direct after_the_step
	done
	(($(block_hits) > hits))
}

test_no_old_bytes_from_a_nas_whose_clock_is_behind() {
	no_old_bytes behind -1200
}

test_no_old_bytes_from_a_nas_whose_clock_is_ahead() {
	no_old_bytes ahead 1200
}

# new_times_come_from_the_nas NAME: the times of new entries lie between two of the NAS's own.
new_times_come_from_the_nas() {
	local time first last

	mkdir "/mnt/direct/$1"
	first=$(stat -c %Z "/mnt/direct/$1")
	mkdir "/mnt/train/$1/directory"
	: >"/mnt/train/$1/file"
	mkdir "/mnt/direct/$1/last"
	last=$(stat -c %Z "/mnt/direct/$1/last")
	for time in $(stat -c '%X %Y %Z' "/mnt/direct/$1"/{directory,file}); do
		((first <= time && time <= last)) || fail "$1: $time is not from $first to $last"
	done
}

# The lab's Ganesha is outside the guest, and so has a clock of its own.
test_new_files_get_the_nases_time() {
	step_clock -1200
	configure
	mount_both
	new_times_come_from_the_nas host_behind
	step_clock 2400
	new_times_come_from_the_nas host_stepped_ahead
	stop_daemon
	start_daemon
	new_times_come_from_the_nas host_ahead
}
