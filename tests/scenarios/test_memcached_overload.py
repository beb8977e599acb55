"""A memcached node that has more reads in flight than it has memory for."""

import socket

from harness import protocol as p
from harness.conf import export
from harness.memcached import Memcached
from harness.nas_quirks import age_files
from harness.wait import wait_until


def test_a_node_without_memory_for_a_read_stays_in_use(lab, nas, link, rng):
    age_files(link)
    tier = Memcached(lab, 1)
    (node,) = tier.nodes
    content = nas.put("/data/file", rng.randbytes(150_000)).read_bytes()
    first, second = tier.start_hosts(lab, 2, export("/data", link, cluster_name="fleet"))
    nfs, other = first.mount(), second.mount()
    nfs.read(nfs.find("file"))
    wait_until(lambda: node.stats()["extstore_objects_used"], "the value to be on disk")

    # Each store that is never finished takes the room for one value of this size.
    stores = [
        lab.enter_context(socket.create_connection((node.host, node.port))) for _ in range(120)
    ]
    for store in stores:
        store.sendall(b"ms other %d\r\n" % len(content))
    wait_until(lambda: node.stats()["store_no_memory"], "the node to run out of memory")
    read = other.start(p.READ, handle=other.find("file"), count=len(content))
    wait_until(lambda: node.stats()["get_oom_extstore"], "the read from the disk to fail")
    for store in stores:
        store.close()
    assert read.result().data == content
    status = second.status()["cluster"]
    assert status["unanswered"] == 0 and "out of use" not in second.log
    # The host asks again, unless a probe has shown meanwhile that the node is busy.
    assert status["waits"] or status["not_admitted"]
