"""One node of a NAS: an NFS-Ganesha process and its rpcbind, in namespaces of their own.

The namespace has no route to the outside. connect() reaches it by creating its socket inside.
"""

import functools
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import zlib
from pathlib import Path

from . import sockets
from .namespaces import NetworkNamespace
from .protocol import ACL_PROGRAM, MOUNT_PORT, NFS_PORT, NLM_PORT
from .service import Service
from .wait import wait_until

EXPORTS = {"data": "No_Root_Squash", "more": "No_Root_Squash", "squashed": "Root_Squash"}

_CONF = """
NFS_CORE_PARAM {{ Protocols = 3; NFS_Port = {nfs_port}; MNT_Port = {mount_port};
    Enable_NLM = true; NLM_Port = {nlm_port}; Enable_RQUOTA = false; NFSACL_Program = {acl_program};
    mount_path_pseudo = true; Allow_Set_Io_Flusher_Fail = true; }}
"""
_GRACE = """
NFSv4 {{ Graceless = {graceless}; Grace_Period = 4; Lease_Lifetime = 2;
    RecoveryRoot = /run/ganesha; }}
"""
_EXPORT = """
EXPORT {{ Export_Id = {number}; Path = "{path}"; Pseudo = /{name}; Protocols = 3;
    Access_Type = {access}; Squash = {squash}; SecType = sys; PrivilegedPort = true;
    Anonymous_Uid = 65534; Anonymous_Gid = 65534; {options}
    FSAL {{ Name = VFS; }} }}
"""
_BOOT = """
mount -n -t tmpfs run /run && mkdir /run/rpcbind /run/ganesha && rpcbind &&
mkdir /run/sm /run/sm.bak && rpc.statd --no-notify --state-directory-path /run &&
LD_PRELOAD=$4 exec ganesha.nfsd -F -f "$1" -L "$2" -E "$3" -p /run/ganesha/pid
"""

_epochs = itertools.count(1)  # the write verifier, which would otherwise be the time in seconds
_peers = itertools.count(1)


@functools.cache
def _stale_handles_library() -> bytes:
    """Compiles stale_handles.c, once for all nodes."""
    source = Path(__file__).with_name("stale_handles.c")
    with tempfile.NamedTemporaryFile() as library:
        subprocess.check_call(
            ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library.name]
        )
        return Path(library.name).read_bytes()


class Ganesha:
    """Exports each directory of `storage` that EXPORTS names. Nodes of one NAS share `storage`.

    With `nfsacl` it serves NFSACL, though Debian 12's build stores no ACL. Its attribute and
    directory caches are off unless `caches` is set, as tests and other nodes change the files
    directly on disk.
    """

    def __init__(
        self,
        home: Path,
        storage: Path,
        nfsacl: bool = True,
        caches: bool = False,
        export_options: str = "",
        first_export_id: int = 1,
    ) -> None:
        self.storage = storage
        self._conf = home / "ganesha.conf"
        self._log = home / "ganesha.log"
        self._preload = home / "stale_handles.so"
        self._lock = threading.Lock()
        self._service: Service | None = None
        # Ganesha answers even with Enable_NFSACL off, so give the program another number.
        acl_program = ACL_PROGRAM if nfsacl else ACL_PROGRAM + 1
        conf = _CONF.format(
            nfs_port=NFS_PORT, mount_port=MOUNT_PORT, nlm_port=NLM_PORT, acl_program=acl_program
        )
        conf += "" if caches else "MDCACHE { Dir_Chunk = 0; }\n"
        self._options = export_options + ("" if caches else "Attr_Expiration_Time = 0;")
        self._exports = ""
        for number, (name, squash) in enumerate(EXPORTS.items(), first_export_id):
            (storage / name).mkdir(exist_ok=True)
            self._exports += self.export(number, name, squash=squash)
        self._settings = conf
        self._preload.write_bytes(_stale_handles_library())

    def export(
        self,
        number: int,
        name: str,
        path: str | None = None,
        access: str = "RW",
        squash: str = "No_Root_Squash",
    ) -> str:
        """Returns an export for serve(), mounted as /`name`. `number` is part of its handles."""
        where = self.path(path or name)
        return _EXPORT.format(
            number=number,
            name=name,
            path=where,
            access=access,
            squash=squash,
            options=self._options,
        )

    def serve(self, *exports: str) -> None:
        """Restarts with only these exports. Do not use it on a node that other tests share."""
        self._exports = "".join(exports)
        self.restart()

    def put(self, path: str, content: bytes = b"", mode: int = 0o644) -> Path:
        """Makes a file, such as /data/a/b, and the directories above it."""
        file = self.path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        file.chmod(mode)
        return file

    def path(self, path: str) -> Path:
        """Returns the local path at which the NAS stores a path such as /data/a/b."""
        return self.storage / path.lstrip("/")

    def wipe(self) -> None:
        for name in EXPORTS:
            for attribute in os.listxattr(self.path(name)):
                if attribute.startswith("system.posix_acl_"):
                    os.removexattr(self.path(name), attribute)
            self.path(name).chmod(0o755)
            for entry in self.path(name).iterdir():
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()

    def start(self, grace: bool = False) -> None:
        """Starts it unless it is running. With `grace`, it begins in NLM's grace period."""
        with self._lock:
            if self._service and self._service.is_running():
                return
            self._stop()  # If it has crashed, only the test that was running then should fail.
            recovery = _GRACE.format(graceless=not grace)
            self._conf.write_text(self._settings + self._exports + recovery)
            self._log.write_text("")
            self._network = NetworkNamespace()
            boot = ["sh", "-c", _BOOT, "sh", str(self._conf), str(self._log), str(next(_epochs))]
            with self._network.entered():
                self._service = Service(*boot, str(self._preload))
            wait_until(self._is_ready, f"Ganesha to start; see {self._log}")

    def _is_ready(self) -> bool:
        log = self._log.read_text()
        assert self._service
        if not self._service.is_running() or "Could not create export" in log:
            raise RuntimeError(
                f"Ganesha cannot serve {self.storage}, which must be on a file system with file "
                f"handles, such as ext4; TMPDIR moves it.\n{log}"
            )
        return "SERVER INITIALIZED" in log

    def _stop(self) -> None:
        if self._service:
            self._service.kill()
            self._service = None
            self._network.close()

    def kill(self) -> None:
        with self._lock:
            self._stop()

    def restart(self) -> None:
        """Kills and starts the server, which changes its write verifier."""
        self.kill()
        self.start()

    def connect(self, port: int, link: str = "") -> socket.socket:
        """Connects from a new source address, so the server's duplicate request cache is empty.

        NLM connections use one fixed address for each `link`, because locks belong to an address.
        """
        network, host = (2, zlib.crc32(link.encode())) if port == NLM_PORT else (1, next(_peers))
        with self._lock:
            if not self._service:
                raise ConnectionRefusedError("the NAS is down")
            with self._network.entered():
                sock = socket.socket()
        try:
            sockets.bind_reserved(sock, "127.%d.%d.%d" % (network, *divmod(host % 65536, 256)))
            sock.connect(("127.0.0.1", port))
        except OSError:
            sock.close()
            raise
        return sockets.without_delay(sock)
