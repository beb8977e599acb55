"""A run of random metadata calls, in rounds.

Changes race with each other, and with queries about what they change. Those queries may see either
state, and serve to tempt the cache to keep the old one. Once the changes have been acknowledged
there is only one right answer, so the queries are asked again and checked: first while late
replies are still on their way, and then after those have come.
"""

import contextlib
import os
import random
import threading
from collections import Counter, deque
from pathlib import Path
from typing import Any

from harness import protocol as p
from harness.client import Client, NfsError
from harness.connection import Pending
from harness.daemon import Daemon
from harness.relay import RelayGroup
from harness.rules import Message, Onward

from .compare import ReplyComparator
from .calls import DIRECTORIES, USERS, Call, CallGenerator
from .listing import PagedListing

CHANGES = [p.SETATTR] * 4 + [p.WRITE, p.CREATE, p.RENAME] * 3 + [p.REMOVE, p.LINK] * 2
CHANGES += [p.MKDIR, p.SYMLINK, p.MKNOD, p.RMDIR]
CONNECTIONS = 4
LISTINGS = 3


def shuffle_traffic(links: RelayGroup, seed: int) -> None:
    rng = random.Random(seed)

    def delay(message: Message, onward: Onward) -> None:
        if rng.random() < (0.25 if message.is_reply else 0.05):
            threading.Timer(rng.uniform(0.001, 0.012), onward).start()
        else:
            onward()

    links.calls.add(delay)
    links.replies.add(delay)


