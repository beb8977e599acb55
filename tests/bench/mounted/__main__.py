"""Carries out the benchmark's requests, which are lines of JSON on a serial line."""

import json
import os
import shutil
import subprocess
import sys
import traceback
import tty
from pathlib import Path
from typing import Any

from . import programs, two_hosts

MOUNT = Path("/mnt/nas")
UNPACKED = Path("/mnt/squashfs")
FSCACHE = Path("/mnt/fscache")


def _run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdin=subprocess.DEVNULL)


class Client:
    """The guest as an NFS client. Each public method is a request."""

    def __init__(self) -> None:
        self._mounts: list[Path] = []
        self._cachefilesd: subprocess.Popen[bytes] | None = None

    def _mount(self, point: Path, *arguments: str | Path) -> None:
        point.mkdir(parents=True, exist_ok=True)
        _run("mount", *arguments, point)
        self._mounts.append(point)

    def start_fscache(self) -> None:
        """Gives FS-Cache the guest's disk, with nothing on it."""
        _run("modprobe", "-a", "cachefiles", "crc32c_generic")
        _run("mkfs.ext4", "-qF", "-O", "^has_journal", "-E", "lazy_itable_init=0", "/dev/vda")
        self._mount(FSCACHE, "/dev/vda")
        Path("/run/cachefilesd.conf").write_text(f"dir {FSCACHE}\n")
        self._cachefilesd = subprocess.Popen(["cachefilesd", "-n", "-f", "/run/cachefilesd.conf"])
        while " A " not in Path("/proc/fs/fscache/caches").read_text():
            if self._cachefilesd.poll() is not None:
                raise RuntimeError("cachefilesd has ended")

    def install_drop_in(self, text: str, address: str) -> None:
        """Makes "localhost" the daemon at that address, so that the drop-in applies to it."""
        shutil.rmtree("/etc/nfsmount.conf.d", ignore_errors=True)
        os.mkdir("/etc/nfsmount.conf.d")
        Path("/etc/nfsmount.conf.d/nfsplus.conf").write_text(text)
        Path("/etc/hosts").write_text(f"{address} localhost\n")

    def mount(self, server: str, options: str, read_ahead_kb: int | None) -> None:
        self._mount(MOUNT, "-t", "nfs", "-o", options, f"{server}:/data")
        if read_ahead_kb is not None:
            device = MOUNT.stat().st_dev
            bdi = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}")
            (bdi / "read_ahead_kb").write_text(str(read_ahead_kb))

    def mount_image(self, image: str) -> None:
        _run("modprobe", "-a", "loop", "squashfs")
        self._mount(UNPACKED, "-t", "squashfs", "-o", "loop,ro", MOUNT / image)

    def unmount_all(self) -> None:
        while self._mounts:
            if self._mounts[-1] == FSCACHE and self._cachefilesd:
                self._cachefilesd.terminate()
                self._cachefilesd.wait()
            _run("umount", self._mounts.pop())

    def drop_caches(self) -> None:
        """Drops pages, names and inodes. Those of the local programs are in the host's memory."""
        os.sync()
        Path("/proc/sys/vm/drop_caches").write_text("3")

    def run(self, program: str, directory: str, arguments: dict[str, Any]) -> dict[str, float]:
        root = UNPACKED if UNPACKED in self._mounts else MOUNT / directory
        before = self._calls()
        outcome: programs.Outcome = getattr(programs, program)(root, **arguments)
        return outcome._asdict() | {"kernel_calls": self._calls() - before}

    def time_changes(self, build: str, **arguments: Any) -> dict[str, float]:
        return two_hosts.delays(Path(build), **arguments)

    def _calls(self) -> int:
        lines = Path("/proc/net/rpc/nfs").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("rpc "))


def main() -> None:
    if " job=" not in Path("/proc/cmdline").read_text():
        sys.exit("Run this through scripts/bench.")
    line = os.open("/dev/ttyS2", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(line)
    client = Client()
    with open(line, encoding="ascii") as requests, open(os.dup(line), "w") as replies:
        print("ready", file=replies, flush=True)
        for method, arguments in map(json.loads, requests):
            try:
                reply = getattr(client, method)(**arguments) or {}
            except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
                reply = {"failure": f"{traceback.format_exc()}{getattr(error, 'stderr', '') or ''}"}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
