"""A large READ or WRITE is cut across idle links, and answered as one."""

import os

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.relay import RelayGroup
from harness.wait import wait_until

SIZE = 1 << 20
SLICE = SIZE // 4
PLACES = {"first": 0, "middle": SLICE, "last": 3 * SLICE}

each_place = pytest.mark.parametrize("offset", PLACES.values(), ids=PLACES)


@pytest.fixture
def links(lab):
    return lab.link_group(4)


def start_proxy(lab, *servers, **settings):
    """A link's speed is first measured by its first slice, so until then all count as equal."""
    settings = dict(cache="no", link_timeout="30s", write_fence="100ms") | settings
    return lab.proxy(export("/data", *servers, **settings), threads=2)


@pytest.fixture
def proxy(lab, links):
    return start_proxy(lab, links)


@pytest.fixture
def data(rng):
    return rng.randbytes(SIZE)


@pytest.fixture
def stored(nas, data):
    return nas.put("/data/file", data)


def allocate(nfs, size=SIZE):
    """Only a WRITE that lies within its file is sliced."""
    file = nfs.create("file")
    nfs.ok(p.SETATTR, handle=file, attrs={"size": size})
    return file


def at(procedure, offset):
    return lambda call: call.procedure == procedure and call.args.offset == offset


def ranges(links, procedure):
    """Returns the distinct (offset, count) ranges, since a hedge repeats a range."""
    return sorted({(call.args.offset, call.args.count) for call in links.seen(procedure)})


def quarters():
    return [(offset, SLICE) for offset in range(0, SIZE, SLICE)]


def read(nfs, offset=0, count=SIZE):
    return nfs.call(p.READ, handle=nfs.find("file"), offset=offset, count=count)


def test_one_write_uses_every_link(nas, links, nfs, data):
    hold = links.replies.hold(p.WRITE)
    write = nfs.start_write(allocate(nfs), 0, data)
    hold.wait(4)
    assert [link.count(p.WRITE) for link in links.links] == [1] * 4
    assert ranges(links, p.WRITE) == quarters()
    hold.lift(reverse=True)
    assert succeeded(write).count == SIZE
    assert nas.path("/data/file").read_bytes() == data


@pytest.mark.parametrize("size", [0, SLICE, SIZE - 1])
def test_a_write_that_makes_the_file_longer_stays_whole(nas, links, nfs, data, size):
    """A reader on another host could find a hole where the first slice belongs."""
    file = allocate(nfs, size)
    for n in range(3):
        nfs.write(file, n * SIZE, data)
    assert ranges(links, p.WRITE) == [(n * SIZE, SIZE) for n in range(3)]
    assert nas.path("/data/file").read_bytes() == 3 * data


def test_a_file_that_another_host_has_truncated_is_not_written_in_slices(nas, links, nfs, data):
    file = allocate(nfs, 2 * SIZE)
    nfs.write(file, SIZE, data)
    os.truncate(nas.path("/data/file"), 0)
    nfs.write(file, 0, data)
    assert ranges(links, p.WRITE)[0] == (0, SIZE)


def test_one_read_uses_every_link(links, nfs, stored, data):
    result = read(nfs)
    assert (result.count, result.eof, result.attrs.size) == (SIZE, True, SIZE)
    assert result.data == data
    assert all(link.count(p.READ) for link in links.links)
    assert ranges(links, p.READ) == quarters()


@each_place
def test_a_write_is_not_answered_before_each_slice_is(links, nfs, data, offset):
    file = allocate(nfs)
    hold = links.replies.hold(at(p.WRITE, offset))
    others = links.replies.delay(0, p.WRITE)
    write = nfs.start_write(file, 0, data)
    others.wait(3)
    for _ in range(4):
        nfs.attrs(file)
    assert not write.done
    hold.lift()
    assert succeeded(write).count == SIZE


