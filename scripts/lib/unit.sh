# shellcheck shell=bash
# Runs the unit tests and records their results. Needs flavors.sh and results.sh.

# record_program PATH: its cases, and a failure of its own if it crashed or leaked.
record_program() {
	local name=${1##*/} verdict line

	sed -nE "s/^(not )?ok [0-9]+ # SKIP (.*)/skip $name::\2/p
		s/^ok [0-9]+ - (.*)/pass $name::\1/p
		s/^not ok [0-9]+ - ([^ ]*).*/fail $name::\1/p" "$1.log" |
		while read -r line; do record "$line"; done
	verdict=$(sed -n 's/^:global-test-result: //p' "$1.trs")
	if [[ $verdict != PASS ]]; then
		cat "$1.log"
		grep -qE '^not ok [0-9]+ - ' "$1.log" || record fail "$name: ended with $verdict"
	elif ! grep -qE '^(not )?ok [0-9]+ ' "$1.log"; then
		# A script is one case; a cmocka program must have reported its own.
		if [[ $name == *.sh ]]; then record pass "$name"; else record fail "$name: no case"; fi
	fi
}

# run_unit_tests FLAVOR SECONDS [MAKE-ARG...]
run_unit_tests() {
	local dir=build/$1 report status=0

	build_flavor "$1" || return
	find "$dir" -name '*.trs' -delete
	CMOCKA_MESSAGE_OUTPUT=TAP timeout "$2" make -sk -C "$dir" -j "$(nproc)" "${@:3}" check ||
		status=$?
	while read -r report; do
		record_program "${report%.trs}"
	done < <(find "$dir" -name '*.trs' | sort)
	return "$status"
}
