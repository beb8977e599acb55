"""The NAS: Linux's nfsd or NFS-Ganesha, which exports two equal trees with equal options."""

import abc
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import namespaces
from harness.namespaces import NetworkNamespace
from harness.process import output_of
from harness.protocol import MOUNT_PORT
from harness.wait import becomes_true, wait_until

from . import tree

TOPS = Path("/srv/0/data"), Path("/srv/1/data")


class Settings(NamedTuple):
    """What the administrator may change. The operation "set NAME NUMBER" names these fields."""

    exported: int = 1
    read_only: int = 0
    root_squash: int = 0
    fsid: int = 0
    child_exported: int = 1
    child_fsid: int = 0
    frozen_exported: int = 1
    bob_in_team: int = 1


class Export(NamedTuple):
    path: Path
    fsid: int
    read_only: int
    root_squash: int


def _exports(settings: Settings) -> Iterator[Export]:
    for number, top in enumerate(TOPS):
        fsid = 1000 * (number + 1)
        if settings.exported:
            yield Export(top, fsid + settings.fsid, settings.read_only, settings.root_squash)
        if settings.child_exported:
            yield Export(top / "child", fsid + 300 + settings.child_fsid, 0, 1)
        if settings.frozen_exported:
            yield Export(top / "frozen", fsid + 600, 1, 0)


class Nas(abc.ABC):
    def __init__(self, network: NetworkNamespace) -> None:
        self.settings = Settings()
        output_of(["modprobe", "brd", "rd_nr=8", "rd_size=131072"])
        for number, path in enumerate([*TOPS, *(top / "child" for top in TOPS)]):
            path.mkdir(parents=True)
            output_of(["mkfs.ext4", "-qF", "-b", "4096", "-I", "256", f"/dev/ram{number}"])
            namespaces.mount("ext4", path, source=f"/dev/ram{number}")
        for name in "passwd", "group", "exports":
            Path("/srv", name).touch()
            output_of(["mount", "--bind", f"/srv/{name}", f"/etc/{name}"])
        users = {**tree.USERS, "_rpc": 100, "nobody": 65534}
        Path("/etc/passwd").write_text(
            "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in users.items())
        )

        # It has a /run of its own, or the daemon would register with its rpcbind.
        network.enter()
        script = """mount -t tmpfs run /run; mount -t tmpfs nfs /var/lib/nfs
            mkdir /run/rpcbind /run/ganesha; touch /var/lib/nfs/etab /var/lib/nfs/rmtab
            exec rpcbind -f"""
        self._rpcbind = subprocess.Popen(["unshare", "--mount", "sh", "-ec", script])
        self._inside = "nsenter", "--mount", "--net", "--target", str(self._rpcbind.pid)
        wait_until(Path(f"/proc/{self._rpcbind.pid}/root/run/rpcbind.sock").exists, "rpcbind", 60)

    def begin_round(self) -> None:
        self.stop()
        for top in TOPS:
            tree.populate(top)
        self.settings = Settings()
        self._start()

    def allow_largest_transfers(self) -> None:
        """Makes it take calls of 1 MiB, if it does not already. It must be stopped."""

    @abc.abstractmethod
    def change(self, settings: Settings) -> None:
        """Returns once the settings are in force."""

    @abc.abstractmethod
    def _start(self) -> None:
        pass

    @abc.abstractmethod
    def stop(self) -> None:
        pass