@pytest.mark.parametrize("offset, size", [(1, SIZE), (4095, 300_001), (12345, 1 << 17)])
def test_slices_of_an_unaligned_call_meet_where_pages_do(nas, links, nfs, data, offset, size):
    nfs.write(allocate(nfs, offset + size), offset, data[:size])
    assert nas.path("/data/file").read_bytes() == bytes(offset) + data[:size]
    assert read(nfs, offset, size).data == data[:size]
    for procedure in (p.WRITE, p.READ):
        slices = ranges(links, procedure)
        assert len(slices) > 1 and sum(count for _, count in slices) == size
        assert all(start_proxy % 4096 == 0 for start_proxy, _ in slices[1:])


@pytest.mark.parametrize("slicing, size", [("no", SIZE), ("yes", (1 << 17) - 1)])
def test_calls_that_stay_whole(lab, links, data, slicing, size):
    nfs = start_proxy(lab, links, slicing=slicing).mount()
    nfs.write(allocate(nfs, size), 0, data[:size])
    assert read(nfs, 0, size).data == data[:size]
    assert ranges(links, p.WRITE) == ranges(links, p.READ) == [(0, size)]


def test_nothing_is_sliced_while_the_links_are_busy(links, nfs, data):
    file = allocate(nfs)
    hold = links.replies.hold(p.WRITE)
    writes = [nfs.start_write(file, n << 16, data[: 1 << 16]) for n in range(4)]
    hold.wait(4)
    writes.append(nfs.start_write(file, SIZE, data))
    hold.wait(5)
    hold.lift()
    assert [succeeded(write).count for write in writes] == [1 << 16] * 4 + [SIZE]
    assert ranges(links, p.WRITE)[4:] == [(SIZE, SIZE)]


def test_under_affinity_slices_stay_on_the_owner(lab, data):
    a, b, c, d = lab.links(4)
    nfs = start_proxy(lab, f"{a}+{b}", f"{c}+{d}", routing="affinity").mount()
    nfs.write(allocate(nfs), 0, data)
    assert [link.count(p.WRITE) for link in (a, b, c, d)] in ([1, 1, 0, 0], [0, 0, 1, 1])


def test_short_slices_are_finished(nas, links, nfs, data):
    def shorten(args):
        args.count = min(args.count, 100_000)
        if hasattr(args, "data"):
            args.data = args.data[: args.count]

    links.calls.alter(shorten, lambda call: call.procedure in (p.READ, p.WRITE))
    nfs.write(allocate(nfs), 0, data)
    assert links.count(p.WRITE) == 12
    assert nas.path("/data/file").read_bytes() == data
    assert read(nfs).data == data
    assert len(ranges(links, p.READ)) == 12


@each_place
def test_a_slice_that_writes_nothing_ends_the_count(links, nfs, data, offset):
    links.replies.alter(lambda result: setattr(result, "count", 0), at(p.WRITE, offset))
    assert succeeded(nfs.start_write(allocate(nfs), 0, data)).count == offset
    assert links.count(p.WRITE) == 4


def fail_at(links, procedure, offset, status, times=None):
    return nas_quirks.fail(links, at(procedure, offset), status, times)


@each_place
def test_a_write_counts_up_to_the_slice_that_failed(nas, links, nfs, data, offset):
    file = allocate(nfs)
    fail_at(links, p.WRITE, offset, p.Status.NOSPC)
    if offset > 0:
        assert succeeded(nfs.start_write(file, 0, data)).count == offset
    assert nfs.start_write(file, offset, data[offset:]).outcome() == "NOSPC"
    assert nas.path("/data/file").read_bytes()[:offset] == data[:offset]


@each_place
def test_the_caches_know_that_a_failed_write_changed_the_file(lab, links, stored, data, offset):
    nas_quirks.age_files(links)
    nfs = start_proxy(lab, links, cache="yes", ttl="1d").mount()
    file = nfs.find("file")
    assert nfs.read(file, 1 << 16) == data
    # Unlike the reads above, these writes are the first of their I/O class, and so are cut in four.
    failure = fail_at(links, p.WRITE, offset, p.Status.IO)
    nfs.start_write(file, 0, bytes(SIZE)).result()
    assert failure.matched and stored.read_bytes() != data
    assert nfs.read(file, 1 << 16) == stored.read_bytes()


