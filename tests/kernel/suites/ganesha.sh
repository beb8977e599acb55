# shellcheck shell=bash
# Programs get what a direct mount gives them, with NFS-Ganesha as the NAS.
# ON_DEMAND=listings
# UML

. tests/kernel/lib/compare.sh

compare() {
	configure
	mount_both
	same_as_direct "$1"
}

test_acls() {
	compare unstored_acls
}
