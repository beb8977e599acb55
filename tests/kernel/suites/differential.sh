# shellcheck shell=bash
# A short run of scripts/differential, with fixed seeds. It makes its own hosts and RAM disks, and so
# needs a boot to itself.
# GUEST_MB=1024
# UML

# compare_on NAS SEED
compare_on() {
	NFSPLUS_BUILD=$(dirname "$(command -v nfsplusd)") PYTHONPATH=tests:tests/kernel \
		/usr/bin/python3 -BSm differential --nas "$1" --seed "$2" --operations 800 >&3
}

test_nfsd() {
	compare_on nfsd 1
}

test_ganesha() {
	compare_on ganesha 2
}
