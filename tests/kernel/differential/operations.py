"""An operation, as a line of text, and the seeded generator of a round's operations.

The generator sees no result, so a seed always gives the same operations. Nor does it have to keep
to close-to-open consistency: mounts.py does that for any sequence, and so for a shortened one too.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

from . import tree

# Each host has the export mounted, and a second mount whose path changes.
MOUNTS = ["host1", "host1b", "host2", "host2b"]
SLOTS = 3
_WAIT_EVERY = 600


class Operation(NamedTuple):
    """The actor is USER@MOUNT, or "admin". The verb is a method of Mount, or else of Comparison."""

    actor: str
    verb: str
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.actor, self.verb, *self.arguments])


def parse(line: str) -> Operation:
    actor, verb, *arguments = line.partition("#")[0].split()
    return Operation(actor, verb, tuple(arguments))


Lines = Iterator[str]


class _Generator:
    def __init__(self, seed: int, without: list[str]) -> None:
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self.without = without
        self.mount = "host1"
        self.second_paths = {"host1b": ".", "host2b": "."}
        self.open_slots: dict[str, set[int]] = {mount: set() for mount in MOUNTS}
        self.fsid = 0
        self.count = 0
        self.postponed: list[tuple[int, str]] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def later(self, line: str, most: int = 40) -> None:
        """Undoes a restriction after a while, as otherwise most operations would fail."""
        self.postponed.append((self.count + self.random.randint(3, most), line))

    def actor(self, mount: str = "") -> str:
        return f"{self.choice(['ann', 'ann', 'bob', 'bob', 'root'])}@{mount or self.mount}"

    def at_top(self) -> bool:
        return self.second_paths.get(self.mount, ".") == "."

    def directory(self) -> list[str]:
        depth = self.random.randint(0, tree.DEPTH if self.at_top() else 1)
        return [self.choice(tree.DIRECTORIES) for _ in range(depth)]

    def name(self, *names: str) -> str:
        return "/".join([*self.directory(), self.choice(names)])

    def file(self, dataset: float = 0.01) -> str:
        if self.second_paths.get(self.mount) == "set":
            return self.choice(list(tree.DATASET)).removeprefix("set/")
        if self.at_top() and self.chance(dataset):
            return self.choice(list(tree.DATASET))
        return self.name(*tree.FILES, *tree.FILES, *tree.FILES, "l0", "new")

    def anything(self) -> str:
        return self.file(0.2) if self.chance(0.7) else self.name(*tree.DIRECTORIES, "empty")

    def caching(self) -> str:
        return self.choice(["buffered", "direct"])

    def extent(self) -> str:
        offset = self.choice([0, 0, 0, 3, 4096, self.random.randrange(20_000)])
        length = self.choice([1, 100, 4096, self.random.randrange(1, 20_000)])
        if self.chance(0.02):
            offset, length = self.choice([0, 1_000_000]), self.random.randrange(1, 1_200_000)
        return f"{offset} {length}"

    def salt(self) -> int:
        return self.random.randrange(65536)

    def read(self) -> Lines:
        extent = f"0 {2 * tree.MAX_WRITE}" if self.chance(0.5) else self.extent()
        yield f"{self.actor()} read {self.file(0.3)} {self.caching()} {extent}"

    def look(self) -> Lines:
        verb = self.choice(["stat", "stat", "stat", "access", "access", "getacl"])
        yield f"{self.actor()} {verb} {self.anything()}"

    def listing(self) -> Lines:
        path = "/".join(self.directory()) or "."
        if self.at_top() and self.chance(0.2):
            path = self.choice(["set", "set", "set/many", "private"])
        verb = "list" if path == "set/many" else self.choice(["list", "list_long"])
        yield f"{self.actor()} {verb} {path}"

    def write(self) -> Lines:
        how = self.choice(["buffered", "direct", "create", "create", "append", "exclusive"])
        yield f"{self.actor()} write {self.file()} {how} {self.extent()} {self.salt()}"

    def attributes(self) -> Lines:
        actor, path = self.actor(), self.anything()
        kind = self.choice(["truncate", "utime", "chmod", "chmod", "chown", "setacl"])
        if kind == "truncate":
            yield f"{actor} truncate {self.file()} {self.choice([0, 7, 4096, 30_000])}"
        elif kind == "utime":
            yield f"{actor} utime {self.name(*tree.FILES)} {self.salt()}"
        elif kind == "chown":
            owner = f"{self.choice([-1, 0, 1001, 1002])} {self.choice([-1, 1001, tree.TEAM])}"
            yield f"{self.choice([actor, f'root@{self.mount}'])} chown {path} {owner}"
        elif kind == "setacl":
            yield f"{actor} setacl {path} {self.choice([1001, 1002])} {self.choice('0467')}"
            self.later(f"root@{self.mount} setacl {path} 1003 7")
        else:
            mode = self.choice("0 444 555 600 644 700 711 750 770 1777 2775 4755".split())
            yield f"{self.choice([actor, f'root@{self.mount}'])} chmod {path} {mode}"
            self.later(f"root@{self.mount} chmod {path} 777")

    def names(self) -> Lines:
        actor, file = self.actor(), self.file()
        kind = self.choice("unlink rename replace link symlink directory move many".split())
        if kind in ("unlink", "rename"):
            yield f"{actor} {kind} {file} {self.file() if kind == 'rename' else ''}"
            self.later(f"{actor} write {file} create {self.extent()} {self.salt()}")
        elif kind == "replace":
            yield from self.replace(actor, file)
        elif kind == "link":
            name = self.name("new")
            yield f"{actor} unlink {name}"
            yield f"{actor} link {file} {name}"
        elif kind == "symlink":
            name = self.name("l0")
            yield f"{actor} unlink {name}"
            target = self.choice(["f1", "d0/f0", "../f2", "new", "l0", "d1"])
            yield f"{actor} symlink {name} {target}"
            yield f"{self.actor(self.choice(MOUNTS))} readlink {name}"
        elif kind == "directory":
            yield f"{actor} {self.choice(['mkdir', 'rmdir'])} {self.name('empty', 'empty', 'd0')}"
        elif kind == "move":
            old, new = self.name(*tree.DIRECTORIES), self.name("moved")
            yield f"{actor} rename {old} {new}"
            self.later(f"root@{self.mount} rename {new} {old}", 15)
        elif self.at_top():
            yield f"{actor} rename {self.choice(tree.LONG_LISTING)} set/many/{self.salt()}"

    def replace(self, actor: str, path: str) -> Lines:
        yield f"{actor} write {path}.tmp create 0 {tree.DATASET.get(path, 900)} {self.salt()}"
        yield f"{actor} rename {path}.tmp {path}"

    def open_file(self) -> Lines:
        actor, slot = self.actor(), self.random.randrange(SLOTS)
        slots = self.open_slots[self.mount]
        if slot not in slots or self.chance(0.1):
            slots.add(slot)
            path, access = self.file(0.3), self.choice(["r", "rw"])
            access = "r" if path in tree.DATASET else access
            yield f"{actor} open {slot} {path} {self.caching()} {access}"
            if path not in tree.DATASET and self.chance(0.2):
                yield from self.replace(self.actor(self.choice([self.mount, "host2"])), path)
        if self.chance(0.25):
            yield f"{actor} pwrite {slot} {self.extent()} {self.salt()}"
        yield f"{actor} pread {slot} {self.extent()}"
        if self.chance(0.1):
            slots.remove(slot)
            yield f"{actor} close {slot}"

    def remount(self) -> Lines:
        path = "."
        if self.mount in self.second_paths:
            path = self.choice([".", self.choice(tree.MOUNT_PATHS), self.choice(tree.MOUNT_PATHS)])
            self.second_paths[self.mount] = path
            if path in ("to_outside", "to_itself", "absent", "f0"):
                self.later(f"root@{self.mount} mount d1", 5)
        self.open_slots[self.mount].clear()
        yield f"root@{self.mount} mount {path}"
        yield from self.listing()

    def administer(self) -> Lines:
        if self.choice(["forget", "forget", "restart"]) == "forget":
            yield "admin forget"
        else:
            yield f"admin restart {self.choice(['TERM', 'KILL'])}"

    def change_export(self, name: str = "") -> Lines:
        """Looks through the old mounts, then through new ones, and again once it is undone."""
        restrictions = {"read_only": 1, "root_squash": 1, "exported": 0, "bob_in_team": 0}
        restrictions |= {"child_exported": 0, "frozen_exported": 0}
        name = name or self.choice([*restrictions, "root_squash", "fsid", "child_fsid"])
        if name in self.without:
            return
        user = "bob" if name == "bob_in_team" else "root"
        file = "set/team" if name == "bob_in_team" else "set/secret"
        nested = name.partition("_")[0] if name.startswith(("child", "frozen")) else ""
        looks = [f"{user}@host1 read {file} direct 0 9000", f"{user}@host1 access {file}"]
        looks.append(f"{user}@host1 list private")
        if nested:
            self.second_paths["host1b"] = nested
            looks = [f"root@host1b mount {nested}", "ann@host1b list_long ."]
            looks.append(f"ann@host1b write f1 create 0 10 {self.salt()}")
        yield from looks
        yield f"{user}@host1 open 0 {file} direct r"
        yield f"{user}@host1 pread 0 0 9000"
        self.fsid += name not in restrictions
        yield f"admin set {name} {restrictions.get(name, self.fsid % 250)}"
        yield f"{user}@host1 pread 0 0 9000"
        yield f"ann@host1 pwrite 1 0 10 {self.salt()}"
        yield "ann@host1 probe"
        yield "ann@host1b probe"
        if self.chance(0.15):
            yield f"admin restart {self.choice(['TERM', 'KILL'])}"
        if name == "exported" and self.chance(0.7):
            yield f"root@host1b mount {self.second_paths['host1b']}"  # host1 keeps its old mount.
        else:
            yield from looks
            for slots in self.open_slots.values():
                slots.clear()
            for _ in range(0 if name == "exported" else self.random.randint(0, 25)):
                yield from self.ordinary()
        if name in restrictions:
            yield f"admin set {name} {1 - restrictions[name]}"
            yield f"{user}@host1 pread 0 0 9000"
            yield from looks

    def change_cached_file(self, path: str) -> Lines:
        """The first host has just read the file from its cache when the second changes it."""
        reader, whole = self.choice(["ann", "bob"]), f"0 {2 * tree.MAX_WRITE}"
        self.open_slots["host1"].add(0)
        yield f"{reader}@host1 open 0 {path} direct r"
        yield from [f"{reader}@host1 pread 0 {whole}"] * 2
        yield f"{reader}@host1 list_long set"
        kind = self.choice(["write", "write", "append", "replace", "chmod", "truncate"])
        if kind == "replace":
            yield from self.replace("ann@host2", path)
        elif kind == "chmod":
            yield f"root@host2 chmod {path} 600"
            self.later(f"root@host2 chmod {path} 666")
        elif kind == "truncate":
            yield f"root@host2 truncate {path} {tree.DATASET[path] * 9 // 10}"
        elif kind == "append":
            yield f"root@host2 write {path} append 0 100 {self.salt()}"
        else:
            # The later ones may fall within one tick of the NAS's clock.
            yield f"root@host2 open 0 {path} direct rw"
            for _ in range(3):
                yield f"root@host2 pwrite 0 0 4 {self.salt()}"
                yield f"{reader}@host1 pread 0 0 4096"
            yield "root@host2 close 0"
        looks = [
            [f"{reader}@host1 pread 0 {whole}"],
            [f"{reader}@host1 read {path} buffered {whole}"],
            ["root@host1b mount .", f"{reader}@host1b list_long set"],
        ]
        self.second_paths["host1b"] = "."
        for look in self.random.sample(looks, len(looks)):
            yield from look

    def let_files_age(self) -> Lines:
        yield "ann@host1 list_long set"
        yield "admin wait 2.2"
        for path in self.random.sample(list(tree.DATASET)[:6], 3):
            yield from self.change_cached_file(path)
        yield from self.change_export()

    def ordinary(self) -> Lines:
        if self.chance(0.35):
            self.mount = self.random.choices(MOUNTS, [9, 3, 6, 1])[0]
        kinds = {self.read: 18, self.look: 14, self.listing: 10, self.write: 10}
        kinds |= {self.attributes: 7, self.names: 10, self.open_file: 16, self.remount: 1}
        yield from self.random.choices(list(kinds), list(kinds.values()))[0]()

    def lines(self) -> Lines:
        next_wait = 0
        while True:
            due = [entry for entry in self.postponed if entry[0] <= self.count]
            self.postponed = [entry for entry in self.postponed if entry not in due]
            yield from (line for _, line in due)
            if self.count >= next_wait:
                next_wait += _WAIT_EVERY
                yield from self.let_files_age()
            elif self.chance(0.008):
                yield from self.change_export()
            elif self.chance(0.008):
                yield from self.administer()
            else:
                yield from self.ordinary()


def generate(seed: int, count: int, without: list[str]) -> list[Operation]:
    """WITHOUT names verbs, settings of the NAS and paths that no operation may have."""
    generator = _Generator(seed, without)
    operations: list[Operation] = []
    for line in generator.lines():
        generator.count += 1
        if not set(line.split()) & set(without):
            operations.append(parse(line))
        if len(operations) == count:
            break
    return operations
