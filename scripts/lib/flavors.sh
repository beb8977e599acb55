# shellcheck shell=bash
# The builds that the tests use, and the settings of their sanitizers.

# shellcheck source=scripts/lib/build.sh
. "$(dirname "${BASH_SOURCE[0]}")/build.sh"

export ASAN_OPTIONS=detect_stack_use_after_return=1:strict_string_checks=1
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:second_deadlock_stack=1

# build_flavor asan|tsan|fuzz|strict
# Brings build/FLAVOR up to date. Parts that share a flavor may call this at the same time.
build_flavor() {
	local debug='-g -O1 -fno-omit-frame-pointer' args
	local asan='-fsanitize=address,undefined -fno-sanitize-recover=all'

	case $1 in
	asan) args=("CFLAGS=$debug $asan") ;;
	tsan) args=("CFLAGS=$debug -fsanitize=thread") ;;
	fuzz) args=(--enable-fuzzers CC=clang "CFLAGS=$debug $asan -fsanitize=fuzzer-no-link") ;;
	# An unusual prefix, as the kernel tests install this one and must find the drop-in.
	strict) args=(--prefix=/opt/nfsplus --enable-werror) ;;
	esac
	mkdir -p "$top/build"
	{ flock 8 && build "$1" "${args[@]}"; } 8>"$top/build/$1.lock"
}
