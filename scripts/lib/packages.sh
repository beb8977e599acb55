# shellcheck shell=bash
# Gets Debian packages for the scripts that source it.

# need_packages PKG...
# Installs those that are missing, through sudo if need be, and starts or enables no service.
need_packages() {
	local package known missing=() sudo=()

	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian; trusting that you have the equivalents of: $*" >&2
		return 0
	fi
	known=$(dpkg-query -Wf '<${Package} ${db:Status-Status}>' "$@" 2>/dev/null) || true
	for package; do
		[[ $known == *"<$package installed>"* ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	if ((EUID != 0)); then
		if ! command -v sudo >/dev/null; then
			echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
			return 1
		fi
		sudo=(sudo)
	fi
	echo "Installing ${missing[*]}" >&2
	"${sudo[@]}" "$(dirname "${BASH_SOURCE[0]}")/install-inert" "${missing[@]}"
}
