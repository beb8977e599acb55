"""This version goes on where a release was killed: its lock, calls, fences and findings hold."""

import contextlib
import gzip
import itertools

import pytest

from harness import frozen, rpc, sockets
from harness import protocol as p
from harness.client import Client, succeeded
from harness.conf import export
from harness.connection import Connection
from harness.locking import EXPORT_PORTS, LINK_PORTS, LOCK_PORT, Lockd, Owner
from harness.nas_quirks import set_verifier
from harness.wait import wait_until

RUN_FILES = [f"control.sock.{suffix}" for suffix in ("journal", "writes", "history")]
FILES = ["locked", "written", "removed", "log"]


def start_in_the_same_boot(lab, conf):
    boot_id = frozen.HOME / "boot_id"
    boot_id.write_text("00000000-0000-4000-8000-000000000001\n")
    script = f'mount -n --bind {boot_id} /proc/sys/kernel/random/boot_id && exec "$@"'
    return frozen.start_daemon(lab, conf, ["unshare", "--mount", "sh", "-c", script, "sh"])


def owner_of(lab, sock, handle):
    return Owner(lab.enter_context(contextlib.closing(Connection(sock))), handle)


def export_status(proxy):
    return proxy.status()["exports"][0]


def show_incoherent_nodes(proxy, nfs, links):
    """The second node keeps showing the size that the file had at first."""
    log = nfs.find("log")
    first, offsets = nfs.attrs(log), itertools.count()

    def make_stale(result):
        if result.attrs.fileid == first.fileid:
            result.attrs.size = first.size

    stale = links[1].replies.alter(make_stale, p.GETATTR)

    def is_noticed():
        nfs.write(log, next(offsets), b"x", p.FILE_SYNC)
        for _ in range(3):
            nfs.attrs(log)
        return export_status(proxy)["incoherent"]

    wait_until(is_noticed, "the nodes to be found incoherent")
    stale.lift()


def freeze(lab, links, part):
    conf = frozen.PROXY + f"lock_port = {LOCK_PORT}\n"
    conf += export("/data", *links, cache="no", routing="round-robin", **EXPORT_PORTS)
    proxy = start_in_the_same_boot(lab, conf)
    proxy.wait_all_up()
    nfs = proxy.mount()
    show_incoherent_nodes(proxy, nfs, links)
    owner = owner_of(lab, sockets.connect("127.0.0.1", LOCK_PORT), nfs.find("locked"))
    assert owner.lock(5, 10) == "GRANTED"
    verifier = nfs.write(nfs.find("written"), 0, b"uncommitted").verifier
    losses = [link.replies.drop(p.REMOVE) for link in links]
    removal = nfs.start(p.REMOVE, dir=nfs.root, name="removed")
    wait_until(lambda: any(loss.matched for loss in losses), "the file to be removed")
    proxy.kill()
    for loss in losses:
        loss.lift()

    facts = {"root": nfs.root.hex(), "svid": owner.svid, "verifier": verifier.hex()}
    frozen.save(part, conf, facts | {"removal": removal.call.pack().hex()})
    for name in RUN_FILES:
        content = (frozen.HOME / name).read_bytes()
        (part / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


@pytest.mark.parametrize("release", frozen.releases("killed"))
def test_what_a_killed_release_had_under_way_is_taken_over(lab, nas, release):
    part = frozen.FROZEN / release / "killed"
    for name in FILES:
        nas.put(f"/data/{name}")
    frozen.make_home(lab)
    lab.enter_context(contextlib.closing(Lockd(lab.rpcbind())))
    links = [lab.link(ports=LINK_PORTS) for _ in range(2)]
    for number, link in enumerate(links):
        frozen.fix_tree(lab, link, FILES)
        set_verifier(link, b"node %3d" % number)
    if not part.exists():
        freeze(lab, links, part)

    nas.path("/data/removed").unlink(missing_ok=True)
    conf, facts = frozen.restore(part)
    for name in RUN_FILES:
        (frozen.HOME / name).touch(0o600)
        (frozen.HOME / name).write_bytes(gzip.decompress((part / f"{name}.gz").read_bytes()))
    for link in links:
        link.refuse()
    proxy = start_in_the_same_boot(lab, conf)
    assert export_status(proxy)["incoherent"]
    assert export_status(proxy)["fences"] == 1
    assert proxy.status()["nas_locks"]["held"] == 1
    for link in links:
        link.listen()
    proxy.wait_all_up()

    wait_until(lambda: any(link.count(p.COMMIT) for link in links), "the data to be committed")
    nfs = Client(proxy.connect(), bytes.fromhex(facts["root"]))
    assert nfs.commit(nfs.find("written")).hex() == facts["verifier"]
    succeeded(nfs.connection.repeat(rpc.Call.unpack(bytes.fromhex(facts["removal"]))))

    # This NAS has never heard of the lock, so the daemon finds it lost and takes it again.
    rival = owner_of(lab, nas.connect(p.NLM_PORT, "another host"), lab.direct().find("locked"))
    wait_until(lambda: not rival.finds_free(), "the lock to be held")
    assert rival.finds_free(0, 5) and rival.finds_free(15, 0)
    owner = owner_of(lab, sockets.connect("127.0.0.1", LOCK_PORT), nfs.find("locked"))
    owner.svid = facts["svid"]
    assert owner.unlock() == "GRANTED"
    wait_until(rival.finds_free, "the release")
