"""A name that gives one address for each query stands for its whole pool.

tests/unit/link/test_hostnames.c has the cases that take minutes.
"""

import pytest

from harness import dns
from harness import protocol as p
from harness.conf import export, section
from harness.wait import wait_until


@pytest.fixture
def names(lab):
    return lab.enter_context(dns.serving())


def servers(proxy, state=None, name=None):
    return {link["server"] for link in proxy.links(name) if state in (None, link["state"])}


def addresses(links):
    return {link.address for link in links}


def wait_for_servers(proxy, links, name=None):
    wait_until(
        lambda: servers(proxy, "up", name) == servers(proxy, None, name) == addresses(links),
        f"links to exactly {sorted(addresses(links))}",
    )


@pytest.mark.threaded
def test_exports_share_a_pool_of_16_and_use_it_whole(lab, names):
    links = lab.links(16)
    names.set("nas.test", links, dns.ROTATE)
    exports = [export(f"/e{n}", "nas.test", path="/data", routing="round-robin") for n in range(4)]
    proxy = lab.proxy(*exports, threads=1)
    for n in range(4):
        wait_for_servers(proxy, links, f"/e{n}")
    assert (
        names.queries["nas.test"] <= 2 * 40
    )  # A and AAAA; each export alone would need 35 lookups
    nfs = proxy.mount("/e3")
    for _ in range(32):
        nfs.ok(p.FSSTAT, handle=nfs.root)
    assert all(link.count(p.FSSTAT) for link in links)


def test_a_spare_stands_in_for_an_address_that_stays_down(lab, names):
    links = lab.links(4)
    names.set("nas.test", links)
    proxy = lab.proxy(export("/data", "nas.test", max_addresses=1, link_timeout="500ms"))
    wait_until(lambda: len(servers(proxy)) == 1, "one address")
    (chosen,) = (link for link in links if link.address in servers(proxy))
    nfs = proxy.mount()
    file = nfs.create("file")
    nfs.write(file, 0, b"before ")
    nfs.ok(p.COMMIT, handle=file)
    chosen.refuse()
    proxy.wait_for(chosen, "down")
    nfs.write(file, 7, b"and after")
    assert nfs.ok(p.READ, handle=file, count=100).data == b"before and after"
    chosen.listen()
    wait_for_servers(proxy, [chosen])


def test_a_host_chooses_the_same_addresses_after_a_restart(lab, names):
    links = lab.links(6)
    names.set("nas.test", links)
    proxy = lab.proxy(export("/data", "nas.test", max_addresses=2))
    chosen = [link for link in links if link.address in servers(proxy)]
    assert len(chosen) == 2
    names.set("nas.test", sorted(links, key=lambda link: link in chosen), dns.ROTATE)
    proxy.restart()
    wait_for_servers(proxy, chosen)


def test_a_pool_fills_through_a_caching_resolver(lab, names):
    links = lab.links(3)
    names.set("nas.test", links, dns.ROTATE, cached=0.5)
    wait_for_servers(lab.proxy(export("/data", "nas.test")), links)


def test_the_first_answer_does_not_decide_the_identity(lab, names):
    stranger, links = lab.link(lab.other_nas), lab.links(3)
    names.set("nas.test", [stranger, *links], dns.ROTATE)
    proxy = lab.daemon(export("/data", "nas.test", link_timeout="30s"))
    proxy.start()
    proxy.wait_for(stranger, "rejected")
    wait_until(lambda: servers(proxy, "up") == addresses(links), "the majority to be up")


def test_a_spare_can_be_drained_and_stays_so(lab, names):
    links = lab.links(2)
    names.set("nas.test", links)
    proxy = lab.proxy(export("/data", "nas.test", max_addresses=1))
    (spare,) = addresses(links) - servers(proxy)
    proxy.nfsplus("drain", spare)
    proxy.nfsplus("reload")
    proxy.configure(export("/data", "nas.test", max_addresses=2))
    proxy.nfsplus("reload")
    proxy.wait_for(spare, "drained")


def test_an_export_with_owners_uses_every_address(lab, names):
    links = lab.links(18)
    names.set("nas.test", links)
    rule = section("rule owned", path="/data/owned", servers=links[0].address)
    wait_for_servers(lab.proxy(export("/data", "nas.test"), rule, threads=1), links)


def test_the_doctor_checks_every_address_of_a_pool_without_a_daemon(lab, names):
    links = lab.links(3)
    names.set("nas.test", links, dns.ROTATE)
    report = lab.daemon(export("/data", "nas.test")).run("nfsplus", "doctor").stdout
    assert all(link.address in report for link in links)
