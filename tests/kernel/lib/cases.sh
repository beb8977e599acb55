# shellcheck shell=bash
# Reads from a suite's file which cases it has.

# setting FILE NAME: prints what follows in its lines "# NAME=".
setting() { sed -n "s/^# $2=//p" "$1" | tr '\n' ' '; }

# list_cases FILE [PATTERN]: prints those of the files that it sources, and then its own.
# In a suite with a line "# EACH=WORD...", each function makes a case FUNCTION/WORD for each word.
# The cases in a line "# ON_DEMAND=CASE..." are listed only for a pattern.
list_cases() {
	local sourced on_demand=

	mapfile -t sourced < <(sed -n 's/^\. //p' "$1")
	[[ -n ${2:-} ]] || on_demand=$(setting "$1" ON_DEMAND)
	sed -n 's/^test_\(.*\)() {$/\1/p' "${sourced[@]}" "$1" |
		awk -v each="$(setting "$1" EACH)" -v on_demand=" $on_demand" '
			function list(name) { if (!index(on_demand, " " name " ")) print name }
			!split(each, words) { list($0) }
			{ for (i = 1; i in words; i++) list($0 "/" words[i]) }' | grep -x "${2:-.*}"
}
