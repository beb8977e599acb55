# shellcheck shell=bash
# A short run of scripts/differential, with fixed seeds. It makes its own hosts and RAM disks, and so
# needs a boot to itself.
# GUEST_MB=1024
# UML

# compare_on OPTION...
compare_on() {
	NFSPLUS_BUILD=$(dirname "$(command -v nfsplusd)") PYTHONPATH=tests:tests/kernel \
		/usr/bin/python3 -BSm differential "$@" >&3
}

test_nfsd() {
	compare_on --nas nfsd --seed 1 --operations 800
}

test_ganesha() {
	compare_on --nas ganesha --seed 2 --operations 800
}

test_imitated_ontap() {
	compare_on --imitate ontap --seed 11 --operations 150
}
