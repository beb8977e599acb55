# shellcheck shell=bash
# Cross-compiles for arm64, against Debian's libraries in a directory of their own. Needs build.sh.

arm64_root=${ARM64_ROOT:-/var/cache/nfs-arm64}
arm64_libraries=$arm64_root/lib/aarch64-linux-gnu:$arm64_root/usr/lib/aarch64-linux-gnu

# The programs find their libraries by these paths. With QEMU's -L instead, they would also find
# every other file there first. The suffix leaves their usual names to scripts that start QEMU.
# shellcheck disable=SC2034
arm64_configure_args=(
	--host=aarch64-linux-gnu ac_cv_exeext=.arm64 --with-hiredis --with-systemd
	"CC=aarch64-linux-gnu-gcc --sysroot=$arm64_root"
	"LDFLAGS=-Wl,--dynamic-linker=$arm64_root/lib/ld-linux-aarch64.so.1 \
		-Wl,--disable-new-dtags,-rpath=$arm64_libraries"
	"PKG_CONFIG_SYSROOT_DIR=$arm64_root"
	"PKG_CONFIG_LIBDIR=$arm64_root/usr/lib/aarch64-linux-gnu/pkgconfig"
)

# Unpacks the libraries on first use, which needs root. It runs no arm64 program.
need_arm64_root() (
	local new=$arm64_root.new link

	need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap || exit
	[[ -d $arm64_root ]] && exit
	exec 9>"$arm64_root.lock" && flock 9 || exit
	[[ -d $arm64_root ]] && exit
	rm -rf "$new"
	# shellcheck disable=SC1091,SC2154
	mmdebstrap --variant=extract --architectures=arm64 --skip=check/qemu \
		--include="${build_libraries[*]}" "$(. /etc/os-release && echo "$VERSION_CODENAME")" \
		"$new" >&2 || exit
	while read -r link; do
		ln -sfnr "$new$(readlink "$link")" "$link" || exit
	done < <(find "$new/usr" -type l -lname '/*')
	mv -T "$new" "$arm64_root"
)
