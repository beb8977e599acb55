# shellcheck shell=bash disable=SC2154 # case.sh sets $daemon
# The README's commands, nfsplus init on live mounts, and autofs, with Linux's nfsd as the NAS.
# The cases rewrite /etc, so the size gives them a guest of their own.
# UML
# GUEST_MB=1024
# ON_DEMAND=a_mount_made_by_hand_gives_its_options_and_if_need_be_its_ports
# ON_DEMAND=a_line_that_gets_nfsv4_unasked_is_pointed_out

. tests/kernel/lib/hosts.sh
. tests/kernel/lib/readme.sh

conf=/etc/nfsplus.conf
automount=

# The NAS exports /data, /vol/a and /vol/b. This host has local directories with those paths too.
set_up() {
	modprobe autofs4
	mkdir -p /vol/{a,b} /data/sets /projects
	touch /vol/{a,b}/local /data/sets/local
	printf '%s nas.example.com\n' 198.19.1.{2,3} >>/etc/hosts
	echo 'multi on' >/etc/host.conf
	start_nas 1
	nsenter -t "$(pgrep -nx rpc.mountd)" -n -m bash -e <<-'NAS'
		mkdir /data/sets
		echo sets >/data/sets/name
		head -c 1M /dev/zero >/data/big
		for name in a b; do
			mount -t tmpfs $name /vol/$name
			echo $name >/vol/$name/name
			exportfs -i -o rw,fsid=$((16#$name)),no_root_squash 198.19.1.0/24:/vol/$name
		done
	NAS
}

begin() {
	rm -f "$conf" /etc/*.before-nfsplus* /etc/auto.master.d/* /etc/auto.nfsplus*
	: >/etc/fstab
	echo '+dir:/etc/auto.master.d' >/etc/auto.master
}

stop_autofs() {
	[[ -n $automount ]] || return 0
	kill -TERM "$automount"
	wait "$automount"
	automount=
}

# autofs ignores the accesses of automount's own process group.
restart_autofs() {
	stop_autofs
	setsid automount --foreground --dont-check-daemon --verbose >/run/autofs.log 2>&1 3>&- &
	automount=$!
	eventually autofs_is_ready
}

autofs_is_ready() {
	local dir

	for dir in "${autofs_dirs[@]}"; do file_contains /proc/mounts " $dir autofs " || return; done
}

# The guest has no systemd. tests/system/run has the same commands under the real one.
systemctl() {
	case $* in
	daemon-reload) ;;
	'start nfsplus' | 'restart nfsplus') { [[ -z $daemon ]] || stop_daemon; } && start_daemon ;;
	'disable --now nfsplus') stop_daemon ;;
	'restart autofs') restart_autofs ;;
	*) fail "systemctl $* is not imitated" ;;
	esac
}

# is_mounted DIRECTORY SOURCE [OPTION...]
is_mounted() {
	local source options option

	ls "$1" >/dev/null
	read -r source options < <(findmnt -n -t nfs -o SOURCE,OPTIONS -M "$1") || fail "$1 is no NFS mount"
	same "$2" "$source"
	for option in "${@:3}"; do [[ ,$options, == *,$option,* ]] || fail "$1 lacks $option: $options"; done
}

test_the_readme_sets_a_new_host_up() {
	begin
	rmdir /mnt/train
	run_from_readme "It checks"
	is_mounted /mnt/train localhost:/data
	same sets "$(</mnt/train/sets/name)"
	same 2 "$(grep -c '^#.* reads .*B/s' "$conf")"
	same 2 "$(status --json | jq '[.exports[0].links[] | select(.state == "up")] | length')"
}

test_the_readme_moves_a_host_and_back() {
	local before autofs_dirs=(/projects)

	begin
	echo 'nas.example.com:/data /mnt/train nfs vers=3,soft,nosuid,rsize=8192 0 0' >/etc/fstab
	echo '/projects /etc/auto.projects -soft' >>/etc/auto.master
	echo '* -vers=3,nodev nas.example.com:/vol/&' >/etc/auto.projects
	before=$(cat /etc/fstab /etc/auto.projects)
	mount /mnt/train
	restart_autofs
	echo direct | tee /mnt/train/moved >/projects/a/moved

	run_from_readme 'Stop the programs that use them'
	is_mounted /mnt/train localhost:/data hard nosuid nconnect=4
	is_mounted /projects/a localhost:/vol/a hard nodev
	is_mounted /projects/b localhost:/vol/b
	same 'direct direct b' "$(cat /mnt/train/moved /projects/{a/moved,b/name} | xargs)"
	echo through | tee /mnt/train/moved >/projects/a/moved
	nfsplus doctor --json >/run/findings || true
	same '' "$(jq '.findings[] | select(.level == "problem")' /run/findings)"

	run_from_readme 'To go back'
	same "$before" "$(cat /etc/fstab /etc/auto.projects)"
	is_mounted /mnt/train nas.example.com:/data soft
	same 'through through' "$(cat /mnt/train/moved /projects/a/moved | xargs)"
	exits 1 file_contains /proc/mounts localhost:
	stop_autofs
}

test_a_whole_nas_is_served_by_autofs() {
	local autofs_dirs=(/mnt/nas/vol /mnt/nas/data)

	begin
	nfsplus init --write nas.example.com:/
	start_daemon
	restart_autofs
	same 'a b sets' "$(cat /mnt/nas/{vol/a,vol/b,data/sets}/name | xargs)"
	is_mounted /mnt/nas/vol/a localhost:/nas/vol/a
	exits 2 ls /mnt/nas/vol/absent
	stop_autofs
}

test_the_shipped_map_mounts_the_nas_and_not_a_local_directory() {
	local autofs_dirs=(/mnt/nas /mnt/other) shipped

	begin
	shipped=$(command -v nfsplus)
	shipped=${shipped%/bin/*}/share/nfsplus/autofs
	cp "$shipped/nfsplus.autofs" /etc/auto.master.d
	sed 's|:/nas/|:/data/|' "$shipped/auto.nfsplus" >/etc/auto.nfsplus
	echo '/mnt/other /etc/auto.plain' >>/etc/auto.master
	echo '* localhost:/data/&' >/etc/auto.plain
	printf '%s\n' '[export /data]' 'servers = nas.example.com' '[proxy]' 'rpcbind = no' >"$conf"
	start_daemon
	restart_autofs
	same local "$(ls /mnt/other/sets)"
	same name "$(ls /mnt/nas/sets)"
	is_mounted /mnt/nas/sets localhost:/data/sets nconnect=4 local_lock=none
	stop_autofs
}

test_only_plain_entries_of_one_nas_are_rewritten() {
	local autofs_dirs=(/projects /mnt/other) others

	begin
	printf '%s\n' '/projects /etc/auto.projects' '/- /etc/auto.direct' >>/etc/auto.master
	printf '%s\n' '/mnt/other -ro 198.19.1.2:/data' '/mnt/direct 198.19.1.2:/data' >/etc/auto.direct
	others=$(printf '%s\n' '# A comment.' 'multi /a 198.19.1.2:/data /b 198.19.1.2:/data' \
		'replicas 198.19.1.2,198.19.1.3:/data' 'secret -sec=krb5 198.19.1.2:/data' \
		'elsewhere 198.19.1.9:/data' 'scratch -fstype=tmpfs :none')
	printf '%s\n' "sets -ro \\" '  -intr 198.19.1.2:/data/sets # ours' "$others" >/etc/auto.projects
	restart_autofs
	nfsplus init --write /mnt/other
	same 5 "$(nfsplus init --write /projects 2>&1 | grep -c 'the entry .* stays as it is')"
	exits 1 nfsplus init /projects/sets
	same "$others" "$(tail -n 6 /etc/auto.projects)"
	same '/mnt/direct 198.19.1.2:/data' "$(tail -n 1 /etc/auto.direct)"
	same 1 "$(grep -c '^\[export' "$conf")"
	start_daemon
	restart_autofs
	is_mounted /projects/sets localhost:/data/sets ro
	is_mounted /mnt/other localhost:/data ro
	stop_autofs
}

test_a_mount_made_by_hand_gives_its_options_and_if_need_be_its_ports() {
	local report

	begin
	mount -t nfs -o vers=3,proto=tcp,ro,noexec,nolock,actimeo=7 198.19.1.2:/data /mnt/train
	report=$(nfsplus init /mnt/train)
	[[ $report != *"port = "* ]]
	iptables-legacy -A OUTPUT -d 198.19.1.2 -p tcp --dport 111 -j REJECT --reject-with tcp-reset
	nfsplus init --write /mnt/train
	grep '^mount_port = ' "$conf"
	umount /mnt/train
	launch_daemon
	mount /mnt/train
	is_mounted /mnt/train localhost:/data ro noexec nolock acregmin=7
	iptables-legacy -F OUTPUT
}

test_a_line_that_gets_nfsv4_unasked_is_pointed_out() {
	begin
	echo '198.18.1.2:/data /mnt/train nfs defaults 0 0' >/etc/fstab
	mount /mnt/train
	file_contains /proc/mounts ' /mnt/train nfs4 '
	nfsplus init /mnt/train 2>&1 | grep 'it used NFSv4'
}
