"""Relay rules that make Ganesha behave like other NASes: other clocks, handles, errors or speed."""

import bisect
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

from . import protocol as p
from . import rpc
from .relay import Relay, RelayGroup
from .rules import Action, Match, Message, Onward, Rule, matches
from .xdr import Fields

_KERNEL_TICK = 0.02  # seconds; file times lag the real clock by less than this

Links = Relay | RelayGroup

# A Linux server that re-exports an NFS mount sends no attributes for any of these.
WITH_OPTIONAL_ATTRIBUTES = tuple(
    procedure
    for procedure in p.PROCEDURES.values()
    if procedure.program == p.NFS_PROGRAM and procedure not in (p.NULL, p.GETATTR)
)


def set_verifier(relay: Relay, verifier: bytes) -> Rule:
    """Replaces the node's write verifier. A change of verifier looks like a restart."""
    return relay.replies.alter(
        lambda result: setattr(result, "verifier", verifier),
        lambda call: call.procedure in (p.WRITE, p.COMMIT),
    )


def age_files(relay: Relay, seconds: int = 7 * 86400) -> None:
    """Moves every mtime and ctime into the past, so that files look old enough to cache at once.

    The effect ends when the daemon sees a file change, as it then learns that the clock is behind.
    """

    def shift(attrs: Any) -> None:
        attrs.ctime.seconds -= seconds
        attrs.mtime.seconds -= seconds

    _alter_times(relay, shift)


def stop_clock(relay: Relay) -> None:
    """Gives every file the same mtime and ctime from now on, so that no change shows in them."""
    tick = Fields(seconds=int(time.time()), nanoseconds=0)
    _alter_times(relay, lambda attrs: vars(attrs).update(ctime=tick, mtime=tick))


def stop_ctimes(relay: Relay) -> None:
    """Gives every file the ctime of an hour ago, and leaves the mtimes unchanged."""
    then = Fields(seconds=int(time.time()) - 3600, nanoseconds=0)
    _alter_times(relay, lambda attrs: setattr(attrs, "ctime", then))


class Clock:
    """Simulates an offset or coarse clock on the NAS. step() does not alter earlier timestamps."""

    def __init__(self, relay: Relay, ahead: int = 0, tick: int = 0, atimes: bool = True) -> None:
        """`ahead` and `tick` are seconds. Times are multiples of `tick`, which FSINFO reports."""
        self._tick = tick
        self._atimes = atimes
        self._steps = [(0, ahead)]
        _alter_times(relay, self._shift_attrs)
        relay.calls.alter(self._unshift_mkdir_atime, p.MKDIR)
        if tick:
            delta = Fields(seconds=tick, nanoseconds=0)
            relay.replies.alter(lambda result: setattr(result, "time_delta", delta), p.FSINFO)

    def step(self, seconds: int) -> None:
        time.sleep(_KERNEL_TICK)
        self._steps.append((time.time_ns(), self._steps[-1][1] + seconds))
        time.sleep(_KERNEL_TICK)

    def wait_for_new_tick(self) -> None:
        time.sleep(self._tick - (time.time() + self._steps[-1][1]) % self._tick + _KERNEL_TICK)

    def _shift_attrs(self, attrs: Any) -> None:
        for stamp in (vars(attrs).get(name) for name in ("atime", "mtime", "ctime")):
            if stamp:
                real = stamp.seconds * 10**9 + stamp.nanoseconds
                stamp.seconds += [ahead for since, ahead in self._steps if since <= real][-1]
                if self._tick:
                    stamp.seconds -= stamp.seconds % self._tick
                    stamp.nanoseconds = 0
        if not self._atimes:
            attrs.atime = attrs.mtime

    def _unshift_mkdir_atime(self, args: Any) -> None:
        if args.attrs.atime.how == p.CLIENT_TIME:
            args.attrs.atime.time.seconds -= self._steps[-1][1]


def answer_with(
    relay: Relay, match: Match, body: bytes = b"", error: str = "", times: int | None = None
) -> Rule:
    """Answers matching calls with a packed result or an RPC error, in place of the NAS."""

    def answer(message: Message, onward: Onward) -> None:
        message.send_back(rpc.record(rpc.pack_reply(message.call.xid, body, error)))

    return relay.calls.add(answer, match, times)


def fail(relay: Relay, match: Match, status: p.Status, times: int | None = None) -> Rule:
    """Answers matching calls with an NFS error, without passing them to the NAS."""
    return relay.calls.add(
        lambda message, onward: _answer_with_status(message, status), match, times
    )


def mount_only(relay: Relay, *paths: str, status: p.Status = p.Status.ACCES) -> Rule:
    """Makes mountd refuse every path but `paths`, even their subdirectories."""
    return fail(relay, lambda call: call.procedure == p.MNT and call.args.path not in paths, status)


