"""Mounts a route in the guest, runs programs on it, and checks what they read and wrote."""

import contextlib
import json
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.errors import Failure
from harness.netlab import CLIENT_LOOPBACK, server_address
from harness.process import cpu_seconds, output_of
from mounted import programs

from . import contents
from .client_guest import ClientGuest
from .contents import Content
from .datasets import Links
from .drivers import Driver, Run, Sample
from .epochs import prefixed
from .routes import LOOPBACK

Program = Callable[..., programs.Outcome]


@dataclass(frozen=True)
class Mount:
    run: Run
    guest: ClientGuest
    content: Content

    def _counters(self) -> Sample:
        daemon = self.run.endpoint.daemon
        counters: Sample = {"link_mb": sum(self.run.lab.traffic().values()) / 1e6}
        if daemon:
            counters |= {"nas_calls": daemon.nas_calls(), "nas_bytes": daemon.nas_bytes()}
        return counters

    def _cpu_seconds(self) -> Sample:
        pid = self.run.endpoint.pid
        return {"guest": self.guest.cpu_seconds()} | ({"proxy": cpu_seconds(pid)} if pid else {})

    def time(self, program: Program, **arguments: object) -> Sample:
        before, cpu_before = self._counters(), self._cpu_seconds()
        sample: Sample = self.guest.request(
            "run", program=program.__name__, directory=self.content.name, arguments=arguments
        )
        for name, total in self._cpu_seconds().items():
            sample[f"{name}_cpu_s"] = total - cpu_before[name]
        sample["nas_calls"] = sample["kernel_calls"]
        sample |= {key: total - before[key] for key, total in self._counters().items()}
        return sample | {"per_s": 1 / sample["seconds"]}

    def read(self, program: Program, **arguments: object) -> Sample:
        """Times a program that reads, and then runs it on the NAS's disk to check its bytes."""
        sample = self.time(program, **arguments)
        expected = program(self.run.lab.export / self.content.name, **arguments)
        if sample["checksum"] != expected.checksum:
            raise Failure(f"{program.__name__} read other bytes than the NAS has")
        return sample


def _server_and_options(run: Run, guest: ClientGuest) -> tuple[str, str, int | None]:
    """The daemon is mounted as its package would have it, and a peer with the kernel's defaults."""
    endpoint = run.endpoint
    if endpoint.daemon:
        wanted = json.loads(endpoint.daemon.nfsplus("mount-config", "--json"))
        guest.request("install_drop_in", text=wanted["text"], address=CLIENT_LOOPBACK)
        return "localhost", "nolock", wanted["read_ahead_kb"]
    server = CLIENT_LOOPBACK if endpoint.server == LOOPBACK else endpoint.server
    ports = f"port={endpoint.port},mountport={endpoint.mount_port}"
    return server, f"nolock,vers=3,proto=tcp,mountproto=tcp,{ports}", None


@contextlib.contextmanager
def _mounted(run: Run, content: Content) -> Iterator[Mount]:
    guest, style = run.guest, run.mount
    assert guest is not None
    content.provide(run.lab)
    server, options, read_ahead_kb = _server_and_options(run, guest)
    if "fsc" in style.options.split(","):
        guest.request("start_fscache")
    guest.request(
        "mount",
        server=server,
        options=f"{options},{style.options}".rstrip(","),
        read_ahead_kb=style.read_ahead_kb or read_ahead_kb,
    )
    if style.packed:
        guest.request("mount_image", image=content.pack(run.lab))
    yield Mount(run, guest, content)
    guest.request("unmount_all")


@contextlib.contextmanager
def _mounted_for_changes(run: Run, content: Content) -> Iterator[Mount]:
    try:
        with _mounted(run, content) as mount:
            yield mount
    finally:
        shutil.rmtree(run.lab.export / content.name, ignore_errors=True)


