# shellcheck shell=bash
# The builds that the tests use, and the settings of their sanitizers.

# shellcheck source=scripts/lib/build.sh
. "$(dirname "${BASH_SOURCE[0]}")/build.sh"
# shellcheck source=scripts/lib/arm64.sh
. "$top/scripts/lib/arm64.sh"

export ASAN_OPTIONS=detect_stack_use_after_return=1:strict_string_checks=1
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:second_deadlock_stack=1

# build_flavor asan|tsan|fuzz|strict|arm64
# Brings build/FLAVOR up to date. Parts that share a flavor may call this at the same time.
build_flavor() {
	# The sanitizers' reports need only line numbers, and these options compile a third faster.
	local debug='-g1 -Og -fno-omit-frame-pointer -fno-pie -no-pie' args
	local asan='-fsanitize=address,undefined -fno-sanitize-recover=all'

	case $1 in
	# The scenarios start thousands of programs, which is quicker with less to relocate.
	asan) args=("CFLAGS=$debug $asan" 'LDFLAGS=-static-libasan -static-libubsan') ;;
	tsan) args=("CFLAGS=$debug -fsanitize=thread") ;;
	fuzz) args=(--enable-fuzzers CC=clang "CFLAGS=-g1 -O1 $asan -fsanitize=fuzzer-no-link") ;;
	# An unusual prefix, as the kernel tests install this one and must find the drop-in.
	strict) args=(--prefix=/opt/nfsplus --enable-werror 'CFLAGS=-g1 -O2') ;;
	arm64)
		need_arm64_root || return
		args=("${arm64_configure_args[@]}" --enable-werror 'CFLAGS=-g1 -O2')
		;;
	esac
	mkdir -p "$top/build"
	{ flock 8 && build "$1" "${args[@]}"; } 8>"$top/build/$1.lock"
}
