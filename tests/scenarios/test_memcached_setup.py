"""scripts/nfsplus-memcached: what it refuses, and how the real memcached behaves under it."""

import os
import pwd
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import cannot_run

from harness import namespaces
from harness.service import Service
from harness.wait import WAIT_TIMEOUT, wait_until

SCRIPT = str(Path(__file__).resolve().parents[2] / "scripts/nfsplus-memcached")
ADDRESS = "127.0.0.21"
LISTEN = ["--listen", ADDRESS]
MIB = 1 << 20
CHUNK = 159_773


class Client:
    def __init__(self, address, port):
        self.socket = socket.create_connection((address, port), WAIT_TIMEOUT)
        self._replies = self.socket.makefile("rb")

    def ask(self, command, data=b""):
        self.socket.sendall(command.encode() + b"\r\n" + data)
        return self._line()

    def _line(self):
        return self._replies.readline().decode().strip()

    def lines(self, command):
        first = self.ask(command)
        return [] if first == "END" else [first, *iter(self._line, "END")]

    def stats(self, group=""):
        pairs = (line.split()[1:3] for line in self.lines(f"stats {group}"))
        return {name: int(value) for name, value in pairs if value.isdigit()}

    def memory_in_use(self):
        return sum(n for name, n in self.stats("items").items() if name.endswith("mem_requested"))

    def set(self, key, value):
        assert self.ask(f"ms {key} {len(value)}", value + b"\r\n") == "HD"

    def get(self, key):
        reply = self.ask(f"mg {key} v").split()
        return self._replies.read(int(reply[1]) + 2)[:-2] if reply[0] == "VA" else None


@pytest.fixture
def disk(lab):
    """A file system of 100 MiB, which any user can reach."""
    if not shutil.which("memcached"):
        cannot_run("they need memcached")
    return mount(lab, "100m")


def mount(lab, size):
    path = Path(f"/run/disk-{size}")
    path.mkdir(exist_ok=True)
    namespaces.mount("tmpfs", path, f"size={size},mode=755")
    lab.callback(namespaces.unmount, path)
    return path


def listeners():
    sockets = subprocess.check_output(["ss", "--no-header", "-lntu"], text=True)
    return {line.split()[4] for line in sockets.splitlines()}


def start(lab, *words, address=ADDRESS, port=11211):
    service = Service(*map(str, words))
    lab.callback(service.kill)
    wait_until(lambda: f"{address}:{port}" in listeners(), "memcached to listen")
    client = Client(address, port)
    lab.callback(client.socket.close)
    return service, client


def run(*words, prefix=()):
    command = [*prefix, SCRIPT, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=WAIT_TIMEOUT)


def settings(*words, prefix=()):
    done = run(*LISTEN, "--dry-run", *words, prefix=prefix)
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"([a-z][-a-z_]*)=([^ ,]+)", done.stdout))


def fill(client, values, rng, share):
    """Stores chunks until they take `share` of the disk, each once the last few are written."""
    room = share * client.stats()["extstore_limit_maxbytes"]
    while (len(values) + 1) * CHUNK < room:
        wait_until(lambda: client.memory_in_use() < 2 * MIB, "values to move to the disk")
        key = rng.randbytes(25).hex()
        values[key] = key.encode().ljust(CHUNK)
        client.set(key, values[key])
    wait_until(lambda: client.stats()["extstore_objects_used"] == len(values), "the last values")


def test_a_node_keeps_all_that_fits_in_90_percent_of_its_disk(lab, disk, rng):
    _, client = start(lab, SCRIPT, *LISTEN, "--memory", "16M", f"{disk}:64M")
    values = {}
    fill(client, values, rng, 0.9)
    for _ in range(3):
        assert all(client.get(key) == value for key, value in values.items())
    assert client.stats()["extstore_limit_maxbytes"] == 64 * MIB
    assert client.stats()["recache_from_extstore"] <= 1  # a connection's first always is
    wait_until(lambda: client.memory_in_use() <= 128 * len(values), "only keys to be in memory")

    client.set("c" * 50, b"12345678")
    assert client.ask(f"ma {'c' * 50}") == "HD"  # which fails for a value on disk
    assert (disk / "nfsplus.extstore").stat().st_size <= 64 * MIB


def test_the_room_of_deleted_values_comes_back(lab, disk, rng):
    _, client = start(lab, SCRIPT, *LISTEN, "--memory", "16M", f"{disk}:96M")
    values = {}
    fill(client, values, rng, 0.9)
    assert client.stats()["extstore_pages_free"] < 5
    for key in list(values)[::2]:
        assert client.ask(f"md {key}") == "HD"
        del values[key]
    wait_until(lambda: client.stats()["extstore_pages_free"] >= 12, "compaction")
    assert client.stats()["extstore_page_evictions"] == 0
    wait_until(lambda: client.ask("lru_crawler metadump hash").startswith("key="), "a dump of keys")


def test_it_listens_only_where_it_is_told_and_not_as_root(lab, disk):
    before = listeners()
    more = ["--listen=127.0.0.22:4000", "--listen", "::1", "--listen", "[127.0.0.23]:4001"]
    _, client = start(lab, SCRIPT, *LISTEN, *more, disk, address="127.0.0.23", port=4001)
    wanted = {f"{ADDRESS}:11211", "127.0.0.22:4000", "[::1]:11211", "127.0.0.23:4001"}
    assert listeners() - before == wanted
    assert "not allowed" in client.ask("flush_all")
    assert client.stats()["extstore_limit_maxbytes"] == 90 * MIB

    uid = pwd.getpwnam("memcache").pw_uid
    assert f" uid:{uid} " in subprocess.check_output(["ss", "-Hlte", "sport", "4000"], text=True)
    file = (disk / "nfsplus.extstore").stat()
    assert (file.st_uid, file.st_mode & 0o777) == (uid, 0o600)