def throttle(relay: Relay, rate: int) -> Rule:
    """Limits READ replies to `rate` bytes a second, in order."""
    free_at = 0.0

    def queue(message: Message, onward: Onward) -> None:
        nonlocal free_at
        now = time.monotonic()
        free_at = max(free_at, now) + len(message.data) / rate
        threading.Timer(free_at - now, onward).start()

    return relay.replies.add(queue, p.READ)


def limit_transfers(
    relay: Links, read: int, write: int, listing: int, excess: str = "refuse", only: Match = None
) -> Rule:
    """States these sizes in FSINFO. Returns a rule that matches every call which exceeds them.

    `excess` says what becomes of such a call: "cut" short, "refuse" with an error, or "close" the
    connection. With `only`, the limits are those of some objects.
    """
    sizes = dict(rtmax=read, rtpref=read, wtmax=write, wtpref=write, dtpref=listing)
    limits = {p.READ: read, p.WRITE: write, p.READDIR: listing, p.READDIRPLUS: listing}

    def counts(args: Any) -> dict[str, int]:
        return {name: value for name, value in vars(args).items() if name.endswith("count")}

    def is_over(call: rpc.Call) -> bool:
        limit = limits.get(call.procedure)
        return bool(limit and matches(only, call) and max(counts(call.args).values()) > limit)

    def cut(message: Message, onward: Onward) -> None:
        def shorten(args: Any) -> None:
            limit = limits[message.call.procedure]
            vars(args).update({name: min(count, limit) for name, count in counts(args).items()})
            if hasattr(args, "data"):
                args.data = args.data[:limit]

        message.edit(shorten)
        onward()

    actions: dict[str, Action] = {
        "cut": cut,
        "refuse": lambda message, onward: _answer_with_status(message, p.Status.INVAL),
        "close": lambda message, onward: message.hang_up(),
    }
    relay.replies.alter(
        lambda result: vars(result).update(sizes),
        lambda call: call.procedure == p.FSINFO and matches(only, call),
    )
    return relay.calls.add(actions[excess], is_over)


def omit_attributes(relay: Links, *procedures: p.Procedure) -> Rule:
    """Removes all optional attributes from the replies to `procedures`, or else to all."""

    def omit(result: Any) -> None:
        for fields in list(result.walk()):
            for name in vars(fields).keys() & {"attrs", "dir_attrs", "before", "after"}:
                setattr(fields, name, None)

    chosen = procedures or WITH_OPTIONAL_ATTRIBUTES
    return _alter_results(relay, omit, lambda call: call.procedure in chosen)


def check_cookie_verifiers(relay: Links) -> Rule:
    """Makes a directory's mtime its cookie verifier, and refuses a cookie with an older one."""

    def is_listing(call: rpc.Call) -> bool:
        return call.procedure in (p.READDIR, p.READDIRPLUS)

    def check(message: Message) -> None:
        def stamp(page: Any) -> None:
            args, mtime = message.call.args, page.attrs.mtime
            page.verifier = struct.pack(">II", mtime.seconds, mtime.nanoseconds)
            if args.cookie and args.verifier not in (page.verifier, bytes(8)):
                page.status = p.Status.BAD_COOKIE

        message.edit(stamp)

    relay.calls.alter(lambda args: setattr(args, "verifier", bytes(8)), is_listing)
    return relay.replies.touch(check, is_listing)