class Nfsd(Nas):
    """It looks up each user's groups itself."""

    def __init__(self, network: NetworkNamespace) -> None:
        super().__init__(network)
        output_of(["modprobe", "nfsd"])
        output_of([*self._inside, "mount", "-t", "nfsd", "nfsd", "/proc/fs/nfsd"])
        mountd = "rpc.mountd", "--no-nfs-version", "4", "--manage-gids", "--port", str(MOUNT_PORT)
        output_of([*self._inside, *mountd])

    def allow_largest_transfers(self) -> None:
        """Its default limit depends on the guest's memory."""
        output_of([*self._inside, "tee", "/proc/fs/nfsd/max_block_size"], stdin=f"{1 << 20}\n")

    def change(self, settings: Settings) -> None:
        self.settings = settings
        members = "ann,bob" if settings.bob_in_team else "ann"
        Path("/etc/group").write_text(f"team:x:{tree.TEAM}:{members}\n")
        Path("/etc/exports").write_text(
            "".join(
                f"{export.path} 198.19.0.0/16({'ro' if export.read_only else 'rw'},"
                f"{'' if export.root_squash else 'no_'}root_squash,"
                f"fsid={export.fsid},no_subtree_check)\n"
                for export in _exports(settings)
            )
        )
        output_of([*self._inside, "exportfs", "-r"])

    def _start(self) -> None:
        self.change(self.settings)
        output_of([*self._inside, "rpc.nfsd", "--no-nfs-version", "4", "4"])

    def stop(self) -> None:
        output_of([*self._inside, "rpc.nfsd", "0"])


class Ganesha(Nas):
    """It trusts the groups that a call names. Its handles hold the export's id, for the fsid."""

    _CONF, _LOG = Path("/srv/ganesha.conf"), Path("/srv/ganesha.log")
    _server: subprocess.Popen[bytes] | None = None

    def _configure(self, exports: set[Export]) -> None:
        text = """NFS_CORE_PARAM { Protocols = 3; MNT_Port = 20048; Enable_NLM = false;
                Enable_RQUOTA = false; Enable_UDP = false; }
            NFSv4 { Graceless = true; RecoveryRoot = /run; }
            LOG { COMPONENTS { CONFIG = INFO; } }\n"""
        # Ganesha 4.3 goes on using a file system that it has freed with its last export, and then
        # answers XDEV or crashes. So each has an export that is never withdrawn.
        permanent = [top / path / tree.UNUSED for top in TOPS for path in (".", "child")]
        for export in sorted(exports) + [Export(p, n, 1, 1) for n, p in enumerate(permanent, 1)]:
            text += f"""EXPORT {{ Export_Id = {export.fsid}; Filesystem_Id = {export.fsid}.0;
                Path = {export.path}; Access_Type = {'RO' if export.read_only else 'RW'};
                Squash = {'' if export.root_squash else 'No_'}Root_Squash; Protocols = 3;
                SecType = sys; Attr_Expiration_Time = 0; FSAL {{ Name = VFS; }} }}\n"""
        self._CONF.write_text(text)
        self._LOG.write_text("")

    def _wait_for(self, words: str) -> None:
        if not becomes_true(lambda: words in self._LOG.read_text(), 60):
            raise RuntimeError(f'Ganesha has not logged "{words}":\n{self._LOG.read_text()}')

    def _reload(self, exports: set[Export]) -> None:
        assert self._server
        self._configure(exports)
        self._server.send_signal(signal.SIGHUP)
        self._wait_for("Reread exports complete")

    def change(self, settings: Settings) -> None:
        old, new = set(_exports(self.settings)), set(_exports(settings))
        self.settings = settings
        # It refuses a second export of a path, so the one with the old id has to go first.
        kept = {export for export in old if export.fsid in {other.fsid for other in new}}
        if kept != old and kept != new:
            self._reload(kept)
        self._reload(new)

    def _start(self) -> None:
        self._configure(set(_exports(self.settings)))
        files = "-f", str(self._CONF), "-L", str(self._LOG), "-p", "/run/ganesha.pid"
        self._server = subprocess.Popen([*self._inside, "ganesha.nfsd", "-F", *files])
        self._wait_for("SERVER INITIALIZED")

    def stop(self) -> None:
        if self._server:
            self._server.kill()
            self._server.wait()


KINDS: dict[str, type[Nfsd] | type[Ganesha]] = {"nfsd": Nfsd, "ganesha": Ganesha}