def test_a_restart_takes_over_the_old_file_but_a_second_node_does_not(lab, disk, rng):
    service, client = start(lab, SCRIPT, *LISTEN, disk)
    values = {}
    fill(client, values, rng, 0.5)
    second = run("--listen", "127.0.0.22", disk)
    assert second.returncode == 1 and "another memcached is using it" in second.stderr
    assert all(client.get(key) == value for key, value in values.items())

    service.kill()
    _, client = start(lab, SCRIPT, *LISTEN, disk)
    assert 88 * MIB <= client.stats()["extstore_limit_maxbytes"] <= 90 * MIB


def test_it_runs_without_root_under_busybox_and_few_open_files(lab, disk):
    if not shutil.which("busybox"):
        cannot_run("they need busybox")
    tools = disk / "bin"
    tools.mkdir()
    subprocess.run(["busybox", "--install", "-s", tools], check=True)
    (tools / "memcached").symlink_to(shutil.which("memcached"))
    os.chown(disk, 4321, 4321)
    user = ["prlimit", "--nofile=500:900", "setpriv", "--reuid=4321", "--regid=4321"]
    shell = ["--clear-groups", "env", f"PATH={tools}", "sh", shutil.copy(SCRIPT, tools)]
    _, client = start(lab, *user, *shell, *LISTEN, disk)
    assert client.stats()["max_connections"] == 900


@pytest.mark.parametrize("sizes", [["640M"], ["7T"], ["3T", "3500G", "30T"], ["15T"] * 8])
def test_memcached_accepts_the_settings_for_disks_of_any_size(lab, disk, sizes):
    large = mount(lab, "200t")
    for number in range(len(sizes)):
        (large / f"nvme {number}").mkdir()
    disks = [f"{large}/nvme {number}:{size}" for number, size in enumerate(sizes)]
    _, client = start(lab, SCRIPT, *LISTEN, "--memory=64M", *disks)
    asked = sum(int(size[:-1]) << {"M": 20, "G": 30, "T": 40}[size[-1]] for size in sizes)
    assert 0.999 * asked <= client.stats()["extstore_limit_maxbytes"] <= asked


def test_the_default_memory_follows_the_disks_and_the_cgroup(lab, disk):
    large = mount(lab, "200t")
    limited = "mount -t tmpfs limit /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory; "
    limited += 'echo 1073741824 | tee memory.max >memory/memory.limit_in_bytes; exec "$@"'
    in_cgroup = ["unshare", "--mount", "sh", "-ec", limited, "sh"]
    assert settings(disk, prefix=in_cgroup)["memory-limit"] == "16"
    assert settings(f"{large}:2560M", prefix=in_cgroup)["memory-limit"] == "266"
    assert settings(f"{large}:7T", prefix=in_cgroup)["memory-limit"] == "512"
    assert "does not fit in the 1024M" in run(*LISTEN, "--memory=1G", disk, prefix=in_cgroup).stderr
    assert "at most" in run(*LISTEN, f"{large}:128T").stderr
    assert not list(large.iterdir())


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("DISK", 64, "--listen is required"),
        ("DISK --listen", 64, "--listen needs a value"),
        ("--listen= DISK", 64, "is not an address"),
        ("--listen :11211 DISK", 64, "is not an address"),
        ("--listen * DISK", 64, "is not an address"),
        ("--listen 127.0.0.1,127.0.0.2 DISK", 64, "is not an address"),
        ("--listen 127.0.0.1:0 DISK", 64, "from 1 to 65535"),
        ("--listen 127.0.0.1:65536 DISK", 64, "from 1 to 65535"),
        ("LISTEN", 64, "name a directory"),
        ("LISTEN --port 1 DISK", 64, "unknown option --port"),
        ("LISTEN --memory 64 DISK", 64, "is not a size"),
        ("LISTEN --memory 8M DISK", 64, "at least 16M"),
        ("LISTEN DISK:1.5T", 64, "is not a size"),
        ("LISTEN DISK:32M", 64, "at least 64M"),
        ("LISTEN DISK DISK/.", 64, "given twice"),
        ("LISTEN DISK/a,b", 64, "no path with a comma"),
        ("LISTEN DISK/absent", 1, "no such directory"),
        ("LISTEN DISK:101M", 1, "101M is more than the 100M that is free"),
        ("LISTEN DISK:64M DISK/private:64M", 1, "64M is more than the 36M that is free"),
        ("LISTEN DISK/linked", 1, "it is a link"),
        ("LISTEN DISK/private", 1, "memcache cannot reach it"),
        ("LISTEN --user absent DISK", 1, "there is no user absent"),
    ],
)
def test_bad_arguments_are_refused(disk, words, status, message):
    for name, mode in {"a,b": 0o755, "linked": 0o755, "private": 0o700}.items():
        (disk / name).mkdir(mode)
    (disk / "linked/nfsplus.extstore").symlink_to(disk / "other")
    done = run(*words.replace("LISTEN", " ".join(LISTEN)).replace("DISK", str(disk)).split())
    assert done.returncode == status and message in done.stderr, done.stderr
