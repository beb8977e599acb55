# shellcheck shell=bash
# Runs the scenarios and records their results. Needs flavors.sh and results.sh.

# run_scenarios FLAVOR [PYTEST-ARG...]
run_scenarios() {
	local flavor=$1 pytest report line status=0
	shift

	build_flavor "$flavor" || return
	report=build/$flavor/scenarios.xml
	rm -f "$report"
	pytest=(env -u PYTHONDONTWRITEBYTECODE "NFSPLUS_BUILD=$PWD/build/$flavor"
		/usr/bin/python3 -m pytest -c tests/scenarios/pytest.ini tests/scenarios tests/bench)
	# This compiles the scenarios once, and not in each worker. The run below reports any error.
	"${pytest[@]}" --collect-only >/dev/null || true
	"${pytest[@]}" -n 5 --junitxml="$report" "$@" || status=$?
	/usr/bin/python3 scripts/lib/junit_results.py "$report" |
		while read -r line; do record "$line"; done
	return "$status"
}
