"""A listing waits for a stale node to catch up, but not for ever. This takes two minutes."""

import os
import time

import pytest

from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.wait import sleep_past, wait_until


@pytest.mark.parametrize("catches_up", [True, False])
def test_a_listing_while_the_node_that_made_the_change_stays_down(lab, catches_up):
    links = [lab.link(node) for node in lab.caching_nodes]
    name = f"directory{os.getpid()}-{catches_up}"
    links[0].node.path(f"/data/{name}").mkdir()
    for node in lab.caching_nodes:
        direct = lab.direct(node=node).inside(name)
        assert direct.names(direct.root) == []
    proxy = lab.proxy(export("/data", *links, cache="no"))
    nfs = proxy.mount().inside(name)
    old = nfs.attrs(nfs.root)
    sleep_past(0.02)
    nfs.create("new")
    witness, other = sorted(links, key=lambda link: -link.count(p.CREATE))
    if not catches_up:
        other.replies.alter(lambda result: setattr(result, "attrs", old), p.READDIR)
    witness.refuse()
    proxy.wait_for(witness, "down")

    began = time.monotonic()
    listing = nfs.start(p.READDIR, dir=nfs.root, maxcount=4096)
    wait_until(lambda: listing.done, "the listing", timeout=80)
    assert "new" in {entry.name for entry in succeeded(listing).entries}
    assert time.monotonic() - began > (50 if catches_up else 70)
