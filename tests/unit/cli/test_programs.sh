#!/bin/sh
# Tests the exit codes of nfsplus and nfsplus-status, the installation and upgrade of the drop-in,
# and the check before a package is removed. It runs in the build directory.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
conf=$scratch/conf

expect() {
	wanted=$1 code=0
	shift
	"$@" >"$scratch/out" 2>&1 || code=$?
	if [ "$code" != "$wanted" ]; then
		echo "$*: exit code $code, not $wanted"
		cat "$scratch/out"
		exit 1
	fi
}

said() {
	grep -F -- "$1" "$scratch/out"
}

staged() {
	expect 0 "${MAKE:-make}" "$1" DESTDIR="$scratch" nfsmountdir=/drop-ins
}

printf '[export /a]\nserver = a\n[proxy]\ncontrol = %s/sock\n' "$scratch" >"$conf"
expect 3 ./nfsplus-status -c "$conf"
said "no status from $scratch/sock"
expect 3 ./nfsplus status --json -c "$conf"
said '"error":'
expect 3 ./nfsplus refresh -c "$conf" localhost:/a
expect 64 ./nfsplus drop -c "$conf"
expect 3 ./nfsplus warm -c "$conf" --pin=job-1 --pin-for 1h localhost:/a
expect 3 ./nfsplus unpin -c "$conf" job-1
expect 3 ./nfsplus datasets -c "$conf"
for wrong in --pin=a/b --pin= --pin-for=0 --min=95% "--check --min=101%" "--check --pin" \
	"--metadata-only --background"; do
	# shellcheck disable=SC2086 # some are two words
	expect 64 ./nfsplus warm -c "$conf" $wrong localhost:/a
done
expect 64 ./nfsplus drop -c "$conf" --pin localhost:/a
expect 64 ./nfsplus unpin -c "$conf" "two words"
expect 64 ./nfsplus drop -c "$conf" localhost:/a --timeout soon
expect 64 ./nfsplus status -c "$conf" --user root
expect 64 ./nfsplus-status -c "$conf" --user root
expect 64 ./nfsplus resume -c "$conf" --path /a 192.0.2.11
said "--path is for trace, profile; resume does not take it"
expect 64 ./nfsplus drop -c "$conf" --metadata-only /data
said "--metadata-only is for warm; drop does not take it"
expect 78 ./nfsplus mount-config -c "$conf"
expect 78 ./nfsplus-status -c "$scratch/absent"
expect 64 ./nfsplus-status --jsno
expect 64 ./nfsplus-status -c "$conf" extra
expect 64 ./nfsplus stauts
said 'did you mean "status"?'

printf '[proxy]\nport = 295\n' >"$conf"
expect 0 ./nfsplus mount-config -c "$conf"
said Port=295
said mountport=295

: >"$conf"
drop_in=$scratch/drop-ins/nfsplus.conf
staged install-data-hook
./nfsplus mount-config -c "$conf" | cmp - "$drop_in"
staged uninstall-local
test ! -e "$drop_in"

echo mine >"$drop_in"
staged install-data-hook
said "Kept $drop_in"
staged uninstall-local
test "$(cat "$drop_in")" = mine

# upgraded OLD-EDIT NEW-EDIT: checks that the drop-in of 0.1.0 with the sed edit OLD-EDIT is
# upgraded to the current drop-in with NEW-EDIT.
upgraded() {
	sed "$1" "$(dirname "$0")/0.1.0/drop-in.conf" >"$drop_in"
	for _ in once again; do
		staged install-data-hook
		./nfsplus mount-config -c "$conf" | sed "$2" | diff - "$drop_in"
	done
}

upgraded '' ''
upgraded 's/294/394/; s/nconnect=4/nconnect=8/' 's/294/394/g; s/^nconnect=4/nconnect=8/'
upgraded 's/local to this host/on the NAS/; s/=False/=True/' ''
upgraded 's/local to this host/on the NAS/' 's/^Lock=True/Lock=False/'
other='s/^nconnect=4/&\n[ Server "nas" ]\nLock=False/'
upgraded "$other" "$other"

# upgrade NFSPLUS FSTAB
upgrade() {
	expect 0 "$(dirname "$0")/../../../scripts/upgrade-drop-in" "$drop_in" "$@"
}

cp "$(dirname "$0")/0.2.0/drop-in.conf" "$drop_in"
upgrade ./nfsplus /dev/null
./nfsplus mount-config -c "$conf" | diff - "$drop_in"

# A host that mounts another server as 127.0.0.1 must go on reaching it.
cp "$(dirname "$0")/0.1.0/drop-in.conf" "$drop_in"
echo '127.0.0.1:/ /tunnel nfs4 rw,port=20049 0 0' >"$scratch/table"
upgrade ./nfsplus "$scratch/table"
said "may mount another NFS server"
test "$(grep -c Server "$drop_in")" = 1
printf '%s\n' '127.0.0.1:/data /own nfs rw,vers=3 0 0' '#127.0.0.1:/ /old nfs rw 0 0' >"$scratch/table"
upgrade ./nfsplus "$scratch/table"
./nfsplus mount-config -c "$conf" | diff - "$drop_in"

# A section that was removed stays away.
sed -i '/^\[ Server "127/,$d' "$drop_in"
upgrade ./nfsplus "$scratch/table"
test "$(grep -c Server "$drop_in")" = 1

# The included file follows a control socket that the conf file has moved.
printf '[export /a]\nservers = a\n[proxy]\ncontrol = /run/moved.sock\n' >"$conf"
printf '#!/bin/sh\nexec ./nfsplus -c "%s" "$@"\n' "$conf" >"$scratch/nfsplus"
chmod +x "$scratch/nfsplus"
cp "$(dirname "$0")/0.1.0/drop-in.conf" "$drop_in"
upgrade "$scratch/nfsplus" /dev/null
./nfsplus mount-config -c "$conf" | diff - "$drop_in"

# If the conf file has an error, the drop-in still tells which mounts keep the package from being
# removed. This cat shows the hook a drop-in and a mount table in place of the host's.
mkdir "$scratch/bin"
cp "$scratch/nfsplus" "$scratch/bin"
cat >"$scratch/bin/cat" <<CAT
#!/bin/sh
case \$1 in
/proc/*) exec /bin/cat "$scratch/table" ;;
*) exec /bin/cat "$(dirname "$0")/0.2.0/drop-in.conf" ;;
esac
CAT
chmod +x "$scratch/bin/cat"
printf '[export /a]\nserver = a\n' >"$conf"

# check_unused EXIT_CODE PORT
check_unused() {
	echo "localhost:/a /mnt/a nfs rw,port=$2,addr=127.0.0.1 0 0" >"$scratch/table"
	expect "$1" env PATH="$scratch/bin:$PATH" "$(dirname "$0")/../../../scripts/package-hook" check-unused
}

check_unused 0 20049
check_unused 1 294
said "localhost:/a on /mnt/a"