class Run:
    def __init__(self, proxy: Daemon, direct: Client, top: Path, age: int, seed: int) -> None:
        """`top` is a directory that make_tree() has filled, in the export that `direct` mounts."""
        self.history: deque[str] = deque(maxlen=120)
        self.counts: Counter[str] = Counter()
        self._proxy = proxy
        self._direct = direct
        self._top = top
        self._rng = random.Random(seed)
        self._generator = CallGenerator(self._rng)
        self._comparator = ReplyComparator(
            direct.root, proxy.mount(f"/{top.parent.name}").root, age
        )
        self._listings: list[PagedListing] = []
        self.connect()
        for directory in [top.name, *(f"{top.name}/{name}" for name in DIRECTORIES)]:
            for path in directory, f"{directory}/b", f"{directory}/c":
                handle = direct.find(path)
                self._generator.objects[handle] = direct.attrs(handle)

    def connect(self) -> None:
        self._connections = [self._proxy.connect() for _ in range(CONNECTIONS)]

    def walk_tree(self) -> None:
        """Walks down from the root, as a client must, so that the cache learns the paths."""
        nfs = self._proxy.mount(f"/{self._top.parent.name}")
        for path, _, _ in os.walk(self._top):
            with contextlib.suppress(NfsError):
                nfs.names(nfs.find(os.path.relpath(path, self._top.parent)))

    def round(self) -> None:
        rng, generator = self._rng, self._generator
        changes = [generator.change(rng.choice(CHANGES)) for _ in range(rng.choice([1, 1, 2, 4]))]
        queries = [query for change in changes for query in self._queries_about(change)]
        self._check(rng.sample(queries, len(queries) // 2))

        race = rng.sample(changes + queries, len(changes) + len(queries))
        racing = [(call, self._start(call)) for call in race]
        for call, pending in racing:
            if call in changes:
                self.history.append(f"{call}: {pending.outcome()}")
                self.counts[f"{call.procedure.name} {pending.outcome()}"] += 1
        self._check(queries)
        for _, pending in racing:
            pending.result()
        self._check(queries + [generator.query() for _ in range(6)])
        self._continue_listings(changes)

    def _queries_about(self, change: Call) -> list[Call]:
        """Returns queries whose answers the change may alter."""
        handles, queries = change.handles, []
        for directory, name in ("dir", "name"), ("to_dir", "to_name"):
            if name in change.args:
                args = {"dir": change.args[directory], "name": change.args[name]}
                queries.append(Call(p.LOOKUP, self._rng.choice(USERS), args))
                if (found := self._direct.call(p.LOOKUP, **args)).status == p.Status.OK:
                    handles.append(found.handle)
        return queries + [self._generator.query(handle) for handle in handles * 2]

    def _start(self, call: Call) -> Pending:
        args = self._comparator.arguments(call.args)
        return self._rng.choice(self._connections).start(call.procedure, who=call.who, **args)

    def _ask_nas(self, call: Call) -> Pending:
        return self._direct.acting_as(call.who).start(call.procedure, **call.args)

    def _check(self, queries: list[Call]) -> None:
        asked = [(call, self._start(call), self._ask_nas(call)) for call in queries]
        for call, ours, theirs in asked:
            answer = theirs.result()
            self.history.append(f"  {call}: {answer.status.name}")
            self.counts[f"{call.procedure.name} {answer.status.name}"] += 1
            difference = self._comparator.difference(self._whole(call, ours.result()), answer)
            assert not difference or self._is_removed(call), f"{call}: {difference}"
            self._track_objects(call, answer)

    def _whole(self, call: Call, result: Any) -> Any:
        """Reads a listing to its end, as a page ends early where the cached part of it does."""
        if call.procedure not in (p.READDIR, p.READDIRPLUS):
            return result
        while result.status == p.Status.OK and not result.eof:
            position = {"cookie": result.entries[-1].cookie, "verifier": result.verifier}
            page = self._start(Call(call.procedure, call.who, call.args | position)).result()
            if page.status == p.Status.OK:
                assert page.entries or page.eof, f"{call}: a page with neither entries nor eof"
                page.entries = result.entries + page.entries
            result = page
        return result

    def _is_removed(self, call: Call) -> bool:
        """Ganesha answers for a removed file as long as it has it open, and then calls it stale."""
        results = [
            self._start(Call(p.GETATTR, call.who, {"handle": call.handles[0]})).result(),
            self._direct.call(p.GETATTR, handle=call.handles[0]),
        ]
        return all(r.status == p.Status.STALE or r.attrs.nlink == 0 for r in results)

    def _track_objects(self, call: Call, answer: Any) -> None:
        objects, handle = self._generator.objects, call.handles[0]
        if answer.status == p.Status.STALE:
            objects.pop(handle, None)
        elif answer.status == p.Status.OK and answer.attrs:
            if call.procedure != p.LOOKUP:
                objects[handle] = answer.attrs
            elif call.args["name"] != "..":
                objects[answer.handle] = answer.attrs

    def _continue_listings(self, changes: list[Call]) -> None:
        touched = {change.args.get(field) for change in changes for field in ("name", "to_name")}
        directories = {
            os.stat(path).st_ino: {*inner, *files} for path, inner, files in os.walk(self._top)
        }
        for listing in self._listings:
            listing.update_directory(
                directories.get(listing.fileid, set()), {name for name in touched if name}
            )
        if len(self._listings) < LISTINGS:
            self._add_listing(directories)
        for listing in list(self._listings):
            first = Call(
                listing.call.procedure, listing.call.who, listing.call.args | {"cookie": 0}
            )
            page, expected = self._start(listing.call).result(), self._ask_nas(first).result()
            self.history.append(f"  {listing.call}: {page.status.name}")
            assert page.status == expected.status or self._is_removed(first), str(listing.call)
            if page.status == p.Status.OK:
                listing.add_page(page)
                self.counts["paged listing"] += page.eof and listing.pages > 1
            if page.status != p.Status.OK or page.eof:
                self._listings.remove(listing)

    def _add_listing(self, directories: dict[int, set[str]]) -> None:
        objects = self._generator.objects
        handles = [handle for handle, attrs in objects.items() if attrs.type == p.DIRECTORY]
        sizes = [len(directories.get(objects[handle].fileid, ())) + 1 for handle in handles]
        (handle,) = self._rng.choices(handles, sizes)
        procedure, limits = self._rng.choice(
            [(p.READDIR, {"maxcount": 400}), (p.READDIRPLUS, {"dircount": 900, "maxcount": 900})]
        )
        call = Call(procedure, self._rng.choice(USERS), {"dir": handle, **limits})
        fileid = objects[handle].fileid
        self._listings.append(PagedListing(call, fileid, directories.get(fileid, set())))
