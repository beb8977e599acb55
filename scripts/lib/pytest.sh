# shellcheck shell=bash
# Runs the scenarios and records their results. Needs flavors.sh and results.sh.

# run_scenarios FLAVOR [PYTEST-ARG...]
run_scenarios() {
	local flavor=$1 report line status=0
	shift

	build_flavor "$flavor" || return
	report=build/$flavor/scenarios.xml
	rm -f "$report"
	NFSPLUS_BUILD=$PWD/build/$flavor /usr/bin/python3 -m pytest tests/scenarios tests/bench -n 5 \
		--junitxml="$report" "$@" || status=$?
	/usr/bin/python3 scripts/lib/junit_results.py "$report" |
		while read -r line; do record "$line"; done
	return "$status"
}
