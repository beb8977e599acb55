"""Runs a rendered pod much as a kubelet would, in the present network namespace.

Each container is the first process of a PID namespace, with its own user and capabilities, and a
read-only root in which it sees only this machine's /usr, the image's programs and libraries, and
its volumes. There are no cgroups and no seccomp, and nothing is restarted.
"""

import contextlib
import http.client
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import programs
from .helm import KUBERNETES
from .service import KILL_ON_PARENT_EXIT
from .wait import WAIT_TIMEOUT, wait_until

_ETC = """alternatives group host.conf hosts ld.so.cache netconfig nsswitch.conf passwd protocols
    resolv.conf services ssl"""


def _image() -> dict[str, Path]:
    """Returns the files of the Dockerfile's last stage, by their path in the container."""
    files = {f"/etc/{name}": Path("/etc", name) for name in _ETC.split()}
    for name in "nfsplusd", "nfsplus", "nfsplus-status":
        files[f"/opt/{name}"] = programs.path_of(name)
    for name in "nfsplus-features", "nfsplus-sidecar":
        files[f"/opt/{name}"] = KUBERNETES / name
    files["/opt/nfsplus-memcached"] = KUBERNETES.parent / "nfsplus-memcached"
    for library in programs.libraries_of("nfsplusd"):
        if not library.resolve().is_relative_to("/usr"):
            files[str(library)] = library
    return {"/usr": Path("/usr"), **{at: path for at, path in files.items() if path.exists()}}


def _stop_signal() -> signal.Signals:
    named = re.search(r"^STOPSIGNAL (\w+)", (KUBERNETES / "Dockerfile").read_text(), re.MULTILINE)
    return signal.Signals[named[1]] if named else signal.SIGTERM


def _project(directory: Path, files: dict[str, str], mode: int) -> None:
    """Writes the files behind a symbolic link, as a kubelet does, so that all change at once."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=directory))
    version.chmod(0o755)
    for name, text in files.items():
        (version / name).write_text(text)
        (version / name).chmod(mode)
        with contextlib.suppress(FileExistsError):
            (directory / name).symlink_to(f"..data/{name}")
    (directory / "..new").symlink_to(version.name)
    (directory / "..new").replace(directory / "..data")


class Node:
    """A Kubernetes node whose / is `root`. `secrets` holds the files of each Secret."""

    def __init__(self, root: Path, address: str = "127.0.0.1") -> None:
        self.root = root
        self.address = address
        self.secrets: dict[str, dict[str, str]] = {}
        self.pods: list[Pod] = []

    def path(self, path: str) -> Path:
        """Maps a hostPath to a local path. /run stays the test's own, where rpcbind listens."""
        return Path(path) if path == "/run" else self.root / path.lstrip("/")

    def run(self, objects: dict[str, Any], name: str) -> "Pod":
        self.pods.append(Pod(self, objects[name]["spec"]["template"]))
        self.pods[-1].sync(objects)
        self.pods[-1].start()
        return self.pods[-1]

    def close(self) -> None:
        for pod in self.pods:
            for container in pod.containers.values():
                container.close()


class Pod:
    def __init__(self, node: Node, template: Any) -> None:
        self.node = node
        self.template = template
        self.spec = template["spec"]
        self.home = Path(tempfile.mkdtemp(prefix="pod-", dir=node.root))
        self.volumes: dict[str, Path] = {}
        self.containers: dict[str, Container] = {}

    def __getitem__(self, name: str) -> "Container":
        return self.containers[name]

    def sync(self, objects: dict[str, Any]) -> None:
        """Creates the pod's volumes, or updates their contents."""
        for volume in self.spec["volumes"]:
            directory = self.home / volume["name"]
            if "hostPath" in volume:
                directory = self.node.path(volume["hostPath"]["path"])
            directory.mkdir(parents=True, exist_ok=True)
            self.volumes[volume["name"]] = directory
            if "emptyDir" in volume:
                directory.chmod(0o777)
            elif "hostPath" not in volume:
                self._fill(directory, volume, objects)

    def _fill(self, directory: Path, volume: Any, objects: dict[str, Any]) -> None:
        if source := volume.get("configMap"):
            files = objects[f"ConfigMap/{source['name']}"]["data"]
        elif source := volume.get("secret"):
            files = self.node.secrets[source["secretName"]]
            if "items" in source:
                files = {item["path"]: files[item["key"]] for item in source["items"]}
        else:
            source = volume["downwardAPI"]
            annotations = self.template["metadata"]["annotations"]
            fields = {f"metadata.annotations['{key}']": text for key, text in annotations.items()}
            files = {i["path"]: fields[i["fieldRef"]["fieldPath"]] for i in source["items"]}
        _project(directory, files, source.get("defaultMode", 0o644))
        if group := self.spec["securityContext"].get("fsGroup"):
            for name in files:
                os.chown(directory / name, 0, group)

    def start(self) -> None:
        for spec in self.spec["containers"]:
            self.containers[spec["name"]] = Container(self, spec)

    def delete(self) -> None:
        """Sends each container the image's stop signal, and asserts that it exits with 0."""
        for container in self.containers.values():
            container.terminate()
        for container in self.containers.values():
            assert container.wait() == 0, container.log


