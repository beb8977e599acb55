"""Calls go to the node that `routing = affinity` or a rule's `servers` names, while it can."""

import pytest

from harness import namespaces
from harness import protocol as p
from harness.caching import populate
from harness.client import succeeded
from harness.conf import export, rule
from harness.wait import sleep_past, wait_until

BLOCK = 1 << 16

each_cache = pytest.mark.parametrize("cache", ["yes", "no"])


def is_clients_write(call):
    """Leaves out the WRITEs that the daemon replays after a node dies, which are stable."""
    return call.procedure == p.WRITE and call.args.stable == p.UNSTABLE


def links_used(links, nfs, file, writes=4):
    """Sends WRITEs, which are neither cached nor hedged, and returns the links that they took."""
    before = [link.count(is_clients_write) for link in links]
    for _ in range(writes):
        nfs.write(file, 0, b"x")
    return {link for link, count in zip(links, before) if link.count(is_clients_write) > count}


def links_by_file(links, nfs, files):
    return [links_used(links, nfs, file, 2) for file in files]


def assert_spills_when_full(owner, other, nfs, file):
    """At under 256 KiB a second, five blocks are more than a second's work."""
    slow = owner.replies.delay(0.25, p.WRITE)
    nfs.write(file, 0, bytes(BLOCK))
    slow.lift()
    before = owner.count(p.WRITE), other.count(p.WRITE)
    hold = owner.replies.hold(p.WRITE)
    writes = [nfs.start_write(file, n * BLOCK, bytes(BLOCK)) for n in range(12)]
    wait_until(lambda: len(hold.matched) + sum(w.done for w in writes) == 12, "the WRITEs")
    assert 1 <= owner.count(p.WRITE) - before[0] <= 5
    assert other.count(p.WRITE) - before[1] >= 7
    hold.lift()
    assert all(succeeded(write).count == BLOCK for write in writes)
    assert links_used([owner, other], nfs, file) == {owner}


@pytest.fixture
def names(nas):
    """Enough files that each of three nodes owns at least one."""
    return populate(nas.path("/data"), 48)


def start_with_affinity(lab, *servers, **settings):
    settings = dict(routing="affinity", cache="no", link_timeout="30s") | settings
    return lab.proxy(export("/data", *servers, **settings))


def test_affinity_keeps_a_file_on_one_node_and_uses_all_its_links(lab, names):
    a, b, c, d = links = lab.links(4)
    nfs = start_with_affinity(lab, f"{a}+{b}", f"{c}+{d}").mount()
    file = nfs.find(names[0])
    holds = [link.replies.hold(p.WRITE) for link in links]
    writes = [nfs.start_write(file, n * BLOCK, bytes(BLOCK)) for n in range(8)]
    wait_until(lambda: sum(len(hold.matched) for hold in holds) == 8, "the WRITEs")
    assert [len(hold.matched) for hold in holds] in ([4, 4, 0, 0], [0, 0, 4, 4])
    for hold in holds:
        hold.lift()
    assert all(succeeded(write) for write in writes)
    found = links_by_file(links, nfs, map(nfs.find, names))
    assert {(home <= {a, b}, home <= {c, d}) for home in found} == {(True, False), (False, True)}


def test_affinity_is_the_same_on_two_hosts_that_list_the_servers_differently(lab, names):
    a, b, c, d = links = lab.links(4)
    mounts = [
        start_with_affinity(lab, f"{a}+{b}", c, d).mount(),
        start_with_affinity(lab, d, f"{b}+{a}", c).mount(),
    ]
    first, second = (
        [
            {a if link is b else link for link in home}
            for home in links_by_file(links, n, map(n.find, names))
        ]
        for n in mounts
    )
    assert first == second
    assert set(map(frozenset, first)) == {frozenset([link]) for link in (a, c, d)}


def test_affinity_forgets_an_address_that_has_left_its_node(lab, names):
    """A node is identified by one of its addresses, so the test removes each in turn."""
    a, b, c = links = lab.links(3)
    for stays in (a, b):
        old, new = start_with_affinity(lab, f"{a}+{b}", c), start_with_affinity(lab, stays, c)
        old.configure(export("/data", stays, c, routing="affinity", cache="no", link_timeout="30s"))
        assert old.run("nfsplus", "reload").returncode == 0
        wait_until(lambda: len(old.links()) == 2, "the link to go")
        first, second = (
            links_by_file(links, n, map(n.find, names)) for n in (old.mount(), new.mount())
        )
        assert first == second


def test_only_the_files_of_a_dead_node_move_and_they_come_back(lab, names):
    dead, *living = links = lab.links(3)
    proxy = start_with_affinity(lab, *links, write_fence=0)
    nfs = proxy.mount()
    files = [nfs.find(name) for name in names]
    before = links_by_file(links, nfs, files)
    assert {dead} in before
    dead.refuse()
    proxy.wait_for(dead, "down")
    for old, new in zip(before, links_by_file(links, nfs, files)):
        assert new == old or (old == {dead} and new in [{link} for link in living])
    dead.listen()
    proxy.wait_for(dead, "up")
    wait_until(lambda: links_by_file(links, nfs, files) == before, "the files to come back")


def test_affinity_leaves_a_node_that_is_full(lab):
    links = lab.links(2)
    nfs = start_with_affinity(lab, *links).mount()
    file = nfs.create("file")
    (owner,) = links_used(links, nfs, file)
    (other,) = set(links) - {owner}
    assert_spills_when_full(owner, other, nfs, file)


