"""The hardware and software that the figures were measured on."""

import os
import platform
import re
import subprocess
from pathlib import Path

from .lab import TOP, Command


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else "unknown"


def _ask(command: Command, pattern: str = r"(.+)") -> str:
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
        "nfsplusd": _ask([build / "nfsplusd", "--version"]),
        "checkout": _ask(["git", "-C", TOP, "describe", "--always", "--dirty"]),
        "compiler": _ask([*_find(r"^CC = (.*)", makefile).split(), "--version"]),
        "CFLAGS": _find(r"^CFLAGS = (.*)", makefile),
        "libnfs": _ask(["pkg-config", "--modversion", "libnfs"]),
        "NFS-Ganesha": _ask(["ganesha.nfsd", "-v"], r"= V?(\S+)"),
        "HAProxy": _ask(["haproxy", "-v"], r"version (\S+)"),
    }
