# shellcheck shell=bash
# Prints the demo's headings, text and commands.

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
	bold=$'\e[1m' plain=$'\e[0m'
fi

heading() { printf '\n%s%s%s\n' "$bold" "$*" "$plain"; }

say() { printf '  %s\n' "$@"; }

indent() { sed 's/^./    &/'; }

# Shows a command as if typed, and runs it.
show() {
	say "\$ $*"
	"$@" 2>&1 | indent
}
