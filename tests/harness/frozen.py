"""What the scenarios of stored formats share. Each release has a directory in FROZEN.

A scenario has one function that makes its part of such a directory, and one that checks a part.
Both see the same paths, addresses, handles and times on every machine.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .daemon import DEFAULT_PORT, Daemon
from .lab import Lab
from .nas_quirks import fix_identities
from .process import Command
from .relay import Relay

FROZEN = Path(__file__).parents[1] / "scenarios" / "frozen"
HOME = Path("/run/frozen")
PROXY = f"[proxy]\ncontrol = {HOME}/control.sock\nstate_dir = {HOME}/state\n"


def releases(part: str) -> list[str]:
    """Returns the releases that have this part, and the one in FREEZE, which is to get it."""
    found = {path.parent.name for path in FROZEN.glob(f"*/{part}")}
    return sorted(found | {os.environ["FREEZE"]} if "FREEZE" in os.environ else found)


def make_home(lab: Lab) -> None:
    HOME.mkdir()
    lab.callback(shutil.rmtree, HOME)


def fix_tree(lab: Lab, relay: Relay, paths: Iterable[str], handle_size: int = 0) -> None:
    """Fixes the identities of /data and of `paths` below it, which must be all that it has."""
    direct = lab.direct()
    handles = [direct.root, *map(direct.find, paths)]
    objects = [(handle, direct.attrs(handle).fileid) for handle in handles]
    fix_identities(relay, objects, handle_size)


def start_daemon(lab: Lab, conf: str, wrapper: Command = ()) -> Daemon:
    daemon = lab.daemon(control=HOME / "control.sock")
    daemon.conf_file.write_text(conf)
    daemon.port = DEFAULT_PORT
    daemon.start(wrapper)
    return daemon


def save(part: Path, conf: str, facts: object) -> None:
    """Makes the part from the conf file, all that is in state_dir, and what its check must know."""
    part.mkdir(parents=True)
    (part / "nfsplus.conf").write_text(conf)
    (part / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
    shutil.move(HOME / "state", part)


def restore(part: Path) -> tuple[str, Any]:
    """Puts state_dir back, and returns the conf file and the facts."""
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(HOME / "state")
    shutil.copytree(part / "state", HOME / "state")
    (HOME / "state").chmod(0o700)
    return (part / "nfsplus.conf").read_text(), json.loads((part / "facts.json").read_text())