class Container:
    def __init__(self, pod: Pod, spec: Any) -> None:
        self.spec = spec
        self._pod = pod
        self._root = pod.home / f"{spec['name']}.root"
        self._root.mkdir()
        self._log_file = pod.home / f"{spec['name']}.log"
        words = [self._expand(word) for word in spec["command"] + spec.get("args", [])]
        script = f"{self._mount_script()}\nexec {shlex.join(self._enter_command() + words)}"
        unshare = ["unshare", "--mount", "--pid", "--kill-child"]
        with self._log_file.open("wb") as log:
            self._process = subprocess.Popen(
                [*KILL_ON_PARENT_EXIT, *unshare, "sh", "-ec", script], stdout=log, stderr=log
            )

    def _expand(self, word: str) -> str:
        """Replaces $(NAME) with a variable of the container, and $$ with $."""
        fields = {"status.podIP": self._pod.node.address}
        meanings = {"$$": "$"}
        for each in self.spec.get("env", []):
            meanings[f"$({each['name']})"] = fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
        return re.sub(r"\$\$|\$\(\w+\)", lambda found: meanings.get(found[0], found[0]), word)

    def _mount_script(self) -> str:
        binds = [(path, at, "ro") for at, path in _image().items()]
        for mount in self.spec["volumeMounts"]:
            how = "ro" if mount.get("readOnly") else "rw"
            binds.append((self._pod.volumes[mount["name"]], mount["mountPath"], how))
        for name in "bin", "sbin", "lib", "lib64":
            (self._root / name).symlink_to(f"usr/{name}")
        for name in "dev", "etc", "proc", "run", "var":
            (self._root / name).mkdir()
        (self._root / "var/run").symlink_to("/run")
        (self._root / "run/rpcbind.sock").symlink_to("relay/rpcbind.sock")
        (self._root / "etc/nfsplus.conf").symlink_to("nfsplus/conf/nfsplus.conf")
        root = str(self._root)
        mounts = [["--bind", "-o", "ro", root, root]]
        for source, at, how in binds:
            target = self._root / at.lstrip("/")
            (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            target.touch()
            mounts.append(["--bind", "-o", how, str(source), str(target)])
        mounts += [["--rbind", "/dev", f"{root}/dev"], ["-t", "proc", "proc", f"{root}/proc"]]
        return "\n".join(shlex.join(["mount", "-n", *words]) for words in mounts)

    def _enter_command(self) -> list[str]:
        user = self._pod.spec["securityContext"]
        groups = [user["runAsGroup"], *user.get("supplementalGroups", [])]
        kept = self.spec["securityContext"]["capabilities"].get("add", [])
        return [
            *["env", "PATH=/opt:/usr/sbin:/usr/bin", "chroot", str(self._root), "setpriv"],
            f"--reuid={user['runAsUser']}",
            f"--regid={user['runAsGroup']}",
            f"--groups={','.join(map(str, groups))}",
            f"--bounding-set={','.join(['-all', *(f'+{name.lower()}' for name in kept)])}",
            *["--inh-caps=-all", "--no-new-privs", "--pdeathsig=KILL"],
        ]

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    @property
    def pid(self) -> int:
        assert self._process.poll() is None, f"{self.spec['name']} has ended:\n{self.log}"
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")
        wait_until(children.read_text, f"{self.spec['name']} to start")
        return int(children.read_text())

    def exec(self, *command: str) -> subprocess.CompletedProcess[str]:
        enter = ["nsenter", "--target", str(self.pid), "--mount", "--pid"]
        return subprocess.run(
            [*enter, *self._enter_command(), *command],
            capture_output=True,
            text=True,
            timeout=WAIT_TIMEOUT,
        )

    def passes(self, probe: str) -> bool:
        """Returns whether the startup, liveness or readiness probe passes."""
        assert self._process.poll() is None, f"{self.spec['name']} has ended:\n{self.log}"
        action = self.spec[f"{probe}Probe"]
        if "exec" in action:
            return self.exec(*action["exec"]["command"]).returncode == 0
        target = action.get("httpGet") or action["tcpSocket"]
        (port,) = (p["containerPort"] for p in self.spec["ports"] if p["name"] == target["port"])
        try:
            if "tcpSocket" in action:
                socket.create_connection((self._pod.node.address, port), WAIT_TIMEOUT).close()
                return True
            with contextlib.closing(http.client.HTTPConnection(target["host"], port)) as web:
                web.request("GET", target["path"])
                return 200 <= web.getresponse().status < 400
        except ConnectionError:
            return False

    def wait_for(self, probe: str) -> None:
        wait_until(lambda: self.passes(probe), f"the {probe} probe of {self.spec['name']}")

    def wait_for_log(self, pattern: str) -> None:
        wait_until(lambda: re.search(pattern, self.log), f"the log to say {pattern}")

    def terminate(self) -> None:
        number = _stop_signal()

        def is_handled() -> bool:
            status = Path(f"/proc/{self.pid}/status").read_text()
            return bool(int(status.split("SigCgt:")[1].split()[0], 16) >> number - 1 & 1)

        wait_until(is_handled, "a handler for the signal, which a first process otherwise ignores")
        os.kill(self.pid, number)

    def wait(self) -> int:
        status = self._process.wait(WAIT_TIMEOUT)
        programs.check_for_reports(self.spec["name"], self.log)
        return status

    def close(self) -> None:
        if self._process.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
        self._process.wait()
        print(f"--- log of the container {self.spec['name']}\n{self.log}")
