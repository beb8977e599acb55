"""The initial tree of a run, and a generator of random calls on it, with the NAS's handles."""

import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import protocol as p
from harness import rpc

OWNERS = [1001, 1002]
USERS = [rpc.ROOT, rpc.user(1001, 1001), rpc.user(1002, 1002), rpc.user(1002, 1002, [1001])]
NAMES = list("abcde")
FILLERS = [f"filler-{number:02}" for number in range(14)]  # so that a listing takes several pages
MODES = [0o777, 0o777, 0o777, 0o775, 0o755, 0o750, 0o711, 0o744, 0o700, 0o600]
DIRECTORIES = ["sets", "sets/a", "sets/live", "work", "work/a"]
FILE_SIZE = 20000


@dataclass
class Call:
    procedure: p.Procedure
    who: rpc.Credential
    args: dict[str, Any]

    @property
    def handles(self) -> list[bytes]:
        return [self.args[field] for field in p.HANDLE_FIELDS if field in self.args]

    def __str__(self) -> str:
        args = {k: v.hex()[-32:] if isinstance(v, bytes) else v for k, v in self.args.items()}
        return f"{self.procedure.name} by {self.who.user.uid}{self.who.user.groups} {args}"


def make_tree(top: Path, rng: random.Random) -> None:
    for directory in [top, *(top / name for name in DIRECTORIES)]:
        directory.mkdir()
        (directory / "b").write_bytes(rng.randbytes(FILE_SIZE))
        (directory / "b").chmod(rng.choice(MODES))
        (directory / "c").symlink_to(f"from-{directory.name}")
        for name in FILLERS if directory.name in ("sets", "work") else []:
            (directory / name).touch()
        for path in directory, directory / "b":
            os.chown(path, rng.choice(OWNERS), rng.choice(OWNERS))
        directory.chmod(0o777)


class CallGenerator:
    """Generates random calls on the objects in `objects`."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.objects: dict[bytes, Any] = {}  # their attributes, when last seen

    def pick(self, *types: int) -> bytes:
        fitting = [handle for handle, attrs in self.objects.items() if attrs.type in types]
        return self.rng.choice(fitting or list(self.objects))

    def query(self, handle: bytes | None = None) -> Call:
        rng = self.rng
        handle = handle or self.pick(rng.choice([p.DIRECTORY, p.REGULAR, p.SYMBOLIC_LINK]))
        choices: list[tuple[p.Procedure, dict[str, Any]]] = [
            (p.GETATTR, {"handle": handle}),
            (p.ACCESS, {"handle": handle, "access": rng.choice([p.MAY_ALL, rng.randint(1, 63)])}),
        ]
        kind = self.objects[handle].type if handle in self.objects else None
        if kind == p.DIRECTORY:
            names = rng.sample([*NAMES, *NAMES, ".", "..", FILLERS[0]], 3)
            choices += [(p.LOOKUP, {"dir": handle, "name": name}) for name in names]
            choices.append((p.READDIR, {"dir": handle, "maxcount": 8192}))
            choices.append((p.READDIRPLUS, {"dir": handle, "dircount": 8192, "maxcount": 16384}))
        elif kind == p.SYMBOLIC_LINK:
            choices.append((p.READLINK, {"handle": handle}))
        elif kind == p.REGULAR:
            span = {"offset": rng.choice([0, rng.randrange(FILE_SIZE)]), "count": FILE_SIZE}
            choices += [(p.READ, {"handle": handle, **span})] * 2
        procedure, args = rng.choice(choices)
        return Call(procedure, rng.choice(USERS), args)

    def change(self, procedure: p.Procedure) -> Call:
        rng = self.rng
        args = self._arguments(procedure)
        attrs = self.objects[args.get("handle") or args["dir"]]
        owner = rpc.user(attrs.uid, attrs.uid)
        return Call(procedure, rng.choice([owner, owner, rpc.ROOT, rng.choice(USERS)]), args)

    def _arguments(self, procedure: p.Procedure) -> dict[str, Any]:
        rng = self.rng
        name = {"dir": self.pick(p.DIRECTORY), "name": rng.choice(NAMES)}
        mode = {"mode": rng.choice(MODES)}
        file = self.pick(p.REGULAR)
        if procedure == p.SETATTR:
            either = self.pick(rng.choice([p.REGULAR, p.DIRECTORY]))
            return rng.choice(
                [
                    {"handle": either, "attrs": mode},
                    {"handle": either, "attrs": {rng.choice(["uid", "gid"]): rng.choice(OWNERS)}},
                    {"handle": file, "attrs": {"size": rng.randrange(FILE_SIZE)}},
                ]
            )
        if procedure == p.WRITE:
            data = rng.randbytes(rng.randint(1, 5000))
            span = {"offset": rng.randrange(FILE_SIZE), "count": len(data), "data": data}
            return {"handle": file, "stable": p.UNSTABLE, **span}
        if procedure == p.CREATE:
            hows = [
                {"mode": p.GUARDED, "attrs": mode},
                {"mode": p.UNCHECKED, "attrs": {"size": 0, **mode}},
                {"mode": p.EXCLUSIVE, "verifier": rng.randbytes(8)},
            ]
            return {**name, "how": rng.choice(hows)}
        to_dir = rng.choice([name["dir"], self.pick(p.DIRECTORY)])
        rest: dict[p.Procedure, dict[str, Any]] = {
            p.MKDIR: {"attrs": mode},
            p.SYMLINK: {"target": rng.randbytes(4).hex()},
            p.MKNOD: {"what": {"type": p.FIFO, "attrs": mode}},
            p.LINK: {"handle": file},
            p.RENAME: {"to_dir": to_dir, "to_name": rng.choice(NAMES)},
        }
        return name | rest.get(procedure, {})