@each_place
def test_a_read_whose_slice_fails_is_sent_whole(links, nfs, stored, data, offset):
    fail_at(links, p.READ, offset, p.Status.IO, times=1)
    assert read(nfs).data == data
    assert (0, SIZE) in ranges(links, p.READ)


def test_a_read_that_fails_throughout_gives_the_error(links, nfs, stored):
    nas_quirks.fail(links, p.READ, p.Status.ACCES)
    assert read(nfs).status == p.Status.ACCES


def test_only_the_slice_that_met_jukebox_is_sent_again(nas, links, nfs, data):
    busy = [
        fail_at(links, procedure, SLICE, p.Status.JUKEBOX, 2) for procedure in (p.WRITE, p.READ)
    ]
    nfs.write(allocate(nfs), 0, data)
    assert nas.path("/data/file").read_bytes() == data == read(nfs).data
    assert [len(rule.matched) for rule in busy] == [2, 2]
    assert links.count(p.WRITE) == 6
    assert ranges(links, p.READ) == quarters()


@pytest.mark.parametrize("procedure", [p.READ, p.WRITE], ids=lambda procedure: procedure.name)
def test_a_link_fails_under_a_slice(links, nfs, stored, data, procedure):
    file = nfs.find("file")
    loss = links.calls.drop(at(procedure, SLICE), times=1)
    if procedure == p.READ:
        call = nfs.start(p.READ, handle=file, count=SIZE)
    else:
        call = nfs.start_write(file, 0, data[::-1])
    links.link_that_carried(loss).refuse()
    result = succeeded(call)
    assert result.count == SIZE
    assert stored.read_bytes() == (result.data if procedure == p.READ else data[::-1])
    assert ranges(links, procedure) == quarters()


@pytest.mark.parametrize("size", [0, 1, SLICE, SLICE + 1, 3 * SLICE - 1, SIZE - 1, SIZE + 1])
def test_the_file_ends_in_any_slice(nas, links, nfs, data, size):
    content = nas.put("/data/file", (data + b"x")[:size]).read_bytes()
    result = read(nfs)
    assert (result.count, result.eof) == (min(size, SIZE), size <= SIZE)
    assert result.data == content[:SIZE]
    assert ranges(links, p.READ) == quarters()