@pytest.mark.parametrize("width", [1, 2])
def test_a_hedge_stays_with_an_owner_that_is_well(lab, nas, width):
    nas.put("/data/file", b"content")
    nodes = [lab.link_group(width), lab.link_group(width)]
    nfs = start_with_affinity(lab, *("+".join(map(str, node.links)) for node in nodes)).mount()
    file = nfs.find("file")
    holds = [node.replies.hold(p.READ) for node in nodes]
    read = nfs.start(p.READ, handle=file, count=100)
    wait_until(lambda: sum(node.count(p.READ) for node in nodes) >= width, "the READ")
    sleep_past(0.5)
    assert sorted(node.count(p.READ) for node in nodes) == [0, width]
    for hold in holds:
        hold.lift()
    assert succeeded(read).data == b"content"


@each_cache
@pytest.mark.parametrize("routing", ["adaptive", "round-robin", "affinity"])
def test_the_longest_rule_names_the_owner(lab, nas, cache, routing):
    a, b, c = links = lab.links(3)
    owners = {"x/f": a, "x/deep/er/f": a, "x/y/f": b, "x/y/z/f": b, "w/f": c}
    for path in owners:
        nas.put(f"/data/{path}", b"")
    nfs = lab.proxy(
        export("/data", *links, cache=cache, routing=routing, link_timeout="30s"),
        rule("/data/x/y", servers=b),
        rule("/data/x", servers=a),
        rule("/data/w", servers=c, cache="no" if cache == "yes" else "yes"),
    ).mount()
    for path, owner in owners.items():
        assert links_used(links, nfs, nfs.find(path)) == {owner}, path
        directory = nfs.inside(path.removesuffix("/f"))
        assert links_used(links, nfs, directory.create("new")) == {owner}, path


@each_cache
def test_files_that_come_from_a_listing_or_a_mount_of_the_directory_have_its_owner(lab, nas, cache):
    links = lab.links(3)
    nas.put("/data/x/y/f", b"")
    proxy = lab.proxy(
        export("/data", *links, cache=cache, routing="round-robin", link_timeout="30s"),
        rule("/data/x", servers=links[1]),
    )
    nfs = proxy.mount("/data/x")
    directory = nfs.entries(nfs.root)["y"].handle
    assert links_used(links, nfs, nfs.entries(directory)["f"].handle) == {links[1]}


@each_cache
def test_an_inner_rule_without_servers_has_all(lab, nas, cache):
    links = lab.links(2)
    for path in ("x/y/f", "f"):
        nas.put(f"/data/{path}", b"")
    nfs = lab.proxy(
        export("/data", *links, cache=cache, routing="round-robin"),
        rule("/data/x", servers=links[0]),
        rule("/data/x/y"),
    ).mount()
    assert (
        links_used(links, nfs, nfs.find("x/y/f"))
        == links_used(links, nfs, nfs.find("f"))
        == {*links}
    )


@pytest.mark.parametrize(
    "owners, expected",
    [
        ("127.0.0.12", {0, 1}),
        ("127.0.0.11+127.0.0.12", {0, 1}),
        ("NAS.test", {2, 3}),
        ("127.0.0.14", {3}),
        ("127.0.0.11, 127.0.0.13", {0, 1, 2}),
        ("all", {0, 1, 2, 3}),
    ],
)
def test_ways_to_name_owners(lab, nas, owners, expected):
    a, b, c, d = links = lab.links(4)
    namespaces.set_hosts({"nas.test": [c.address, d.address]})
    nas.put("/data/x/f", b"")
    proxy = lab.proxy(
        export("/data", f"{a}+{b}", "nas.test", routing="round-robin", link_timeout="30s"),
        rule("/data/x", servers=owners),
    )
    for link in links:
        proxy.wait_for(link, "up")
    nfs = proxy.mount()
    assert links_used(links, nfs, nfs.find("x/f"), 12) == {links[n] for n in expected}


@pytest.fixture
def with_owner_rule(lab, nas):
    """A daemon, the owner of /data/x, and another node."""
    owner, other = lab.links(2)
    nas.put("/data/x/f", b"")
    conf = export("/data", other, owner, link_timeout="30s", write_fence=0)
    return lab.proxy(conf, rule("/data/x", servers=owner)), owner, other


def test_a_rule_gives_way_while_its_owner_is_down(with_owner_rule):
    proxy, owner, other = with_owner_rule
    nfs = proxy.mount()
    file = nfs.find("x/f")
    owner.refuse()
    proxy.wait_for(owner, "down")
    assert links_used([owner, other], nfs, file) == {other}
    assert [node["up"] for node in proxy.view()["nodes"]] == [True, False]
    owner.listen()
    wait_until(lambda: links_used([owner, other], nfs, file) == {owner}, "the calls to come back")


def test_a_rule_gives_way_while_its_owner_is_full(with_owner_rule):
    proxy, owner, other = with_owner_rule
    nfs = proxy.mount()
    assert_spills_when_full(owner, other, nfs, nfs.find("x/f"))


@pytest.mark.parametrize(
    "owners, complaint",
    [
        ("127.0.0.13", "127.0.0.13 is not a server of [export /data]"),
        ("nas.test", "nas.test is not a server of [export /data]"),
        ("127.0.0.11, all", "all is not a server of [export /data]"),
        ("127.0.0.300", "servers: "),
    ],
)
def test_a_rule_may_name_only_servers_of_its_export(lab, owners, complaint):
    daemon = lab.daemon(export("/data", "127.0.0.11-12"), rule("/data/x", servers=owners))
    done = daemon.run("nfsplusd", "--check")
    assert done.returncode == 1 and complaint in done.stderr
