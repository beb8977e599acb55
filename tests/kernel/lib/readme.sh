# shellcheck shell=bash
# Runs the commands of README.md as they are written there.

# run_from_readme TEXT: runs the first block of commands after the line that has this text.
run_from_readme() {
	local commands line

	commands=$(awk -v text="$1" '
		index($0, text) { found = 1 }
		found && /^    / { print; printed = 1 }
		printed && !/^    / { exit }' README.md)
	[[ -n $commands ]] || fail "README.md has no commands after: $1"
	while IFS= read -r -u 6 line; do
		echo "\$ $line"
		eval "$line" 6<&- || fail "README.md: this has failed: $line"
	done 6<<<"$commands"
}
