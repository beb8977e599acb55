"""Cached pages are spliced into the client's socket, and stay intact however late it reads them."""

import os
import socket

from harness import protocol as p
from harness import rpc, sockets
from harness.blocks import MIB, Dataset, cache, stats
from harness.caching import FOREVER
from harness.conf import export
from harness.wait import WAIT_TIMEOUT, wait_until


def test_a_slow_reader_while_the_cache_is_dropped_and_refilled(lab, nas, link, meter, monkeypatch):
    # Have both glibc and ASan overwrite freed memory, as its next user would.
    monkeypatch.setenv("MALLOC_PERTURB_", "85")
    options = os.environ.get("ASAN_OPTIONS", "")
    monkeypatch.setenv("ASAN_OPTIONS", f"{options}:max_free_fill_size={2 * MIB}")
    old, new = Dataset(nas, "old", 12, MIB - 3), Dataset(nas, "new", 12, MIB - 3)
    proxy = lab.proxy(export("/data", link), FOREVER, cache(block_memory="64M"), threads=1)
    nfs = proxy.mount()
    assert [old.hit_rate(nfs, meter) for _ in range(2)] == [0, 1]
    names, hits = list(old.files), stats(proxy)["hits"]

    with sockets.connect("127.0.0.1", proxy.port) as slow, slow.makefile("rb") as stream:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        slow.settimeout(WAIT_TIMEOUT)
        for xid, name in enumerate(names):
            body = p.READ.arguments.pack({"handle": nfs.find(f"old/{name}"), "count": MIB})
            slow.sendall(rpc.record(rpc.Call(xid, p.READ, rpc.ROOT, body).pack()))
        wait_until(lambda: stats(proxy)["hits"] == hits + len(names), "the hits")

        assert proxy.run("nfsplus", "drop", "localhost:/data/old").returncode == 0
        wait_until(lambda: stats(proxy)["memory_bytes"] < MIB, "the memory to be freed")
        new.read(nfs)

        for _ in names:
            reply = rpc.read_record(stream)
            name = names[rpc.xid_of(reply)]
            right = p.READ.result.unpack(rpc.reply_body(reply)).data == old.files[name]
            assert right, f"wrong bytes in {name}"
