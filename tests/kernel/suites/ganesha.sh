# shellcheck shell=bash
# Programs get what a direct mount gives them, with NFS-Ganesha as the NAS.

. tests/kernel/lib/compare.sh

compare() {
	configure
	mount_both
	same_as_direct "$1"
}

test_data() {
	compare data
}

test_names() {
	compare names
}

test_attributes() {
	compare attributes
}

test_listings() {
	compare listings
}

test_errors() {
	compare errors
}

test_users() {
	compare users
}