def coarsen_times(relay: Links, tick: int) -> None:
    """Rounds all times down to a multiple of `tick` nanoseconds, which FSINFO reports."""

    def round_down(attrs: Any) -> None:
        for stamp in attrs.walk():
            if hasattr(stamp, "nanoseconds"):
                stamp.nanoseconds -= stamp.nanoseconds % tick

    assert 10**9 % tick == 0
    delta = Fields(seconds=tick // 10**9, nanoseconds=tick % 10**9)
    _alter_times(relay, round_down)
    relay.replies.alter(lambda result: setattr(result, "time_delta", delta), p.FSINFO)


def ignore_case(relay: Relay) -> None:
    """Makes every spelling of a name lead to the file whose name is in lower case."""

    def fold(args: Any) -> None:
        for name in vars(args).keys() & {"name", "to_name"}:
            setattr(args, name, getattr(args, name).lower())

    relay.calls.alter(fold, lambda call: call.procedure.program == p.NFS_PROGRAM)
    relay.replies.alter(lambda result: setattr(result, "case_insensitive", True), p.PATHCONF)


def pad_handles(relay: Links, size: int) -> None:
    """Pads every handle to `size` bytes. The last byte holds the length of the real handle."""

    def pad(handle: bytes) -> bytes:
        assert len(handle) < size
        return handle.ljust(size - 1, b"\xA5") + bytes([len(handle)])

    def unpad(handle: bytes) -> bytes:
        real = handle[: handle[-1]]
        return real if len(real) < size and pad(real) == handle else b"damaged"

    relay.calls.alter(lambda args: _map_handles(args, unpad), _has_handles)
    relay.replies.alter(lambda result: _map_handles(result, pad), _has_handles)
    fill_pages(relay)


def fix_identities(relay: Relay, objects: list[tuple[bytes, int]], size: int = 0) -> None:
    """Makes handles, file ids and times the same on every machine and in every run.

    `objects` lists the handle and file id of every object that the daemon will see, in fixed order.
    Its handles are padded to `size` bytes.
    """
    shown = {real: (b"object %2d" % n).ljust(size, b".") for n, (real, _) in enumerate(objects)}
    real = {fixed: handle for handle, fixed in shown.items()}
    numbers = {fileid: 100 + number for number, (_, fileid) in enumerate(objects)}
    then = Fields(seconds=1_700_000_000, nanoseconds=1)

    def fix_attributes(attrs: Any) -> None:
        vars(attrs).update(mtime=then, ctime=then)
        if not hasattr(attrs, "type"):  # those from before a change
            return
        vars(attrs).update(fsid=7, used=0, atime=then)
        if attrs.type == p.DIRECTORY:
            vars(attrs).update(size=4096, nlink=1)

    def fix(result: Any) -> None:
        _map_handles(result, shown.__getitem__)
        for fields in result.walk():
            if hasattr(fields, "fileid"):
                fields.fileid = numbers.get(fields.fileid, 1)  # 1 is for the root's parent

    def takes_handles(call: rpc.Call) -> bool:
        return _has_handles(call) or call.procedure.program == p.NLM_PROGRAM

    relay.calls.alter(lambda args: _map_handles(args, real.__getitem__), takes_handles)
    relay.replies.alter(fix, _has_handles)
    _alter_times(relay, fix_attributes)


def fill_pages(relay: Links) -> None:
    """Fills READDIRPLUS replies up to maxcount exactly, with TOOSMALL if no entry fits.

    Ganesha 4.3 itself ignores a maxcount of 100, and may claim eof if the next entry is too long.
    """

    def ask_for_more(args: Any) -> None:
        args.maxcount = max(args.maxcount, 8192)

    relay.calls.alter(ask_for_more, p.READDIRPLUS)
    relay.replies.touch(_fit_page, p.READDIRPLUS)


def _answer_with_status(message: Message, status: p.Status) -> None:
    body = message.call.procedure.result.pack({"status": status})
    message.send_back(rpc.record(rpc.pack_reply(message.call.xid, body)))


def _alter_results(relay: Links, change: Callable[[Any], object], match: Match) -> Rule:
    """Applies `change` to the results of matching calls, even the errors that alter() skips."""

    def edit(message: Message) -> None:
        codec = message.call.procedure.result
        result = codec.unpack(rpc.reply_body(message.data))
        change(result)
        message.data = rpc.pack_reply(message.call.xid, codec.pack(result))

    return relay.replies.touch(edit, match)


def _alter_times(relay: Links, change: Callable[[Any], object]) -> None:
    """Applies `change` to the attributes in all replies."""

    def change_each(result: Any) -> None:
        for fields in result.walk():
            if hasattr(fields, "ctime"):
                change(fields)

    def has_attributes(call: rpc.Call) -> bool:
        return call.procedure.program in p.FILE_PROGRAMS and call.procedure != p.NULL

    _alter_results(relay, change_each, has_attributes)


def _has_handles(call: rpc.Call) -> bool:
    return call.procedure.program in p.FILE_PROGRAMS or call.procedure == p.MNT


def _map_handles(value: Fields, change: Callable[[bytes], bytes]) -> None:
    for fields in value.walk():
        for name in p.HANDLE_FIELDS:
            if handle := getattr(fields, name, None):
                setattr(fields, name, change(handle))


def _fit_page(message: Message) -> None:
    def shorten(page: Any) -> None:
        def size_with(count: int) -> int:
            shorter = vars(page) | {"entries": page.entries[:count]}
            return len(p.READDIRPLUS.result.pack(shorter)) - 4  # the status does not count

        counts = range(1, len(page.entries) + 1)
        fitting = bisect.bisect_right(counts, message.call.args.maxcount, key=size_with)
        if page.entries and not fitting:
            vars(page).clear()
            page.status = p.Status.TOOSMALL
        elif fitting < len(page.entries):
            page.entries, page.eof = page.entries[:fitting], False

    message.edit(shorten)