def _with_rates(sample: Sample, size: float) -> Sample:
    """`size` is the number of bytes that the program wanted."""
    rates = {"mb_per_s": size / 1e6 / sample["seconds"]}
    if "nas_bytes" in sample and size:
        rates["fetched_per_byte"] = sample["nas_bytes"] / size
    return sample | rates


def cold(content: Content, program: Program, wanted: int = 0, **arguments: object) -> Driver:
    """Runs a program on a new mount. `wanted` is what it reads, if that is not all the bytes."""

    def drive(run: Run) -> Sample:
        with _mounted(run, content) as mount:
            return _with_rates(mount.read(program, **arguments), wanted or content.size)

    return drive


def twice(content: Content, program: Program, **arguments: object) -> Driver:
    """Runs it again after the kernel has dropped its caches, as it does under memory pressure."""

    def drive(run: Run) -> Sample:
        with _mounted(run, content) as mount:
            first = _with_rates(mount.read(program, **arguments), content.size)
            mount.guest.request("drop_caches")
            again = _with_rates(mount.read(program, **arguments), content.size)
        return first | prefixed("again", again)

    return drive


def second_epoch(content: Content, links: Links, files: int, loaders: int) -> Driver:
    """The first epoch is not measured, so it runs on unshaped links."""

    def drive(run: Run) -> Sample:
        with _mounted(run, content) as mount:
            run.lab.shape((None,) * len(links))
            mount.read(programs.epoch, files=files, loaders=loaders, seed=1)
            run.lab.shape(links)
            sample = mount.read(programs.epoch, files=files, loaders=loaders, seed=2)
        return _with_rates(sample, content.size)

    return drive


def checkpoint(mebibytes: int, pause: float) -> Driver:
    """Reads the file again after `pause` seconds, in which a cache may load it."""

    def drive(run: Run) -> Sample:
        with _mounted_for_changes(run, contents.empty("checkpoint")) as mount:
            written = mount.time(programs.write_checkpoint, mebibytes=mebibytes)
            mount.guest.request("drop_caches")
            time.sleep(pause)
            again = mount.read(programs.read)
        if again["checksum"] != written["checksum"]:
            raise Failure("the NAS has other bytes than were written")
        size = mebibytes * programs.MIB
        return _with_rates(written, size) | prefixed("again", _with_rates(again, size))

    return drive


def _check_removed(mount: Mount) -> None:
    if left := list(mount.run.lab.export.glob(f"{mount.content.name}/*")):
        raise Failure(f"{left[0]} was not removed")


def removals(files: int) -> Driver:
    def drive(run: Run) -> Sample:
        with _mounted_for_changes(run, contents.numbered_files("removed", files, 0)) as mount:
            sample = mount.time(programs.remove_files, files=files)
            _check_removed(mount)
        return sample

    return drive


def unpack_and_remove(run: Run) -> Sample:
    archive = contents.source_archive(run.lab)
    with _mounted_for_changes(run, contents.empty("source")) as mount:
        unpacked = mount.time(programs.unpack, archive=str(archive))
        output_of(["tar", "--compare", "-f", archive, "-C", run.lab.export / mount.content.name])
        removed = mount.time(programs.remove_tree)
        _check_removed(mount)
    return unpacked | prefixed("remove", removed)


def changes_between_hosts(changes: int, options: str) -> Driver:
    """Runs with the kernel's default timeouts, and then with the mount options `options`."""

    def time_changes(run: Run, mount_options: str) -> Sample:
        assert run.guest is not None
        directory = contents.empty("changes").provide(run.lab)
        try:
            sample: Sample = run.guest.request(
                "time_changes",
                build=str(run.lab.build),
                nas=server_address(1),
                directory=directory.name,
                options=mount_options,
                changes=changes,
            )
        finally:
            shutil.rmtree(directory)
        return sample

    def drive(run: Run) -> Sample:
        return time_changes(run, "hard") | prefixed("trusting", time_changes(run, options))

    return drive
