"""The hardware and software that the figures were measured on."""

import os
import platform
import re
import subprocess
from pathlib import Path

from harness.netlab import TOP
from harness.process import Command


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else "unknown"


def _output_matching(command: Command, pattern: str = r"(.+)") -> str:
    try:
        return _find(pattern, subprocess.run(command, capture_output=True, text=True).stdout)
    except OSError:
        return "unknown"


def describe(build: Path) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = _find(r"^model name\s*: (.*)", cpuinfo)
    virtual = ", virtual" if " hypervisor" in cpuinfo else ""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    makefile = (build / "Makefile").read_text() if (build / "Makefile").exists() else ""
    return {
        "cpu": f"{len(os.sched_getaffinity(0))} x {model}{virtual}",
        "memory": f"{memory / 2**30:.0f} GiB",
        "load average": f"{os.getloadavg()[0]:.2f} at the start",
        "kernel": f"{platform.system()} {platform.release()}",
        "nfsplusd": _output_matching([build / "nfsplusd", "--version"]),
        "checkout": _output_matching(["git", "-C", TOP, "describe", "--always", "--dirty"]),
        "compiler": _output_matching([*_find(r"^CC = (.*)", makefile).split(), "--version"]),
        "CFLAGS": _find(r"^CFLAGS = (.*)", makefile),
        "libnfs": _output_matching(["pkg-config", "--modversion", "libnfs"]),
        "NFS-Ganesha": _output_matching(["ganesha.nfsd", "-v"], r"= V?(\S+)"),
        "HAProxy": _output_matching(["haproxy", "-v"], r"version (\S+)"),
    }
