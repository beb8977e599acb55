# shellcheck shell=bash
# Records test results for scripts/test to count: one line a case, "pass|fail|skip NAME",
# appended to the file $RESULTS. Everything else that a part prints goes to its log.

record() {
	if [[ -v RESULTS ]]; then echo "$*" >>"$RESULTS"; else echo "$*"; fi
}

# check NAME COMMAND...: one case, which passes if COMMAND succeeds.
check() {
	local name=$1 output
	shift

	if output=$("$@" 2>&1); then
		record pass "$name"
	else
		printf -- '--- %s\n%s\n' "$name" "$output"
		record fail "$name"
	fi
}

# Ends the part as skipped unless it may make namespaces.
need_namespaces() {
	((EUID == 0)) && unshare --net --mount true && return
	record skip "all of it: needs root and network namespaces; try sudo scripts/test"
	exit 0
}