@pytest.mark.parametrize("size", [SLICE // 2, SIZE])
def test_a_file_that_changes_between_slices_is_read_again_whole(lab, links, nfs, stored, size):
    os.utime(stored, (1, 1))
    file = nfs.find("file")
    hold = links.calls.hold(at(p.READ, SLICE))
    others = links.replies.delay(0, p.READ)
    pending = nfs.start(p.READ, handle=file, count=SIZE)
    wait_until(lambda: len({call.args.offset for call in others.matched}) == 3, "the other slices")
    other_host = lab.direct()
    other_host.write(other_host.find("file"), 0, b"n" * size, p.FILE_SYNC)
    other_host.ok(p.SETATTR, handle=other_host.find("file"), attrs={"size": size})
    hold.lift()
    result = succeeded(pending)
    assert (result.attrs.size, result.eof) == (size, True)
    assert result.data == b"n" * size


def test_a_sliced_write_has_no_attributes_from_before_and_no_stale_size(links, nfs, data):
    def claim(result):
        after = result.wcc.after
        result.wcc.before = {"size": 0, "mtime": after.mtime, "ctime": after.ctime}

    file = allocate(nfs)
    links.replies.alter(claim, p.WRITE)
    wcc = nfs.write(file, 0, data).wcc
    assert wcc.before is None
    assert wcc.after is None or wcc.after.size == SIZE
    assert nfs.write(file, 0, b"x").wcc.before is not None


def test_a_stable_write_is_stable_in_every_slice(links, nfs, data):
    assert nfs.write(allocate(nfs), 0, data, p.FILE_SYNC).committed == p.FILE_SYNC
    assert [call.args.stable for call in links.seen(p.WRITE)] == [p.FILE_SYNC] * 4


@each_place
def test_a_write_is_as_stable_as_its_least_stable_slice(links, nfs, data, offset):
    links.replies.alter(lambda result: setattr(result, "committed", p.FILE_SYNC), p.WRITE)
    links.replies.alter(
        lambda result: setattr(result, "committed", p.UNSTABLE), at(p.WRITE, offset)
    )
    assert nfs.write(allocate(nfs), 0, data).committed == p.UNSTABLE


def test_a_commit_reaches_every_node_that_took_a_slice(lab, nas, data):
    links = RelayGroup([lab.link(), lab.link(lab.second_node)])
    nfs = start_proxy(lab, links).mount()
    file = allocate(nfs)
    assert nfs.write(file, 0, data).verifier == nfs.commit(file)
    assert [(link.count(p.WRITE), link.count(p.COMMIT)) for link in links.links] == [(1, 1)] * 2
    assert nas.path("/data/file").read_bytes() == data


@pytest.mark.parametrize("held", [0, SIZE // 2])
def test_a_node_restarts_between_slices(lab, data, held):
    """The later slice reveals the loss of the earlier, which alone is written again."""
    links = lab.link_group(2)
    proxy = start_proxy(lab, "+".join(map(str, links.links)))
    nfs = proxy.mount()
    file = allocate(nfs)
    hold = links.replies.hold(at(p.WRITE, held))
    write = nfs.start_write(file, 0, data)
    hold.wait()
    wait_until(lambda: any(link["bytes_written"] for link in proxy.links()), "the first slice")
    nas_quirks.set_verifier(links, b"rebooted")
    hold.lift()
    assert succeeded(write).verifier == nfs.commit(file)
    assert [call.args.offset for call in links.seen(p.WRITE) if call.args.stable] == [
        SIZE // 2 - held
    ]


@pytest.mark.threaded
def test_a_write_that_the_client_sends_again_is_carried_out_once(proxy, links, nfs, data):
    hold = links.replies.hold(p.WRITE)
    first = nfs.start_write(allocate(nfs), 0, data)
    hold.wait(4)
    connection = proxy.connect()
    copy = connection.repeat(first.call)
    connection.call(p.NULL)
    hold.lift()
    assert succeeded(first).count == SIZE
    assert copy.body() == first.body() == connection.repeat(first.call).body()
    assert links.count(p.WRITE) == 4


def test_sigterm_lets_the_slices_finish(nas, proxy, links, nfs, data):
    hold = links.calls.hold(at(p.WRITE, SLICE))
    write = nfs.start_write(allocate(nfs), 0, data)
    hold.wait()
    with proxy.stopping():
        hold.lift()
    assert succeeded(write).count == SIZE
    assert nas.path("/data/file").read_bytes() == data


def test_a_stop_answers_no_call_that_lacks_a_slice(proxy, links, nfs, stored, data):
    file = nfs.find("file")
    losses = [links.calls.drop(at(procedure, SLICE)) for procedure in (p.READ, p.WRITE)]
    calls = [nfs.start(p.READ, handle=file, count=SIZE), nfs.start_write(file, 0, data)]
    for loss in losses:
        loss.wait()
    # A call on another file system waits for its limits, and has no slices yet.
    links.replies.alter(lambda result: setattr(result.attrs, "fsid", 1), p.CREATE)
    loss = links.calls.drop(p.FSINFO)
    calls.append(nfs.start_write(nfs.create("other"), 0, data))
    loss.wait()
    proxy.stop()
    assert [call.outcome() for call in calls] == ["closed"] * 3
