# shellcheck shell=bash
# Builds the project out of tree for the scripts that source it. Sets $top to the checkout.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=scripts/lib/packages.sh
. "$top/scripts/lib/packages.sh"

build_libraries=(libc6-dev libnfs-dev libtirpc-dev libevent-dev libjansson-dev libxxhash-dev
	libssl-dev libsystemd-dev libhiredis-dev libcmocka-dev)

need_build_packages() { need_packages gcc make autoconf automake pkgconf "${build_libraries[@]}"; }

# Under a lock, as builds that run side by side share these files.
generate_configure() (
	cd "$top" && flock 9 || exit
	if [[ ! -f Makefile.in || configure.ac -nt configure ||
		-n $(find Makefile.am ./*/ -maxdepth 2 \( -name Makefile.am -o -name local.mk \) \
			-newer Makefile.in) ]]; then
		autoreconf --install && touch configure Makefile.in
	fi
) 9>"$top/build/autoreconf.lock"

# configure_in DIR [ARG...]: does nothing if DIR was configured with the same arguments.
configure_in() (
	cd "$1" && shift || exit
	[[ -f Makefile && -f configure.args && $(<configure.args) == "$top $*" ]] && exit
	find . -name '*.o' -delete
	rm -f configure.args
	../../configure "$@" && echo "$top $*" >configure.args
)

# build NAME [CONFIGURE-ARG...]
# Brings build/NAME up to date, or only the targets in $BUILD_TARGETS. Prints nothing unless it fails.
build() {
	local dir=$top/build/$1 targets
	shift

	read -ra targets <<<"${BUILD_TARGETS:-all}"
	need_build_packages && mkdir -p "$dir" || return
	{
		generate_configure && configure_in "$dir" "$@" &&
			make -C "$dir" -j "$(nproc)" "${targets[@]}"
	} >"$dir/build.log" 2>&1 && return
	tail -n 40 "$dir/build.log" >&2
	echo "The build failed; all of its output is in $dir/build.log" >&2
	return 1
}
