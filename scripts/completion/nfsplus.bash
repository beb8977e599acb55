# shellcheck shell=bash
# Completion for nfsplus, nfsplus-status and nfsplusd. Commands and options come from the
# program's own --help, so they fit whichever version is installed.

_nfsplus_commands() { sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$1"; }

_nfsplus_options() { grep -oE '[[ |]--?[a-z][a-z-]*' <<<"$1" | cut -c 2- | sort -u; }

# _nfsplus_value HELP OPTION: what the help calls the option's value, such as FILE.
_nfsplus_value() {
	[[ $2 == -* && $2 != *[!a-z-]* ]] || return 0
	sed -nE "s/.*[[ ]$2(, --[a-z-]+)? ([A-Z]+)\b.*/\2/p" <<<"$1" | head -n 1
}

# _nfsplus_servers PROGRAM [-c FILE]
_nfsplus_servers() {
	timeout 2 "$@" status --json 2>/dev/null |
		grep -oE '"server": *"[][:alnum:].:%_[-]+"' | cut -d '"' -f 4 | sort -u
}

# _nfsplus_offer TYPED: those lines of the input that begin with it.
_nfsplus_offer() {
	local line

	while IFS= read -r line; do
		if [[ $line == "$1"* ]]; then COMPREPLY+=("$line"); fi
	done
}

_nfsplus() {
	local program=$1 typed=$2 previous=$3 help command='' conf=() word i

	COMPREPLY=()
	help=$("$program" --help 2>/dev/null) || return 0
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $word == -c ]]; then conf=(-c "${COMP_WORDS[i + 1]}"); fi
		# Bash makes three words of --option=value.
		if [[ $word == = || ($word == -* && ${COMP_WORDS[i + 1]} != = &&
			-n $(_nfsplus_value "$help" "$word")) ]]; then
			((++i))
		elif [[ $word != -* && -z $command ]]; then
			command=$word
		fi
	done
	if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi

	case $(_nfsplus_value "$help" "$previous") in
	FILE | PATH) compopt -o default ;;
	NAME) _nfsplus_offer "$typed" < <(compgen -u) ;;
	?*) ;;
	*)
		if [[ $typed == -* || $help != *Commands:* ]]; then
			_nfsplus_offer "$typed" < <(_nfsplus_options "$help")
		elif [[ -z $command ]]; then
			_nfsplus_offer "$typed" < <(_nfsplus_commands "$help")
		elif [[ $command == drain || $command == resume || $command == declare-dead ]]; then
			_nfsplus_offer "$typed" < <(_nfsplus_servers "$program" "${conf[@]}")
		else
			compopt -o default
		fi
		;;
	esac
}

complete -F _nfsplus nfsplus nfsplus-status nfsplusd
