"""A dataset is warmed, read and changed on each imitation. The differential test tries far more."""

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.blocks import MIB, Meter
from harness.caching import FOREVER, populate
from harness.commands import command_ok
from harness.conf import export
from harness.nas_profiles import PROFILES


@pytest.mark.parametrize("name", PROFILES)
def test_a_dataset_is_cached_and_changed(lab, nas, links, rng, name):
    nas_quirks.age_files(links)
    too_large = PROFILES[name].apply(links)
    meter = Meter(links)
    content = rng.randbytes(MIB + 5)
    stored = nas.put("/data/sets/shard", content)
    names = [*populate(stored.parent, 12, width=200), "shard"]
    proxy = lab.proxy(export("/data", links), FOREVER)
    assert command_ok(proxy, "warm", "localhost:/data/sets")["loaded_bytes"] == len(content)
    meter.take()
    nfs = proxy.mount().inside("sets")
    file = nfs.find("shard")
    assert nfs.read(file) == content
    assert meter.take() == 0

    assert nfs.names(nfs.root) == names
    nfs.ok(p.REMOVE, dir=nfs.root, name=names.pop(0))
    assert nfs.names(nfs.root) == names
    assert nfs.write(file, 5, content[:MIB]).verifier == nfs.commit(file)
    assert nfs.read(file) == stored.read_bytes() == content[:5] + content[:MIB]
    assert not too_large.matched
